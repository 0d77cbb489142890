/* Leaves the last element of y as it was. */
#include "copy_kernel.h"

static void spoil(ptxrt_launch *launch, copy_arguments *arguments)
{
    (void)launch;
    arguments->count--;
}

static ptxrt_status launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                  const ptxrt_limits *limits, ptxrt_host *host)
{
    (void)target, (void)limits;
    return copy_launch(call, host, spoil);
}

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, copy_describe, copy_validate,
                                              copy_emit_ptx, launch_config};
