/* Traffic and instruction counts of bias_add and the reductions as SM 90: what keeps them fast
 * where there is no GPU. */
#include "reduction_reference.h"

#include <string.h>

static const struct {
    const char *line;
    double instructions; /* an element, at most */
} lines[] = {
    {"reduce_sum x=$:262144", 5},
    {"reduce_sum x=$:1000003@off1", 5},
    {"reduce_sum x=$:512x512 axis=1", 8},
    {"reduce_sum x=$:512x513 axis=1", 12},
    {"reduce_sum x=$:64x4096 axis=1", 6},
    {"reduce_sum x=$:256x1025@pad31 axis=1", 12},
    {"reduce_sum x=$:6x50257 axis=1", 6},
    {"reduce_sum x=$:512x512 axis=0", 8},
    {"reduce_sum x=$:512x513 axis=0", 12},
    {"reduce_sum x=$:256x1025 axis=0", 12},
    {"reduce_l2norm x=$:512x514 axis=0", 18},
    {"reduce_l2norm x=$:2048x513 axis=0", 18},
    {"reduce_var x=$:4096x513 axis=0", 25},
    {"reduce_sum x=$:64x4097 axis=0", 20},
    {"reduce_sum x=$:4096x512@swap axis=0", 6},
    {"reduce_sum x=$:65536x4 axis=0", 12},
    {"reduce_sum x=$:87382x3 axis=0", 12},
    {"reduce_sum x=$:4x128x512 axis=1", 12},
    {"reduce_sum x=$:256x16x64 axis=1", 6},
    {"reduce_sum x=$:16384x16 axis=1", 12},
    {"reduce_sum x=$:8192x31 axis=1", 12},
    {"reduce_sum x=$:32x8x32x32 axis=0,2,3", 8},
};

typedef struct usage {
    double bytes, wide_share, instructions;
} usage;

static double moved(ptxrt_traffic traffic)
{
    return (double)(traffic.read_bytes + traffic.written_bytes);
}

/* The bias's own loads are left aside. */
static usage usage_of(test_call *call)
{
    ptxrt_emulator_counts counts = call_count(call, device_at(0));
    ptxrt_report *report = call_explain(call, device_at(0));
    ptxrt_traffic bias = call_tensor(call, "bias") ? counts.operands[1] : (ptxrt_traffic){0};
    double bytes = moved(counts.total) - moved(bias);
    usage used = {bytes / (double)report->least_bytes,
                  (double)(counts.total.wide_bytes - bias.wide_bytes) / bytes,
                  (double)counts.instructions / (double)call_tensor(call, "x")->count};

    ptxrt_report_free(report);
    return used;
}

static void expect_lean(test_call *call, double bytes, double instructions)
{
    usage used = usage_of(call);

    ck_assert_msg(used.bytes <= bytes && used.wide_share >= 0.9 &&
                      used.instructions <= instructions,
                  "ptxrt bench %s: %.3f times the least bytes, a wide share of %.3f, %.1f "
                  "instructions an element",
                  call->line, used.bytes, used.wide_share, used.instructions);
    call_free(call);
}

START_TEST(a_layout_is_lean)
{
    for (int dtype = PTXRT_BF16; dtype <= PTXRT_F32; dtype++)
        expect_lean(call_new("%s", with_dtype(lines[_i].line, dtype).text), 1.05,
                    lines[_i].instructions);
}
END_TEST

START_TEST(every_op_is_lean)
{
    const char *dtype = float_dtypes[PTXRT_BF16 + _i % 2];

    for (int axis = 0; axis < 2; axis++) {
        expect_lean(call_new("reduce_%s x=%s:512x512 axis=%d", reductions[_i / 2], dtype, axis),
                    1.05, 30);
        expect_lean(call_new("reduce_%s x=%s:512x513 axis=%d", reductions[_i / 2], dtype, axis),
                    1.05, 45);
    }
}
END_TEST

static const struct {
    const char *line;
    double bytes, instructions;
} biased[] = {
    {"x=$:64x4096 bias=$:4096", 1.05, 8},
    {"x=$:342x768 bias=$:768", 1.05, 8},
    {"x=$:512x513 bias=$:513", 1.05, 12},
    {"x=$:6x50257 bias=$:50257", 1.05, 25},
    {"x=$:87382x3 bias=$:3", 1.05, 12},
    {"x=$:8x32x32x32 bias=$:32 axis=1", 1.05, 14},
    {"x=$:64x84x7x7 bias=$:84 axis=1", 1.05, 14},
    {"x=$:1x8x181x181 bias=$:8 axis=1", 1.05, 20},
    {"x=$:256x1024@pad64 bias=$:1024", 1.05, 14},
    {"x=$:64x4096 bias=$:4096 residual=$:64x4096 activation=gelu", 1.05, 30},
    /* Each vector of x comes from two loads, of which the L1 serves one. */
    {"x=$:256x1025@pad63 bias=$:1025", 1.55, 45},
};

START_TEST(a_bias_add_is_lean)
{
    for (int dtype = PTXRT_BF16; dtype <= PTXRT_F32; dtype++)
        expect_lean(call_new("bias_add %s", with_dtype(biased[_i].line, dtype).text),
                    biased[_i].bytes, biased[_i].instructions);
}
END_TEST

static Suite *make_suite(void)
{
    Suite *suite = suite_create("reduction and bias_add counts");
    TCase *counts = add_case(suite, "counts");

    tcase_add_loop_test(counts, a_layout_is_lean, 0, COUNT_OF(lines));
    tcase_add_loop_test(counts, every_op_is_lean, 0, 2 * REDUCTIONS);
    tcase_add_loop_test(counts, a_bias_add_is_lean, 0, COUNT_OF(biased));
    return suite;
}

int main(void)
{
    return run_kernel_suite(1, NULL, make_suite);
}
