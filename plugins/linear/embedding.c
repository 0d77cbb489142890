/* A warp decodes a few slices of one row. */
#include "linear.h"

void write_embedding(ptx_writer *w, const variant *v)
{
    int width = v->quads >> Y & 1 ? QUAD : 1;
    ptx_value id = ptx_special(w, "ctaid.x"), zero = ptx_constant(w, PTX_U32, 0), weights[QUAD];
    ptx_value parts = ARG(w, sharing_blocks), token = ptx_convert(ptx_div(id, parts), PTX_U64);
    ptx_value first = ptx_mul(ptx_rem(id, parts), v->slices * SLICE);

    ptx_comment(w, "Stage the row, if the matrix has it");
    ptx_place at = element_at(v, X, token, zero);
    ptx_value row = ptx_convert(ptx_load_element(at, v->dtypes[X], PTX_ALWAYS, 0), PTX_S64);
    team t = {v, zero, ptx_special(w, "tid.x"), .first_row = ptx_convert(row, PTX_U64)};
    t.first_column = ptx_mul(t.member, v->member_stride);
    ptx_value has_row = ptx_lt(t.first_row, ARG(w, rows));
    t.rows = ptx_select(has_row, 1, zero);
    t.room = ptx_dynamic_shared(w);
    stage_lines(&t, first);
    ptx_stage_wait(w);

    ptx_comment(w, "Decode and store");
    ptx_value column = ptx_add(first, t.first_column), left = columns_left(column);
    ptx_return_if(ptx_le(left, 0));
    fragment f = read_fragment(&t, 0, left);
    for (int i = 0; i < FRAGMENT; i += width) {
        int offset = i / QUAD * v->quad_stride + i % QUAD;
        for (int j = 0; j < width; j++) { /* rounded as GGUF's reference does */
            ptx_value code = ptx_sub(value_of(&f, i + j), f.zero);
            ptx_value weight = ptx_sub(ptx_mul(code, f.scales[2 * i / FRAGMENT]), f.minimum);
            weights[j] = ptx_select(has_row, weight, NAN);
        }
        ptx_packed packed = ptx_pack(v->dtypes[Y], weights, width);
        at = element_at(v, Y, token, ptx_add(column, offset));
        ptx_store_packed(at, &packed, ptx_gt(left, offset));
    }
}
