/* What each instruction computes. The expected bits follow from the PTX ISA's definitions. */
#include "harness.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Code leaves its answer in register 0 of some width; the first such name in it says which. */
typedef struct example {
    const char *code;
    uint64_t expected;
} example;

static const example integers[] = {
    {"add.u16 %h0, 0xffff, 2;", 1},
    {"add.s64 %d0, -5, 3;", 0xfffffffffffffffe},
    {"sub.u32 %r0, 1, 2;", 0xffffffff},
    {"add.u32 %r0, 010, 0b11U;", 11},
    {"mul.lo.s32 %r0, 0x10001, 0x10001;", 0x20001},
    {"mul.hi.u32 %r0, 0xffffffff, 0xffffffff;", 0xfffffffe},
    {"mul.hi.s32 %r0, -2, 3;", 0xffffffff},
    {"mul.hi.u16 %h0, 0x8000, 6;", 3},
    {"mul.hi.u64 %d0, 0xffffffffffffffff, 0xffffffffffffffff;", 0xfffffffffffffffe},
    {"mul.hi.u64 %d0, 0xcccccccccccccccd, 1000;", 800},
    {"mul.hi.s64 %d0, 0x8000000000000000, -4;", 2},
    {"mul.wide.s32 %d0, -2, 0x7fffffff;", 0xffffffff00000002},
    {"mul.wide.u32 %d0, 0xffffffff, 2;", 0x1fffffffe},
    {"mul.wide.s16 %r0, -1, 2;", 0xfffffffe},
    {"mad.lo.s32 %r0, 3, -4, 5;", 0xfffffff9},
    {"mad.hi.u32 %r0, 0x80000000, 4, 5;", 7},
    {"mad.wide.u32 %d0, 0x80000000, 4, 0x100000001;", 0x300000001},
    {"div.s32 %r0, -7, 2;", 0xfffffffd},
    {"div.u32 %r0, -7, 2;", 0x7ffffffc},
    {"div.s64 %d0, 0x8000000000000000, -1;", 0x8000000000000000},
    {"mov.u32 %r1, 0; div.u32 %r0, 7, %r1;", 0xffffffff},
    {"rem.s32 %r0, -7, 2;", 0xffffffff},
    {"rem.u64 %d0, 0x100000005, 0x100000000;", 5},
    {"min.s16 %h0, -1, 1;", 0xffff},
    {"min.u32 %r0, -1, 1;", 1},
    {"max.s64 %d0, -1, 1;", 1},
    {"neg.s32 %r0, 1;", 0xffffffff},
    {"abs.s32 %r0, -9;", 9},
    {"and.b32 %r0, 12, 10;", 8},
    {"or.b16 %h0, 12, 10;", 14},
    {"xor.b64 %d0, 12, 10;", 6},
    {"not.b16 %h0, 1;", 0xfffe},
    {"cnot.b32 %r0, 0;", 1},
    {"lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x1e;", 0x1e},
    {"shl.b32 %r0, 3, 31;", 0x80000000},
    {"shl.b32 %r0, 3, 32;", 0},
    {"shl.b64 %d0, 3, 64;", 0},
    {"shl.b16 %h0, 1, 0x10001;", 0},
    {"shr.s32 %r0, -8, 1;", 0xfffffffc},
    {"shr.s32 %r0, -8, 200;", 0xffffffff},
    {"shr.u32 %r0, -8, 32;", 0},
    {"shr.b16 %h0, 0x8000, 15;", 1},
    {"shf.l.wrap.b32 %r0, 0xaabbccdd, 0x11223344, 40;", 0x223344aa},
    {"shf.l.clamp.b32 %r0, 0xaabbccdd, 0x11223344, 40;", 0xaabbccdd},
    {"shf.r.wrap.b32 %r0, 0xaabbccdd, 0x11223344, 40;", 0x44aabbcc},
    {"shf.r.clamp.b32 %r0, 0xaabbccdd, 0x11223344, 40;", 0x11223344},
    {"bfe.u32 %r0, 0xabcd, 4, 8;", 0xbc},
    {"bfe.s32 %r0, 0xabcd, 4, 8;", 0xffffffbc},
    {"bfe.s32 %r0, 0x80000000, 28, 8;", 0xfffffff8},
    {"bfe.s64 %d0, -1, 3, 0;", 0},
    {"bfi.b32 %r0, 0xff5, 0xabcd, 4, 4;", 0xab5d},
    {"bfi.b32 %r0, 0xff, 0, 28, 8;", 0xf0000000},
    {"prmt.b32 %r0, 0x33221100, 0x77665544, 0x5410;", 0x55441100},
    {"prmt.b32 %r0, 0x807f, 0, 0x9810;", 0xff00807f},
    {"clz.b32 %r0, 0;", 32},
    {"clz.b64 %r0, 5;", 61},
    {"popc.b64 %r0, 0xf00000001;", 5},
    {"brev.b32 %r0, 3;", 0xc0000000},
    {"bfind.u32 %r0, 0x50;", 6},
    {"bfind.s32 %r0, -1;", 0xffffffff},
    {"bfind.shiftamt.u32 %r0, 0x50;", 25},
};

static const example floats[] = {
    {"add.rn.f32 %r0, 0f3F800000, 0f33800000;", 0x3f800000},
    {"add.rp.f32 %r0, 0f3F800000, 0f33800000;", 0x3f800001},
    {"sub.rz.f32 %r0, 0f3F800000, 0f00000001;", 0x3f7fffff},
    {"sub.rm.f64 %d0, 1.0, 1.0;", 0x8000000000000000},
    {"add.f32 %r0, 1.5, -2.5e-1;", 0x3fa00000},
    {"add.f64 %d0, 0f3F800000, 0d3FF0000000000000;", 0x4000000000000000},
    {"sub.f32 %r0, 0f7F800000, 0f7F800000;", 0x7fffffff},
    {"add.sat.f32 %r0, 0.75, 0.5;", 0x3f800000},
    {"add.sat.f32 %r0, 0f7FC00000, 0.5;", 0},
    {"mul.rn.f32 %r0, 0f00800000, 0.5;", 0x00400000},
    {"mul.rn.ftz.f32 %r0, 0f80800000, 0.5;", 0x80000000},
    {"mul.rn.ftz.f32 %r0, 0f00400000, 4.0;", 0},
    {"fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002;", 0x28800000},
    {"fma.rn.f64 %d0, 0d3FF0000000000001, 0d3FF0000000000001, 0dBFF0000000000002;",
     0x3970000000000000},
    {"div.rn.f32 %r0, 1.0, 3.0;", 0x3eaaaaab},
    {"div.rz.f32 %r0, 1.0, 3.0;", 0x3eaaaaaa},
    {"div.full.f32 %r0, 0f7F000000, 0f7F000000;", 0x3f800000},
    {"div.approx.f32 %r0, 0f7F000000, 0f7F000000;", 0},
    {"div.rn.f64 %d0, 1.0, 3.0;", 0x3fd5555555555555},
    {"rcp.rn.f32 %r0, 0f80000000;", 0xff800000},
    {"rcp.approx.ftz.f32 %r0, 0f7F000000;", 0},
    {"rcp.approx.ftz.f64 %d0, 3.0;", 0x3fd5555500000000},
    {"sqrt.rn.f32 %r0, 2.0;", 0x3fb504f3},
    {"sqrt.approx.f32 %r0, -1.0;", 0x7fffffff},
    {"sqrt.rn.f64 %d0, 2.0;", 0x3ff6a09e667f3bcd},
    {"rsqrt.approx.f32 %r0, 4.0;", 0x3f000000},
    {"ex2.approx.f32 %r0, -127.0;", 0x00400000},
    {"ex2.approx.ftz.f32 %r0, -127.0;", 0},
    {"ex2.approx.f32 %r0, 0fFF800000;", 0},
    {"ex2.approx.f32 %r0, 0.5;", 0x3fb504f3},
    {"ex2.approx.f32 %r0, 128.0;", 0x7f800000},
    {"ex2.approx.f32 %r0, 0fFFC00000;", 0x7fffffff},
    {"lg2.approx.f32 %r0, 8.0;", 0x40400000},
    {"lg2.approx.ftz.f32 %r0, 0f00000001;", 0xff800000},
    {"tanh.approx.f32 %r0, 0fFF800000;", 0xbf800000},
    {"cos.approx.f32 %r0, 0.0;", 0x3f800000},
    {"neg.f32 %r0, 0.0;", 0x80000000},
    {"abs.f64 %d0, -2.0;", 0x4000000000000000},
    {"copysign.f32 %r0, -1.0, 2.0;", 0xc0000000},
    {"max.f32 %r0, 0f7FC00000, 1.0;", 0x3f800000},
    {"min.f32 %r0, 1.0, 0f7FC00000;", 0x3f800000},
    {"max.f32 %r0, 0f7FC00000, 0fFFC00001;", 0x7fffffff},
    {"max.NaN.f32 %r0, 1.0, 0f7FC00000;", 0x7fffffff},
    {"min.NaN.f32 %r0, 0f7FC00000, 1.0;", 0x7fffffff},
    {"max.f32 %r0, 0f80000000, 0f00000000;", 0},
    {"min.f32 %r0, 0f00000000, 0f80000000;", 0x80000000},
    {"max.f64 %d0, -1.0, 0d7FF8000000000000;", 0xbff0000000000000},
    {"mov.b16 %h1, 0x3c00; mov.b16 %h2, 0x1000; add.rn.f16 %h0, %h1, %h2;", 0x3c00},
    {"mov.b32 %r1, 0x7bff4000; add.f16x2 %r0, %r1, %r1;", 0x7c004400},
    {"mov.b32 %r1, 0x4040bf80; mul.rn.bf16x2 %r0, %r1, %r1;", 0x41103f80},
    {"mov.b16 %h1, 0x7f80; sub.rn.bf16 %h0, %h1, %h1;", 0x7fff},
    /* 1.5 × (1 + 2^-7) is a tie, which the tiny addend must break. */
    {"mov.b16 %h1, 0x3fc0; mov.b16 %h2, 0x3f81; mov.b16 %h3, 0x8080; "
     "fma.rn.bf16 %h0, %h1, %h2, %h3;",
     0x3fc1},
    {"mov.b16 %h1, 0x3c00; mov.b16 %h2, 0xc000; fma.rn.relu.f16 %h0, %h1, %h2, %h1;", 0},
    {"mov.b32 %r1, 0x7e003c00; mov.b32 %r2, 0x40004000; max.f16x2 %r0, %r1, %r2;", 0x40004000},
    {"mov.b32 %r1, 0x7fc03f80; mov.b32 %r2, 0x40004000; min.NaN.bf16x2 %r0, %r1, %r2;", 0x7fff3f80},
};

static const example conversions[] = {
    {"cvt.s64.s32 %d0, -2;", 0xfffffffffffffffe},
    {"cvt.u64.u32 %d0, -2;", 0xfffffffe},
    {"mov.b32 %r1, 0x1280; cvt.s32.s8 %r0, %r1;", 0xffffff80},
    {"mov.b32 %r1, 0x1280; cvt.u8.u32 %r0, %r1;", 0x80},
    {"cvt.sat.u8.s32 %r0, -5;", 0},
    {"cvt.sat.s16.s32 %h0, -40000;", 0x8000},
    {"cvt.sat.s32.u64 %r0, -1;", 0x7fffffff},
    {"cvt.rn.f32.s32 %r0, 16777217;", 0x4b800000},
    {"cvt.rp.f32.s32 %r0, 16777217;", 0x4b800001},
    {"cvt.rn.f32.u64 %r0, 0x8000008000000001;", 0x5f000001},
    {"cvt.rz.f64.u64 %d0, -1;", 0x43efffffffffffff},
    {"cvt.rn.f64.s64 %d0, -3;", 0xc008000000000000},
    {"cvt.rn.f16.s32 %h0, 70000;", 0x7c00},
    {"cvt.rni.s32.f32 %r0, 2.5;", 2},
    {"cvt.rzi.s32.f32 %r0, -2.9;", 0xfffffffe},
    {"cvt.rmi.s32.f32 %r0, -2.1;", 0xfffffffd},
    {"cvt.rpi.u32.f64 %r0, 2.1;", 3},
    {"cvt.rpi.ftz.s32.f32 %r0, 0f00000001;", 0},
    {"cvt.rzi.s32.f32 %r0, 3e10;", 0x7fffffff},
    {"cvt.rzi.u32.f32 %r0, -1.0;", 0},
    {"cvt.rzi.s64.f64 %d0, -1e30;", 0x8000000000000000},
    {"cvt.rzi.s32.f32 %r0, 0f7FC00000;", 0},
    {"cvt.rzi.s32.f64 %r0, 0d7FF8000000000000;", 0x80000000},
    {"cvt.rni.f32.f32 %r0, -0.5;", 0x80000000},
    {"cvt.sat.f32.f32 %r0, 7.0;", 0x3f800000},
    {"cvt.rn.f32.f64 %r0, 0d3FF0000010000001;", 0x3f800001},
    {"cvt.rz.f32.f64 %r0, 1e300;", 0x7f7fffff},
    {"cvt.f64.f32 %d0, 0f00000001;", 0x36a0000000000000},
    {"cvt.rn.f16.f32 %h0, 0fFFC00000;", 0x7fff},
    {"cvt.rn.bf16.f32 %h0, 0fFF800001;", 0x7fff},
    {"cvt.rn.relu.f16.f32 %h0, -1.0;", 0},
    {"cvt.rn.f16x2.f32 %r0, 1.0, -2.0;", 0x3c00c000},
    {"cvt.rn.bf16x2.f32 %r0, 1.0, -2.0;", 0x3f80c000},
    {"cvt.rz.bf16x2.f32 %r0, 0f3F80FFFF, 0f7F7FFFFF;", 0x3f807f7f},
};

#define HOLDS(test) test " selp.b32 %r0, 1, 0, %p1;"

static const example moves[] = {
    {"mov.b16 %h1, 1; mov.b16 %h2, 2; mov.b32 %r0, {%h1, %h2};", 0x20001},
    {"mov.b32 %r1, -1; mov.b64 %d0, {%r1, 5};", 0x5ffffffff},
    {"mov.b64 %d1, 0x1122334455667788; mov.b64 {_, %r0}, %d1;", 0x11223344},
    {"mov.b64 %d1, 0x1122334455667788; mov.b64 {%h1, %h2, %h0, %h3}, %d1;", 0x3344},
    {"mov.b64 %d1, -1; mov.b64 {%r1, %r2}, %d1; cvt.u64.u32 %d0, %r1;", 0xffffffff},
    {"mov.b32 %r0, 0f3F800000;", 0x3f800000},
    {"mov.u32 %r0, WARP_SZ;", 32},
    {HOLDS("setp.lt.s32 %p1, -1, 0;"), 1},
    {HOLDS("setp.lt.u32 %p1, -1, 0;"), 0},
    {HOLDS("setp.hs.u64 %p1, 0x100000000, 1;"), 1},
    {HOLDS("setp.le.s16 %p1, 3, 3;"), 1},
    {HOLDS("setp.ne.b32 %p1, 3, 3;"), 0},
    {HOLDS("setp.eq.f32 %p1, 0f80000000, 0.0;"), 1},
    {HOLDS("setp.ne.f32 %p1, 0f7FC00000, 0.0;"), 0},
    {HOLDS("setp.neu.f32 %p1, 0f7FC00000, 0.0;"), 1},
    {HOLDS("setp.ge.f64 %p1, 0d7FF8000000000000, 0.0;"), 0},
    {HOLDS("setp.geu.f64 %p1, -1.0, 0.0;"), 0},
    {HOLDS("setp.nan.f32 %p1, 1.0, 0f7FC00000;"), 1},
    {HOLDS("setp.num.f32 %p1, 1.0, 0f7F800000;"), 1},
    {HOLDS("setp.gt.ftz.f32 %p1, 0f00000001, 0.0;"), 0},
    {HOLDS("mov.b16 %h1, 0xbc00; mov.b16 %h2, 1; setp.lt.f16 %p1, %h1, %h2;"), 1},
    {HOLDS("setp.lt.s32 %p2|%p1, 2, 1;"), 1},
    {HOLDS("mov.pred %p2, 0; setp.lt.or.s32 %p1, 2, 1, !%p2;"), 1},
    {HOLDS("mov.pred %p2, -1; setp.lt.xor.s32 %p1, 1, 2, %p2;"), 0},
    {HOLDS("mov.pred %p2, 1; not.pred %p3, %p2; or.pred %p1, %p3, %p2;"), 1},
    {HOLDS("mov.pred %p2, 1; and.pred %p1, %p2, !%p2;"), 0},
    {HOLDS("testp.finite.f32 %p1, 0f7F800000;"), 0},
    {HOLDS("testp.subnormal.f32 %p1, 0f80000001;"), 1},
    {HOLDS("testp.normal.f64 %p1, 0.0;"), 1},
    {HOLDS("testp.notanumber.f64 %p1, 0d7FF8000000000000;"), 1},
    {"mov.b32 %r1, 0x3c00bc00; mov.b32 %r2, 0; set.gt.f16x2.f16x2 %r0, %r1, %r2;", 0x3c000000},
    {"mov.b32 %r1, 0x3f80bf80; mov.b32 %r2, 0; set.lt.u32.bf16x2 %r0, %r1, %r2;", 0xffff},
    {"set.lt.u32.f64 %r0, 1.0, 2.0;", 0xffffffff},
    {"set.gt.f32.s32 %r0, 2, 1;", 0x3f800000},
    {"mov.pred %p1, 0; mov.b32 %r0, 1; @%p1 mov.b32 %r0, 2; @!%p1 add.u32 %r0, %r0, 4;", 5},
    {"mov.b32 %r0, 1; { .reg .b32 %r<1>; mov.b32 %r0, 2; } add.u32 %r0, %r0, 4;", 5},
};

static const example accesses[] = {
    {"st.global.u8 [%y+1], 0x80; ld.global.s8 %r0, [%y+1];", 0xffffff80},
    {"mov.b32 %r1, 0x12348001; st.global.u16 [%y+2], %r1; ld.global.u32 %r0, [%y];", 0x80010000},
    {"st.shared.v4.u16 [tile+8], {1, 2, 3, 4}; ld.shared.u64 %d0, [%s+8];", 0x4000300020001},
    {"st.shared.u64 [%s], 0x500000006; add.u32 %s, %s, 8; ld.shared.v2.u32 {_, %r0}, [%s+-8];", 5},
    {"cvta.shared.u64 %d1, tile; st.u32 [%d1+4], 7; ld.shared.u32 %r0, [tile+4];", 7},
    {".local .b32 own[2]; cvta.local.u64 %d1, own; st.u32 [%d1], 7; ld.local.u32 %r0, [own];", 7},
    {"mov.u64 %d1, y; ld.param.u64 %d2, [%d1]; sub.u64 %d0, %d2, %y;", 0},
    {"st.global.cs.u32 [%y], 3; ld.global.L1::no_allocate.L2::128B.u32 %r0, [%y];", 3},
    {"createpolicy.fractional.L2::evict_first.b64 %d1, 1.0; st.global.u32 [%y], 3; "
     "prefetch.global.L2 [%y]; ld.global.L2::cache_hint.u32 %r0, [%y], %d1;",
     3},
    {"st.global.u32 [%y], 3; atom.global.add.u32 %r0, [%y], 4;", 3},
    {"red.global.min.s32 [%y], -4; red.global.max.u32 [%y], 9; ld.u32 %r0, [%y];", 0xfffffffc},
    {"st.u32 [%y], 2; atom.inc.u32 %r1, [%y], 2; atom.dec.u32 %r1, [%y], 5; ld.u32 %r0, [%y];", 5},
    {"atom.cas.b64 %d1, [%y], 1, 8; atom.cas.b64 %d1, [%y], 0, 9; ld.u64 %d0, [%y];", 9},
    {"st.shared.f32 [%s], 1.0; red.shared.add.f32 [%s], 2.0; ld.shared.b32 %r0, [%s];", 0x40400000},
    {"st.u64 [%y], -1; cp.async.ca.shared.global [%s], [%y], 8, 3; cp.async.wait_all; "
     "ld.shared.u64 %d0, [%s];",
     0xffffff},
};

static void check_examples(const example *examples, int count)
{
    for (const example *e = examples; e < examples + count; e++) {
        const char *store = strstr(e->code, "%d0")   ? "b64 [%y], %d0"
                            : strstr(e->code, "%r0") ? "b32 [%y], %r0"
                                                     : "b16 [%y], %h0";
        char body[512];
        uint64_t result = 0;

        snprintf(body, sizeof body, "%s\nst.global.b64 [%%y], 0; st.global.%s;", e->code, store);
        ASSERT_OK(run_on(load_kernel(body), (geometry){0}, NULL, 0, &result, sizeof result));
        ck_assert_msg(result == e->expected, "%s gave 0x%" PRIx64 ", not 0x%" PRIx64, e->code,
                      result, e->expected);
    }
}

static const struct {
    const example *examples;
    int count;
} tables[] = {{integers, COUNT_OF(integers)},
              {floats, COUNT_OF(floats)},
              {conversions, COUNT_OF(conversions)},
              {moves, COUNT_OF(moves)},
              {accesses, COUNT_OF(accesses)}};

START_TEST(gives_the_defined_bits)
{
    check_examples(tables[_i].examples, tables[_i].count);
}

int main(void)
{
    Suite *suite = suite_create("instructions");

    tcase_add_loop_test(add_emulated_case(suite, "examples"), gives_the_defined_bits, 0,
                        COUNT_OF(tables));
    return run_suite(suite);
}
