/* The SDK's functions, roundings and division, against the C library. */
#include "kernels/harness/run.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { SAMPLES = 4000 };

static long double reciprocal(long double x)
{
    return 1 / x;
}

/* Sizes run from 2^least to 2^most. Errors are in units of the type's epsilon: relative, with more
 * for each unit of x, and absolute. */
static const struct {
    const char *name;
    long double (*reference)(long double);
    double least, most;
    double relative, per_x, absolute;
} functions[] = {
    {"exp2", exp2l, -30, 12, 3, 0, 0},     {"exp", expl, -30, 12, 3, 1, 0},
    {"log", logl, -120, 120, 3, 0, 2},     {"log", logl, -1, 1, 3, 0, 2},
    {"sqrt", sqrtl, -140, 120, 0.5, 0, 0}, {"reciprocal", reciprocal, -120, 120, 1, 0, 0},
    {"tanh", tanhl, -40, 8, 8, 0, 0},      {"tanh", tanhl, -4, 1, 8, 0, 0},
};

START_TEST(a_function)
{
    static const double specials[] = {0, -0.0, INFINITY, -INFINITY, NAN, 1, -1};
    bool is_f64 = _i % 2;
    int f = _i / 2;
    test_call *call =
        call_new("apply x=%s:%d function=%s", is_f64 ? "f64" : "f32", SAMPLES, functions[f].name);
    tensor *x = call_tensor(call, "x");
    uint64_t seed = 4;

    for (int i = 0; i < SAMPLES; i++) {
        double size = exp2(random_between(&seed, functions[f].least, functions[f].most));
        tensor_set(x, i, i < COUNT_OF(specials) ? specials[i] : i % 3 ? size : -size);
    }
    call_run(call, device_at(f));
    for (int i = 0; i < SAMPLES; i++) {
        double at = tensor_get(x, i);
        long double wanted = functions[f].reference(at);
        double relative = functions[f].relative + (isinf(at) ? 0 : functions[f].per_x * fabs(at));
        double allowed = (double)((relative * fabsl(wanted) + functions[f].absolute) *
                                  (is_f64 ? DBL_EPSILON : FLT_EPSILON));
        expect_element(call, call_tensor(call, "y"), i, wanted > DBL_MAX ? INFINITY : wanted,
                       allowed, is_f64);
    }
    call_free(call);
}
END_TEST

static const double ends[] = {DBL_TRUE_MIN, DBL_MIN / 3, DBL_MIN, DBL_MAX, 1 + DBL_EPSILON};

static test_call *apply_at_ends(const char *function)
{
    test_call *call = call_new("apply x=f64:%d function=%s", COUNT_OF(ends), function);

    for (int i = 0; i < COUNT_OF(ends); i++)
        tensor_set(call_tensor(call, "x"), i, ends[i]);
    call_run(call, device_at(0));
    return call;
}

START_TEST(f64_reciprocal_reaches_both_ends)
{
    test_call *call = apply_at_ends("reciprocal");

    for (int i = 0; i < COUNT_OF(ends); i++)
        ck_assert(tensor_get(call_tensor(call, "y"), i) == 1 / ends[i]);
    call_free(call);
}
END_TEST

START_TEST(f64_log_reaches_both_ends)
{
    test_call *call = apply_at_ends("log");

    for (int i = 0; i < COUNT_OF(ends); i++)
        expect_element(call, call_tensor(call, "y"), i, logl(ends[i]), 1e-15 * fabs(log(ends[i])),
                       true);
    call_free(call);
}
END_TEST

/* Across a half type's range: its values, the ties between them, and the f32 beside each tie. */
START_TEST(half_types_round_to_even)
{
    static const uint32_t low_bits[2][4] = {{0, 0xfff, 0x1000, 0x1001},
                                            {0, 0x7fff, 0x8000, 0x8001}};
    uint32_t dtype = _i % 2, shift = dtype == PTXRT_F16 ? 13 : 16, count = 4U << (32 - shift);
    test_call *call = call_new("apply x=f32:%u out_dtype=%s", count / 7, float_dtypes[dtype]);
    tensor *x = call_tensor(call, "x"), *y = call_tensor(call, "y");

    for (uint32_t i = 0; i < x->count; i++)
        *(uint32_t *)tensor_element(x, i) = (7 * i / 4) << shift | low_bits[dtype][7 * i % 4];
    call_run(call, device_at(_i / 2 * 3));
    for (uint32_t i = 0; i < x->count; i++) {
        double wanted = round_to(dtype, tensor_get(x, i)), got = tensor_get(y, i);
        if (got != wanted && !(isnan(got) && isnan(wanted)))
            ck_abort_msg("%a became %a, not %a", tensor_get(x, i), got, wanted);
    }
    call_free(call);
}
END_TEST

static const int64_t divisors[] = {
    1, 2, 3, 7, 641, 50257, 1LL << 32, (1LL << 32) + 1, (1LL << 62) + 1, INT64_MAX};

START_TEST(division_is_exact)
{
    uint64_t divisor = (uint64_t)divisors[_i], seed = 5;
    test_call *call =
        call_new("apply x=u64:%d function=quotient divisor=%lld", SAMPLES, (long long)divisor);
    uint64_t *x = tensor_element(call_tensor(call, "x"), 0),
             *y = tensor_element(call_tensor(call, "y"), 0);

    /* A wrong multiplier shows first beside the largest multiples. */
    for (int i = 0; i < SAMPLES; i++) {
        uint64_t near = i < 2 ? INT64_MAX : random_below(&seed, INT64_MAX) >> i % 60;
        x[i] = near - near % divisor - (i % 2 && near >= divisor);
    }
    call_run(call, device_at(0));
    for (int i = 0; i < SAMPLES; i++)
        if (y[i] != x[i] / divisor)
            ck_abort_msg("%llu / %llu gave %llu", (unsigned long long)x[i],
                         (unsigned long long)divisor, (unsigned long long)y[i]);
    call_free(call);
}
END_TEST

/* The plugin's loop makes each trip's fold reuse the shared memory of the one before. */
START_TEST(threads_work_together)
{
    static const struct {
        const char *name;
        int group;
    } collectives[] = {{"block_sum", 64}, {"running_sum", 8}, {"odd_lanes", 32}};
    test_call *call = call_new("apply x=u64:320 function=%s", collectives[_i].name);
    uint64_t *x = tensor_element(call_tensor(call, "x"), 0),
             *y = tensor_element(call_tensor(call, "y"), 0), seed = 6;

    for (int i = 0; i < 320; i++)
        x[i] = random_below(&seed, UINT64_C(1) << 50);
    call_run(call, device_at(0));
    for (int i = 0; i < 320; i++) {
        int first = i - i % collectives[_i].group;
        uint64_t wanted = 0;
        for (int j = first; j < (_i == 1 ? i + 1 : first + collectives[_i].group); j++)
            wanted += _i == 2 ? x[j] % 2 : x[j];
        ck_assert_uint_eq(y[i], wanted);
    }
    call_free(call);
}
END_TEST

static Suite *make_suite(void)
{
    Suite *suite = suite_create("SDK functions");
    TCase *all = add_case(suite, "functions");

    tcase_add_loop_test(all, a_function, 0, 2 * COUNT_OF(functions));
    tcase_add_test(all, f64_log_reaches_both_ends);
    tcase_add_test(all, f64_reciprocal_reaches_both_ends);
    tcase_add_loop_test(all, half_types_round_to_even, 0, 4);
    tcase_add_loop_test(all, division_is_exact, 0, COUNT_OF(divisors));
    tcase_add_loop_test(all, threads_work_together, 0, 3);
    return suite;
}

int main(int argc, char **argv)
{
    setenv("PTXRT_PLUGIN_PATH", BUILD_DIR "/tests/sdk/.libs", 1);
    return run_kernel_suite(argc, argv, make_suite);
}
