#include "ir/node.h"

#include <float.h>
#include <ptxrt/sdk/maths.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
enum { F64_FRACTION_BITS = 52, F64_BIAS = 1023 };

double ptx_lowest(ptx_type type)
{
    return type == PTX_F64 ? -DBL_MAX : -FLT_MAX;
}

/* The bits of 2^exponent. */
static ptx_value exponent_bits(ptx_value like, int exponent)
{
    if (like.type == PTX_F64)
        return ptx_constant(like.writer, PTX_U64,
                            (uint64_t)(F64_BIAS + exponent) << F64_FRACTION_BITS);
    return ptx_constant(like.writer, PTX_U32,
                        (uint32_t)(FLT_MAX_EXP - 1 + exponent) << (FLT_MANT_DIG - 1));
}

ptx_value ptx_power_below(ptx_value x)
{
    int infinite = x.type == PTX_F64 ? DBL_MAX_EXP : FLT_MAX_EXP;
    ptx_value mask = exponent_bits(x, infinite),
              field = ptx_and(ptx_reinterpret(x, mask.type), mask);

    field = ptx_min(field, exponent_bits(x, infinite - 2));
    return ptx_reinterpret(ptx_max(field, exponent_bits(x, 2 - infinite)), x.type);
}

ptx_value ptx_inverse_power(ptx_value power)
{
    ptx_value one = exponent_bits(power, 0);

    return ptx_reinterpret(ptx_sub(ptx_add(one, one), ptx_reinterpret(power, one.type)),
                           power.type);
}

ptx_value ptx_polynomial(ptx_value x, const double *coefficients, int count)
{
    ptx_value sum = ptx_constant(x.writer, x.type, coefficients[count - 1]);

    for (int i = count - 2; i >= 0; i--)
        sum = ptx_fma(x, sum, coefficients[i]);
    return sum;
}

static ptx_value power_of_two(ptx_value exponent)
{
    ptx_value high = ptx_fma(exponent, 1 << 20, F64_BIAS << 20);

    return ptx_ir_join(PTX_F64, ptx_constant(exponent.writer, PTX_U32, 0), high);
}

/* 2^n * 2^r for the nearest integer n. With |r| <= 1/2, 13 terms of the series leave 2e-16. */
static ptx_value exp2_f64(ptx_value x)
{
    const double rounder = 0x1.8p52; /* adding it leaves n in the low bits */
    double series[13] = {1};

    for (int i = 1; i < COUNT_OF(series); i++)
        series[i] = series[i - 1] * PTX_LN_2 / i;
    /* Selects, since min and max would lose a NaN. */
    x = ptx_select(ptx_lt(x, -1100), -1100, x);
    x = ptx_select(ptx_gt(x, 1100), 1100, x);
    ptx_value shifted = ptx_add(x, rounder);
    ptx_value fraction = ptx_sub(x, ptx_sub(shifted, rounder));
    ptx_value power = ptx_polynomial(fraction, series, COUNT_OF(series));

    /* Two factors reach both overflow and the subnormals. */
    ptx_value n = ptx_convert(ptx_reinterpret(shifted, PTX_S64), PTX_S32);
    ptx_value half = ptx_shr(n, 1);
    power = ptx_mul(power, power_of_two(half));
    return ptx_mul(power, power_of_two(ptx_sub(n, half)));
}

ptx_value ptx_exp2(ptx_value x)
{
    if (x.type == PTX_F64)
        return exp2_f64(x);
    return ptx_apply("quick_exp2", x);
}

ptx_value ptx_exp(ptx_value x)
{
    return ptx_exp2(ptx_mul(x, PTX_LOG2_E));
}

/* x = 2^n * m with m between 1/sqrt(2) and sqrt(2), and log(m) = 2 * atanh((m - 1) / (m + 1)). */
static ptx_value log_f64(ptx_value x)
{
    const int64_t root_half_bits = 0x3fe6a09e667f3bcd;
    double series[11];

    for (int i = 0; i < COUNT_OF(series); i++)
        series[i] = 2.0 / (2 * i + 1);
    ptx_value is_subnormal = ptx_lt(x, DBL_MIN);
    ptx_value bits = ptx_reinterpret(ptx_select(is_subnormal, ptx_mul(x, 0x1p64), x), PTX_S64);
    ptx_value n = ptx_shr(ptx_sub(bits, root_half_bits), F64_FRACTION_BITS);
    ptx_value m = ptx_reinterpret(ptx_sub(bits, ptx_shl(n, F64_FRACTION_BITS)), PTX_F64);
    ptx_value below = ptx_sub(m, 1);
    ptx_value ratio = ptx_mul(below, ptx_reciprocal(ptx_add(m, 1)));
    ptx_value log_m =
        ptx_mul(ratio, ptx_polynomial(ptx_mul(ratio, ratio), series, COUNT_OF(series)));
    n = ptx_select(is_subnormal, ptx_sub(n, 64), n);
    ptx_value result = ptx_fma(ptx_convert(n, PTX_F64), PTX_LN_2, log_m);

    result = ptx_select(ptx_lt(x, INFINITY), result, x);
    result = ptx_select(ptx_eq(x, 0), -INFINITY, result);
    return ptx_select(ptx_lt(x, 0), NAN, result);
}

ptx_value ptx_log(ptx_value x)
{
    if (x.type == PTX_F64)
        return log_f64(x);
    return ptx_mul(ptx_apply("quick_log2", x), PTX_LN_2);
}

ptx_value ptx_reciprocal(ptx_value x)
{
    if (x.type != PTX_F64)
        return ptx_apply("quick_reciprocal", x);
    /* Newton's steps, at a scale that is not subnormal. ptxas's own routine is slow to compile. */
    ptx_value scale =
        ptx_select(ptx_lt(ptx_abs(x), 1), 0x1p99, ptx_constant(x.writer, x.type, 0x1p-99));
    ptx_value y = ptx_mul(x, scale), rough = ptx_apply("quick_reciprocal", y);
    ptx_value miss = ptx_fma(ptx_neg(y), rough, 1),
              r = ptx_fma(ptx_fma(miss, miss, miss), rough, rough);
    r = ptx_fma(ptx_fma(ptx_neg(y), r, 1), r, r);
    return ptx_mul(ptx_select(ptx_is_nan(miss), rough, r), scale);
}

ptx_value ptx_sqrt(ptx_value x)
{
    return ptx_apply("sqrt", x);
}

ptx_value ptx_rsqrt(ptx_value x)
{
    return x.type == PTX_F64 ? ptx_reciprocal(ptx_sqrt(x)) : ptx_apply("quick_rsqrt", x);
}

/* tanh.approx is too coarse. 1 - 2 / (e^2z + 1) is good except near 0, where it cancels; there
 * tanh(z) = z + z^3 * P(z^2). */
ptx_value ptx_bounded_tanh(ptx_value x, ptx_value bound, ptx_value inverse_bound)
{
    /* Chebyshev interpolation up to z = 0.625, good to 1.5e-8; and the Taylor series. */
    static const double near_f32[] = {-0.3333332894, 0.1333276974, -0.05385090958, 0.020997179,
                                      -0.006096714166};
    static const double near_f64[] = {
        -1.0 / 3,         2.0 / 15,          -17.0 / 315,          62.0 / 2835,
        -1382.0 / 155925, 21844.0 / 6081075, -929569.0 / 638512875};
    bool is_f64 = x.type == PTX_F64;
    double near_limit = is_f64 ? 0.125 : 0.625;

    ptx_value z = ptx_mul(x, inverse_bound);
    ptx_value square = ptx_mul(z, z);
    ptx_value bend = is_f64 ? ptx_polynomial(square, near_f64, COUNT_OF(near_f64))
                            : ptx_polynomial(square, near_f32, COUNT_OF(near_f32));
    ptx_value near = ptx_fma(ptx_mul(bend, square), x, x);

    ptx_value growth = ptx_exp2(ptx_mul(ptx_abs(z), 2 * PTX_LOG2_E));
    ptx_value far = ptx_mul(ptx_fma(ptx_reciprocal(ptx_add(growth, 1)), -2, 1), bound);
    far = ptx_copy_sign(x, far);
    return ptx_select(ptx_ge(square, near_limit * near_limit), far, near);
}

ptx_value ptx_tanh(ptx_value x)
{
    ptx_value one = ptx_constant(x.writer, x.type, 1);

    return ptx_bounded_tanh(x, one, one);
}
