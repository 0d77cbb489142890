/* Values that break a naive reduction, empty tensors, and sizes past 32 bits. */
#include "harness/devices.h"
#include "reduction_reference.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { DTYPES = COUNT_OF(float_dtypes) };

/* Each reduces groups of `length` elements that lie `inner` apart. */
static const struct {
    const char *shape;
    int64_t length, inner;
} layouts[] = {
    {"2x1000@off1 axis=1", 1000, 1}, {"6000 tiling=32,1,9", 6000, 1},
    {"40x14@off1 axis=1", 14, 1},    {"16x32 axis=0", 16, 32},
    {"1000x3@off1 axis=0", 1000, 3}, {"90x70 axis=0 tiling=0,1,3", 90, 70},
    {"2x500@step axis=1", 500, 1},
};

/* The extremes of a dtype, and a size at which its steps are 1/16. */
typedef struct range {
    double largest, least_normal, coarse;
} range;

static const range ranges[DTYPES] = {[PTXRT_F16] = {65504, 0x1p-14, 0x1p6},
                                     [PTXRT_BF16] = {0x1.fep127, FLT_MIN, 0x1p3},
                                     [PTXRT_F32] = {FLT_MAX, FLT_MIN, 1e6},
                                     [PTXRT_F64] = {DBL_MAX, DBL_MIN, 5e14}};

/* Element i of a group of n; `noise` is random in [-6, 6]. */
typedef struct place {
    int64_t i, n;
    double noise;
    range r;
} place;

#define PATTERN(name, value)                                                                       \
    static double name(place p)                                                                    \
    {                                                                                              \
        (void)p;                                                                                   \
        return value;                                                                              \
    }

PATTERN(all_largest, p.r.largest)
PATTERN(huge_of_both_signs, copysign(p.r.largest, p.noise))
PATTERN(huge_noise, p.r.largest / 1000 * p.noise)
PATTERN(tiny_noise, p.r.least_normal *p.noise)
PATTERN(subnormal_noise, p.r.least_normal / 16 * p.noise)
PATTERN(near_the_root_of_tiny, sqrt(p.r.least_normal) / 64 * p.noise)
PATTERN(one_huge, p.i == p.n / 2 ? p.r.largest / 2 : p.noise)
PATTERN(huge_and_tiny_by_turns, p.i % 2 ? p.r.least_normal : 1 / p.r.least_normal)
PATTERN(subnormal_then_huge, p.i < 6 ? p.r.least_normal / 64 : p.i < 12 ? 1 / p.r.least_normal : 2)
PATTERN(huge_then_zero, p.i == p.n - 1 ? 0 : p.r.largest)
PATTERN(squares_overflow, sqrt(p.r.largest) / (p.i % 2 ? 1.8 : -1.8))
PATTERN(large_mean, p.r.coarse + p.noise)
PATTERN(outlier_first, p.i ? p.r.coarse + p.noise : 0)
PATTERN(outlier_last, p.i < p.n - 1 ? p.r.coarse + p.noise : 0)
PATTERN(constant, 0.1)
PATTERN(all_minus_infinity, -INFINITY)
PATTERN(all_infinity, INFINITY)
PATTERN(minus_infinity_but_the_last, p.i < p.n - 1 ? -INFINITY : p.noise)
PATTERN(one_infinity, p.i == p.n / 3 ? INFINITY : p.noise)
PATTERN(infinity_then_nans, p.i == 1 ? INFINITY : p.i % 7 == 5 ? NAN : p.noise)
PATTERN(nan_last, p.i == p.n - 1 ? NAN : p.noise)
PATTERN(many_ties, round(p.noise / 4))
PATTERN(rising, (double)p.i / 8)

static const struct {
    double (*value)(place p);
    const char *ops; /* NULL for all */
} patterns[] = {
    {all_largest, "mean max logsumexp var l2norm prod"},
    {huge_of_both_signs, "mean logsumexp"},
    {huge_noise, "l2norm mean"},
    {tiny_noise, "l2norm mean sum"},
    {subnormal_noise, "l2norm l1norm linfnorm prod"},
    {near_the_root_of_tiny, "l2norm"},
    {one_huge, "l2norm logsumexp"},
    {huge_and_tiny_by_turns, "prod l2norm"},
    {subnormal_then_huge, "prod"},
    {huge_then_zero, "prod"},
    {squares_overflow, "var l2norm"}, /* pytorch#180156 */
    {large_mean, "var logsumexp"},
    {outlier_first, "var"},
    {outlier_last, "var"},
    {constant, "var mean argmax"},
    {all_minus_infinity, NULL},
    {all_infinity, "argmin min logsumexp"},
    {minus_infinity_but_the_last, "logsumexp argmax"},
    {one_infinity, NULL},
    {infinity_then_nans, NULL},
    {nan_last, NULL},
    {many_ties, "argmax argmin"},
    {rising, "logsumexp var argmax"},
};

static bool has_word(const char *words, const char *word)
{
    for (const char *at = words; (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ' ') && strchr(" ", at[strlen(word)]))
            return true;
    return false;
}

static void run_pattern(int pattern, int op, int layout, int dtype)
{
    test_call *call =
        call_new("reduce_%s x=%s:%s", reductions[op], float_dtypes[dtype], layouts[layout].shape);
    tensor *x = call_tensor(call, "x");
    int64_t n = layouts[layout].length;

    for (int64_t i = 0; i < x->count; i++) {
        place p = {i / layouts[layout].inner % n, n, tensor_get(x, i), ranges[dtype]};
        tensor_set(x, i, patterns[pattern].value(p));
    }
    run_reduction(call, device_at(op + layout));
}

START_TEST(a_hard_pattern)
{
    for (int op = 0; op < REDUCTIONS; op++)
        for (int layout = 0; layout < COUNT_OF(layouts); layout++)
            for (int dtype = 0; dtype < DTYPES; dtype++)
                if (patterns[_i].ops ? has_word(patterns[_i].ops, reductions[op])
                                     : dtype == (op + layout) % DTYPES)
                    run_pattern(_i, op, layout, dtype);
}
END_TEST

START_TEST(minus_zeros_add_up_to_minus_zero)
{
    test_call *call = call_new("reduce_sum x=%s:%s", float_dtypes[_i % DTYPES], layouts[_i].shape);

    tensor_fill(call_tensor(call, "x"), -0.0);
    call_run(call, device_at(_i));
    double sum = tensor_get(call_tensor(call, "y"), 0);
    ck_assert(sum == 0 && signbit(sum));
    call_free(call);
}
END_TEST

/* A repeated element makes every rounding go the same way, and takes no memory. Few threads make
 * the chains as long as a far larger input would. */
START_TEST(long_chains_stay_accurate)
{
    static const char *const chains[] = {
        "reduce_sum x=$:1000000@same0 block_size=32 tiling=1,1,1",
        "reduce_l2norm x=$:200000 block_size=32 tiling=1,1,1",
        "reduce_mean x=$:50000x4 axis=0 tiling=1,1,1",
    };
    int dtype = _i % 2 ? PTXRT_F64 : PTXRT_F32;
    test_call *call = call_new("%s", with_dtype(chains[_i / 2], dtype).text);

    tensor_fill(call_tensor(call, "x"), 0.1);
    run_reduction(call, device_at(0));
}
END_TEST

START_TEST(nothing_gives_the_identity)
{
    for (int dtype = 0; dtype < DTYPES; dtype++) {
        run_reduction(
            call_new("reduce_%s x=%s:300x0 axis=1 y=@step", reductions[_i], float_dtypes[dtype]),
            device_at(dtype));
        run_reduction(call_new("reduce_%s x=%s:0x3", reductions[_i], float_dtypes[dtype]),
                      device_at(dtype + 1));
    }
}
END_TEST

/* Inputs from other libraries' bug reports, and others with an answer that is known outright. */
static const struct {
    const char *line;
    double x[3];
    double y, allowed;
} known[] = {
    {"reduce_mean x=f16:3", {40000, 40000, 40000}, 40000, 0},
    {"reduce_mean x=f32:3", {0.7, 0.7, 0.7}, 0.7, 1e-7},
    {"reduce_l2norm x=f32:3", {1e20, 1, 1}, 1e20, 1e15},
    {"reduce_max x=f32:3", {1, NAN, 2}, NAN, 0},
    {"reduce_sum x=f32:1x0 axis=1", {0}, 0, 0},
    {"reduce_sum x=f16:3 out_dtype=f32", {60000, 60000, 1}, 120001, 0},
    {"reduce_sum x=f32:3 out_dtype=f64", {0x1p30, 1, 1}, 0x1p30 + 2, 0},
    {"reduce_var x=f64:3 correction=1", {1, 2, 6}, 7, 1e-14},
    {"reduce_var x=f64:3 correction=3", {1, 2, 6}, INFINITY, 0},
    {"reduce_var x=f64:1 correction=1", {5}, NAN, 0},
    {"reduce_argmin x=f32:3", {2, -0.0, 0}, 1, 0},
};

START_TEST(a_known_answer)
{
    for (int device = 0; device < device_count(); device++) {
        test_call *call = call_new("%s", known[_i].line);
        tensor *x = call_tensor(call, "x");
        for (int64_t i = 0; i < x->count; i++)
            tensor_set(x, i, known[_i].x[i]);
        call_run(call, device_at(device));
        expect_element(call, call_tensor(call, "y"), 0, known[_i].y, known[_i].allowed, true);
        call_free(call);
    }
}
END_TEST

/* A count times its approximate reciprocal may pass 1. */
START_TEST(a_constant_has_no_variance)
{
    static const char *const poses[] = {"emulator:sm_90,sms=132,approx=high",
                                        "emulator:sm_90,sms=132,approx=low"};
    test_call *call = call_new("reduce_var x=f32:5113x16=%a axis=0", -FLT_MAX);
    ptxrt_device *device = device_at(0);

    if (is_emulator(device))
        ck_assert(ptxrt_device_open(test_runtime, poses[_i], &device) == PTXRT_OK);
    call_run(call, device);
    for (int i = 0; i < 16; i++)
        expect_element(call, call_tensor(call, "y"), i, 0, 0, false);
    call_free(call);
}
END_TEST

START_TEST(a_cluster_is_forced_on_short_rows)
{
    test_call *call = call_new("reduce_argmax x=f32:64x4 axis=1 tiling=0,0,0,8");

    if (call_is_supported(call, device_at(_i)))
        run_reduction(call, device_at(_i));
    else
        call_free(call);
}
END_TEST

START_TEST(indices_may_be_i32)
{
    run_reduction(call_new("reduce_argmax x=bf16:9x5001 axis=1 y=i32:9"), device_at(_i));
    run_reduction(call_new("reduce_argmin x=f32:900x33 axis=0 y=i32:33"), device_at(_i));
}
END_TEST

START_TEST(a_million_means_the_same_twenty_times)
{
    test_call *call = call_new("reduce_mean x=f32:1000000");

    call_run(call, device_at(0));
    for (int i = 1; i < 20; i++)
        expect_repeatable(call, device_at(0));
    expect_reduction(call);
    call_free(call);
}
END_TEST

START_TEST(more_batches_than_a_grid_has_in_y)
{
    run_reduction(call_new("reduce_sum x=f32:66000x2x4 axis=1"), device_at(0));
}
END_TEST

/* x is 0 but for its last element. The sizes put that element in the last block. */
static const struct {
    const char *line;
    double last;
} huge[] = {
    {"reduce_sum x=f16:40000x400x200@lazy axis=2 y=@lazy", 5},
    {"reduce_argmax x=f16:6442450944@lazy", 6442450943.0},
    {"reduce_argmax x=f16:2097152x2560@lazy axis=0", 2097151},
    {"reduce_sum x=f16:1500000000x3@lazy axis=1 y=@lazy", 5},
    {"reduce_sum x=f16:2x2200000000@lazy axis=0 y=@lazy", 5},
    {"reduce_max x=f16:2x2200000001@lazy axis=0 y=@lazy", 5},
};

START_TEST(the_last_output_past_32_bits)
{
    test_call *call = call_new("%s", huge[_i].line);
    tensor *x = call_tensor(call, "x"), *y = call_tensor(call, "y");

    tensor_set(x, x->count - 1, 5);
    call_run_last_blocks(call, device_at(0), 2);
    expect_element(call, y, y->count - 1, huge[_i].last, 0, false);
    call_free(call);
}
END_TEST

static Suite *make_suite(void)
{
    Suite *suite = suite_create("reduction edges");
    TCase *values = add_case(suite, "values"), *sizes = add_case(suite, "sizes");

    tcase_add_loop_test(values, a_hard_pattern, 0, COUNT_OF(patterns));
    tcase_add_loop_test(values, minus_zeros_add_up_to_minus_zero, 0, COUNT_OF(layouts));
    tcase_add_loop_test(values, long_chains_stay_accurate, 0, 6);
    tcase_add_loop_test(values, a_known_answer, 0, COUNT_OF(known));
    tcase_add_loop_test(sizes, nothing_gives_the_identity, 0, REDUCTIONS - 2);
    tcase_add_loop_test(values, a_constant_has_no_variance, 0, 2);
    tcase_add_loop_test(values, a_cluster_is_forced_on_short_rows, 0, 2);
    tcase_add_loop_test(values, indices_may_be_i32, 0, 2);
    tcase_add_test(sizes, a_million_means_the_same_twenty_times);
    tcase_add_test(sizes, more_batches_than_a_grid_has_in_y);
    tcase_add_loop_test(sizes, the_last_output_past_32_bits, 0, COUNT_OF(huge));
    return suite;
}

int main(int argc, char **argv)
{
    return run_kernel_suite(argc, argv, make_suite);
}
