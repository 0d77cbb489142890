/* Its kernel has no output. */
#include "copy_kernel.h"

static const ptxrt_description *describe(void)
{
    static const ptxrt_kernel_spec kernels[] = {{"copy", "Copies x nowhere.", copy_operands, 1,
                                                 sizeof copy_operands[0], NULL, 0, 0, copy_examples,
                                                 0, 0}};
    static const ptxrt_description description = {sizeof description, 0, "copy", "1.0",
                                                  PTXRT_ARRAY(kernels)};
    return &description;
}

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, describe, copy_validate,
                                              copy_emit_ptx, copy_launch_config};
