/* The one set of rules for how many threads take a row, and how much of it each one takes. */
#include "../layout/plan.h"
#include "tuning.h"

#include <inttypes.h>
#include <ptxrt/sdk/team.h>

enum { MOST_TOLD_LOADS = 32, MOST_TOLD_ELEMENTS = 64, MOST_PLAIN_RANK = 3, CANDIDATES = 12 };

const char *const ptx_strategy_names[] = {"auto", "warp", "block", "cluster", "split", NULL};

/* A row's needs and a thread's room are in slots. */
typedef struct tiler {
    job_plan *plan;
    uint64_t row, usual;
    uint64_t threads, spread, cluster;
    uint64_t members, slots, blocks;
    bool is_light; /* a candidate has set the load of a thread */
} tiler;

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

static uint64_t power_above(uint64_t value)
{
    return UINT64_C(1) << ptx_log2_up(value);
}

static uint64_t clamp(uint64_t value, uint64_t least, uint64_t most)
{
    return ptx_least(ptx_most(value, least), most);
}

static uint64_t busy_threads(const tiler *t)
{
    return t->plan->job->is_invariant ? 0
                                      : (uint64_t)t->plan->limits->multiprocessors * BUSY_THREADS;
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

    if (plan->contiguous & ~plan->constants && plan->arguments.columns > 1)
        return ptx_least(inner, MIXED_SPREAD);
    return ptx_least(ptx_least(inner, line / plan->bytes[first]), t->threads);
}

static uint64_t usual_elements(const job_plan *plan)
{
    uint64_t elements = USUAL_ELEMENTS >> (plan->inputs > 1) >> plan->is_wide;
    bool has_room = plan->limits->shared_bytes_per_block >= 2 * ENOUGH_BYTES && plan->is_streamed &&
                    plan->contiguous & 1;

    /* What is staged and used only once takes no registers. */
    elements <<= (plan->is_streamed || !(plan->job->folds || plan->has_tiles || plan->totals)) &&
                 plan->variant.along == 1 && (plan->contiguous | plan->crosswise) & 1 &&
                 !plan->job->is_invariant;
    return elements >> (elements * plan->fresh_bytes > (uint64_t)MOST_THREAD_BYTES
                                                           << (has_room && plan->inputs == 1));
}

static tiler start(job_plan *plan, uint32_t candidate)
{
    const ptx_job *job = plan->job;
    uint32_t along = plan->variant.along = (uint8_t)choose_along(plan);
    uint64_t elements = usual_elements(plan);
    tiler t = {.plan = plan, .threads = USUAL_THREADS, .spread = 1, .blocks = 1};

    if (candidate) {
        elements = elements << (candidate - 1) / 3 >> 2;
        t.threads = LEAST_THREADS << (candidate - 1) % 3;
        t.is_light = true;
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

static bool loads_little(const tiler *t, uint64_t slots, uint64_t threads)
{
    return slots * t->plan->variant.along * t->plan->fresh_bytes < threads * LEAST_THREAD_BYTES
                                                                       << !!t->plan->totals &&
           2 * slots <= threads * (t->usual + t->usual / 2) && !t->is_light && !t->plan->has_tiles;
}

/* Direct loads must fill their sectors, which takes more members where rows start inside one. */
static uint64_t usual_team(const tiler *t, uint64_t most_full_team)
{
    uint64_t team = power_above(ptx_divide_up(t->row, t->usual)), least = 1;

    if (team > 1 && team / 2 <= most_full_team && loads_little(t, t->row, team))
        team /= 2;
    if (t->spread > 1)
        least = t->plan->contiguous & ~t->plan->constants ? PTX_WARP / MIXED_SPREAD : 1;
    else if (t->plan->variant.along > 1 && t->row & 1)
        least = t->row < LEAST_ODD_VECTORS ? 1 : 8;
    else if (t->plan->variant.along > 1)
        least = t->row > 4 ? 4 : 2;
    return ptx_most(team, ptx_least(least, power_above(t->row)));
}

/* Down to one vector a thread in a usual block, and to two beyond. */
static uint64_t widen_when_idle(const tiler *t, uint64_t team)
{
    uint64_t rows = t->plan->arguments.rows * t->plan->segments,
             busy = t->is_light ? 0 : busy_threads(t);
    uint64_t vectors = power_above(ptx_shift_up(t->row * t->plan->variant.along, t->plan->width));
    uint64_t widest = ptx_most(ptx_least(vectors, USUAL_THREADS), vectors / 2);

    while (team < widest && rows < busy && rows * team < busy)
        team *= 2;
    return team;
}

/* Each block takes a chunk of its rows, or loops over several. */
static void tile_chunks(tiler *t)
{
    const job_plan *plan = t->plan;
    uint64_t most = t->threads / t->spread,
             team = usual_team(t, t->plan->job->wish.loads ? 0 : most);

    /* Where rows are plentiful, a few trips cost less than an exchange between warps. */
    if (plan->is_streamed && t->spread == 1 && !plan->job->is_invariant && !t->is_light &&
        plan->arguments.rows >= busy_threads(t) / 2 && team <= PTX_WARP * FEW_TRIPS)
        most = ptx_least(most, PTX_WARP);
    if (plan->job->folds)
        team = widen_when_idle(t, team);
    else if (t->spread > 1 && plan->contiguous & ~plan->constants)
        most = ptx_least(most, PTX_WARP / MIXED_SPREAD);
    t->members = plan->job->wish.members ? ptx_least(plan->job->wish.members, t->threads)
                                         : ptx_least(team, most);
    t->spread = ptx_least(t->spread, ptx_most(1, t->threads / t->members));

    /* Rounds share a constant operand's loads, and slots do not. */
    uint64_t slots = t->members == team ? t->usual + t->usual / 2 : t->usual;
    if (!plan->job->folds && plan->constants && plan->variant.along > 1 && t->row >= PTX_WARP) {
        t->members = ptx_least(most, power_above(t->row));
        while (t->members > PTX_WARP && (-t->row & (t->members - 1)) > t->row / 8)
            t->members /= 2;
        slots = 1;
    }
    while (slots * plan->variant.along > plan->width && !plan->is_streamed && !t->is_light &&
           !plan->job->wish.loads && plan->arguments.rows < busy_threads(t) &&
           plan->arguments.rows * (t->row / slots) < busy_threads(t))
        slots /= 2;
    t->slots =
        ptx_shift_up(ptx_divide_up(t->row, ptx_divide_up(t->row, t->members * slots)), t->members);
}

/* What a thread can hold, in shared memory, to spare its row a second read. */
static uint64_t most_slots(const tiler *t, uint64_t threads)
{
    const job_plan *plan = t->plan;
    uint64_t partials = t->spread > 1 ? 24 << 10 : 4 << 10;
    uint64_t room = (plan->limits->shared_bytes_per_block - partials) /
                    (threads * ptx_most(1, plan->input_bytes));
    uint64_t elements = ptx_least(room, MOST_THREAD_ELEMENTS >> plan->is_wide);

    if (plan->has_tiles || plan->totals)
        elements = ptx_least(elements, usual_elements(plan) * (plan->totals ? 4 : 3) / 2);
    return ptx_most(t->usual,
                    (elements > 32 ? elements & -16 : elements & -4) / plan->variant.along);
}

static bool is_idle_enough_to_split(const tiler *t)
{
    const job_plan *plan = t->plan;
    uint64_t multiprocessors = busy_threads(t) / BUSY_THREADS;

    return plan->job->folds == 1 && plan->arguments.columns > IDLE_SPLIT_BYTES / plan->bytes[0] &&
           plan->arguments.rows <= multiprocessors * t->spread &&
           ptx_shift_up(plan->arguments.rows, t->spread) * t->cluster * IDLE_SPLIT_SHARE <=
               multiprocessors;
}

/* Narrows a tile across rows, as far as a sector, until a block can hold it. */
static void narrow(tiler *t)
{
    uint64_t least = SECTOR_BYTES / t->plan->bytes[__builtin_ctz(t->plan->crosswise)];

    while (t->spread > least && t->row * t->spread > 2 * t->usual * MOST_THREADS)
        t->spread /= 2;
}

/* A team holds its whole row. False if none can. */
static bool tile_resident(tiler *t, ptx_strategy strategy, uint64_t *capacity)
{
    if (t->spread > 1 && strategy == PTX_STRATEGY_AUTO)
        narrow(t);
    else if (t->spread > MIXED_SPREAD)
        t->spread = MIXED_SPREAD;
    uint64_t block = strategy == PTX_STRATEGY_WARP ? PTX_WARP : MOST_THREADS / t->spread;
    uint64_t cluster =
        strategy == PTX_STRATEGY_WARP || strategy == PTX_STRATEGY_BLOCK ? 1 : t->cluster;
    uint64_t least = strategy > PTX_STRATEGY_WARP ? 2 * PTX_WARP / t->spread : 1;

    uint64_t most = strategy == PTX_STRATEGY_WARP ? 0 : most_slots(t, MOST_THREADS);
    /* Where shared memory is small, a block of twice the threads holds more in its registers. */
    if (!strategy && cluster == 1 && t->spread == 1 && most < 2 * t->usual &&
        t->row > block * most && t->plan->variant.along > 1 && t->plan->input_bytes == 4 &&
        !t->plan->is_wide && !t->plan->totals && !t->is_light) {
        block *= 2;
        most = t->usual;
    }
    *capacity = block * cluster * ptx_most(most, strategy ? 2 * t->usual : 0);
    if (t->row > *capacity || (strategy == PTX_STRATEGY_AUTO && is_idle_enough_to_split(t)))
        return false;
    uint64_t small_block = ptx_least(block, ptx_most(1, USUAL_THREADS / t->spread));
    uint64_t team = usual_team(t, small_block * (t->spread > 1 || t->plan->totals ? 1 : cluster));
    team = clamp(widen_when_idle(t, team), least, block * cluster);
    /* Past what registers hold beside the row's own values, small blocks do as well. */
    if (t->spread == 1 && !t->is_light && cluster > 1 &&
        t->row > (t->plan->present & t->plan->job->per_row ? 3 * small_block / 2 : block) *
                     cluster * t->usual &&
        t->row <= small_block * cluster * ptx_least(3 * t->usual, most_slots(t, small_block)))
        team = small_block * cluster;
    if (t->spread == 1 && !t->plan->totals && team * t->usual < t->row &&
        team <= small_block * cluster)
        block = small_block;
    /* Across rows, and in a loop, an exchange costs more than a fuller thread. */
    if (team > block && strategy != PTX_STRATEGY_CLUSTER && (t->spread > 1 || t->plan->totals))
        team = ptx_most(block, power_above(ptx_divide_up(t->row, ptx_most(most, 1))));
    if (team > block || strategy == PTX_STRATEGY_CLUSTER)
        t->blocks = clamp(team / (t->spread > 1 ? block : t->threads), 2, cluster);
    t->members = team / t->blocks;
    t->slots = ptx_shift_up(t->row, team);
    return true;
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
    if (job->tiling && job->tiling->present)
        return tile_as_told(t, host);

    uint64_t spread = t->spread;
    *is_resident &= job->strategy != PTX_STRATEGY_AUTO || !t->plan->is_streamed;
    if (*is_resident && tile_resident(t, job->strategy, &capacity))
        return PTXRT_OK;
    if (*is_resident && job->strategy != PTX_STRATEGY_AUTO)
        return ptx_refuse(host, PTXRT_UNSUPPORTED,
                          "strategy=%s holds rows of up to %" PRIu64
                          " columns in this layout, not %" PRId64,
                          ptx_strategy_names[job->strategy], capacity * t->plan->variant.along,
                          t->plan->arguments.columns);
    *is_resident = false;
    t->spread = spread;
    tile_chunks(t);
    return PTXRT_OK;
}

/* Rounds the slots up to one of two, or four, numbers in each octave. */
static uint64_t slot_step(const job_plan *plan, uint64_t slots)
{
    bool is_finer =
        plan->is_fine || (plan->constants && !plan->job->folds && slots > USUAL_ELEMENTS / 2);

    return ptx_most(1, power_above(slots) / (is_finer ? 8 : 4));
}

static uint64_t choose_rounds(const tiler *t, uint64_t teams)
{
    const job_plan *plan = t->plan;
    uint64_t rounds =
                 clamp((t->usual + (plan->job->folds || plan->variant.along > 1 || t->spread > 1
                                        ? 0
                                        : t->usual / 4)) /
                           t->slots,
                       1, MOST_ROUNDS),
             rows = plan->arguments.rows;
    uint64_t busy = t->is_light || plan->job->wish.loads ? 0 : plan->limits->multiprocessors;
    uint64_t pieces =
        plan->segments * (t->row > t->members * t->slots ? t->row / (t->members * t->slots) : 1);

    if (plan->is_fine && rounds < MOST_ROUNDS &&
        (rounds + 1) * t->slots <= t->usual + t->usual / 2 && !plan->job->wish.loads &&
        !t->is_light &&
        rounds * ptx_least(t->row, t->slots * t->members) * plan->variant.along *
                plan->fresh_bytes <
            t->members * LEAST_THREAD_BYTES)
        rounds++;
    /* Each round finds its row anew where rows have many dimensions, and a loop keeps its state. */
    if (plan->variant.row_rank > MOST_PLAIN_RANK || (plan->job->folds && pieces > 1))
        rounds = ptx_least(rounds, 2);
    /* Each round has an exchange of its own. */
    if (plan->job->folds && (t->members * t->spread > PTX_WARP && t->members > 1))
        return 1;
    while (rounds > 1 && (rows <= teams * (rounds / 2) ||
                          (pieces < busy && rows / (teams * rounds) < busy / pieces)))
        rounds /= 2;
    return t->blocks > 1 ? 1 : rounds;
}

/* How many blocks share the pieces of a streamed row: a cluster, or parts with a launch to merge.
 */
static void share_pieces(const tiler *t)
{
    job_plan *plan = t->plan;
    job_arguments *a = &plan->arguments;
    const ptx_tiling *wish = &plan->job->wish;
    uint64_t multiprocessors = plan->limits->multiprocessors, blocks = 1;
    uint64_t groups = ptx_divide_up(a->rows, job_tile_rows(&plan->variant));
    uint64_t fewest = ptx_shift_up(a->pieces, MOST_TRIPS),
             shares = ptx_shift_up(a->pieces, FEW_TRIPS);
    uint64_t row_bytes = plan->segments * a->columns * plan->bytes[0];

    if (!plan->job->is_invariant && a->pieces > FEW_TRIPS)
        shares =
            groups >= 2 * multiprocessors
                ? 1
                : ptx_least(ptx_least(a->pieces,
                                      ptx_shift_up(row_bytes, groups > 1 ? LEAST_PART_BYTES
                                                                         : LEAST_PART_BYTES / 2)),
                            ptx_divide_up(multiprocessors * BLOCKS_PER_MULTIPROCESSOR, groups));
    shares = ptx_most(shares, fewest);
    bool may_cluster = t->spread == 1 && t->members >= PTX_WARP && plan->variant.rounds == 1;
    bool is_enough = fewest <= t->cluster && (a->pieces <= FEW_TRIPS * t->cluster ||
                                              groups * t->cluster >= 2 * multiprocessors);
    if (plan->job->is_invariant ? t->members == USUAL_THREADS
                                : may_cluster && !wish->parts && is_enough)
        blocks = ptx_least(power_above(shares), t->cluster);
    plan->variant.blocks = (uint8_t)(wish->blocks ? ptx_least(wish->blocks, t->cluster) : blocks);
    a->parts = wish->parts               ? wish->parts
               : plan->variant.is_totals ? 1
               : blocks > 1 && !plan->job->is_invariant
                   ? 1
                   : ptx_shift_up(shares, plan->variant.blocks);
    for (uint64_t trips = ptx_divide_up(a->pieces, a->parts * plan->variant.blocks); trips > 1;
         trips = ptx_shift_up(trips, MOST_TRIPS))
        plan->variant.loops++;
    if (plan->variant.blocks > 1)
        plan->variant.rounds = 1;
}

uint32_t ptx_plan_candidate(const ptx_job *job, ptxrt_host *host)
{
    const ptx_tiling *wish = &job->wish;

    if ((job->tiling && job->tiling->present) || job->strategy ||
        wish->threads | wish->members | wish->loads | wish->blocks | wish->parts)
        return 0;
    uint32_t candidate = ptxrt_host_candidate(host, CANDIDATES);
    return job->is_invariant ? 0 : candidate;
}

ptxrt_status ptx_plan_tile(job_plan *plan, uint32_t candidate, ptxrt_host *host)
{
    const ptx_job *job = plan->job;
    job_variant *v = &plan->variant;
    job_arguments *a = &plan->arguments;
    bool is_told = job->tiling && job->tiling->present, is_resident = false;
    tiler t = start(plan, candidate);
    ptxrt_status status = choose_team(&t, &is_resident, host);

    if (status != PTXRT_OK)
        return status;
    plan->is_fine =
        a->columns > MOST_COARSE_COLUMNS ||
        (a->rows * plan->segments >= LEAST_FINE_ROWS && !job->is_invariant && !job->limits_rows);
    uint64_t step = is_told ? 1 : slot_step(plan, t.slots);
    t.slots = (t.slots + step - 1) & -step;
    if (!job->wish.threads && !t.is_light &&
        (t.blocks > 1 || (is_resident && v->along > 1 && !plan->totals)))
        t.threads = t.blocks > 1 ? PTX_WARP : LEAST_THREADS;
    v->threads = (uint16_t)ptx_most(t.threads, t.members * t.spread);
    v->members = (uint16_t)t.members;
    v->spread = (uint16_t)t.spread;
    v->blocks = (uint8_t)t.blocks;
    v->slots = (uint8_t)t.slots;
    v->rounds = is_told || plan->has_tiles ? 1 : (uint8_t)choose_rounds(&t, job_teams(v));
    uint64_t elements = t.slots * v->along;
    v->reloads = job->folds && !plan->has_tiles &&
                 (elements > usual_elements(plan) * (v->threads > USUAL_THREADS ? 2 : 3) / 2 ||
                  plan->totals);
    uint64_t tile_bytes =
        elements * v->members * plan->fresh_bytes * ptx_least(job_tile_rows(v), a->rows);
    v->enough_blocks = (uint8_t)clamp(ptx_divide_up(ENOUGH_BYTES, ptx_most(tile_bytes, 1)), 1,
                                      2 * MOST_THREADS / v->threads);

    a->chunks.value = is_resident ? t.blocks : ptx_divide_up(t.row, t.members * t.slots);
    a->pieces = a->chunks.value * plan->segments;
    a->parts = is_resident ? 1 : a->chunks.value;
    if (plan->is_streamed && !is_resident && !job->strategy)
        share_pieces(&t);
    if (!is_told)
        v->full_slots = (uint8_t)(plan->is_fine ? t.slots : t.slots - step);
    return PTXRT_OK;
}
