/* Exports its descriptor under the wrong name. */
#include "copy_kernel.h"

__attribute__((visibility("default")))
const ptxrt_plugin my_descriptor = {PTXRT_PLUGIN_HEADER, COPY_FUNCTIONS};
