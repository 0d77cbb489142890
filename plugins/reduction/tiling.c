/* Which layout reads x, and into how many parts its tasks are cut. */
#include "tiling.h"

static uint64_t wanted_parts(const plan *p, uint64_t tasks, uint64_t threads, uint64_t trips)
{
    const arguments *a = &p->arguments;
    uint64_t resident = resident_threads(p);

    if (trips <= LAUNCH_TRIPS || ptx_most(tasks, threads) >= WAVES * resident)
        return 1;
    uint64_t to_balance = WAVES * resident / threads;
    uint64_t parts = ptx_most(to_balance / WAVES, ptx_least(to_balance, trips / PART_TRIPS));
    uint64_t bytes = a->length * a->segments * p->element_bytes;
    uint64_t worthwhile = bytes / (BYTES_PER_STATE_BYTE * state_bytes(&p->variant));
    if (parts <= worthwhile)
        return parts;
    uint64_t to_reach_all =
        (p->limits->multiprocessors - 1) / ptx_shift_up(tasks, p->tasks_per_block);
    return ptx_least(parts, ptx_most(worthwhile, to_reach_all));
}

void set_parts(plan *p, uint64_t tasks, uint64_t parts, uint64_t run_trips)
{
    arguments *a = &p->arguments;

    p->variant.is_split = parts > 1;
    a->groups = ptx_least(ptx_most(parts, 1), a->segments);
    if (parts <= 1) {
        a->tasks = (ptx_divisor){.value = tasks};
        a->slices = (ptx_divisor){.value = 1};
        return;
    }
    a->tasks = ptx_divisor_of(tasks);
    if (a->segments > 1)
        a->slices = ptx_divisor_of(ptx_least(ptx_divide_up(parts, a->groups), run_trips));
    else
        a->slices = (ptx_divisor){.value = parts};
}

void split(plan *p, uint64_t tasks, uint64_t threads, uint64_t run_trips)
{
    uint64_t trips = run_trips * p->arguments.segments;
    uint64_t parts = p->tiling[TILING_PARTS];

    if (!parts)
        parts = wanted_parts(p, tasks, threads, trips);
    parts = ptx_most(ptx_least(parts, trips), ptx_divide_up(trips, MOST_TRIPS));
    p->variant.loops = trips > 1 || p->variant.loops;
    set_parts(p, tasks, parts, run_trips);
}

void choose_merge(plan *p)
{
    variant *v = &p->variant;
    arguments *a = &p->arguments;

    a->length = parts_of(p);
    a->segments = 1;
    start_variant(p, LAYOUT_PARTS, a->length > THREADS * DEEP_LOADS ? 2 * THREADS : THREADS);
    v->segment_rank = 0;
    v->loops = true;
    v->loads = (uint8_t)fit_registers(p, state_bytes(v) <= 12 ? DEEP_LOADS : VECTOR_LOADS);
    /* Powers of four, for fewer variants. */
    while (v->members < v->threads && (uint64_t)v->members * v->loads < a->length)
        v->members = (uint16_t)ptx_least(4 * v->members, v->threads);
    /* There each thread would collect 16 warps' states, which spills from 64 registers. */
    if (v->threads == 1024 && v->members == 64)
        v->members = 256;
    uint64_t trips = ptx_shift_up(a->length, (uint64_t)v->members * v->loads);
    set_parts(p, a->outputs, ptx_divide_up(trips, MOST_TRIPS), trips);
    p->tasks_per_block = v->threads >> ptx_log2_up(v->members);
}

bool plan_slabs(plan *p, uint64_t inner, uint64_t longest_bytes)
{
    variant *v = &p->variant;
    arguments *a = &p->arguments;
    int outer = inner > 1;
    uint64_t slab_bytes = a->length * inner * p->element_bytes;

    if (v->segment_rank || v->kept_rank > outer + 1 ||
        a->length * p->element_bytes > longest_bytes ||
        (uint64_t)run_of(p)->strides[X] != inner * p->element_bytes)
        return false;
    if (a->outputs > inner && (uint64_t)a->dimensions[outer].strides[X] != slab_bytes)
        return false;
    start_variant(p, LAYOUT_SLABS, THREADS);
    uint32_t room = v->threads * staged_vectors(v) * PTX_VECTOR_BYTES;
    if (slab_bytes > room)
        return false;

    v->has_inner = inner > 1;
    v->loads = (uint8_t)power_between(a->length, 2, DEEP_LOADS);
    v->loops = a->length > v->loads;
    a->slab_inner = (uint32_t)inner;
    a->block_slabs = room / (uint32_t)slab_bytes;
    /* Whole rounds of the threads, and whole sectors of y. */
    if (a->block_slabs > PTX_WARP)
        a->block_slabs &= -PTX_WARP;
    set_parts(p, ptx_divide_up(a->outputs, a->block_slabs * inner), 1, 1);
    p->tasks_per_block = 1;
    return true;
}

ptxrt_status choose_layout(plan *p, ptxrt_host *host)
{
    const arguments *a = &p->arguments;
    uint64_t run_bytes = a->length * p->element_bytes;

    if (a->length == 0) {
        start_variant(p, LAYOUT_NOTHING, THREADS);
        set_parts(p, a->outputs, 1, 1);
        p->tasks_per_block = p->variant.threads;
        return PTXRT_OK;
    }
    if (run_of(p)->strides[X] == p->element_bytes) {
        uint64_t off_grid = (uint64_t)full_width(p) * p->element_bytes - 1;
        bool is_ragged = off_grid & (a->addresses[X] | run_bytes | segment_bits(p) |
                                     stride_bits(p, X, 0, p->variant.kept_rank));
        if (is_ragged && plan_slabs(p, 1, RAGGED_ROW_BYTES - 1))
            return PTXRT_OK;
        if (!is_ragged || run_bytes >= RAGGED_ROW_BYTES / 2)
            return plan_vector_rows(p, is_ragged, host);
    } else if (a->dimensions[0].strides[X] == p->element_bytes && plan_columns(p)) {
        return PTXRT_OK;
    }
    return plan_scalar_rows(p, host);
}
