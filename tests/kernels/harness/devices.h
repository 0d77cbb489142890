#ifndef HARNESS_DEVICES_H
#define HARNESS_DEVICES_H

#include <ptxrt/ptxrt.h>

/* Open while run_kernel_suite() runs. */
extern ptxrt_runtime *test_runtime;

/* The same emulator in the pose that falls to this line. Any other device is given back. */
ptxrt_device *posed_device(ptxrt_device *device, const char *line);

/* An emulator of 4 or 132 SMs whose approximations, unlike the poses', stay the same from call to
 * call. Where the suite runs on a GPU, that GPU. */
ptxrt_device *device_of_size(bool is_large);

#endif
