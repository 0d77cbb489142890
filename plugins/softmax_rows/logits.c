#include "logits.h"

#include <float.h>

/* From here to its inverse, a scale can wait until the maximum has been subtracted. */
#define LEAST_PLAIN_SCALE 0x1p-100
/* An error of 2^-23 of such a softcap is well within the bound of any result. */
#define MOST_USUAL_SOFTCAP 64
#define LEAST_USUAL_SOFTCAP 0x1p-20

void logits_prepare(double scale, const ptxrt_attribute *softcap, bool is_added_to, ptx_job *job,
                    logits_arguments *arguments)
{
    job->options[LOGITS_HAS_ODD_SCALE] =
        !(scale >= LEAST_PLAIN_SCALE && scale <= (is_added_to ? 1 : 1 / LEAST_PLAIN_SCALE));
    *arguments =
        (logits_arguments){.scale = ptx_real_of(scale), .rate = ptx_real_of(scale * PTX_LOG2_E)};
    if (!softcap->present)
        return;
    job->options[LOGITS_IS_CAPPED] = true;
    job->options[LOGITS_HAS_USUAL_CAP] =
        softcap->real >= LEAST_USUAL_SOFTCAP && softcap->real <= MOST_USUAL_SOFTCAP;
    arguments->rate = ptx_real_of(-2 * PTX_LOG2_E * scale / softcap->real);
    arguments->softcap = ptx_real_of(softcap->real);
    arguments->inverse_softcap = ptx_real_of(1 / softcap->real);
}

static ptx_value is_ordinary(ptx_value x)
{
    ptx_value is_finite = ptx_lt(ptx_abs(x), INFINITY);

    return ptx_and(ptx_ne(x, 0), is_finite);
}

/* An f64 scale in the type. If its factors were ordinary, it neither passes `most` nor becomes 0,
 * either of which would make a NaN of some score. */
static ptx_value narrow(ptx_value scale, ptx_value was_ordinary, ptx_type type, double most)
{
    ptx_value size = ptx_max(ptx_abs(scale), type == PTX_F64 ? DBL_TRUE_MIN : FLT_TRUE_MIN);

    return ptx_convert(ptx_select(was_ordinary, ptx_copy_sign(scale, ptx_min(size, most)), scale),
                       type);
}

static ptx_value clamp_size(ptx_value size, ptx_type type)
{
    double most = type == PTX_F64 ? 0x1p1020 : 0x1p126;

    return ptx_min(ptx_max(size, 1 / most), most);
}

/* Sets the factor, from an f64, and gives its rate. */
static ptx_value set_factor(logit *l, ptx_value factor)
{
    l->factor = ptx_convert(factor, l->score.type);
    return ptx_convert(ptx_mul(factor, PTX_LOG2_E), l->score.type);
}

/* Moves an exact part of the scale into the score: its sign, and a half if it is small, so that a
 * difference of scores overflows only where that of the logits does. Zero and NaN move whole. */
static ptx_value tame_scale(logit *l, ptx_value scale)
{
    ptx_type type = l->score.type;
    ptx_value one = ptx_constant(scale.writer, PTX_F64, 1), size = ptx_abs(scale);
    ptx_value is_small = ptx_lt(size, 1), is_plain = is_ordinary(scale);
    ptx_value part = ptx_copy_sign(scale, ptx_select(is_small, 0.5, one));

    l->score = ptx_mul(l->score, ptx_convert(ptx_select(is_plain, part, scale), type));
    size = ptx_select(is_plain, ptx_select(is_small, ptx_add(size, size), size), 1);
    l->exact = size;

    ptx_value is_tiny = ptx_lt(size, LEAST_PLAIN_SCALE),
              is_huge = ptx_gt(size, 1 / LEAST_PLAIN_SCALE);
    ptx_value undo =
        ptx_select(is_huge, LEAST_PLAIN_SCALE, ptx_select(is_tiny, 1 / LEAST_PLAIN_SCALE, one));
    l->boost = ptx_select(is_huge, 1 / LEAST_PLAIN_SCALE,
                          ptx_select(is_tiny, LEAST_PLAIN_SCALE, l->boost));
    return set_factor(l, clamp_size(ptx_mul(size, undo), type));
}

/* tanh(z) = (1 - e^-2z) / (1 + e^-2z). Near 0 that is good only in absolute terms, which is all
 * that a logit needs, and it takes under half the instructions. The score becomes a logarithm to
 * base 2, so its power needs no rate. */
static void cap_usually(ptx_writer *w, ptx_element *e, logit *l)
{
    ptx_value softcap = ptx_real_at(w, PTX_F64, offsetof(logits_arguments, softcap));
    ptx_value bound = ptx_convert(ptx_mul(softcap, PTX_LOG2_E), l->score.type);
    ptx_value rate = ptx_real_arg(w, e, logits_arguments, rate);
    ptx_value decay = ptx_exp2(ptx_mul(ptx_abs(l->score), rate));
    ptx_value size = ptx_fma(decay, ptx_neg(bound), bound);

    size = ptx_mul(size, ptx_reciprocal(ptx_add(decay, 1)));
    ptx_value is_masked = ptx_eq(l->score, -INFINITY);
    l->score = ptx_select(is_masked, -INFINITY, ptx_copy_sign(l->score, size));
    l->factor = ptx_constant(w, l->score.type, PTX_LN_2);
    l->exact = ptx_constant(w, PTX_F64, PTX_LN_2);
}

/* A score that is -inf once scaled stays so, but one that only overflows is capped. An odd scale
 * may pass the type's range, so it goes in as two factors. */
static ptx_value cap(ptx_writer *w, ptx_element *e, ptx_value score, ptx_value exact, bool is_odd)
{
    ptx_value masked = ptx_constant(w, score.type, -INFINITY), boosted = score;
    ptx_value scale = ptx_real_arg(w, e, logits_arguments, scale);
    ptx_value bound = ptx_real_arg(w, e, logits_arguments, softcap);
    ptx_value inverse = ptx_real_arg(w, e, logits_arguments, inverse_softcap);

    if (is_odd) {
        ptx_value is_huge = ptx_gt(ptx_abs(exact), 1 / LEAST_PLAIN_SCALE);
        ptx_value rest = ptx_select(is_huge, ptx_mul(exact, LEAST_PLAIN_SCALE), exact);
        scale = narrow(rest, is_ordinary(exact), score.type, -ptx_lowest(score.type));
        boosted = ptx_mul(
            score, ptx_select(is_huge, 1 / LEAST_PLAIN_SCALE, ptx_constant(w, score.type, 1)));
        masked = ptx_mul(masked, scale);
    }
    ptx_value is_masked = ptx_eq(score, masked);
    return ptx_select(is_masked, -INFINITY,
                      ptx_bounded_tanh(ptx_mul(boosted, scale), bound, inverse));
}

/* A power of two of a large scale stays outside the sum, which then cannot overflow. */
static ptx_value add_mask(logit *l, ptx_value scale, ptx_value mask)
{
    l->exact = clamp_size(ptx_max(ptx_mul(ptx_power_below(scale), 2), 1), mask.type);
    ptx_value inverse = ptx_inverse_power(l->exact);
    mask = ptx_mul(mask, ptx_convert(inverse, mask.type));
    ptx_value rest = ptx_mul(scale, inverse);
    /* Past this limit, only sums that overflow anyway can differ. */
    l->score = ptx_fma(l->score, narrow(rest, is_ordinary(scale), mask.type, 0x1p64), mask);
    return set_factor(l, l->exact);
}

/* In f64, which only an f64 row_scale or an odd scale can take out of its range. */
static ptx_value times_row_scale(ptx_element *e, const uint8_t *options, ptx_value scale,
                                 int row_scale)
{
    ptx_value own = ptx_convert(ptx_read_exact(e, row_scale), PTX_F64),
              product = ptx_mul(scale, own);

    if (!options[LOGITS_HAS_ODD_SCALE] && ptxrt_dtype_bytes(ptx_dtype_of(e, row_scale)) < 8)
        return product;
    ptx_value was_ordinary = is_ordinary(own);
    return narrow(product, ptx_and(ptx_ne(scale, 0), was_ordinary), PTX_F64, DBL_MAX);
}

logit logit_read(ptx_writer *w, ptx_element *e, const uint8_t *options, int mask, int row_scale)
{
    ptx_type type = ptx_float_type(e);
    bool is_odd = options[LOGITS_HAS_ODD_SCALE] || ptx_is_given(e, row_scale),
         is_capped = options[LOGITS_IS_CAPPED];
    bool has_mask = ptx_is_given(e, mask), adds = has_mask && ptx_dtype_of(e, mask) != PTXRT_BOOL;
    ptx_value one = ptx_constant(w, type, 1), rate = ptx_constant(w, type, PTX_LOG2_E);
    ptx_value scale = ptx_real_arg(w, e, logits_arguments, scale);
    ptx_value exact = ptx_real_at(w, PTX_F64, offsetof(logits_arguments, scale));
    logit l = {.boost = one, .factor = one, .exact = ptx_constant(w, PTX_F64, 1)};

    l.score = is_odd || is_capped || has_mask ? ptx_read(e, 0) : ptx_read_or(e, 0, -INFINITY);
    if (ptx_is_given(e, row_scale))
        exact = times_row_scale(e, options, exact, row_scale);
    if (options[LOGITS_HAS_USUAL_CAP] && !is_odd) {
        cap_usually(w, e, &l);
        rate = adds ? rate : one;
    } else if (is_capped) {
        l.score = cap(w, e, l.score, exact, is_odd);
    }
    if (adds && is_odd && !is_capped) {
        rate = add_mask(&l, exact, ptx_read(e, mask));
    } else if (adds) {
        l.score = ptx_fma(l.score, is_capped ? l.factor : scale, ptx_read(e, mask));
        l.factor = one;
        l.exact = ptx_constant(w, PTX_F64, 1);
    } else if (!is_capped && is_odd) {
        rate = tame_scale(&l, exact);
    } else if (!is_capped) {
        l.factor = scale;
        l.exact = exact;
        rate = ptx_real_arg(w, e, logits_arguments, rate);
    }
    if (has_mask && !adds)
        l.score = ptx_select(ptx_read(e, mask), l.score, -INFINITY);
    l.score = ptx_hide(e, l.score, -INFINITY);
    l.exp_sum = ptx_exp_sum_reducer(l.boost, rate, ptx_larger);
    return l;
}

ptx_value logit_below(const logit *l, ptx_value score, ptx_value top, ptx_value shift)
{
    ptx_value half = ptx_mul(ptx_fma(score, 0.5, ptx_mul(top, -0.5)), l->boost);

    return ptx_fma(half, ptx_add(l->factor, l->factor), shift);
}
