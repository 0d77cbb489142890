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
    ck_assert_uint_eq(call.warp_instructions, 6 * 2 * (FRAME_INSTRUCTIONS + 6));
    ck_assert_uint_eq(regions[0].read_bytes, 6 * sizeof data);
    ck_assert_uint_eq(regions[0].wide_bytes, 6 * sizeof data);
    ck_assert_uint_eq(regions[0].written_bytes, 0);
    ck_assert_uint_eq(regions[1].written_bytes, 6 * 10 * 2);
    ck_assert_uint_eq(regions[1].read_bytes + regions[1].wide_bytes, 0);
}

#define GLOBAL_STRIDE(bytes) "mad.wide.u32 %x, %t, " #bytes ", %x;"
#define SHARED_STRIDE(bytes)                                                                       \
    ".shared .align 16 .b8 wide[8192]; mov.u32 %r1, wide; mad.lo.u32 %r1, %t, " #bytes ", %r1;"

static const struct {
    const char *code;
    unsigned x_sectors, y_sectors, bank_conflicts;
} requests[] = {
    {GLOBAL_STRIDE(4) "ld.global.u32 %r0, [%x];", 4, 0, 0},
    {GLOBAL_STRIDE(4) "ld.u32 %r0, [%x+4];", 5, 0, 0},
    {GLOBAL_STRIDE(64) "ld.global.u16 %h0, [%x]; ld.global.u16 %h0, [%x+2];", 64, 0, 0},
    {GLOBAL_STRIDE(16) "setp.lt.u32 %p1, %t, 3; @%p1 ld.global.v2.u64 {%d0, %d1}, [%x];", 2, 0, 0},
    {"and.b32 %t, %t, 3; xor.b32 %t, %t, 2;" GLOBAL_STRIDE(32) "ld.global.u32 %r0, [%x];", 4, 0, 0},
    {"ld.global.u32 %r0, [%x]; st.global.u32 [%y], 0; red.global.add.u32 [%y], 1;", 1, 2, 0},
    {"setp.lt.u32 %p1, %t, 3; @%p1 mov.u64 %x, %y; ld.global.u32 %r0, [%x];", 1, 1, 0},
    {GLOBAL_STRIDE(4) "cp.async.ca.shared.global [%st], [%x], 4; cp.async.wait_all;", 4, 0, 0},
    {GLOBAL_STRIDE(16) SHARED_STRIDE(32) "cp.async.cg.shared.global [%r1], [%x], 16;", 16, 0, 4},
    {GLOBAL_STRIDE(8) SHARED_STRIDE(8) "setp.lt.u32 %p1, %t, 5; selp.u32 %r2, 6, 0, %p1;"
                                       "cp.async.ca.shared.global [%r1], [%x], 8, %r2;",
     2, 0, 0},
    {SHARED_STRIDE(8) "st.shared.u32 [%r1], 0; ld.volatile.shared.u32 %r0, [%r1];"
                      "atom.shared.max.u32 %r0, [%r1], 1; red.shared.min.u32 [%r1], 1;",
     0, 0, 4},
    {SHARED_STRIDE(16) "st.shared.u64 [%r1], 0; red.shared.add.u64 [%r1], 1;", 0, 0, 4},
    {SHARED_STRIDE(2) "st.shared.u16 [%r1], 0;", 0, 0, 0},
    {SHARED_STRIDE(4) "st.shared.u32 [%r1], 0; bar.sync 0; ld.shared.u32 %r0, [wide];", 0, 0, 0},
    {SHARED_STRIDE(8) "st.shared.u32 [%r1], 0; ld.shared.u32 %r0, [%r1];", 0, 0, 2},
    {SHARED_STRIDE(128) "st.shared.u32 [%r1], 0;", 0, 0, 31},
    {SHARED_STRIDE(132) "st.shared.u32 [%r1], 0;", 0, 0, 0},
    {SHARED_STRIDE(8) "st.shared.u64 [%r1], 0;", 0, 0, 0},
    {SHARED_STRIDE(16) "st.shared.u64 [%r1], 0;", 0, 0, 2},
    {SHARED_STRIDE(16) "st.shared.v4.u32 [%r1], {0, 0, 0, 0};", 0, 0, 0},
    {SHARED_STRIDE(64) "st.shared.v4.u32 [%r1], {0, 0, 0, 0};", 0, 0, 4 * 3},
};

START_TEST(sectors_and_bank_conflicts_are_counted)
{
    static _Alignas(32) char x[2048], y[32];
    emulator_region regions[] = {input_region("x", x, sizeof x), output_region("y", y, sizeof y)};
    emulator_call call = {regions, .region_count = 2, .counts_requests = true};

    ASSERT_OK(emulator->begin_call(&call));
    ASSERT_OK(launch_on(load_kernel(requests[_i].code), (geometry){.threads = 32}, x, y));
    emulator->end_call();
    ck_assert_uint_eq(regions[0].sector_bytes, 32 * requests[_i].x_sectors);
    ck_assert_uint_eq(regions[1].sector_bytes, 32 * requests[_i].y_sectors);
    ck_assert_uint_eq(call.bank_conflicts, requests[_i].bank_conflicts);
}

static const struct {
    unsigned blocks, cluster;
    int64_t first, count;
    unsigned ran[5]; /* how many, then which */
    bool reversed, is_spread;
} orders[] = {
    {3, 0, 0, 0, {3, 0, 1, 2}, false, false},
    {3, 0, 0, 0, {3, 2, 1, 0}, true, false},
    {4, 2, 0, 0, {4, 2, 3, 0, 1}, true, false},
    {9, 0, 4, 2, {2, 5, 4}, true, false},
    {8, 2, 3, 2, {4, 2, 3, 4, 5}, false, false},
    {9, 0, 7, INT64_MAX, {2, 7, 8}, false, false},
    {9, 0, 9, 1, {0}, false, false},
    {2, 0, -4, 4, {2, 0, 1}, false, false},
    {INT_MAX, 0, -2, 2, {2, INT_MAX - 2, INT_MAX - 1}, false, false},
    {300, 0, 7, 3, {3, 61, 123, 285}, false, true},
    {400, 2, 0, 3, {4, 246, 247, 122, 123}, true, true},
    {3, 0, 0, 9, {3, 0, 1, 2}, false, true},
};

START_TEST(the_chosen_blocks_run_in_the_chosen_order)
{
    unsigned ran[5] = {0};
    emulator_region log = output_region("y", ran, sizeof ran);
    emulator_call call = {&log,
                          1,
                          orders[_i].reversed,
                          orders[_i].first,
                          .block_count = orders[_i].count,
                          .is_spread = orders[_i].is_spread};

    ASSERT_OK(emulator->begin_call(&call));
    ASSERT_OK(launch_on(
        load_kernel("atom.add.u32 %r0, [%y], 1; mad.wide.u32 %y, %r0, 4, %y; st.u32 [%y+4], %b;"),
        (geometry){orders[_i].blocks, .cluster = orders[_i].cluster}, NULL, ran));
    emulator->end_call();
    ck_assert_mem_eq(ran, orders[_i].ran, sizeof ran);
}

typedef struct profiled {
    uint64_t issues[2], fewest_lanes;
    uint32_t line_of_fewest, last_line;
} profiled;

static void note_line(void *user, uint32_t launch, uint32_t line, uint64_t issues, uint64_t lanes)
{
    profiled *seen = user;

    seen->issues[launch] += issues;
    seen->last_line = line > seen->last_line ? line : seen->last_line;
    if (lanes && lanes < seen->fewest_lanes) {
        seen->fewest_lanes = lanes;
        seen->line_of_fewest = line;
    }
}

START_TEST(a_profile_has_each_launchs_issues_and_lanes_by_line)
{
    profiled seen = {.fewest_lanes = UINT64_MAX};
    emulator_call call = {.profile = note_line, .profile_user = &seen};
    CUfunction function = load_kernel("setp.lt.u32 %p1, %t, 5;\n@%p1 mov.u32 %r0, 1;\n"
                                      "ret;\nmov.u32 %r0, 2;");

    ASSERT_OK(emulator->begin_call(&call));
    for (unsigned blocks = 1; blocks <= 2; blocks++)
        ASSERT_OK(launch_on(function, (geometry){blocks, .threads = 40}, NULL, NULL));
    emulator->end_call();
    ck_assert_uint_eq(seen.issues[0], 2 * (FRAME_INSTRUCTIONS + 2));
    ck_assert_uint_eq(seen.issues[1], 4 * (FRAME_INSTRUCTIONS + 2));
    ck_assert_uint_eq(seen.fewest_lanes, 5);
    ck_assert_uint_eq(seen.line_of_fewest + 1, seen.last_line);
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
    tcase_add_loop_test(all, sectors_and_bank_conflicts_are_counted, 0, COUNT_OF(requests));
    tcase_add_loop_test(all, the_chosen_blocks_run_in_the_chosen_order, 0, COUNT_OF(orders));
    tcase_add_test(all, a_profile_has_each_launchs_issues_and_lanes_by_line);
    tcase_add_test(all, scratch_may_be_read_only_where_this_call_wrote);
    tcase_add_test(all, a_call_replaces_the_contexts_allocations);
    return run_suite(suite);
}
