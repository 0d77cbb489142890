/* Floating-point formats, as bits. */
#ifndef EMULATOR_FORMATS_H
#define EMULATOR_FORMATS_H

#include "ptx/program.h"

#include <string.h>

enum { F32_NAN = 0x7fffffff };

static inline uint64_t low_bits(unsigned count)
{
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

/* The sign bit of a signed integer type, and 0 for any other. */
static inline uint64_t sign_bit(value_type type)
{
    return is_signed(type) ? UINT64_C(1) << (type_bits(type) - 1) : 0;
}

/* Widens an integer to 64 bits, given its type's low_bits() and sign_bit(). */
static inline uint64_t extend(uint64_t value, uint64_t mask, uint64_t sign)
{
    return ((value & mask) ^ sign) - sign;
}

static inline float as_f32(uint64_t bits)
{
    return (union {
               uint32_t bits;
               float value;
           }){(uint32_t)bits}
        .value;
}

static inline double as_f64(uint64_t bits)
{
    return (union {
               uint64_t bits;
               double value;
           }){bits}
        .value;
}

static inline uint32_t f32_bits(float value)
{
    return (union {
               float value;
               uint32_t bits;
           }){value}
        .bits;
}

static inline uint64_t f64_bits(double value)
{
    return (union {
               double value;
               uint64_t bits;
           }){value}
        .bits;
}

/* PTX leaves division by zero to the machine. Here every bit is set. */
static inline uint64_t quotient(uint64_t a, uint64_t b, bool has_sign)
{
    if (!b)
        return UINT64_MAX;
    if (!has_sign)
        return a / b;
    return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
}

/* Of integers that have been widened to 64 bits. */
static inline uint64_t high_product(uint64_t a, uint64_t b, unsigned bits, bool has_sign)
{
    if (bits < 64)
        return a * b >> bits;

    uint64_t middle = (a >> 32) * (uint32_t)b + ((uint64_t)(uint32_t)a * (uint32_t)b >> 32);
    uint64_t high = (a >> 32) * (b >> 32) + (middle >> 32) +
                    (((uint32_t)a * (b >> 32) + (uint32_t)middle) >> 32);
    return has_sign ? high - (a >> 63 ? b : 0) - (b >> 63 ? a : 0) : high;
}

static inline int64_t clamp_integer(int64_t value, unsigned bits, bool has_sign)
{
    int64_t most = (int64_t)low_bits(bits - has_sign);
    int64_t least = has_sign ? ~most : 0;

    return value > most ? most : value < least ? least : value;
}

/* These take F16, BF16, F32 or F64. `flags` give the rounding, which is to nearest by default. */
double float_value(uint64_t bits, value_type type);
uint64_t round_float(double value, value_type type, uint32_t flags);
uint64_t round_integer(bool negative, uint64_t magnitude, value_type type, uint32_t flags);

static inline uint64_t flush_subnormal(uint64_t bits, value_type type)
{
    static const uint64_t exponents[TYPE_COUNT] = {
        [F16] = 0x7c00, [BF16] = 0x7f80, [F32] = 0x7f800000, [F64] = UINT64_C(0x7ff) << 52};
    /* The sign is the bit above the exponent. */
    uint64_t exponent = exponents[type], sign = exponent << 1 & ~exponent;

    return bits & (bits & exponent ? UINT64_MAX : sign);
}

/* These take one element of the packed types of 8 bits and fewer. round_narrow() takes TF32 too. */
double narrow_value(uint64_t bits, value_type type);
uint64_t round_narrow(double value, value_type type, uint32_t flags);

/* Applies .sat or .relu. */
double clamp_float(double value, uint32_t flags);

#endif
