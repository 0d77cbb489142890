#include "ops.h"

/* ---- Sum, max, min and l1norm: one value, one fold ---- */

static ptx_state lift_by_fold(const batch *elements, const reduction_op *op)
{
    return (ptx_state){1, {ptx_tile_fold(&elements->values, op->fold)}};
}

static ptx_state lift_sizes(const batch *elements, const reduction_op *op)
{
    ptx_tile sizes = elements->values;

    for (int i = 0; i < sizes.count; i++)
        sizes.at[i] = ptx_abs(sizes.at[i]);
    return (ptx_state){1, {ptx_tile_fold(&sizes, op->fold)}};
}

static ptx_state merge_by_fold(ptx_state a, ptx_state b, const void *context)
{
    const reduction_op *op = context;

    for (int i = 0; i < a.count; i++)
        a.at[i] = op->fold(a.at[i], b.at[i]);
    return a;
}

static ptx_value finish_as_is(ptx_state state, ptx_value divisor)
{
    (void)divisor;
    return state.at[0];
}

/* ---- Mean and l2norm: sums at several scales, of which the finish takes one that is in range.
 * That costs fewer instructions than sorting the elements by size would. ---- */

enum { PLAIN, SHRUNK, GROWN };
enum { FUSED_CHAIN = 8 };

static double range_factor(ptx_type type)
{
    return type == PTX_F64 ? 0x1p600 : 0x1p90;
}

/* Short chains of fused steps, then a tree. */
static ptx_value sum_of_products(const ptx_tile *a, const ptx_tile *b)
{
    ptx_tile sums = {0};

    for (int i = 0; i < a->count; i++) {
        ptx_value *sum = &sums.at[i / FUSED_CHAIN];
        *sum = i % FUSED_CHAIN ? ptx_fma(a->at[i], b->at[i], *sum) : ptx_mul(a->at[i], b->at[i]);
        sums.count = i / FUSED_CHAIN + 1;
    }
    return ptx_tile_fold(&sums, ptx_plus);
}

ptx_value sum_of_squares(const ptx_tile *values, double factor)
{
    ptx_tile scaled = *values;

    for (int i = 0; i < scaled.count; i++)
        scaled.at[i] = ptx_mul(scaled.at[i], factor);
    return sum_of_products(&scaled, &scaled);
}

static ptx_state lift_mean(const batch *elements, const reduction_op *op)
{
    ptx_state state = lift_by_fold(elements, op);
    ptx_type type = state.at[PLAIN].type;
    ptx_tile factors = {.count = elements->values.count};

    for (int i = 0; i < factors.count; i++)
        factors.at[i] = ptx_constant(state.at[PLAIN].writer, type, 1 / range_factor(type));
    state.at[state.count++] = sum_of_products(&elements->values, &factors);
    return state;
}

static ptx_value finish_mean(ptx_state state, ptx_value divisor)
{
    ptx_value is_finite = ptx_lt(ptx_abs(state.at[PLAIN]), INFINITY);
    ptx_value mean = ptx_div(ptx_select(is_finite, state.at[PLAIN], state.at[SHRUNK]), divisor);

    return ptx_select(is_finite, mean, ptx_mul(mean, range_factor(mean.type)));
}

static ptx_state lift_squares(const batch *elements, const reduction_op *op)
{
    double factor = range_factor(elements->values.at[0].type);
    ptx_state state = {.count = op->values};

    state.at[PLAIN] = sum_of_squares(&elements->values, 1);
    state.at[SHRUNK] = sum_of_squares(&elements->values, 1 / factor);
    state.at[GROWN] = sum_of_squares(&elements->values, factor);
    return state;
}

static ptx_value finish_l2norm(ptx_state state, ptx_value divisor)
{
    ptx_value plain = state.at[PLAIN];
    double factor = range_factor(plain.type);
    /* Above this, all that underflow can have lost is below one rounding. */
    ptx_value is_small = ptx_lt(plain, plain.type == PTX_F64 ? 0x1p-900 : 0x1p-80);
    ptx_value is_large = ptx_eq(plain, INFINITY);
    ptx_value sum = ptx_select(is_small, state.at[GROWN], plain);
    ptx_value undo = ptx_select(is_small, 1 / factor, ptx_constant(plain.writer, plain.type, 1));

    (void)divisor;
    sum = ptx_select(is_large, state.at[SHRUNK], sum);
    undo = ptx_select(is_large, factor, undo);
    return ptx_mul(ptx_sqrt(sum), undo);
}

/* ---- Logsumexp: softmax's (top, sum). The top keeps a NaN, to tell one from +inf. ---- */

static ptx_value rate_of_e(ptx_value like)
{
    return ptx_constant(like.writer, like.type, PTX_LOG2_E);
}

static ptx_state lift_exponentials(const batch *elements, const reduction_op *op)
{
    ptx_tile terms = elements->values;
    ptx_value top = ptx_tile_fold(&terms, op->fold);

    top = op->fold(top, ptx_exp_sum_empty(top.writer, top.type).at[PTX_TOP]);
    for (int i = 0; i < terms.count; i++)
        terms.at[i] = ptx_exp_below(terms.at[i], top, rate_of_e(top));
    return (ptx_state){2, {top, ptx_tile_fold(&terms, ptx_plus)}};
}

static ptx_state merge_exponentials(ptx_state a, ptx_state b, const void *context)
{
    const reduction_op *op = context;
    ptx_value rate = rate_of_e(a.at[PTX_TOP]);
    ptx_merger merger = ptx_exp_sum_merger(&rate);
    ptx_state merged = merger.merge(a, b, merger.context);

    merged.at[PTX_TOP] = op->fold(a.at[PTX_TOP], b.at[PTX_TOP]);
    return merged;
}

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

/* Whether `a` wins against a later element. */
static ptx_value holds_against(ptx_value a, ptx_value later, const reduction_op *op)
{
    ptx_value is_as_good = op->padding < 0 ? ptx_ge(a, later) : ptx_le(a, later);

    return ptx_or(is_as_good, ptx_is_nan(a));
}

static ptx_state pick(ptx_value takes_a, ptx_state a, ptx_state b)
{
    for (int i = 0; i < a.count; i++)
        a.at[i] = ptx_select(takes_a, a.at[i], b.at[i]);
    return a;
}

static ptx_state lift_best(const batch *elements, const reduction_op *op)
{
    ptx_writer *w = elements->first_index.writer;
    ptx_state best = {0};

    for (int i = 0; i < elements->values.count; i++) {
        ptx_value value = elements->values.at[i];
        ptx_state next = {2, {value, ptx_constant(w, PTX_U32, elements->offsets[i])}};
        best = i ? pick(holds_against(best.at[BEST], value, op), best, next) : next;
    }
    ptx_value offset = ptx_convert(ptx_mul(best.at[INDEX], elements->index_step), PTX_U64);
    best.at[INDEX] = ptx_add(elements->first_index, offset);
    return best;
}

static ptx_state merge_best(ptx_state a, ptx_state b, const void *op)
{
    ptx_value a_holds = holds_against(a.at[BEST], b.at[BEST], op);
    ptx_value b_yields = ptx_not(holds_against(b.at[BEST], a.at[BEST], op));
    ptx_value a_is_first = ptx_lt(a.at[INDEX], b.at[INDEX]);

    return pick(ptx_and(a_holds, ptx_or(b_yields, a_is_first)), a, b);
}

static ptx_value finish_index(ptx_state state, ptx_value divisor)
{
    (void)divisor;
    return state.at[INDEX];
}

/* A sum's padding is -0, since -0 + 0 is +0. */
const reduction_op reduction_ops[OP_COUNT] = {
    [OP_SUM] = {"reduce_sum", lift_by_fold, merge_by_fold, finish_as_is, ptx_plus, .padding = -0.0,
                .of_nothing = 0, .values = 1},
    [OP_MAX] = {"reduce_max", lift_by_fold, merge_by_fold, finish_as_is, ptx_larger_or_nan,
                .padding = -INFINITY, .of_nothing = -INFINITY, .values = 1},
    [OP_MIN] = {"reduce_min", lift_by_fold, merge_by_fold, finish_as_is, ptx_smaller_or_nan,
                .padding = INFINITY, .of_nothing = INFINITY, .values = 1},
    [OP_PROD] = {"reduce_prod", product_lift, product_merge, product_finish, .padding = 1,
                 .of_nothing = 1, .values = 2, .has_integer = true},
    [OP_MEAN] = {"reduce_mean", lift_mean, merge_by_fold, finish_mean, ptx_plus, .padding = -0.0,
                 .of_nothing = NAN, .values = 2},
    [OP_L1NORM] = {"reduce_l1norm", lift_sizes, merge_by_fold, finish_as_is, ptx_plus, .padding = 0,
                   .of_nothing = 0, .values = 1},
    [OP_L2NORM] = {"reduce_l2norm", lift_squares, merge_by_fold, finish_l2norm, ptx_plus,
                   .padding = 0, .of_nothing = 0, .values = 3},
    [OP_LOGSUMEXP] = {"reduce_logsumexp", lift_exponentials, merge_exponentials, finish_logsumexp,
                      ptx_larger_or_nan, .padding = -INFINITY, .of_nothing = -INFINITY,
                      .values = 2},
    [OP_VAR] = {"reduce_var", variance_lift, variance_merge, variance_finish, .padding = 0,
                .of_nothing = NAN, .values = 4},
    [OP_ARGMAX] = {"reduce_argmax", lift_best, merge_best, finish_index, .padding = -INFINITY,
                   .values = 2, .has_integer = true, .gives_index = true},
    [OP_ARGMIN] = {"reduce_argmin", lift_best, merge_best, finish_index, .padding = INFINITY,
                   .values = 2, .has_integer = true, .gives_index = true},
};
