/* Sound kernels in which threads diverge, meet and share: each gives its result and no report. */
#include "harness.h"

#include <stdio.h>
#include <string.h>

enum { THREADS = 64, BLOCKS = 4 };

/* Each kernel leaves a number in %r0. Its function says what thread t of block b should have. */
#define EXPECT(name, expression)                                                                   \
    static unsigned name(unsigned t, unsigned b)                                                   \
    {                                                                                              \
        (void)t, (void)b;                                                                          \
        return expression;                                                                         \
    }

// clang-format off
EXPECT(neighbour, t ^ 1)
EXPECT(other_warp, t ^ 32)
EXPECT(third_of_eight, t / 8 * 8 + 3)
EXPECT(two_down, t % 32 < 30 ? t + 2 : 1000)
EXPECT(two_up_in_16, t % 16 >= 2 ? t - 2 : t)
EXPECT(other_half_plus_its_mark, (t ^ 16) + (t & 16 ? 100 : 200))
EXPECT(ballot_of_odd, 0xaaaaU << (t & 16))
EXPECT(votes, t < 32 ? 7 : 2)
EXPECT(triangle, t * (t + 1) / 2)
EXPECT(carried, t ? (t - 1) * 3 : 7)
EXPECT(forty, 40)
EXPECT(next_block, (b ^ 1) * 100 + t)
EXPECT(all_threads, THREADS)
EXPECT(cluster_place, b / 2 * 100 + b % 2 * 10 + 2)
EXPECT(lanes_below, (1U << t % 32) - 1)
EXPECT(sum_of_half, t / 16 * 256 + 120)
EXPECT(signed_extremes, t < 32 ? -16U + 15 * 256 : 16U + 47 * 256)
EXPECT(unsigned_extremes, t < 32 ? -256U : 16U + 47 * 256)
EXPECT(merged_bits, (t & 32) + (t | 31) * 256)
EXPECT(same_quarter, 0xffU << (t & 24))
EXPECT(all_or_none, t < 32 ? ~0U - 1 : 0)
EXPECT(leader_of_half, t % 16 ? t & 16 : 1000)
EXPECT(wide_atomics, 64 + 63 + 1)
EXPECT(next_in_half, t % 16 < 15 ? t + 1 : 0)
EXPECT(first_tile_row, t % 32 * 0x20002 + 0x10000)
EXPECT(first_tile_column, t % 4 * 0x100010 + t % 32 / 4 * 0x10001 + 0x80000)
// clang-format on

#define STORE_OWN "st.shared.u32 [%st], %t;"
#define LOAD_NEIGHBOUR "xor.b32 %r1, %st, 4; ld.shared.u32 %r0, [%r1];"
#define LOAD_OTHER_WARP "xor.b32 %r1, %st, 128; ld.shared.u32 %r0, [%r1];"
#define HALF_MASK "and.b32 %r2, %t, 16; shl.b32 %r2, 0xffff, %r2;"
#define EXTREMES(type)                                                                             \
    "sub.u32 %r1, %t, 16; redux.sync.min." type " %r2, %r1, -1;"                                   \
    "redux.sync.max." type " %r3, %r1, -1; mad.lo.u32 %r0, %r3, 256, %r2;"
/* An 8x8 matrix for each warp, whose elements count from 0. %r1 is a lane's row. */
#define FRAGMENT "and.b32 %r2, %t, 31; mad.lo.u32 %r2, %r2, 0x20002, 0x10000;"
#define MATRIX_ROW                                                                                 \
    "and.b32 %r1, %t, 32; and.b32 %r3, %t, 7; mad.lo.u32 %r1, %r3, 4, %r1; mad.lo.u32 %r1, %r1, "  \
    "4, %s;"
#define STORE_MARK "mad.lo.u32 %r1, %b, 100, %t; st.shared.u32 [%st], %r1;"
#define LOAD_NEXT_BLOCK                                                                            \
    "mov.u32 %r2, %cluster_ctarank; xor.b32 %r2, %r2, 1; mapa.shared::cluster.u32 %r1, %st, %r2;"  \
    "ld.shared::cluster.u32 %r0, [%r1]; barrier.cluster.arrive.relaxed; barrier.cluster.wait;"

static const struct {
    const char *code;
    unsigned (*expected)(unsigned t, unsigned b);
} kernels[] = {
    {"shfl.sync.bfly.b32 %r0, %t, 1, 31, -1;", neighbour},
    {"mov.b32 %r0, %t; shfl.sync.idx.b32 %r0, %r0, 3, 0x181f, -1;", third_of_eight},
    {"shfl.sync.down.b32 %r0|%p1, %t, 2, 31, -1; @!%p1 mov.b32 %r0, 1000;", two_down},
    {"shfl.sync.up.b32 %r0, %t, 2, 0x1000, -1;", two_up_in_16},
    {HALF_MASK "shfl.sync.bfly.b32 %r0, %t, 1, 31, %r2;", neighbour},
    {"and.b32 %r1, %t, 16; setp.eq.u32 %p1, %r1, 0; @%p1 bra LOW;"
     "add.u32 %r2, %t, 200; shfl.sync.bfly.b32 %r0, %r2, 16, 31, -1; bra DONE;"
     "LOW: add.u32 %r3, %t, 100; shfl.sync.bfly.b32 %r0, %r3, 16, 31, -1; DONE:",
     other_half_plus_its_mark},
    {HALF_MASK "and.b32 %r1, %t, 1; setp.ne.u32 %p1, %r1, 0; vote.sync.ballot.b32 %r0, %p1, %r2;",
     ballot_of_odd},
    {"setp.lt.u32 %p1, %t, 40; mov.b32 %r0, 0; vote.sync.all.pred %p2, %p1, -1;"
     "@%p2 add.u32 %r0, %r0, 1; vote.sync.any.pred %p2, %p1, -1; @%p2 add.u32 %r0, %r0, 2;"
     "vote.sync.uni.pred %p2, !%p1, -1; @%p2 add.u32 %r0, %r0, 4;",
     votes},
    {"mov.b32 %r0, 0; mov.b32 %r1, %t; AGAIN: add.u32 %r0, %r0, %r1; sub.u32 %r1, %r1, 1;"
     "setp.gt.s32 %p1, %r1, 0; @%p1 bra AGAIN;",
     triangle},
    /* %r2 is named only inside the loop, yet must keep its slot from one turn to the next. */
    {"mov.b32 %r1, 0; AGAIN: setp.eq.u32 %p1, %r1, 0; @%p1 mov.b32 %r2, 7; mov.b32 %r0, %r2;"
     "mul.lo.u32 %r2, %r1, 3; add.u32 %r3, %r1, 2; sub.u32 %r1, %r3, 1;"
     "setp.le.u32 %p1, %r1, %t; @%p1 bra AGAIN;",
     carried},
    {STORE_OWN "bar.sync 0;" LOAD_OTHER_WARP "barrier.sync 0;" STORE_OWN, other_warp},
    {STORE_OWN "bar.sync 3, 64;" LOAD_OTHER_WARP, other_warp},
    {STORE_OWN "bar.warp.sync -1;" LOAD_NEIGHBOUR "bar.warp.sync -1;" STORE_OWN, neighbour},
    {STORE_OWN HALF_MASK "bar.warp.sync %r2;" LOAD_NEIGHBOUR, neighbour},
    {"setp.lt.u32 %p1, %t, 32; mov.b32 %r0, 40; @%p1 bar.sync 1, 64; @%p1 ld.shared.u32 %r0, [%s];"
     "@!%p1 st.shared.u32 [%s], 40; @!%p1 bar.arrive 1, 64;",
     forty},
    {"setp.lt.u32 %p1, %t, 40; bar.red.popc.u32 %r0, 0, %p1;", forty},
    {"setp.eq.u32 %p1, %t, 0; @%p1 st.shared.u32 [%s], 0; bar.sync 0; red.shared.add.u32 [%s], 1;"
     "bar.sync 0; ld.shared.u32 %r0, [%s];",
     all_threads},
    /* Every warp stores the same, as Triton's reductions do. */
    {"st.shared.v2.u32 [%s], {1, 40}; bar.sync 0; ld.shared.u32 %r0, [%s+4];", forty},
    {"st.shared.u32 [%s], 40; st.shared.u32 [%s], 40; bar.warp.sync -1; ld.shared.u32 %r0, [%s];",
     forty},
    /* Neighbouring halves of one word belong to different threads. */
    {"mad.lo.u32 %r1, %t, 2, %s; st.shared.u16 [%r1], %t; bar.sync 0; xor.b32 %r1, %r1, 2;"
     "ld.shared.u16 %r0, [%r1];",
     neighbour},
    {STORE_MARK "barrier.cluster.arrive.release.aligned; "
                "barrier.cluster.wait.acquire.aligned;" LOAD_NEXT_BLOCK,
     next_block},
    {STORE_MARK
     "fence.acq_rel.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait;" LOAD_NEXT_BLOCK,
     next_block},
    {"mov.u32 %r1, %clusterid.x; mov.u32 %r2, %cluster_ctarank; mov.u32 %r3, %cluster_nctarank;"
     "mad.lo.u32 %r0, %r1, 10, %r2; mad.lo.u32 %r0, %r0, 10, %r3;",
     cluster_place},
    /* The last lane of each half gets nothing from its shuffle, and does not use it. */
    {HALF_MASK "shfl.sync.down.b32 %r1, %t, 1, 31, %r2; and.b32 %r2, %t, 15;"
               "setp.lt.u32 %p1, %r2, 15; selp.b32 %r0, %r1, 0, %p1;",
     next_in_half},
    {"ld.shared.u32 %r1, [%st]; add.u32 %r1, %r1, 1; selp.b32 %r0, %r1, 40, 0;", forty},
    {FRAGMENT MATRIX_ROW
     "st.shared.u32 [%st], %r2; ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%r1];",
     first_tile_row},
    {FRAGMENT MATRIX_ROW "st.shared.u32 [%st], %r2;"
                         "ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%r0}, [%r1];",
     first_tile_column},
    {FRAGMENT MATRIX_ROW
     "stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r1], {%r2}; ld.shared.u32 %r0, [%st];",
     first_tile_row},
    {FRAGMENT MATRIX_ROW "stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%r1], {%r2};"
                         "ld.shared.u32 %r0, [%st];",
     first_tile_column},
    {FRAGMENT "movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r2;", first_tile_column},
    {"mov.u32 %r0, %lanemask_lt;", lanes_below},
    {HALF_MASK "redux.sync.add.u32 %r0, %t, %r2;", sum_of_half},
    {EXTREMES("s32"), signed_extremes},
    {EXTREMES("u32"), unsigned_extremes},
    {"redux.sync.and.b32 %r1, %t, -1; redux.sync.or.b32 %r2, %t, -1; redux.sync.xor.b32 %r3, %t, "
     "-1;"
     "mad.lo.u32 %r0, %r2, 256, %r1; add.u32 %r0, %r0, %r3;",
     merged_bits},
    /* The values differ only in their upper words. */
    {"shr.u32 %r1, %t, 3; mov.b64 %d0, {7, %r1}; match.any.sync.b64 %r0, %d0, -1;", same_quarter},
    {"max.u32 %r1, %t, 40; match.all.sync.b32 %r0|%p1, %r1, -1; @%p1 sub.u32 %r0, %r0, 1;",
     all_or_none},
    {HALF_MASK "elect.sync %r0|%p1, %r2; @%p1 mov.b32 %r0, 1000;", leader_of_half},
    {"setp.eq.u32 %p1, %t, 0; @%p1 st.shared.v2.u64 [%s], {0, 0}; @%p1 st.shared.u64 [%s+16], -1;"
     "bar.sync 0; mov.b64 %d0, {0, %t}; atom.shared.add.u64 %d1, [%s], 0x100000000;"
     "red.shared.max.u64 [%s+8], %d0; add.u64 %d0, %d0, 0x100000000;"
     "atom.shared.min.u64 %d1, [%s+16], %d0; bar.sync 0; ld.volatile.shared.u32 %r0, [%s+4];"
     "ld.shared.u32 %r1, [%s+12]; ld.shared.u32 %r2, [%s+20]; add.u32 %r0, %r0, %r1;"
     "add.u32 %r0, %r0, %r2;",
     wide_atomics},
};

START_TEST(gives_each_thread_its_result)
{
    unsigned results[BLOCKS][THREADS];
    char body[1024];

    snprintf(
        body, sizeof body,
        "%s mad.lo.u32 %%r7, %%b, %d, %%t; mad.wide.u32 %%y, %%r7, 4, %%y; st.u32 [%%y], %%r0;",
        kernels[_i].code, THREADS);
    ASSERT_OK(run_on(load_kernel(body), (geometry){BLOCKS, THREADS, .cluster = 2}, NULL, 0, results,
                     sizeof results));
    for (unsigned i = 0; i < BLOCKS * THREADS; i++)
        if (results[i / THREADS][i % THREADS] != kernels[_i].expected(i % THREADS, i / THREADS))
            ck_abort_msg("thread %u has %u", i, results[i / THREADS][i % THREADS]);
}

/* Lanes 0, 1 and 2 give the first three values, and every other lane gives the third too. */
static const struct {
    const char *operation;
    uint32_t given[3], expected;
} extremes[] = {
    {"max", {0x80000000, 0, 0x80000000}, 0},
    {"min", {0, 0x80000000, 0}, 0x80000000},
    {"max", {0xffc00000, 0xbf800000, 0xc0000000}, 0xbf800000},
    {"min", {0xffc00000, 0x7fc00000, 0x7fc00001}, 0x7fffffff},
    {"min.NaN", {0x3f800000, 0xffc00000, 0}, 0x7fffffff},
    {"max.abs", {0x3f800000, 0xc0000000, 0}, 0x40000000},
    {"min.abs.NaN", {0x40000000, 0xbf800000, 0xff800000}, 0x3f800000},
};

START_TEST(a_warp_finds_its_extreme_float)
{
    char body[256];
    uint32_t result = 1;
    CUfunction function;

    use_sm(100);
    snprintf(body, sizeof body,
             "min.u32 %%t, %%t, 2; mad.wide.u32 %%x, %%t, 4, %%x; ld.f32 %%r0, [%%x];"
             "redux.sync.%s.f32 %%r0, %%r0, -1; st.f32 [%%y], %%r0;",
             extremes[_i].operation);
    ASSERT_OK(load_entry(kernel_text(100, body), "k", &function));
    ASSERT_OK(run_on(function, (geometry){.threads = 32}, extremes[_i].given, 12, &result, 4));
    ck_assert_uint_eq(result, extremes[_i].expected);
}

START_TEST(a_barrier_does_not_wait_for_exited_threads)
{
    unsigned seen = 0;

    ASSERT_OK(run_on(load_kernel(STORE_OWN "setp.ne.u32 %p1, %t, 3; @%p1 exit; bar.sync 0;"
                                           "ld.shared.u32 %r0, [%s+252]; st.u32 [%y], %r0;"),
                     (geometry){.threads = THREADS}, NULL, 0, &seen, sizeof seen));
    ck_assert_uint_eq(seen, 63);
}

START_TEST(a_warp_may_spin_until_another_acts)
{
    unsigned flag = 0;

    ASSERT_OK(run_on(load_kernel("setp.eq.u32 %p1, %t, 32; @%p1 st.volatile.u32 [%y], 1;"
                                 "SPIN: ld.volatile.u32 %r0, [%y]; setp.eq.u32 %p2, %r0, 0;"
                                 "@%p2 bra SPIN;"),
                     (geometry){.threads = THREADS}, NULL, 0, &flag, sizeof flag));
    ck_assert_uint_eq(flag, 1);
}

START_TEST(ids_have_three_dimensions)
{
    enum { CELLS = 2 * 3 * 2 * 5 * 3 * 4 };
    CUlaunchConfig config = {2, 3, 2, 5, 3, 4, .hStream = NULL};
    CUdeviceptr counts;

    ASSERT_OK(driver.cuMemAlloc_v2(&counts, CELLS));
    char *cells = memset((void *)(uintptr_t)counts, 0, CELLS);
    CUfunction function = load_kernel(
        "mov.u32 %r0, %ctaid.z;"
        "mov.u32 %r1, %nctaid.y; mov.u32 %r2, %ctaid.y; mad.lo.u32 %r0, %r0, %r1, %r2;"
        "mov.u32 %r1, %nctaid.x; mad.lo.u32 %r0, %r0, %r1, %b;"
        "mov.u32 %r1, %ntid.z; mov.u32 %r2, %tid.z; mad.lo.u32 %r0, %r0, %r1, %r2;"
        "mov.u32 %r1, %ntid.y; mov.u32 %r2, %tid.y; mad.lo.u32 %r0, %r0, %r1, %r2;"
        "mov.u32 %r1, %ntid.x; mad.lo.u32 %r0, %r0, %r1, %t;"
        "mad.wide.u32 %y, %r0, 1, %y; mov.u32 %r1, %laneid; add.u32 %r1, %r1, 1; st.u8 [%y], %r1;");
    ASSERT_OK(driver.cuLaunchKernelEx(&config, function, (void *[]){&counts, &counts}, NULL));
    for (int i = 0; i < CELLS; i++)
        ck_assert_int_eq(cells[i], i % 60 % 32 + 1);
}

int main(void)
{
    Suite *suite = suite_create("threads");
    TCase *sound = add_emulated_case(suite, "sound kernels");

    tcase_add_loop_test(sound, gives_each_thread_its_result, 0, COUNT_OF(kernels));
    tcase_add_loop_test(sound, a_warp_finds_its_extreme_float, 0, COUNT_OF(extremes));
    tcase_add_test(sound, a_barrier_does_not_wait_for_exited_threads);
    tcase_add_test(sound, a_warp_may_spin_until_another_acts);
    tcase_add_test(sound, ids_have_three_dimensions);
    return run_suite(suite);
}
