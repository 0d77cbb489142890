/* What both launches know of a query, and how its partials become its result. */
#include "attention.h"

enum { MERGED_TEAMS = 4 }; /* at once, within a block */

ptx_place step_by(ptx_place place, int operand, int from, const ptx_value *indices, int count)
{
    for (int d = 0; d < count; d++) {
        ptx_value stride = argument(place.address.writer, strides[operand][from + d]);
        place.address = ptx_fma(ptx_convert(indices[d], PTX_U64), stride, place.address);
    }
    return place;
}

query find_query(ptx_writer *w, const variant *v)
{
    ptx_division index =
        ptx_divide(ptx_convert(ptx_special(w, "ctaid.x"), PTX_U64), offsetof(arguments, tokens));
    query q = {v, ptx_team_of(w, (ptx_team_shape){v->threads, v->mergers, 1, 1}),
               .is_sound = PTX_ALWAYS};
    ptx_value capacity = argument(w, capacity), length = capacity;

    q.batch = ptx_convert(index.quotient, PTX_U32);
    q.token = ptx_convert(index.remainder, PTX_U32);
    if (v->dtypes[LENGTHS] != ABSENT) {
        length = ptx_load_element(place_of(w, LENGTHS, q.batch), v->dtypes[LENGTHS], PTX_ALWAYS, 0);
        q.is_sound = ptx_le(length, ptx_convert(capacity, length.type));
        length = ptx_select(q.is_sound, ptx_convert(ptx_max(length, 0), PTX_U32), 0);
    }
    ptx_value later = ptx_sub(ptx_sub(ptx_convert(argument(w, tokens.value), PTX_U32), 1), q.token);
    q.end = ptx_sub(ptx_max(length, later), later);
    ptx_value count = ptx_min(q.end, argument(w, window));
    q.begin = ptx_sub(q.end, count);
    q.tiles = ptx_max(ptx_div(ptx_add(count, v->tile_keys - 1), v->tile_keys), 1);
    return q;
}

/* A header has the top and the sum. Every lane's first vector follows, and then their second. */
void move_partial(const variant *v, ptx_place place, ptx_value lane, partial *p, bool is_store,
                  ptx_value guard)
{
    ptx_place vectors = ptx_skip(ptx_step(place, lane, PTX_VECTOR_BYTES), HEADER_BYTES);

    for (int i = 0, count = VALUES; i < PARTIAL_VALUES; i += count, count = LANE_COLUMNS / 2) {
        ptx_place field = i ? ptx_skip(vectors, (i - VALUES) * 4 * v->lanes) : place;
        ptx_packed packed = is_store ? ptx_pack(PTXRT_F32, p->at + i, count)
                                     : ptx_load_packed(field, PTXRT_F32, count, guard, 0);
        if (is_store)
            ptx_store_packed(field, &packed, i ? PTX_ALWAYS : guard);
        else
            ptx_unpack(&packed, p->at + i);
    }
}

static ptx_place in_scratch(const variant *v, ptx_value head, ptx_value split)
{
    ptx_writer *w = head.writer;
    ptx_value row = ptx_fma(ptx_special(w, "ctaid.x"), argument(w, heads), head);

    row = ptx_fma(row, argument(w, splits), split);
    return ptx_step(ptx_global(argument(w, partials)), row, v->partial_bytes);
}

static void store_result(const query *q, ptx_value head, ptx_value lane, partial p)
{
    const variant *v = q->variant;
    ptx_writer *w = head.writer;
    ptx_value sum = p.at[PTX_SUM], inverse = ptx_reciprocal(sum);
    ptx_value column = ptx_mul(lane, LANE_COLUMNS);
    ptx_place place = place_of(w, Y, q->batch, q->token, head, column);

    inverse = ptx_select(ptx_eq(sum, 0), 0, inverse);
    for (int i = 0; i < LANE_COLUMNS && i < v->columns; i++) {
        ptx_value y = ptx_mul(p.at[VALUES + i], inverse);
        ptx_store_element(place, v->dtypes[Y], y, ptx_lt(column, v->columns - i));
        place = step(place, Y, 3, ptx_constant(w, PTX_U32, 1));
    }
    if (v->dtypes[LSE] != ABSENT) {
        ptx_value lse = ptx_add(ptx_log(sum), p.at[PTX_TOP]), is_first = ptx_eq(lane, 0);
        ptx_store(place_of(w, LSE, q->batch, q->token, head), lse, is_first);
    }
}

void merge(const query *q, ptx_place first, ptx_value count, ptx_value head, ptx_value lane)
{
    const variant *v = q->variant;
    ptx_writer *w = head.writer;
    int batch = v->is_merge ? MERGED_AT_ONCE : (int)ptx_least(v->tile_keys / v->keys, MERGED_TEAMS);
    ptx_value is_last = v->is_merge ? ptx_eq(q->mergers.rank, 0) : ptx_eq(argument(w, splits), 1);
    ptx_value sink = ptx_constant(w, PTX_F32, -INFINITY), zero = ptx_constant(w, PTX_F32, 0);
    partial some[1 + MERGED_AT_ONCE], *all = some;

    if (v->dtypes[SINK] != ABSENT)
        sink = ptx_load_element(place_of(w, SINK, head), v->dtypes[SINK], is_last, -INFINITY);
    all->at[PTX_TOP] = ptx_variable(ptx_max(sink, ptx_lowest(PTX_F32)));
    for (int j = PTX_SUM; j < PARTIAL_VALUES; j++)
        all->at[j] = ptx_variable(j == PTX_SUM ? ptx_exp(ptx_sub(sink, all->at[PTX_TOP])) : zero);
    PTX_FOR (done, ptx_constant(w, PTX_U32, 0), count, batch * v->mergers) {
        ptx_value own = ptx_add(done, q->mergers.rank), top = all->at[PTX_TOP];
        ptx_place place = ptx_step(first, own, v->partial_bytes);
        for (int i = 1; i <= batch; i++, place.offset += v->mergers * v->partial_bytes) {
            ptx_value is_live =
                v->is_merge ? ptx_lt(ptx_add(own, (i - 1) * v->mergers), count) : PTX_ALWAYS;
            move_partial(v, place, lane, &some[i], false, is_live);
            some[i].at[PTX_TOP] = ptx_select(is_live, some[i].at[PTX_TOP], -INFINITY);
            top = ptx_max(top, some[i].at[PTX_TOP]);
        }
        top = ptx_lanes_fold(&q->mergers, top, ptx_larger);
        partial merged = {.at[PTX_TOP] = top};
        for (int i = 0; i <= batch; i++) {
            ptx_value weight = ptx_exp(ptx_sub(some[i].at[PTX_TOP], top));
            for (int j = PTX_SUM; j < PARTIAL_VALUES; j++)
                merged.at[j] = ptx_fma(some[i].at[j], weight, i ? merged.at[j] : zero);
        }
        for (int j = 0; j < PARTIAL_VALUES; j++)
            ptx_set(all->at[j], merged.at[j]);
    }
    for (int j = PTX_SUM; j < PARTIAL_VALUES; j++)
        all->at[j] = ptx_lanes_fold(&q->mergers, all->at[j], ptx_plus);
    PTX_IF (is_last)
        store_result(q, head, lane, *all);
    PTX_UNLESS (v->is_merge ? PTX_ALWAYS : is_last) {
        ptx_place place = in_scratch(v, head, ptx_special(w, "ctaid.z"));
        move_partial(v, place, lane, all, true, ptx_eq(lane, 0));
    }
}

/* Only the splits that had keys have left partials. */
void write_merge(ptx_writer *w, const variant *v)
{
    query q = find_query(w, v);
    ptx_value lane = ptx_fma(ptx_special(w, "ctaid.z"), PTX_WARP / v->mergers, q.mergers.index);
    ptx_value head = ptx_special(w, "ctaid.y"), splits = ptx_min(q.tiles, argument(w, splits));

    merge(&q, in_scratch(v, head, ptx_constant(w, PTX_U32, 0)), splits, head, lane);
}
