/* Naming and listing a call's candidates, and passing a call between providers. */
#include "plugins/choosy.h"
#include "support/fixture.h"
#include "support/toy_call.h"

#include <stdlib.h>

static int64_t shape[2];
static DLTensor x;
static ptxrt_report *report;

/* Choosy's "scale" is asked before the toy's. */
static void start_both(void)
{
    copy_file(CHOOSY_PLUGIN, "plugins/choosy.so");
    copy_file(TOY_PLUGIN, "plugins/toy.so");
    setenv("PTXRT_PLUGIN_PATH", "plugins", 1);
    EXPECT_OK(open_configured(NULL, &test_runtime));
    EXPECT_OK(ptxrt_device_open(test_runtime, "emulator", &test_device));
    shape[0] = shape[1] = TOY_COUNT;
    x = (DLTensor){.ndim = 1, .dtype = ptxrt_dtype_to_dlpack(PTXRT_F32), .shape = shape};
}

static void free_report(void)
{
    ptxrt_report_free(report);
    report = NULL;
}

static ptxrt_status explain(const char *kernel, ptxrt_arg first, ptxrt_arg second)
{
    ptxrt_arg args[] = {ptxrt_tensor("x", &x), first, second};

    free_report();
    return ptxrt_explain(test_device, kernel, args, 1 + !!first.name + !!second.name, &report);
}

static const ptxrt_arg none;

START_TEST(lists_the_distinct_candidates_that_serve_the_call)
{
    static const uint32_t numbers[] = {CHOOSY_RULE, CHOOSY_PLAIN, CHOOSY_SCRATCH, CHOOSY_LAST};

    shape[0] = 41;
    EXPECT_OK(explain("scale", none, none));
    ck_assert(report->chosen_by == PTXRT_CHOSEN_BY_RULE && report->candidate == 0);
    ck_assert_uint_eq(report->candidate_count, COUNT_OF(numbers));
    for (int i = 0; i < COUNT_OF(numbers); i++)
        ck_assert_uint_eq(report->candidates[i]->number, numbers[i]);
    ck_assert_str_eq(report->candidates[1]->label, "64 threads");

    EXPECT_OK(explain("toy/scale", none, none));
    ck_assert_uint_eq(report->candidate_count, 0);
}
END_TEST

START_TEST(a_call_runs_the_candidate_that_it_names)
{
    EXPECT_OK(explain("scale", ptxrt_int(PTXRT_CANDIDATE, _i), none));
    ck_assert(report->chosen_by == PTXRT_CHOSEN_BY_CALL && report->candidate == (uint32_t)_i);
    ck_assert_uint_eq(report->launches[0]->launch->block[0], choosy_threads[_i]);
    EXPECT_OK(TOY_RUN(test_device, "scale", .extra = ptxrt_int(PTXRT_CANDIDATE, _i)));
}
END_TEST

START_TEST(a_candidate_that_cannot_serve_fails_the_call)
{
    const ptxrt_arg eights = ptxrt_int(PTXRT_CANDIDATE, CHOOSY_EIGHTS);

    shape[0] = 41;
    EXPECT_FAILURE(explain("scale", eights, none), PTXRT_UNSUPPORTED,
                   "scale: candidate 3 cannot serve this call: it takes eight");
    EXPECT_FAILURE(explain("scale", ptxrt_int(PTXRT_CANDIDATE, 6), none), PTXRT_UNSUPPORTED,
                   "choosy/scale has no candidate 6...its last is 5");
    EXPECT_FAILURE(explain("toy/scale", eights, none), PTXRT_UNSUPPORTED, "no candidate 3");
    EXPECT_OK(explain("toy/scale", ptxrt_int(PTXRT_CANDIDATE, 0), none));
    EXPECT_FAILURE(explain("scale", ptxrt_int(PTXRT_CANDIDATE, -1), none), PTXRT_INVALID,
                   "'candidate' takes an integer from 0 to 63");
    EXPECT_FAILURE(explain("scale", eights, eights), PTXRT_INVALID, "given twice");
}
END_TEST

START_TEST(says_why_each_earlier_provider_passed_the_call_on)
{
    EXPECT_OK(explain("scale", none, none));
    ck_assert_uint_eq(report->refusal_count, 0);
    x.ndim = 2;
    EXPECT_OK(explain("scale", none, none));
    ck_assert_uint_eq(report->refusal_count, 1);
    ck_assert_str_eq(report->refusals[0]->provider->plugin->name, "choosy");
    EXPECT_TEXT(report->refusals[0]->reason, "x must be a vector");
}
END_TEST

/* Only the toy has `cluster` and `dependent`. */
START_TEST(an_argument_at_its_default_skips_no_provider)
{
    const ptxrt_arg no_cluster = ptxrt_int("cluster", 0);

    EXPECT_OK(explain("scale", no_cluster, ptxrt_int("dependent", 0)));
    ck_assert_str_eq(report->provider->plugin->name, "choosy");
    EXPECT_OK(explain("scale", no_cluster, ptxrt_bool("dependent", true)));
    ck_assert_str_eq(report->provider->plugin->name, "toy");
    EXPECT_TEXT(report->refusals[0]->reason, "unknown argument 'dependent'");

    EXPECT_FAILURE(explain("scale", ptxrt_float("cluster", 0), none), PTXRT_INVALID,
                   "'cluster' takes an integer");
    EXPECT_FAILURE(explain("scale", no_cluster, no_cluster), PTXRT_INVALID, "given twice");
    EXPECT_FAILURE(explain("choosy/scale", no_cluster, none), PTXRT_INVALID, "unknown argument");
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("candidates");
    TCase *tests = add_sandboxed_case(suite, "choosy");

    tcase_add_checked_fixture(tests, start_both, free_report);
    tcase_add_test(tests, lists_the_distinct_candidates_that_serve_the_call);
    tcase_add_loop_test(tests, a_call_runs_the_candidate_that_it_names, 0, CHOOSY_LAST + 1);
    tcase_add_test(tests, a_candidate_that_cannot_serve_fails_the_call);
    tcase_add_test(tests, says_why_each_earlier_provider_passed_the_call_on);
    tcase_add_test(tests, an_argument_at_its_default_skips_no_provider);
    return run_suite(suite);
}
