/* attention against its definition in long double. */
#include "attention_reference.h"

#include <math.h>

enum { RANDOM_CALLS = 60, DTYPES = 3 /* all but f64 */ };

static void draw_tensor(uint64_t *seed, FILE *line, const char *name, const char *dtype,
                        const int64_t shape[4])
{
    fprintf(line, " %s=%s:%dx%dx%dx%d%s", name, dtype, (int)shape[0], (int)shape[1], (int)shape[2],
            (int)shape[3], random_below(seed, 4) ? "" : random_view(seed, false));
}

static void draw_attention(uint64_t *seed, FILE *line)
{
    static const int64_t widths[] = {1, 7, 8, 20, 32, 40, 64, 80, 128, 131, 256};
    int64_t columns = RANDOM_ITEM(seed, widths), batch = 1 + (int64_t)random_below(seed, 2);
    int64_t groups = 1 + (int64_t)random_below(seed, 2);
    int64_t heads = groups * (1 + (int64_t)random_below(seed, random_below(seed, 8) ? 11 : 40));
    int64_t tokens = random_below(seed, 3) ? 1 : 2, pages = (int64_t)random_below(seed, 2) * 5;
    int64_t keys = 1 + (int64_t)random_below(seed, pages ? 16 : 6000 / (columns + 20));
    const int64_t cache[] = {pages ? 7 : batch, keys, groups, columns};
    const char *dtype = float_dtypes[random_below(seed, DTYPES)];

    fprintf(line, "attention");
    draw_tensor(seed, line, "q", float_dtypes[random_below(seed, DTYPES)],
                (int64_t[]){batch, tokens, heads, columns});
    draw_tensor(seed, line, "k", dtype, cache);
    draw_tensor(seed, line, "v", dtype_or_f32(seed, dtype), cache);
    draw_output(seed, line, "y");
    if (random_below(seed, 2))
        draw_output(seed, line, "lse");
    if (pages)
        fprintf(line, " pages=%s:%dx5@flip1", random_below(seed, 2) ? "i32" : "i64", (int)batch);
    if (pages || random_below(seed, 2))
        fprintf(line, " lengths=%s:%d@step", random_below(seed, 2) ? "i32" : "i64", (int)batch);
    if (!random_below(seed, 3))
        fprintf(line, " sink=%s:%d@flip0", dtype, (int)heads);
    if (!random_below(seed, 3))
        fprintf(line, " window=%d", 1 + (int)random_below(seed, 50));
    if (!random_below(seed, 4))
        fprintf(line, " softcap=5 scale=-0.1");
    if (!random_below(seed, 3)) /* the first needs more shared memory than some GPUs have */
        fprintf(line, " candidate=%d", 2 + (int)random_below(seed, 6));
}

static const family attention = {prepare_attention, expect_attention, draw_attention, NULL};

#define CACHE(shape) " k=$:" shape " v=$:" shape
static const char *const lines[] = {
    "attention q=$:1x1x1x1" CACHE("1x1x1x1"),
    "attention q=$:0x1x2x8" CACHE("0x5x2x8"),
    "attention q=$:1x1x2x8" CACHE("1x0x2x8") " sink=f32:2 y= lse=",
    "attention q=$:1x2x2x0" CACHE("1x200x1x0") " y= lse=",
    "attention q=f32:1x1x9x64" CACHE("1x150x3x64") " lengths=i32:1=149",
    "attention q=$:1x1x8x128" CACHE("1x300x1x128") " candidate=7",
    "attention q=$:1x1x7x128" CACHE("1x70x1x128") " y= lse=",
    "attention q=$:1x1x2x256" CACHE("1x700x1x256") " softcap=50 window=690",
    "attention q=$:2x1x6x96" CACHE("2x40x1x96") " lengths=i64:2 scale=0",
    "attention q=$:1x5x1x32" CACHE("1x9x1x32") " lengths=i32:1=3 y= lse=",
    "attention q=$:1x3x5x64" CACHE("1x99x1x64") " window=6 sink=$:5",
    "attention q=$:1x1x20x32" CACHE("1x50x1x32"),
    "attention q=$:1x1x33x16" CACHE("1x260x1x16") " candidate=7 y= lse=",
    "attention q=$:1x1x16x128" CACHE("1x200x1x128") " candidate=7",
    "attention q=$:2x1x4x64" CACHE("2x33x2x64/4224,64,2112,1"),
    "attention q=$:1x1x2x128" CACHE("9x16x1x128") " pages=i32:1x20 lengths=i32:1=309 candidate=7",
    "attention q=$:2x2x2x64" CACHE("50x1x1x64") " pages=i64:2x90 lengths=i64:2 window=70",
    "attention q=$:1x1x2x8" CACHE("2x0x1x8") " pages=i32:1x2 lengths=i32:1=1",
    "attention q=$:1x1x8x80" CACHE("9x16x1x80") " pages=i32:1x20 lengths=i32:1=309 softcap=30",
    "attention q=$:1x1x32x256+1" CACHE("1x21x1x256"),
    "attention q=$:1x1x30x120" CACHE("1x45x1x120"),
    "attention q=$:1x1x2x8" CACHE("0x4x1x8") " pages=i32:1x2 lengths=i32:1=1",
};

START_TEST(a_line)
{
    for (int dtype = 0; dtype < DTYPES; dtype++)
        check_call(&attention, prepared_call(&attention, lines[_i], dtype), device_at(_i + dtype));
}
END_TEST

START_TEST(a_random_call)
{
    check_random_call(&attention, _i);
}
END_TEST

START_TEST(a_wrong_operand_is_named)
{
    expect_wrong_operands_named("attention q=f32:3x1x4x8 k=f16:3x4x2x8 v=f16:3x4x2x8 "
                                "lengths=i32:3 sink=f32:4 y= lse=");
}
END_TEST

START_TEST(a_stale_value_has_no_effect)
{
    test_call *call = call_new("attention q=f32:1x1x1x1 k=f32:1x2x1x1 v=f32:1x2x1x1 "
                               "lengths=i32:1=1");

    tensor_set_all(call_tensor(call, "v"), (double[]){3, NAN});
    call_run(call, device_at(_i));
    ck_assert_double_eq_tol(tensor_get(call_tensor(call, "y"), 0), 3, 1e-6);
    call_free(call);
}
END_TEST

START_TEST(keys_on_both_sides_of_the_window_may_hold_anything)
{
    test_call *call = prepared_call(
        &attention, "attention q=$:1x1x2x64" CACHE("1x140x1x64") " lengths=i32:1=99 window=70",
        _i % DTYPES);
    tensor *k = call_tensor(call, "k"), *v = call_tensor(call, "v");

    for (int64_t i = 0; i < k->count; i++) {
        if (i / 64 < 29 || i / 64 >= 99) {
            tensor_set(k, i, i % 2 ? NAN : INFINITY);
            tensor_set(v, i, i % 2 ? INFINITY : NAN);
        }
    }
    check_call(&attention, call, device_at(_i));
}
END_TEST

START_TEST(no_length_reaches_out_of_bounds)
{
    test_call *call = prepared_call(
        &attention,
        _i % 2 ? "attention q=$:6x2x1x32" CACHE("6x130x1x32") " lengths=i64:6 y= lse="
               : "attention q=$:6x2x1x32" CACHE("2x65x1x32") " lengths=i32:6 pages=i32:6x2",
        _i % DTYPES);

    tensor_set_all(
        call_tensor(call, "lengths"),
        (double[]){0, -1, 130, 131, _i % 2 ? 0x1p32 + 5 : INT32_MAX, _i % 2 ? -0x1p63 : INT32_MIN});
    check_call(&attention, call, device_at(_i));
}
END_TEST

/* The first three sequences see a bad page, and the last has two that it does not see. */
#define SEEN " lengths=i32:4=120 window=80"
START_TEST(only_a_live_page_outside_the_pool_gives_nan)
{
    test_call *call =
        prepared_call(&attention,
                      _i % 2 ? "attention q=$:4x1x12x64" CACHE("3x40x1x64") SEEN " pages=i64:4x4"
                             : "attention q=$:4x1x3x256" CACHE("3x40x1x256") SEEN " pages=i32:4x4",
                      _i % DTYPES);
    double far = _i % 2 ? 0x1p32 : INT32_MIN;

    tensor_set_all(call_tensor(call, "pages"),
                   (double[]){0, 3, 1, 1, 0, 1, -1, 1, 0, far, 1, 1, -1, 2, 0, far});
    call_run(call, device_at(_i));
    for (int batch = 0; batch < 4; batch++)
        ck_assert_int_eq(!isnan(tensor_get(call_tensor(call, "y"), batch * 768L)), batch == 3);
    expect_attention(call);
    call_free(call);
}
END_TEST

/* Each tile passes the top of those before it, or lies far under it; then come special values. */
START_TEST(logits_may_rise_and_fall)
{
    static const double specials[] = {0, -INFINITY, INFINITY, NAN};
    test_call *call = call_new("attention q=f32:1x1x3x128=0 k=f32:1x150x1x128 v=f16:1x150x1x128 "
                               "scale=1 y= lse= candidate=%d",
                               _i < 4 ? 7 : 0);

    for (int head = 0; head < 3; head++)
        tensor_set(call_tensor(call, "q"), head * 128, (double[]){1, -1, 0.25}[head]);
    for (int key = 0; key < 150; key++)
        tensor_set(call_tensor(call, "k"), key * 128, key == 77 ? specials[_i % 4] : 1e4 + key);
    check_call(&attention, call, device_at(_i));
}
END_TEST

/* In one launch and in two, and for a query that sees no key. */
START_TEST(a_sink_may_be_any_value)
{
    test_call *call = call_new("attention q=f32:2x1x5x32 k=f16:2x%dx1x32 v=f16:2x%dx1x32 "
                               "lengths=i32:2 sink=f32:5 y= lse=",
                               _i ? 900 : 9, _i ? 900 : 9);

    tensor_set_all(call_tensor(call, "lengths"), (double[]){_i ? 900 : 9, 0});
    tensor_set_all(call_tensor(call, "sink"), (double[]){-INFINITY, INFINITY, NAN, 1e30, -1e30});
    check_call(&attention, call, device_at(_i));
}
END_TEST

/* Too few splits would leave chains of additions so long that they pass the bound. */
START_TEST(a_long_sum_stays_accurate)
{
    test_call *call = call_new("attention q=f32:1x1x1x4=0 k=f32:1x300000x1x4@same1 "
                               "v=f32:1x300000x1x4@same1 candidate=7");

    tensor_fill(call_tensor(call, "v"), 0.1);
    check_call(&attention, call, device_at(0));
}
END_TEST

static ptxrt_emulator_counts count_line(const char *line)
{
    test_call *call = prepared_call(&attention, line, PTXRT_BF16);
    ptxrt_emulator_counts counts = call_count(call, device_at(0));

    ck_assert_uint_le(counts.launches, 2);
    expect_attention(call);
    call_free(call);
    return counts;
}

START_TEST(a_group_is_read_once_and_only_as_far_as_it_is_seen)
{
    ptxrt_emulator_counts counts = count_line(
        _i ? "attention q=$:1x1x32x64" CACHE("1x500x2x64") " lengths=i32:1=300 window=101"
           : "attention q=$:1x1x6x64" CACHE("9x8x2x64") " lengths=i32:1=101 pages=i32:1x999");

    for (int cache = 1; cache <= 2; cache++) {
        ck_assert_uint_eq(counts.operands[cache].read_bytes, 101 * 2 * 64 * 2);
        ck_assert_uint_eq(counts.operands[cache].wide_bytes, 101 * 2 * 64 * 2);
    }
    ck_assert_uint_le(counts.scratch.written_bytes, 2 * 32 * (64 + 2) * 4);
}
END_TEST

static Suite *make_suite(void)
{
    Suite *suite = suite_create("attention");
    TCase *tables = add_case(suite, "tables"), *values = add_case(suite, "values");

    tcase_add_loop_test(tables, a_line, 0, COUNT_OF(lines));
    tcase_add_test(tables, a_wrong_operand_is_named);
    tcase_add_loop_test(values, a_stale_value_has_no_effect, 0, 4);
    tcase_add_loop_test(values, keys_on_both_sides_of_the_window_may_hold_anything, 0, 4);
    tcase_add_loop_test(values, no_length_reaches_out_of_bounds, 0, 4);
    tcase_add_loop_test(values, only_a_live_page_outside_the_pool_gives_nan, 0, 4);
    tcase_add_loop_test(values, logits_may_rise_and_fall, 0, 8);
    tcase_add_loop_test(values, a_sink_may_be_any_value, 0, 2);
    tcase_add_test(values, a_long_sum_stays_accurate);
    tcase_add_loop_test(add_case(suite, "random"), a_random_call, 0, RANDOM_CALLS);
    if (is_emulator(device_at(0)))
        tcase_add_loop_test(add_case(suite, "counts"),
                            a_group_is_read_once_and_only_as_far_as_it_is_seen, 0, 2);
    return suite;
}

int main(int argc, char **argv)
{
    return run_kernel_suite(argc, argv, make_suite);
}
