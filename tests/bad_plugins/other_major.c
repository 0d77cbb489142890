/* Built for the next major version of the ABI. */
#include "copy_kernel.h"

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_ABI_MAJOR + 1, 0, sizeof(ptxrt_plugin), 0,
                                              COPY_FUNCTIONS};
