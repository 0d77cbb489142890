/* The glu plugin alone: dlopen and its four functions. */
#include "harness/isolation.h"

START_TEST(it_is_sound)
{
    expect_sound_plugin((const char *const[]){"glu", "glu_backward", NULL});
}
END_TEST

static const refusal refusals[] = {
    {"glu x=f32:2x3 up=f32:2x4", PTXRT_INVALID, "up has shape [2, 4]"},
    {"glu_backward x=f32:2x3 up=f32:3x3 dy=f32:2x3 dx= dup=", PTXRT_INVALID, "up has shape [3, 3]"},
    {"glu_backward x=f32:2x3 up=f32:2x3 dy=f32:3x2 dx= dup=", PTXRT_INVALID, "dy has shape [3, 2]"},
};

START_TEST(a_refusal)
{
    expect_refusal(&refusals[_i], &volta);
}
END_TEST

static const char *const growing[] = {
    "glu x=bf16:8191x11008 up=bf16:8191x11008",
};

START_TEST(a_growing_batch_needs_few_variants)
{
    ck_assert_int_le(count_variants(growing[_i], 8191), 64);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("glu plugin");
    TCase *alone = add_case(suite, "alone");

    isolate("glu");
    tcase_add_test(alone, it_is_sound);
    tcase_add_loop_test(alone, a_refusal, 0, COUNT_OF(refusals));
    tcase_add_loop_test(alone, a_growing_batch_needs_few_variants, 0, COUNT_OF(growing));
    return run_suite(suite);
}
