/* A plugin whose four functions are whatever a test puts in `strings`. */
#include <ptxrt/plugin.h>

__attribute__((visibility("default"))) ptxrt_plugin strings;

static const ptxrt_description *describe(void)
{
    return strings.describe();
}

static ptxrt_status validate(const ptxrt_call *call, ptxrt_host *host)
{
    return strings.validate(call, host);
}

static ptxrt_status emit_ptx(const void *key, uint32_t key_bytes, const ptxrt_target *target,
                             ptxrt_host *host)
{
    return strings.emit_ptx(key, key_bytes, target, host);
}

static ptxrt_status launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                  const ptxrt_limits *limits, ptxrt_host *host)
{
    return strings.launch_config(call, target, limits, host);
}

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, describe, validate, emit_ptx,
                                              launch_config};
