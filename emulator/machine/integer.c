/* Integer and bit instructions. Sources are widened to 64 bits by their type, and the result is cut
 * back, so one function serves every width. */
#include "machine.h"

/* The expression sees a, b, and the unwidened sources through RAW(). */
#define RAW(index) (rows[index][lane])
#define INTEGER_OP(name, result_width, expression)                                                 \
    static void name(uint64_t *restrict out, const uint64_t *const *sources,                       \
                     const instruction *in)                                                        \
    {                                                                                              \
        const unsigned bits = type_bits(in->type);                                                 \
        const uint64_t mask = low_bits(bits), sign = sign_bit(in->type);                           \
        const uint64_t result_mask = low_bits(result_width);                                       \
        const uint64_t *const rows[] = {sources[0], sources[1], sources[2], sources[3]};           \
        for (int lane = 0; lane < LANES; lane++) {                                                 \
            uint64_t a = extend(RAW(0), mask, sign), b = extend(RAW(1), mask, sign);               \
            (void)a, (void)b;                                                                      \
            out[lane] = result_mask & (expression);                                                \
        }                                                                                          \
    }

static inline bool is_less(uint64_t a, uint64_t b, bool has_sign)
{
    return has_sign ? (int64_t)a < (int64_t)b : a < b;
}

static inline uint64_t shifted_right(uint64_t a, uint32_t count, bool has_sign)
{
    if (has_sign)
        return (uint64_t)((int64_t)a >> (count < 63 ? count : 63));
    return count < 64 ? a >> count : 0;
}

enum { FUNNEL_LEFT = 1, FUNNEL_CLAMPS = 2 };

static inline uint64_t funnel(uint64_t pair, uint32_t count, unsigned variant)
{
    count = variant & FUNNEL_CLAMPS ? (count < 32 ? count : 32) : count % 32;
    return variant & FUNNEL_LEFT ? pair << count >> 32 : pair >> count;
}

static inline uint64_t field_of(uint64_t a, uint8_t start, uint8_t length, bool has_sign)
{
    uint64_t mask = low_bits(length);

    return extend(shifted_right(a, start, has_sign), mask, has_sign ? mask ^ mask >> 1 : 0);
}

static inline uint64_t with_field(uint64_t field, uint64_t b, uint8_t start, uint8_t length)
{
    if (start >= 64)
        return b;

    uint64_t mask = low_bits(length) << start;
    return (b & ~mask) | (field << start & mask);
}

static inline uint64_t permuted(uint64_t pair, uint64_t selectors)
{
    uint64_t result = 0;

    for (int i = 0; i < 4; i++, selectors >>= 4) {
        uint64_t byte = pair >> (selectors & 7) * 8 & 0xff;

        result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return result;
}

/* prmt's modes. Each has four selectors, and c picks one. */
enum { FORWARD, BACKWARD, REPEAT_BYTE, CLAMP_LEFT, CLAMP_RIGHT, REPEAT_HALF };

static inline uint64_t selector_of(unsigned mode, uint64_t c)
{
    static const uint16_t selectors[][4] = {[FORWARD] = {0x3210, 0x4321, 0x5432, 0x6543},
                                            [BACKWARD] = {0x5670, 0x6701, 0x7012, 0x0123},
                                            [REPEAT_BYTE] = {0x0000, 0x1111, 0x2222, 0x3333},
                                            [CLAMP_LEFT] = {0x3210, 0x3211, 0x3222, 0x3333},
                                            [CLAMP_RIGHT] = {0x0000, 0x1110, 0x2210, 0x3210},
                                            [REPEAT_HALF] = {0x1010, 0x3232, 0x1010, 0x3232}};

    return selectors[mode][c & 3];
}

enum { WRAPS, CLAMPS };

static inline uint8_t limited(uint32_t count, unsigned mode)
{
    return mode == WRAPS ? count % 32 : count < 32 ? count : 32;
}

/* The `variant` is where the 32 bits start in the product's 48. */
static inline uint64_t product_of_24(uint64_t a, uint64_t b, bool has_sign, unsigned start)
{
    return field_of(field_of(a, 0, 24, has_sign) * field_of(b, 0, 24, has_sign), start, 32,
                    has_sign);
}

static inline uint64_t saturated_sum(uint64_t a, uint64_t b)
{
    return clamp_integer((int64_t)(int32_t)a + (int32_t)b, 32, true);
}

static inline uint64_t nth_set_bit(uint32_t mask, uint32_t base, int32_t offset)
{
    int64_t left = offset < 0 ? -(int64_t)offset : offset;

    if (!offset)
        return base < 32 && (mask >> base & 1) ? base : UINT32_MAX;
    for (uint32_t at = base; at < 32; at += offset < 0 ? -1 : 1)
        if ((mask >> at & 1) && !--left)
            return at;
    return UINT32_MAX;
}

static inline uint64_t reversed(uint64_t a, unsigned bits)
{
    uint64_t result = 0;

    for (unsigned i = 0; i < bits; i++)
        result = result << 1 | (a >> i & 1);
    return result;
}

static inline uint64_t top_bit(uint64_t a, bool has_sign)
{
    a = has_sign && a >> 63 ? ~a : a;
    return a ? 63U - __builtin_clzll(a) : UINT64_MAX;
}

static inline uint64_t looked_up(uint64_t a, uint64_t b, uint64_t c, uint64_t table)
{
    uint64_t result = 0;

    for (int i = 0; i < 8; i++)
        if (table >> i & 1)
            result |= (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
    return result;
}

// clang-format off
INTEGER_OP(add, bits, RAW(0) + RAW(1))
INTEGER_OP(subtract, bits, RAW(0) - RAW(1))
INTEGER_OP(multiply, bits, RAW(0) * RAW(1))
INTEGER_OP(multiply_high, bits, high_product(a, b, bits, sign))
INTEGER_OP(multiply_wide, 2 * bits, a * b)
INTEGER_OP(multiply_add, bits, RAW(0) * RAW(1) + RAW(2))
INTEGER_OP(multiply_add_high, bits, high_product(a, b, bits, sign) + RAW(2))
INTEGER_OP(multiply_add_wide, 2 * bits, a * b + RAW(2))
INTEGER_OP(divide, bits, quotient(a, b, sign))
INTEGER_OP(modulo, bits, a - quotient(a, b, sign) * b)
INTEGER_OP(minimum, bits, is_less(a, b, sign) ? a : b)
INTEGER_OP(maximum, bits, is_less(a, b, sign) ? b : a)
INTEGER_OP(negate, bits, -a)
INTEGER_OP(absolute, bits, a >> 63 ? -a : a)
INTEGER_OP(bit_and, bits, RAW(0) & RAW(1))
INTEGER_OP(bit_or, bits, RAW(0) | RAW(1))
INTEGER_OP(bit_xor, bits, RAW(0) ^ RAW(1))
INTEGER_OP(bit_not, bits, ~a)
INTEGER_OP(logical_not, bits, !a)
INTEGER_OP(shift_left, bits, (uint32_t)RAW(1) < 64 ? a << (uint32_t)RAW(1) : 0)
INTEGER_OP(shift_right, bits, shifted_right(a, RAW(1), sign))
INTEGER_OP(shift_left_evenly, bits, RAW(0) << in->variant)
INTEGER_OP(shift_right_evenly, bits, extend(a >> in->variant, mask >> in->variant, sign >> in->variant))
INTEGER_OP(funnel_shift, bits, funnel(b << 32 | a, RAW(2), in->variant))
INTEGER_OP(extract_field, bits, field_of(a, RAW(1), RAW(2), sign))
INTEGER_OP(insert_field, bits, with_field(a, b, RAW(2), RAW(3)))
INTEGER_OP(permute, bits, permuted(b << 32 | a, RAW(2)))
INTEGER_OP(leading_zeros, 32, bits - 1 - top_bit(a, false))
INTEGER_OP(find_top_bit, 32, top_bit(a, sign))
INTEGER_OP(find_shift, 32, top_bit(a, sign) >> 63 ? UINT64_MAX : bits - 1 - top_bit(a, sign))
INTEGER_OP(count_bits, 32, __builtin_popcountll(a))
INTEGER_OP(reverse_bits, bits, reversed(a, bits))
INTEGER_OP(look_up_bits, bits, looked_up(a, b, RAW(2), RAW(3)))
INTEGER_OP(permute_by_mode, bits, permuted(b << 32 | a, selector_of(in->variant, RAW(2))))
INTEGER_OP(add_saturated, bits, saturated_sum(a, b))
INTEGER_OP(subtract_saturated, bits, clamp_integer((int64_t)(a - b), 32, true))
INTEGER_OP(multiply_add_high_saturated, bits, saturated_sum(a * b >> 32, RAW(2)))
INTEGER_OP(multiply_24, bits, product_of_24(a, b, sign, in->variant))
INTEGER_OP(multiply_add_24, bits, product_of_24(a, b, sign, in->variant) + RAW(2))
INTEGER_OP(multiply_add_24_saturated, bits, saturated_sum(product_of_24(a, b, sign, 16), RAW(2)))
INTEGER_OP(add_distance, bits, RAW(2) + (is_less(a, b, sign) ? b - a : a - b))
INTEGER_OP(find_nth_bit, bits, nth_set_bit(a, b, (int32_t)RAW(2)))
INTEGER_OP(extend_field, bits, field_of(a, 0, limited(b, in->variant), sign))
INTEGER_OP(make_mask, bits, low_bits(limited(b, in->variant)) << limited(a, in->variant))
INTEGER_OP(copy_sign, bits, (a & ~(mask >> 1)) | (b & mask >> 1))
// clang-format on

/* The host can shift a whole row at once by a constant count. */
static const char *prepare_shift(instruction *in, requirement *least)
{
    const operand *count = &in->operands[2];

    (void)least;
    if (count->kind == IMMEDIATE && count->value < type_bits(in->type)) {
        in->variant = count->value;
        in->compute = in->compute == shift_left ? shift_left_evenly : shift_right_evenly;
        in->operand_count--;
    }
    return NULL;
}

enum {
    NARROW_TYPES = ONLY(U16) | ONLY(U32) | ONLY(S16) | ONLY(S32),
    WORD_BITS = ONLY(B32) | ONLY(B64),
};

const opcode integer_opcodes[] = {
    {"add", INTEGER_TYPES, "dss", LANEWISE(add)},
    {"sub", INTEGER_TYPES, "dss", LANEWISE(subtract)},
    {"mul.lo", INTEGER_TYPES, "dss", LANEWISE(multiply)},
    {"mul.hi", INTEGER_TYPES, "dss", LANEWISE(multiply_high)},
    {"mul.wide", NARROW_TYPES, "Dss", LANEWISE(multiply_wide)},
    {"mad.lo", INTEGER_TYPES, "dsss", LANEWISE(multiply_add)},
    {"mad.hi", INTEGER_TYPES, "dsss", LANEWISE(multiply_add_high)},
    {"mad.wide", NARROW_TYPES, "DssS", LANEWISE(multiply_add_wide)},
    {"div", INTEGER_TYPES, "dss", LANEWISE(divide)},
    {"rem", INTEGER_TYPES, "dss", LANEWISE(modulo)},
    {"min", INTEGER_TYPES, "dss", LANEWISE(minimum)},
    {"max", INTEGER_TYPES, "dss", LANEWISE(maximum)},
    {"neg", SIGNED_TYPES, "ds", LANEWISE(negate)},
    {"abs", SIGNED_TYPES, "ds", LANEWISE(absolute)},
    {"and", BIT_TYPES, "dss", LANEWISE(bit_and)},
    {"or", BIT_TYPES, "dss", LANEWISE(bit_or)},
    {"xor", BIT_TYPES, "dss", LANEWISE(bit_xor)},
    {"not", BIT_TYPES, "ds", LANEWISE(bit_not)},
    {"cnot", BIT_TYPES, "ds", LANEWISE(logical_not)},
    {"lop3", ONLY(B32), "dsssi", LANEWISE(look_up_bits)},
    {"shl", BIT_TYPES, "dsu", LANEWISE(shift_left), .prepare = prepare_shift},
    {"shr", BIT_TYPES | INTEGER_TYPES, "dsu", LANEWISE(shift_right), .prepare = prepare_shift},
    {"shf.l.wrap", ONLY(B32), "dssu", LANEWISE(funnel_shift), .variant = FUNNEL_LEFT},
    {"shf.r.wrap", ONLY(B32), "dssu", LANEWISE(funnel_shift)},
    {"shf.l.clamp", ONLY(B32), "dssu", LANEWISE(funnel_shift),
     .variant = FUNNEL_LEFT | FUNNEL_CLAMPS},
    {"shf.r.clamp", ONLY(B32), "dssu", LANEWISE(funnel_shift), .variant = FUNNEL_CLAMPS},
    {"bfe", WORD_INTEGERS, "dsuu", LANEWISE(extract_field)},
    {"bfi", WORD_BITS, "dssuu", LANEWISE(insert_field)},
    {"prmt", ONLY(B32), "dsss", LANEWISE(permute)},
    {"clz", WORD_BITS, "ns", LANEWISE(leading_zeros)},
    {"bfind", WORD_INTEGERS, "ns", LANEWISE(find_top_bit)},
    {"bfind.shiftamt", WORD_INTEGERS, "ns", LANEWISE(find_shift)},
    {"popc", WORD_BITS, "ns", LANEWISE(count_bits)},
    {"brev", WORD_BITS, "ds", LANEWISE(reverse_bits)},
    {"prmt.f4e", ONLY(B32), "dsss", LANEWISE(permute_by_mode), .variant = FORWARD},
    {"prmt.b4e", ONLY(B32), "dsss", LANEWISE(permute_by_mode), .variant = BACKWARD},
    {"prmt.rc8", ONLY(B32), "dsss", LANEWISE(permute_by_mode), .variant = REPEAT_BYTE},
    {"prmt.ecl", ONLY(B32), "dsss", LANEWISE(permute_by_mode), .variant = CLAMP_LEFT},
    {"prmt.ecr", ONLY(B32), "dsss", LANEWISE(permute_by_mode), .variant = CLAMP_RIGHT},
    {"prmt.rc16", ONLY(B32), "dsss", LANEWISE(permute_by_mode), .variant = REPEAT_HALF},
    {"add", ONLY(S32), "dss", LANEWISE(add_saturated), .needs = SAT},
    {"sub", ONLY(S32), "dss", LANEWISE(subtract_saturated), .needs = SAT},
    {"mad.hi", ONLY(S32), "dsss", LANEWISE(multiply_add_high_saturated), .needs = SAT},
    {"mul24.lo", INTEGERS_32, "dss", LANEWISE(multiply_24)},
    {"mul24.hi", INTEGERS_32, "dss", LANEWISE(multiply_24), .variant = 16},
    {"mad24.lo", INTEGERS_32, "dsss", LANEWISE(multiply_add_24)},
    {"mad24.hi", INTEGERS_32, "dsss", LANEWISE(multiply_add_24), .variant = 16},
    {"mad24.hi", ONLY(S32), "dsss", LANEWISE(multiply_add_24_saturated), .needs = SAT},
    {"sad", INTEGER_TYPES, "dsss", LANEWISE(add_distance)},
    {"fns", ONLY(B32), "dsss", LANEWISE(find_nth_bit)},
    {"szext.wrap", INTEGERS_32, "dsu", LANEWISE(extend_field), .variant = WRAPS, .version = 76},
    {"szext.clamp", INTEGERS_32, "dsu", LANEWISE(extend_field), .variant = CLAMPS, .version = 76},
    {"bmsk.wrap", ONLY(B32), "dss", LANEWISE(make_mask), .variant = WRAPS, .version = 76},
    {"bmsk.clamp", ONLY(B32), "dss", LANEWISE(make_mask), .variant = CLAMPS, .version = 76},
    {"copysign", FLOAT_TYPES, "dss", LANEWISE(copy_sign)},
    {0},
};
