/* Asks for a million threads in a block. */
#include "copy_kernel.h"

static void spoil(ptxrt_launch *launch, copy_arguments *arguments)
{
    (void)arguments;
    launch->block[0] = 1000000;
}

static ptxrt_status launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                  const ptxrt_limits *limits, ptxrt_host *host)
{
    (void)target, (void)limits;
    return copy_launch(call, host, spoil);
}

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, copy_describe, copy_validate,
                                              copy_emit_ptx, launch_config};
