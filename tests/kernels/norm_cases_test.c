/* rms_norm and layer_norm: tables, hard values and seeded random calls. */
#include "norm_reference.h"

#include <float.h>
#include <math.h>

enum { RANDOM_CALLS = 160 };

static const char *const norms[] = {"rms_norm", "layer_norm"};

static void draw_norm(uint64_t *seed, FILE *line)
{
    drawn_shape shape = random_shape(seed, 6000);
    drawn_shape vector = with_last_size((drawn_shape){.rank = 1}, shape.sizes[shape.rank - 1]);
    const char *dtype = RANDOM_ITEM(seed, float_dtypes);
    bool is_centred = random_below(seed, 2);

    fputs(norms[is_centred], line);
    draw_input(seed, line, "x", dtype, shape);
    draw_output(seed, line, "y");
    if (random_below(seed, 4))
        draw_input(seed, line, "weight", dtype_or_f32(seed, dtype), vector);
    if (is_centred && random_below(seed, 2))
        draw_input(seed, line, "bias", dtype_or_f32(seed, dtype), vector);
    if (random_below(seed, 2)) {
        draw_input(seed, line, "residual", dtype_or_f32(seed, dtype), shape);
        if (random_below(seed, 4))
            draw_output(seed, line, "sum");
    }
    if (random_below(seed, 2))
        draw_output(seed, line, "rstd");
    if (is_centred && random_below(seed, 2))
        draw_output(seed, line, "mean");
    fputs(random_below(seed, 3) ? "" : " weight_offset=1", line);
    fputs(random_below(seed, 3) ? "" : " eps=0.5", line);
    if (random_below(seed, 4) == 0)
        fprintf(line, " out_dtype=%s", RANDOM_ITEM(seed, float_dtypes));
}

static void sprinkle_norm(test_call *call, uint64_t *seed)
{
    sprinkle_specials(seed, call_tensor(call, "x"));
}

static const family norm = {NULL, expect_norm, draw_norm, sprinkle_norm};

static const char *const lines[] = {
    "rms_norm x=$:",
    "rms_norm x=$:0x7 weight=$:7 y= rstd=",
    "layer_norm x=$:7x0 weight=$:0 bias=$:0",
    "layer_norm x=$:70x1 y= mean= rstd=",
    "rms_norm x=$:300x3 weight=$:3 y=x rstd=",
    "rms_norm x=$:9x576 weight=$:576 eps=1e-6",
    "rms_norm x=$:9x256 weight_offset=3",
    "rms_norm x=$:9x256 weight=f32:256 weight_offset=1 residual=$:9x256 y=x sum=residual",
    "rms_norm x=$:9x256 weight=$:256 residual=f32:9x256 y= sum=residual rstd=",
    "rms_norm x=$:9x257@off1 weight=$:257@off3 residual=$:9x257@off2 y=residual sum=x",
    "rms_norm x=$:9x131=0 y= rstd=",
    "rms_norm x=$:2x5x3x64/1600,320,64,1 weight=$:64 y=x",
    "layer_norm x=$:9x768 weight=$:768 bias=$:768 y= mean= rstd=",
    "layer_norm x=$:9x131=0.1 bias=f32:131 y= mean= rstd=",
    "layer_norm x=$:9x197@pad59 weight=f32:197@step bias=$:197@flip0 y=x mean=@step",
    "layer_norm x=$:40x64@swap weight=$:64 residual=$:40x64 y=@swap sum= rstd=",
    "layer_norm x=$:9x128@flip1 weight=$:128@same0 out_dtype=f32",
    "layer_norm x=$:2x4099 weight=$:4099 bias=$:4099 residual=$:2x4099 out_dtype=bf16",
    "layer_norm x=$:2x1x2x3x2x2x3x9@pad1 y= mean= rstd=",
};

START_TEST(a_line)
{
    check_line(&norm, lines[_i], _i);
}
END_TEST

static const char *const forced_lines[] = {
    "rms_norm x=$:3x500 weight=$:500 y= rstd=",
    "rms_norm x=$:3x4099 weight=f32:4099 residual=$:3x4099 y=x sum=residual rstd=",
    ("layer_norm x=$:3x3001@off1 weight=$:3001 bias=$:3001 residual=f32:3x3001 y= sum=residual "
     "mean="),
};

START_TEST(a_forced_strategy)
{
    check_strategies(&norm, forced_lines[_i / 2], _i);
}
END_TEST

START_TEST(a_row_too_long_for_the_chip)
{
    check_call(&norm, call_new("%s x=bf16:1x140003 y=x rstd=", norms[_i]), device_at(1));
}
END_TEST

START_TEST(a_random_call)
{
    check_random_call(&norm, _i);
}
END_TEST

static const struct {
    const char *line;
    double x[4], y[4];
} known[] = {
    {"layer_norm x=f32:4", {50000, 50001, 50002, 50003}, {-1.3416, -0.4472, 0.4472, 1.3416}},
    {"rms_norm x=f16:4 residual=f16:4=0", {30000}, {2}},
    {"layer_norm x=f32:2", {1e30, -1e30}, {1, -1}},
    {"layer_norm x=f32:2", {FLT_MAX, -FLT_MAX}, {1, -1}},
    {"layer_norm x=f32:4", {FLT_MAX, FLT_MAX, FLT_MAX, FLT_MAX}, {0}},
    {"rms_norm x=bf16:4", {0, -3e38}, {0, -2}},
    {"layer_norm x=f64:2", {DBL_MAX, -DBL_MAX}, {1, -1}},
    {"rms_norm x=f32:2 eps=0", {1e-39, 1e-39}, {1, 1}},
    {"rms_norm x=f32:2 eps=1e-50", {0}, {0}},
    {"rms_norm x=f16:2 eps=1e-300", {0}, {0}},
    {"layer_norm x=f32:2 eps=1e-50", {0}, {0}},
    {"layer_norm x=bf16:2 eps=1e-300", {3, 3}, {0}},
};

START_TEST(a_known_result)
{
    for (int device = 0; device < device_count(); device++) {
        test_call *call = call_new("%s", known[_i].line);
        const tensor *y = call_tensor(call, "y");
        tensor_set_all(call_tensor(call, "x"), known[_i].x);
        call_run(call, device_at(device));
        for (int i = 0; i < y->count; i++)
            expect_element(call, y, i, known[_i].y[i], 1e-4, false);
        call_free(call);
    }
}
END_TEST

/* Each row has a mean and a spread of its own, so that a rescue of one cannot harm another. */
START_TEST(large_means_and_large_values)
{
    static const char *const layouts[] = {"5x37", "5x1001", "5x3000 strategy=block",
                                          "5x3001 strategy=split", "5x40@swap"};
    int dtype = PTXRT_BF16 + _i % 3;
    double huge = dtype == PTXRT_F64 ? 1e300 : 1e37, large = dtype == PTXRT_F64 ? 1e13 : 1e6;
    const double means[] = {large, 0, 0, -20 * huge, 0}, spreads[] = {1, huge, 1, huge, 1e-4};
    test_call *call =
        call_new("%s y= rstd= x=%s:%s", norms[_i % 2], float_dtypes[dtype], layouts[_i / 6]);
    tensor *x = call_tensor(call, "x");

    for (int64_t i = 0; i < x->count; i++)
        tensor_set(x, i, means[i / last_size(x)] + spreads[i / last_size(x)] * tensor_get(x, i));
    check_call(&norm, call, device_at(_i));
}
END_TEST

START_TEST(tiny_values_and_tiny_eps)
{
    static const double epsilons[] = {0, 1, 1e-5, 1e-18, 1e-40, 1e-50, 1e-78, 1e-92, 1e-300};
    static const char *const layouts[] = {"37", "1001 strategy=split", "40@swap"};
    int dtype = PTXRT_BF16 + _i % 3;

    for (int i = 0; i < COUNT_OF(epsilons); i++) {
        test_call *call = call_new("%s y= rstd= eps=%g x=%s:%dx%s", norms[_i % 2], epsilons[i],
                                   float_dtypes[dtype], TINY_ROWS, layouts[i % COUNT_OF(layouts)]);
        make_rows_tiny(call_tensor(call, "x"));
        check_call(&norm, call, device_at(_i + i));
    }
}
END_TEST

/* A shift by the row's first value would leave the others' squares to cancel. */
START_TEST(an_outlier_costs_no_accuracy)
{
    test_call *call = call_new("layer_norm x=f32:2x8192 y= mean= rstd=");

    tensor_set(call_tensor(call, "x"), 0, 1e5);
    tensor_set(call_tensor(call, "x"), 2 * 8192 - 1, -1e5);
    check_call(&norm, call, device_at(_i));
}
END_TEST

/* Only one warp's squares overflow, or only the sum of all warps' does. */
START_TEST(an_overflow_in_part_of_a_row_is_rescued)
{
    for (int i = 0; i < 2; i++) {
        test_call *call = call_new("%s x=f32:3x5120 residual=f32:3x5120 y= sum= rstd=", norms[i]);
        tensor *x = call_tensor(call, "x");
        tensor_set(x, 4000, 1e30);
        for (int column = 0; column < 5120; column++)
            tensor_set(x, 5120 + column, column % 2 ? 5e17 : -5e17);
        check_call(&norm, call, device_at(_i));
    }
}
END_TEST

START_TEST(a_wrong_operand_is_named)
{
    expect_wrong_operands_named("rms_norm x=f32:4x8 weight=f32:8 residual=f32:4x8 y= sum= rstd=");
    expect_wrong_operands_named(
        "layer_norm x=f32:4x8 weight=f32:8 bias=f32:8 residual=f32:4x8 y= sum= mean= rstd=");
}
END_TEST

static const char *const lean_lines[] = {
    "rms_norm x=$:32x576 weight=$:576",
    "rms_norm x=$:8x4096 weight=$:4096 residual=$:8x4096 y=x sum=residual rstd=",
    "layer_norm x=$:2x12288 weight=$:12288 bias=$:12288 y= mean= rstd=",
};

START_TEST(each_input_is_read_once_by_vectors)
{
    for (int dtype = PTXRT_BF16; dtype <= PTXRT_F32; dtype++)
        ck_assert_double_ge(wide_share(expect_one_pass(&norm, lean_lines[_i], dtype, 1, 1)), 0.99);
}
END_TEST

static const char *const invariant_lines[] = {
    "rms_norm x=$:9x1001 weight=$:1001 batch_invariant=true",
    "layer_norm x=$:2x40000 y= mean= rstd= batch_invariant=true",
};

START_TEST(batch_invariant_is_right)
{
    check_line(&norm, invariant_lines[_i], _i);
}
END_TEST

static Suite *make_suite(void)
{
    Suite *suite = suite_create("norm");
    TCase *tables = add_case(suite, "tables"), *values = add_case(suite, "values");

    tcase_add_loop_test(tables, a_line, 0, COUNT_OF(lines));
    tcase_add_loop_test(tables, a_forced_strategy, 0, 2 * COUNT_OF(forced_lines));
    tcase_add_loop_test(tables, a_row_too_long_for_the_chip, 0, COUNT_OF(norms));
    tcase_add_test(tables, a_wrong_operand_is_named);
    tcase_add_loop_test(values, a_known_result, 0, COUNT_OF(known));
    tcase_add_loop_test(values, large_means_and_large_values, 0, 30);
    tcase_add_loop_test(values, tiny_values_and_tiny_eps, 0, 6);
    tcase_add_test(values, an_outlier_costs_no_accuracy);
    tcase_add_loop_test(values, an_overflow_in_part_of_a_row_is_rescued, 0, device_count());
    tcase_add_loop_test(add_case(suite, "random"), a_random_call, 0, RANDOM_CALLS);
    if (is_emulator(device_at(0)))
        tcase_add_loop_test(add_case(suite, "counts"), each_input_is_read_once_by_vectors, 0,
                            COUNT_OF(lean_lines));
    tcase_add_loop_test(add_case(suite, "invariant"), batch_invariant_is_right, 0,
                        COUNT_OF(invariant_lines));
    return suite;
}

int main(int argc, char **argv)
{
    return run_kernel_suite(argc, argv, make_suite);
}
