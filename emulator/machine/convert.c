/* cvt, among all integer and floating-point types. */
#include "machine.h"

#include <math.h>

static uint64_t saturate(uint64_t value, bool is_negative, value_type to)
{
    uint64_t most = low_bits(type_bits(to) - is_signed(to));

    if (!is_negative)
        return value < most ? value : most;
    return !is_signed(to) ? 0 : value > ~most ? value : ~most;
}

static uint64_t float_to_integer(double whole, const instruction *in)
{
    unsigned bits = type_bits(in->type);

    if (isnan(whole))
        return in->source_type == F64 || bits == 64 ? UINT64_C(1) << (bits - 1) : 0;
    if (whole < 0)
        return saturate(whole < -0x1p63 ? INT64_MIN : (int64_t)whole, true, in->type);
    return saturate(whole >= 0x1p64 ? UINT64_MAX : (uint64_t)whole, false, in->type);
}

static uint64_t from_float(uint64_t bits, const instruction *in)
{
    value_type to = element_type(in->type);
    uint32_t flags = in->flags;

    if ((flags & FTZ) && in->source_type == F32)
        bits = flush_subnormal(bits, F32);

    double value = float_value(bits, in->source_type);
    if (flags & INTEGER_ROUNDING)
        value = (flags & RNI ? rint : flags & RZI ? trunc : flags & RMI ? floor : ceil)(value);
    if (!is_float(to))
        return float_to_integer(value, in);
    bits = round_float(clamp_float(value, flags), to, flags);
    return (flags & FTZ) && to == F32 ? flush_subnormal(bits, F32) : bits;
}

static uint64_t from_integer(uint64_t bits, const instruction *in)
{
    uint64_t sign = sign_bit(in->source_type);
    uint64_t value = extend(bits, low_bits(type_bits(in->source_type)), sign);
    bool is_negative = sign && value >> 63;

    if (!is_float(in->type))
        return saturate(value, is_negative, in->type);
    if (in->flags & SAT)
        return round_integer(false, value && !is_negative, in->type, in->flags);
    return round_integer(is_negative, is_negative ? -value : value, in->type, in->flags);
}

static uint64_t to_narrow(uint64_t bits, value_type from, const instruction *in)
{
    return round_narrow(clamp_float(float_value(bits, from), in->flags), in->type, in->flags);
}

static uint64_t to_narrow_pair(uint64_t high, uint64_t low, const instruction *in)
{
    value_type from = element_type(in->source_type);

    return to_narrow(high, from, in) << type_bits(in->type) / 2 | to_narrow(low, from, in);
}

static uint64_t from_narrow(uint64_t bits, const instruction *in)
{
    return round_float(clamp_float(narrow_value(bits, in->source_type), in->flags),
                       element_type(in->type), RN);
}

/* A result is widened by its type to fill its register. */
#define CONVERSION(name, expression)                                                               \
    static void name(uint64_t *restrict out, const uint64_t *const *sources,                       \
                     const instruction *in)                                                        \
    {                                                                                              \
        const uint64_t *first = sources[0], *second = sources[1];                                  \
        const uint64_t from_mask = low_bits(type_bits(in->source_type));                           \
        const uint64_t from_sign = sign_bit(in->source_type);                                      \
        const uint64_t mask = low_bits(type_bits(in->type)), sign = sign_bit(in->type);            \
        for (int lane = 0; lane < LANES; lane++) {                                                 \
            uint64_t a = extend(first[lane], from_mask, from_sign), b = second[lane];              \
            (void)b;                                                                               \
            out[lane] = extend(expression, mask, sign);                                            \
        }                                                                                          \
    }

static inline uint32_t nearest_bf16(uint32_t bits)
{
    return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static inline uint32_t nearest_f16(uint32_t bits)
{
    uint32_t size = bits & 0x7fffffff;
    /* Adding a half leaves a small value's last place at 2^-24, as an f16 subnormal's is. */
    uint32_t subnormal = f32_bits(as_f32(size) + 0.5F) - f32_bits(0.5F);
    uint32_t normal = (size - ((127 - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    uint32_t rounded = size < f32_bits(0x1p-14F) ? subnormal : normal < 0x7c00 ? normal : 0x7c00;

    return size > 0x7f800000 ? 0x7fff : (bits >> 16 & 0x8000) | rounded;
}

static inline uint32_t widened_f16(uint32_t bits)
{
    uint32_t size = bits & 0x7fff;
    uint32_t wide = size < 0x400    ? f32_bits((float)(int)size * 0x1p-24F)
                    : size < 0x7c00 ? (size << 13) + ((127 - 15) << 23)
                                    : 0x7f800000;

    return size > 0x7c00 ? F32_NAN : (bits & 0x8000) << 16 | wide;
}

// clang-format off
CONVERSION(resize, a)
CONVERSION(any_from_integer, from_integer(a, in))
CONVERSION(any_from_float, from_float(a, in))
CONVERSION(any_pair, from_float(a, in) << 16 | from_float(b, in))
CONVERSION(f32_to_tf32, to_narrow(a, F32, in))
CONVERSION(f32_to_narrow, to_narrow_pair(a, b, in))
CONVERSION(halves_to_narrow, to_narrow_pair(a >> 16, a & 0xffff, in))
CONVERSION(narrow_to_halves, from_narrow(a >> type_bits(in->source_type) / 2, in) << 16 | from_narrow(a, in))
CONVERSION(f32_to_f16, nearest_f16(a))
CONVERSION(f32_to_bf16, nearest_bf16(a))
CONVERSION(f32_to_f16x2, nearest_f16(a) << 16 | nearest_f16(b))
CONVERSION(f32_to_bf16x2, nearest_bf16(a) << 16 | nearest_bf16(b))
CONVERSION(f16_to_f32, widened_f16(a))
CONVERSION(bf16_to_f32, a << 16)
CONVERSION(f32_to_f64, f64_bits(as_f32(a)))
// clang-format on

static const char *check_rounding(instruction *in, requirement *least)
{
    value_type to = in->type;
    value_type from = in->source_type;
    bool has_f32 = to == F32 || from == F32;

    if (to == BF16 || from == BF16) {
        least->sm = has_f32 ? 80 : 90;
        if (in->flags & SAT)
            return "cannot take .sat";
    }
    if ((in->flags & FTZ) && !has_f32)
        return "takes .ftz only with .f32";
    if (!is_float(to))
        return in->flags & INTEGER_ROUNDING ? NULL : "needs .rni, .rzi, .rmi or .rpi";
    if (to == from)
        return in->flags & ROUNDING ? "cannot take that rounding" : NULL;
    if (in->flags & INTEGER_ROUNDING)
        return "cannot round to an integer";
    if (!is_float(from) || type_bits(to) < type_bits(from))
        return in->flags & ROUNDING ? NULL : "needs .rn, .rz, .rm or .rp";
    return (in->flags & ROUNDING) && type_bits(to) > type_bits(from) && from != BF16
               ? "is exact, and takes no rounding"
               : NULL;
}

static const char *check_finite(instruction *in, requirement *least)
{
    if (in->flags & SATFINITE)
        least->version = 81;
    return in->flags & (RN | RZ | RNA) ? NULL : "needs .rn or .rz";
}

static const char *check_narrow(instruction *in, requirement *least)
{
    (void)least;
    return in->flags & SATFINITE ? NULL : "needs .satfinite";
}

enum {
    INTEGERS = INTEGER_TYPES | ONLY(U8) | ONLY(S8),
    HALVES = ONLY(F16) | ONLY(BF16),
    FLOATS = FLOAT_TYPES | HALVES,
    FP8 = ONLY(E4M3X2) | ONLY(E5M2X2),
    FP4_AND_FP6 = ONLY(E2M1X2) | ONLY(E2M3X2) | ONLY(E3M2X2),
};

#define CVT(to, from, shape, function)                                                             \
    "cvt", to, shape, .run = run_lanewise, .compute = (function), .source_types = (from)
#define NARROWING .allows = RELU | SATFINITE, .needs = RN, .prepare = check_narrow

/* The first row that fits is taken, so the quick cases lead. */
const opcode convert_opcodes[] = {
    {CVT(INTEGERS, INTEGERS, "vo", resize)},
    {CVT(ONLY(F32), ONLY(F16), "vo", f16_to_f32)},
    {CVT(ONLY(F32), ONLY(BF16), "vo", bf16_to_f32), .sm = 80},
    {CVT(ONLY(F64), ONLY(F32), "vo", f32_to_f64)},
    {CVT(ONLY(F16), ONLY(F32), "vo", f32_to_f16), .needs = RN},
    {CVT(ONLY(BF16), ONLY(F32), "vo", f32_to_bf16), .needs = RN, .sm = 80},
    {CVT(ONLY(F16X2), ONLY(F32), "doo", f32_to_f16x2), .needs = RN, .sm = 80},
    {CVT(ONLY(BF16X2), ONLY(F32), "doo", f32_to_bf16x2), .needs = RN, .sm = 80},
    {CVT(ONLY(F16X2) | ONLY(BF16X2), ONLY(F32), "doo", any_pair), .allows = RELU | SATFINITE,
     .needs = RN | RZ, .prepare = check_finite, .sm = 80},
    {CVT(HALVES, ONLY(F32), "vo", any_from_float), .allows = RN | RZ, .needs = RELU | SATFINITE,
     .prepare = check_finite},
    {CVT(INTEGERS, INTEGERS, "vo", any_from_integer), .needs = SAT},
    {CVT(FLOATS, INTEGERS, "vo", any_from_integer), .allows = ROUNDING | FTZ | SAT,
     .prepare = check_rounding},
    {CVT(INTEGERS | FLOATS, FLOATS, "vo", any_from_float),
     .allows = ROUNDING | INTEGER_ROUNDING | FTZ | SAT, .prepare = check_rounding},
    {CVT(ONLY(TF32), ONLY(F32), "do", f32_to_tf32), .allows = SATFINITE, .needs = RNA,
     .prepare = check_finite},
    {CVT(ONLY(TF32), ONLY(F32), "do", f32_to_tf32), .allows = SATFINITE | RELU, .needs = RN | RZ,
     .prepare = check_finite, .sm = 90},
    {CVT(FP8, ONLY(F32), "voo", f32_to_narrow), NARROWING, .sm = 89},
    {CVT(FP8, ONLY(F16X2), "vo", halves_to_narrow), NARROWING, .sm = 89},
    {CVT(ONLY(F16X2), FP8, "do", narrow_to_halves), .allows = RELU, .needs = RN, .sm = 89},
    {CVT(FP4_AND_FP6, ONLY(F32), "voo", f32_to_narrow), NARROWING, .sm = 100},
    {CVT(ONLY(F16X2), FP4_AND_FP6, "do", narrow_to_halves), .allows = RELU, .needs = RN, .sm = 100},
    {CVT(FP8 | FP4_AND_FP6, ONLY(F16X2) | ONLY(BF16X2), "vo", halves_to_narrow), NARROWING,
     .sm = 100, .version = 91},
    {CVT(ONLY(BF16X2), FP8 | FP4_AND_FP6, "do", narrow_to_halves), .allows = RELU, .needs = RN,
     .sm = 100, .version = 92},
    {CVT(ONLY(UE8M0X2), ONLY(F32), "voo", f32_to_narrow), .allows = SATFINITE, .needs = RZ | RP,
     .sm = 100},
    {CVT(ONLY(UE8M0X2), ONLY(BF16X2), "vo", halves_to_narrow), .allows = SATFINITE,
     .needs = RZ | RP, .sm = 100},
    {CVT(ONLY(BF16X2), ONLY(UE8M0X2), "do", narrow_to_halves), .needs = RN, .sm = 100},
    {0},
};
