/* Says that its descriptor ends before the last function. */
#include "copy_kernel.h"

const ptxrt_plugin ptxrt_plugin_descriptor = {
    PTXRT_ABI_MAJOR, PTXRT_ABI_MINOR, offsetof(ptxrt_plugin, launch_config), 0, COPY_FUNCTIONS};
