/* Moves, comparisons, selections and predicate logic. */
#include "machine.h"

#include <math.h>

static void run_move(warp *w, const instruction *in, lane_mask lanes)
{
    row spare;

    write_row(w, in->operands, read_row(w, &in->operands[1], spare), lanes);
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

        for (int lane = 0; lane < LANES; lane++)
            result[lane] |= (part[lane] & mask) << i * width;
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

static const char *choose_move(instruction *in, unsigned *sm)
{
    (void)sm;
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

typedef struct outcomes {
    lane_mask less, greater, unordered;
} outcomes;

static outcomes compare_integers(const uint64_t *a, const uint64_t *b, value_type type)
{
    /* With the sign bit flipped, signed numbers order as unsigned ones. */
    uint64_t mask = low_bits(type_bits(type));
    uint64_t sign = sign_bit(type);
    outcomes found = {0};

    for (int lane = LANES - 1; lane >= 0; lane--) {
        uint64_t left = (a[lane] & mask) ^ sign;
        uint64_t right = (b[lane] & mask) ^ sign;

        found.less = 2 * found.less + (left < right);
        found.greater = 2 * found.greater + (left > right);
    }
    return found;
}

static inline double compared_value(uint64_t bits, value_type type, bool flushes)
{
    if (flushes)
        bits = flush_subnormal(bits, type);
    return type == F32 ? as_f32(bits) : type == F64 ? as_f64(bits) : float_value(bits, type);
}

static outcomes compare_floats(const uint64_t *a, const uint64_t *b, value_type type, bool flushes)
{
    outcomes found = {0};

    for (int lane = LANES - 1; lane >= 0; lane--) {
        double left = compared_value(a[lane], type, flushes);
        double right = compared_value(b[lane], type, flushes);

        found.less = 2 * found.less + (left < right);
        found.greater = 2 * found.greater + (left > right);
        found.unordered = 2 * found.unordered + isunordered(left, right);
    }
    return found;
}

static lane_mask compare(warp *w, const instruction *in, const operand *pair, value_type type)
{
    row spare[2];
    const uint64_t *a = read_row(w, &pair[0], spare[0]);
    const uint64_t *b = read_row(w, &pair[1], spare[1]);
    outcomes found =
        is_float(type) ? compare_floats(a, b, type, in->flags & FTZ) : compare_integers(a, b, type);

    return (in->variant & LESS ? found.less : 0) | (in->variant & GREATER ? found.greater : 0) |
           (in->variant & UNORDERED ? found.unordered : 0) |
           (in->variant & EQUAL ? ~(found.less | found.greater | found.unordered) : 0);
}

/* setp p|q, a, b, c gives the comparison and its opposite, each combined with c. */
#define COMPARISON(name, combined)                                                                 \
    static void name(warp *w, const instruction *in, lane_mask lanes)                              \
    {                                                                                              \
        lane_mask holds = compare(w, in, &in->operands[2], in->type);                              \
        lane_mask c = in->operand_count > 4 ? read_mask(w, &in->operands[4]) : ALL_LANES;          \
        write_mask(w, &in->operands[0], holds combined c, lanes);                                  \
        write_mask(w, &in->operands[1], ~holds combined c, lanes);                                 \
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
COMPARISON(run_compare_and, &)
COMPARISON(run_compare_or, |)
COMPARISON(run_compare_xor, ^)
LOGIC(run_copy, a)
LOGIC(run_not, ~a)
LOGIC(run_and, a & b)
LOGIC(run_or, a | b)
LOGIC(run_xor, a ^ b)
// clang-format on

static void run_set(warp *w, const instruction *in, lane_mask lanes)
{
    lane_mask holds = compare(w, in, &in->operands[1], in->source_type);
    uint64_t truth = in->type == F32 ? f32_bits(1) : UINT32_MAX;

    for (EACH_LANE(lane, lanes))
        w->registers[in->operands->index][lane] = holds & LANE(lane) ? truth : 0;
}

enum { IS_NAN = 1, IS_INFINITE = 2, IS_SUBNORMAL = 4, IS_NORMAL = 8 /* or zero */ };

static void run_test(warp *w, const instruction *in, lane_mask lanes)
{
    row spare;
    const uint64_t *bits = read_row(w, &in->operands[1], spare);
    double least = in->type == F32 ? 0x1p-126 : 0x1p-1022;
    lane_mask holds = 0;

    for (int lane = 0; lane < LANES; lane++) {
        double size = fabs(compared_value(bits[lane], in->type, false));
        unsigned kind = isnan(size)                ? IS_NAN
                        : isinf(size)              ? IS_INFINITE
                        : size > 0 && size < least ? IS_SUBNORMAL
                                                   : IS_NORMAL;

        holds |= kind & in->variant ? LANE(lane) : 0;
    }
    write_mask(w, in->operands, holds, lanes);
}

static const char *check_comparison(instruction *in, unsigned *sm)
{
    value_type type = in->source_type == NO_TYPE ? in->type : in->source_type;

    if (type == BF16)
        *sm = 90;
    if (!is_float(type) && (in->variant & UNORDERED || (in->flags & FTZ)))
        return "is for floating-point types";
    if ((ONLY(type) & BIT_TYPES) && in->variant != EQUAL && in->variant != (LESS | GREATER))
        return "cannot order a .b type";
    return NULL;
}

enum { COMPARED_TYPES = PLAIN_TYPES | ONLY(F16) | ONLY(BF16) };

#define COMPARING(function)                                                                        \
    .run = (function), .allows = FTZ, .needs = COMPARES, .prepare = check_comparison
#define TESTING(kinds) FLOAT_TYPES, "qs", .run = run_test, .variant = (kinds)

const opcode move_opcodes[] = {
    {"mov", PLAIN_TYPES, "xy", .run = run_move, .prepare = choose_move},
    {"selp", PLAIN_TYPES, "dssp", .run = run_select},
    {"setp", COMPARED_TYPES, "q|ss", COMPARING(run_compare_and)},
    {"setp.and", COMPARED_TYPES, "q|ssp", COMPARING(run_compare_and)},
    {"setp.or", COMPARED_TYPES, "q|ssp", COMPARING(run_compare_or)},
    {"setp.xor", COMPARED_TYPES, "q|ssp", COMPARING(run_compare_xor)},
    {"set", ONLY(U32) | ONLY(S32) | ONLY(F32), "doo", COMPARING(run_set),
     .source_types = PLAIN_TYPES},
    {"mov", ONLY(PRED), "qp", .run = run_copy},
    {"not", ONLY(PRED), "qp", .run = run_not},
    {"and", ONLY(PRED), "qpp", .run = run_and},
    {"or", ONLY(PRED), "qpp", .run = run_or},
    {"xor", ONLY(PRED), "qpp", .run = run_xor},
    {"testp.finite", TESTING(IS_SUBNORMAL | IS_NORMAL)},
    {"testp.infinite", TESTING(IS_INFINITE)},
    {"testp.number", TESTING(IS_INFINITE | IS_SUBNORMAL | IS_NORMAL)},
    {"testp.notanumber", TESTING(IS_NAN)},
    {"testp.normal", TESTING(IS_NORMAL)},
    {"testp.subnormal", TESTING(IS_SUBNORMAL)},
    {0},
};
