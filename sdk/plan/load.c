/* How much a thread takes, and so how many threads a row needs. */
#include "tiler.h"

enum { MOST_PLAIN_RANK = 3, MOST_CHEAP_REPEATS = 8, ROW_OVERHEAD_ELEMENTS = 5 };

void ptx_weigh_formula(job_plan *plan)
{
    const formula_facts *f = plan->formula;
    uint32_t read = plan->streams & plan->inputs, nodes = 0, is_dear = 0;

    FOR_EACH_BIT (i, read) {
        nodes = (uint32_t)ptx_most(nodes, f->nodes[i]);
        is_dear |= f->repeated_nodes[i] > MOST_CHEAP_REPEATS;
    }
    /* Staging across rows guards each element. */
    int guards = plan->transposed && plan->held_registers ? ptx_most(2, f->state_registers) : 1;
    guards = is_mixed(plan) && plan->fresh_inputs > 1 ? 4 : guards;
    uint32_t access = plan->variant.width > 1 ? 1 : SCALAR_LINES * guards;
    uint32_t lines = nodes + (f->is_limited + f->numbers_columns) * LIMIT_LINES / 2;
    lines += access * (1 + __builtin_popcount(read));
    lines += plan->variant.is_f64 * f->lift_nodes * 2 / 3 + 4 * __builtin_popcount(plan->totals);
    /* Totals take a second pass. f64 is twice as slow to compile, and twice that with series. */
    lines <<= (plan->variant.is_f64 << is_dear) + (plan->totals && plan->variant.folds);
    uint32_t most = MOST_UNROLLED_LINES / lines, unit = plan->variant.is_f64 && most > 8 ? 8 : 1;
    plan->most_unrolled = ptx_most(most & -ptx_most(unit, plan->full_width), plan->full_width);
    plan->most_repeated = ptx_divide_up(2 * plan->most_unrolled, is_dear ? 7 : 3);
    plan->is_dear_to_repeat = is_dear && f->state_registers <= 2 && plan->held_registers == 1 &&
                              ptx_is_power_of_two(read);
}

uint64_t ptx_usual_elements(const job_plan *plan)
{
    /* Two inputs have as much in flight with half as many. */
    uint64_t registers = ptx_most(plan->totals ? 0 : plan->held_registers,
                                  (1 + (plan->fresh_inputs > 1)) << plan->variant.is_f64);
    uint64_t elements = ptx_most(2, USUAL_ELEMENTS >> (63 - __builtin_clzll(registers))),
             most_bytes = MOST_THREAD_BYTES;
    bool is_used_once = plan->is_streamed || !(plan->variant.folds || plan->totals);
    bool is_staged =
        plan->variant.width == 1 && (plan->contiguous | plan->transposed) >> plan->lead & 1;

    /* Staged elements take no registers, and 8-bit ones few. */
    if (has_full_threads(plan) ||
        (is_used_once && ((is_staged && !plan->job->is_invariant) || plan->fresh_bytes == 1)))
        elements *= 2;
    if (plan->is_streamed && plan->fresh_inputs == 1 && plan->contiguous >> plan->lead & 1 &&
        plan->limits->shared_bytes_per_block >= 2 * ENOUGH_BYTES)
        most_bytes *= 2;
    while (elements > 1 && elements * plan->fresh_bytes > most_bytes)
        elements /= 2;
    return plan->job->strategy ? elements : ptx_least(elements, plan->most_unrolled);
}

static uint64_t bytes_of(const tiler *t, uint64_t slots)
{
    return slots * t->plan->variant.width * t->plan->fresh_bytes;
}

/* Totals take registers, so half as many threads are resident. */
static bool loads_little(const tiler *t, uint64_t team)
{
    uint64_t least = LEAST_THREAD_BYTES << (t->plan->totals || is_short_of_issue_slots(t->plan));

    return (bytes_of(t, t->row) < team * least || t->plan->is_dear_to_repeat) && !t->is_candidate;
}

/* Direct loads must fill their sectors, which takes more threads where rows start inside one. */
static uint64_t least_team(const tiler *t)
{
    if (t->thread_stride > 1)
        return is_mixed(t->plan) ? PTX_WARP / MIXED_STRIDE : 1;
    if (t->plan->variant.width == 1)
        return 1;
    if (t->row & 1)
        return t->row < LEAST_ODD_VECTORS ? 1 : 8;
    return t->row > 4 ? 4 : 2;
}

uint64_t ptx_usual_team(const tiler *t, uint64_t most_full_team)
{
    uint64_t team = power_above(ptx_divide_up(t->row, t->usual)), half = team / 2;
    bool is_long =
        is_short_of_issue_slots(t->plan) && !has_full_threads(t->plan) && team > MOST_THREADS;

    if (t->thin)
        return power_above(ptx_shift_up(t->row, t->thin));
    if (half <= most_full_team && (t->row <= half * fullest_slots(t) || is_long) &&
        loads_little(t, team))
        team = half;
    return ptx_most(team, ptx_least(least_team(t), power_above(t->row)));
}

/* The rounds that give a thread its usual load. */
static uint64_t usual_rounds(const tiler *t, bool may_adjust)
{
    bool is_staged_map =
        !t->plan->variant.folds && t->plan->variant.width == 1 && t->thread_stride == 1;
    uint64_t slots = ptx_least(t->usual + is_staged_map * t->usual / 4, fullest_slots(t));
    uint64_t rounds = clamp(slots / t->slots, 1, MOST_ROUNDS);
    uint64_t loaded = rounds * bytes_of(t, ptx_least(t->row, t->slots * t->row_threads));
    bool has_room = rounds < MOST_ROUNDS && (rounds + 1) * t->slots <= fullest_slots(t);

    return rounds + (may_adjust && t->plan->is_fine && has_room &&
                     loaded < t->row_threads * LEAST_THREAD_BYTES);
}

uint64_t ptx_choose_rounds(const tiler *t)
{
    const job_plan *plan = t->plan;
    bool may_adjust = !t->is_candidate && !plan->job->forced.loads;
    uint64_t rounds = usual_rounds(t, may_adjust), rows = plan->arguments.rows;
    uint64_t chunks = plan->segments * ptx_most(1, t->row / (t->row_threads * t->slots));

    /* Each round would have an exchange of its own. */
    if (t->blocks > 1 || t->thin ||
        (plan->variant.folds && t->row_threads > 1 && t->row_threads * t->thread_stride > PTX_WARP))
        return 1;
    /* Each round finds its row anew where rows have many dimensions, and a loop keeps its state. */
    if (plan->variant.row_rank > MOST_PLAIN_RANK || (plan->variant.folds && chunks > 1))
        rounds = ptx_least(rounds, 2);
    if (plan->variant.folds && plan->variant.width == 1 && t->thread_stride == 1)
        rounds = clamp(plan->most_unrolled / (t->slots + ROW_OVERHEAD_ELEMENTS), 1, rounds);
    while (rounds > 1 && rows <= job_teams(&plan->variant) * (rounds / 2))
        rounds /= 2;
    return rounds;
}
