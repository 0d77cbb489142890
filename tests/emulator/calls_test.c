/* What a call adds to its launches: counts, the order and range of blocks, and poisoned scratch. */
#include "harness.h"

#include <limits.h>
#include <math.h>

/* kernel_text() opens each body with 6 instructions, and running off its end is one more. */
enum { FRAME_INSTRUCTIONS = 7 };

START_TEST(traffic_and_instructions_are_counted)
{
    _Alignas(16) float data[4 * 40] = {0};
    emulator_region regions[] = {input_region("x", data, sizeof data),
                                 output_region("y", data, sizeof data)};
    emulator_call call = {regions, .region_count = 2};
    CUfunction function = load_kernel(
        "mad.wide.u32 %x, %t, 16, %x; ld.global.v4.f32 {%r0, %r1, %r2, %r3}, [%x];"
        "setp.lt.u32 %p1, %t, 10; @%p1 st.global.u16 [%x], 0; @%p1 ret; st.shared.u32 [%st], 0;");

    ASSERT_OK(emulator->begin_call(&call));
    for (int i = 0; i < 2; i++)
        ASSERT_OK(launch_on(function, (geometry){3, .threads = 40}, data, data));
    emulator->end_call();
    ck_assert_uint_eq(call.launches, 2);
    ck_assert_uint_eq(call.instructions, 6 * (40 * (FRAME_INSTRUCTIONS + 6) - 10 * 2));
    ck_assert_uint_eq(regions[0].read_bytes, 6 * sizeof data);
    ck_assert_uint_eq(regions[0].wide_bytes, 6 * sizeof data);
    ck_assert_uint_eq(regions[0].written_bytes, 0);
    ck_assert_uint_eq(regions[1].written_bytes, 6 * 10 * 2);
    ck_assert_uint_eq(regions[1].read_bytes + regions[1].wide_bytes, 0);
}

static const struct {
    unsigned blocks, cluster;
    int64_t first, count;
    unsigned ran[5]; /* how many, then which */
    bool reversed;
} orders[] = {
    {3, 0, 0, 0, {3, 0, 1, 2}, false},
    {3, 0, 0, 0, {3, 2, 1, 0}, true},
    {4, 2, 0, 0, {4, 2, 3, 0, 1}, true},
    {9, 0, 4, 2, {2, 5, 4}, true},
    {8, 2, 3, 2, {4, 2, 3, 4, 5}, false},
    {9, 0, 7, INT64_MAX, {2, 7, 8}, false},
    {9, 0, 9, 1, {0}, false},
    {2, 0, -4, 4, {2, 0, 1}, false},
    {INT_MAX, 0, -2, 2, {2, INT_MAX - 2, INT_MAX - 1}, false},
};

START_TEST(the_chosen_blocks_run_in_the_chosen_order)
{
    unsigned ran[5] = {0};
    emulator_region log = output_region("y", ran, sizeof ran);
    emulator_call call = {&log, 1, orders[_i].reversed, orders[_i].first,
                          .block_count = orders[_i].count};

    ASSERT_OK(emulator->begin_call(&call));
    ASSERT_OK(launch_on(
        load_kernel("atom.add.u32 %r0, [%y], 1; mad.wide.u32 %y, %r0, 4, %y; st.u32 [%y+4], %b;"),
        (geometry){orders[_i].blocks, .cluster = orders[_i].cluster}, NULL, ran));
    emulator->end_call();
    ck_assert_mem_eq(ran, orders[_i].ran, sizeof ran);
}

START_TEST(scratch_may_be_read_only_where_this_call_wrote)
{
    float scratch[2] = {1, 1};
    emulator_region region = output_region("scratch", scratch, sizeof scratch);
    emulator_call call = {&region, .region_count = 1};
    CUfunction writer = load_kernel("st.global.f32 [%y], 2.0;");
    CUfunction reader = load_kernel("ld.global.f32 %r0, [%y];");

    region.starts_unwritten = true;
    ASSERT_OK(emulator->begin_call(&call));
    ASSERT_OK(launch_on(writer, (geometry){0}, NULL, scratch));
    ASSERT_OK(launch_on(reader, (geometry){0}, NULL, scratch));
    ASSERT_REFUSED(launch_on(reader, (geometry){0}, NULL, scratch + 1), CUDA_ERROR_LAUNCH_FAILED,
                   "load of unwritten memory at offset 4 of 'scratch'");
    emulator->end_call();
    ck_assert(scratch[0] == 2 && isnan(scratch[1]));

    ASSERT_OK(emulator->begin_call(&call));
    ASSERT_REFUSED(launch_on(reader, (geometry){0}, NULL, scratch), CUDA_ERROR_LAUNCH_FAILED,
                   "unwritten");
    emulator->end_call();

    call.block_count = 1;
    ASSERT_OK(emulator->begin_call(&call));
    ASSERT_OK(launch_on(reader, (geometry){0}, NULL, scratch));
    emulator->end_call();
    ck_assert(scratch[0] == 0 && scratch[1] == 0);
}

START_TEST(a_call_replaces_the_contexts_allocations)
{
    CUfunction writer = load_kernel("st.global.u32 [%y], 1;");
    CUdeviceptr address;
    unsigned host = 0;

    ASSERT_OK(driver.cuMemAlloc_v2(&address, sizeof host));
    void *device = (void *)(uintptr_t)address;
    ASSERT_OK(launch_on(writer, (geometry){0}, NULL, device));
    ASSERT_REFUSED(launch_on(writer, (geometry){0}, NULL, &host), CUDA_ERROR_ILLEGAL_ADDRESS,
                   "a device allocation");
    ASSERT_REFUSED(run_on(writer, (geometry){0}, NULL, 0, device, 0), CUDA_ERROR_ILLEGAL_ADDRESS,
                   "'y', which has 0 bytes");
    ASSERT_OK(driver.cuMemFree_v2(address));
    ASSERT_REFUSED(launch_on(writer, (geometry){0}, NULL, device), CUDA_ERROR_ILLEGAL_ADDRESS,
                   "out-of-bounds store");
}

int main(void)
{
    Suite *suite = suite_create("calls");
    TCase *all = add_emulated_case(suite, "calls");

    tcase_add_test(all, traffic_and_instructions_are_counted);
    tcase_add_loop_test(all, the_chosen_blocks_run_in_the_chosen_order, 0, COUNT_OF(orders));
    tcase_add_test(all, scratch_may_be_read_only_where_this_call_wrote);
    tcase_add_test(all, a_call_replaces_the_contexts_allocations);
    return run_suite(suite);
}
