/* Probabilities are never normalised. A token's weight is an integer, which sums exactly, so each
 * pass sees the same totals in any order. */
#include "sampling.h"

#include <float.h>

/* log2(weight) = (cap(x) * prescale - top) * rate + WEIGHT_BITS */
typedef struct weighing {
    bool is_capped;
    ptx_value prescale, negated_top, rate;
    ptx_value least; /* of log2(weight), for min_p; PTX_ALWAYS for none */
} weighing;

static bool has(const variant *v, int operand)
{
    return v->settings >> operand & 1;
}

static ptx_place row_place(const ptx_scan *scan, int operand)
{
    return ptx_scan_place(scan, operand, ptx_constant(scan->w, PTX_U32, 0));
}

static ptx_value setting(const ptx_scan *scan, const variant *v, int operand, double fallback)
{
    uint32_t dtype = operand == TOP_K ? v->top_k_dtype : PTXRT_F32;

    if (!has(v, operand))
        return ptx_constant(scan->w, PTX_F32, fallback);
    return ptx_load_element(row_place(scan, operand), dtype, PTX_ALWAYS, 0);
}

static ptx_value cap(const weighing *how, ptx_value x)
{
    if (!how->is_capped)
        return x;
    ptx_value bound = ptx_real_at(x.writer, x.type, offsetof(arguments, softcap));
    ptx_value inverse = ptx_real_at(x.writer, x.type, offsetof(arguments, inverse_softcap));
    ptx_value capped = ptx_bounded_tanh(x, bound, inverse);

    return ptx_select(ptx_lt(ptx_abs(x), INFINITY), capped, x);
}

/* The prescale keeps a difference finite under a huge temperature, and the rate under a tiny one.
 * The rate stays above 0, so that -inf keeps a weight of 0. */
static weighing weighing_for(const variant *v, ptx_value largest, ptx_value temperature)
{
    ptx_type type = largest.type;
    weighing how = {.is_capped = v->is_capped};
    ptx_value top = cap(&how, ptx_max(largest, ptx_lowest(type)));
    ptx_value if_cold =
        ptx_select(ptx_lt(ptx_abs(top), 1), 0x1p40, ptx_constant(top.writer, type, 1));

    how.prescale = ptx_select(ptx_ge(temperature, 1), 0.5, if_cold);
    how.negated_top = ptx_neg(ptx_mul(top, how.prescale));
    how.rate = ptx_div(PTX_LOG2_E, ptx_mul(ptx_convert(temperature, type), how.prescale));
    how.rate = ptx_max(how.rate, type == PTX_F64 ? DBL_TRUE_MIN : FLT_TRUE_MIN);
    return how;
}

static ptx_value weigh(ptx_value x, ptx_value is_kept, const void *context)
{
    const weighing *how = context;
    ptx_value below = ptx_fma(cap(how, x), how->prescale, how->negated_top);
    ptx_value power = ptx_convert(ptx_fma(below, how->rate, WEIGHT_BITS), PTX_F32);

    /* Only a largest logit gives NaN, from inf - inf or 0 * inf, and min passes over it. */
    power = ptx_min(power, WEIGHT_BITS);
    if (how->least.writer)
        is_kept = ptx_and(ptx_ge(power, how->least), is_kept);
    return ptx_convert(ptx_exp2(ptx_select(is_kept, power, -INFINITY)), PTX_U64);
}

/* The least integer above total * fraction, for a fraction clamped to [0, 1). */
static ptx_value just_above(ptx_value total, ptx_value fraction)
{
    ptx_value fixed = ptx_convert(ptx_mul(ptx_max(fraction, 0), 0x1p64), PTX_U64);

    return ptx_add(ptx_mul_high(total, fixed), 1);
}

static void narrow(const ptx_scan *scan, const ptx_measure *measure, ptx_value need)
{
    ptx_cut cut = ptx_scan_select(scan, measure, need);

    ptx_set(measure->cut.value, cut.value);
    ptx_set(measure->cut.end, cut.end);
}

static void draw(const ptx_scan *scan, const variant *v, const ptx_measure *kept, ptx_value uniform)
{
    ptx_sums sums = ptx_scan_sum(scan, kept);
    ptx_value is_found;
    ptx_value end = ptx_scan_reach(scan, kept, sums, just_above(sums.total, uniform), &is_found);
    ptx_value token = ptx_select(is_found, ptx_sub(end, 1), 0);
    ptx_value is_first = ptx_eq(ptx_or(scan->block, scan->team.rank), 0);
    ptx_value writes = ptx_and(ptx_eq(sums.total, 0), is_first);

    writes = ptx_or(ptx_and(ptx_eq(scan->warp.rank, 0), is_found), writes);
    ptx_store_element(row_place(scan, TOKEN), v->index_dtype, token, ptx_and(writes, scan->exists));
}

void write_sample(ptx_scan *scan, const variant *v)
{
    ptx_writer *w = scan->w;
    ptx_value uniform = setting(scan, v, UNIFORM, 0),
              temperature = setting(scan, v, TEMPERATURE, 1);
    ptx_value top_k = setting(scan, v, TOP_K, 0), top_p = setting(scan, v, TOP_P, 1);
    ptx_value min_p = setting(scan, v, MIN_P, 0);

    ptx_scan_hold(scan);
    ptx_comment(w, "With no temperature above 0, keep only the largest, and draw the first");
    ptx_value is_random = ptx_gt(temperature, 0);
    weighing how = weighing_for(v, scan->largest, temperature);
    ptx_measure kept = {.weigh = weigh, .context = &how, .cut.end = ptx_variable(scan->length)};
    kept.cut.value = ptx_variable(ptx_select(is_random, -INFINITY, scan->largest));

    if (has(v, TOP_K)) {
        ptx_comment(w, "Keep the first top_k");
        ptx_value k = ptx_select(is_random, ptx_convert(top_k, PTX_S64), 0);
        ptx_value drops = ptx_lt(k, ptx_convert(scan->length, PTX_S64));
        PTX_IF (ptx_and(ptx_gt(k, 0), drops))
            narrow(scan, &(ptx_measure){.cut = kept.cut}, ptx_convert(k, PTX_U32));
    }
    if (has(v, TOP_P)) {
        ptx_comment(w, "Keep the fewest that hold top_p");
        PTX_IF (ptx_and(ptx_lt(top_p, 1), is_random))
            narrow(scan, &kept, just_above(ptx_sub(ptx_scan_sum(scan, &kept).total, 1), top_p));
    }
    ptx_comment(w, "Draw among those not under min_p");
    if (has(v, MIN_P)) {
        ptx_value power = ptx_fma(ptx_log(ptx_max(min_p, 0)), PTX_LOG2_E, WEIGHT_BITS);
        how.least = ptx_min(power, WEIGHT_BITS);
    }
    draw(scan, v, &kept, ptx_select(is_random, uniform, 0));
}
