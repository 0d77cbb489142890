/* The tiling of a job: from the rules, from a candidate, or as the call forces it. */
#include "tiler.h"

#include <inttypes.h>

enum { MOST_TOLD_LOADS = 32, MOST_TOLD_ELEMENTS = 64, CANDIDATES = 12 };

const char *const ptx_strategy_names[] = {"auto", "warp", "block", "cluster", "split", NULL};

ptxrt_status ptx_check_map_tiling(ptxrt_host *host, const ptxrt_attribute *tiling)
{
    static const ptx_tiling_item items[] = {{"threads", PTX_WARP, MOST_THREADS, true},
                                            {"vectors", 1, 8, true}};

    return ptx_check_tiling(host, tiling, items, 2);
}

ptx_tiling ptx_map_tiling(const ptxrt_attribute *tiling)
{
    return (ptx_tiling){.threads = ptx_tiling_or(tiling, 0, 0),
                        .loads = ptx_tiling_or(tiling, 1, 0)};
}

uint32_t ptx_plan_candidate(const ptx_job *job, ptxrt_host *host)
{
    const ptx_tiling *wish = &job->wish;

    if (job_is_told(job) || job->strategy ||
        wish->threads | wish->members | wish->loads | wish->blocks | wish->parts)
        return 0;
    uint32_t candidate = ptxrt_host_candidate(host, CANDIDATES);
    return job->is_invariant ? 0 : candidate;
}

/* Vectors where they serve every stream that runs along the rows. An invariant job takes them
 * whatever the addresses, and pays with narrow accesses to shared memory. */
static uint32_t choose_along(const job_plan *plan)
{
    const job_arguments *a = &plan->arguments;
    bool divides = !((a->columns | a->short_columns) & (plan->width - 1));
    uint32_t needed = plan->contiguous & ~plan->constants;

    if (plan->job->is_invariant)
        return divides ? plan->width : 1;
    return divides && !plan->crosswise && needed && !(needed & ~plan->aligned) ? plan->width : 1;
}

static uint64_t choose_spread(const tiler *t)
{
    const job_plan *plan = t->plan;
    uint32_t first = (uint32_t)__builtin_ctz(plan->crosswise);
    uint64_t inner = power_above(plan->arguments.dimensions[0].size.value);
    uint64_t line =
        ptx_plan_is_aligned(plan, first, 0, SECTOR_BYTES) ? LINE_BYTES : RAGGED_LINE_BYTES;

    /* A fold may have one round, whose rows must then fill a sector. */
    if (is_mixed(plan) && plan->arguments.columns > 1)
        return ptx_least(inner, ptx_most(MIXED_SPREAD,
                                         plan->job->folds ? SECTOR_BYTES / plan->bytes[first] : 0));
    return ptx_least(ptx_least(inner, line / plan->bytes[first]), t->threads);
}

static tiler start(job_plan *plan, uint32_t candidate)
{
    const ptx_job *job = plan->job;
    uint32_t along = plan->variant.along = (uint8_t)choose_along(plan);
    uint64_t elements = ptx_usual_elements(plan);
    tiler t = {.plan = plan, .threads = USUAL_THREADS, .spread = 1, .blocks = 1};

    /* From a quarter of the usual load to twice it, each in three sizes of block. */
    if (candidate) {
        elements = elements << (candidate - 1) / 3 >> 2;
        t.threads = LEAST_THREADS << (candidate - 1) % 3;
        t.is_candidate = true;
    }
    t.threads = job->wish.threads ? job->wish.threads : t.threads;
    /* The largest blocks have the least registers and shared memory for each thread. */
    if (job->wish.threads > USUAL_THREADS)
        elements = elements * USUAL_THREADS / job->wish.threads;
    t.row = ptx_most(1, (uint64_t)plan->arguments.columns >> __builtin_ctz(along));
    t.usual = job->wish.loads ? job->wish.loads : ptx_shift_up(elements, along);
    t.cluster = ptx_least(plan->limits->blocks_per_cluster, MOST_CLUSTER_BLOCKS);
    t.cluster = UINT64_C(1) << (63 - __builtin_clzll(t.cluster | 1));
    if (plan->crosswise && !job->is_invariant && !plan->totals)
        t.spread = choose_spread(&t);
    return t;
}

static ptxrt_status tile_as_told(tiler *t, ptxrt_host *host)
{
    const job_plan *plan = t->plan;
    const ptxrt_attribute *tiling = plan->job->tiling;

    if (tiling->count != 3 || !ptx_is_power_of_two(tiling->items[0]) || tiling->items[1] < 1 ||
        !ptx_is_power_of_two(tiling->items[2]))
        return ptx_refuse(host, PTXRT_INVALID,
                          "tiling takes three numbers: threads a row in each block (a power of "
                          "two), loads a thread, and blocks a cluster (a power of two)");

    uint64_t members = tiling->items[0], loads = tiling->items[1], blocks = tiling->items[2];
    uint64_t width = plan->contiguous & 1 ? plan->width : 1, along = plan->variant.along;
    bool is_split = plan->job->strategy == PTX_STRATEGY_SPLIT;
    if (members > 2 * MOST_THREADS || loads > MOST_TOLD_LOADS ||
        loads * width > MOST_TOLD_ELEMENTS ||
        blocks > (is_split || members < PTX_WARP ? 1 : t->cluster))
        return ptx_refuse(host, PTXRT_UNSUPPORTED,
                          "this tiling passes the limits of a thread, a block or a cluster");
    if (!is_split && members * loads * blocks < (uint64_t)plan->arguments.columns / width)
        return ptx_refuse(host, PTXRT_UNSUPPORTED,
                          "this tiling holds %" PRIu64 " columns, not %" PRId64,
                          members * loads * blocks * width, plan->arguments.columns);
    t->spread = ptx_least(t->spread, ptx_most(1, USUAL_THREADS / members));
    t->members = members;
    t->blocks = blocks;
    /* A ragged row's ends come on top of its loads. */
    t->slots = ptx_most(ptx_shift_up(loads * width, along),
                        is_split ? 1 : ptx_shift_up(t->row, members * blocks));
    return PTXRT_OK;
}

static ptxrt_status choose_team(tiler *t, bool *is_resident, ptxrt_host *host)
{
    const ptx_job *job = t->plan->job;
    uint64_t capacity = 0;

    if (job->strategy == PTX_STRATEGY_CLUSTER && t->cluster < 2)
        return ptx_refuse(host, PTXRT_UNSUPPORTED,
                          "strategy=cluster needs a target with clusters: sm_90 or newer");
    if (t->plan->contiguous & 1 &&
        (job->wish.members > t->threads || job->wish.blocks > t->cluster))
        return ptx_refuse(host, PTXRT_UNSUPPORTED,
                          "this tiling passes the limits: a block has %" PRIu64
                          " threads, and a cluster at most %" PRIu64 " blocks",
                          t->threads, t->cluster);
    *is_resident = job->folds && job->strategy != PTX_STRATEGY_SPLIT;
    if (job_is_told(job))
        return tile_as_told(t, host);

    uint64_t spread = t->spread;
    *is_resident &= job->strategy != PTX_STRATEGY_AUTO || !t->plan->is_streamed;
    if (*is_resident && ptx_tile_resident(t, job->strategy, &capacity))
        return PTXRT_OK;
    if (*is_resident && job->strategy != PTX_STRATEGY_AUTO)
        return ptx_refuse(host, PTXRT_UNSUPPORTED,
                          "strategy=%s holds rows of up to %" PRIu64
                          " columns in this layout, not %" PRId64,
                          ptx_strategy_names[job->strategy], capacity * t->plan->variant.along,
                          t->plan->arguments.columns);
    *is_resident = false;
    t->spread = spread;
    ptx_tile_chunks(t);
    return PTXRT_OK;
}

/* Rounds the slots up to one of two, or four, numbers in each octave. */
static uint64_t slot_step(const job_plan *plan, uint64_t slots)
{
    bool is_finer =
        plan->is_fine || (plan->constants && !plan->job->folds && slots > USUAL_ELEMENTS / 2);

    return ptx_most(1, power_above(slots) / (is_finer ? 8 : 4));
}

/* What does not fit the registers is read from shared memory in each pass. */
static void budget_registers(job_plan *plan)
{
    job_variant *v = &plan->variant;
    uint64_t elements = (uint64_t)v->slots * v->along, held = ptx_usual_elements(plan);
    uint64_t rows = ptx_least(job_tile_rows(v), plan->arguments.rows);
    uint64_t tile_bytes = ptx_most(1, rows * job_tile_columns(v) * plan->fresh_bytes);

    held += v->threads > USUAL_THREADS ? 0 : held / 2;
    v->reloads = plan->job->folds && !plan->has_tiles && (elements > held || plan->totals);
    v->enough_blocks =
        (uint8_t)clamp(ptx_divide_up(ENOUGH_BYTES, tile_bytes), 1, 2 * MOST_THREADS / v->threads);
}

ptxrt_status ptx_plan_tile(job_plan *plan, uint32_t candidate, ptxrt_host *host)
{
    const ptx_job *job = plan->job;
    job_variant *v = &plan->variant;
    job_arguments *a = &plan->arguments;
    bool is_told = job_is_told(job), is_resident = false;
    tiler t = start(plan, candidate);

    PTX_TRY(choose_team(&t, &is_resident, host));
    plan->is_fine =
        a->columns > MOST_COARSE_COLUMNS ||
        (a->rows * plan->segments >= LEAST_FINE_ROWS && !job->is_invariant && !job->limits_rows);
    uint64_t step = is_told ? 1 : slot_step(plan, t.slots);
    t.slots = (t.slots + step - 1) & -step;
    if (!job->wish.threads && !t.is_candidate &&
        (t.blocks > 1 || (is_resident && v->along > 1 && !plan->totals)))
        t.threads = t.blocks > 1 ? PTX_WARP : LEAST_THREADS;
    v->threads = (uint16_t)ptx_most(t.threads, t.members * t.spread);
    v->members = (uint16_t)t.members;
    v->spread = (uint16_t)t.spread;
    v->blocks = (uint8_t)t.blocks;
    v->slots = (uint8_t)t.slots;
    v->rounds = is_told || plan->has_tiles ? 1 : (uint8_t)ptx_choose_rounds(&t);
    budget_registers(plan);

    a->chunks.value = is_resident ? t.blocks : ptx_divide_up(t.row, t.members * t.slots);
    a->pieces = a->chunks.value * plan->segments;
    a->parts = is_resident ? 1 : a->chunks.value;
    if (plan->is_streamed && !is_resident && !job->strategy)
        ptx_share_pieces(&t);
    if (!is_told)
        v->full_slots = (uint8_t)(plan->is_fine ? t.slots : t.slots - step);
    return PTXRT_OK;
}
