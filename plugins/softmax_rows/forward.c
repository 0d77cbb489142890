/* Softmax of a row that a team holds in registers. Each warp exponentiates below its own maximum,
 * so one exchange of (maximum, sum) pairs serves, and the last multiplication makes up the
 * difference to the row's maximum. */
#include "logits.h"

/* Under dead_rows=one_hot, logits this low count as masked: frameworks mask with -FLT_MAX. */
#define ONE_HOT_FLOOR (-1e38)

/* The row's denominator is sum * e^peak. */
typedef struct denominator {
    ptx_value sum;
    ptx_value peak;
    ptx_value top;  /* the largest score */
    ptx_value drop; /* its logit less the peak; unset without a sink, where that is 0 */
} denominator;

static ptx_value find_top(const ptx_team *team, const ptx_tile *tile)
{
    ptx_value top = ptx_max(ptx_tile_fold(tile, ptx_larger), ptx_lowest(tile->at[0].type));

    return ptx_lanes_fold(team, top, ptx_larger);
}

static void exponentiate(const softmax_logits *logits, ptx_value top, ptx_tile *powers)
{
    powers->count = logits->tile.count;
    for (int i = 0; i < powers->count; i++)
        powers->at[i] = ptx_exp_below(logits->tile.at[i], top, logits->rate);
}

/* The sink is not scaled, so it meets the top's logit, which f32 would round too coarsely. */
static void add_sink(ptx_value sink, const softmax_logits *logits, denominator *d)
{
    ptx_type type = d->sum.type;
    ptx_value logit = ptx_mul(ptx_convert(d->top, PTX_F64), logits->exact_factor);

    logit = ptx_select(ptx_eq(d->sum, 0), -INFINITY, logit);
    sink = ptx_convert(sink, PTX_F64);
    ptx_value peak = ptx_max(ptx_max(logit, sink), ptx_lowest(PTX_F64));
    ptx_value sink_term = ptx_exp(ptx_convert(ptx_sub(sink, peak), type));

    d->peak = ptx_convert(peak, type);
    d->drop = ptx_convert(ptx_sub(logit, peak), type);
    d->sum = ptx_fma(d->sum, ptx_exp(d->drop), sink_term);
}

static void normalise(ptx_tile *powers, ptx_value warp_top, ptx_value rate, const denominator *d)
{
    ptx_value share = ptx_reciprocal(d->sum);

    if (!ptx_same(warp_top, d->top))
        share = ptx_mul(share, ptx_exp_below(warp_top, d->top, rate));
    if (d->drop.writer)
        share = ptx_mul(share, ptx_exp(d->drop));
    for (int i = 0; i < powers->count; i++)
        powers->at[i] = ptx_mul(powers->at[i], share);
}

static void take_logs(const softmax_logits *logits, const denominator *d, ptx_tile *results)
{
    ptx_value shift = ptx_log(d->sum);

    shift = d->drop.writer ? ptx_sub(d->drop, shift) : ptx_sub(0, shift);
    for (int i = 0; i < results->count; i++)
        results->at[i] = ptx_fma(ptx_sub(logits->tile.at[i], d->top), logits->factor, shift);
}

static ptx_value find_dead(ptx_writer *w, const denominator *d, ptx_value is_spoilt)
{
    ptx_value is_one_hot = ptx_eq(ptx_arg(w, softmax_arguments, dead_rows), DEAD_ONE_HOT);
    ptx_value is_masked = ptx_and(is_one_hot, ptx_lt(d->peak, ONE_HOT_FLOOR));

    is_masked = ptx_and(is_masked, ptx_not(is_spoilt));
    return ptx_or(is_masked, ptx_eq(d->sum, 0));
}

/* A dead row, or one that a NaN has spoilt: its hidden columns must still be exact. */
static ptx_row_override odd_row(ptx_writer *w, ptx_type type, bool is_log, ptx_value is_dead,
                                ptx_value is_spoilt)
{
    ptx_row_override odd = {.when = ptx_or(is_dead, is_spoilt), .hidden = is_log ? -INFINITY : 0};
    ptx_value dead_rows = ptx_select(is_spoilt, DEAD_NAN, ptx_arg(w, softmax_arguments, dead_rows));

    odd.other_live =
        ptx_select(ptx_eq(dead_rows, DEAD_NAN), NAN, ptx_constant(w, type, odd.hidden));
    odd.first_live = ptx_select(ptx_eq(dead_rows, DEAD_ONE_HOT), is_log ? 0 : 1, odd.other_live);
    return odd;
}

void softmax_row(ptx_writer *w, ptx_row *row, const uint8_t *options, bool is_limited)
{
    ptx_type type = ptx_row_type(row);
    softmax_logits logits;
    ptx_tile results;

    softmax_load_logits(w, row, options, is_limited, &logits);
    ptx_comment(w, "Find the warp's maximum");
    ptx_value top = find_top(ptx_row_team(row), &logits.tile);

    ptx_comment(w, "Exponentiate and sum");
    /* A cramped row has no options, so its scores are the logits' tile. */
    if (ptx_row_is_cramped(row))
        ptx_row_unpack_again(row, top, &logits.tile);
    exponentiate(&logits, top, &results);
    ptx_value sum = ptx_lanes_fold(ptx_row_team(row), ptx_tile_fold(&results, ptx_plus), ptx_plus);

    ptx_comment(w, "Merge the row's maxima and sums");
    ptx_state whole = ptx_row_merge(row, (ptx_state){2, {top, sum}}, ptx_exp_sum_empty(w, type),
                                    ptx_exp_sum_merger(&logits.rate));
    denominator d = {.sum = whole.at[PTX_SUM], .top = whole.at[PTX_TOP]};
    d.peak = ptx_mul(d.top, logits.factor);
    if (ptx_row_has(row, SOFTMAX_SINK))
        add_sink(ptx_row_value(row, SOFTMAX_SINK), &logits, &d);
    ptx_value is_spoilt = ptx_is_nan(d.sum);
    ptx_value is_dead = find_dead(w, &d, is_spoilt);
    ptx_row_store_value(row, SOFTMAX_LSE,
                        ptx_select(is_dead, -INFINITY, ptx_add(d.peak, ptx_log(d.sum))));

    ptx_comment(w, "Normalise and store");
    if (ptx_row_is_cramped(row)) {
        top = d.top;
        ptx_row_unpack_again(row, d.sum, &logits.tile);
        exponentiate(&logits, top, &results);
    }
    if (options[SOFTMAX_IS_LOG])
        take_logs(&logits, &d, &results);
    else
        normalise(&results, top, logits.rate, &d);
    ptx_row_override odd = odd_row(w, type, options[SOFTMAX_IS_LOG], is_dead, is_spoilt);
    ptx_row_store(row, &results, &odd);
}
