/* Moves, comparisons, selections and predicate logic. */
#include "machine.h"

#include <math.h>

static void run_move(warp *w, const instruction *in, lane_mask lanes)
{
    row spare;

    write_row(w, in->operands, read_row(w, &in->operands[1], spare), lanes);
}

static void run_move_wide(warp *w, const instruction *in, lane_mask lanes)
{
    row halves[2];

    for (int i = 0; i < 2; i++)
        memmove(halves[i], read_row(w, &in->operands[2 + i], halves[i]), sizeof(row));
    for (int i = 0; i < 2; i++)
        write_row(w, &in->operands[i], halves[i], lanes);
}

static void run_pack(warp *w, const instruction *in, lane_mask lanes)
{
    unsigned parts = in->operand_count - 1;
    unsigned width = type_bits(in->type) / parts;
    uint64_t mask = low_bits(width);
    row result = {0};
    row spare;

    for (unsigned i = 0; i < parts; i++) {
        const uint64_t *part = read_row(w, &in->operands[i + 1], spare);
        unsigned shift = i * width;

        for (int lane = 0; lane < LANES; lane++)
            result[lane] |= (part[lane] & mask) << shift;
    }
    write_row(w, in->operands, result, lanes);
}

static void run_unpack(warp *w, const instruction *in, lane_mask lanes)
{
    unsigned parts = in->operand_count - 1;
    unsigned width = type_bits(in->type) / parts;
    row spare;
    row part;
    const uint64_t *whole = read_row(w, &in->operands[parts], spare);

    for (unsigned i = 0; i < parts; i++) {
        for (int lane = 0; lane < LANES; lane++)
            part[lane] = whole[lane] >> i * width;
        write_row(w, &in->operands[i], part, lanes);
    }
}

static const char *choose_move(instruction *in, requirement *least)
{
    (void)least;
    if (in->operand_count > 2)
        in->run = in->operands[1].written ? run_unpack : run_pack;
    return NULL;
}

static void run_select(warp *w, const instruction *in, lane_mask lanes)
{
    lane_mask chosen = read_mask(w, &in->operands[3]);
    row spare[2];
    row result;

    if (!(lanes & chosen) || !(lanes & ~chosen)) {
        write_row(w, in->operands, read_row(w, &in->operands[lanes & chosen ? 1 : 2], spare[0]),
                  lanes);
        return;
    }

    const uint64_t *choices[] = {read_row(w, &in->operands[2], spare[0]),
                                 read_row(w, &in->operands[1], spare[1])};
    for (int lane = 0; lane < LANES; lane++)
        result[lane] = choices[chosen >> lane & 1][lane];
    write_row(w, in->operands, result, lanes);
}

static void select_by_sign(uint64_t *restrict out, const uint64_t *const *sources,
                           const instruction *in)
{
    for (int lane = 0; lane < LANES; lane++) {
        uint64_t c = in->flags & FTZ ? flush_subnormal(sources[2][lane], F32) : sources[2][lane];

        out[lane] =
            sources[(in->source_type == F32 ? as_f32(c) >= 0 : (int32_t)c >= 0) ? 0 : 1][lane];
    }
}

/* Each lane's outcome is a byte. One multiplication then packs eight of them into a mask. */
static lane_mask lanes_with(const uint8_t outcomes[LANES], unsigned wanted)
{
    const uint64_t ones = 0x0101010101010101;
    lane_mask found = 0;

    for (int lane = 0; lane < LANES; lane += 8) {
        uint64_t eight;

        memcpy(&eight, outcomes + lane, sizeof eight);
        eight = ((eight & wanted * ones) + 0x7f * ones) >> 7 & ones;
        found |= (lane_mask)(eight * 0x0102040810204080 >> 56) << lane;
    }
    return found;
}

#define ORDERING(name, number, value_of)                                                           \
    static void name(uint8_t *restrict outcomes, const uint64_t *a, const uint64_t *b,             \
                     value_type type, bool flushes)                                                \
    {                                                                                              \
        const uint64_t mask = low_bits(type_bits(type)), sign = sign_bit(type);                    \
        (void)mask, (void)sign, (void)flushes;                                                     \
        for (int lane = 0; lane < LANES; lane++) {                                                 \
            uint64_t bits = a[lane];                                                               \
            const number left = (value_of);                                                        \
            bits = b[lane];                                                                        \
            const number right = (value_of);                                                       \
            unsigned order =                                                                       \
                (left < right) * LESS | (left == right) * EQUAL | (left > right) * GREATER;        \
            outcomes[lane] = order | !order * UNORDERED;                                           \
        }                                                                                          \
    }

/* With the sign bit flipped, signed numbers order as unsigned ones. */
// clang-format off
ORDERING(order_narrow, uint32_t, ((uint32_t)bits & (uint32_t)mask) ^ (uint32_t)sign)
ORDERING(order_wide, uint64_t, bits ^ sign)
ORDERING(order_f32, float, as_f32(bits))
ORDERING(order_f64, double, as_f64(bits))
ORDERING(order_floats, double, float_value(flushes ? flush_subnormal(bits, type) : bits, type))
// clang-format on

static lane_mask compare(const instruction *in, const uint64_t *a, const uint64_t *b,
                         value_type type)
{
    uint8_t outcomes[LANES];
    bool flushes = in->flags & FTZ;

    if (!is_float(type))
        (type_bits(type) == 64 ? order_wide : order_narrow)(outcomes, a, b, type, false);
    else if (flushes || type_bits(type) == 16)
        order_floats(outcomes, a, b, type, flushes);
    else
        (type == F32 ? order_f32 : order_f64)(outcomes, a, b, type, false);
    return lanes_with(outcomes, in->variant);
}

static lane_mask compare_high_halves(const instruction *in, const uint64_t *a, const uint64_t *b,
                                     value_type type)
{
    row parts[2];

    for (int lane = 0; lane < LANES; lane++) {
        parts[0][lane] = a[lane] >> 16;
        parts[1][lane] = b[lane] >> 16;
    }
    return compare(in, parts[0], parts[1], type);
}

/* Gives the comparison and its opposite; or for pairs, that of the low halves and of the high. */
static void compare_sources(const warp *w, const instruction *in, const operand *sources,
                            value_type type, lane_mask holds[2])
{
    row spare[2];
    const uint64_t *a = read_row(w, &sources[0], spare[0]);
    const uint64_t *b = read_row(w, &sources[1], spare[1]);

    holds[0] = compare(in, a, b, element_type(type));
    holds[1] =
        type == element_type(type) ? ~holds[0] : compare_high_halves(in, a, b, element_type(type));
}

/* Truth is 1.0 or all ones. A pair of halves gets an answer for each. */
static void write_truths(warp *w, const instruction *in, lane_mask low, lane_mask high,
                         lane_mask lanes)
{
    bool is_pair = in->source_type != element_type(in->source_type);
    uint64_t truth = is_float(in->type) ? round_float(1, element_type(in->type), RN)
                                        : low_bits(is_pair ? 16 : type_bits(in->type));

    for (EACH_LANE(lane, lanes))
        w->registers[in->operands->index][lane] =
            (low >> lane & 1) * truth | (is_pair && (high >> lane & 1)) * truth << 16;
}

/* setp p|q, a, b, c and set d, a, b, c combine each answer with c. */
#define COMPARISON(setp, set, combined)                                                            \
    static void setp(warp *w, const instruction *in, lane_mask lanes)                              \
    {                                                                                              \
        lane_mask c = in->operand_count > 4 ? read_mask(w, &in->operands[4]) : ALL_LANES;          \
        lane_mask holds[2];                                                                        \
        compare_sources(w, in, &in->operands[2], in->type, holds);                                 \
        write_mask(w, &in->operands[0], holds[0] combined c, lanes);                               \
        write_mask(w, &in->operands[1], holds[1] combined c, lanes);                               \
    }                                                                                              \
    static void set(warp *w, const instruction *in, lane_mask lanes)                               \
    {                                                                                              \
        lane_mask c = in->operand_count > 3 ? read_mask(w, &in->operands[3]) : ALL_LANES;          \
        lane_mask holds[2];                                                                        \
        compare_sources(w, in, &in->operands[1], in->source_type, holds);                          \
        write_truths(w, in, holds[0] combined c, holds[1] combined c, lanes);                      \
    }

#define LOGIC(name, expression)                                                                    \
    static void name(warp *w, const instruction *in, lane_mask lanes)                              \
    {                                                                                              \
        lane_mask a = read_mask(w, &in->operands[1]);                                              \
        lane_mask b = read_mask(w, &in->operands[in->operand_count - 1]);                          \
        (void)b;                                                                                   \
        write_mask(w, in->operands, expression, lanes);                                            \
    }

// clang-format off
COMPARISON(run_compare_and, run_set_and, &)
COMPARISON(run_compare_or, run_set_or, |)
COMPARISON(run_compare_xor, run_set_xor, ^)
LOGIC(run_copy, a)
LOGIC(run_not, ~a)
LOGIC(run_and, a & b)
LOGIC(run_or, a | b)
LOGIC(run_xor, a ^ b)
// clang-format on

enum { IS_NAN = 1, IS_INFINITE = 2, IS_SUBNORMAL = 4, IS_NORMAL = 8 /* or zero */ };

static void run_test(warp *w, const instruction *in, lane_mask lanes)
{
    row spare;
    const uint64_t *bits = read_row(w, &in->operands[1], spare);
    double least = in->type == F32 ? 0x1p-126 : 0x1p-1022;
    lane_mask holds = 0;

    for (int lane = 0; lane < LANES; lane++) {
        double size = fabs(float_value(bits[lane], in->type));
        unsigned kind = isnan(size)                ? IS_NAN
                        : isinf(size)              ? IS_INFINITE
                        : size > 0 && size < least ? IS_SUBNORMAL
                                                   : IS_NORMAL;

        holds |= kind & in->variant ? LANE(lane) : 0;
    }
    write_mask(w, in->operands, holds, lanes);
}

static const char *check_comparison(instruction *in, requirement *least)
{
    value_type type = in->source_type == NO_TYPE ? in->type : in->source_type;

    if (in->type != element_type(in->type) && in->type != type)
        return "cannot give that type";
    if (element_type(type) == BF16 || in->type == BF16)
        least->sm = 90;
    if (!is_float(type) && (in->variant & UNORDERED || (in->flags & FTZ)))
        return "is for floating-point types";
    if ((ONLY(type) & BIT_TYPES) && in->variant != EQUAL && in->variant != (LESS | GREATER))
        return "cannot order a .b type";
    return NULL;
}

enum {
    COMPARED_TYPES = PLAIN_TYPES | F16_TYPES | BF16_TYPES,
    ANSWER_TYPES = INTEGERS_32 | ONLY(U16) | ONLY(S16) | ONLY(F32) | F16_TYPES | BF16_TYPES,
};

#define COMPARING(function)                                                                        \
    .run = (function), .allows = FTZ, .needs = COMPARES, .prepare = check_comparison
#define SETTING(function) COMPARING(function), .source_types = COMPARED_TYPES
#define TESTING(kinds) FLOAT_TYPES, "qs", .run = run_test, .variant = (kinds)

const opcode move_opcodes[] = {
    {"mov", PLAIN_TYPES, "xy", .run = run_move, .prepare = choose_move},
    {"selp", PLAIN_TYPES, "dssp", .run = run_select, .passes = SELECTS},
    {"setp", COMPARED_TYPES, "q|ss", COMPARING(run_compare_and)},
    {"setp.and", COMPARED_TYPES, "q|ssp", COMPARING(run_compare_and)},
    {"setp.or", COMPARED_TYPES, "q|ssp", COMPARING(run_compare_or)},
    {"setp.xor", COMPARED_TYPES, "q|ssp", COMPARING(run_compare_xor)},
    {"set", ANSWER_TYPES, "doo", SETTING(run_set_and)},
    {"set.and", ANSWER_TYPES, "doop", SETTING(run_set_and)},
    {"set.or", ANSWER_TYPES, "doop", SETTING(run_set_or)},
    {"set.xor", ANSWER_TYPES, "doop", SETTING(run_set_xor)},
    {"slct", PLAIN_TYPES, "dsso", LANEWISE(select_by_sign), .source_types = ONLY(S32)},
    {"slct", PLAIN_TYPES, "dsso", LANEWISE(select_by_sign), .source_types = ONLY(F32),
     .allows = FTZ},
    {"mov", ONLY(B128), "vw", .run = run_move_wide},
    {"mov", ONLY(PRED), "qp", .run = run_copy},
    {"not", ONLY(PRED), "qp", .run = run_not},
    {"and", ONLY(PRED), "qpp", .run = run_and, .passes = ANDS},
    {"or", ONLY(PRED), "qpp", .run = run_or, .passes = ORS},
    {"xor", ONLY(PRED), "qpp", .run = run_xor},
    {"testp.finite", TESTING(IS_SUBNORMAL | IS_NORMAL)},
    {"testp.infinite", TESTING(IS_INFINITE)},
    {"testp.number", TESTING(IS_INFINITE | IS_SUBNORMAL | IS_NORMAL)},
    {"testp.notanumber", TESTING(IS_NAN)},
    {"testp.normal", TESTING(IS_NORMAL)},
    {"testp.subnormal", TESTING(IS_SUBNORMAL)},
    {0},
};
