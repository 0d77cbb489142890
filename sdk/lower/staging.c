/* A staged operand's chunk of the tile, as runs between global and shared memory. An output's
 * runs move whole, and an input's in two parts. */
#include "walk.h"

static ptx_place buffer_of(const job_walk *walk, int operand)
{
    return ptx_skip(ptx_dynamic_shared(walk->w),
                    walk_stage(walk, operand)->buffer * PTX_VECTOR_BYTES);
}

/* Not ptx_streamed(): keeping loads out of the L1 costs an H200 up to a tenth of its speed. */
static ptx_place in_chunk(const job_walk *walk, int operand, ptx_value row_address)
{
    return ptx_global(ptx_add(row_address, walk->shifts[operand]));
}

static ptx_place in_phase(const job_walk *walk, int operand, ptx_place shared, ptx_place global)
{
    return walk_stage(walk, operand)->is_ragged ? ptx_step(shared, ptx_phase(global), 1) : shared;
}

/* u32: tiles are small. */
static ptx_value distance(ptx_value from, ptx_value to)
{
    return ptx_sub(ptx_convert(to, PTX_U32), ptx_convert(from, PTX_U32));
}

static bool moves_own_rows(const job_walk *walk)
{
    const job_variant *v = &walk->variant;

    return !job_is_linear(v) ||
           (v->thread_stride == 1 && (walk->trace.facts.is_limited || v->row_threads >= PTX_WARP));
}

static ptx_place own_row_start(const job_walk *walk, int operand, int round)
{
    const operand_variant *o = &walk->variant.operands[operand];
    const walk_row *row = &walk->rows[round];
    ptx_place global = in_chunk(walk, operand, row->addresses[operand]);

    if (o->route < ROUTE_ROWS)
        return global;
    ptx_place buffer = buffer_of(walk, operand);
    if (o->route == ROUTE_ROWS) {
        /* The padding is made for neighbouring rows, which rotated teams' are not. Ragged rows
         * come back to the same phase after eight, and so move on by a vector. */
        const stage_variant *stage = walk_stage(walk, operand);
        bool is_own = moves_own_rows(walk);
        ptx_value place =
            is_own ? ptx_add(walk->team.index, round * job_teams(&walk->variant)) : row->in_tile;
        if (is_own && stage->is_ragged && walk->variant.row_threads < 4)
            buffer = ptx_step(buffer, ptx_shr(place, 3), PTX_VECTOR_BYTES);
        return in_phase(walk, operand, ptx_step(buffer, place, stage->extent * PTX_VECTOR_BYTES),
                        global);
    }
    buffer = in_phase(walk, operand, buffer, in_chunk(walk, operand, walk->origins[operand]));
    if (o->route == ROUTE_COLUMNS)
        return ptx_step(buffer, row->in_tile, walk_bytes(walk, operand));
    if (o->is_constant)
        return buffer;
    if (job_is_linear(&walk->variant))
        return ptx_step(
            buffer,
            ptx_mul(row->in_tile,
                    ptx_convert(job_arg_of(walk, dimensions[0].strides, operand), PTX_U32)),
            1);
    return ptx_step(buffer, distance(walk->origins[operand], row->addresses[operand]), 1);
}

ptx_place ptx_walk_row_start(const job_walk *walk, int operand, int round)
{
    ptx_place own = own_row_start(walk, operand, round);
    const operand_variant *o = &walk->variant.operands[operand];

    if (walk_borrows_row(walk, operand) && !ptx_is_always(walk->rows[round].exists) &&
        !o->is_constant) {
        ptx_place first = in_phase(walk, operand, buffer_of(walk, operand),
                                   in_chunk(walk, operand, walk->origins[operand]));
        own.address = ptx_select(walk->rows[round].exists, own.address, first.address);
    }
    return own;
}

static void move(const job_walk *walk, int operand, ptx_run_part part, ptx_run run)
{
    run.alignment =
        walk_stage(walk, operand)->is_ragged ? walk_bytes(walk, operand) : PTX_VECTOR_BYTES;
    run.part = part;
    (part == PTX_RUN_WHOLE ? ptx_stage_out : ptx_stage_in)(&run);
}

static ptx_value count_of(const job_walk *walk, int operand)
{
    return walk->counts[walk->variant.operands[operand].is_shorter];
}

static void move_span(const job_walk *walk, int operand, ptx_run_part part)
{
    const operand_variant *o = &walk->variant.operands[operand];
    ptx_value last[PTX_JOB_OPERANDS], count = count_of(walk, operand),
                                      rows = ptx_sub(walk->row_count, 1);
    ptx_run run = {.global = in_chunk(walk, operand, walk->origins[operand]),
                   .most_bytes = walk_stage(walk, operand)->extent * PTX_VECTOR_BYTES,
                   .lane = ptx_special(walk->w, "tid.x"),
                   .lanes = walk->variant.threads,
                   .guard = PTX_ALWAYS};
    ptx_value reach =
        ptx_mul(rows, ptx_convert(job_arg_of(walk, dimensions[0].strides, operand), PTX_U32));

    if (!job_is_linear(&walk->variant) && !o->is_constant) {
        FOR_EACH_OPERAND (i)
            last[i] = job_arg_of(walk, addresses, i);
        ptx_locate(ptx_add(walk->first_row, ptx_convert(rows, PTX_U64)),
                   job_offset(walk, dimensions), walk->variant.row_rank, last, PTX_JOB_OPERANDS);
        reach = distance(walk->origins[operand], last[operand]);
    }
    run.bytes = ptx_fma(
        count, walk_stage(walk, operand)->pitch,
        ptx_convert(ptx_add(reach, walk_bytes(walk, operand) - walk_stage(walk, operand)->pitch),
                    PTX_S32));
    run.bytes = ptx_select(ptx_gt(count, 0), run.bytes, 0);
    run.shared = in_phase(walk, operand, buffer_of(walk, operand), run.global);
    run.most_bytes -= walk_stage(walk, operand)->is_ragged ? PTX_VECTOR_BYTES : 0;
    move(walk, operand, part, run);
}

/* Each team moves its own row, and of an input only the slots with a live column. */
static void move_own_rows(const job_walk *walk, int operand, ptx_run_part part)
{
    int bytes = walk_bytes(walk, operand), width = walk->variant.width;

    for (int round = 0; round < walk->variant.rounds; round++) {
        const walk_row *row = &walk->rows[round];
        ptx_value begin = ptx_constant(walk->w, PTX_S32, 0), end = count_of(walk, operand);
        if (part != PTX_RUN_WHOLE && row->end.writer)
            end = ptx_min(ptx_and(ptx_add(ptx_walk_in_chunk(walk, row->end), width - 1), -width),
                          end);
        if (part != PTX_RUN_WHOLE && row->begin.writer)
            begin = ptx_and(ptx_max(ptx_walk_in_chunk(walk, row->begin), 0), -width);
        ptx_run run = {.bytes = ptx_mul(ptx_sub(end, begin), bytes),
                       .most_bytes = job_tile_columns(&walk->variant) * bytes,
                       .lane = walk->row_thread,
                       .lanes = walk->variant.row_threads,
                       .guard = PTX_ALWAYS};
        run.bytes = ptx_select(row->exists, run.bytes, 0);
        run.global = ptx_step(in_chunk(walk, operand, row->addresses[operand]), begin, bytes);
        run.shared = ptx_step(own_row_start(walk, operand, round), begin, bytes);
        move(walk, operand, part, run);
    }
}

/* Of the tile's rows or columns, this thread's group moves its share of `lines` from `first` on. */
static void move_some_lines(const job_walk *walk, int operand, ptx_run run, ptx_value first,
                            int lines)
{
    bool are_rows = walk->variant.operands[operand].route == ROUTE_ROWS;
    int pitch = are_rows ? walk_stage(walk, operand)->extent * PTX_VECTOR_BYTES
                         : walk_stage(walk, operand)->pitch;
    ptx_value rows = ptx_convert(walk->row_count, PTX_S32), columns = count_of(walk, operand);
    ptx_value stride = are_rows ? job_arg_of(walk, dimensions[0].strides, operand)
                                : job_arg_of(walk, column_strides, operand);
    ptx_place origin = in_chunk(walk, operand, walk->origins[operand]),
              shared = buffer_of(walk, operand);
    ptx_value room = ptx_sub(are_rows ? rows : columns, ptx_convert(first, PTX_S32));
    int step = walk->variant.threads / run.lanes;

    run.bytes = ptx_mul(are_rows ? columns : rows, walk_bytes(walk, operand));
    run.lane = ptx_and(ptx_special(walk->w, "tid.x"), run.lanes - 1);
    run.global = ptx_global(ptx_fma(ptx_convert(first, PTX_U64), stride, origin.address));
    shared = ptx_step(are_rows ? shared : in_phase(walk, operand, shared, origin), first, pitch);
    for (int line = 0; line < lines; line += step) {
        run.shared =
            ptx_skip(are_rows ? in_phase(walk, operand, shared, run.global) : shared, line * pitch);
        run.guard = ptx_gt(room, line);
        move(walk, operand, run.part, run);
        run.global.address = ptx_add(run.global.address, ptx_mul(stride, step));
    }
}

/* Groups of neighbouring threads take the lines in turn. Ragged ends take long code, so they go in
 * a loop where nothing waits for them, or where a thread has more than its registers hold. */
static void move_lines(const job_walk *walk, int operand, ptx_run_part part)
{
    const job_variant *v = &walk->variant;
    bool are_rows = v->operands[operand].route == ROUTE_ROWS;
    bool is_ragged = walk_stage(walk, operand)->is_ragged;
    int rows = job_tile_rows(v), columns = job_tile_columns(v), lines = are_rows ? rows : columns;
    int bytes = walk_bytes(walk, operand);
    ptx_run run = {.most_bytes = (are_rows ? columns : rows) * bytes, .part = part};
    /* Ragged ends cost as much for a line of one vector a lane as for one of two. */
    int wanted = 1 << ptx_log2_up(ptx_shift_up(run.most_bytes, PTX_VECTOR_BYTES) >>
                                  (is_ragged && run.most_bytes > 256));

    run.lanes = (int)ptx_most(ptx_least(wanted, PTX_WARP), v->threads >> ptx_log2_up(lines));
    ptx_value first = ptx_shr(ptx_special(walk->w, "tid.x"), ptx_log2_up(run.lanes));
    int step = v->threads / run.lanes, trip = part == PTX_RUN_WHOLE ? step : v->threads;
    if (!is_ragged || lines <= 4 * step || part == PTX_RUN_VECTORS ||
        (part == PTX_RUN_ENDS && (bytes >= 4 || run.lanes > 4)))
        move_some_lines(walk, operand, run, first, lines);
    else
        PTX_FOR (line, first, lines, trip)
            move_some_lines(walk, operand, run, line, trip);
}

static uint32_t staged_operands(const job_walk *walk, bool is_in)
{
    return walk->staged & (is_in ? walk->inputs : walk->outputs);
}

static void move_all(const job_walk *walk, ptx_run_part part)
{
    const job_variant *v = &walk->variant;

    FOR_EACH_BIT (i, staged_operands(walk, part != PTX_RUN_WHOLE)) {
        if (v->operands[i].route == ROUTE_SPAN)
            move_span(walk, i, part);
        else if (v->operands[i].route == ROUTE_ROWS && moves_own_rows(walk))
            move_own_rows(walk, i, part);
        else
            move_lines(walk, i, part);
    }
}

/* An end's load may be waited for, so all the vectors go first. */
void ptx_walk_stage_in(const job_walk *walk)
{
    if (!staged_operands(walk, true))
        return;
    ptx_comment(walk->w, "Stage the inputs");
    move_all(walk, PTX_RUN_VECTORS);
    move_all(walk, PTX_RUN_ENDS);
}

void ptx_walk_stage_out(const job_walk *walk)
{
    ptx_comment(walk->w, "Store the staged outputs");
    if (walk_writes_elements(walk) && staged_operands(walk, false)) {
        ptx_barrier(walk->w);
        move_all(walk, PTX_RUN_WHOLE);
    }
    /* The next trip fills the same buffers. */
    if (walk->w->loop_depth && walk->w->has_dynamic_shared)
        ptx_barrier(walk->w);
}
