/* Tables of calls, each run in every dtype and strategy on every device. */
#include "harness/family.h"
#include "softmax_reference.h"

#include <stdio.h>
#include <string.h>

static const char *const strategies[] = {"auto", "warp", "block", "cluster", "split"};

/* Around each change of layout and tiling, and past a million. */
static const int widths[] = {1,    2,    3,    4,    5,    7,    8,     15,    16,
                             17,   31,   32,   33,   47,   64,   95,    96,    127,
                             128,  129,  197,  256,  511,  513,  1000,  1024,  1500,
                             2047, 2048, 2049, 4096, 5001, 8192, 16385, 32000, 50257};
static const int long_widths[] = {65536, 131075, 262144, 1000003, 2200000};

/* Patterns for call_expand(). */
static const char *const lines[] = {
    "softmax x=$:",
    "softmax x=$:0x7",
    "softmax x=$:7x0",
    "softmax x=$:7x0 lse= sink=#:7x1",
    "softmax x=$:8x32",
    "softmax x=$:3x300 y=x",
    "softmax x=$:3x301@off1 y=x",
    "softmax x=$:3x256@off1",
    "softmax x=$:3x256 y=@off1",
    "softmax x=$:5x197@pad59",
    "softmax x=$:5x200@pad56 y=@pad8",
    "softmax x=$:5x100@step",
    "softmax x=$:5x100 y=@step",
    "softmax x=$:2x40x50@swap",
    "softmax x=$:2x40x64@swap y=@swap",
    "softmax x=$:5x128@flip1",
    "softmax x=$:5x128@flip0",
    "softmax x=$:5x128@same0",
    "softmax x=$:5x128@same1",
    "softmax x=$:2x1x2x3x2x2x3x9@pad1 mask=$:2x1x2x1x3x9",
    "softmax x=$:3x300 scale=0.37",
    "softmax x=$:3x301 scale=-2.5",
    "softmax x=$:3x301 scale=0",
    "softmax x=$:3x300 scale=1e-35",
    "softmax x=$:3x300 scale=1e35",
    "softmax x=$:3x300 mask=$:300 scale=0.5",
    "softmax x=$:2x3x197 mask=f32:2x1x197 scale=-1",
    "softmax x=$:3x200 mask=$:3x1",
    "softmax x=$:3x200 mask=$:3x200 y=mask",
    "softmax x=$:3x300 softcap=5 scale=2",
    "softmax x=$:3x301 softcap=3000 scale=10",
    "softmax x=$:3x301 softcap=64 scale=0.01 y= lse=",
    "softmax x=$:3x300 softcap=64 scale=90 sink=#:3x1 y= lse=",
    "log_softmax x=$:3x300 softcap=50 scale=20 mask=$:300",
    "softmax x=$:3x300 softcap=65 scale=0.01",
    "softmax x=$:3x300 softcap=1e-6 scale=1e30",
    "softmax x=$:3x300 sink=#:3x1",
    "softmax x=$:9x301 lengths=i32:9x1",
    "softmax x=$:9x300 row_scale=#:9x1 scale=0.7",
    "softmax x=$:3x300 y= lse=",
    "softmax x=$:3x301 lse=",
    "softmax x=$:3x301 out_dtype=f16",
    "softmax x=$:3x304 out_dtype=bf16",
    "softmax x=$:3x304 out_dtype=f32",
    "softmax x=$:3x301@off1 out_dtype=f64",
    ("softmax x=$:2x5x333 mask=f32:5x333 sink=#:2x1x1 lengths=i32:2x5x1 row_scale=#:5x1 softcap=20 "
     "scale=0.5 y= lse= dead_rows=one_hot"),
    "softmax x=$:2x21x64 axis=1",
    "softmax x=$:2x21x63 axis=-2 y=x",
    "softmax x=$:100x3 axis=0",
    "softmax x=$:600x16 axis=0",
    "softmax x=$:2x9x16 axis=1 mask=$:9x1 sink=#:16 lengths=i32:2x1x16 dead_rows=zero y= lse=",
    "log_softmax x=$:3x301 scale=0.37",
    "log_softmax x=$:9x300 lengths=i32:9x1 sink=#:1 row_scale=#:9x1 y= lse=",
    "log_softmax x=$:2x21x16 axis=1 mask=$:2x21x16 softcap=4",
    "softmax_backward y=$:3x301 dy=$:3x301 scale=0.5",
    "softmax_backward y=$:3x304 dy=$:3x304@off1 dx=dy",
    "softmax_backward y=$:2x21x16 dy=$:2x21x16@same0 axis=1 dx=y",
    "log_softmax_backward y=$:3x301 dy=$:3x301 scale=-2",
    "log_softmax_backward y=$:21x16 dy=$:21x16 axis=0",
    "causal_softmax x=$:2x5x5",
    "causal_softmax x=$:40x40 scale=0.3 y=x",
    "causal_softmax x=$:23x9 seq_len=9",
    "causal_softmax x=$:301 align=bottom_right",
    "causal_softmax x=$:6x301 align=top_left",
    "causal_softmax x=$:6x304 align=bottom_right",
    "causal_softmax x=$:12x7 align=bottom_right",
    "causal_softmax x=$:12x7 align=top_left window=3 dead_rows=nan",
    "causal_softmax x=$:2x4x301 align=bottom_right window=100",
    "causal_softmax x=$:3x4x304 align=bottom_right lengths=i32:3x1x1",
    "causal_softmax x=$:2x16x16@swap y=@swap window=5",
    "causal_softmax x=$:2x3x8x8@pad8 seq_len=4 align=top_left lengths=i32:3x8x1",
    ("causal_softmax x=$:2x4x333 align=bottom_right mask=$:333 sink=#:2x1x1 lengths=i32:2x1x1 "
     "window=200 softcap=20 scale=-0.5 out_dtype=f32 y= lse="),
};

/* Layouts that only many rows or long axes reach, with no strategy forced. */
static const char *const large_lines[] = {
    "softmax x=$:4099x1",
    "softmax x=$:2001x2 y=x",
    "softmax x=$:1501x3 y= lse=",
    "softmax x=$:701x5 out_dtype=f64",
    "softmax x=$:601x7 mask=$:601x7 sink=#:601x1",
    "softmax x=$:301x11 mask=f32:11 lse=",
    "softmax x=$:301x21 scale=-1",
    "softmax x=$:257x47",
    "softmax x=$:257x95",
    "softmax_backward y=$:301x13 dy=$:301x13",
    "softmax x=$:66000x1x2",
    "softmax x=$:417x72 axis=0",
    "softmax x=$:9000x8 axis=0",
    "softmax x=$:5000x9 axis=0 lengths=i32:9 dead_rows=one_hot",
    "log_softmax x=$:2x70001@step",
    "causal_softmax x=$:264x264",
    "causal_softmax x=$:2x40001 align=bottom_right window=9000 mask=$:40001",
};

static void run_line(const char *line, const char *dtype, const char *strategy, int device)
{
    char text[LINE_BYTES];
    uint64_t seed = 2;

    call_expand(text, line, dtype, "");
    if (strcmp(strategy, "cluster") == 0)
        device = 0;
    test_call *call = call_new("%s strategy=%s", text, strategy);
    make_inputs_plausible(call, &seed);
    /* Only a forced choice may be refused, and only a warp is too small for any of these. */
    if (call_is_supported(call, device_at(device))) {
        run_softmax(call, device_at(device));
        return;
    }
    ck_assert_msg(strcmp(strategy, "warp") == 0 ||
                      (strcmp(strategy, "cluster") == 0 && !has_clusters(device_at(device))) ||
                      (strcmp(strategy, "block") == 0 && call->operands[0].data.count > 16384),
                  "%s: %s", call->line, ptxrt_last_error());
    call_free(call);
}

/* The devices take turns, so that each meets every dtype and every strategy of each line. */
static void run_everywhere(const char *line, int turn)
{
    for (int dtype = 0; dtype < COUNT_OF(float_dtypes); dtype++)
        for (int strategy = 0; strategy < COUNT_OF(strategies); strategy++)
            run_line(line, float_dtypes[dtype], strategies[strategy],
                     turn + dtype + strategy - (strategy > 3));
}

START_TEST(a_line)
{
    run_everywhere(lines[_i], _i);
}
END_TEST

START_TEST(a_width)
{
    char line[64];

    snprintf(line, sizeof line, "softmax x=$:%dx%d", widths[_i] < 5000 ? 3 : 1, widths[_i]);
    run_everywhere(line, _i);
}
END_TEST

START_TEST(a_long_width)
{
    char line[64];

    snprintf(line, sizeof line, "softmax x=$:%d", long_widths[_i]);
    for (int dtype = 0; dtype < COUNT_OF(float_dtypes); dtype++)
        if (long_widths[_i] < 2000000 || dtype == PTXRT_F32)
            run_line(line, float_dtypes[dtype], "auto", long_widths[_i] <= 262144 ? 0 : dtype);
}
END_TEST

START_TEST(a_large_line)
{
    for (int dtype = 0; dtype < COUNT_OF(float_dtypes); dtype++)
        run_line(large_lines[_i], float_dtypes[dtype], "auto", _i + dtype);
}
END_TEST

static const family softmax = {make_inputs_plausible, .expect = expect_softmax};

static const char *const invariant_lines[] = {
    "softmax x=$:9x333 mask=$:333 sink=f32:1 y= lse= batch_invariant=true",
    "log_softmax x=$:2x70001 scale=3 batch_invariant=true",
    "causal_softmax x=$:72x72 window=9 batch_invariant=true",
};

START_TEST(batch_invariant_is_right)
{
    check_line(&softmax, invariant_lines[_i], _i);
}
END_TEST

static Suite *make_suite(void)
{
    Suite *suite = suite_create("softmax");

    tcase_add_loop_test(add_case(suite, "lines"), a_line, 0, COUNT_OF(lines));
    tcase_add_loop_test(add_case(suite, "widths"), a_width, 0, COUNT_OF(widths));
    tcase_add_loop_test(add_case(suite, "long"), a_long_width, 0, COUNT_OF(long_widths));
    tcase_add_loop_test(add_case(suite, "large"), a_large_line, 0, COUNT_OF(large_lines));
    tcase_add_loop_test(add_case(suite, "invariant"), batch_invariant_is_right, 0,
                        COUNT_OF(invariant_lines));
    return suite;
}

int main(int argc, char **argv)
{
    return run_kernel_suite(argc, argv, make_suite);
}
