/* The softmax plugin alone: dlopen and its four functions. */
#include "harness/isolation.h"

#include <string.h>

START_TEST(it_is_sound)
{
    expect_sound_plugin((const char *const[]){"softmax", "log_softmax", "softmax_backward",
                                              "log_softmax_backward", NULL});
}
END_TEST

static const refusal refusals[] = {
    {"softmax x=f32:2x3 axis=2", PTXRT_INVALID, "axis 2 is out of range for rank 2"},
    {"softmax x=f32:2x3 axis=-3", PTXRT_INVALID, "from -2 to 1"},
    {"softmax x=f32:2x3 scale=nan", PTXRT_INVALID, "scale"},
    {"softmax x=f16:2x3 scale=1e39", PTXRT_INVALID, "finite in f32"},
    {"softmax x=f32:2x3 softcap=0", PTXRT_INVALID, "softcap is 0, but must be positive"},
    {"softmax x=f32:2x3 softcap=inf", PTXRT_INVALID, "softcap"},
    {"softmax x=f32:2x3 mask=f32:2", PTXRT_INVALID,
     "mask has shape [2], which does not broadcast to [2, 3]"},
    {"softmax x=f32:3 mask=f32:1x3", PTXRT_INVALID, "does not broadcast"},
    {"softmax x=f32:2x3 mask=f16:3", PTXRT_INVALID, "mask is f16"},
    {"softmax x=f32:2x3 sink=f32:2", PTXRT_INVALID, "broadcast to [2, 1]"},
    {"softmax x=f32:2x3 lengths=i32:2x3", PTXRT_INVALID, "lengths has shape"},
    {"softmax x=f32:2x9000 strategy=warp", PTXRT_UNSUPPORTED, "up to 2048 columns"},
    {"softmax x=f32:2x99000 strategy=block", PTXRT_UNSUPPORTED, "strategy=block"},
    {"softmax x=f32:2x90 strategy=cluster", PTXRT_UNSUPPORTED, "sm_90"},
    {"softmax x=f32:2x900 tiling=3,1,1", PTXRT_INVALID, "power of two"},
    {"softmax x=f32:2x900 tiling=32,1", PTXRT_INVALID, "three numbers"},
    {"softmax x=f32:2x900 tiling=32,1,1", PTXRT_UNSUPPORTED, "holds 128 columns"},
    {"softmax x=f32:2x900 tiling=32,99,1", PTXRT_UNSUPPORTED, "limits"},
    {"softmax x=f32:9000000000000x4096@same0 lse=", PTXRT_UNSUPPORTED, "a grid holds"},
    {"softmax_backward y=f32:2x3 dy=f32:3", PTXRT_INVALID, "dy has shape [3]"},
};

START_TEST(a_refusal)
{
    expect_refusal(&refusals[_i], &volta);
}
END_TEST

START_TEST(it_shapes_the_outputs)
{
    answers out;

    ask(&out, &hopper, "softmax x=bf16:2x3x4 axis=1 out_dtype=f16 y= lse=");
    const tensor *y = &out.outputs[1], *lse = &out.outputs[5];
    ck_assert(y->dtype == PTXRT_F16 && y->rank == 3 && y->count == 24 && y->shape[1] == 3);
    ck_assert(lse->dtype == PTXRT_F32 && lse->rank == 3 && lse->count == 8 && lse->shape[1] == 1);
}
END_TEST

static const struct {
    const char *line;
    const ptxrt_target *target;
    int launches;
    const char *label;
} choices[] = {
    {"softmax x=f32:0x16", &hopper, 0, ""},
    {"softmax x=f32:99999x16", &hopper, 1, "warp 2,2,1 vectors"},
    {"softmax x=f32:99999x3", &hopper, 1, "staged"},
    {"softmax x=f32:99999x1024", &hopper, 1, "warp 32,8,1 vectors"},
    {"softmax x=bf16:99999x1500", &hopper, 1, "warp 32,48,1 scalars staged"},
    {"softmax x=bf16:99999x4096", &hopper, 1, "block"},
    {"softmax x=bf16:999x262144", &hopper, 1, "cluster 512,8,8 vectors staged"},
    {"softmax x=bf16:999x151936 softcap=30", &hopper, 1, "cluster 512,5,8 vectors threads"},
    {"softmax x=bf16:999x256001 softcap=30", &hopper, 1, "cluster 1024,32,8"},
    {"softmax x=bf16:8x5120", &hopper, 1, "cluster 128,1,8"},
    {"softmax x=bf16:64x5120", &hopper, 1, "block 1024,1,1"},
    {"softmax x=bf16:999x128256", &hopper, 1, "cluster 256,8,8 vectors staged"},
    {"softmax x=bf16:999x262144", &volta, 2, "split"},
    {"softmax x=f32:1x128256", &hopper, 2, "split"},
    {"softmax x=f32:1x99000000", &hopper, 3, "split"},
    {"softmax x=f32:16x21x4096 axis=1", &hopper, 1, "staged across"},
    {"softmax x=f32:99x50257@pad47", &hopper, 1, "cluster 256,28,8 scalars staged"},
};

START_TEST(a_launch_choice)
{
    answers out;

    ask(&out, choices[_i].target, "%s", choices[_i].line);
    ck_assert_int_eq(out.status, PTXRT_OK);
    ck_assert_int_eq(out.launch_count, choices[_i].launches);
    ck_assert_int_eq(out.scratch_bytes > 0, out.launch_count > 1);
    ck_assert_msg(strstr(out.launches[0].label, choices[_i].label), "%s chose %s", choices[_i].line,
                  out.launches[0].label);
}
END_TEST

static const char *const decode_loops[] = {
    "softmax x=f32:1x32768",
    "softmax x=bf16:32x32768",
    "softmax x=f32:32x1x32768",
    "softmax x=f32:4096x32768",
    "softmax x=bf16:4096x32768",
    "softmax x=f64:4096x32768",
    "softmax x=f64:1x32768",
    "softmax x=f32:512x32768",
    "softmax x=bf16:8x32x32768 mask=bf16:8x1x32768",
};

START_TEST(a_growing_row_needs_few_variants)
{
    ck_assert_int_le(count_variants(decode_loops[_i], 32768), 64);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("softmax plugin");
    TCase *alone = add_case(suite, "alone");

    isolate("softmax");
    tcase_add_test(alone, it_is_sound);
    tcase_add_test(alone, it_shapes_the_outputs);
    tcase_add_loop_test(alone, a_refusal, 0, COUNT_OF(refusals));
    tcase_add_loop_test(alone, a_launch_choice, 0, COUNT_OF(choices));
    tcase_add_loop_test(alone, a_growing_row_needs_few_variants, 0, COUNT_OF(decode_loops));
    return run_suite(suite);
}
