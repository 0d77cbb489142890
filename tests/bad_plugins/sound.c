/* No fault at all: what the others are compared with. */
#include "copy_kernel.h"

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, COPY_FUNCTIONS};
