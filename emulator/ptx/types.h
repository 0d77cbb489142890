/* PTX's types. */
#ifndef EMULATOR_TYPES_H
#define EMULATOR_TYPES_H

#include <stdbool.h>
#include <stdint.h>

/* PACKED types are named only by instructions, and live in untyped registers. */
typedef enum type_class { TRUTH, BITS, UNSIGNED, SIGNED, FLOATING, PACKED } type_class;

// clang-format off
typedef enum value_type {
    NO_TYPE, PRED,
    B8, B16, B32, B64, B128,
    U8, U16, U32, U64,
    S8, S16, S32, S64,
    F16, BF16, F32, F64, F16X2, BF16X2, F32X2,
    U16X2, S16X2, TF32, E4M3X2, E5M2X2, E2M3X2, E3M2X2, E2M1X2, UE8M0X2,
    TYPE_COUNT
} value_type;
// clang-format on

static const struct {
    const char *name;
    uint8_t bits, class;
    uint8_t element; /* the type of each half of a pair */
    uint8_t doubled; /* the type of a .wide result */
} types[TYPE_COUNT] = {
    [NO_TYPE] = {"", 0, TRUTH, NO_TYPE, NO_TYPE},
    [PRED] = {".pred", 1, TRUTH, PRED, NO_TYPE},
    [B8] = {".b8", 8, BITS, B8, NO_TYPE},
    [B16] = {".b16", 16, BITS, B16, NO_TYPE},
    [B32] = {".b32", 32, BITS, B32, NO_TYPE},
    [B64] = {".b64", 64, BITS, B64, NO_TYPE},
    [B128] = {".b128", 128, BITS, B64, NO_TYPE},
    [U8] = {".u8", 8, UNSIGNED, U8, NO_TYPE},
    [U16] = {".u16", 16, UNSIGNED, U16, U32},
    [U32] = {".u32", 32, UNSIGNED, U32, U64},
    [U64] = {".u64", 64, UNSIGNED, U64, NO_TYPE},
    [S8] = {".s8", 8, SIGNED, S8, NO_TYPE},
    [S16] = {".s16", 16, SIGNED, S16, S32},
    [S32] = {".s32", 32, SIGNED, S32, S64},
    [S64] = {".s64", 64, SIGNED, S64, NO_TYPE},
    [F16] = {".f16", 16, FLOATING, F16, NO_TYPE},
    [BF16] = {".bf16", 16, FLOATING, BF16, NO_TYPE},
    [F32] = {".f32", 32, FLOATING, F32, NO_TYPE},
    [F64] = {".f64", 64, FLOATING, F64, NO_TYPE},
    [F16X2] = {".f16x2", 32, FLOATING, F16, NO_TYPE},
    [BF16X2] = {".bf16x2", 32, FLOATING, BF16, NO_TYPE},
    [F32X2] = {".f32x2", 64, PACKED, F32, NO_TYPE},
    [U16X2] = {".u16x2", 32, PACKED, U16, NO_TYPE},
    [S16X2] = {".s16x2", 32, PACKED, S16, NO_TYPE},
    [TF32] = {".tf32", 32, PACKED, TF32, NO_TYPE},
    [E4M3X2] = {".e4m3x2", 16, PACKED, E4M3X2, NO_TYPE},
    [E5M2X2] = {".e5m2x2", 16, PACKED, E5M2X2, NO_TYPE},
    [E2M3X2] = {".e2m3x2", 16, PACKED, E2M3X2, NO_TYPE},
    [E3M2X2] = {".e3m2x2", 16, PACKED, E3M2X2, NO_TYPE},
    [E2M1X2] = {".e2m1x2", 8, PACKED, E2M1X2, NO_TYPE},
    [UE8M0X2] = {".ue8m0x2", 16, PACKED, UE8M0X2, NO_TYPE},
};

static inline unsigned type_bits(value_type type)
{
    return types[type].bits;
}

static inline value_type element_type(value_type type)
{
    return types[type].element;
}

static inline bool is_untyped(value_type type)
{
    return types[type].class == BITS;
}

static inline bool is_signed(value_type type)
{
    return types[type].class == SIGNED;
}

static inline bool is_float(value_type type)
{
    return types[type].class == FLOATING;
}

#endif
