/* Which tile and chunk a block takes, and where its rows lie. */
#include "walk.h"

/* Neighbouring blocks take neighbouring memory: the parts of a row, or the same part of rows that
 * lie across. */
static void find_block(job_walk *walk)
{
    ptx_value block = ptx_special(walk->w, "ctaid.x");

    /* The parts that were read last are the likeliest to be in the L2. */
    if (walk->variant.phase == PHASE_FINISH && !walk->variant.is_merge)
        block = ptx_sub(ptx_sub(ptx_special(walk->w, "nctaid.x"), 1), block);
    ptx_division split = {ptx_shr(block, ptx_log2_up(walk->variant.blocks)),
                          ptx_constant(walk->w, PTX_U32, 0)};
    bool is_across = walk->variant.has_parts && walk->variant.thread_stride > 1;
    if (walk->variant.has_parts)
        split = ptx_divide(split.quotient, job_offset(walk, fastest));
    walk->group = ptx_convert(is_across ? split.remainder : split.quotient, PTX_U64);
    walk->part = ptx_convert(is_across ? split.quotient : split.remainder, PTX_U64);
}

void ptx_walk_start(job_walk *walk)
{
    const job_variant *v = &walk->variant;
    ptx_team_shape shape = {v->threads, v->row_threads, v->thread_stride, v->blocks};

    ptx_comment(walk->w, "Find this thread's place");
    walk->team = ptx_team_of(walk->w, shape);
    shape.blocks = 1;
    walk->row_thread = ptx_team_of(walk->w, shape).rank;
    walk->column = ptx_convert(ptx_mul(walk->row_thread, v->width), PTX_S32);
    find_block(walk);
}

static void locate(const job_walk *walk, ptx_value row, ptx_value *addresses)
{
    FOR_EACH_OPERAND (i)
        addresses[i] = job_arg_of(walk, addresses, i);
    ptx_locate(walk_narrow(walk, row), job_offset(walk, dimensions), walk->variant.row_rank,
               addresses, PTX_JOB_OPERANDS);
    FOR_EACH_OPERAND (i)
        if (walk->variant.operands[i].is_constant)
            addresses[i] = job_arg_of(walk, addresses, i);
}

static ptx_value rotated_team(const job_walk *walk)
{
    int teams = job_teams(&walk->variant);

    if (!walk->variant.rotates)
        return walk->team.index;
    ptx_value moved = ptx_shl(walk->team.index, job_arg(walk, rotation));
    return ptx_and(ptx_or(moved, ptx_shr(moved, ptx_log2_up(teams))), teams - 1);
}

static void enter_row(job_walk *walk, int round)
{
    walk_row *row = &walk->rows[round];

    row->in_tile = ptx_add(rotated_team(walk), round * job_teams(&walk->variant));
    ptx_value step = ptx_convert(row->in_tile, PTX_U64);
    row->index = ptx_add(walk->first_row, step);
    row->exists = ptx_lt(row->in_tile, walk->row_count);
    /* A thread that locates its own row has its index at hand. */
    if (!job_is_linear(&walk->variant) && walk->variant.thread_stride == 1) {
        ptx_value rows = walk_narrow(walk, job_arg(walk, period));
        row->exists = ptx_lt(walk_narrow(walk, row->index), rows);
    }
    row->exists = job_tile_rows(&walk->variant) > 1 ? row->exists : PTX_ALWAYS;
    if (!job_is_linear(&walk->variant)) {
        locate(walk, row->index, row->addresses);
        return;
    }
    FOR_EACH_OPERAND (i) {
        row->addresses[i] = walk->origins[i];
        ptx_locate(walk_narrow(walk, step), job_offset(walk, dimensions) + i * sizeof(int64_t),
                   !walk->variant.operands[i].is_constant && (step.id || step.bits),
                   &row->addresses[i], 1);
    }
}

void ptx_walk_enter_tile(job_walk *walk, ptx_value group)
{
    group = walk_narrow(walk, group);
    ptx_value most = ptx_constant(walk->w, group.type, job_tile_rows(&walk->variant));
    ptx_value period = walk_narrow(walk, job_arg(walk, period)), before = ptx_mul(group, 0);

    if (walk->variant.thread_stride > 1)
        most = ptx_convert(job_arg(walk, tile_rows), group.type);
    if (walk->variant.has_period) {
        ptx_division split = ptx_divide(group, job_offset(walk, tiles));
        before = ptx_mul(split.quotient, period);
        group = split.remainder;
    }
    ptx_value start = ptx_mul(group, most);
    walk->first_row = ptx_convert(ptx_add(before, start), PTX_U64);
    walk->row_count = ptx_convert(ptx_min(ptx_sub(period, start), most), PTX_U32);
    locate(walk, walk->first_row, walk->origins);
    for (int round = 0; round < walk->variant.rounds; round++)
        enter_row(walk, round);
}

ptx_value ptx_walk_first_chunk(const job_walk *walk)
{
    if (walk->variant.blocks == 1)
        return walk->part;
    return ptx_fma(walk->part, walk->variant.blocks,
                   ptx_convert(ptx_special(walk->w, "cluster_ctarank"), PTX_U64));
}

/* Sets the chunk's count, and gives its first column (u64) in its segment. */
static ptx_value cut_segment(job_walk *walk, ptx_value chunk)
{
    ptx_type size = walk->variant.is_narrow ? PTX_S32 : PTX_S64;
    ptx_value columns = ptx_convert(job_arg(walk, columns), size), first = ptx_mul(chunk, 0);

    if (walk->variant.has_chunks) {
        ptx_value least = job_arg(walk, chunk_columns), granule = job_arg(walk, granule);
        ptx_value longer = walk_narrow(walk, job_arg(walk, longer_chunks));
        ptx_value extra = ptx_min(chunk, longer);
        extra = ptx_mul(extra, ptx_convert(granule, chunk.type));
        first = ptx_fma(chunk, ptx_convert(least, chunk.type), extra);
        ptx_value most = ptx_add(least, ptx_select(ptx_lt(chunk, longer), granule, 0));
        columns = ptx_sub(columns, ptx_convert(first, size));
        columns = ptx_min(columns, ptx_convert(most, size));
    }
    walk->counts[0] = ptx_convert(columns, PTX_S32);
    return ptx_convert(first, PTX_U64);
}

void ptx_walk_enter_chunk(job_walk *walk, ptx_value chunk)
{
    const job_variant *v = &walk->variant;
    ptx_value number = walk_narrow(walk, chunk);
    ptx_division split = {v->segment_rank ? number : ptx_mul(number, 0), number};

    if (v->segment_rank && v->has_chunks)
        split = ptx_divide(number, job_offset(walk, segment_chunks));
    ptx_value first = cut_segment(walk, split.remainder);
    ptx_value segment = ptx_convert(split.quotient, PTX_U64);
    walk->first_column = ptx_fma(segment, ptx_convert(job_arg(walk, columns), PTX_U64), first);
    bool may_wrap = v->segment_rank || !v->has_chunks; /* else a spare chunk starts past the end */
    if (!v->loops && !v->full_slots && (v->has_parts || (v->blocks > 1 && may_wrap)))
        walk->counts[0] = ptx_select(ptx_lt(chunk, job_arg(walk, chunks)), walk->counts[0], 0);
    walk->counts[1] =
        ptx_min(ptx_walk_in_chunk(walk, job_arg(walk, short_columns)), walk->counts[0]);

    FOR_EACH_OPERAND (i)
        walk->shifts[i] = v->operands[i].route == ROUTE_CONTIGUOUS
                              ? ptx_mul(first, walk_bytes(walk, i))
                              : ptx_mul(first, job_arg_of(walk, column_strides, i));
    ptx_locate(split.quotient, job_offset(walk, dimensions) + v->row_rank * sizeof(ptx_dimension),
               v->segment_rank, walk->shifts, PTX_JOB_OPERANDS);
    ptx_walk_forget(walk, ~0U);
}

ptx_value ptx_walk_in_chunk(const job_walk *walk, ptx_value column)
{
    column = ptx_max(column, -1);
    column = ptx_max(ptx_sub(column, ptx_convert(walk->first_column, PTX_S64)), -1);
    return ptx_convert(ptx_min(column, job_tile_columns(&walk->variant)), PTX_S32);
}
