/* Traffic and instruction counts as SM 90: what keeps the kernels fast where there is no GPU. */
#include "softmax_reference.h"

static const struct {
    int columns;
    double instructions; /* an element, at most */
} widths[] = {{128, 30},   {256, 30},   {1024, 30}, {1500, 30},  {4096, 30},  {16384, 30},
              {32000, 30}, {65536, 30}, {129, 45},  {135, 45},   {197, 45},   {257, 45},
              {513, 45},   {1025, 45},  {2049, 45}, {16385, 45}, {32769, 45}, {50257, 45}};

static double moved(ptxrt_traffic traffic)
{
    return (double)(traffic.read_bytes + traffic.written_bytes);
}

static ptxrt_emulator_counts expect_lean(test_call *call, double instructions)
{
    ptxrt_emulator_counts counts = call_count(call, device_at(0));
    ptxrt_report *report = call_explain(call, device_at(0));
    double bytes = moved(counts.total) / (double)report->least_bytes;
    double wide = (double)counts.total.wide_bytes / moved(counts.total);
    double each = (double)counts.instructions / (double)call->operands[0].data.count;

    ck_assert_msg(counts.launches == 1 && bytes >= 1 && bytes <= 1.05 && wide >= 0.9 &&
                      each <= instructions,
                  "ptxrt bench %s: %u launches, %.3f times the least bytes, a wide share of %.3f, "
                  "%.1f instructions an element",
                  call->line, counts.launches, bytes, wide, each);
    ptxrt_report_free(report);
    call_free(call);
    return counts;
}

START_TEST(softmax_is_lean)
{
    int columns = widths[_i].columns, rows = (131072 + columns - 1) / columns;

    for (int dtype = PTXRT_BF16; dtype <= PTXRT_F32; dtype++)
        expect_lean(
            call_new("softmax x=%s:%dx%d", float_dtypes[dtype], rows < 8 ? 8 : rows, columns),
            widths[_i].instructions);
}
END_TEST

static const struct {
    const char *line;
    double instructions;
} lines[] = {
    {"causal_softmax x=f32:512x512", 30},
    {"causal_softmax x=bf16:512x512", 30},
    {"causal_softmax x=f32:513x513", 45},
    {"causal_softmax x=bf16:513x513", 45},
    {"causal_softmax x=bf16:32x8192 align=top_left", 30},
    {"causal_softmax x=bf16:8x50257 align=bottom_right window=4096", 45},
    {"softmax x=bf16:128x1000@pad24", 30},
    {"softmax x=f32:128x1001@pad23 y=@pad23", 45},
    {"softmax x=bf16:40000x3", 45},
    {"softmax x=bf16:8192x16", 30},
    {"softmax x=f32:2x21x4096 axis=1", 30},
    {"softmax x=bf16:2x21x4096 axis=1", 30},
    {"log_softmax x=bf16:32x4096 out_dtype=f32", 30},
    {"softmax_backward y=bf16:32x4096 dy=bf16:32x4096", 30},
    {"log_softmax_backward y=f32:8x50257 dy=f32:8x50257", 45},
};

START_TEST(a_line_is_lean)
{
    expect_lean(call_new("%s", lines[_i].line), lines[_i].instructions);
}
END_TEST

START_TEST(fused_attention_reads_each_input_once)
{
    const char *dtype = float_dtypes[_i % 4];
    int columns = _i < 4 ? 32768 : 32767;
    test_call *call =
        call_new("causal_softmax x=%s:2x%d mask=%s:2x%d scale=0.1 softcap=30 align=bottom_right",
                 dtype, columns, dtype, columns);
    ptxrt_emulator_counts counts = call_count(call, device_at(0));
    uint64_t bytes = 2 * columns * ptxrt_dtype_bytes(_i % 4);

    ck_assert_uint_eq(counts.launches, 1);
    ck_assert_uint_le(counts.operands[0].read_bytes, bytes);
    ck_assert_uint_le(counts.operands[2].read_bytes, bytes);
    ck_assert_uint_eq(counts.total.written_bytes, bytes);
    expect_softmax(call);
    call_free(call);
}
END_TEST

/* Rows of x and y start at different phases, so each vector of x comes from two loads. */
START_TEST(skewed_rows_keep_vectors)
{
    test_call *call = call_new("softmax x=bf16:8x5025@pad31");
    ptxrt_emulator_counts counts = call_count(call, device_at(0));

    ck_assert_double_ge((double)counts.total.wide_bytes / moved(counts.total), 0.99);
    call_free(call);
}
END_TEST

START_TEST(lengths_skip_hidden_loads)
{
    test_call *call = call_new("softmax x=bf16:8x32768 lengths=i32:1");

    tensor_fill(call_tensor(call, "lengths"), 100);
    ptxrt_emulator_counts counts = call_count(call, device_at(0));
    ck_assert_uint_eq(counts.operands[0].read_bytes, 8 * 104 * 2);
    ck_assert_uint_eq(counts.operands[1].written_bytes, 8 * 32768 * 2);
    call_free(call);
}
END_TEST

/* Bounds just above the plain kernels' counts, so that no option can creep into them. */
START_TEST(unused_options_cost_nothing)
{
    expect_lean(call_new("softmax x=f32:32x4096"), 11.5);
    expect_lean(call_new("softmax x=bf16:32x4096"), 12);
}
END_TEST

static Suite *make_suite(void)
{
    Suite *suite = suite_create("softmax counts");
    TCase *counts = add_case(suite, "counts");

    tcase_add_loop_test(counts, softmax_is_lean, 0, COUNT_OF(widths));
    tcase_add_loop_test(counts, a_line_is_lean, 0, COUNT_OF(lines));
    tcase_add_loop_test(counts, fused_attention_reads_each_input_once, 0, 8);
    tcase_add_test(counts, skewed_rows_keep_vectors);
    tcase_add_test(counts, lengths_skip_hidden_loads);
    tcase_add_test(counts, unused_options_cost_nothing);
    return suite;
}

int main(void)
{
    return run_kernel_suite(1, NULL, make_suite);
}
