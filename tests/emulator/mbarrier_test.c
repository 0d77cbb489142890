/* mbarriers and st.async: sound exchanges, each mistake in them, and what ptxas refuses. */
#include "harness.h"

#include <stdio.h>
#include <string.h>

enum { BLOCKS = 4, THREADS = 64 };

/* %r7 is the block's two mbarriers, %p7 its first thread, and %p6 a thread for each peer. Such a
 * thread finds that peer's mbarriers in %r6, and this block's 16 bytes of its tile in %r5. */
#define PROLOGUE                                                                                   \
    ".shared .align 8 .b64 bars[2]; mov.u32 %r7, bars; setp.eq.u32 %p7, %t, 0; setp.lt.u32 %p6, "  \
    "%t, 4;"                                                                                       \
    "mad.lo.u32 %r5, %b, 16, %s; mapa.shared::cluster.u32 %r5, %r5, %t;"                           \
    "mapa.shared::cluster.u32 %r6, %r7, %t; mov.u32 %r0, 0;"
#define INIT(count)                                                                                \
    "@%p7 mbarrier.init.shared.b64 [%r7], " #count                                                 \
    "; @%p7 mbarrier.init.shared.b64 [%r7+8], " #count ";"
#define FENCE "@%p7 fence.mbarrier_init.release.cluster;"
#define RELAXED_SYNC "barrier.cluster.arrive.relaxed; barrier.cluster.wait;"
#define CLUSTER_SYNC "barrier.cluster.arrive; barrier.cluster.wait;"
#define START INIT(1) FENCE RELAXED_SYNC
#define EXPECT(bar, bytes)                                                                         \
    "@%p7 mbarrier.arrive.expect_tx.shared.b64 _, [%r7+" #bar "], " #bytes ";"
#define ST_ASYNC "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes"
#define SEND(bar) "@%p6 " ST_ASYNC ".u32 [%r5+" #bar "], %b, [%r6+" #bar "];"
#define SPIN(wait) "{ AGAIN: " wait "; @!%p1 bra AGAIN; }"
#define WAIT(bar, parity)                                                                          \
    SPIN("mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 %p1, [%r7+" #bar "], " #parity)
#define ADD_AT(address) "ld.shared.u32 %r1, [" address "]; add.u32 %r0, %r0, %r1;"
#define ADD(offset) ADD_AT("%s+" #offset)
#define SUM(at)                                                                                    \
    "add.u32 %r2, %s, " #at ";" ADD_AT("%r2") ADD_AT("%r2+16") ADD_AT("%r2+32") ADD_AT("%r2+48")
#define ROUND(bar, parity) EXPECT(bar, 16) SEND(bar) WAIT(bar, parity) SUM(bar)
#define EPILOGUE "mad.lo.u32 %r1, %b, 64, %t; mad.wide.u32 %y, %r1, 4, %y; st.global.u32 [%y], %r0;"

static const struct {
    const char *code;
    unsigned result; /* in every thread's %r0 */
} exchanges[] = {
    {START ROUND(0, 0), 6},
    {INIT(1) CLUSTER_SYNC SEND(0) EXPECT(0, 16) WAIT(0, 0) SUM(0), 6},
    {START ROUND(0, 0) "bar.sync 0;" ROUND(8, 0) "bar.sync 0;" ROUND(0, 1) "bar.sync 0;" ROUND(8,
                                                                                               1),
     24},
    {START EXPECT(0, 64) "@%p6 " ST_ASYNC ".v4.b32 [%r5], {%b, 1, 2, 100}, [%r6];" WAIT(0, 0) SUM(0)
         SUM(12),
     406},
    {START EXPECT(0, 64) "cvt.u64.u32 %d0, %b; @%p6 " ST_ASYNC
                         ".v2.u64 [%r5], {7, %d0}, [%r6];" WAIT(0, 0) SUM(0) SUM(8),
     34},
    /* One warp waits for all, and the thread that expects the bytes runs last. */
    {START SEND(0) "setp.ge.u32 %p2, %t, 32; @%p2 bra DONE; @%p7 bra LATE; BACK:" WAIT(
         0, 0) "bra DONE; LATE:" EXPECT(0, 16) "bra BACK; DONE: barrier.sync 0;" SUM(0),
     6},
    /* Ordinary stores, released by remote arrivals. */
    {INIT(4) FENCE RELAXED_SYNC
     "@%p6 st.shared::cluster.u32 [%r5], %b;"
     "@%p6 mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r6];" WAIT(0, 0) SUM(0)
         CLUSTER_SYNC,
     6},
    {INIT(4) FENCE RELAXED_SYNC
     "@%p6 mbarrier.expect_tx.relaxed.cluster.shared::cluster.b64 [%r6], 4;" SEND(
         0) "@%p6 mbarrier.arrive.shared::cluster.b64 _, [%r6];" WAIT(0, 0) SUM(0),
     6},
    /* As a block's barrier, by state and through a generic address. */
    {INIT(64) "bar.sync 0; st.shared.u32 [%st], %t; cvt.u64.u32 %d1, %r7; cvta.shared.u64 %d1, %d1;"
              "mbarrier.arrive.b64 %d0, [%d1];" SPIN("mbarrier.test_wait.b64 %p1, [%d1], %d0")
                  ADD(4) ADD(252),
     64},
    {INIT(128) "bar.sync 0; mbarrier.arrive.shared.b64 %d0, [%r7], 2;"
               "mbarrier.try_wait.shared.b64 %p1, [%r7], %d0, 1000; selp.u32 %r0, 5, 0, %p1;",
     5},
    /* A phase that is not complete gives false, and the one before the first gives true. */
    {START
     "mbarrier.test_wait.parity.shared.b64 %p1, [%r7], 0; selp.u32 %r0, 1, 2, %p1;" WAIT(0, 1),
     2},
    {START ROUND(0, 0) "bar.sync 0; @%p7 mbarrier.inval.shared.b64 [%r7]; @%p7 "
                       "mbarrier.inval.shared.b64 [%r7+8];" INIT(1) CLUSTER_SYNC ROUND(0, 0),
     12},
};

static CUresult run(const char *code, unsigned cluster, unsigned results[BLOCKS * THREADS])
{
    char body[6000];

    snprintf(body, sizeof body, "%s%s\n%s", PROLOGUE, code, EPILOGUE);
    return run_on(load_kernel(body), (geometry){BLOCKS, THREADS, .cluster = cluster}, NULL, 0,
                  results, sizeof *results * BLOCKS * THREADS);
}

START_TEST(every_thread_gets_the_result)
{
    unsigned results[BLOCKS * THREADS] = {0};

    ASSERT_OK(run(exchanges[_i].code, BLOCKS, results));
    for (int i = 0; i < BLOCKS * THREADS; i++)
        ck_assert_uint_eq(results[i], exchanges[_i].result);
}

static const struct {
    const char *code, *words;
} mistakes[] = {
    {INIT(1) RELAXED_SYNC ROUND(0, 0), "nothing orders this after the mbarrier.init"},
    {INIT(1) "@!%p7 fence.mbarrier_init.release.cluster;" RELAXED_SYNC ROUND(0, 0),
     "nothing orders this after the mbarrier.init"},
    {INIT(1) FENCE "bar.sync 0;" ROUND(0, 0), "nothing orders this after the mbarrier.init"},
    {INIT(1) FENCE ROUND(0, 0), "in the block of rank 1: an mbarrier.init or a barrier is missing"},
    {"st.shared.u32 [%st], 0;" START ADD(252), "no barrier orders this load"},
    {START EXPECT(0, 16) SEND(0) CLUSTER_SYNC SUM(0),
     "the st.async or copy on line 8 has not been waited for"},
    {START EXPECT(0, 16) SEND(0) CLUSTER_SYNC WAIT(0, 1) WAIT(8, 1) SUM(0), "deadlock: phase 1"},
    {START EXPECT(0, 16) SEND(0) CLUSTER_SYNC WAIT(8, 1) SUM(0), "has not been waited for"},
    {START EXPECT(0, 20) SEND(0) WAIT(0, 0), "deadlock: phase 0 of this mbarrier cannot complete, "
                                             "as it awaits 0 of 1 arrivals and 4 bytes"},
    {START SEND(0) WAIT(0, 0), "awaits 1 of 1 arrivals and -16 bytes"},
    {START EXPECT(0, 12) CLUSTER_SYNC SEND(0) WAIT(0, 0) CLUSTER_SYNC, "too few arrivals or bytes"},
    {START ROUND(0, 0) "bar.sync 0;" ROUND(0, 1), "no wait for that phase is ordered before it"},
    /* The second warp may still be reading when the third round's bytes come. */
    {START ROUND(0, 0) ROUND(8, 0) ROUND(0, 1), "orders this store after the load"},
    {START EXPECT(0, 16) SEND(0), "it does not wait for these bytes"},
    {START EXPECT(0, 16) SEND(0) CLUSTER_SYNC, "it does not wait for these bytes"},
    {START "setp.eq.u32 %p2, %b, 0; @%p2 ret;" SEND(0), "rank 0 has exited"},
    {START "setp.ne.u32 %p2, %b, 0; @%p2 ret; @%p6 mbarrier.arrive.shared::cluster.b64 _, [%r6];",
     "neither for this phase nor at a later cluster barrier"},
    {START "@%p6 " ST_ASYNC ".u32 [%r5], %b, [%r7];",
     "stores to the block of rank 1, but signals that of rank 0"},
    {START "mapa.shared::cluster.u32 %r6, %r7, 1; mapa.shared::cluster.u32 %r5, %s, 1;" SEND(0),
     "has not been waited for"},
    {START "@%p6 " ST_ASYNC ".v4.b32 [%r5+8], {0, 0, 0, 0}, [%r6];",
     "misaligned store of 16 bytes"},
    {INIT(2) "bar.sync 0; @%p7 mbarrier.arrive.shared.b64 _, [%r7], 3;",
     "3 arrivals at an mbarrier whose phase awaits 2"},
    {INIT(64) "bar.sync 0; st.shared.u32 [%st], 0; mbarrier.arrive.relaxed.cta.shared.b64 _, "
              "[%r7];" WAIT(0, 0) ADD(0),
     "no barrier orders this load"},
    {INIT(0), "counts 1 to 1048575 arrivals, not 0"},
    {INIT(1) INIT(1), "which has not been invalidated"},
    {START "ld.shared.u64 %d0, [%r7];", "holds the mbarrier of line 8"},
    {START EXPECT(0, 1048576), "past the limit"},
    {START WAIT(0, 2), "parity is 0 or 1"},
    {START "mbarrier.test_wait.parity.shared.b64 %p1, [%r7+4], 0;",
     "misaligned mbarrier operation"},
    {START ROUND(0, 0) "setp.eq.u32 %p2, %t, 32; @%p2 mbarrier.inval.shared.b64 [%r7];",
     "no barrier orders this after its use"},
    {START "@%p7 mbarrier.inval.shared.b64 [%r7]; bar.sync 0;" WAIT(0, 0),
     "no mbarrier at offset 0 of 'bars'"},
    {".shared .align 8 .b64 many[128]; mov.u32 %r1, many; mad.lo.u32 %r1, %t, 8, %r1;" INIT(
         1) "mbarrier.init.shared.b64 [%r1], 1;",
     "limit of 64"},
};

START_TEST(a_mistake_is_named)
{
    unsigned results[BLOCKS * THREADS];

    ck_assert_int_ne(run(mistakes[_i].code, BLOCKS, results), CUDA_SUCCESS);
    assert_fault_says(mistakes[_i].words);
    assert_fault_says("PTX line 8");
}

START_TEST(st_async_needs_a_peer)
{
    unsigned results[BLOCKS * THREADS];

    ASSERT_REFUSED(run(START SEND(0), 1, results), CUDA_ERROR_ILLEGAL_INSTRUCTION,
                   "two blocks or more");
}

static const struct {
    const char *version;
    unsigned sm;
    const char *code, *complaint; /* NULL where ptxas 13.0 takes it */
} forms[] = {
    {"8.1", 90, ST_ASYNC ".b32 [%r0], %r0, [%r0];", NULL},
    {"8.0", 90, ST_ASYNC ".b32 [%r0], %r0, [%r0];",
     "needs PTX version 8.1, but the module's is 8.0"},
    {"8.1", 80, ST_ASYNC ".b32 [%r0], %r0, [%r0];", "needs sm_90"},
    {"8.1", 90, ST_ASYNC ".v4.b64 [%r0], {%d0, %d0, %d0, %d0}, [%r0];", "no such vector form"},
    {"7.8", 90, "fence.mbarrier_init.release.cluster;", "needs PTX version 8.0"},
    {"8.0", 90, "fence.mbarrier_init.cluster;", "needs .release"},
    {"7.8", 90, "barrier.cluster.arrive.relaxed;", "needs PTX version 8.0"},
    {"8.5", 90, "mbarrier.arrive.relaxed.cluster.shared.b64 _, [%r0];", "needs PTX version 8.6"},
    {"8.0", 90, "mbarrier.expect_tx.relaxed.cluster.shared::cluster.b64 [%r0], 4;", NULL},
    {"8.0", 90, "mbarrier.try_wait.parity.acquire.shared.b64 %p0, [%r0], 0;",
     "an ordering and a scope"},
    {"8.0", 90, "mbarrier.arrive.shared::cluster.b64 %d0, [%r0];", "write _"},
    {"8.0", 90, "mbarrier.try_wait.shared::cluster.b64 %p0, [%r0], %d0;", "its own block's"},
    {"8.0", 80, "mbarrier.arrive.shared.b64 %d0, [%r0];", NULL},
    {"8.0", 80, "mbarrier.arrive.shared.b64 %d0, [%r0], 2;", "needs sm_90"},
    {"8.0", 80, "mbarrier.arrive_drop.shared.b64 %d0, [%r0];", NULL},
};

static CUresult load_form(int index)
{
    char text[2048];

    snprintf(text, sizeof text, ".version %s%s", forms[index].version,
             strchr(kernel_text(forms[index].sm, forms[index].code), '\n'));
    return load_entry(text, "k", &(CUfunction){0});
}

START_TEST(refuses_what_ptxas_does)
{
    if (forms[_i].complaint)
        ASSERT_REFUSED(load_form(_i), CUDA_ERROR_INVALID_PTX, forms[_i].complaint);
    else
        ASSERT_OK(load_form(_i));
}

START_TEST(the_first_driver_cannot_read_st_async)
{
    use_pose((emulator_pose){90, .driver_version = 12010});
    ASSERT_OK(load_form(0));
    use_pose((emulator_pose){90, .driver_version = 12000});
    ASSERT_REFUSED(load_form(0), CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "reads PTX up to version 8.0");
}

int main(void)
{
    Suite *suite = suite_create("mbarrier");
    TCase *all = add_emulated_case(suite, "clusters of four");

    tcase_add_loop_test(all, every_thread_gets_the_result, 0, COUNT_OF(exchanges));
    tcase_add_loop_test(all, a_mistake_is_named, 0, COUNT_OF(mistakes));
    tcase_add_test(all, st_async_needs_a_peer);
    tcase_add_loop_test(all, refuses_what_ptxas_does, 0, COUNT_OF(forms));
    tcase_add_test(all, the_first_driver_cannot_read_st_async);
    return run_suite(suite);
}
