/* Passes every value through one cell of shared memory, with no barrier. */
#include "copy_kernel.h"

static ptxrt_status emit_ptx(const void *key, uint32_t key_bytes, const ptxrt_target *target,
                             ptxrt_host *host)
{
    (void)key, (void)key_bytes;
    return copy_write_ptx(target, host,
                          "    st.shared.b32 [cell], %value;\n"
                          "    ld.shared.b32 %value, [cell];\n");
}

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, copy_describe, copy_validate,
                                              emit_ptx, copy_launch_config};
