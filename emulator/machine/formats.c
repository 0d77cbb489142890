#include "formats.h"

#include <math.h>

typedef struct format {
    int fraction_bits, bias;
    unsigned sign_place;
    uint8_t most; /* the largest finite code of a narrow format */
} format;

static format format_of(value_type type)
{
    static const format formats[TYPE_COUNT] = {
        [F16] = {10, 15, 15, 0},     [BF16] = {7, 127, 15, 0},   [F32] = {23, 127, 31, 0},
        [F64] = {52, 1023, 63, 0},   [TF32] = {10, 127, 18, 0},  [E4M3X2] = {3, 7, 7, 0x7e},
        [E5M2X2] = {2, 15, 7, 0x7b}, [E2M3X2] = {3, 1, 5, 0x1f}, [E3M2X2] = {2, 3, 5, 0x1f},
        [E2M1X2] = {1, 1, 3, 7}};

    return formats[type];
}

static uint64_t infinity_of(format f)
{
    return (uint64_t)(2 * f.bias + 1) << f.fraction_bits;
}

double float_value(uint64_t bits, value_type type)
{
    if (type != F16)
        return type == F64 ? as_f64(bits) : as_f32(type == BF16 ? bits << 16 : bits);

    /* Placed in a double's low exponents, subnormals too need only be scaled. */
    uint64_t magnitude = bits & 0x7fff;
    double value = magnitude < 0x7c00    ? as_f64(magnitude << 42) * 0x1p1008
                   : magnitude == 0x7c00 ? INFINITY
                                         : NAN;
    return bits & 0x8000 ? -value : value;
}

/* Rounds magnitude × 2^exponent. */
static uint64_t round_parts(bool negative, uint64_t magnitude, int exponent, value_type type,
                            uint32_t flags)
{
    format f = format_of(type);
    uint64_t sign = (uint64_t)negative << f.sign_place;

    if (!magnitude)
        return sign;

    int zeros = __builtin_clzll(magnitude);
    int biased = exponent + 63 - zeros + f.bias;
    int dropped = 63 - f.fraction_bits + (biased < 1 ? 1 - biased : 0);
    magnitude <<= zeros;

    uint64_t kept = dropped < 64 ? magnitude >> dropped : 0;
    uint64_t rest = dropped <= 64 ? magnitude << (64 - dropped) : 1;
    uint64_t half = UINT64_C(1) << 63;
    bool nearest = !(flags & (RZ | RM | RP));
    bool away = flags & (negative ? RM : RP);
    kept += nearest ? rest > half || (rest == half && ((kept & 1) || (flags & RNA))) : away && rest;

    /* The leading 1, and any carry out of the fraction, add to the exponent. */
    uint64_t bits = ((uint64_t)(biased < 1 ? 0 : biased - 1) << f.fraction_bits) + kept;
    if (f.most)
        bits = bits < f.most ? bits : f.most;
    else if (bits >= infinity_of(f))
        bits = infinity_of(f) - (!(nearest || away) || (flags & SATFINITE));
    return sign | bits;
}

uint64_t round_float(double value, value_type type, uint32_t flags)
{
    uint64_t bits = f64_bits(value);
    bool negative = bits >> 63;
    int biased = (int)(bits >> 52 & 0x7ff);

    if (type == F64)
        return bits;
    if (isnan(value))
        return low_bits(format_of(type).sign_place);
    if (isinf(value) && !(flags & SATFINITE))
        return (uint64_t)negative << format_of(type).sign_place | infinity_of(format_of(type));
    return round_parts(negative, (bits & low_bits(52)) | (uint64_t)(biased > 0) << 52,
                       (biased ? biased : 1) - 1075, type, flags);
}

uint64_t round_integer(bool negative, uint64_t magnitude, value_type type, uint32_t flags)
{
    return round_parts(negative, magnitude, 0, type, flags);
}

enum { SCALE_BIAS = 127, SCALE_NAN = 0xff };

double narrow_value(uint64_t bits, value_type type)
{
    if (type == UE8M0X2)
        return (uint8_t)bits == SCALE_NAN ? NAN : ldexp(1, (uint8_t)bits - SCALE_BIAS);

    format f = format_of(type);
    uint64_t code = bits & low_bits(f.sign_place);
    int biased = (int)(code >> f.fraction_bits);
    uint64_t fraction = (code & low_bits(f.fraction_bits)) | (biased > 0) << f.fraction_bits;
    double value = ldexp((double)fraction, (biased ? biased : 1) - f.bias - f.fraction_bits);
    if (code > f.most)
        value = code == infinity_of(f) ? INFINITY : NAN;
    return bits >> f.sign_place & 1 ? -value : value;
}

/* A ue8m0 is a power of two, with no sign and no zero. */
static uint64_t round_scale(double value, uint32_t flags)
{
    int exponent = SCALE_NAN;

    if (isnan(value))
        return SCALE_NAN;
    if (fabs(value) <= ldexp(1, -SCALE_BIAS))
        return 0;

    bool is_exact = isinf(value) || frexp(fabs(value), &exponent) == 0.5;
    int code = exponent - 1 + SCALE_BIAS + ((flags & RP) && !is_exact);
    return code < SCALE_NAN ? code : SCALE_NAN - !!(flags & SATFINITE);
}

uint64_t round_narrow(double value, value_type type, uint32_t flags)
{
    if (type == UE8M0X2)
        return round_scale(value, flags);
    return round_float(value, type, flags) << (type == TF32 ? 13 : 0);
}

double clamp_float(double value, uint32_t flags)
{
    if (flags & SAT)
        return value > 1 ? 1 : value > 0 ? value : 0;
    return (flags & RELU) && value <= 0 ? 0 : value;
}
