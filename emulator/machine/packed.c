/* Integer instructions on the bytes or halves of a word, and the video instructions. */
#include "machine.h"

/* An instruction's `variant`: an operation or a comparison, and flags. */
enum { ADD, SUBTRACT, AVERAGE, DISTANCE, MINIMUM, MAXIMUM, SHIFT_LEFT, SHIFT_RIGHT, OPERATION = 7 };
enum { WRAPS = 8, ON_BYTES = 16, ON_HALVES = 32, ACCUMULATES = 64, UPPER_BYTES = 128 };

static unsigned part_bits(const instruction *in)
{
    return in->variant & ON_BYTES ? 8 : in->variant & ON_HALVES ? 16 : 32;
}

static int64_t part_of(uint64_t word, unsigned index, unsigned bits, value_type type)
{
    uint64_t sign = (uint64_t)is_signed(element_type(type)) << (bits - 1);

    return (int64_t)extend(word >> index * bits, low_bits(bits), sign);
}

static int64_t operate(const instruction *in, int64_t a, int64_t b)
{
    unsigned count = in->variant & WRAPS ? b & 31 : (uint64_t)b < 32 ? b : 32;

    if (in->flags & COMPARES)
        return (in->variant & (a < b ? LESS : a == b ? EQUAL : GREATER)) != 0;
    switch (in->variant & OPERATION) {
    case ADD:
        return a + b;
    case SUBTRACT:
        return a - b;
    case AVERAGE:
        return (a + b + (a + b < 0 ? -1 : 1)) / 2;
    case DISTANCE:
        return a < b ? b - a : a - b;
    case SHIFT_LEFT:
        return (int64_t)((uint64_t)a << count);
    case SHIFT_RIGHT:
        return a >> count;
    case MINIMUM:
        return a < b ? a : b;
    default:
        return a < b ? b : a;
    }
}

static uint32_t on_elements(const instruction *in, uint64_t a, uint64_t b, uint64_t c)
{
    unsigned bits = type_bits(element_type(in->type));
    uint64_t result = 0;

    (void)c;
    for (unsigned i = 0; i < 32 / bits; i++) {
        int64_t value = operate(in, part_of(a, i, bits, in->type), part_of(b, i, bits, in->type));

        if (value > 0 || !(in->flags & RELU))
            result |= ((uint64_t)value & low_bits(bits)) << i * bits;
    }
    return result;
}

static uint32_t as_video(const instruction *in, uint64_t a, uint64_t b, uint64_t c)
{
    unsigned bits = part_bits(in);
    uint64_t merged = 0;

    for (unsigned i = 0; i < 32 / bits; i++) {
        int64_t value =
            operate(in, part_of(a, i, bits, in->source_type), part_of(b, i, bits, in->third_type));

        if (in->flags & SAT)
            value = clamp_integer(value, bits, is_signed(in->type));
        merged |= ((uint64_t)value & low_bits(bits)) << i * bits;
        c += value;
    }
    return in->variant & ACCUMULATES ? c : merged;
}

static uint32_t dot_product(const instruction *in, uint64_t a, uint64_t b, uint64_t c)
{
    unsigned bits = part_bits(in);

    for (unsigned i = 0; i < 32 / bits; i++)
        c += part_of(a, i, bits, in->type) *
             part_of(b, i + (in->variant & UPPER_BYTES ? 2 : 0), 8, in->source_type);
    return c;
}

/* cvt.pack. Its 2- and 4-bit types are part of its name, and its `variant` is their width. */
enum { HAS_SIGN = 8 };

static uint32_t saturated_pair(const instruction *in, uint64_t a, uint64_t b, uint64_t c)
{
    unsigned bits = in->variant ? in->variant & ~HAS_SIGN : type_bits(in->type);
    bool has_sign = in->variant ? in->variant & HAS_SIGN : is_signed(in->type);
    uint64_t high = clamp_integer((int32_t)a, bits, has_sign) & low_bits(bits);
    uint64_t low = clamp_integer((int32_t)b, bits, has_sign) & low_bits(bits);

    return (c << bits | high) << bits | low;
}

#define EVERY_LANE(name, function)                                                                 \
    static void name(uint64_t *restrict out, const uint64_t *const *sources,                       \
                     const instruction *in)                                                        \
    {                                                                                              \
        for (int lane = 0; lane < LANES; lane++)                                                   \
            out[lane] = function(in, sources[0][lane], sources[1][lane], sources[2][lane]);        \
    }

EVERY_LANE(elementwise, on_elements)
EVERY_LANE(video, as_video)
EVERY_LANE(dot, dot_product)
EVERY_LANE(pack, saturated_pair)

/* vset names only its sources' types. */
static const char *prepare_comparison(instruction *in, requirement *least)
{
    (void)least;
    in->third_type = in->source_type;
    in->source_type = in->type;
    return in->variant & UNORDERED ? "is not a comparison of integers" : NULL;
}

enum { PAIRS = ONLY(U16X2) | ONLY(S16X2), RECTIFIED = ONLY(S16X2) | ONLY(S32) };

#define ELEMENTWISE(operation)                                                                     \
    "dss", LANEWISE(elementwise), .variant = (operation), .sm = 90, .version = 80
#define DOT(how) INTEGERS_32, "dsos", LANEWISE(dot), .source_types = INTEGERS_32, .variant = (how)
#define PACK(shape) shape, LANEWISE(pack), .needs = SAT, .sm = 72
#define PACK_BITS(bits)                                                                            \
    ONLY(S32), "nuuu", LANEWISE(pack), .needs = SAT, .source_types = ONLY(B32), .variant = (bits), \
                                       .sm = 75
// clang-format off
#define VIDEO(how)                                                                                 \
    LANEWISE(video), .source_types = INTEGERS_32, .third_types = INTEGERS_32, .variant = (how)
#define VIDEO_SET(how)                                                                             \
    LANEWISE(video), .source_types = INTEGERS_32, .variant = (how), .needs = COMPARES,             \
    .prepare = prepare_comparison
#define WORD_ROWS(name, how, modifiers)                                                            \
    {name, INTEGERS_32, "duu", VIDEO(how), .allows = (modifiers)},                                 \
    {name ".add", INTEGERS_32, "duuu", VIDEO((how) | ACCUMULATES), .allows = (modifiers)}
#define PART_ROWS(name, how)                                                                       \
    {name "2", INTEGERS_32, "duuu", VIDEO((how) | ON_HALVES), .allows = SAT},                      \
    {name "4", INTEGERS_32, "duuu", VIDEO((how) | ON_BYTES), .allows = SAT},                       \
    {name "2.add", INTEGERS_32, "duuu", VIDEO((how) | ON_HALVES | ACCUMULATES)},                   \
    {name "4.add", INTEGERS_32, "duuu", VIDEO((how) | ON_BYTES | ACCUMULATES)}
#define VIDEO_ROWS(name, how) WORD_ROWS(name, how, SAT), PART_ROWS(name, how)
// clang-format on

const opcode packed_opcodes[] = {
    {"add", PAIRS, ELEMENTWISE(ADD)},
    {"min", PAIRS, ELEMENTWISE(MINIMUM)},
    {"max", PAIRS, ELEMENTWISE(MAXIMUM)},
    {"min", RECTIFIED, ELEMENTWISE(MINIMUM), .needs = RELU},
    {"max", RECTIFIED, ELEMENTWISE(MAXIMUM), .needs = RELU},
    {"dp4a", DOT(ON_BYTES)},
    {"dp2a.lo", DOT(ON_HALVES)},
    {"dp2a.hi", DOT(ON_HALVES | UPPER_BYTES)},
    {"cvt.pack", ONLY(U16) | ONLY(S16), PACK("nuu"), .source_types = ONLY(S32)},
    {"cvt.pack", ONLY(U8) | ONLY(S8), PACK("nuuu"), .source_types = ONLY(S32),
     .third_types = ONLY(B32)},
    {"cvt.pack.u4", PACK_BITS(4)},
    {"cvt.pack.s4", PACK_BITS(4 | HAS_SIGN)},
    {"cvt.pack.u2", PACK_BITS(2)},
    {"cvt.pack.s2", PACK_BITS(2 | HAS_SIGN)},
    VIDEO_ROWS("vadd", ADD),
    VIDEO_ROWS("vsub", SUBTRACT),
    PART_ROWS("vavrg", AVERAGE),
    VIDEO_ROWS("vabsdiff", DISTANCE),
    VIDEO_ROWS("vmin", MINIMUM),
    VIDEO_ROWS("vmax", MAXIMUM),
    WORD_ROWS("vshl.clamp", SHIFT_LEFT, 0),
    WORD_ROWS("vshl.wrap", SHIFT_LEFT | WRAPS, 0),
    WORD_ROWS("vshr.clamp", SHIFT_RIGHT, SAT),
    WORD_ROWS("vshr.wrap", SHIFT_RIGHT | WRAPS, SAT),
    {"vset", INTEGERS_32, "duu", VIDEO_SET(0)},
    {"vset2", INTEGERS_32, "duuu", VIDEO_SET(ON_HALVES)},
    {"vset4", INTEGERS_32, "duuu", VIDEO_SET(ON_BYTES)},
    {"vset.add", INTEGERS_32, "duuu", VIDEO_SET(ACCUMULATES)},
    {"vset2.add", INTEGERS_32, "duuu", VIDEO_SET(ON_HALVES | ACCUMULATES)},
    {"vset4.add", INTEGERS_32, "duuu", VIDEO_SET(ON_BYTES | ACCUMULATES)},
    {0},
};
