/* What an application does with the NVIDIA driver beside calling the library: it launches kernels
 * of its own, and captures graphs. */
#ifndef TOOLS_DRIVER_H
#define TOOLS_DRIVER_H

#include "calls/call.h"

typedef struct gpu_driver gpu_driver;

/* Makes the primary context of an open GPU current. NULL on failure. */
gpu_driver *gpu_driver_open(ptxrt_device *device);
void gpu_driver_close(gpu_driver *gpu);

/* Queues an empty kernel on the default stream. Being an ordinary launch, it starts after its
 * predecessor has ended. */
bool gpu_queue_separator(const gpu_driver *gpu);

/* Captures the call into a graph, launches that and waits. *status is the library's, if it failed.
 */
bool gpu_run_as_graph(const gpu_driver *gpu, const call *request, ptxrt_status *status);

#endif
