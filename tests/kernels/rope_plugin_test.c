/* The rope plugin alone: dlopen and its four functions. */
#include "harness/isolation.h"

START_TEST(it_is_sound)
{
    expect_sound_plugin((const char *const[]){"rope", NULL});
}
END_TEST

static const refusal refusals[] = {
    {"rope x=f32:2x7 cos=f32:4 sin=f32:4", PTXRT_INVALID, "cos"},
    {"rope x=f32:2x8 cos=f32: sin=f32:", PTXRT_INVALID, "cos"},
    {"rope x=f32:2x8 cos=f32:3x4 sin=f32:3x4", PTXRT_INVALID, "cos"},
    {"rope x=f32:2x8 cos=f32:2x4 sin=f32:2x3", PTXRT_INVALID, "sin"},
    {"rope x=bf16:2x8 cos=f16:4 sin=f16:4", PTXRT_INVALID, "cos"},
    {"rope x=f32:2x8 cos=f32:4 sin=f32:4 positions=i32:2", PTXRT_INVALID, "cos"},
    {"rope x=f32:2x8 cos=f32:9x4 sin=f32:8x4 positions=i32:2", PTXRT_INVALID, "sin"},
    {"rope x=f32:2x8 cos=f32:9x4 sin=f32:9x4 positions=i64:3", PTXRT_INVALID,
     "positions has shape [3]"},
};

START_TEST(a_refusal)
{
    expect_refusal(&refusals[_i], &volta);
}
END_TEST

static const char *const growing[] = {
    "rope x=bf16:8191x32x128 cos=f32:8191x1x64 sin=f32:8191x1x64",
};

START_TEST(a_growing_batch_needs_few_variants)
{
    ck_assert_int_le(count_variants(growing[_i], 8191), 64);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("rope plugin");
    TCase *alone = add_case(suite, "alone");

    isolate("rope");
    tcase_add_test(alone, it_is_sound);
    tcase_add_loop_test(alone, a_refusal, 0, COUNT_OF(refusals));
    tcase_add_loop_test(alone, a_growing_batch_needs_few_variants, 0, COUNT_OF(growing));
    return run_suite(suite);
}
