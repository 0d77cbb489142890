#include "element.h"

#include "failure.h"

#include <float.h>
#include <math.h>
#include <string.h>
#include <strings.h>

static_assert(LDBL_MANT_DIG >= 64, "long double must hold any 64-bit integer");

enum { DOUBLE_FRACTION_BITS = 52, DOUBLE_BIAS = 1023, HALF_SIGN = 0x8000 };

typedef struct half_format {
    int fraction_bits, bias;
    uint16_t infinity;
} half_format;

static const half_format half_formats[] = {
    [PTXRT_F16] = {10, 15, 0x7c00},
    [PTXRT_BF16] = {7, 127, 0x7f80},
};

uint32_t dtype_named(const char *name, size_t length)
{
    for (uint32_t dtype = 0; dtype < PTXRT_DTYPE_COUNT; dtype++) {
        const char *known = ptxrt_dtype_name(dtype);
        if (strlen(known) == length && strncasecmp(known, name, length) == 0)
            return dtype;
    }
    return NO_DTYPE;
}

dtype_list dtype_names(uint64_t dtypes)
{
    dtype_list list = {""};

    for (uint32_t dtype = 0; dtype < PTXRT_DTYPE_COUNT; dtype++)
        if (dtypes & PTXRT_DTYPE_BIT(dtype))
            append(list.text, sizeof list.text, "%s%s", *list.text ? " " : "",
                   ptxrt_dtype_name(dtype));
    return list;
}

bool element_fits(uint32_t dtype, long double value)
{
    if (dtype_is_float(dtype))
        return true;
    if (dtype == PTXRT_BOOL)
        return value == 0 || value == 1;
    bool is_signed = dtype_class(dtype) == PTXRT_CLASS_SIGNED;
    long double past_most = ldexpl(1, 8 * (int)ptxrt_dtype_bytes(dtype) - is_signed);
    return value >= (is_signed ? -past_most : 0) && value < past_most && value == floorl(value);
}

static double half_to_double(const half_format *format, uint16_t bits)
{
    int magnitude = bits & (HALF_SIGN - 1), one = 1 << format->fraction_bits;
    int exponent = magnitude >> format->fraction_bits, fraction = magnitude & (one - 1);
    double size;

    if (magnitude >= format->infinity)
        size = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        size = ldexp(fraction, 1 - format->bias - format->fraction_bits);
    else
        size = ldexp(one + fraction, exponent - format->bias - format->fraction_bits);
    return bits & HALF_SIGN ? -size : size;
}

/* Rounding to odd first keeps the second rounding from seeing a tie that was not there. */
static uint64_t double_bits_rounded_to_odd(long double value)
{
    double nearest = (double)value;
    uint64_t bits;

    memcpy(&bits, &nearest, sizeof bits);
    if (isfinite(nearest) && nearest != value)
        bits = (bits - (fabsl(nearest) > fabsl(value))) | 1;
    return bits;
}

static uint16_t half_nearest(const half_format *format, long double value)
{
    const uint64_t one = UINT64_C(1) << DOUBLE_FRACTION_BITS;
    uint64_t bits = double_bits_rounded_to_odd(value);
    uint16_t sign = bits >> 48 & HALF_SIGN;
    int exponent = (int)(bits >> DOUBLE_FRACTION_BITS & 0x7ff) - DOUBLE_BIAS + format->bias;
    int dropped = DOUBLE_FRACTION_BITS - format->fraction_bits;

    if (isnan(value))
        return sign | format->infinity | 1 << (format->fraction_bits - 1);
    if (exponent < 1) {
        dropped += 1 - exponent;
        exponent = 1;
    }
    if (dropped > DOUBLE_FRACTION_BITS + 1)
        return sign;

    /* The leading one, and a carry out of the fraction, both add to the exponent's field. */
    uint64_t significand = one | (bits & (one - 1));
    uint64_t below_half = (UINT64_C(1) << (dropped - 1)) - 1;
    uint64_t rounded = (significand + below_half + (significand >> dropped & 1)) >> dropped;
    uint64_t magnitude = ((uint64_t)(exponent - 1) << format->fraction_bits) + rounded;
    return sign | (magnitude < format->infinity ? magnitude : format->infinity);
}

#define NATIVE_DTYPES(X)                                                                           \
    X(PTXRT_F32, float)                                                                            \
    X(PTXRT_F64, double)                                                                           \
    X(PTXRT_I8, int8_t)                                                                            \
    X(PTXRT_I16, int16_t)                                                                          \
    X(PTXRT_I32, int32_t)                                                                          \
    X(PTXRT_I64, int64_t)                                                                          \
    X(PTXRT_U8, uint8_t)                                                                           \
    X(PTXRT_U16, uint16_t)                                                                         \
    X(PTXRT_U32, uint32_t)                                                                         \
    X(PTXRT_U64, uint64_t)

long double element_get(uint32_t dtype, const void *data, int64_t index)
{
    switch (dtype) {
#define GET(name, type)                                                                            \
    case name:                                                                                     \
        return ((const type *)data)[index];
        NATIVE_DTYPES(GET)
    case PTXRT_BOOL:
        return ((const uint8_t *)data)[index] != 0;
    default:
        return half_to_double(&half_formats[dtype], ((const uint16_t *)data)[index]);
    }
}

void element_set(uint32_t dtype, void *data, int64_t index, long double value)
{
    switch (dtype) {
#define SET(name, type)                                                                            \
    case name:                                                                                     \
        ((type *)data)[index] = (type)value;                                                       \
        break;
        NATIVE_DTYPES(SET)
        SET(PTXRT_BOOL, uint8_t)
    default:
        ((uint16_t *)data)[index] = half_nearest(&half_formats[dtype], value);
    }
}
