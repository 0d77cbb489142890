/* How many threads hold a row, and how much of it each one takes. */
#include "plan.h"
#include "tuning.h"

#include <inttypes.h>
#include <ptxrt/sdk/access.h>
#include <ptxrt/sdk/launch.h>
#include <ptxrt/sdk/shape.h>
#include <ptxrt/sdk/team.h>
#include <string.h>

enum { MOST_SLOTS = 32, MOST_THREAD_ELEMENTS = 64, MOST_CLUSTER_BLOCKS = 8 };

const char *const ptx_strategy_names[] = {"auto", "warp", "block", "cluster", "split", NULL};

/* A row's needs and a thread's room, in loads. */
typedef struct budget {
    uint64_t row;
    uint64_t usual;
    uint64_t teams; /* of the whole call */
    uint64_t block_members;
    uint64_t cluster_blocks;
} budget;

static uint64_t power_above(uint64_t value)
{
    return UINT64_C(1) << ptx_log2_up(value);
}

static bool runs_across(const row_variant *variant)
{
    return variant->across > 1 || variant->spread > 1;
}

static budget budget_of(const row_plan *plan, const ptxrt_limits *limits)
{
    const row_variant *variant = &plan->variant;
    uint64_t width = (uint64_t)variant->along * variant->across;
    uint64_t elements = USUAL_THREAD_BYTES / (plan->element_shifts[PTX_ROW_INPUT] == 3 ? 8 : 4);

    /* Second operands, doubled loads and addresses of single elements all take registers. */
    if (variant->is_heavy || variant->ends == ROW_ENDS_PADDED || width == 1)
        elements /= 2;
    return (budget){
        .row = ptx_most(1, (uint64_t)plan->arguments.columns >> __builtin_ctz(variant->along)),
        .usual = ptx_shift_up(elements, width),
        .teams = ptx_shift_up(plan->arguments.rows, variant->across),
        .block_members = ptx_shift_up(MOST_BLOCK_THREADS, variant->spread),
        .cluster_blocks =
            runs_across(variant) ? 1 : ptx_least(limits->blocks_per_cluster, MOST_CLUSTER_BLOCKS),
    };
}

static uint64_t round_slots(uint64_t slots)
{
    uint64_t power = power_above(slots);

    return 4 * slots <= 3 * power ? 3 * power / 4 : power;
}

static void set_tiling(row_variant *variant, uint64_t members, uint64_t slots, uint64_t blocks)
{
    variant->members = (uint16_t)members;
    variant->slots = (uint8_t)slots;
    variant->blocks = (uint8_t)blocks;
    variant->threads =
        (uint16_t)ptx_most(members * variant->spread, blocks > 1 ? 0 : LEAST_BLOCK_THREADS);
}

static void tile_staged(row_plan *plan, const budget *b)
{
    row_variant *variant = &plan->variant;
    uint64_t members = power_above(ptx_shift_up(b->row, STAGED_THREAD_ELEMENTS));
    int staged_bytes = 0;

    set_tiling(variant, members, round_slots(ptx_shift_up(b->row, members)), 1);
    variant->rounds = STAGED_THREAD_ELEMENTS / ptx_most(1, variant->slots);
    FOR_EACH_BIT (i, plan->streams)
        staged_bytes += variant->access[i] == ROW_STAGED ? row_element_bytes(variant, (int)i) : 0;
    if (staged_bytes <= 8)
        variant->threads = USUAL_BLOCK_THREADS;
}

static void tile_split(row_plan *plan, const budget *b, const ptxrt_limits *limits)
{
    uint64_t members = ptx_shift_up(USUAL_BLOCK_THREADS, plan->variant.spread);
    uint64_t groups = ptx_shift_up(b->teams, plan->variant.spread);
    uint64_t slots = b->usual;

    while (slots > LEAST_SPLIT_SLOTS &&
           groups * ptx_shift_up(b->row, members * slots) < limits->multiprocessors)
        slots /= 2;
    set_tiling(&plan->variant, members, slots, 1);
    plan->parts = ptx_shift_up(b->row, members * slots);
}

/* The team for a call that keeps the GPU busy. */
static uint64_t usual_team(const row_variant *variant, const budget *b)
{
    uint64_t team = power_above(ptx_shift_up(b->row, b->usual));

    if (runs_across(variant)) {
        /* A fuller thread is cheaper than a barrier for each of its rows. */
        uint64_t lanes = ptx_shift_up(PTX_WARP, variant->spread);
        return team == 2 * lanes ? lanes : team;
    }
    uint64_t vectors = ptx_least(variant->along > 1 ? b->row : ptx_shift_up(b->row, 2), UINT32_MAX);
    int i = 0;
    while (vectors > short_rows[i].most_vectors)
        i++;
    return ptx_most(ptx_most(team, short_rows[i].team), variant->ends ? 4 : 1);
}

static uint64_t widen_when_idle(uint64_t team, const budget *b, const ptxrt_limits *limits)
{
    uint64_t busy = (uint64_t)limits->multiprocessors * BUSY_THREADS;
    /* Down to one load a thread in a usual block, and to two beyond. */
    uint64_t widest =
        ptx_most(ptx_least(power_above(b->row), USUAL_BLOCK_THREADS), power_above(b->row) / 2);

    while (team < widest && b->teams < busy && b->teams * team < busy)
        team *= 2;
    return team;
}

static bool is_idle_enough_to_split(const row_plan *plan, const budget *b,
                                    const ptxrt_limits *limits)
{
    return plan->arguments.columns > IDLE_SPLIT_BYTES >> plan->element_shifts[PTX_ROW_INPUT] &&
           b->teams <= limits->multiprocessors &&
           b->teams * b->cluster_blocks * IDLE_SPLIT_SHARE <= limits->multiprocessors;
}

/* One block on a multiprocessor would leave the bus idle while it computes. Only the plainest
 * kernels have few enough other registers for packing to admit a second. */
static bool is_cramped(const row_plan *plan)
{
    const row_variant *variant = &plan->variant;
    int spare = PLAIN_REGISTERS + (variant->ends == ROW_ENDS_NONE ? 0 : RAGGED_REGISTERS);

    return plan->job->may_cramp && variant->threads == MOST_BLOCK_THREADS &&
           variant->along == PTX_PACKED_ELEMENTS &&
           variant->slots * variant->along + spare > LEAST_REGISTER_BUDGET &&
           variant->ends != ROW_ENDS_PADDED && !variant->has_extras &&
           memcmp(variant->access, (uint8_t[PTX_ROW_OPERANDS]){ROW_ALIGNED, ROW_ALIGNED},
                  PTX_ROW_OPERANDS) == 0 &&
           variant->dtypes[PTX_ROW_OUTPUT] == variant->dtypes[PTX_ROW_INPUT];
}

/* What a thread can hold without spilling, to spare a row its second read. */
static uint64_t most_slots(const row_plan *plan, const budget *b)
{
    const row_variant *variant = &plan->variant;
    bool is_tight = variant->ends == ROW_ENDS_RAGGED && !variant->is_heavy;
    bool has_second_input = plan->streams >> (PTX_ROW_OUTPUT + 1);

    if (plan->element_shifts[PTX_ROW_INPUT] == 3)
        return is_tight && variant->has_extras ? b->usual : 3 * b->usual / 2;
    return is_tight && has_second_input ? 3 * b->usual / 2 : 2 * b->usual;
}

static ptxrt_status tile_resident(row_plan *plan, const budget *b, const ptxrt_limits *limits,
                                  ptxrt_host *host)
{
    row_variant *variant = &plan->variant;
    ptx_strategy strategy = plan->job->strategy;
    uint64_t smallest = 1, largest = b->block_members * b->cluster_blocks;

    if (strategy == PTX_STRATEGY_WARP)
        largest = PTX_WARP;
    if (strategy == PTX_STRATEGY_BLOCK)
        largest = b->block_members;
    if (strategy == PTX_STRATEGY_BLOCK || strategy == PTX_STRATEGY_CLUSTER)
        smallest = ptx_shift_up(2 * PTX_WARP, variant->spread);

    uint64_t capacity = largest * most_slots(plan, b);
    if (strategy == PTX_STRATEGY_AUTO &&
        (b->row > capacity || is_idle_enough_to_split(plan, b, limits))) {
        tile_split(plan, b, limits);
        return PTXRT_OK;
    }
    if (b->row > capacity)
        return ptx_refuse(
            host, PTXRT_UNSUPPORTED,
            "strategy=%s holds rows of up to %" PRIu64 " columns in this layout, not %" PRId64,
            ptx_strategy_names[strategy], capacity * variant->along, plan->arguments.columns);

    uint64_t team =
        ptx_least(ptx_most(widen_when_idle(usual_team(variant, b), b, limits), smallest), largest);
    uint64_t slots = ptx_shift_up(b->row, team);
    uint64_t blocks = 1;
    if (team > b->block_members || strategy == PTX_STRATEGY_CLUSTER)
        blocks = ptx_least(ptx_most(2, team / USUAL_BLOCK_THREADS), b->cluster_blocks);
    /* Only one of the largest blocks would fit a multiprocessor, so take half lines instead. */
    if (variant->across > 1 && team == b->block_members && variant->spread > LEAST_VECTOR_SPREAD)
        variant->spread /= 2;
    set_tiling(variant, ptx_shift_up(team, blocks),
               team <= MOST_ROUNDED_TEAM ? round_slots(slots) : slots, blocks);
    variant->is_cramped = is_cramped(plan);
    return PTXRT_OK;
}

static ptxrt_status tile_as_told(row_plan *plan, const budget *b, ptxrt_host *host)
{
    const ptxrt_attribute *tiling = plan->job->tiling;
    row_variant *variant = &plan->variant;

    if (tiling->count != 3 || !ptx_is_power_of_two(tiling->items[0]) || tiling->items[1] < 1 ||
        !ptx_is_power_of_two(tiling->items[2]))
        return ptx_refuse(host, PTXRT_INVALID,
                          "tiling takes three numbers: threads a row in each block (a power of "
                          "two), loads a thread, and blocks a cluster (a power of two)");

    uint64_t members = tiling->items[0], slots = tiling->items[1], blocks = tiling->items[2];
    bool is_split = plan->job->strategy == PTX_STRATEGY_SPLIT;
    if (members > 2 * b->block_members || slots > MOST_SLOTS ||
        slots * variant->along * variant->across > MOST_THREAD_ELEMENTS ||
        blocks > (is_split || members < PTX_WARP ? 1 : b->cluster_blocks))
        return ptx_refuse(host, PTXRT_UNSUPPORTED,
                          "this tiling passes the limits of a thread, a block or a cluster");
    set_tiling(variant, members, slots, blocks);
    if (is_split)
        plan->parts = ptx_shift_up(ptx_divide_up(b->row, slots), members);
    else if (members * slots * blocks < b->row)
        return ptx_refuse(host, PTXRT_UNSUPPORTED,
                          "this tiling holds %" PRIu64 " columns, not %" PRId64,
                          members * slots * blocks * variant->along, plan->arguments.columns);
    return PTXRT_OK;
}

ptxrt_status ptx_rows_tile(row_plan *plan, const ptxrt_limits *limits, ptxrt_host *host)
{
    const ptx_row_job *job = plan->job;
    budget b = budget_of(plan, limits);

    if (job->strategy == PTX_STRATEGY_CLUSTER && b.cluster_blocks < 2)
        return ptx_refuse(host, PTXRT_UNSUPPORTED,
                          "strategy=cluster needs a target with clusters: sm_90 or newer");
    if (job->tiling && job->tiling->present)
        return tile_as_told(plan, &b, host);
    if (plan->is_staged)
        tile_staged(plan, &b);
    else if (job->strategy == PTX_STRATEGY_SPLIT)
        tile_split(plan, &b, limits);
    else
        return tile_resident(plan, &b, limits, host);
    return PTXRT_OK;
}
