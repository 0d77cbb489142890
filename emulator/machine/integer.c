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

static inline uint64_t high_product(uint64_t a, uint64_t b, unsigned bits, bool has_sign)
{
    if (bits < 64)
        return a * b >> bits;

    uint64_t middle = (a >> 32) * (uint32_t)b + ((uint64_t)(uint32_t)a * (uint32_t)b >> 32);
    uint64_t high = (a >> 32) * (b >> 32) + (middle >> 32) +
                    (((uint32_t)a * (b >> 32) + (uint32_t)middle) >> 32);
    return has_sign ? high - (a >> 63 ? b : 0) - (b >> 63 ? a : 0) : high;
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

#define LANEWISE(function) .run = run_lanewise, .compute = (function)

enum {
    NARROW_TYPES = ONLY(U16) | ONLY(U32) | ONLY(S16) | ONLY(S32),
    WORD_BITS = ONLY(B32) | ONLY(B64),
    WORD_INTEGERS = ONLY(U32) | ONLY(U64) | ONLY(S32) | ONLY(S64),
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
    {"copysign", FLOAT_TYPES, "dss", LANEWISE(copy_sign)},
    {0},
};
