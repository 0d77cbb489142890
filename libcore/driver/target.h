/* The targets that ptxrt knows. */
#ifndef LIBCORE_TARGET_H
#define LIBCORE_TARGET_H

#include "error.h"

enum { LEAST_SM = 70, PORTABLE_CLUSTER_BLOCKS = 8 };

/* The highest known target that the device runs, the driver reads and the cap (0: none) allows. */
ptxrt_status target_choose(uint32_t device_sm, int driver_version, uint32_t max_sm,
                           ptxrt_target *target);

/* A known target, with the limits of a typical GPU of its kind and the newest driver. */
ptxrt_status target_nominal(uint32_t sm, ptxrt_target *target, ptxrt_limits *limits);

#endif
