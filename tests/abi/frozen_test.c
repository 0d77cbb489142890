/* Today's host runs a plugin that was built against the first plugin.h. */
#include "frozen.h"
#include "support/suite.h"

#include <ptxrt/ptxrt.h>
#include <string.h>

#define ck_assert_ok(call) ck_assert_msg((call) == PTXRT_OK, "%s", ptxrt_last_error())

static ptxrt_runtime *runtime;
static ptxrt_device *device;
static DLTensor x, y;
static double facts[ECHO_FACTS];
static ptxrt_arg args[5];

static void set_up(void)
{
    static float elements[2 * 3];
    static int64_t shape[] = {2, 3}, strides[] = {1, 2}, fact_count = ECHO_FACTS, list[] = {4, 9};
    const ptxrt_open_options options = {sizeof options,
                                        PTXRT_OPEN_ONLY_PLUGIN_FILE | PTXRT_OPEN_NO_DISK_CACHE,
                                        .plugin_file = BUILD_DIR "/tests/abi/.libs/frozen.so"};

    ck_assert_ok(ptxrt_open(&options, &runtime));
    ck_assert_ok(ptxrt_device_open(runtime, "emulator:sm_90", &device));
    x = (DLTensor){elements, {kDLCPU, 0}, 2, ptxrt_dtype_to_dlpack(PTXRT_F32), shape, strides, 0};
    y = (DLTensor){facts, {kDLCPU, 0}, 1, ptxrt_dtype_to_dlpack(PTXRT_F64), &fact_count, NULL, 0};
    args[0] = ptxrt_tensor("x", &x);
    args[1] = ptxrt_tensor("y", &y);
    args[2] = ptxrt_ints("list", list, 2);
    args[3] = ptxrt_bool("truth", true);
    args[4] = ptxrt_word("choice", "third");
}

static void tear_down(void)
{
    ptxrt_close(runtime);
}

START_TEST(it_sees_the_call_as_it_was_made)
{
    static const double expected[ECHO_FACTS] = {
        [ECHO_DTYPE] = 2,        [ECHO_RANK] = 2,         [ECHO_COUNT] = 6,
        [ECHO_LAST_SIZE] = 3,    [ECHO_LAST_STRIDE] = 2,  [ECHO_INTEGER] = -7,
        [ECHO_LIST_COUNT] = 2,   [ECHO_LAST_ITEM] = 9,    [ECHO_REAL] = 2.5,
        [ECHO_TRUTH] = 1,        [ECHO_CHOICE] = 2,       [ECHO_SM] = 90,
        [ECHO_PTX_VERSION] = 80, [ECHO_HAS_CLUSTERS] = 1, [ECHO_THREADS_PER_BLOCK] = 1024,
    };

    memset(facts, 0xff, sizeof facts);
    ck_assert_ok(ptxrt_run(device, "echo", args, COUNT_OF(args), NULL));
    ck_assert_ok(ptxrt_synchronize(device, NULL));
    for (int i = 0; i < ECHO_FACTS; i++)
        ck_assert_msg(facts[i] == expected[i], "fact %d is %g, not %g", i, facts[i], expected[i]);
}
END_TEST

START_TEST(the_host_hears_its_answers)
{
    ptxrt_report *report;

    ck_assert_ok(ptxrt_explain(device, "echo", args, COUNT_OF(args), &report));
    ck_assert_str_eq(report->provider->plugin->version, "1.0");
    ck_assert_uint_eq(report->provider->spec->least_sm, 80);
    ck_assert_uint_eq(report->scratch_bytes, sizeof facts);
    ck_assert_uint_eq(report->least_bytes, ECHO_LEAST_BYTES);
    ck_assert_uint_eq(report->launch_count, 2);
    ck_assert_str_eq(report->launches[1]->launch->label, "from scratch");
    ptxrt_report_free(report);
}
END_TEST

START_TEST(the_host_hears_its_refusal)
{
    x.ndim = 0;
    ck_assert_int_eq(ptxrt_run(device, "echo", args, COUNT_OF(args), NULL), PTXRT_INVALID);
    ck_assert_ptr_nonnull(strstr(ptxrt_last_error(), "there is nothing to echo"));
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("plugin ABI 1.0");
    TCase *cases = add_case(suite, "frozen plugin");

    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_test(cases, it_sees_the_call_as_it_was_made);
    tcase_add_test(cases, the_host_hears_its_answers);
    tcase_add_test(cases, the_host_hears_its_refusal);
    return run_suite(suite);
}
