/* How both kernels find their operands, and bring weights from memory to a thread. */
#include "linear.h"

ptx_place element_at(const variant *v, int operand, ptx_value token, ptx_value column)
{
    ptx_value addresses[OPERANDS], stride = ARG(token.writer, column_strides[operand]);

    for (int i = 0; i < OPERANDS; i++)
        addresses[i] = ARG(token.writer, addresses[i]);
    if (BY_TOKEN >> operand & 1)
        ptx_locate(token, offsetof(arguments, dimensions), v->dimensions, addresses, OPERANDS);
    return ptx_global(ptx_fma(ptx_convert(column, PTX_U64), stride, addresses[operand]));
}

ptx_value columns_left(ptx_value column)
{
    return ptx_convert(ptx_sub(ARG(column.writer, columns), column), PTX_S32);
}

/* The quad that is `offset` columns after `first`. Past the `left` columns from there, it is 0. */
ptx_packed load_quad(ptx_place first, ptx_value stride, uint32_t dtype, bool is_whole,
                     ptx_value left, int offset)
{
    ptx_packed quad = {.dtype = PTXRT_F32, .count = QUAD, .word_count = QUAD};

    for (int i = 0; i < QUAD; i++) {
        ptx_place at = stride.id ? ptx_step(first, stride, offset + i)
                                 : ptx_skip(first, (offset + i) * (int)stride.bits);
        if (is_whole)
            return ptx_load_packed(at, dtype, QUAD, ptx_gt(left, offset), 0);
        quad.words[i] =
            ptx_convert(ptx_load_element(at, dtype, ptx_gt(left, offset + i), 0), PTX_F32);
    }
    return quad;
}

static ptx_value bytes_of(const variant *v, const matrix *m, ptx_value columns)
{
    int size = formats[v->format].columns;

    return ptx_mul(ptx_shr(columns, ptx_log2_up(size)), m->slice_bytes * size / SLICE);
}

static ptx_place byte_at(const matrix *m, ptx_place row, ptx_value byte)
{
    ptx_value stride = ARG(byte.writer, column_strides[m->operand]);
    ptx_value index = ptx_convert(ptx_div(byte, ptxrt_dtype_bytes(m->dtype)), PTX_U64);

    return m->is_strided ? ptx_streamed(ptx_fma(index, stride, row.address))
                         : ptx_step(row, byte, 1);
}

/* Of the team's first row, from that column on. */
static ptx_place first_part(const team *t, const matrix *m, ptx_value column)
{
    ptx_value stride = ARG(column.writer, row_strides[m->operand]);
    ptx_value row = ptx_fma(t->first_row, stride, ARG(column.writer, addresses[m->operand]));

    return byte_at(m, ptx_streamed(row), bytes_of(t->v, m, column));
}

static ptx_value part_bytes(const team *t, const matrix *m, ptx_value column)
{
    ptx_value left = ptx_sub(ARG(column.writer, columns), column);

    return bytes_of(t->v, m, ptx_min(left, t->v->slices * SLICE));
}

/* From one of the team's rows to the next. */
static ptx_value row_step(const team *t, const matrix *m)
{
    return ptx_mul(ARG(t->member.writer, row_strides[m->operand]), t->v->teams);
}

ptx_value has_line(const team *t, int line)
{
    return (line + 1) % t->v->rows ? PTX_ALWAYS : ptx_ge(t->rows, t->v->rows);
}

/* Gives where in `room` the part starts, which is `phase` bytes in. */
static ptx_place stage(const team *t, int line, ptx_place part, ptx_value bytes, ptx_place room,
                       ptx_value phase)
{
    const matrix *m = &t->v->matrices[line / t->v->rows];
    int size = (int)ptxrt_dtype_bytes(m->dtype), members = t->v->slices * LANES;
    ptx_value guard = has_line(t, line);
    ptx_place start = m->alignment < PTX_VECTOR_BYTES ? ptx_step(room, phase, 1) : room;
    ptx_run run = {part, start, .alignment = m->alignment, t->member, members, guard};

    if (m->is_strided) {
        PTX_FOR (byte, ptx_mul(t->member, size), bytes, members * size) {
            ptx_packed element = ptx_load_unfilled(byte_at(m, part, byte), m->dtype, 1, guard);
            ptx_store_packed(ptx_step(room, byte, 1), &element, guard);
        }
        return room;
    }
    run.most_bytes = t->v->slices * m->slice_bytes;
    if (m->rounds_out && m->alignment < PTX_VECTOR_BYTES) {
        bytes = ptx_add(ptx_add(bytes, PTX_VECTOR_BYTES - 1), phase);
        bytes = ptx_and(bytes, -PTX_VECTOR_BYTES);
        run.global.address = ptx_and(part.address, -PTX_VECTOR_BYTES);
        run.shared = room;
        run.most_bytes = m->staged_bytes;
        run.alignment = PTX_VECTOR_BYTES;
    }
    run.bytes = ptx_convert(bytes, PTX_S32);
    ptx_stage_in(&run);
    return start;
}

/* Starts to bring each line's part, from that column on, to shared memory. */
void stage_lines(team *t, ptx_value column)
{
    const variant *v = t->v;
    ptx_place room = t->room;

    for (const matrix *m = v->matrices; m < v->matrices + v->matrix_count; m++) {
        ptx_place part = first_part(t, m, column);
        ptx_value bytes = part_bytes(t, m, column), phase = ptx_phase(part);
        for (int row = 0; row < v->rows; row++) {
            int line = (int)(m - v->matrices) * v->rows + row;
            if (m->alignment * v->teams < PTX_VECTOR_BYTES) /* else a team's rows share it */
                phase = ptx_phase(part);
            t->staged[line] =
                stage(t, line, part, bytes, ptx_step(room, t->index, m->staged_bytes), phase);
            part = ptx_step(part, row_step(t, m), 1);
            room = ptx_skip(room, v->teams * m->staged_bytes);
        }
    }
}

/* Asks for those parts in the L2. The team's rows share out its members. */
void prefetch_lines(const team *t, ptx_value column)
{
    int sharing = 1 << ptx_log2_up(t->v->rows), span = t->v->slices * LANES / sharing;
    ptx_value row = ptx_rem(t->member, sharing);
    ptx_value own = ptx_mul(ptx_div(t->member, sharing), CACHE_LINE_BYTES);

    for (const matrix *m = t->v->matrices; m < t->v->matrices + t->v->matrix_count; m++) {
        ptx_place at = ptx_step(first_part(t, m, column), own, 1);
        ptx_value bytes = ptx_select(ptx_lt(row, t->rows), part_bytes(t, m, column), 0);
        ptx_value left = ptx_convert(ptx_sub(bytes, own), PTX_S32);
        at.address = ptx_fma(ptx_convert(row, PTX_U64), row_step(t, m), at.address);
        for (int i = 0; !m->is_strided && i < t->v->slices * m->slice_bytes;
             i += span * CACHE_LINE_BYTES)
            ptx_prefetch(ptx_skip(at, i), ptx_gt(left, i));
    }
}

/* Whether a dense row is whole quads, each of which is one load. */
bool reads_quads(const matrix *m)
{
    return m->alignment >= QUAD * ptxrt_dtype_bytes(m->dtype);
}

/* The row has `left` columns from the member's first on, and at least one. */
fragment read_fragment(const team *t, int line, ptx_value left)
{
    const matrix *m = &t->v->matrices[line / t->v->rows];
    const format *form = &formats[t->v->format];
    ptx_value one = ptx_constant(left.writer, PTX_F32, 1);
    ptx_value size = ptx_constant(left.writer, PTX_U32, ptxrt_dtype_bytes(m->dtype));
    fragment f = {.scales = {one, one}, .minimum = ptx_constant(left.writer, PTX_F32, 0)};
    block b = {.start = ptx_step(t->staged[line], bytes_of(t->v, m, t->first_column), 1)};

    b.alignment = 1 << __builtin_ctz(m->alignment | form->bytes);
    b.part = ptx_and(t->member, form->columns / FRAGMENT - 1);
    if (t->v->format != DENSE)
        decode(form, &b, &f);
    for (int i = 0; i < QUADS && t->v->format == DENSE; i++)
        f.quads[i] =
            load_quad(b.start, size, m->dtype, reads_quads(m), left, i * t->v->quad_stride);
    return f;
}
