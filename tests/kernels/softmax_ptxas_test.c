/* The tilings that the planner chooses, and every option, assemble with no spills. This takes a
 * sample. With EVERY_VARIANT set, each option meets each tiling and target, which takes hours. */
#include "harness/assemble.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DTYPES = COUNT_OF(float_dtypes), TARGETS = COUNT_OF(assembled_sms), WIDEST = 600000 };

/* Steps of a ninth meet every tiling. */
static int next_width(int width)
{
    return width + 1 + width / 9;
}

/* Whether the call's tiling is new to the list. */
static bool has_new_tiling(test_call *call, int sm, char *seen)
{
    ptxrt_report *report = call_explain(call, target_device(sm));
    char label[PTXRT_MAX_LABEL_BYTES];

    snprintf(label, sizeof label, "%s", report->launches[0]->launch->label);
    ptxrt_report_free(report);
    if (strstr(seen, label))
        return false;
    sprintf(seen + strlen(seen), "%s;", label);
    return true;
}

/* Many rows take the usual tilings, and one row the widest. Each is ragged, and then aligned. */
START_TEST(every_tiling)
{
    static const int rows[] = {100000, 1};
    int sm = assembled_sms[_i / DTYPES];
    int turn = _i + _i / DTYPES, step = getenv("EVERY_VARIANT") ? 1 : sm == 90 ? 3 : 9;
    char seen[400 * PTXRT_MAX_LABEL_BYTES] = "";

    for (int form = 0; form < 2 * COUNT_OF(rows); form++)
        for (int width = 1; width < WIDEST; width = next_width(width)) {
            test_call *call = call_planned("softmax x=%s:%dx%d", float_dtypes[_i % DTYPES],
                                           rows[form / 2], form % 2 ? (width + 7) & -8 : width | 1);
            if (has_new_tiling(call, sm, seen) && turn++ % step == 0)
                expect_assembles(call, sm);
            else
                call_free(call);
        }
}
END_TEST

/* Patterns for call_expand(). */
static const char *const options[] = {
    "softmax x=$:* mask=$:*",
    "softmax x=$:* mask=f32:*@off1",
    "softmax x=$:*@off1",
    "softmax x=$:*@step",
    "softmax x=$:*@swap y=@swap",
    "softmax x=$:* softcap=30",
    "softmax x=$:* sink=#:1",
    "softmax x=$:* lengths=i32:1",
    "softmax x=$:* row_scale=#:1",
    "softmax x=$:* scale=-1",
    "softmax x=$:* lse=",
    "softmax x=$:* y= lse=",
    "softmax x=$:* out_dtype=f64",
    "softmax x=$:* out_dtype=bf16",
    "log_softmax x=$:*",
    "softmax_backward y=$:* dy=$:*",
    "log_softmax_backward y=$:* dy=$:*",
    "causal_softmax x=$:* align=top_left",
    "causal_softmax x=$:* align=bottom_right window=9",
    ("log_softmax x=$:* mask=$:* softcap=30 sink=#:1 lengths=i32:1 row_scale=#:1 out_dtype=f32 y= "
     "lse="),
    "log_softmax x=$:* mask=$:* softcap=30 sink=#:1 lengths=i32:1 row_scale=#:1 y= lse=",
    ("causal_softmax x=$:* mask=$:* softcap=30 sink=#:1 lengths=i32:1 align=bottom_right window=9 "
     "y= lse="),
    "log_softmax x=$:*@swap y=@swap",
    "softmax_backward y=$:*@swap dy=$:*@swap dx=@swap",
    "softmax x=$:*@swap mask=f32:* softcap=30 sink=#:1 lengths=i32:1 row_scale=#:1 y=@swap lse=",
    ("causal_softmax x=$:* mask=$:* softcap=30 sink=#:1 lengths=i32:1 align=bottom_right window=9 "
     "out_dtype=f32 y= lse="),
};

static void assemble_option(int option, int dtype, int width, int sm)
{
    char shape[32], line[LINE_BYTES];

    snprintf(shape, sizeof shape, "4096x%d", width);
    call_expand(line, options[option], float_dtypes[dtype], shape);
    expect_assembles(call_planned("%s", line), sm);
}

/* The fullest threads of a warp, a block, a cluster and a split; targets take turns. */
START_TEST(an_option)
{
    static const int widths[] = {511, 8191, 131071, 600000};

    for (int dtype = 0; dtype < DTYPES; dtype++)
        for (int i = 0; i < 2; i++) {
            int width = (_i + dtype + 2 * i) % COUNT_OF(widths);
            assemble_option(_i, dtype, widths[width],
                            assembled_sms[(dtype + i + _i / 4) % TARGETS]);
        }
}
END_TEST

/* The variants that come closest to their register budget. */
static const struct {
    int sm;
    const char *line;
} tight[] = {
    {120, "softmax x=f32:4096x1656 out_dtype=f64"},
    {80, "log_softmax x=f64:4096x8943"},
    {75, "softmax x=f16:4096x65@swap y=@swap"},
    {90, "softmax x=bf16:4096x129@swap y=@swap"},
    {90, "softmax x=f32:4096x417@swap y=@swap"},
    {80, "log_softmax x=f16:4096x25659 mask=f16:4096x25659 softcap=30 sink=f32:1 lengths=i32:1 "
         "row_scale=f32:1 y= lse="},
};

START_TEST(a_tight_fit)
{
    expect_assembles(call_planned("%s", tight[_i].line), tight[_i].sm);
}
END_TEST

START_TEST(an_option_everywhere)
{
    int dtype = _i % DTYPES, sm = assembled_sms[_i / DTYPES % TARGETS];

    for (int width = 1; width < WIDEST; width = next_width(width)) {
        assemble_option(_i / DTYPES / TARGETS, dtype, width | 1, sm);
        assemble_option(_i / DTYPES / TARGETS, dtype, (width + 7) & -8, sm);
    }
}
END_TEST

static Suite *make_suite(void)
{
    Suite *suite = suite_create("softmax ptxas");

    tcase_add_loop_test(add_case(suite, "tilings"), every_tiling, 0, DTYPES * TARGETS);
    tcase_add_loop_test(add_case(suite, "options"), an_option, 0, COUNT_OF(options));
    tcase_add_loop_test(add_case(suite, "tight fits"), a_tight_fit, 0, COUNT_OF(tight));
    if (getenv("EVERY_VARIANT"))
        tcase_add_loop_test(add_case(suite, "everything"), an_option_everywhere, 0,
                            COUNT_OF(options) * DTYPES * TARGETS);
    return suite;
}

int main(void)
{
    return run_assembly_suite(make_suite);
}
