/* Faulty kernels. Each is named with its kind and its line, which is always the body's last. */
#include "harness.h"

#include <stdio.h>
#include <string.h>

enum { THREADS = 64 };

#define STORE_OWN "st.shared.u32 [%st], %t;"
#define NEIGHBOUR "xor.b32 %r1, %st, 4;"
#define OTHER_WARP "xor.b32 %r1, %st, 128;"
#define FIRST_WARP "setp.lt.u32 %p1, %t, 32;"
#define REMOTE "xor.b32 %r2, %b, 1; mapa.shared::cluster.u32 %r1, %st, %r2;"
#define CLUSTER_SYNC "barrier.cluster.arrive; barrier.cluster.wait;"

typedef struct faulty {
    const char *code;
    CUresult result;
    const char *words;
} faulty;

enum {
    ILLEGAL = CUDA_ERROR_ILLEGAL_ADDRESS,
    MISALIGNED = CUDA_ERROR_MISALIGNED_ADDRESS,
    FAILED = CUDA_ERROR_LAUNCH_FAILED,
};

static const faulty kernels[] = {
    {"mad.wide.u32 %x, %t, 4, %x;\nld.global.u32 %r0, [%x+4];", ILLEGAL,
     "out-of-bounds load of 4 bytes at offset 256 of 'x', which has 256 bytes; in k, "
     "block (0,0,0) thread (63,0,0)"},
    {"st.global.u8 [%y+-1], 0;", ILLEGAL, "out-of-bounds store of 1 bytes at offset -1 of 'y'"},
    {"ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%y+240];", ILLEGAL, "offset 240 of 'y'"},
    {"mov.u64 %d1, 0;\nld.u32 %r0, [%d1];", ILLEGAL, "out-of-bounds load"},
    {"ld.global.v4.f32 {%r0, %r1, %r2, %r3}, [%x+4];", MISALIGNED,
     "misaligned load of 16 bytes at offset 4 of 'x'"},
    {"st.shared.v2.u32 [%s+4], {1, 2};", MISALIGNED, "misaligned store of 8 bytes"},
    {"st.global.u32 [%x], 0;", ILLEGAL, "store at offset 0 of 'x', which is not writable"},
    {"red.global.add.u32 [%x], 1;", ILLEGAL, "not writable"},
    {".shared .b32 after[4]; mov.u32 %r1, after;\nst.shared.u32 [%st+4], 0;", ILLEGAL,
     "offset 256 of 'tile'"},
    {"st.shared.u32 [%s+-4], 0;", ILLEGAL, "offset -4 of 'tile'"},
    {".local .b32 own[2];\nst.local.u32 [own+8], 0;", ILLEGAL, "offset 8 of 'own'"},
    {"ld.param.u32 %r0, [x+8];", ILLEGAL, "offset 8 of 'x', which has 8 bytes"},
    {"ld.shared.u32 %r0, [%st];", FAILED, "load of unwritten shared memory at offset 0 of 'tile'"},
    {"setp.eq.u32 %p1, %b, 0; @%p1 " STORE_OWN "\nld.shared.u32 %r0, [%st];", FAILED,
     "block (1,0,0)"},
    {"st.shared.u16 [%st], 0;\nld.shared.u32 %r0, [%st];", FAILED, "unwritten"},

    /* A missing barrier, with the load run after the store, and before it. */
    {FIRST_WARP "@%p1 " STORE_OWN OTHER_WARP "\n@!%p1 ld.shared.u32 %r0, [%r1];", FAILED,
     "shared-memory race at offset 0 of 'tile': no barrier orders this load after the store on "
     "line 8 by block (0,0,0) thread (0,0,0)"},
    {"ld.shared.u32 %r0, [%st]; add.u32 %r0, %r0, 1; setp.eq.u32 %p1, %r0, 0; @%p1 ret;", FAILED,
     "of 'tile', used on line 8"},
    {"mov.b32 %r1, 0;\nld.shared.u32 %r0, [%st]; selp.b32 %r1, %r0, 0, 1; st.u32 [%y], %r1;",
     FAILED, "unwritten"},
    {STORE_OWN OTHER_WARP "\nld.shared.u32 %r0, [%r1];", FAILED, "a store or a barrier is missing"},
    {STORE_OWN "bar.sync 0; ld.shared.u32 %r0, [%s]; bar.warp.sync -1; setp.eq.u32 %p1, %t, 32;"
               "\n@%p1 st.shared.u32 [%s], 0;",
     FAILED, "this store after the load"},
    {STORE_OWN "bar.sync 0; ld.shared.u32 %r0, [%s]; bar.sync 1, 32; setp.eq.u32 %p1, %t, 63;"
               "\n@%p1 st.shared.u32 [%s], 0;",
     FAILED, "this store after the load"},
    {STORE_OWN NEIGHBOUR "shfl.sync.bfly.b32 %r0, %t, 1, 31, -1;\nld.shared.u32 %r0, [%r1];",
     FAILED, "race"},
    {STORE_OWN "and.b32 %r2, %t, 16; shl.b32 %r2, 0xffff, %r2; bar.warp.sync %r2;"
               "xor.b32 %r1, %st, 64;\nld.shared.u32 %r0, [%r1];",
     FAILED, "race"},
    {"st.shared.u32 [%s], %t;", FAILED, "store different values"},
    {"shr.u32 %r1, %t, 5;\nst.shared.v2.u32 [%s], {7, %r1};", FAILED, "this store after the store"},
    /* Warps may store the same together, but the next value must follow them all. */
    {FIRST_WARP "st.shared.u32 [%s], 7; bar.sync 1, 32; setp.eq.u32 %p1, %t, 32;"
                "\n@%p1 st.shared.u32 [%s], 8;",
     FAILED, "this store after the store"},
    {STORE_OWN "bar.sync 0; red.shared.add.u32 [%s], 1;\nld.shared.u32 %r0, [%s];", FAILED, "race"},
    {"cp.async.ca.shared.global [%st], [%x], 4; cp.async.commit_group; cp.async.wait_group 1;"
     "\nld.shared.u32 %r0, [%st];",
     FAILED, "cp.async on line 8 has not been waited for"},

    {FIRST_WARP "@!%p1 bar.sync 1;\n@%p1 bar.sync 0;", FAILED, "deadlock"},
    {"bar.sync 0, 96;", FAILED, "deadlock"},
    {"bar.sync 0, 33;", CUDA_ERROR_ILLEGAL_INSTRUCTION, "whole warps"},
    {"setp.eq.u32 %p1, %t, 5; @%p1 bar.sync 0;\n@!%p1 bar.warp.sync -1;", FAILED, "deadlock"},
    {"setp.eq.u32 %p1, %t, 0; @%p1 bar.sync 0;\n@!%p1 bar.sync 0;", FAILED, "divergent barrier"},
    {"barrier.cluster.wait;", FAILED, "deadlock"},
    {"barrier.cluster.arrive;\nbarrier.cluster.arrive;", FAILED, "no wait between"},
    {"setp.eq.u32 %p1, %t, 7; @%p1 ret;\nshfl.sync.bfly.b32 %r0, %t, 1, 31, -1;", FAILED,
     "shuffle reads lane 7, which has exited"},
    {"setp.lt.u32 %p1, %t, 16;\n@%p1 shfl.sync.bfly.b32 %r0, %t, 16, 31, 0xffff;", FAILED,
     "lane 16, which is not in the member mask"},
    {"setp.ge.u32 %p1, %t, 40; @%p1 ret;\nshfl.sync.down.b32 %r0, %t, 1, 31, -1; "
     "add.u32 %r0, %r0, 1; st.u32 [%y], %r0;",
     FAILED, "shuffle reads lane 8, which has exited or never ran, used on line 9"},
    {"setp.ge.u32 %p1, %t, 8; @%p1 ret;\nldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%s];",
     CUDA_ERROR_ILLEGAL_INSTRUCTION, "needs all 32 lanes"},
    {"stmatrix.sync.aligned.m8n8.x1.shared.b16 [%st], {%t};", MISALIGNED,
     "misaligned store of 16 bytes"},
    {"red.global.add.v4.f32 [%y+8], {%r0, %r0, %r0, %r0};", MISALIGNED,
     "misaligned atomic of 16 bytes"},
    {"shfl.sync.idx.b32 %r0, %t, 0, 31, 1;", CUDA_ERROR_ILLEGAL_INSTRUCTION, "own member mask"},

    {REMOTE "\nst.shared::cluster.u32 [%r1], 0;", FAILED, "before the cluster's first barrier"},
    {STORE_OWN CLUSTER_SYNC REMOTE "\nld.shared::cluster.u32 %r0, [%r1];", FAILED, "has exited"},
    {STORE_OWN CLUSTER_SYNC REMOTE
     "setp.eq.u32 %p1, %b, 0;\n@%p1 ld.shared::cluster.u32 %r0, [%r1];",
     FAILED, "rank 1 may have exited"},
    {STORE_OWN "barrier.cluster.arrive.relaxed; barrier.cluster.wait;" REMOTE
               "\nld.shared::cluster.u32 %r0, [%r1];",
     FAILED, "no releasing cluster barrier orders this load"},
    {CLUSTER_SYNC REMOTE "\nst.shared.u32 [%r1], 0;", ILLEGAL, "at shared address"},
    {CLUSTER_SYNC "mapa.shared::cluster.u32 %r1, %st, 2;\nst.shared::cluster.u32 [%r1], 0;",
     ILLEGAL, "at shared address"},
    {"trap;", FAILED, "trap"},
};

static const faulty dependent_kernels[] = {
    {"ld.global.u32 %r0, [%x];", FAILED, "global load before griddepcontrol.wait"},
    {"ret;", FAILED, "exit before griddepcontrol.wait"},
    {"griddepcontrol.wait;\nld.global.nc.u32 %r0, [%x];", FAILED, "ptxas may move it"},
};

static void check_fault(const faulty *kernel, geometry shape)
{
    /* Each operand has a gap after it, and y ends in mid-vector. */
    static _Alignas(16) char memory[2][1024];
    const char *last_line = strchr(kernel->code, '\n');
    char place[256];

    ASSERT_REFUSED(run_on(load_kernel(kernel->code), shape, memory[0], 256, memory[1], 250),
                   kernel->result, kernel->words);
    snprintf(place, sizeof place, "PTX line %d: `%s`", FIRST_BODY_LINE + !!last_line,
             last_line ? last_line + 1 : kernel->code);
    assert_fault_says(place);
    ASSERT_OK(launch_on(load_kernel("griddepcontrol.wait; bar.sync 0;"), shape, NULL, NULL));
}

START_TEST(is_named_and_leaves_the_context_usable)
{
    check_fault(&kernels[_i], (geometry){2, THREADS, .cluster = 2});
}

START_TEST(is_named_in_a_dependent_launch)
{
    check_fault(&dependent_kernels[_i], (geometry){.dependent = true});
}

START_TEST(a_runaway_loop_is_stopped)
{
    ASSERT_REFUSED(launch_on(load_kernel("mov.pred %p1, 0; AGAIN: @%p1 trap; @%p1 trap; @%p1 trap;"
                                         "@%p1 trap; @%p1 trap; @%p1 trap; @%p1 trap; bra AGAIN;"),
                             (geometry){0}, NULL, NULL),
                   FAILED, "over the limit of 268435456 warp instructions");
}

int main(void)
{
    Suite *suite = suite_create("faults");
    TCase *all = add_emulated_case(suite, "faulty kernels");

    tcase_add_loop_test(all, is_named_and_leaves_the_context_usable, 0, COUNT_OF(kernels));
    tcase_add_loop_test(all, is_named_in_a_dependent_launch, 0, COUNT_OF(dependent_kernels));
    tcase_add_test(all, a_runaway_loop_is_stopped);
    return run_suite(suite);
}
