/* A variance as the state (count, mean, rest of the mean, mean squared deviation), merged pairwise.
 * The mean is the unrounded sum of its two parts, so the gap between two means is accurate however
 * large they are. No sample serves as everyone's origin, so an outlier does no harm either. */
#include "ops.h"

enum { COUNT, MEAN, MEAN_REST, SPREAD };

static ptx_value share_of_one(ptx_value count)
{
    return ptx_reciprocal(ptx_max(count, 1));
}

/* Neighbours that came in one load are real together, and are counted together. */
static ptx_value count_real(const batch *elements, ptx_value zero)
{
    ptx_value count = zero;

    for (int i = 0; i < elements->values.count; i++)
        if (i + 1 == elements->values.count ||
            !ptx_same(elements->is_real[i], elements->is_real[i + 1]))
            count = ptx_select(elements->is_real[i], i + 1, count);
    return count;
}

/* Deviations from one of the batch's own elements cancel by at most the batch's size. */
ptx_state variance_lift(const batch *elements, const reduction_op *op)
{
    ptx_tile deviations = elements->values;
    ptx_value origin = deviations.at[0];
    ptx_value count = count_real(elements, ptx_constant(origin.writer, origin.type, 0));
    ptx_value share = share_of_one(count);

    (void)op;
    for (int i = 0; i < deviations.count; i++)
        deviations.at[i] = ptx_select(elements->is_real[i], ptx_sub(deviations.at[i], origin), 0);
    ptx_value rest = ptx_mul(ptx_tile_fold(&deviations, ptx_plus), share);
    ptx_value mean_square = ptx_mul(sum_of_squares(&deviations, 1), share);
    return (ptx_state){4, {count, origin, rest, ptx_fma(ptx_neg(rest), rest, mean_square)}};
}

ptx_state variance_merge(ptx_state a, ptx_state b, const void *op)
{
    ptx_value count = ptx_add(a.at[COUNT], b.at[COUNT]);
    ptx_value share = share_of_one(count);
    ptx_value a_share = ptx_mul(a.at[COUNT], share);
    ptx_value b_share = ptx_mul(b.at[COUNT], share);
    ptx_value gap = ptx_sub(b.at[MEAN], a.at[MEAN]);

    (void)op;
    gap = ptx_add(gap, ptx_sub(b.at[MEAN_REST], a.at[MEAN_REST]));
    ptx_value from_a = ptx_mul(gap, b_share);
    ptx_value from_b = ptx_neg(ptx_mul(gap, a_share));
    ptx_value spread = ptx_fma(b.at[SPREAD], b_share, ptx_mul(a.at[SPREAD], a_share));
    spread = ptx_fma(ptx_neg(from_a), from_b, spread);

    /* The heavier side's mean has the shorter way to go, and so the smaller rounding. */
    ptx_value a_leads = ptx_ge(a.at[COUNT], b.at[COUNT]);
    ptx_value start = ptx_select(a_leads, a.at[MEAN], b.at[MEAN]);
    ptx_value rest = ptx_select(a_leads, a.at[MEAN_REST], b.at[MEAN_REST]);
    rest = ptx_add(rest, ptx_select(a_leads, from_a, from_b));
    ptx_value mean = ptx_add(start, rest);
    return (ptx_state){4, {count, mean, ptx_sub(rest, ptx_sub(mean, start)), spread}};
}

ptx_value variance_finish(ptx_state state, ptx_value divisor)
{
    return ptx_div(state.at[SPREAD], divisor);
}
