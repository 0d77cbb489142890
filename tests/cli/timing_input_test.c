/* The values that bench, tune and selftest time a call on. */
#include "calls/call.h"
#include "support/suite.h"

#include <math.h>

#define ANY_NUMBER (PTXRT_DTYPE_BIT(PTXRT_F32) | PTXRT_DTYPE_BIT(PTXRT_I32))

static const ptxrt_operand_spec operands[] = {
    {"x", "Logits.", ANY_NUMBER, PTXRT_OPERAND_IN, 0},
    {"setting", "One for each row.", ANY_NUMBER, PTXRT_OPERAND_IN, 0},
};
static const ptxrt_kernel_spec kernel = {.name = "draw", "Draws.", PTXRT_ARRAY(operands)};

/* The values reach to within a tenth of each end. */
static const struct {
    const char *arguments, *operand;
    double least, most;
} ranges[] = {
    {"x=f32:500x20 setting=f32:500", "setting", 0.125, 0.875},
    {"x=f32:500x20 setting=f32:500", "x", -2, 2},
    {"x=f32:500x20 setting=f32:500x20", "setting", -2, 2},
    {"x=f32:500x20 setting=f32:500=-3", "setting", -3, -3},
    {"x=f32:500x20 setting=i32:500", "setting", 0, 19},
};

START_TEST(only_small_random_floats_become_mild)
{
    call *request = call_parse_for_schema(&kernel, ranges[_i].arguments);
    double least = INFINITY, most = -INFINITY;

    ck_assert(request && call_shape_inputs(request) && call_load_for_timing(request));
    const tensor *values = &call_find_operand(request, ranges[_i].operand)->host;
    for (int64_t i = 0; i < tensor_count(values); i++) {
        least = fmin(least, (double)element_get(values->dtype, values->data, i));
        most = fmax(most, (double)element_get(values->dtype, values->data, i));
    }
    ck_assert(least >= ranges[_i].least && least < ranges[_i].least + 0.1);
    ck_assert(most <= ranges[_i].most && most > ranges[_i].most - 0.1);
    call_destroy(request);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("timing input");

    tcase_add_loop_test(add_case(suite, "all"), only_small_random_floats_become_mild, 0,
                        COUNT_OF(ranges));
    return run_suite(suite);
}
