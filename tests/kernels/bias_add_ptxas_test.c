/* Every layout and option assembles with no spills. The options, dtypes and targets take turns;
 * with EVERY_VARIANT set, each meets all the others. */
#include "harness/assemble.h"
#include "harness/draw.h"

#include <stdlib.h>

enum { DTYPES = COUNT_OF(float_dtypes), TARGETS = COUNT_OF(assembled_sms) };

static const char *const layouts[] = {
    "x=$:32x4096 bias=$:4096",
    "x=$:9999x4096 bias=$:4096",
    "x=$:2670x50257 bias=$:50257",
    "x=$:9999x4096@off1 bias=$:4096",
    "x=$:9999x64x7x7 bias=$:64 axis=1",
    "x=$:64x64x56x56 bias=$:64 axis=1",
    "x=$:999x50257@pad47 bias=$:50257",
    "x=$:9999x4096@swap bias=$:4096",
    "x=$:9x9x9x9x9x9x9x9@step,swap bias=$:9 axis=3 y=@step",
};

static const char *const options[] = {
    "",
    "activation=relu",
    "activation=gelu",
    "activation=gelu_tanh",
    "activation=silu",
    "out_dtype=f16",
    "out_dtype=f64",
    "residual=$:1",
    "residual=$:1 activation=gelu out_dtype=f32",
};

START_TEST(a_layout)
{
    bool takes_all = getenv("EVERY_VARIANT");

    for (int option = 0; option < COUNT_OF(options); option++)
        for (int i = 0; i < DTYPES * TARGETS; i++) {
            bool has_turn = i == (_i + 5 * option) % (DTYPES * TARGETS) && (_i + option) % 2 == 0;
            if (takes_all || has_turn)
                expect_assembles(call_planned("bias_add %s %s",
                                              with_dtype(layouts[_i], i % DTYPES).text,
                                              with_dtype(options[option], i % DTYPES).text),
                                 assembled_sms[i / DTYPES]);
        }
}
END_TEST

START_TEST(all_options_together)
{
    const char *line = "bias_add x=$:9999x4097@off1 bias=$:4097 residual=$:9999x4097@off2 "
                       "activation=gelu out_dtype=bf16";

    expect_assembles(call_planned("%s", with_dtype(line, _i).text), assembled_sms[_i]);
}
END_TEST

static Suite *make_suite(void)
{
    Suite *suite = suite_create("bias_add ptxas");
    TCase *variants = add_case(suite, "variants");

    tcase_add_loop_test(variants, a_layout, 0, COUNT_OF(layouts));
    tcase_add_loop_test(variants, all_options_together, 0, DTYPES);
    return suite;
}

int main(void)
{
    return run_assembly_suite(make_suite);
}
