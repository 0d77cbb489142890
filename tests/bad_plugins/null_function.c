/* Has no emit_ptx. */
#include "copy_kernel.h"

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, copy_describe, copy_validate,
                                              NULL, copy_launch_config};
