/* Reading and writing a warp's rows. */
#include "machine.h"

void thread_id(const warp *w, unsigned lane, uint32_t id[3])
{
    const uint32_t *size = w->cluster->job->shape.block;
    uint32_t thread = w->index_in_block * LANES + lane;

    id[0] = thread % size[0];
    id[1] = thread / size[0] % size[1];
    id[2] = thread / size[0] / size[1];
}

static void read_thread_id(const warp *w, uint64_t dimension, uint64_t *out)
{
    const uint32_t *size = w->cluster->job->shape.block;
    uint32_t id[3];

    thread_id(w, 0, id);
    for (int lane = 0; lane < LANES; lane++) {
        out[lane] = id[dimension];
        for (int i = 0; i < 3 && ++id[i] == size[i]; i++)
            id[i] = 0;
    }
}

static uint64_t uniform_special(const warp *w, const operand *source)
{
    const launch *job = w->cluster->job;
    const launch_shape *shape = &job->shape;
    uint64_t i = source->value;

    switch (source->index) {
    case NTID:
        return shape->block[i];
    case CTAID:
        return w->block->id[i];
    case NCTAID:
        return shape->grid[i];
    case CLUSTERID:
        return w->cluster->id[i];
    case NCLUSTERID:
        return shape->grid[i] / shape->cluster[i];
    case CLUSTER_CTAID:
        return w->block->id_in_cluster[i];
    case CLUSTER_NCTAID:
        return shape->cluster[i];
    case WARPID:
        return w->index_in_block;
    case CLUSTER_CTARANK:
        return w->block->rank;
    case CLUSTER_NCTARANK:
        return w->cluster->block_count;
    case DYNAMIC_SMEM_SIZE:
        return shape->dynamic_shared_bytes;
    case TOTAL_SMEM_SIZE:
        return w->cluster->shared_bytes;
    case NWARPID:
        return 64;
    case SMID:
        return (w->block->id[0] + w->block->id[1] + w->block->id[2]) % job->multiprocessors;
    case NSMID:
        return job->multiprocessors;
    case CLOCK:
        return job->counts.warp_instructions;
    case CLOCK_HI:
        return job->counts.warp_instructions >> 32;
    default:
        return source->index == GRIDID;
    }
}

static lane_mask lanes_beside(uint32_t special, unsigned lane)
{
    lane_mask below = LANE(lane) - 1;
    lane_mask masks[] = {LANE(lane), below, below | LANE(lane), ~below ^ LANE(lane), ~below};

    return masks[special - LANEMASK_EQ];
}

static uint64_t shared_address(const warp *w, uint32_t id)
{
    const variable *found = w->cluster->kernel->spaces[SHARED].variables;

    while (found->id != id)
        found++;
    return found->address;
}

void read_special(const warp *w, const operand *source, uint64_t *out)
{
    if (source->kind == IN_FRAME) {
        for (unsigned lane = 0; lane < LANES; lane++)
            out[lane] = frame_address(w, lane) + source->value;
    } else if (source->kind == IN_SHARED) {
        read_row(w, &(operand){.value = shared_address(w, source->index) + source->value}, out);
    } else if (source->index == TID) {
        read_thread_id(w, source->value, out);
    } else if (source->index == LANEID || source->index >= LANEMASK_EQ) {
        for (unsigned lane = 0; lane < LANES; lane++)
            out[lane] = source->index == LANEID ? lane : lanes_beside(source->index, lane);
    } else {
        uint64_t value = uniform_special(w, source);

        for (int lane = 0; lane < LANES; lane++)
            out[lane] = value;
    }
}

void copy_lanes(uint64_t *out, const uint64_t *values, lane_mask lanes)
{
    if (lanes != ALL_LANES) {
        for (EACH_LANE(lane, lanes))
            out[lane] = values[lane];
    } else if (out != values) {
        memcpy(out, values, sizeof(row));
    }
}

void run_lanewise(warp *w, const instruction *in, lane_mask lanes)
{
    row spare[4];
    row result;
    uint64_t *out = w->registers[in->operands->index];
    const uint64_t *first = read_row(w, &in->operands[1], spare[0]);
    const uint64_t *sources[4] = {first, first, first, first};
    bool writes_directly = lanes == ALL_LANES && first != out;

    for (int i = 1; i < in->operand_count - 1; i++) {
        sources[i] = read_row(w, &in->operands[i + 1], spare[i]);
        writes_directly &= sources[i] != out;
    }
    in->compute(writes_directly ? out : result, sources, in);
    if (!writes_directly)
        write_row(w, in->operands, result, lanes);
}
