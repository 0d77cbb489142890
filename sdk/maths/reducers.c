#include <ptxrt/sdk/flow.h>
#include <ptxrt/sdk/fold.h>
#include <ptxrt/sdk/maths.h>

static ptx_state lift_by_fold(const ptx_batch *batch, const ptx_reducer *self)
{
    return (ptx_state){1, {ptx_tile_fold(&batch->values, self->fold)}};
}

ptx_reducer ptx_reducer_of(ptx_fold_fn *fold, double padding)
{
    return (ptx_reducer){.lift = lift_by_fold, .fold = fold, .padding = padding};
}

/* The bits of an offset choose the way down a tree, at one selection an element. */
static ptx_value pick(const ptx_batch *batch, int first, int last, ptx_value offset)
{
    if (first == last)
        return batch->values.at[first];
    uint32_t bit = 1U << (31 - __builtin_clz(batch->offsets[first] ^ batch->offsets[last]));
    int middle = first;

    while (!(batch->offsets[middle] & bit))
        middle++;
    return ptx_select(ptx_eq(ptx_and(offset, bit), 0), pick(batch, first, middle - 1, offset),
                      pick(batch, middle, last, offset));
}

static ptx_state lift_one_column(const ptx_batch *batch, const ptx_reducer *self)
{
    ptx_value gap = ptx_sub(ptx_convert(self->parameters[0], PTX_U64), batch->first_column);
    ptx_value offset = ptx_convert(gap, PTX_U32);
    int last = batch->values.count - 1;
    uint32_t bits = 0;

    for (int i = 0; i <= last; i++)
        bits |= (uint32_t)batch->offsets[i];
    ptx_value is_here =
        ptx_le(ptx_sub(gap, batch->offsets[0]), batch->offsets[last] - batch->offsets[0]);
    is_here = ptx_and(is_here, ptx_eq(ptx_and(offset, ~bits), 0));
    return (ptx_state){1, {ptx_select(is_here, pick(batch, 0, last, offset), 0)}};
}

ptx_reducer ptx_gather_reducer(ptx_value column)
{
    return (ptx_reducer){.lift = lift_one_column, .fold = ptx_plus, .parameters = {column}};
}

/* ---- Sums of exponentials ---- */

ptx_value ptx_exp_term(const ptx_reducer *reducer, ptx_value x, ptx_value top)
{
    return ptx_exp2(
        ptx_mul(ptx_mul(ptx_sub(x, top), reducer->parameters[0]), reducer->parameters[1]));
}

static ptx_state lift_exponentials(const ptx_batch *batch, const ptx_reducer *self)
{
    ptx_tile terms = batch->values;
    ptx_value top = ptx_tile_fold(&terms, self->fold);

    top = self->fold(top, ptx_constant(top.writer, top.type, ptx_lowest(top.type)));
    for (int i = 0; i < terms.count; i++)
        terms.at[i] = ptx_exp_term(self, terms.at[i], top);
    return (ptx_state){2, {top, ptx_tile_fold(&terms, ptx_plus)}};
}

/* Only the side with the lower top needs rescaling, so one exponential serves. */
static ptx_state merge_exponentials(ptx_state a, ptx_state b, const void *context)
{
    const ptx_reducer *self = context;
    ptx_value a_leads = ptx_gt(a.at[PTX_TOP], b.at[PTX_TOP]);
    ptx_value top = self->fold(a.at[PTX_TOP], b.at[PTX_TOP]);
    ptx_value shrink = ptx_exp_term(self, ptx_min(a.at[PTX_TOP], b.at[PTX_TOP]), top);
    ptx_value leading = ptx_select(a_leads, a.at[PTX_SUM], b.at[PTX_SUM]);
    ptx_value trailing = ptx_select(a_leads, b.at[PTX_SUM], a.at[PTX_SUM]);

    return (ptx_state){2, {top, ptx_fma(trailing, shrink, leading)}};
}

/* Agreeing on the top first leaves one exponential. */
static ptx_state merge_exponential_lanes(const ptx_team *team, ptx_state state,
                                         const ptx_reducer *self)
{
    ptx_value top = ptx_lanes_fold(team, state.at[PTX_TOP], self->fold);
    ptx_value sum = ptx_mul(state.at[PTX_SUM], ptx_exp_term(self, state.at[PTX_TOP], top));

    return (ptx_state){2, {top, ptx_lanes_fold(team, sum, ptx_plus)}};
}

ptx_reducer ptx_exp_sum_reducer(ptx_value boost, ptx_value rate, ptx_fold_fn *top)
{
    return (ptx_reducer){lift_exponentials, merge_exponentials, merge_exponential_lanes, top,
                         -INFINITY,         {boost, rate}};
}

/* ---- Sums at several scales ---- */

enum { PLAIN, SHRUNK, GROWN };
enum { FUSED_CHAIN = 8 };

/* Short chains of fused steps, side by side for neighbours, then a tree. */
static ptx_value sum_of_products(const ptx_tile *values, double factor, bool squares)
{
    ptx_tile sums = {0};

    for (int i = 0; i < values->count; i++) {
        int chain = i / (2 * FUSED_CHAIN) * 2 + i % 2;
        ptx_value *sum = &sums.at[chain], a = values->at[i];
        ptx_value b = squares ? a = ptx_mul(a, factor) : ptx_constant(a.writer, a.type, factor);
        *sum = sum->type ? ptx_fma(a, b, *sum) : ptx_mul(a, b);
        sums.count = chain < sums.count ? sums.count : chain + 1;
    }
    return ptx_tile_fold(&sums, ptx_plus);
}

ptx_value ptx_sum_of_squares(const ptx_tile *values, double factor)
{
    return sum_of_products(values, factor, true);
}

/* The least subnormal's grown square stays normal when shared among 2^30 elements. */
static double range_factor(ptx_type type)
{
    return type == PTX_F64 ? 0x1p600 : 0x1p101;
}

/* Above this, all that underflow can have lost is below one rounding. */
static double least_plain(ptx_type type)
{
    return type == PTX_F64 ? 0x1p-900 : 0x1p-94;
}

/* A plain sum that is in range gives the shrunk one, and shows that the grown one is not needed. */
static ptx_state lift_squares(const ptx_batch *batch, const ptx_reducer *self)
{
    ptx_value plain = ptx_sum_of_squares(&batch->values, 1),
              is_in_range = ptx_ge(plain, least_plain(plain.type));
    double factor = range_factor(plain.type);
    ptx_state state = {3, {plain, ptx_variable(ptx_mul(ptx_mul(plain, 1 / factor), 1 / factor))}};

    (void)self;
    state.at[GROWN] = ptx_variable(plain);
    PTX_UNLESS (ptx_and(is_in_range, ptx_lt(plain, INFINITY))) {
        ptx_set(state.at[SHRUNK], ptx_sum_of_squares(&batch->values, 1 / factor));
        ptx_set(state.at[GROWN], ptx_sum_of_squares(&batch->values, factor));
    }
    return state;
}

static ptx_state add_states(ptx_state a, ptx_state b, const void *self)
{
    (void)self;
    for (int i = 0; i < a.count; i++)
        a.at[i] = ptx_add(a.at[i], b.at[i]);
    return a;
}

/* With a merge, it gets large batches, and so few branches. */
ptx_reducer ptx_squares_reducer(void)
{
    return (ptx_reducer){.lift = lift_squares, .merge = add_states};
}

ptx_value ptx_squares_sum(ptx_state state, ptx_value *factor)
{
    ptx_value plain = state.at[PLAIN];
    double range = range_factor(plain.type);
    ptx_value is_small = ptx_lt(plain, least_plain(plain.type));
    ptx_value is_large = ptx_eq(plain, INFINITY);
    ptx_value sum = ptx_select(is_small, state.at[GROWN], plain);

    *factor = ptx_select(is_small, range, ptx_constant(plain.writer, plain.type, 1));
    *factor = ptx_select(is_large, 1 / range, *factor);
    return ptx_select(is_large, state.at[SHRUNK], sum);
}

static double mean_factor(ptx_type type)
{
    return type == PTX_F64 ? 0x1p600 : 0x1p90;
}

static ptx_state lift_mean(const ptx_batch *batch, const ptx_reducer *self)
{
    ptx_value plain = ptx_tile_fold(&batch->values, self->fold);

    return (ptx_state){
        2, {plain, sum_of_products(&batch->values, 1 / mean_factor(plain.type), false)}};
}

ptx_reducer ptx_mean_reducer(void)
{
    return (ptx_reducer){lift_mean, .fold = ptx_plus, .padding = -0.0};
}

ptx_value ptx_mean_sum(ptx_state state, ptx_value *factor)
{
    ptx_value plain = state.at[PLAIN], is_finite = ptx_lt(ptx_abs(plain), INFINITY);

    *factor =
        ptx_select(is_finite, ptx_constant(plain.writer, plain.type, 1), mean_factor(plain.type));
    return ptx_select(is_finite, plain, state.at[SHRUNK]);
}

/* ---- Argmax and argmin: (value, index). Padding can tie only when every element does, and then
 * index 0 beats it. ---- */

static ptx_state lift_best(const ptx_batch *batch, const ptx_reducer *self)
{
    int last = batch->values.count - 1;
    ptx_value best = ptx_tile_fold(&batch->values, self->fold);
    ptx_value offset = ptx_constant(best.writer, PTX_U32, batch->offsets[last]);

    for (int i = last - 1; i >= 0; i--)
        offset = ptx_select(ptx_eq(batch->values.at[i], best), batch->offsets[i], offset);
    offset = ptx_variable(offset);
    PTX_IF (ptx_is_nan(best))
        for (int i = last - 1; i >= 0; i--)
            ptx_set(offset, ptx_select(ptx_is_nan(batch->values.at[i]), batch->offsets[i], offset));
    return (ptx_state){2, {best, ptx_add(batch->first_column, ptx_convert(offset, PTX_U64))}};
}

/* The best of several values is NaN if any is. */
static ptx_value index_if_best(ptx_state state, ptx_value best)
{
    ptx_value is_best = ptx_or(ptx_eq(state.at[PTX_BEST], best), ptx_is_nan(state.at[PTX_BEST]));

    return ptx_select(is_best, state.at[PTX_BEST_COLUMN], INT64_MAX);
}

static ptx_state merge_best(ptx_state a, ptx_state b, const void *context)
{
    const ptx_reducer *self = context;
    ptx_value best = self->fold(a.at[PTX_BEST], b.at[PTX_BEST]), first = index_if_best(a, best);

    return (ptx_state){2, {best, ptx_min(first, index_if_best(b, best))}};
}

static ptx_state merge_best_lanes(const ptx_team *team, ptx_state state, const ptx_reducer *self)
{
    ptx_value best = ptx_lanes_fold(team, state.at[PTX_BEST], self->fold);

    return (ptx_state){2, {best, ptx_lanes_fold(team, index_if_best(state, best), ptx_smaller)}};
}

ptx_reducer ptx_best_reducer(ptx_fold_fn *better, double padding)
{
    return (ptx_reducer){lift_best, merge_best, merge_best_lanes, better, .padding = padding};
}
