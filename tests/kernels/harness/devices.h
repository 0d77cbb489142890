#ifndef HARNESS_DEVICES_H
#define HARNESS_DEVICES_H

#include <ptxrt/ptxrt.h>

/* Open while run_kernel_suite() runs. */
extern ptxrt_runtime *test_runtime;

#endif
