/* Accepts a call without shaping its output. */
#include "copy_kernel.h"

static ptxrt_status validate(const ptxrt_call *call, ptxrt_host *host)
{
    (void)call, (void)host;
    return PTXRT_OK;
}

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, copy_describe, validate,
                                              copy_emit_ptx, copy_launch_config};
