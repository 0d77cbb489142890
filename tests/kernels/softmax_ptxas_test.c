/* Every tiling that the planner chooses, and every option, assembles with no spills. */
#include "harness/assemble.h"

#include <string.h>

enum { DTYPES = COUNT_OF(float_dtypes), TARGETS = COUNT_OF(assembled_sms) };

/* Many rows take the usual tilings, and one row the widest. Steps of an eighth meet each one. */
START_TEST(every_tiling)
{
    const char *dtype = float_dtypes[_i % DTYPES];
    int sm = assembled_sms[_i / DTYPES];

    for (int width = 1; width < 600000; width += 1 + width / 8) {
        expect_assembles(call_planned("softmax x=%s:100000x%d", dtype, (width + 7) & -8), sm);
        expect_assembles(call_planned("softmax x=%s:100000x%d", dtype, width | 1), sm);
        expect_assembles(call_planned("softmax x=%s:1x%d", dtype, width), sm);
    }
}
END_TEST

static Suite *make_suite(void)
{
    Suite *suite = suite_create("softmax ptxas");

    tcase_add_loop_test(add_case(suite, "tilings"), every_tiling, 0, DTYPES * TARGETS);
    return suite;
}

int main(void)
{
    return run_assembly_suite(make_suite);
}
