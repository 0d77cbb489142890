/* bias_add_backward with its plugin alone. */
#include "harness/isolation.h"

static const refusal refusals[] = {
    {"bias_add_backward dy=f32:2x3 axis=2", PTXRT_INVALID, "axis 2 is out of range"},
    {"bias_add_backward dy=f32:2x3 activation=gelu", PTXRT_INVALID, "activation"},
    {"bias_add_backward dy=f32:2x3 x=f32:2x3 activation=gelu", PTXRT_INVALID, "bias"},
    {"bias_add_backward dy=f32:2x3 x=f32:3x3 bias=f32:3 activation=gelu", PTXRT_INVALID,
     "x has shape [3, 3]"},
    {"bias_add_backward dy=f32:2x3 x=f32:2x3 bias=f32:2 activation=gelu", PTXRT_INVALID,
     "bias has shape [2]"},
    {"bias_add_backward dy=f16:2x3 x=f16:2x3 bias=bf16:3 activation=gelu", PTXRT_INVALID, "bias"},
};

START_TEST(a_refusal)
{
    expect_refusal(&refusals[_i], &volta);
}
END_TEST

static const char *const growing[] = {
    "bias_add_backward dy=bf16:8191x4096",
};

START_TEST(a_growing_batch_needs_few_variants)
{
    ck_assert_int_le(count_variants(growing[_i], 8191), 64);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("bias_add_backward plugin");
    TCase *alone = add_case(suite, "alone");

    isolate("bias_add");
    tcase_add_loop_test(alone, a_refusal, 0, COUNT_OF(refusals));
    tcase_add_loop_test(alone, a_growing_batch_needs_few_variants, 0, COUNT_OF(growing));
    return run_suite(suite);
}
