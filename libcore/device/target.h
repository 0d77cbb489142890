/* The targets that ptxrt knows, and the names of devices. */
#ifndef LIBCORE_TARGET_H
#define LIBCORE_TARGET_H

#include "error.h"

enum { LEAST_SM = 70, PORTABLE_CLUSTER_BLOCKS = 8 };

/* The highest known target that the device runs, the driver reads and the cap (0: none) allows. */
ptxrt_status target_choose(uint32_t device_sm, int driver_version, uint32_t max_sm,
                           ptxrt_target *target);

/* A known target, with the limits of a typical GPU of its kind. */
ptxrt_status target_nominal(uint32_t sm, ptxrt_target *target, ptxrt_limits *limits);

/* Reads "sm_90". */
ptxrt_status target_parse_sm(const char *text, uint32_t *sm);

typedef struct device_name {
    ptxrt_device_kind kind;
    uint32_t number; /* a GPU's ordinal, or an SM */
    bool automatic;
} device_name;

ptxrt_status device_name_parse(const char *text, device_name *name);

enum { EMULATOR_DEFAULT_SM = 90 };

#endif
