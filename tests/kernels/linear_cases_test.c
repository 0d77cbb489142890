/* linear and embedding against their definitions. */
#include "activation_reference.h"
#include "harness/devices.h"
#include "linear_reference.h"

#include <math.h>
#include <string.h>

enum { RANDOM_CALLS = 120, CANDIDATES = 10, FORMATS = COUNT_OF(block_formats) };

static const char *const floats[] = {"f16", "bf16", "f32"};
static const char *const dense_dtypes[] = {"f16", "bf16", "f32", "i8", "f8e4m3", "f8e5m2"};

static void expect_either(test_call *call)
{
    (call_tensor(call, "indices") ? expect_embedding : expect_linear)(call);
}

static void draw_matrix(uint64_t *seed, FILE *line, const char *name, const block_format *form,
                        int rows, int columns)
{
    const char *dtype = form ? "u8" : RANDOM_ITEM(seed, dense_dtypes);

    fprintf(line, " %s=%s:%dx%d%s", name, dtype, rows,
            form ? columns / form->columns * form->bytes : columns,
            random_below(seed, 3) ? "" : random_view(seed, false));
}

static void draw_optional(uint64_t *seed, FILE *line, const char *name, const char *dtype,
                          drawn_shape shape)
{
    if (random_below(seed, 2))
        draw_input(seed, line, name, dtype ? dtype : RANDOM_ITEM(seed, floats), shape);
}

static void draw_call(uint64_t *seed, FILE *line)
{
    const block_format *form = random_below(seed, 3) ? &RANDOM_ITEM(seed, block_formats) : NULL;
    int unit = form ? form->columns : 1 << random_below(seed, 5);
    int columns =
        unit * (1 + (int)random_below(seed, (random_below(seed, 3) ? 1200 : 5000) / unit));
    int rows = 1 + (int)random_below(seed, 40);
    bool is_embedding = !random_below(seed, 5);
    drawn_shape tokens = random_shape(seed, random_below(seed, 2) ? 1 : 12), one = {.rank = 1};

    fprintf(line, "%s format=%s out_dtype=%s", is_embedding ? "embedding" : "linear",
            form ? form->name : "none", floats[1 + random_below(seed, 2)]);
    draw_matrix(seed, line, "weight", form, rows, columns);
    draw_output(seed, line, "y");
    if (is_embedding) {
        draw_input(seed, line, "indices", random_below(seed, 2) ? "i32" : "i64", tokens);
        return;
    }
    tokens.rank++;
    fprintf(line, " activation=%s", RANDOM_ITEM(seed, activation_names));
    draw_input(seed, line, "x", RANDOM_ITEM(seed, floats), with_last_size(tokens, columns));
    draw_optional(seed, line, "norm_weight", NULL, with_last_size(one, columns));
    draw_optional(seed, line, "scale", "f32", random_broadcast(seed, with_last_size(one, rows)));
    draw_optional(seed, line, "bias", NULL, with_last_size(one, rows));
    draw_optional(seed, line, "residual", NULL,
                  random_broadcast(seed, with_last_size(tokens, rows)));
    if (random_below(seed, 3))
        return;
    draw_matrix(seed, line, "up_weight", form, rows, columns);
    draw_optional(seed, line, "up_scale", "f32", with_last_size(one, rows));
}

static const family linear = {prepare_weights, expect_either, draw_call, NULL};

static const char *const lines[] = {
    "linear x=$:8 weight=$:1x8",
    "linear x=$:0x8 weight=$:3x8",
    "linear x=$:2x8 weight=$:0x8",
    "linear x=$:2x0 weight=$:3x0 bias=$:3 norm_weight=$:0",
    "linear x=$:1x576 weight=bf16:301x576 residual=$:1x301 y=residual",
    "linear x=$:19x64 weight=f16:37x64 residual=$:19x37 y=residual",
    "linear x=$:2x1x2x1x2x1x2x33@pad1 weight=$:5x33@swap scale=f32:",
    "linear x=$:1x131072=1.1 weight=f32:1x131072=0.7 candidate=9 out_dtype=f32",
    "linear x=$:2x131072=1.1 weight=f32:1x131072=0.7 candidate=9 out_dtype=f32",
    "linear x=$:1x131071=1.1 weight=f32:1x131071=0.7 candidate=9 out_dtype=f32",
    "linear x=$:3x9216 weight=u8:19x7560 norm_weight=$:9216 format=q6_k candidate=1",
    "linear x=$:1x9216 weight=u8:5x7560 format=q6_k out_dtype=f32",
    "linear x=$:1x2304 weight=u8:8x1890 format=q6_k out_dtype=f32",
    "linear x=$:2x1031 weight=i8:16x1031",
    "embedding weight=$:8x1031 indices=i32:20",
    "linear x=$:4x96 weight=u8:9x66@off1 format=q5_0",
    "embedding weight=$:0x8 indices=i32:3",
    "embedding weight=$:3x8 indices=i64:0",
    "embedding weight=$:7x1030 indices=i64: out_dtype=$",
};

START_TEST(a_line)
{
    for (int dtype = 0; dtype < COUNT_OF(floats); dtype++)
        check_call(&linear, prepared_call(&linear, lines[_i], dtype), device_at(_i + dtype));
}
END_TEST

START_TEST(a_random_call)
{
    check_random_call(&linear, _i);
}
END_TEST

static test_call *quantised(const block_format *form, int tokens, int rows, int columns,
                            const char *rest)
{
    test_call *call = call_new("linear x=f32:%dx%d weight=u8:%dx%d format=%s %s", tokens, columns,
                               rows, columns / form->columns * form->bytes, form->name, rest);
    uint64_t seed = 3;

    prepare_weights(call, &seed);
    return call;
}

/* On a small GPU so few rows fill the tiles, and a block takes several turns. */
START_TEST(full_tiles_are_right)
{
    test_call *call = quantised(&block_formats[_i % FORMATS], _i < FORMATS ? 1 : 2 + _i % 7, 248,
                                2304, "norm_weight=bf16:2304 candidate=8");

    check_call(&linear, call, device_of_size(false));
}
END_TEST

/* With one team, the rows of a team start at different places within a vector. */
START_TEST(blocks_off_the_grid_of_words_are_right)
{
    const block_format *form = &block_formats[_i];

    for (int tokens = 1; tokens <= 8; tokens *= 2) {
        test_call *call = call_new("linear x=f32:%dx768 weight=u8:90x%d+2 format=%s candidate=6",
                                   tokens, 768 / form->columns * form->bytes, form->name);
        uint64_t seed = 5;
        prepare_weights(call, &seed);
        check_call(&linear, call, device_of_size(false));
    }
}
END_TEST

/* Each tiling, for each size of batch, with blocks that have a row more than others. */
START_TEST(a_candidate_is_right)
{
    for (int tokens = 1; tokens <= 8; tokens *= 2) {
        test_call *call = call_new("linear x=f32:%dx1100 weight=i8:61x1100 up_weight=f16:61x1100 "
                                   "norm_weight=f32:1100 activation=silu candidate=%d",
                                   tokens, _i);
        check_call(&linear, call, device_of_size(false));
    }
}
END_TEST

START_TEST(an_index_outside_the_matrix_gives_nan)
{
    static const char *const indices[] = {"i32:2=-1",
                                          "i32:2=7",
                                          "i32:2=-2147483648",
                                          "i32:2=2147483647",
                                          "i64:2=4294967297",
                                          "i64:2=4611686018427387904",
                                          "i64:2=-9223372036854775808"};
    static const char *const matrices[] = {"f16:7x8", "f32:7x9@swap", "u8:7x1680 format=q6_k"};

    for (int i = 0; i < COUNT_OF(indices); i++) {
        test_call *call = call_new("embedding indices=%s weight=%s", indices[i], matrices[_i]);
        const tensor *y = call_tensor(call, "y");
        call_run(call, device_at(i));
        for (int64_t at = 0; at < y->count; at++)
            expect_element(call, y, at, NAN, 0, false);
        call_free(call);
    }
}
END_TEST

START_TEST(a_row_past_4_gb_is_found)
{
    test_call *call = call_new("%s weight=i8:1100000x4096@lazy",
                               _i ? "linear x=f32:4096=1" : "embedding indices=i32:=1099999");
    tensor *weight = call_tensor(call, "weight"), *y = call_tensor(call, "y");

    tensor_set(weight, weight->count - 1, 5);
    call_run_last_blocks(call, device_at(0), 1);
    expect_element(call, y, y->count - 1, 5, 0, false);
    call_free(call);
}
END_TEST

START_TEST(a_wrong_dtype_is_named)
{
    test_call *call = call_new("%s", _i ? "embedding weight=f16:5x8 indices=i32:3"
                                        : "linear x=f32:2x8 weight=f16:5x8 scale=f32:5 bias=f32:5 "
                                          "residual=f32:2x5 norm_weight=f32:8 "
                                          "up_weight=f16:5x8 up_scale=f32:5 activation=silu");

    for (uint32_t i = 0; i < call->spec->operand_count; i++) {
        const char *name = operand_spec(call->spec, i)->name;
        tensor *t = &call->operands[i].data, right = *t;
        char start[32];
        snprintf(start, sizeof start, "'%s' is u16", name);
        t->dtype = PTXRT_U16;
        ck_assert_int_ne(call_try(call, device_at(0), NULL, NULL), PTXRT_OK);
        ck_assert_msg(strstr(ptxrt_last_error(), start), "%s: %s", name, ptxrt_last_error());
        *t = right;
    }
    call_free(call);
}
END_TEST

START_TEST(low_nibbles_come_first)
{
    test_call *call = call_new("linear x=f32:%dx32=0 weight=u8:1x18=136 format=q4_0", 1 + _i);
    tensor *x = call_tensor(call, "x"), *weight = call_tensor(call, "weight");

    tensor_set(weight, 0, 0x00);
    tensor_set(weight, 1, 0x3c);
    tensor_set(weight, 2, 0x9f);
    for (int column = 0; column < 32; column++) {
        tensor_fill(x, 0);
        tensor_set(x, column, 1);
        call_run(call, device_at(column));
        ck_assert_double_eq(tensor_get(call_tensor(call, "y"), 0), column == 0    ? 7
                                                                   : column == 16 ? 1
                                                                                  : 0);
    }
    call_free(call);
}
END_TEST

START_TEST(a_row_of_zeros_gives_zero_whatever_its_scale)
{
    test_call *call = call_new("linear x=f32:1x64 weight=u8:1x36=136 format=q4_0");

    check_call(&linear, call, device_at(0));
}
END_TEST

START_TEST(a_norm_survives_squares_out_of_range)
{
    static const char *const extremes[] = {"x=f32:2x64=1e25",        "x=f32:2x64=1e-25 eps=0",
                                           "x=f32:2x64=0 eps=1e-50", "x=f32:2x64=1e36",
                                           "x=f32:2x64=1e-35 eps=0", "x=f32:2x64=9e-16 eps=0",
                                           "x=f32:2x64=3e18"};

    check_call(&linear, call_new("linear %s weight=f16:3x64 norm_weight=f32:64", extremes[_i]),
               device_at(_i));
}
END_TEST

START_TEST(a_nan_stays_in_its_token_and_its_row)
{
    test_call *call = call_new("linear x=f32:3x40 weight=bf16:5x40");

    tensor_set(call_tensor(call, "x"), 79, NAN);
    tensor_set(call_tensor(call, "weight"), 120, INFINITY);
    check_call(&linear, call, device_at(_i));
}
END_TEST

START_TEST(eight_tokens_share_one_read_of_the_weights)
{
    test_call *call = quantised(&block_formats[_i], 8, 20, 2048, "");
    ptxrt_emulator_counts counts = call_count(call, device_at(0));

    ck_assert_uint_eq(counts.launches, 1);
    ck_assert_double_le(counts.operands[1].read_bytes, 1.02 * call_tensor(call, "weight")->count);
    expect_linear(call);
    call_free(call);
}
END_TEST

static Suite *make_suite(void)
{
    Suite *suite = suite_create("linear");
    TCase *tables = add_case(suite, "tables"), *values = add_case(suite, "values");

    tcase_add_loop_test(tables, a_line, 0, COUNT_OF(lines));
    tcase_add_loop_test(tables, full_tiles_are_right, 0, 2 * FORMATS);
    tcase_add_loop_test(tables, blocks_off_the_grid_of_words_are_right, 0, FORMATS);
    tcase_add_loop_test(tables, a_candidate_is_right, 0, CANDIDATES);
    tcase_add_loop_test(values, an_index_outside_the_matrix_gives_nan, 0, 3);
    tcase_add_loop_test(values, a_row_past_4_gb_is_found, 0, 2);
    tcase_add_loop_test(values, a_wrong_dtype_is_named, 0, 2);
    tcase_add_loop_test(values, low_nibbles_come_first, 0, 2);
    tcase_add_test(values, a_row_of_zeros_gives_zero_whatever_its_scale);
    tcase_add_loop_test(values, a_norm_survives_squares_out_of_range, 0, 7);
    tcase_add_loop_test(values, a_nan_stays_in_its_token_and_its_row, 0, device_count());
    tcase_add_loop_test(add_case(suite, "random"), a_random_call, 0, RANDOM_CALLS);
    if (is_emulator(device_at(0)))
        tcase_add_loop_test(add_case(suite, "counts"), eight_tokens_share_one_read_of_the_weights,
                            0, FORMATS);
    return suite;
}

int main(int argc, char **argv)
{
    return run_kernel_suite(argc, argv, make_suite);
}
