#include "ops.h"

static ptx_state lift_sizes(const ptx_batch *batch, const ptx_reducer *self)
{
    ptx_tile sizes = batch->values;

    for (int i = 0; i < sizes.count; i++)
        sizes.at[i] = ptx_abs(sizes.at[i]);
    return (ptx_state){1, {ptx_tile_fold(&sizes, self->fold)}};
}

static ptx_value finish_as_is(ptx_state state, ptx_value divisor)
{
    (void)divisor;
    return state.at[0];
}

/* The padding is -0, which only a sum of nothing must not keep. */
static ptx_value finish_sum(ptx_state state, ptx_value divisor)
{
    return ptx_select(ptx_eq(divisor, 0), 0, state.at[0]);
}

/* ---- Mean: sums at two scales, of which the finish takes one that is in range ---- */

enum { PLAIN, SHRUNK };

static double range_factor(ptx_type type)
{
    return type == PTX_F64 ? 0x1p600 : 0x1p90;
}

static ptx_state lift_mean(const ptx_batch *batch, const ptx_reducer *self)
{
    ptx_value plain = ptx_tile_fold(&batch->values, self->fold);

    return (ptx_state){2, {plain, ptx_scaled_sum(&batch->values, 1 / range_factor(plain.type))}};
}

static ptx_value finish_mean(ptx_state state, ptx_value divisor)
{
    ptx_value is_finite = ptx_lt(ptx_abs(state.at[PLAIN]), INFINITY);
    ptx_value mean = ptx_div(ptx_select(is_finite, state.at[PLAIN], state.at[SHRUNK]), divisor);

    return ptx_select(is_finite, mean, ptx_mul(mean, range_factor(mean.type)));
}

static ptx_value finish_l2norm(ptx_state state, ptx_value divisor)
{
    ptx_value factor, root = ptx_sqrt(ptx_squares_sum(state, &factor));

    (void)divisor;
    return ptx_mul(root, ptx_inverse_power(factor));
}

/* The top keeps a NaN, to tell one from +inf. */
static ptx_value finish_logsumexp(ptx_state state, ptx_value divisor)
{
    ptx_value top = state.at[PTX_TOP];
    ptx_value result = ptx_add(ptx_log(state.at[PTX_SUM]), top);

    (void)divisor;
    return ptx_select(ptx_lt(top, INFINITY), result, top);
}

/* ---- Argmax and argmin: (value, index). Padding can tie only when every element does, and then
 * index 0 beats it. ---- */

enum { BEST, INDEX };

/* The best of several values is NaN if any is. */
static ptx_value is_best(ptx_value value, ptx_value best)
{
    ptx_value is_equal = ptx_eq(value, best);

    return ptx_or(is_equal, ptx_is_nan(value));
}

static ptx_state lift_best(const ptx_batch *batch, const ptx_reducer *self)
{
    int last = batch->values.count - 1;
    ptx_value best = ptx_tile_fold(&batch->values, self->fold);
    ptx_value offset = ptx_constant(best.writer, PTX_U32, batch->offsets[last]);

    for (int i = last - 1; i >= 0; i--)
        offset = ptx_select(is_best(batch->values.at[i], best), batch->offsets[i], offset);
    return (ptx_state){2, {best, ptx_add(batch->first_column, ptx_convert(offset, PTX_U64))}};
}

static ptx_value index_if_best(ptx_state state, ptx_value best)
{
    return ptx_select(is_best(state.at[BEST], best), state.at[INDEX], INT64_MAX);
}

static ptx_state merge_best(ptx_state a, ptx_state b, const void *context)
{
    const ptx_reducer *self = context;
    ptx_value best = self->fold(a.at[BEST], b.at[BEST]), first = index_if_best(a, best);

    return (ptx_state){2, {best, ptx_min(first, index_if_best(b, best))}};
}

static ptx_state merge_best_lanes(const ptx_team *team, ptx_state state, const ptx_reducer *self)
{
    ptx_value best = ptx_lanes_fold(team, state.at[BEST], self->fold);

    return (ptx_state){2, {best, ptx_lanes_fold(team, index_if_best(state, best), ptx_smaller)}};
}

static ptx_value finish_index(ptx_state state, ptx_value divisor)
{
    (void)divisor;
    return state.at[INDEX];
}

void reduce(ptx_writer *w, ptx_element *e, const uint8_t *options)
{
    ptx_value one = ptx_constant(w, ptx_float_type(e), 1),
              rate = ptx_constant(w, one.type, PTX_LOG2_E);
    const struct {
        ptx_reducer reducer;
        ptx_value (*finish)(ptx_state state, ptx_value divisor);
    } ops[OP_COUNT] =
        {
            [OP_SUM] = {ptx_reducer_of(ptx_plus, -0.0), finish_sum},
            [OP_MAX] = {ptx_reducer_of(ptx_larger_or_nan, -INFINITY), finish_as_is},
            [OP_MIN] = {ptx_reducer_of(ptx_smaller_or_nan, INFINITY), finish_as_is},
            [OP_PROD] = {product_reducer, product_finish},
            [OP_MEAN] = {{lift_mean, .fold = ptx_plus, .padding = -0.0}, finish_mean},
            [OP_L1NORM] = {{lift_sizes, .fold = ptx_plus}, finish_as_is},
            [OP_L2NORM] = {ptx_squares_reducer(), finish_l2norm},
            [OP_LOGSUMEXP] = {ptx_exp_sum_reducer(one, rate, ptx_larger_or_nan), finish_logsumexp},
            [OP_VAR] = {variance_reducer, variance_finish},
            [OP_ARGMAX] = {{lift_best, merge_best, merge_best_lanes, ptx_larger_or_nan,
                            .padding = -INFINITY},
                           finish_index},
            [OP_ARGMIN] = {{lift_best, merge_best, merge_best_lanes, ptx_smaller_or_nan,
                            .padding = INFINITY},
                           finish_index},
            [OP_LINFNORM] = {{lift_sizes, .fold = ptx_larger_or_nan}, finish_as_is},
        },
      *op = &ops[options[0]];
    ptx_term term = {.reducer = op->reducer, .value = ptx_read_or(e, X, op->reducer.padding)};

    ptx_fold(e, &term, 1);
    ptx_write(e, Y, op->finish(term.row, ptx_real_arg(w, e, reduction_arguments, divisor)));
}
