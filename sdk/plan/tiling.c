/* The tiling of a job: from the rules, from a candidate, or as the call forces it. */
#include "tiler.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_GIVEN_LOADS = 32, MOST_GIVEN_ELEMENTS = 64, CANDIDATES = 12 };

/* What an invariant job counts on, by its target and not by its device. */
static const struct gpu {
    uint32_t least_sm, shared_kb, cluster;
} gpus[] = {{120, 99, 8}, {90, 227, 8}, {86, 99, 1}, {80, 163, 1}, {75, 64, 1}, {0, 96, 1}};

uint32_t ptx_plan_candidate(const ptx_job *job, ptxrt_host *host)
{
    const ptx_tiling *forced = &job->forced;

    if (job_has_tiling(job) || job->strategy ||
        forced->threads | forced->row_threads | forced->loads | forced->blocks | forced->parts)
        return 0;
    uint32_t candidate = ptxrt_host_candidate(host, CANDIDATES);
    return job->is_invariant ? 0 : candidate;
}

/* Vectors where they serve every stream that runs along the rows. An invariant job takes them
 * whatever the addresses, and pays with narrow accesses to shared memory. */
static uint32_t choose_width(const job_plan *plan)
{
    const job_arguments *a = &plan->arguments;
    bool divides = !((a->columns | a->short_columns) & (plan->full_width - 1));
    uint32_t needed = plan->contiguous & ~plan->constants;

    if (plan->job->is_invariant)
        return divides ? plan->full_width : 1;
    /* Neighbouring threads share the sectors of a stream with short gaps. */
    FOR_EACH_BIT (i, plan->streams & ~plan->contiguous & ~plan->constants)
        divides &= !a->column_strides[i] || llabs(a->column_strides[i]) >= SECTOR_BYTES;
    return divides && !plan->transposed && needed && !(needed & ~plan->aligned) ? plan->full_width
                                                                                : 1;
}

static uint64_t choose_thread_stride(const tiler *t)
{
    const job_plan *plan = t->plan;
    uint32_t first = (uint32_t)__builtin_ctz(plan->transposed);
    uint64_t inner = power_above(plan->arguments.dimensions[0].size.value);
    uint64_t line =
        ptx_plan_is_aligned(plan, first, 0, SECTOR_BYTES) ? LINE_BYTES : RAGGED_LINE_BYTES;

    /* A fold may have one round, whose rows must then fill a sector. */
    if (is_mixed(plan) && plan->arguments.columns > 1)
        return ptx_least(
            inner,
            ptx_most(MIXED_STRIDE, plan->variant.folds ? SECTOR_BYTES / plan->bytes[first] : 0));
    return ptx_least(ptx_least(inner, line / plan->bytes[first]), t->threads);
}

static tiler start(job_plan *plan, uint32_t candidate)
{
    const ptx_job *job = plan->job;
    bool is_thin = is_small(plan) && !candidate && !job->is_invariant && !job->forced.loads &&
                   !job_has_tiling(job);
    uint32_t width = plan->variant.width =
        (uint8_t)ptx_least(choose_width(plan), is_thin ? thin_elements(plan) : UINT8_MAX);
    ptx_weigh_formula(plan);
    uint64_t elements = ptx_usual_elements(plan);
    tiler t = {.plan = plan, .threads = usual_threads(plan), .thread_stride = 1, .blocks = 1};

    /* From a quarter of the usual load to twice it, each in three sizes of block. */
    if (candidate) {
        elements = ptx_shift_up(elements << (candidate - 1) / 3, 4);
        t.threads = LEAST_THREADS << (candidate - 1) % 3;
        t.is_candidate = true;
    }
    t.threads = job->forced.threads ? job->forced.threads : t.threads;
    /* The largest blocks have the least registers and shared memory for each thread. */
    if (job->forced.threads > USUAL_THREADS)
        elements = elements * USUAL_THREADS / job->forced.threads;
    t.row = ptx_most(1, (uint64_t)plan->arguments.columns >> __builtin_ctz(width));
    t.usual = job->forced.loads ? job->forced.loads : ptx_shift_up(elements, width);
    t.thin = is_thin ? thin_elements(plan) / width : 0;
    t.cluster = most_cluster_blocks(plan);
    if (plan->transposed && !job->is_invariant && !plan->totals)
        t.thread_stride = choose_thread_stride(&t);
    return t;
}

static ptxrt_status tile_as_given(tiler *t, ptxrt_host *host)
{
    const job_plan *plan = t->plan;
    const ptxrt_attribute *tiling = plan->job->tiling;

    if (tiling->count != 3 || !ptx_is_power_of_two(tiling->items[0]) || tiling->items[1] < 1 ||
        !ptx_is_power_of_two(tiling->items[2]))
        return ptx_refuse(host, PTXRT_INVALID,
                          "tiling takes three numbers: threads a row in each block (a power of "
                          "two), loads a thread, and blocks a cluster (a power of two)");

    uint64_t row_threads = tiling->items[0], loads = tiling->items[1], blocks = tiling->items[2];
    uint64_t vector = plan->contiguous >> plan->lead & 1 ? plan->full_width : 1,
             width = plan->variant.width;
    bool is_split = plan->job->strategy == PTX_STRATEGY_SPLIT;
    if (row_threads > 2 * MOST_THREADS || loads > MOST_GIVEN_LOADS ||
        loads * vector > MOST_GIVEN_ELEMENTS ||
        blocks > (is_split || row_threads < PTX_WARP ? 1 : t->cluster))
        return ptx_refuse(host, PTXRT_UNSUPPORTED,
                          "this tiling passes the limits of a thread, a block or a cluster");
    if (!is_split && row_threads * loads * blocks < (uint64_t)plan->arguments.columns / vector)
        return ptx_refuse(host, PTXRT_UNSUPPORTED,
                          "this tiling holds %" PRIu64 " columns, not %" PRId64,
                          row_threads * loads * blocks * vector, plan->arguments.columns);
    t->thread_stride = ptx_least(t->thread_stride, ptx_most(1, USUAL_THREADS / row_threads));
    t->row_threads = row_threads;
    t->blocks = blocks;
    /* A ragged row's ends come on top of its loads. */
    t->slots = ptx_most(ptx_shift_up(loads * vector, width),
                        is_split ? 1 : ptx_shift_up(t->row, row_threads * blocks));
    return PTXRT_OK;
}

static ptxrt_status choose_team(tiler *t, bool *is_resident, ptxrt_host *host)
{
    const ptx_job *job = t->plan->job;
    uint64_t capacity = 0;

    if (job->strategy == PTX_STRATEGY_CLUSTER && t->cluster < 2)
        return ptx_refuse(host, PTXRT_UNSUPPORTED,
                          "strategy=cluster needs a target with clusters: sm_90 or newer");
    if (t->plan->contiguous >> t->plan->lead & 1 &&
        (job->forced.row_threads > t->threads || job->forced.blocks > t->cluster))
        return ptx_refuse(host, PTXRT_UNSUPPORTED,
                          "this tiling passes the limits: a block has %" PRIu64
                          " threads, and a cluster at most %" PRIu64 " blocks",
                          t->threads, t->cluster);
    *is_resident = t->plan->variant.folds && job->strategy != PTX_STRATEGY_SPLIT;
    if (job_has_tiling(job))
        return tile_as_given(t, host);

    uint64_t thread_stride = t->thread_stride;
    *is_resident &= job->strategy != PTX_STRATEGY_AUTO || !t->plan->is_streamed;
    if (*is_resident && ptx_tile_resident(t, job->strategy, &capacity))
        return PTXRT_OK;
    if (*is_resident && job->strategy != PTX_STRATEGY_AUTO)
        return ptx_refuse(host, PTXRT_UNSUPPORTED,
                          "strategy=%s holds rows of up to %" PRIu64
                          " columns in this layout, not %" PRId64,
                          ptx_strategy_names[job->strategy], capacity * t->plan->variant.width,
                          t->plan->arguments.columns);
    *is_resident = false;
    t->thread_stride = thread_stride;
    ptx_tile_chunks(t);
    return PTXRT_OK;
}

/* Attention's lengths change with each request. Its masks give rows a second dimension in a decode
 * step, and a third in a prefill. */
static bool has_fixed_width(const job_plan *plan)
{
    uint64_t rank = plan->variant.folds && !plan->transposed ? plan->variant.row_rank : 1;

    return plan->arguments.columns > MOST_COARSE_COLUMNS ||
           (plan->arguments.rows * plan->segments >= LEAST_FINE_ROWS * rank * rank && rank < 3 &&
            !plan->job->is_invariant && !plan->formula->is_limited);
}

/* Rounds the slots up to one of two numbers in each octave, or four where issue slots are tight. */
static uint64_t slot_step(const job_plan *plan, uint64_t slots)
{
    bool is_tight = plan->formula->is_limited && plan->bytes[plan->lead] <= 2 &&
                    !plan->job->is_invariant && plan->arguments.rows >= LEAST_FINE_ROWS;
    bool is_finer = plan->is_fine || is_tight ||
                    (has_full_threads(plan) && plan->arguments.columns < USUAL_THREADS) ||
                    (plan->constants && !plan->variant.folds && slots > USUAL_ELEMENTS / 2);

    if (plan->is_fine && (has_full_threads(plan) || plan->variant.width >= 8))
        return plan->variant.width == 1 && slots > 8 ? 2 : 1;
    return ptx_most(1, power_above(slots) / (is_finer ? 8 : 4));
}

/* What does not fit the registers is read from shared memory in each pass. */
static void budget_registers(job_plan *plan)
{
    job_variant *v = &plan->variant;
    uint64_t elements = (uint64_t)v->slots * v->width, held = ptx_usual_elements(plan);
    uint64_t rows = ptx_least(job_tile_rows(v), plan->arguments.rows);
    uint64_t tile_bytes = ptx_most(1, rows * job_tile_columns(v) * plan->fresh_bytes);

    held += v->threads > USUAL_THREADS ? 0 : held / 2;
    if (held > plan->most_unrolled || (plan->is_dear_to_repeat && v->threads <= MOST_THREADS))
        held = plan->most_unrolled;
    v->reloads = plan->variant.folds && (elements > held || plan->totals);
    /* A loop compiles much sooner. Where vectors keep its code short, a trip may take more. */
    uint64_t trip = USUAL_ELEMENTS >> (v->width <= 2 || elements <= 2 * USUAL_ELEMENTS);
    trip = ptx_least(trip >> v->is_f64, power_above(plan->most_repeated + 1) / 2);
    if (v->reloads && !plan->totals && elements > 2 * trip)
        v->trip_slots = ptx_shift_up(trip, v->width);
    /* Two large blocks still fit if they do without spare registers. */
    bool is_just_over = plan->is_dear_to_repeat && elements == 5 * USUAL_ELEMENTS / 4;
    v->has_fixed_occupancy =
        v->threads == MOST_THREADS && (v->trip_slots ? v->width > 2 : is_just_over);
    v->enough_blocks = (uint8_t)clamp(ptx_divide_up(ENOUGH_BYTES, tile_bytes),
                                      1 + v->has_fixed_occupancy, 2 * MOST_THREADS / v->threads);
}

/* Each block leaves totals in the scratch, so where rows are few, larger blocks fill the GPU. */
static void grow_blocks(job_plan *plan)
{
    job_variant *v = &plan->variant;
    uint64_t cheap = ptx_plan_cheap_blocks(plan), multiprocessors = plan->limits->multiprocessors;
    uint64_t thread_bytes =
        (uint64_t)v->slots * v->width * v->rounds * ptx_most(plan->input_bytes, 8);

    while (v->threads < MOST_THREADS && v->blocks == 1 && !is_small(plan) &&
           cheap / multiprocessors <
               ptx_plan_resident_blocks(plan, ptx_most(ptx_plan_registers(plan), LEAST_BUDGET)) &&
           4 * v->threads * thread_bytes <= plan->limits->shared_bytes_per_block)
        v->threads *= 2;
}

static ptxrt_status tile(job_plan *plan, uint32_t candidate)
{
    const ptx_job *job = plan->job;
    job_variant *v = &plan->variant;
    job_arguments *a = &plan->arguments;
    bool is_given = job_has_tiling(job), is_resident = false;
    tiler t = start(plan, candidate);

    PTX_TRY(choose_team(&t, &is_resident, plan->host));
    plan->is_fine = !t.thin && has_fixed_width(plan);
    uint64_t step = is_given ? 1 : t.slots <= t.thin ? t.thin : slot_step(plan, t.slots);
    t.slots = (t.slots + step - 1) & -step;
    if (!job->forced.threads && !t.is_candidate &&
        (t.blocks > 1 || (is_resident && v->width > 1 && !plan->totals)))
        t.threads = t.blocks > 1 ? PTX_WARP : LEAST_THREADS;
    v->threads = (uint16_t)ptx_most(t.threads, t.row_threads * t.thread_stride);
    v->row_threads = (uint16_t)t.row_threads;
    v->thread_stride = (uint16_t)t.thread_stride;
    v->blocks = (uint8_t)t.blocks;
    v->slots = (uint8_t)t.slots;
    v->rounds = is_given || job->forced.blocks > 1 ? 1 : (uint8_t)ptx_choose_rounds(&t);
    v->reloads = v->folds && plan->totals;
    if (plan->totals && !is_given && !t.is_candidate)
        grow_blocks(plan);
    budget_registers(plan);

    a->segment_chunks.value =
        is_resident ? t.blocks : ptx_divide_up(t.row, t.row_threads * t.slots);
    a->chunks = a->segment_chunks.value * plan->segments;
    a->parts = is_resident ? 1 : a->segment_chunks.value;
    plan->may_loop = plan->is_streamed && !is_resident && !job->strategy;
    /* A weight's width does not change, nor does a head's. */
    bool is_exact = (plan->constants || plan->formula->paired_count) && v->width > 1 &&
                    t.row % (t.row_threads * t.slots * t.blocks) == 0;
    /* A loop takes every slot if all have guards. Those cost a long formula little. */
    bool has_long_tail = !plan->is_fine && !is_exact && step * v->width >= USUAL_ELEMENTS;
    bool is_long = plan->most_repeated < USUAL_ELEMENTS / 2;
    if (!is_given && !(v->trip_slots && (is_long || has_long_tail)))
        v->full_slots = (uint8_t)(plan->is_fine || is_exact ? t.slots : t.slots - step);
    return PTXRT_OK;
}

/* The order of an invariant job's additions follows from its tiling. So that is chosen as if every
 * stream were contiguous, on the usual GPU of the target. Where this one's clusters are smaller,
 * parts stand in for the cluster's blocks. */
static ptxrt_status tile_invariant(job_plan *plan)
{
    const ptxrt_limits *real = plan->limits;
    uint32_t contiguous = plan->contiguous, transposed = plan->transposed;
    const struct gpu *gpu = gpus;
    ptxrt_limits usual = *real;
    job_variant *v = &plan->variant;

    while (gpu->least_sm > plan->target->sm)
        gpu++;
    usual.shared_bytes_per_block = gpu->shared_kb << 10;
    usual.blocks_per_cluster = gpu->cluster;
    plan->limits = &usual;
    plan->contiguous = plan->streams;
    plan->transposed = 0;
    ptxrt_status status = tile(plan, 0);
    plan->limits = real;
    plan->contiguous = contiguous;
    plan->transposed = transposed;
    if (v->blocks > 1 && v->blocks > real->blocks_per_cluster) {
        plan->arguments.parts = v->emulated_blocks = v->blocks;
        v->blocks = 1;
    }
    return status;
}

ptxrt_status ptx_plan_tile(job_plan *plan, uint32_t candidate)
{
    return plan->job->is_invariant ? tile_invariant(plan) : tile(plan, candidate);
}
