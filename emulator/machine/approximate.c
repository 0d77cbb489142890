/* The worst that PTX allows its approximate instructions. The bounds are those of PTX ISA 9. */
#include "machine.h"

#include <math.h>

static double exact_value(unsigned function, double a, double b)
{
    static double (*const of_one[])(double) = {
        [ROOT] = sqrt, [EXP2] = exp2, [LOG2] = log2, [SINE] = sin, [COSINE] = cos, [TANH] = tanh};

    if (function == QUICK_DIVIDE || function == FULL_DIVIDE)
        return a / b;
    if (function == RECIPROCAL || function == INVERSE_ROOT)
        return 1 / (function == RECIPROCAL ? a : sqrt(a));
    return of_one[function](a);
}

/* Steps from the correctly rounded result; 0 where the bound is a distance instead. */
static int most_ulps(unsigned function, value_type type)
{
    if (function == QUICK_DIVIDE || function == FULL_DIVIDE || (function == EXP2 && type == F32))
        return 2;
    return function == RECIPROCAL;
}

static double most_distance(unsigned function, value_type type, double a, double exact)
{
    switch (function) {
    case ROOT:
        return 0x1p-23 * exact;
    case INVERSE_ROOT:
        return exp2(-22.9) * exact;
    case EXP2:
        return (type == F16 ? exp2(-9.9) : 0x1p-7) * exact;
    case LOG2:
        return 0x1p-22 * (a > 0.5 && a < 2 ? 1 : fabs(exact));
    case TANH:
        return type == F32 ? 0x1p-11 * fabs(exact) : type == F16 ? exp2(-10.987) : 0x1p-8;
    default: /* past 100 pi there is no bound at all */
        return fabs(a) <= 2 * M_PI ? exp2(-20.5) : exp2(-14.7);
    }
}

static bool is_ordinary(double value)
{
    return isfinite(value) && value != 0;
}

/* The corner cases whose results PTX lists. */
static bool is_fixed(unsigned function, value_type type, double a, double b)
{
    return !is_ordinary(a) || !is_ordinary(b) || (function == QUICK_DIVIDE && fabs(b) > 0x1p126) ||
           (function == TANH && type == F32 && fabs(a) < 0x1p-126);
}

/* Adds to a finite value's bits in the direction of `steps`, stopping at zero and below infinity.
 */
static uint64_t step(uint64_t bits, value_type type, int64_t steps, uint64_t unit)
{
    uint64_t sign = bits & ~low_bits(type_bits(type) - 1);
    int64_t most = (int64_t)(round_float(INFINITY, type, RN) - unit);
    int64_t magnitude = (int64_t)(bits ^ sign) + (sign ? -steps : steps) * (int64_t)unit;

    return sign | (uint64_t)(magnitude < 0 ? 0 : magnitude > most ? most : magnitude);
}

static uint64_t worst_result(const instruction *in, int sign, double a, double b, uint64_t accurate)
{
    value_type type = element_type(in->type);

    if (is_fixed(in->variant, type, a, b) || !isfinite(float_value(accurate, type)))
        return accurate;
    /* PTX gives the f64 forms no bound. They err by one in the last place that they keep. */
    if (type == F64)
        return step(accurate, F64, sign, in->flags & FTZ ? UINT64_C(1) << 32 : 1);

    double exact = exact_value(in->variant, a, b);
    uint64_t nearest = round_float(exact, type, RN);
    int ulps = most_ulps(in->variant, type);
    if (ulps)
        return step(nearest, type, (int64_t)sign * ulps, 1);

    double limit = exact + sign * most_distance(in->variant, type, a, exact);
    uint64_t worst = round_float(limit, type, sign > 0 ? RM : RP);
    return sign * (float_value(worst, type) - float_value(nearest, type)) > 0 ? worst : nearest;
}

static inline uint64_t flushed(const instruction *in, uint64_t bits)
{
    return in->flags & FTZ ? flush_subnormal(bits, element_type(in->type)) : bits;
}

void run_worst_case(warp *w, const instruction *in, lane_mask lanes, step_function *accurate)
{
    value_type type = element_type(in->type);
    uint64_t mask = low_bits(type_bits(type));
    uint64_t *out = w->registers[in->operands->index];
    row first, last; /* copies, since the result may replace a source */

    memmove(first, read_row(w, &in->operands[1], first), sizeof first);
    memmove(last, read_row(w, &in->operands[in->operand_count - 1], last), sizeof last);
    accurate(w, in, lanes);
    for (unsigned shift = 0; shift < type_bits(in->type); shift += type_bits(type)) {
        for (EACH_LANE(lane, lanes)) {
            double a = float_value(flushed(in, first[lane] >> shift & mask), type);
            double b = float_value(flushed(in, last[lane] >> shift & mask), type);
            uint64_t worst =
                worst_result(in, w->cluster->job->error_sign, a, b, out[lane] >> shift & mask);

            out[lane] = (out[lane] & ~(mask << shift)) | flushed(in, worst) << shift;
        }
    }
}
