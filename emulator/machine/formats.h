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

/* The type of each half of a pair, or the type itself. */
static inline value_type element_type(value_type type)
{
    return type == F16X2 ? F16 : type == BF16X2 ? BF16 : type;
}

/* These take F16, BF16, F32 or F64. `flags` give the rounding, which is to nearest by default. */
double float_value(uint64_t bits, value_type type);
uint64_t round_float(double value, value_type type, uint32_t flags);
uint64_t round_integer(bool negative, uint64_t magnitude, value_type type, uint32_t flags);
uint64_t flush_subnormal(uint64_t bits, value_type type);

/* Applies .sat or .relu. */
double clamp_float(double value, uint32_t flags);

#endif
