#include "formats.h"

#include <math.h>

typedef struct format {
    int fraction_bits, bias;
} format;

static format format_of(value_type type)
{
    static const format formats[] = {{10, 15}, {7, 127}, {23, 127}, {52, 1023}};

    return formats[type - F16];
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
    uint64_t sign = (uint64_t)negative << (type_bits(type) - 1);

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
    kept += nearest ? rest > half || (rest == half && (kept & 1)) : away && rest;

    /* The leading 1, and any carry out of the fraction, add to the exponent. */
    uint64_t bits = ((uint64_t)(biased < 1 ? 0 : biased - 1) << f.fraction_bits) + kept;
    if (bits >= infinity_of(f))
        bits = infinity_of(f) - !(nearest || away);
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
        return low_bits(type_bits(type) - 1);
    if (isinf(value))
        return (uint64_t)negative << (type_bits(type) - 1) | infinity_of(format_of(type));
    return round_parts(negative, (bits & low_bits(52)) | (uint64_t)(biased > 0) << 52,
                       (biased ? biased : 1) - 1075, type, flags);
}

uint64_t round_integer(bool negative, uint64_t magnitude, value_type type, uint32_t flags)
{
    return round_parts(negative, magnitude, 0, type, flags);
}

uint64_t flush_subnormal(uint64_t bits, value_type type)
{
    return bits & infinity_of(format_of(type)) ? bits : bits & UINT64_C(1) << (type_bits(type) - 1);
}

double clamp_float(double value, uint32_t flags)
{
    if (flags & SAT)
        return value > 1 ? 1 : value > 0 ? value : 0;
    return (flags & RELU) && value <= 0 ? 0 : value;
}
