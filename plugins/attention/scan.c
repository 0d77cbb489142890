/* The pass over the cache. A team of lanes holds a few neighbouring keys of each tile, and a lane
 * holds 8 of their columns for every head of the set. Each lane also has one of those keys as its
 * own. With that key's other lanes it copies the key into a ring of stages in shared memory, some
 * tiles ahead, and later weighs it for the heads that it owns. */
#include "scan.h"

#include <string.h>

/* A logit may pass the top by this much, so that the sums are seldom scaled again. */
#define SLACK 6.0

/* A lane counts the team's keys from its own, by exclusive or, which also spares the banks. */
static void read_key(const scan *s, int operand, ptx_value stage, ptx_value key, ptx_value *columns)
{
    int dtype = s->v->dtypes[operand], span = s->key_lanes * PTX_VECTOR_BYTES;
    ptx_value byte = ptx_mul(s->team.rank, LANE_COLUMNS * s->v->bytes[operand]);
    ptx_place place = ptx_step(s->ring[operand], ptx_rem(byte, span), 1);

    place = ptx_step(place, ptx_div(byte, span), s->set_threads * PTX_VECTOR_BYTES);
    place = ptx_step(place, ptx_xor(ptx_div(s->set.rank, s->key_lanes), key), span);
    ptx_packed packed =
        ptx_load_packed(ptx_step(place, stage, 1), dtype, LANE_COLUMNS, PTX_ALWAYS, 0);
    ptx_unpack(&packed, columns);
}

/* Each step trades half of a lane's sums for another lane's share of those that it keeps: first by
 * key, and then by head. These are the steps from one distance between lanes down to another. */
static void trade_sums(const scan *s, ptx_value *sums, int farthest, int nearest)
{
    int heads = s->v->heads, pitch = s->owned * s->key_lanes;

    for (int distance = farthest; distance >= nearest; distance /= 2) {
        ptx_value is_upper = ptx_ne(ptx_and(s->key.rank, distance), 0);
        for (int i = 0, half = distance * s->owned; i < half; i++) {
            if (i % pitch >= heads)
                continue;
            ptx_value upper = sums[(i + half) % pitch < heads ? i + half : i];
            ptx_value kept =
                distance < s->key_lanes ? ptx_select(is_upper, upper, sums[i]) : sums[i];
            ptx_value sent = distance < s->key_lanes ? ptx_select(is_upper, sums[i], upper) : upper;
            sums[i] = ptx_add(kept, ptx_shuffle(sent, PTX_FROM_XOR, number(s, distance), PTX_WARP));
        }
    }
}

/* Leaves a sum for each head, of one of a trip's keys. */
static void multiply_keys(const scan *s, ptx_value stage, ptx_value first, ptx_value *sums)
{
    int pitch = s->owned * s->key_lanes;
    ptx_value key[LANE_COLUMNS];

    for (int j = 0; j < s->v->score_keys; j++) {
        read_key(s, K, stage, ptx_add(first, j), key);
        for (int i = 0; i < LANE_COLUMNS; i++)
            for (int h = 0; h < s->v->heads; h++)
                sums[j * pitch + h] = i ? ptx_fma(s->queries[h][i], key[i], sums[j * pitch + h])
                                        : ptx_mul(s->queries[h][i], key[i]);
    }
    trade_sums(s, sums, s->v->score_keys * s->key_lanes / 2, s->key_lanes);
}

/* Adds up the lanes' products. The own key's owned heads end up first. */
static void find_scores(const scan *s, ptx_value stage, ptx_value *sums)
{
    ptx_value totals[MOST_HEADS];

    if (s->v->score_keys == s->v->keys)
        multiply_keys(s, stage, number(s, 0), sums);
    else {
        for (int h = 0; h < s->v->heads; h++)
            totals[h] = ptx_variable(ptx_constant(s->w, PTX_F32, 0));
        PTX_FOR (first, number(s, 0), s->v->keys, s->v->score_keys) {
            ptx_value distance = ptx_mul(first, s->key_lanes);
            multiply_keys(s, stage, first, sums);
            for (int h = 0; h < s->v->heads; h++)
                ptx_set(totals[h],
                        ptx_add(totals[h], ptx_shuffle(sums[h], PTX_FROM_XOR, distance, PTX_WARP)));
        }
        memcpy(sums, totals, s->v->heads * sizeof *totals);
    }
    trade_sums(s, sums, s->key_lanes / 2, 1);
}

static void raise_tops(const scan *s, const ptx_value *logits, ptx_value tile)
{
    ptx_value factors[MOST_HEADS];

    for (int i = 0; i < s->owned; i++) {
        ptx_value top = ptx_max(ptx_lanes_fold(&s->owners, logits[i], ptx_larger), s->tops[i]);
        factors[i] = ptx_exp(ptx_sub(s->tops[i], top));
        ptx_set(s->tops[i], top);
        ptx_set(s->sums[i], ptx_mul(s->sums[i], factors[i]));
    }
    PTX_IF (is_lockstep(s) ? PTX_ALWAYS : ptx_ge(tile, argument(s->w, splits))) {
        for (int h = 0; h < s->v->heads; h++) {
            ptx_value factor = ptx_shuffle(factors[h % s->owned], PTX_FROM_LANE,
                                           number(s, h / s->owned), s->key_lanes);
            for (int i = VALUES; i < PARTIAL_VALUES; i++)
                ptx_set(s->partials[h].at[i], ptx_mul(s->partials[h].at[i], factor));
        }
    }
}

static void weigh_keys(const scan *s, ptx_value tile, ptx_value stage)
{
    ptx_value scores[PTX_WARP * MOST_HEADS] = {0}, logits[MOST_HEADS], weights[MOST_HEADS];
    ptx_value is_seen = ptx_lt(own_key(s, tile), s->q.end), excess = ptx_c_real(0);

    find_scores(s, stage, scores);
    for (int i = 0; i < s->owned; i++) {
        ptx_value cap = argument(s->w, softcap), logit = ptx_mul(scores[i], argument(s->w, scale));
        if (s->v->is_capped)
            logit = ptx_bounded_tanh(logit, cap, argument(s->w, inverse_softcap));
        logits[i] = ptx_select(is_seen, logit, -INFINITY);
        excess = ptx_max(ptx_sub(logits[i], s->tops[i]), excess);
    }
    PTX_IF (is_lockstep(s) ? PTX_ALWAYS : ptx_ne(ptx_ballot(ptx_gt(excess, SLACK)), 0))
        raise_tops(s, logits, tile);
    for (int i = 0; i < s->owned; i++) {
        weights[i] = ptx_exp(ptx_sub(logits[i], s->tops[i]));
        ptx_set(s->sums[i], ptx_add(s->sums[i], weights[i]));
    }
    ptx_packed packed = ptx_pack(PTXRT_F32, weights, s->owned);
    ptx_store_packed(ptx_step(s->weights, s->thread, 4 * s->owned), &packed, PTX_ALWAYS);
    synchronise(s);
}

static void add_some_values(const scan *s, ptx_value stage, ptx_value first)
{
    ptx_value weights[MOST_HEADS], value[PARTIAL_VALUES];
    partial sums[MOST_HEADS];

    memcpy(sums, s->partials, sizeof sums);
    for (int j = 0; j < s->v->value_keys; j++) {
        ptx_value key = ptx_add(first, j);
        ptx_place row =
            ptx_step(s->weights, ptx_xor(s->key.index, key), 4 * s->owned * s->key_lanes);
        ptx_packed packed =
            ptx_load_packed(row, PTXRT_F32, 1 << ptx_log2_up(s->v->heads), PTX_ALWAYS, 0);
        ptx_unpack(&packed, weights);
        read_key(s, V, stage, key, value + VALUES);
        for (int h = 0; h < s->v->heads; h++)
            for (int i = VALUES; i < PARTIAL_VALUES; i++)
                sums[h].at[i] = ptx_fma(weights[h], value[i], sums[h].at[i]);
    }
    for (int h = 0; h < s->v->heads; h++)
        for (int i = VALUES; i < PARTIAL_VALUES; i++)
            ptx_set(s->partials[h].at[i], sums[h].at[i]);
}

static void add_values(const scan *s, ptx_value stage)
{
    if (s->v->value_keys == s->v->keys)
        add_some_values(s, stage, number(s, 0));
    else
        PTX_FOR (first, number(s, 0), s->v->keys, s->v->value_keys)
            add_some_values(s, stage, first);
}

/* Each team leaves a partial for each head in place of the ring, by set, head and team. */
static void finish(scan *s)
{
    int teams = s->set_threads / s->v->lanes, head_bytes = teams * s->v->partial_bytes;
    ptx_place first = ptx_step(s->ring[K], s->set.index, s->v->heads * head_bytes);
    ptx_value team = ptx_rem(s->team.index, teams), lane = s->team.rank;
    ptx_place own = ptx_step(first, team, s->v->partial_bytes);

    ptx_barrier(s->w);
    for (int i = 0; i < s->owned; i++)
        s->sums[i] = ptx_lanes_fold(&s->owners, s->sums[i], ptx_plus);
    for (int h = 0; h < s->v->heads; h++, own.offset += head_bytes) {
        s->partials[h].at[PTX_TOP] = s->tops[h % s->owned];
        s->partials[h].at[PTX_SUM] = s->sums[h % s->owned];
        move_partial(s->v, own, lane, &s->partials[h], true, ptx_eq(lane, h / s->owned));
    }
    ptx_barrier(s->w);
    PTX_FOR (h, team, s->heads, teams) {
        ptx_value head = ptx_add(h, s->first_head);
        merge(&s->q, ptx_step(first, h, head_bytes), number(s, teams), head, lane);
    }
}

static scan find_work(ptx_writer *w, const variant *v)
{
    scan s = {w, v, .set_threads = v->threads / v->sets, .key_lanes = v->lanes / v->keys};
    ptx_value block = ptx_special(w, "ctaid.y"), group = ptx_div(block, v->passes);

    s.owned = 1 << ptx_log2_up(ptx_divide_up(v->heads, s.key_lanes));
    s.thread = ptx_special(w, "tid.x");
    s.set = ptx_team_of(w, (ptx_team_shape){v->threads, s.set_threads, 1, 1});
    s.team = ptx_team_of(w, (ptx_team_shape){v->threads, v->lanes, 1, 1});
    s.key = ptx_team_of(w, (ptx_team_shape){v->threads, s.key_lanes, 1, 1});
    s.owners = ptx_team_of(w, (ptx_team_shape){v->threads, v->keys, s.key_lanes, 1});
    s.ring[K] = ptx_dynamic_shared(w);
    s.ring[V] = ptx_skip(s.ring[K], s.set_threads * v->keys * LANE_COLUMNS * v->bytes[K]);
    s.weights = ptx_shared(w, 4 * s.owned * v->threads);
    ptx_value set = ptx_fma(ptx_rem(block, v->passes), v->sets, s.set.index);
    ptx_value before = ptx_min(ptx_mul(set, v->heads), v->group_heads);
    s.first_head = ptx_fma(group, v->group_heads, before);
    s.heads = ptx_min(ptx_sub(v->group_heads, before), v->heads);
    s.q = find_query(w, v);
    s.copier = ptx_fma(s.set.index, s.key_lanes, s.key.rank);
    for (int i = K; i <= V; i++) {
        ptx_value column = ptx_mul(s.copier, PTX_VECTOR_BYTES / v->bytes[i]);
        s.caches[i] =
            place_of(w, i, v->page_size ? number(&s, 0) : s.q.batch, number(&s, 0), group, column);
    }
    for (int i = 0; i < s.owned; i++) {
        s.tops[i] = ptx_variable(ptx_constant(w, PTX_F32, ptx_lowest(PTX_F32)));
        s.sums[i] = ptx_variable(ptx_select(s.q.is_sound, ptx_constant(w, PTX_F32, 0), NAN));
    }
    return s;
}

void write_scan(ptx_writer *w, const variant *v)
{
    ptx_value split = ptx_special(w, "ctaid.z"), splits = argument(w, splits);
    scan s = find_work(w, v);

    ptx_comment(w, "Fill the ring, unless this split has no keys");
    ptx_value page = start_scan(&s, split), stage = ptx_variable(number(&s, 0));

    ptx_comment(w, "Add each tile, and refill its stage");
    PTX_FOR (tile, split, s.q.tiles, splits) {
        ptx_value next = ptx_add(stage, v->stage_bytes);
        if (!v->lead)
            refill(&s, tile, page, stage);
        if (v->stages > 1)
            issue(&s, "cp.async.wait_group $1", v->stages - 1);
        synchronise(&s);
        weigh_keys(&s, tile, stage);
        add_values(&s, stage);
        synchronise(&s);
        if (v->lead)
            refill(&s, ptx_fma(splits, v->lead, tile), page, stage);
        ptx_set(stage, ptx_select(ptx_eq(next, v->stages * v->stage_bytes), 0, next));
    }
    ptx_comment(w, "Merge the teams");
    finish(&s);
}
