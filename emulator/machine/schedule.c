/* Runs a launch, one cluster at a time. A launch with no clusters has clusters of one block. */
#include "machine.h"

#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>

bool reserve(buffer *grown, size_t size)
{
    if (size <= grown->size)
        return true;
    free(grown->bytes);
    grown->bytes = calloc(1, size);
    grown->size = grown->bytes ? size : 0;
    return grown->bytes;
}

void free_workspace(workspace *space)
{
    free(space->state.bytes);
    free(space->shadow.bytes);
    *space = (workspace){0};
}

/* Hands out pieces of one buffer. With no buffer, it only adds up their sizes. */
typedef struct carver {
    uint8_t *bytes;
    size_t used;
} carver;

static void *carve(carver *from, size_t bytes)
{
    size_t start = from->used;

    from->used += (bytes + 63) & ~(size_t)63;
    return from->bytes ? from->bytes + start : NULL;
}

static void carve_warp(cluster *c, carver *from, uint32_t index, warp *w)
{
    const routine *k = c->kernel;

    *w = (warp){.cluster = c,
                .block = &c->blocks[index / c->warps_per_block],
                .index = index,
                .index_in_block = index % c->warps_per_block};
    w->registers = carve(from, k->slot_count * sizeof(row));
    w->predicates = carve(from, k->predicate_count * sizeof(lane_mask));
    w->undefined = carve(from, (k->slot_count + k->predicate_count) * sizeof(undefined));
    w->local = carve(from, (size_t)k->spaces[LOCAL].bytes * LANES);
    w->known = carve(from, c->clock_length * sizeof(uint32_t));
    w->fenced = carve(from, c->clock_length * sizeof(uint32_t));
    w->fenced_in_block = carve(from, c->clock_length * sizeof(uint32_t));
    w->observed = carve(from, c->clock_length * sizeof(uint32_t));
    w->known_by_lane = carve(from, LANES * sizeof *w->known_by_lane);
}

static void carve_mbarriers(const cluster *c, carver *from, block *b)
{
    size_t clock_bytes = c->clock_length * sizeof(uint32_t);
    mbarrier measured;

    b->mbarriers = carve(from, MBARRIERS * sizeof(mbarrier));
    for (uint32_t i = 0; i < MBARRIERS; i++) {
        mbarrier *m = from->bytes ? &b->mbarriers[i] : &measured;

        m->clock_index = c->warp_count + (uint32_t)(b - c->blocks) * MBARRIERS + i;
        m->gathered = carve(from, clock_bytes);
        m->released = carve(from, clock_bytes);
        m->used = carve(from, clock_bytes);
    }
}

static size_t carve_state(cluster *c, uint8_t *bytes)
{
    carver from = {bytes, -(uintptr_t)bytes % 64};
    size_t clock_bytes = c->clock_length * sizeof(uint32_t);
    warp measured;

    c->warps = carve(&from, c->warp_count * sizeof(warp));
    c->arriving = carve(&from, clock_bytes);
    c->arrived = carve(&from, clock_bytes);
    c->signalled = carve(&from, clock_bytes);
    for (block *b = c->blocks; b < c->blocks + c->block_count; b++) {
        b->shared = carve(&from, c->shared_bytes);
        for (int i = 0; i < BARRIERS; i++)
            b->barriers[i].released = carve(&from, clock_bytes);
        if (c->kernel->uses & USES_MBARRIERS)
            carve_mbarriers(c, &from, b);
    }
    for (uint32_t i = 0; i < c->warp_count; i++)
        carve_warp(c, &from, i, bytes ? &c->warps[i] : &measured);
    return from.used;
}

static uint64_t volume(const uint32_t size[3])
{
    return (uint64_t)size[0] * size[1] * size[2];
}

static void split_index(uint64_t index, const uint32_t size[3], uint32_t id[3])
{
    for (int i = 0; i < 3; i++) {
        id[i] = index % size[i];
        index /= size[i];
    }
}

static bool lay_out(cluster *c)
{
    const launch_shape *shape = &c->job->shape;

    c->block_count = volume(shape->cluster);
    c->warps_per_block = (volume(shape->block) + LANES - 1) / LANES;
    c->warp_count = c->block_count * c->warps_per_block;
    c->clock_length =
        c->warp_count + (c->kernel->uses & USES_MBARRIERS ? c->block_count * MBARRIERS : 0);
    c->dynamic_shared = c->kernel->spaces[SHARED].variables[DYNAMIC_SHARED];
    c->dynamic_shared.offset = (c->kernel->spaces[SHARED].bytes + 15) & ~15U;
    c->dynamic_shared.bytes = shape->dynamic_shared_bytes;
    c->shared_bytes = c->dynamic_shared.offset + c->dynamic_shared.bytes;
    c->granule_shift = __builtin_ctz(c->kernel->shared_granule);

    size_t shadow_bytes = ((c->shared_bytes >> c->granule_shift) + 1) * shadow_cell_bytes();
    if (!reserve(&c->space->state, carve_state(c, NULL) + 64) ||
        !reserve(&c->space->shadow, shadow_bytes * c->block_count))
        return false;
    carve_state(c, c->space->state.bytes);
    for (uint32_t rank = 0; rank < c->block_count; rank++) {
        block *b = &c->blocks[rank];

        b->rank = rank;
        b->warps = c->warps + rank * c->warps_per_block;
        b->cells = (struct cell *)((uint8_t *)c->space->shadow.bytes + rank * shadow_bytes);
        split_index(rank, shape->cluster, b->id_in_cluster);
    }
    return true;
}

static void start_warp(warp *w)
{
    const cluster *c = w->cluster;
    const routine *k = c->kernel;

    w->active = w->live = low_bits(volume(c->job->shape.block) - w->index_in_block * LANES);
    w->independent = c->job->shape.is_dependent ? 0 : ALL_LANES;
    w->next = k->start;
    w->time = w->loads_finished = w->arrivals = w->waits = w->yielding = w->carry = 0;
    w->spin = (spin){0};
    for (EACH_LANE(lane, k->uses & USES_CALLS ? ALL_LANES : 0))
        w->stacks[lane].used = w->stacks[lane].depth = 0;
    w->has_lane_order = w->holds_undefined = false;
    w->queue.count = 0;
    memset(w->registers, POISON, k->slot_count * sizeof(row));
    memset(w->local, POISON, (size_t)k->spaces[LOCAL].bytes * LANES);
    memset(w->predicates, 0, k->predicate_count * sizeof(lane_mask));
    w->predicates[TRUE_PREDICATE] = ALL_LANES;
    clear_clock(c, w->known);
    clear_clock(c, w->fenced);
    if (k->uses & USES_ORDERING) {
        clear_clock(c, w->fenced_in_block);
        clear_clock(c, w->observed);
    }
}

static void start_cluster(cluster *c, uint64_t index)
{
    const launch_shape *shape = &c->job->shape;
    uint32_t clusters[3];

    for (int i = 0; i < 3; i++)
        clusters[i] = shape->grid[i] / shape->cluster[i];
    split_index(index, clusters, c->id);
    c->steps = c->phase = c->timeouts = 0;
    c->first_shared_access = ++c->space->shared_accesses;
    clear_clock(c, c->arriving);
    clear_clock(c, c->signalled);
    for (block *b = c->blocks; b < c->blocks + c->block_count; b++) {
        for (int i = 0; i < 3; i++)
            b->id[i] = c->id[i] * shape->cluster[i] + b->id_in_cluster[i];
        for (int i = 0; i < BARRIERS; i++)
            b->barriers[i].arrived = 0;
        b->live_warps = low_bits(c->warps_per_block);
        b->phases_passed = b->visit_phase = b->mbarrier_count = 0;
        start_reserved_shared(b);
    }
    for (uint32_t i = 0; i < c->warp_count; i++)
        start_warp(&c->warps[i]);
}

static void run_cluster(cluster *c)
{
    for (bool moved = true; moved;) {
        moved = false;
        for (block *b = c->blocks; b < c->blocks + c->block_count; b++) {
            for (EACH_LANE(index, b->live_warps))
                moved |= run_warp(&b->warps[index]);
            moved |= release_block(b);
        }
        moved |= release_cluster(c);
        moved = moved || time_out_polls(c);
    }
    for (const block *b = c->blocks; b < c->blocks + c->block_count; b++)
        if (b->live_warps)
            report_deadlock(c);
}

/* One cluster from each of `count` equal stretches. Even steps would keep meeting one row of a
 * repeating pattern, so the place within a stretch moves on by the golden ratio. */
static int64_t spread_cluster(int64_t index, int64_t count, int64_t clusters)
{
    int64_t start = (int64_t)((__int128)index * clusters / count);
    int64_t end = (int64_t)((__int128)(index + 1) * clusters / count);
    uint32_t place = (uint32_t)(index + 1) * 0x9e3779b9U;

    return start + (int64_t)((__int128)place * (end - start) >> 32);
}

static void run_clusters(cluster *c)
{
    const block_order *order = &c->job->order;
    int64_t blocks = (int64_t)volume(c->job->shape.grid);
    int64_t first = 0;
    int64_t end = blocks;

    if (order->block_count > 0) {
        if (!order->is_spread)
            first = order->first_block < 0 ? blocks + order->first_block : order->first_block;
        if (__builtin_add_overflow(first, order->block_count, &end) || end > blocks)
            end = blocks;
        first = first < 0 ? 0 : first;
    }
    if (first >= end)
        return;
    first /= c->block_count;
    end = (end - 1) / c->block_count + 1;
    for (int64_t i = 0; i < end - first; i++) {
        int64_t index = order->reversed ? end - 1 - i : first + i;

        if (order->is_spread)
            index = spread_cluster(index, end, blocks / c->block_count);
        start_cluster(c, index);
        run_cluster(c);
    }
}

static CUresult try_to_run(cluster *c)
{
    if (setjmp(c->escape))
        return c->failure;
    run_clusters(c);
    return CUDA_SUCCESS;
}

CUresult run_launch(launch *job, workspace *space, char *message)
{
    cluster c = {.job = job,
                 .kernel = job->kernel,
                 .code = job->kernel->program->code,
                 .space = space,
                 .message = message};
    fenv_t callers;

    if (!lay_out(&c)) {
        snprintf(message, MESSAGE_BYTES, "out of memory for the threads of %.100s", c.kernel->name);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    /* The application may round otherwise, flush subnormals or trap. */
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    CUresult result = try_to_run(&c);
    fesetenv(&callers);
    for (warp *w = c.warps; w < c.warps + c.warp_count; w++) {
        free(w->queue.copies);
        for (EACH_LANE(lane, c.kernel->uses & USES_CALLS ? ALL_LANES : 0))
            free(w->stacks[lane].bytes);
    }
    return result;
}
