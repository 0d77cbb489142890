/* A device that poses with the worst approximations errs right up to PTX's bounds, and no further.
 */
#include "harness.h"

#include <float.h>
#include <math.h>

#define F32(instruction) "ld.f32 %r0, [%x]; " instruction ".f32 %r0, %r0; st.f32 [%y], %r0;"
#define BY(instruction, divisor)                                                                   \
    "ld.f32 %r0, [%x]; " instruction ".f32 %r0, %r0, " divisor "; st.f32 [%y], %r0;"
#define F64(instruction)                                                                           \
    "ld.f32 %r0, [%x]; cvt.f64.f32 %d0, %r0; " instruction                                         \
    ".f64 %d0, %d0; cvt.rn.f32.f64 %r0, %d0; st.f32 [%y], %r0;"
/* The upper of a pair. */
#define HALF(instruction, type)                                                                    \
    "ld.f32 %r0, [%x]; cvt.rn." type "x2.f32 %r0, %r0, 0.0; " instruction "." type                 \
    "x2 %r0, %r0; mov.b32 {%h0, %h1}, %r0; cvt.f32." type " %r0, %h1; st.f32 [%y], %r0;"

static float result_of(CUfunction function, float a)
{
    float result;

    ASSERT_OK(run_on(function, (geometry){0}, &a, sizeof a, &result, sizeof result));
    return result;
}

static double third(double a)
{
    return a / 3;
}

static double reciprocal(double a)
{
    return 1 / a;
}

static double inverse_root(double a)
{
    return 1 / sqrt(a);
}

typedef enum measure { ULPS, RELATIVE, ABSOLUTE } measure;

static const struct {
    const char *code;
    double (*exact)(double);
    float from, to;
    int digits;
    measure kind;
    double bound; /* ulps, or a power of two */
} bounds[] = {
    {BY("div.approx", "3.0"), third, -9, 9, 24, ULPS, 2},
    {BY("div.full", "3.0"), third, -9, 9, 24, ULPS, 2},
    {F32("rcp.approx"), reciprocal, -200, 200, 24, ULPS, 1},
    {F32("ex2.approx.ftz"), exp2, -100, 100, 24, ULPS, 2},
    {F32("sqrt.approx"), sqrt, 1, 900, 24, RELATIVE, -23},
    {F32("rsqrt.approx"), inverse_root, 1, 900, 24, RELATIVE, -22.9},
    {F32("lg2.approx"), log2, 0.51F, 1.99F, 24, ABSOLUTE, -22},
    {F32("lg2.approx"), log2, 2, 900, 24, RELATIVE, -22},
    {F32("sin.approx"), sin, -6, 6, 24, ABSOLUTE, -20.5},
    {F32("cos.approx"), cos, 7, 300, 24, ABSOLUTE, -14.7},
    {F32("tanh.approx"), tanh, -5, 5, 24, RELATIVE, -11},
    {HALF("ex2.approx", "f16"), exp2, -8, 8, 11, RELATIVE, -9.9},
    {HALF("ex2.approx.ftz", "bf16"), exp2, -8, 8, 8, RELATIVE, -7},
    {HALF("tanh.approx", "f16"), tanh, -2, 2, 11, ABSOLUTE, -10.987},
    {HALF("tanh.approx", "bf16"), tanh, -2, 2, 8, ABSOLUTE, -8},
};

START_TEST(each_result_is_the_last_within_its_bound)
{
    enum { POINTS = 128 };
    int sign = _i % 2 ? 1 : -1, row = _i / 2;

    use_pose((emulator_pose){90, .error_sign = sign});
    CUfunction function = load_kernel(bounds[row].code);
    for (int i = 1; i < POINTS; i += 2) {
        float a = bounds[row].from + (bounds[row].to - bounds[row].from) * (float)i / POINTS;
        double exact = bounds[row].exact(a), got = result_of(function, a);
        double most = exp2(bounds[row].bound) * (bounds[row].kind == RELATIVE ? fabs(exact) : 1);

        if (bounds[row].kind == ULPS) {
            float stepped = (float)exact;
            for (int step = 0; step < bounds[row].bound; step++)
                stepped = nextafterf(stepped, (float)sign * INFINITY);
            ck_assert_msg(got == stepped, "%a gave %a, not %a", a, got, stepped);
            continue;
        }
        double error = sign * (got - exact), ulp = ldexp(2, ilogb(got) - bounds[row].digits);
        ck_assert_msg(error <= most && error + ulp > most, "%a errs by %a of %a", a, error, most);
    }
}

static const struct {
    const char *code;
    float a, low, high;
} corners[] = {
    {F32("ex2.approx"), 0, 1, 1},
    {F32("ex2.approx.ftz"), 1e-40F, 1, 1},
    {F32("ex2.approx"), -INFINITY, 0, 0},
    {F32("ex2.approx"), 200, INFINITY, INFINITY},
    {F32("ex2.approx.ftz"), -200, 0, 0},
    {F32("ex2.approx"), -200, 0, 0x1p-148F},
    {F32("lg2.approx"), 0, -INFINITY, -INFINITY},
    {F32("lg2.approx"), -1, NAN, NAN},
    {F32("lg2.approx"), 1, -0x1p-22F, 0x1p-22F},
    {F32("rcp.approx"), -INFINITY, -0.0F, -0.0F},
    {F32("rsqrt.approx"), 0, INFINITY, INFINITY},
    {F32("sqrt.approx"), -0.0F, -0.0F, -0.0F},
    {F32("cos.approx"), 0, 1, 1},
    {F32("tanh.approx"), -INFINITY, -1, -1},
    {F32("tanh.approx"), 1e-39F, 1e-39F, 1e-39F},
    {F32("rcp.rn"), 2, 0.5F, 0.5F},
    {BY("div.full", "1.0"), FLT_MAX, 0x1.fffffap127F, FLT_MAX},
    {BY("div.full", "3.0"), 0, 0, 0},
    {BY("div.approx", "0f7f000000"), 5, 0, 0},
    {F64("rcp.approx.ftz"), 1, 1 - 0x1p-21F, 1 + 0x1p-20F},
    {HALF("ex2.approx", "f16"), 0, 1, 1},
};

START_TEST(the_results_that_ptx_lists_stay_exact)
{
    use_pose((emulator_pose){90, .error_sign = _i % 2 ? 1 : -1});
    float got = result_of(load_kernel(corners[_i / 2].code), corners[_i / 2].a);
    float right = _i % 2 ? corners[_i / 2].high : corners[_i / 2].low;

    ck_assert_msg(isnan(right) ? isnan(got) : got == right && !signbit(got) == !signbit(right),
                  "%a, not %a", got, right);
}

int main(void)
{
    Suite *suite = suite_create("approximate");
    TCase *all = add_case(suite, "worst cases");

    tcase_add_loop_test(all, each_result_is_the_last_within_its_bound, 0, 2 * COUNT_OF(bounds));
    tcase_add_loop_test(all, the_results_that_ptx_lists_stay_exact, 0, 2 * COUNT_OF(corners));
    return run_suite(suite);
}
