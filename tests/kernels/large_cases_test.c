/* The tilings that only large calls get. On one multiprocessor, these calls count as large. */
#include "bias_add_reference.h"
#include "cross_entropy_reference.h"
#include "glu_reference.h"
#include "harness/devices.h"
#include "norm_reference.h"
#include "reduction_reference.h"
#include "softmax_reference.h"

static const family softmax = {.prepare = make_inputs_plausible, .expect = expect_softmax},
                    bias_add = {.expect = expect_bias_add}, glu = {.expect = expect_glu},
                    reduction = {.expect = expect_reduction}, norm = {.expect = expect_norm},
                    loss = {.prepare = prepare_targets, .expect = expect_cross_entropy};

static const struct {
    const family *kernel;
    const char *line;
} cases[] = {
    {&softmax, "softmax x=$:13109x10"},
    {&softmax, "softmax x=$:667x197@off1"},
    {&softmax, "softmax x=$:33x4096"},
    {&softmax, "softmax x=$:33x4097@pad7 y= lse="},
    {&softmax, "softmax x=$:3x50257"},
    {&softmax, "softmax x=$:1x151936 softcap=30"},
    {&softmax, "softmax x=$:1x256001 softcap=64 scale=30 y= lse="},
    {&softmax, "log_softmax x=$:1x140001 softcap=300 scale=100"},
    {&softmax, "softmax x=$:1x270001 softcap=30 lengths=i32:1=200003"},
    {&softmax, "softmax x=$:1x300000 mask=$:300000"},
    {&softmax, "softmax x=$:67x2400/1,67"},
    {&softmax, "softmax x=$:1x500x301 axis=1"},
    {&softmax, "log_softmax x=$:5x32000"},
    {&softmax, "log_softmax x=$:2x128256"},
    {&softmax, "softmax x=$:2x21x3123 axis=1"},
    {&softmax, "softmax x=$:2x150x440 axis=1"},
    {&softmax, "softmax x=$:14x4x49x49 mask=$:4x49x49"},
    {&softmax, "causal_softmax x=$:23x77x77"},
    {&softmax, "causal_softmax x=$:3x216x216 mask=$:3x1x216 window=40"},
    {&softmax, "causal_softmax x=$:2x351x351 mask=$:2x1x351"},
    {&softmax, "softmax_backward y=$:67x2001 dy=$:67x2001"},
    {&loss, "cross_entropy x=$:15x9001 target=i64:15 loss= dx=x"},
    {&bias_add, "bias_add x=$:131x1024 bias=$:1024 residual=$:131x1024 activation=gelu"},
    {&loss, "cross_entropy x=$:2x151936 target=i64:2 softcap=30 scale=9 loss= dx="},
    {&bias_add, "bias_add x=$:500x264 bias=$:264 activation=gelu_tanh"},
    {&bias_add, "bias_add x=$:10099x13 bias=$:13 activation=silu"},
    {&glu, "glu x=$:47x2880/5760,2 up=$:47x2880"},
    {&norm, "rms_norm x=$:33x4096 weight=$:4096 residual=$:33x4096 y= sum="},
    {&norm, "layer_norm x=$:171x777 weight=f32:777 bias=f32:777"},
    {&reduction, "reduce_var x=$:33x4096 axis=1"},
    {&reduction, "reduce_var x=$:1031x130 axis=0"},
    {&reduction, "reduce_var x=$:50x3x32x32 axis=0,2,3"},
    {&reduction, "reduce_argmax x=$:2051x64 axis=1"},
    {&reduction, "reduce_logsumexp x=$:2x70001 axis=1"},
};

static ptxrt_device *open_small(int sm)
{
    char name[64];
    ptxrt_device *device = NULL;

    snprintf(name, sizeof name, "emulator:sm_%d,sms=1", sm);
    ck_assert(ptxrt_device_open(test_runtime, name, &device) == PTXRT_OK);
    return device;
}

START_TEST(it_is_right)
{
    for (int sm = 90; sm <= 100; sm += 10) {
        int dtype = (_i + sm / 10) % 2 ? PTXRT_BF16 : PTXRT_F16;
        check_call(cases[_i].kernel, prepared_call(cases[_i].kernel, cases[_i].line, dtype),
                   is_emulator(device_at(0)) ? open_small(sm) : device_at(0));
    }
}
END_TEST

static Suite *make_suite(void)
{
    Suite *suite = suite_create("large calls");

    tcase_add_loop_test(add_case(suite, "half types"), it_is_right, 0, COUNT_OF(cases));
    return suite;
}

int main(int argc, char **argv)
{
    return run_kernel_suite(argc, argv, make_suite);
}
