/* How a block brings its queries to registers, and its keys and values to a ring of stages in
 * shared memory. */
#include "scan.h"

#define COPY "cp.async.cg.shared.global.L2::128B [$1+$2], [$3+$4], 16, $5"

void synchronise(const scan *s)
{
    if (s->v->sets > 1 || is_lockstep(s))
        ptx_barrier(s->w);
    else
        issue(s, "bar.warp.sync $1", -1);
}

ptx_value own_key(const scan *s, ptx_value tile)
{
    return ptx_fma(tile, s->v->tile_keys, ptx_add(ptx_div(s->set.rank, s->key_lanes), s->q.begin));
}

static ptx_value has_column(const scan *s, ptx_value first, int offset, ptx_value is_live)
{
    bool is_full = s->v->columns == s->v->lanes * LANE_COLUMNS && s->v->sets == 1;

    return is_full ? is_live : ptx_and(ptx_lt(ptx_add(first, offset), s->v->columns), is_live);
}

/* The vector `offset` columns past `place`, which is column `first`; zeros where there is none. */
static ptx_packed load_vector(const scan *s, int operand, ptx_place place, ptx_value first,
                              int offset, ptx_value is_live)
{
    int dtype = s->v->dtypes[operand], width = ptx_vector_elements(dtype);
    ptx_value elements[LANE_COLUMNS];

    if (s->v->is_vector[operand])
        return ptx_load_packed(ptx_skip(place, offset * s->v->bytes[operand]), dtype, width,
                               has_column(s, first, offset, is_live), 0);
    place = step(place, operand, 3, number(s, offset));
    for (int i = 0; i < width; i++, place = step(place, operand, 3, number(s, 1)))
        elements[i] = ptx_load_element(place, dtype, has_column(s, first, offset + i, is_live), 0);
    return ptx_pack(dtype, elements, width);
}

/* A stage has the keys and then the values, in chunks of one vector from each thread of a set. The
 * sets copy the chunks in turn. What is not live becomes zeros, so that a stale NaN is harmless. */
static void copy_row(const scan *s, int operand, ptx_place from, ptx_value stage, ptx_value is_live)
{
    int width = ptx_vector_elements(s->v->dtypes[operand]);
    int chunks = s->v->keys * LANE_COLUMNS / width;
    ptx_value first = ptx_mul(s->copier, width);
    ptx_value guard = chunks < s->v->sets ? ptx_lt(s->set.index, chunks) : PTX_ALWAYS;
    ptx_place to = ptx_step(ptx_step(s->ring[operand], s->thread, PTX_VECTOR_BYTES), stage, 1);

    for (int i = 0; i < chunks; i += s->v->sets, to.offset += s->v->threads * PTX_VECTOR_BYTES) {
        int offset = i * s->key_lanes * width;
        if (s->v->stages == 1) {
            ptx_packed vector = load_vector(s, operand, from, first, offset, is_live);
            ptx_store_packed(to, &vector, guard);
        } else
            ptx_asm_volatile(guard, PTX_NONE, COPY, to.address, number(s, to.offset), from.address,
                             number(s, offset * s->v->bytes[operand]),
                             ptx_not(has_column(s, first, offset, is_live)));
    }
}

static ptx_value look_up(const scan *s, ptx_value tile)
{
    ptx_value key = own_key(s, tile), is_seen = ptx_lt(key, s->q.end);

    if (!s->v->page_size)
        return number(s, 0);
    ptx_value entry = ptx_div(key, s->v->page_size);
    return ptx_load_element(place_of(s->w, PAGES, s->q.batch, entry), s->v->dtypes[PAGES], is_seen,
                            0);
}

static void copy_tile(const scan *s, ptx_value tile, ptx_value page, ptx_value stage)
{
    PTX_IF (ptx_lt(tile, s->q.tiles)) {
        ptx_value key = own_key(s, tile), is_live = ptx_lt(key, s->q.end);
        page = ptx_convert(s->v->page_size ? page : number(s, 0), PTX_U64);
        if (s->v->page_size) {
            ptx_value is_lost = ptx_and(ptx_ge(page, argument(s->w, pool)), is_live);
            for (int i = 0; i < s->owned; i++)
                ptx_set(s->sums[i], ptx_select(is_lost, NAN, s->sums[i]));
            is_live = ptx_xor(is_lost, is_live);
            key = ptx_rem(key, s->v->page_size);
        }
        for (int i = K; i <= V; i++)
            copy_row(s, i, step(s->caches[i], i, 0, page, key), stage, is_live);
    }
    if (s->v->stages > 1)
        issue(s, "cp.async.commit_group", 0);
}

/* The queries follow the ring, in f32. A head has each lane's first vector, and then their second.
 */
static ptx_place query_room(const scan *s)
{
    ptx_place room = ptx_skip(s->ring[K], s->v->stages * s->v->stage_bytes);

    room = ptx_step(room, s->set.index, s->v->heads * s->v->lanes * LANE_COLUMNS * 4);
    return ptx_step(room, s->team.rank, PTX_VECTOR_BYTES);
}

/* A lane's columns of one head, as loaded. */
typedef struct query_share {
    ptx_packed vectors[2];
} query_share;

static query_share load_query(const scan *s, ptx_value head)
{
    int width = ptx_vector_elements(s->v->dtypes[Q]);
    ptx_value first = ptx_mul(s->team.rank, LANE_COLUMNS), index = ptx_add(s->first_head, head);
    ptx_place from = place_of(s->w, Q, s->q.batch, s->q.token, index, first);
    query_share share = {0};

    for (int i = 0; i < LANE_COLUMNS; i += width)
        share.vectors[i / width] = load_vector(s, Q, from, first, i, ptx_lt(head, s->heads));
    return share;
}

static void stage_query(const scan *s, ptx_value head, query_share share)
{
    int span = s->v->lanes * PTX_VECTOR_BYTES;
    ptx_value columns[LANE_COLUMNS];
    ptx_place to = ptx_step(query_room(s), head, 2 * span);

    ptx_unpack(share.vectors, columns);
    ptx_unpack(share.vectors + 1, columns + share.vectors->count);
    for (int i = 0; i < 2; i++) {
        ptx_packed packed = ptx_pack(PTXRT_F32, columns + 4 * i, 4);
        ptx_store_packed(ptx_skip(to, i * span), &packed, ptx_lt(head, s->v->heads));
    }
}

static void read_queries(scan *s)
{
    ptx_place at = query_room(s);

    for (int h = 0; h < s->v->heads; h++) {
        for (int i = 0; i < LANE_COLUMNS; i += 4, at.offset += s->v->lanes * PTX_VECTOR_BYTES) {
            ptx_packed packed = ptx_load_unfilled(at, PTXRT_F32, 4, PTX_ALWAYS);
            ptx_unpack(&packed, s->queries[h] + i);
        }
        for (int i = VALUES; i < PARTIAL_VALUES; i++)
            s->partials[h].at[i] = ptx_variable(ptx_constant(s->w, PTX_F32, 0));
    }
}

void refill(const scan *s, ptx_value tile, ptx_value page, ptx_value stage)
{
    copy_tile(s, tile, page, stage);
    ptx_set(page, look_up(s, ptx_add(tile, argument(s->w, splits))));
}

/* Gives a variable with the next tile's page. All the pages are looked up at once. */
static ptx_value fill_ring(const scan *s, ptx_value split)
{
    ptx_value splits = argument(s->w, splits), pages[MOST_STAGES + 1] = {0};

    for (int i = 0; i <= s->v->lead; i++)
        pages[i] = ptx_variable(look_up(s, ptx_fma(splits, i, split)));
    if (!s->v->lead)
        return pages[0];
    if (s->v->page_size)
        synchronise(s); /* or ptxas moves each page's load down to its use */
    PTX_FOR (i, number(s, 0), s->v->lead, 1) {
        ptx_value tile = ptx_fma(splits, i, split);
        copy_tile(s, tile, pages[0], ptx_mul(i, s->v->stage_bytes));
        for (int j = 0; j < s->v->lead; j++)
            ptx_set(pages[j], pages[j + 1]);
    }
    return pages[0];
}

/* A set's teams share out its heads, whose loads are in flight while the ring fills. */
ptx_value start_scan(scan *s, ptx_value split)
{
    int teams = s->set_threads / s->v->lanes, early = s->v->is_vector[Q] ? s->v->heads : 0;
    ptx_value team = ptx_rem(s->team.index, teams);
    query_share shares[MOST_HEADS];

    for (int h = 0; h < early; h += teams)
        shares[h] = load_query(s, ptx_add(team, h));
    synchronise(s); /* or ptxas moves those loads down past the wait for the length */
    ptx_return_if(ptx_ge(split, s->q.tiles));
    ptx_value page = fill_ring(s, split);
    for (int h = 0; h < early; h += teams)
        stage_query(s, ptx_add(team, h), shares[h]);
    if (!early)
        PTX_FOR (head, team, s->v->heads, teams)
            stage_query(s, head, load_query(s, head));
    ptx_barrier(s->w);
    read_queries(s);
    return page;
}
