/* The attributes with which a call forces a tiling. */
#include <inttypes.h>
#include <ptxrt/sdk/job.h>
#include <ptxrt/sdk/launch.h>
#include <ptxrt/sdk/shape.h>

const char *const ptx_strategy_names[] = {"auto", "warp", "block", "cluster", "split", NULL};

ptxrt_status ptx_check_tiling(ptxrt_host *host, const ptxrt_attribute *tiling,
                              const ptx_tiling_item *items, uint32_t count)
{
    if (tiling->count > count)
        return ptx_refuse(host, PTXRT_INVALID, "tiling has %u items, but takes at most %u",
                          tiling->count, count);
    for (uint32_t i = 0; i < tiling->count; i++) {
        int64_t value = tiling->items[i];
        bool fits = value >= items[i].least && value <= items[i].most &&
                    (!items[i].is_power_of_two || ptx_is_power_of_two(value));
        if (value && !fits)
            return ptx_refuse(
                host, PTXRT_INVALID, "tiling's %s is %" PRId64 ", but must be 0 or %sfrom %d to %d",
                items[i].name, value, items[i].is_power_of_two ? "a power of two " : "",
                items[i].least, items[i].most);
    }
    return PTXRT_OK;
}

uint32_t ptx_tiling_or(const ptxrt_attribute *tiling, uint32_t item, uint32_t automatic)
{
    return item < tiling->count && tiling->items[item] ? (uint32_t)tiling->items[item] : automatic;
}

ptxrt_status ptx_check_map_tiling(ptxrt_host *host, const ptxrt_attribute *tiling)
{
    static const ptx_tiling_item items[] = {{"threads", 32, 512, true}, {"vectors", 1, 8, true}};

    return ptx_check_tiling(host, tiling, items, 2);
}

ptx_tiling ptx_map_tiling(const ptxrt_attribute *tiling)
{
    return (ptx_tiling){.threads = ptx_tiling_or(tiling, 0, 0),
                        .loads = ptx_tiling_or(tiling, 1, 0)};
}
