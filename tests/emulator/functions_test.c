/* Functions, a module's variables, printf, and the limits of each. */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { THREADS = 40 };

/* The body finds its thread in t and has r0 to r3, d0 to d3 and p. It leaves its result in r0. */
static char *module_text(const char *declarations, const char *body)
{
    char *text;

    ck_assert_int_gt(
        asprintf(&text,
                 ".version 8.0\n.target sm_90\n.address_size 64\n%s\n"
                 ".entry k(.param .u64 x, .param .u64 y) {\n"
                 ".reg .b32 t, r<4>; .reg .b64 d<4>; .reg .pred p; mov.u32 t, %%tid.x;\n"
                 "%s\nld.param.u64 d0, [y]; mad.wide.u32 d0, t, 4, d0; st.u32 [d0], r0; }",
                 declarations, body),
        0);
    return text;
}

static CUresult run_module(const char *declarations, const char *body, uint32_t results[THREADS])
{
    char *text = module_text(declarations, body);
    CUfunction function;
    CUresult result = load_entry(text, "k", &function);

    free(text);
    return result ? result
                  : run_on(function, (geometry){.threads = THREADS}, NULL, 0, results,
                           THREADS * sizeof *results);
}

/* count(n) calls itself n times, and gives n. Its own values must outlive each call. */
#define COUNT(locals)                                                                              \
    ".func (.reg .b32 sum) count(.reg .b32 n) { .reg .pred p; .reg .b32 less; " locals             \
    "setp.ne.u32 p, n, 0; sub.u32 less, n, 1; mov.b32 sum, 0; @p call (sum), count, (less);"       \
    "@p sub.u32 sum, sum, less; @p add.u32 sum, sum, n;"                                           \
    "}"
#define TWO_FUNCTIONS                                                                              \
    ".func (.reg .b32 b) same(.reg .b32 a) { mov.b32 b, a; }"                                      \
    ".func (.reg .b32 b) flip(.reg .b32 a) { not.b32 b, a; }"
#define PROTOTYPE "P: .callprototype (.reg .b32 _) _ (.reg .b32 _);"
#define DEEP_LOCAL(bytes) ".local .b8 own[" #bytes "]; st.local.u8 [own], 0;"

/* Thread t gets start + t * step. */
static const struct {
    const char *declarations, *body;
    uint32_t start, step;
} sound[] = {
    {COUNT(""), "call (r0), count, (t);", 0, 1},
    {COUNT(""), "call.uni (r0), count, (1023);", 1023, 0},
    {COUNT(DEEP_LOCAL(60000)), "call (r0), count, (7);", 7, 0},
    {TWO_FUNCTIONS ".global .u64 both[] = {same, flip};",
     "and.b32 r1, t, 1; mov.u64 d1, both; mad.wide.u32 d1, r1, 8, d1; ld.global.u64 d1, "
     "[d1];" PROTOTYPE "call (r0), d1, (t), P; neg.s32 r1, r1; xor.b32 r0, r0, r1;",
     0, 1},
    {".func (.param .align 4 .b8 out[8]) swap(.param .align 4 .b8 in[8]) { .reg .b32 a, b;"
     "ld.param.b32 a, [in]; ld.param.b32 b, [in+4]; st.param.b32 [out], b; st.param.b32 [out+4], "
     "a; ret; }",
     "{ .param .align 4 .b8 a[8]; .param .align 4 .b8 b[8]; st.param.b32 [a], t; st.param.b32 "
     "[a+4], 5;"
     "call (b), swap, (a); ld.param.b32 r1, [b]; ld.param.b32 r2, [b+4]; } mad.lo.u32 r0, r2, 2, "
     "r1;",
     5, 2},
    {".func put(.reg .b64 at, .reg .b32 value) { st.u32 [at], value; }",
     ".local .b32 own; cvta.local.u64 d1, own; call put, (d1, t); ld.local.u32 r0, [own];", 0, 1},
    {".shared .b32 cell; .func meet() { st.shared.u32 [cell], 9; bar.sync 0; }",
     "call meet; ld.shared.u32 r0, [cell];", 9, 0},
    {".func leave() { exit; }", "call leave; mov.b32 r0, 1;", 0, 0},
    {".func (.reg .b32 b) later(); .func unused() { wgmma.fence.sync.aligned; }"
     ".func (.reg .b32 b) later() { mov.b32 b, 6; }",
     "call (r0), later;", 6, 0},
    {".const .u16 grid[2][3] = {{1, 2}, {4}};",
     "ld.const.u32 r0, [grid]; ld.const.u16 r1, [grid+4]; ld.const.u16 r2, [grid+6]; add.u32 r0, "
     "r0, r1; add.u32 r0, r0, r2;",
     0x20005, 0},
    {".global .f32 half = 0.5, zero;",
     "ld.global.b32 r0, [half]; ld.global.b32 r1, [zero]; add.u32 r0, r0, r1;", 0x3f000000, 0},
    {".const .u32 two[] = {1, 2}; .global .u64 second = generic(two) + 4;",
     "ld.global.u64 d1, [second]; ld.u32 r0, [d1];", 2, 0},
    {".global .u32 turn = 3;",
     "atom.global.add.u32 r1, [turn], 1; bar.sync 0; ld.global.u32 r0, [turn];", 3 + THREADS, 0},
    {".const .b8 most[65536];", "ld.const.u8 r0, [most+65535];", 0, 0},
};

START_TEST(gives_each_thread_its_result)
{
    uint32_t results[THREADS] = {0};

    ASSERT_OK(run_module(sound[_i].declarations, sound[_i].body, results));
    for (uint32_t t = 0; t < THREADS; t++)
        ck_assert_uint_eq(results[t], sound[_i].start + t * sound[_i].step);
}

static const struct {
    const char *declarations, *body, *words;
} faulty[] = {
    {COUNT(""), "call (r0), count, (1024);",
     "stack overflow: this call of 'count' is over the limit of 1024 calls deep"},
    {COUNT(DEEP_LOCAL(60000)), "call (r0), count, (8);", "in 524288 bytes"},
    {COUNT(DEEP_LOCAL(4)), "call (r0), count, (1, 2);", "do not match the parameters of 'count'"},
    {COUNT(""), "call (d1), count, (0);", "results do not match"},
    {TWO_FUNCTIONS, PROTOTYPE "mov.u64 d1, 0; call (r0), d1, (t), P;",
     "where there is no function"},
    {".func (.reg .b64 at) leak() { .local .b32 own; cvta.local.u64 at, own; }",
     "call (d1), leak; ld.u32 r0, [d1];", "out-of-bounds load of 4 bytes at local address"},
    {"", "T: .branchtargets A; brx.idx t, T; A:", "branch to target 1 of a table of 1"},
    {".global .u32 a[2], b[2];", "ld.global.u32 r0, [a+8];", "offset 8 of 'a', which has 8 bytes"},
    {".const .u32 a, b;", "ld.const.u32 r0, [b+-4];", "offset -4 of 'b'"},
    {".const .u32 a;", "cvta.const.u64 d1, a; st.u32 [d1], 0;",
     "constant 'a', which is not writable"},
    {".const .u32 a[2] = {1, 2, 3};", "", "more values than the array holds"},
    {".const .b8 most[65536], more;", "", "limit of 8192, in 65536 bytes"},
    {".global .b8 huge[1073741825];", "", "limit of 65536, in 1073741824 bytes"},
    {".func f() { wgmma.fence.sync.aligned; } .func g() { call f; }", "call g;",
     "line 4: unknown instruction 'wgmma.fence.sync.aligned', or one outside the emulator's "
     "subset"},
};

START_TEST(a_mistake_is_named)
{
    uint32_t results[THREADS];

    ck_assert_int_ne(run_module(faulty[_i].declarations, faulty[_i].body, results), CUDA_SUCCESS);
    assert_fault_says(faulty[_i].words);
}

static const struct {
    const char *entry, *words;
} others[] = {
    {".entry other() { { wgmma.fence.sync.aligned; } }", "outside the emulator's subset"},
    {".entry other(.param .b8 large[8000]) {}", "line 4: the parameters are over the limit"},
    {".entry other() { .local .b8 large[100000]; }", "local variables are over the limit"},
};

START_TEST(an_entry_that_cannot_run_is_refused_alone)
{
    char *text = module_text(others[_i].entry, "");
    CUfunction function;

    ASSERT_OK(load_entry(text, "k", &function));
    ASSERT_REFUSED(load_entry(text, "other", &function), CUDA_ERROR_INVALID_PTX, others[_i].words);
    free(text);
}

/* The arguments are 64-bit words, of which `text` is the address of "abc". */
static const struct {
    const char *format, *arguments, *printed;
    uint32_t taken;
} prints[] = {
    {"%d %u|%%", "0xfffffffeffffffff", "-1 4294967294|%", 2},
    {"%hhx %lld", "0x1ff, -5", "ff -5", 2},
    {"%*.*f", "0x100000005, 0x3ff8000000000000", "  1.5", 3},
    {"%-4s|%.2s|%s", "generic(text), generic(text), 0", "abc |ab|(null)", 3},
    {"%n%y%", "0", "%n%y%", 0},
};

START_TEST(printf_prints_what_c_would)
{
    char declarations[1024], printed[64] = "";
    FILE *out = fmemopen(declarations, sizeof declarations, "w");
    uint32_t results[THREADS];
    int ends[2], kept = dup(STDOUT_FILENO);

    fprintf(
        out,
        ".extern .func (.param .b32 n) vprintf(.param .b64 a, .param .b64 b);"
        ".global .b8 text[4] = {97, 98, 99}; .global .u64 words[] = {%s}; .global .b8 format[] = {",
        prints[_i].arguments);
    for (const char *at = prints[_i].format; *at; at++)
        fprintf(out, "%d, ", *at);
    fputs("0};", out);
    fclose(out);
    fflush(stdout);
    ck_assert_int_eq(pipe(ends), 0);
    dup2(ends[1], STDOUT_FILENO);

    CUresult result = run_module(declarations,
                                 "cvta.global.u64 d1, format; cvta.global.u64 d2, words;"
                                 "setp.eq.u32 p, t, 0; @p call (r0), vprintf, (d1, d2);",
                                 results);
    dup2(kept, STDOUT_FILENO);
    close(ends[1]);
    ASSERT_OK(result);
    ck_assert_int_gt(read(ends[0], printed, sizeof printed - 1), 0);
    ck_assert_str_eq(printed, prints[_i].printed);
    ck_assert_uint_eq(*results, prints[_i].taken);
}

int main(void)
{
    Suite *suite = suite_create("functions");
    TCase *all = add_emulated_case(suite, "modules");

    tcase_add_loop_test(all, gives_each_thread_its_result, 0, COUNT_OF(sound));
    tcase_add_loop_test(all, a_mistake_is_named, 0, COUNT_OF(faulty));
    tcase_add_loop_test(all, an_entry_that_cannot_run_is_refused_alone, 0, COUNT_OF(others));
    tcase_add_loop_test(all, printf_prints_what_c_would, 0, COUNT_OF(prints));
    return run_suite(suite);
}
