/* Every layout and tiling assembles with no spills. The ops, dtypes and targets take turns; with
 * EVERY_VARIANT set, each meets all the others, which takes some minutes. */
#include "harness/assemble.h"
#include "reduction_reference.h"

#include <stdlib.h>

enum { DTYPES = COUNT_OF(float_dtypes), TARGETS = COUNT_OF(assembled_sms) };

static const char *const shapes[] = {
    "99999x8 axis=1",
    "99999x16 axis=1",
    "99999x64 axis=1",
    "99999x128 axis=1",
    "99999x67 axis=1",
    "99999x197 axis=1",
    "99999x512 axis=1",
    "99999x4096 axis=1",
    "99999x50257 axis=1",
    "65536",
    "200001",
    "268435456",
    "99999x3 axis=1",
    "99999x15 axis=1",
    "99999x20x3 axis=1",
    "99999x2x64 axis=1",
    "99999x16x64 axis=1",
    "65536x4096 axis=0",
    "256x1024x1024 axis=1",
    "9999999x3 axis=0",
    "9999x50257 axis=0",
    "64x64x56x56 axis=0,2,3",
    "256x512x7x7 axis=0,2,3",
    "2x999999 axis=0",
    "64x8x64x67 axis=0,2",
    "999x9999@step axis=0",
    "9x9x9x9x9x9x9x9 axis=0,2,4,6",
    "99999x64 axis=1 block_size=1024",
    "99x999999 axis=1 block_size=1024",
    "65536x4097 axis=0 block_size=1024",
    "99999x16x64 axis=1 block_size=1024",
    "99999x15 axis=1 block_size=1024",
    "99x999999 axis=1 block_size=32",
};

START_TEST(a_shape)
{
    bool takes_all = getenv("EVERY_VARIANT");

    for (int op = 0; op < REDUCTIONS; op++)
        for (int i = 0; i < DTYPES * TARGETS; i++)
            if (takes_all || (i == (_i + 5 * op) % (DTYPES * TARGETS) && (_i + op) % 3 == 0))
                expect_assembles(call_planned("reduce_%s x=%s:%s", reductions[op],
                                              float_dtypes[i % DTYPES], shapes[_i]),
                                 assembled_sms[i / DTYPES]);
}
END_TEST

START_TEST(a_widened_result)
{
    static const char *const widened[] = {"99999x197 axis=1", "9999x4097 axis=0",
                                          "99999x16x64 axis=1", "9x0 axis=1"};

    for (int op = 0; op < REDUCTIONS - 2; op++)
        if (getenv("EVERY_VARIANT") || op % 4 == _i % 4)
            expect_assembles(call_planned("reduce_%s x=%s:%s out_dtype=f64", reductions[op],
                                          float_dtypes[op % 3], widened[_i]),
                             assembled_sms[op % TARGETS]);
}
END_TEST

START_TEST(the_tightest_register_budget)
{
    expect_assembles(call_planned("reduce_prod x=f64:65536x4097 axis=0 block_size=1024"), 75);
}
END_TEST

static Suite *make_suite(void)
{
    Suite *suite = suite_create("reduction ptxas");
    TCase *variants = add_case(suite, "variants");

    tcase_add_loop_test(variants, a_shape, 0, COUNT_OF(shapes));
    tcase_add_loop_test(variants, a_widened_result, 0, 4);
    tcase_add_test(variants, the_tightest_register_budget);
    return suite;
}

int main(void)
{
    return run_assembly_suite(make_suite);
}
