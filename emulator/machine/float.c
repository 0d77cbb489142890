/* Floating-point arithmetic. Half types compute in f64 and round once. */
#include "machine.h"

#include <fenv.h>
#include <math.h>

/* f32 arithmetic gives one NaN, whatever its sources held. */
static inline uint32_t f32_result(float value)
{
    uint32_t is_nan = -(uint32_t)isunordered(value, value);

    return (f32_bits(value) & ~is_nan) | (F32_NAN & is_nan);
}

#define FLOAT_OP(name, type, from_bits, to_bits, expression)                                       \
    static void name(uint64_t *restrict out, const uint64_t *const *sources,                       \
                     const instruction *in)                                                        \
    {                                                                                              \
        const uint64_t *first = sources[0], *second = sources[1], *third = sources[2];             \
        const bool keeps_nan = in->flags & KEEP_NAN;                                               \
        for (int lane = 0; lane < LANES; lane++) {                                                 \
            const type a = from_bits(first[lane]), b = from_bits(second[lane]);                    \
            const type c = from_bits(third[lane]);                                                 \
            (void)b, (void)c, (void)keeps_nan;                                                     \
            out[lane] = to_bits(expression);                                                       \
        }                                                                                          \
    }
#define F32_OP(name, expression) FLOAT_OP(name, float, as_f32, f32_result, expression)
#define F64_OP(name, expression) FLOAT_OP(name, double, as_f64, f64_bits, expression)
#define BOTH_OP(name, expression) F32_OP(name##_f32, expression) F64_OP(name##_f64, expression)

/* A NaN loses, unless .NaN is given. Merging the bits of equal values puts +0 above -0. */
#define EXTREME(name, type, word, from_bits, to_bits, beats, merge)                                \
    static inline type name(type a, type b, bool keeps_nan)                                        \
    {                                                                                              \
        word takes_b = -(word)((b beats a) | (isunordered(a, a) & !keeps_nan) |                    \
                               (isunordered(b, b) & keeps_nan));                                   \
        word chosen = (to_bits(b) & takes_b) | (to_bits(a) & ~takes_b);                            \
        word tied = -(word)(a == b);                                                               \
        return from_bits((chosen & ~tied) | ((to_bits(a) merge to_bits(b)) & tied));               \
    }

// clang-format off
EXTREME(smaller_f32, float, uint32_t, as_f32, f32_bits, <, |)
EXTREME(larger_f32, float, uint32_t, as_f32, f32_bits, >, &)
EXTREME(smaller_f64, double, uint64_t, as_f64, f64_bits, <, |)
EXTREME(larger_f64, double, uint64_t, as_f64, f64_bits, >, &)
// clang-format on

/* Rounds to odd, so that rounding again to a half type is right. The product is exact. */
static double fma_for_halves(double a, double b, double c)
{
    double product = a * b;
    double sum = product + c;
    double part = sum - product;
    double lost = (product - (sum - part)) + (c - part);

    if (!isfinite(sum) || lost == 0 || (f64_bits(sum) & 1))
        return sum;
    return nextafter(sum, lost > 0 ? INFINITY : -INFINITY);
}

/* The .approx.ftz.f64 forms read and write only a double's upper word. */
static double upper_word(double value)
{
    if (isnan(value))
        return as_f64((uint64_t)F32_NAN << 32);
    return as_f64(f64_bits(value) & ~low_bits(32));
}

// clang-format off
BOTH_OP(add, a + b)
BOTH_OP(subtract, a - b)
BOTH_OP(multiply, a * b)
BOTH_OP(divide, a / b)
BOTH_OP(reciprocal, 1 / a)
BOTH_OP(negate, -a)
F32_OP(minimum_f32, smaller_f32(a, b, keeps_nan))
F64_OP(minimum_f64, smaller_f64(a, b, keeps_nan))
F32_OP(maximum_f32, larger_f32(a, b, keeps_nan))
F64_OP(maximum_f64, larger_f64(a, b, keeps_nan))
F32_OP(minimum_of_three_f32, smaller_f32(smaller_f32(a, b, keeps_nan), c, keeps_nan))
F32_OP(maximum_of_three_f32, larger_f32(larger_f32(a, b, keeps_nan), c, keeps_nan))
F32_OP(least_size_of_three_f32, smaller_f32(smaller_f32(fabsf(a), fabsf(b), keeps_nan), fabsf(c), keeps_nan))
F32_OP(most_size_of_three_f32, larger_f32(larger_f32(fabsf(a), fabsf(b), keeps_nan), fabsf(c), keeps_nan))
F32_OP(least_size_f32, smaller_f32(fabsf(a), fabsf(b), keeps_nan) * copysignf(1, a) * copysignf(1, b))
F32_OP(most_size_f32, larger_f32(fabsf(a), fabsf(b), keeps_nan) * copysignf(1, a) * copysignf(1, b))
F64_OP(least_size_f64, smaller_f64(fabs(a), fabs(b), keeps_nan) * copysign(1, a) * copysign(1, b))
F64_OP(most_size_f64, larger_f64(fabs(a), fabs(b), keeps_nan) * copysign(1, a) * copysign(1, b))
F32_OP(absolute_f32, fabsf(a))
F64_OP(absolute_f64, fabs(a))
F32_OP(fma_f32, fmaf(a, b, c))
F64_OP(fma_f64, fma(a, b, c))
F64_OP(fma_half, fma_for_halves(a, b, c))
F32_OP(quick_divide_f32, fabsf(b) > 0x1p126F ? a * copysignf(0, b) : a / b)
F64_OP(rough_reciprocal_f64, upper_word(1 / upper_word(a)))
F32_OP(root_f32, a < 0 ? NAN : sqrtf(a))
F64_OP(root_f64, a < 0 ? NAN : sqrt(a))
F32_OP(inverse_root_f32, a < 0 ? NAN : (float)(1 / sqrt((double)a)))
F64_OP(inverse_root_f64, a < 0 ? NAN : 1 / sqrt(a))
F64_OP(rough_inverse_root_f64, upper_word(a < 0 ? NAN : 1 / sqrt(upper_word(a))))
F32_OP(exp2_f32, a < -160 ? 0 : exp2f(a))
F64_OP(exp2_f64, exp2(a))
F32_OP(log2_f32, log2f(a))
F32_OP(tanh_f32, tanhf(a))
F64_OP(tanh_f64, tanh(a))
F32_OP(sine_f32, sinf(a))
F32_OP(cosine_f32, cosf(a))
// clang-format on

static void flush_row(uint64_t *restrict out, const uint64_t *restrict values, value_type type)
{
    if (type == F64) {
        for (int lane = 0; lane < LANES; lane++)
            out[lane] = flush_subnormal(values[lane], F64);
        return;
    }
    for (int lane = 0; lane < LANES; lane++) {
        uint32_t bits = values[lane];

        out[lane] = bits & (bits & 0x7f800000 ? UINT32_MAX : 0x80000000);
    }
}

static void read_sources(warp *w, const instruction *in, row spare[3], const uint64_t *sources[3])
{
    for (int i = 0; i < 3; i++)
        sources[i] = !i || i < in->operand_count - 1 ? read_row(w, &in->operands[i + 1], spare[i])
                                                     : sources[0];
}

/* Gives `sources`' result, which is in `computed` or `spare`. */
static uint64_t *compute_float(const instruction *in, value_type type, const uint64_t *sources[3],
                               uint64_t *computed, row spare[3])
{
    uint64_t *result = computed;

    for (int i = 0; (in->flags & FTZ) && i < 3 && i < in->operand_count - 1; i++) {
        flush_row(spare[i], sources[i], type);
        sources[i] = spare[i];
    }
    if (in->flags & (RZ | RM | RP))
        fesetround(in->flags & RZ ? FE_TOWARDZERO : in->flags & RM ? FE_DOWNWARD : FE_UPWARD);
    in->compute(computed, sources, in);
    if (in->flags & (RZ | RM | RP))
        fesetround(FE_TONEAREST);
    if (in->flags & FTZ) {
        result = spare[0];
        flush_row(result, computed, type);
    }
    for (int lane = 0; (in->flags & SAT) && lane < LANES; lane++)
        result[lane] = f32_bits((float)clamp_float(as_f32(result[lane]), SAT));
    return result;
}

static void run_float(warp *w, const instruction *in, lane_mask lanes)
{
    row spare[3], flushed[3], computed;
    const uint64_t *sources[3];

    read_sources(w, in, spare, sources);
    write_row(w, in->operands, compute_float(in, in->type, sources, computed, flushed), lanes);
}

static void run_float_pair(warp *w, const instruction *in, lane_mask lanes)
{
    row spare[3], halves[3], flushed[3], computed;
    row result = {0};
    const uint64_t *sources[3];

    read_sources(w, in, spare, sources);
    for (unsigned shift = 0; shift < 64; shift += 32) {
        for (int i = 0; i < 3; i++)
            for (int lane = 0; lane < LANES; lane++)
                halves[i][lane] = sources[i][lane] >> shift;

        const uint64_t *half = compute_float(
            in, F32, (const uint64_t *[]){halves[0], halves[1], halves[2]}, computed, flushed);
        for (int lane = 0; lane < LANES; lane++)
            result[lane] |= half[lane] << shift;
    }
    write_row(w, in->operands, result, lanes);
}

/* Every source but the last is a half. */
static void run_mixed(warp *w, const instruction *in, lane_mask lanes)
{
    row spare[3], widened[2], flushed[3], computed;
    const uint64_t *sources[3];

    read_sources(w, in, spare, sources);
    for (int i = 0; i < 2 && i < in->operand_count - 2; i++) {
        for (int lane = 0; lane < LANES; lane++)
            widened[i][lane] = f32_bits((float)float_value(sources[i][lane], in->source_type));
        sources[i] = widened[i];
    }
    write_row(w, in->operands, compute_float(in, F32, sources, computed, flushed), lanes);
}

static const char *skip_unused_steps(instruction *in, requirement *least)
{
    (void)least;
    if (!(in->flags & (FTZ | SAT | RZ | RM | RP)))
        in->run = run_lanewise;
    return NULL;
}

static const char *prepare_extreme(instruction *in, requirement *least)
{
    if (in->operand_count > 3) {
        in->compute = in->compute == minimum_f32 ? minimum_of_three_f32 : maximum_of_three_f32;
        *least = (requirement){100, 88};
    }
    return skip_unused_steps(in, least);
}

static uint64_t flush_if_asked(uint64_t bits, const instruction *in)
{
    return in->flags & FTZ ? flush_subnormal(bits, element_type(in->type)) : bits;
}

static void run_half(warp *w, const instruction *in, lane_mask lanes)
{
    value_type type = element_type(in->type);
    row spare[3];
    row widened[3] = {{0}};
    row exact;
    row result = {0};
    const uint64_t *sources[3];

    read_sources(w, in, spare, sources);
    for (unsigned shift = 0; shift < type_bits(in->type); shift += 16) {
        for (int i = 0; i < 3 && i < in->operand_count - 1; i++)
            for (int lane = 0; lane < LANES; lane++)
                widened[i][lane] = f64_bits(
                    float_value(flush_if_asked(sources[i][lane] >> shift & 0xffff, in), type));
        in->compute(exact, (const uint64_t *[]){widened[0], widened[1], widened[2]}, in);
        for (int lane = 0; lane < LANES; lane++) {
            double value = clamp_float(as_f64(exact[lane]), in->flags);

            result[lane] |= flush_if_asked(round_float(value, type, RN), in) << shift;
        }
    }
    write_row(w, in->operands, result, lanes);
}

static void run_approximate(warp *w, const instruction *in, lane_mask lanes)
{
    step_function *accurate = type_bits(element_type(in->type)) == 16 ? run_half : run_float;

    if (w->cluster->job->error_sign)
        run_worst_case(w, in, lanes, accurate);
    else
        accurate(w, in, lanes);
}

#define APPROX(name, types, shape, function, kind)                                                 \
    name, types, shape, .run = run_approximate, .compute = (function), .variant = (kind)
#define ON_F32(name, shape, function)                                                              \
    name, ONLY(F32), shape, .run = run_float, .prepare = skip_unused_steps, .compute = function
#define ON_F64(name, shape, function)                                                              \
    name, ONLY(F64), shape, .run = run_float, .prepare = skip_unused_steps, .compute = function
#define EXTREME_F32(name, function)                                                                \
    name, ONLY(F32), "dss?s", .run = run_float, .prepare = prepare_extreme, .compute = (function), \
                              .allows = FTZ | KEEP_NAN
#define ON_F32X2(name, shape, function)                                                            \
    name, ONLY(F32X2), shape, .run = run_float_pair, .sm = 100, .compute = function
#define MIXED(name, shape, function)                                                               \
    name, ONLY(F32), shape, .run = run_mixed, .source_types = ONLY(F16) | ONLY(BF16), .sm = 100,   \
                            .compute = function
#define ON_F16(name, shape, function) name, F16_TYPES, shape, .run = run_half, .compute = function
#define ON_BF16(name, shape, function) name, BF16_TYPES, shape, .run = run_half, .compute = function

const opcode float_opcodes[] = {
    {ON_F32("add", "dss", add_f32), .allows = ROUNDING | FTZ | SAT},
    {ON_F32("sub", "dss", subtract_f32), .allows = ROUNDING | FTZ | SAT},
    {ON_F32("mul", "dss", multiply_f32), .allows = ROUNDING | FTZ | SAT},
    {ON_F32("fma", "dsss", fma_f32), .allows = FTZ | SAT, .needs = ROUNDING},
    {ON_F32("mad", "dsss", fma_f32), .allows = FTZ | SAT, .needs = ROUNDING},
    {ON_F32("div", "dss", divide_f32), .allows = FTZ, .needs = ROUNDING},
    {APPROX("div.full", ONLY(F32), "dss", divide_f32, FULL_DIVIDE), .allows = FTZ},
    {APPROX("div.approx", ONLY(F32), "dss", quick_divide_f32, QUICK_DIVIDE), .allows = FTZ},
    {ON_F32("rcp", "ds", reciprocal_f32), .allows = FTZ, .needs = ROUNDING},
    {APPROX("rcp.approx", ONLY(F32), "ds", reciprocal_f32, RECIPROCAL), .allows = FTZ},
    {ON_F32("sqrt", "ds", root_f32), .allows = FTZ, .needs = ROUNDING},
    {APPROX("sqrt.approx", ONLY(F32), "ds", root_f32, ROOT), .allows = FTZ},
    {APPROX("rsqrt.approx", ONLY(F32), "ds", inverse_root_f32, INVERSE_ROOT), .allows = FTZ},
    {APPROX("ex2.approx", ONLY(F32), "ds", exp2_f32, EXP2), .allows = FTZ},
    {APPROX("lg2.approx", ONLY(F32), "ds", log2_f32, LOG2), .allows = FTZ},
    {APPROX("sin.approx", ONLY(F32), "ds", sine_f32, SINE), .allows = FTZ},
    {APPROX("cos.approx", ONLY(F32), "ds", cosine_f32, COSINE), .allows = FTZ},
    {APPROX("tanh.approx", ONLY(F32), "ds", tanh_f32, TANH), .sm = 75},
    {ON_F32("neg", "ds", negate_f32), .allows = FTZ},
    {ON_F32("abs", "ds", absolute_f32), .allows = FTZ},
    {EXTREME_F32("min", minimum_f32)},
    {EXTREME_F32("max", maximum_f32)},
    {ON_F32("min.abs", "dsss", least_size_of_three_f32), .allows = FTZ | KEEP_NAN, .sm = 100},
    {ON_F32("max.abs", "dsss", most_size_of_three_f32), .allows = FTZ | KEEP_NAN, .sm = 100},
    {ON_F32("min.xorsign.abs", "dss", least_size_f32), .allows = FTZ | KEEP_NAN, .sm = 86},
    {ON_F32("max.xorsign.abs", "dss", most_size_f32), .allows = FTZ | KEEP_NAN, .sm = 86},

    {ON_F32X2("add", "dss", add_f32), .allows = ROUNDING | FTZ},
    {ON_F32X2("sub", "dss", subtract_f32), .allows = ROUNDING | FTZ},
    {ON_F32X2("mul", "dss", multiply_f32), .allows = ROUNDING | FTZ},
    {ON_F32X2("fma", "dsss", fma_f32), .allows = FTZ, .needs = ROUNDING},
    {MIXED("add", "dos", add_f32), .allows = ROUNDING | SAT},
    {MIXED("sub", "dos", subtract_f32), .allows = ROUNDING | SAT},
    {MIXED("fma", "doos", fma_f32), .allows = SAT, .needs = ROUNDING},

    {ON_F64("add", "dss", add_f64), .allows = ROUNDING},
    {ON_F64("sub", "dss", subtract_f64), .allows = ROUNDING},
    {ON_F64("mul", "dss", multiply_f64), .allows = ROUNDING},
    {ON_F64("fma", "dsss", fma_f64), .needs = ROUNDING},
    {ON_F64("mad", "dsss", fma_f64), .needs = ROUNDING},
    {ON_F64("div", "dss", divide_f64), .needs = ROUNDING},
    {ON_F64("rcp", "ds", reciprocal_f64), .allows = FTZ, .needs = ROUNDING},
    {APPROX("rcp.approx", ONLY(F64), "ds", rough_reciprocal_f64, RECIPROCAL), .needs = FTZ},
    {ON_F64("sqrt", "ds", root_f64), .needs = ROUNDING},
    {APPROX("rsqrt.approx", ONLY(F64), "ds", inverse_root_f64, INVERSE_ROOT)},
    {APPROX("rsqrt.approx", ONLY(F64), "ds", rough_inverse_root_f64, INVERSE_ROOT), .needs = FTZ},
    {ON_F64("neg", "ds", negate_f64)},
    {ON_F64("abs", "ds", absolute_f64)},
    {ON_F64("min", "dss", minimum_f64)},
    {ON_F64("max", "dss", maximum_f64)},

    {ON_F16("add", "dss", add_f64), .allows = RN | FTZ | SAT},
    {ON_F16("sub", "dss", subtract_f64), .allows = RN | FTZ | SAT},
    {ON_F16("mul", "dss", multiply_f64), .allows = RN | FTZ | SAT},
    {ON_F16("fma", "dsss", fma_half), .allows = FTZ | SAT | RELU, .needs = RN},
    {ON_F16("neg", "ds", negate_f64), .allows = FTZ},
    {ON_F16("abs", "ds", absolute_f64), .allows = FTZ},
    {ON_F16("min", "dss", minimum_f64), .allows = FTZ | KEEP_NAN, .sm = 80},
    {ON_F16("max", "dss", maximum_f64), .allows = FTZ | KEEP_NAN, .sm = 80},
    {ON_F16("min.xorsign.abs", "dss", least_size_f64), .allows = FTZ | KEEP_NAN, .sm = 86},
    {ON_F16("max.xorsign.abs", "dss", most_size_f64), .allows = FTZ | KEEP_NAN, .sm = 86},
    {APPROX("ex2.approx", F16_TYPES, "ds", exp2_f64, EXP2), .sm = 75},
    {APPROX("tanh.approx", F16_TYPES, "ds", tanh_f64, TANH), .sm = 75},

    {ON_BF16("add", "dss", add_f64), .allows = RN, .sm = 90},
    {ON_BF16("sub", "dss", subtract_f64), .allows = RN, .sm = 90},
    {ON_BF16("mul", "dss", multiply_f64), .allows = RN, .sm = 90},
    {ON_BF16("fma", "dsss", fma_half), .allows = RELU, .needs = RN, .sm = 80},
    {ON_BF16("neg", "ds", negate_f64), .sm = 80},
    {ON_BF16("abs", "ds", absolute_f64), .sm = 80},
    {ON_BF16("min", "dss", minimum_f64), .allows = KEEP_NAN, .sm = 80},
    {ON_BF16("max", "dss", maximum_f64), .allows = KEEP_NAN, .sm = 80},
    {ON_BF16("min.xorsign.abs", "dss", least_size_f64), .allows = KEEP_NAN, .sm = 86},
    {ON_BF16("max.xorsign.abs", "dss", most_size_f64), .allows = KEEP_NAN, .sm = 86},
    {APPROX("ex2.approx", BF16_TYPES, "ds", exp2_f64, EXP2), .needs = FTZ, .sm = 90},
    {APPROX("tanh.approx", BF16_TYPES, "ds", tanh_f64, TANH), .sm = 90},
    {0},
};
