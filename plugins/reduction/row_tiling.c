/* How many threads take a row, and how much each loads at once. */
#include "tiling.h"

/* Where rows are too few to fill the GPU, time goes by trips: enlarge the team, if that saves the
 * second launch. */
static void hurry_rows(plan *p, uint64_t vectors)
{
    variant *v = &p->variant;
    uint64_t outputs = p->arguments.outputs;
    uint32_t block = forced_or(p->block_size, LONE_ROW_THREADS);
    uint64_t largest = (uint64_t)block * ptx_least(p->limits->blocks_per_cluster, 8);
    uint64_t team = v->members;

    while (team * v->loads < vectors && team < largest && 4 * team * outputs <= resident_threads(p))
        team *= 2;
    if (team * v->loads * LAUNCH_TRIPS < vectors * p->arguments.segments)
        return;
    v->members = (uint16_t)ptx_least(team, block);
    v->blocks = (uint8_t)(team >> ptx_log2_up(v->members));
    v->threads = (uint16_t)ptx_most(v->threads, v->members);
}

static ptxrt_status finish_rows(plan *p, uint64_t vectors, ptxrt_host *host)
{
    variant *v = &p->variant;

    v->members = (uint16_t)forced_or(p->tiling[TILING_THREADS], v->members);
    v->blocks = (uint8_t)forced_or(p->tiling[TILING_BLOCKS], v->blocks);
    v->threads = (uint16_t)forced_or(p->block_size, (uint32_t)ptx_most(v->threads, v->members));
    if (v->members > v->threads || v->blocks > p->limits->blocks_per_cluster)
        return ptx_refuse(host, PTXRT_UNSUPPORTED,
                          "tiling asks for %u threads in each of %u blocks, but a block has %u "
                          "and a cluster at most %u",
                          v->members, v->blocks, v->threads, p->limits->blocks_per_cluster);
    uint64_t team = (uint64_t)v->members * v->blocks;
    if (v->is_ragged && team < v->width)
        return ptx_refuse(host, PTXRT_UNSUPPORTED,
                          "tiling must give rows off the vector grid at least %u threads",
                          v->width);

    uint64_t outputs = p->arguments.outputs;
    p->tasks_per_block = v->threads >> ptx_log2_up(v->members);
    uint64_t run_trips = ptx_shift_up(vectors, team * v->loads);
    split(p, outputs, outputs * team, run_trips);

    /* Short runs go several at a time, so that a thread has its usual loads in flight. */
    uint32_t usual = fit_registers(p, v->width > 1 ? VECTOR_LOADS : DEEP_LOADS);
    if (v->width == 1 && p->element_bytes == 2)
        usual *= 2;
    uint32_t at_once = power_between(usual >> ptx_log2_up(v->loads), 1, MOST_ROWS);
    if (!v->loops && v->members <= PTX_WARP)
        v->rows = (uint8_t)at_once;
    else if (v->segment_rank && run_trips == 1)
        v->runs = (uint8_t)at_once;
    p->tasks_per_block *= v->rows;
    return PTXRT_OK;
}

ptxrt_status plan_vector_rows(plan *p, bool is_ragged, ptxrt_host *host)
{
    variant *v = &p->variant;

    start_variant(p, LAYOUT_ROWS, THREADS);
    v->width = (uint8_t)full_width(p);
    v->is_ragged = is_ragged;

    uint64_t vectors = p->arguments.length >> ptx_log2_up(v->width);
    uint32_t loads = fit_registers(p, VECTOR_LOADS);
    uint32_t members = power_between(vectors, is_ragged ? v->width : 1, LINE_VECTORS);
    members = power_between(ptx_shift_up(vectors, loads), members, PTX_WARP);
    members =
        power_between(ptx_shift_up(vectors, (uint64_t)loads * ROW_TRIPS), members, v->threads);
    v->members = (uint16_t)members;
    loads = power_between(ptx_shift_up(vectors, members), 1, loads);
    v->loads = (uint8_t)forced_or(p->tiling[TILING_LOADS], loads);
    if (!p->tiling[TILING_THREADS] && !p->tiling[TILING_PARTS])
        hurry_rows(p, vectors);
    return finish_rows(p, vectors, host);
}

/* Threads go along whichever of the run and the outputs lies closer together in memory. */
ptxrt_status plan_scalar_rows(plan *p, ptxrt_host *host)
{
    variant *v = &p->variant;
    const arguments *a = &p->arguments;
    int64_t run_stride = run_of(p)->strides[X];
    bool goes_across = a->dimensions[0].size.value >= PTX_WARP &&
                       a->dimensions[0].strides[X] < (run_stride < 0 ? -run_stride : run_stride);

    start_variant(p, LAYOUT_ROWS, THREADS);
    uint32_t loads = power_between(a->length, 2, fit_registers(p, DEEP_LOADS));
    v->loads = (uint8_t)forced_or(p->tiling[TILING_LOADS], loads);
    while (!goes_across && v->members < v->threads &&
           UINT64_C(4) * v->members * v->loads <= a->length)
        v->members = (uint16_t)ptx_least(4 * v->members, v->threads);
    return finish_rows(p, a->length, host);
}
