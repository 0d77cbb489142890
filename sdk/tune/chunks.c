/* Rows that no team holds whole: those of maps, reductions and split kernels. */
#include "tiler.h"

static uint64_t most_members(const tiler *t, uint64_t team)
{
    const job_plan *plan = t->plan;
    uint64_t most = t->threads / t->spread;
    bool has_many_rows = plan->arguments.rows >= busy_threads(t) / 2 && !plan->job->is_invariant;

    /* Then a few trips cost less than an exchange between warps. */
    if (plan->is_streamed && has_many_rows && t->spread == 1 && !t->is_candidate &&
        team <= PTX_WARP * FEW_TRIPS)
        return ptx_least(most, PTX_WARP);
    if (!plan->job->folds && t->spread > 1 && is_mixed(plan))
        return ptx_least(most, PTX_WARP / MIXED_SPREAD);
    return most;
}

static uint64_t thin_when_idle(const tiler *t, uint64_t slots)
{
    const job_plan *plan = t->plan;
    uint64_t rows = plan->arguments.rows, busy = busy_threads(t);

    if (plan->is_streamed || t->is_candidate || plan->job->wish.loads || rows >= busy)
        return slots;
    while (slots * plan->variant.along > plan->width && rows * (t->row / slots) < busy)
        slots /= 2;
    return slots;
}

void ptx_tile_chunks(tiler *t)
{
    const job_plan *plan = t->plan;
    const ptx_tiling *wish = &plan->job->wish;
    uint64_t team = ptx_usual_team(t, wish->loads ? 0 : t->threads / t->spread),
             most = most_members(t, team);

    if (plan->job->folds)
        team = ptx_widen_when_idle(t, team);
    t->members = wish->members ? ptx_least(wish->members, t->threads) : ptx_least(team, most);
    t->spread = clamp(t->threads / t->members, 1, t->spread);

    uint64_t slots = t->members == team ? fullest_slots(t) : t->usual;
    /* Rounds share a constant operand's loads, and slots do not. */
    if (!plan->job->folds && plan->constants && plan->variant.along > 1 && t->row >= PTX_WARP) {
        t->members = ptx_least(most, power_above(t->row));
        while (t->members > PTX_WARP && (-t->row & (t->members - 1)) > t->row / 8)
            t->members /= 2;
        slots = 1;
    }
    uint64_t chunks = ptx_divide_up(t->row, t->members * thin_when_idle(t, slots));
    t->slots = ptx_shift_up(ptx_divide_up(t->row, chunks), t->members);
}

/* The blocks that each row would like, so that the GPU is full. */
static uint64_t wanted_shares(const job_plan *plan, uint64_t groups)
{
    const job_arguments *a = &plan->arguments;
    uint64_t multiprocessors = plan->limits->multiprocessors;
    uint64_t row_bytes = plan->segments * a->columns * plan->bytes[0];
    uint64_t worthwhile =
        ptx_shift_up(row_bytes, groups > 1 ? LEAST_PART_BYTES : LEAST_PART_BYTES / 2);

    if (plan->job->is_invariant || a->pieces <= FEW_TRIPS)
        return ptx_shift_up(a->pieces, FEW_TRIPS);
    if (groups >= 2 * multiprocessors)
        return 1;
    return ptx_least(ptx_least(a->pieces, worthwhile),
                     ptx_divide_up(multiprocessors * BLOCKS_PER_MULTIPROCESSOR, groups));
}

/* Whether one cluster serves a row better than parts and a second launch. */
static bool takes_cluster(const tiler *t, uint64_t groups)
{
    const job_plan *plan = t->plan;
    uint64_t pieces = plan->arguments.pieces;

    if (plan->job->is_invariant)
        return t->members == USUAL_THREADS;
    if (t->spread > 1 || t->members < PTX_WARP || plan->variant.rounds > 1 || plan->job->wish.parts)
        return false;
    bool fills_gpu = groups * t->cluster >= 2 * (uint64_t)plan->limits->multiprocessors;
    return pieces <= t->cluster * (fills_gpu ? MOST_TRIPS : FEW_TRIPS);
}

void ptx_share_pieces(const tiler *t)
{
    const ptx_job *job = t->plan->job;
    job_variant *v = &t->plan->variant;
    job_arguments *a = &t->plan->arguments;
    uint64_t groups = ptx_divide_up(a->rows, job_tile_rows(v));
    uint64_t shares = ptx_most(wanted_shares(t->plan, groups), ptx_shift_up(a->pieces, MOST_TRIPS));
    uint64_t blocks = takes_cluster(t, groups) ? ptx_least(power_above(shares), t->cluster) : 1;
    bool is_one_part = v->is_totals || (blocks > 1 && !job->is_invariant);

    v->blocks = (uint8_t)(job->wish.blocks ? ptx_least(job->wish.blocks, t->cluster) : blocks);
    a->parts = job->wish.parts ? job->wish.parts
               : is_one_part   ? 1
                               : ptx_shift_up(shares, v->blocks);
    for (uint64_t trips = ptx_shift_up(ptx_divide_up(a->pieces, a->parts), v->blocks); trips > 1;
         trips = ptx_shift_up(trips, MOST_TRIPS))
        v->loops++;
    if (v->blocks > 1)
        v->rounds = 1;
}
