/* Rows that no team holds whole: those of maps, reductions and split kernels. */
#include "tiler.h"

static uint64_t most_row_threads(const tiler *t, uint64_t team)
{
    const job_plan *plan = t->plan;
    uint64_t most = t->threads / t->thread_stride;
    bool has_many_rows = plan->arguments.rows / LEAST_THREADS >= plan->limits->multiprocessors &&
                         !plan->job->is_invariant;

    /* Then a few trips cost less than an exchange between warps. */
    if (plan->is_streamed && has_many_rows && t->thread_stride == 1 && !t->is_candidate &&
        team <= PTX_WARP * FEW_TRIPS)
        return ptx_least(most, PTX_WARP);
    if (!plan->variant.folds && t->thread_stride > 1 && is_mixed(plan))
        return ptx_least(most, PTX_WARP / MIXED_STRIDE);
    return most;
}

void ptx_tile_chunks(tiler *t)
{
    const job_plan *plan = t->plan;
    const ptx_tiling *forced = &plan->job->forced;
    uint64_t team = ptx_usual_team(t, forced->loads ? 0 : t->threads / t->thread_stride),
             most = most_row_threads(t, team), rows = power_above(plan->arguments.rows);

    t->row_threads =
        forced->row_threads ? ptx_least(forced->row_threads, t->threads) : ptx_least(team, most);
    t->thread_stride = clamp(t->threads / t->row_threads, 1, t->thread_stride);
    if (plan->segments > 1 && !forced->threads && !t->is_candidate) /* so that no team is idle */
        t->threads = clamp(rows * t->row_threads, LEAST_THREADS, t->threads);

    uint64_t slots = t->row_threads == team ? fullest_slots(t) : t->usual;
    /* Rounds share a constant operand's loads, and slots do not. */
    if (!plan->variant.folds && plan->constants && plan->variant.width > 1 &&
        (-t->row & (PTX_WARP - 1)) <= t->row / 3 && t->row >= PTX_WARP) {
        t->row_threads = ptx_least(most, power_above(t->row));
        while (t->row_threads > PTX_WARP && (-t->row & (t->row_threads - 1)) > t->row / 8)
            t->row_threads /= 2;
        slots = 1;
    }
    slots = t->thin && !plan->is_streamed ? t->thin : slots;
    uint64_t chunks = ptx_divide_up(t->row, t->row_threads * slots);
    t->slots = ptx_shift_up(ptx_divide_up(t->row, chunks), t->row_threads);
}
