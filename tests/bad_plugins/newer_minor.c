/* Needs a later minor version of the ABI. */
#include "copy_kernel.h"

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_ABI_MAJOR, PTXRT_ABI_MINOR + 1,
                                              sizeof(ptxrt_plugin), 0, COPY_FUNCTIONS};
