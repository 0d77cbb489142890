/* The instructions behind CUDA's intrinsics, at their corners. The expected bits follow from the
 * PTX ISA's definitions. */
#include "harness.h"

#define THEN_CARRY "addc.u32 %r0, 0, 0;"
#define THEN_BORROW "subc.u32 %r0, 0, 0;"
#define SET_CARRY "add.cc.u32 %r7, -1, 1;"

static const example carries[] = {
    {"add.cc.u32 %r1, -1, 1;" THEN_CARRY, 1},
    {"add.cc.s32 %r1, 0x7fffffff, 1;" THEN_CARRY, 0},
    {"add.cc.u64 %d1, 0xffffffff, 1;" THEN_CARRY, 0},
    {"add.cc.s64 %d1, -1, -1;" THEN_CARRY, 1},
    {SET_CARRY "addc.cc.u32 %r1, -1, 0;" THEN_CARRY, 1},
    {SET_CARRY "addc.cc.u64 %d0, -1, -1;", 0xffffffffffffffff},
    {SET_CARRY "addc.u32 %r1, 0, 0; add.u32 %r1, 0, 0;" THEN_CARRY, 1},
    {SET_CARRY "mov.pred %p1, 0; @%p1 add.cc.u32 %r1, 0, 0;" THEN_CARRY, 1},
    {"sub.cc.u32 %r1, 0, 1;" THEN_BORROW, 0xffffffff},
    {"sub.cc.u32 %r1, 5, 5;" THEN_BORROW, 0},
    {"sub.cc.s32 %r1, -1, 0;" THEN_BORROW, 0},
    {"sub.cc.u32 %r1, 0, 1; subc.cc.u64 %d1, 5, 5;" THEN_BORROW, 0xffffffff},
    /* PTX calls the flag a borrow here, but nvcc's 128-bit division reads the opposite. */
    {"sub.cc.u32 %r1, 5, 3;" THEN_CARRY, 1},
    {"mad.lo.cc.u32 %r1, -1, -1, -1;" THEN_CARRY, 1},
    {"mad.hi.cc.u32 %r1, -1, -1, 1;" THEN_CARRY, 0},
    {"mad.hi.cc.s32 %r1, -1, 1, 1;" THEN_CARRY, 1},
    {SET_CARRY "madc.lo.u32 %r0, 3, 4, 5;", 18},
    {SET_CARRY "madc.hi.u64 %d0, -1, -1, 0;", 0xffffffffffffffff},
    {SET_CARRY "madc.hi.cc.u32 %r1, -1, -1, 1;" THEN_CARRY, 1},
    {SET_CARRY "madc.lo.cc.u64 %d1, 1, -1, 0;" THEN_CARRY, 1},
};

static const example small_integers[] = {
    {"add.sat.s32 %r0, 0x7fffffff, 1;", 0x7fffffff},
    {"sub.sat.s32 %r0, 0, 0x80000000;", 0x7fffffff},
    {"sub.sat.s32 %r0, -2, 0x7fffffff;", 0x80000000},
    {"mad.hi.sat.s32 %r0, 0x80000000, 0x7fffffff, 0x80000000;", 0x80000000},
    {"mul24.lo.u32 %r0, 0xff000002, 3;", 6},
    {"mul24.lo.s32 %r0, 0xffffff, 3;", 0xfffffffd},
    {"mul24.hi.u32 %r0, 0xffffff, 0xffffff;", 0xfffffe00},
    {"mul24.hi.s32 %r0, 0x800000, 2;", 0xffffff00},
    {"mad24.lo.u32 %r0, 0x1000001, 2, -3;", 0xffffffff},
    {"mad24.hi.u32 %r0, 0x10000, 3, 4;", 7},
    {"mad24.hi.sat.s32 %r0, 0x800000, 0x800000, 0x7fffffff;", 0x7fffffff},
    {"sad.u32 %r0, 1, -1, 3;", 1},
    {"sad.s32 %r0, 1, -1, 3;", 5},
    {"sad.s16 %h0, -32768, 32767, 0;", 0xffff},
    {"sad.u64 %d0, 0, 0x100000000, 1;", 0x100000001},
    {"fns.b32 %r0, 0xaaaaaaaa, 3, 1;", 3},
    {"fns.b32 %r0, 0xaaaaaaaa, 2, -1;", 1},
    {"fns.b32 %r0, 0xaaaaaaaa, 0, 16;", 31},
    {"fns.b32 %r0, 0xaaaaaaaa, 2, -2;", 0xffffffff},
    {"fns.b32 %r0, 0xaaaaaaaa, 2, 0;", 0xffffffff},
    {"fns.b32 %r0, 0xaaaaaaaa, 5, 0;", 5},
    {"szext.wrap.u32 %r0, -1, 0;", 0},
    {"szext.clamp.s32 %r0, -1, 0;", 0},
    {"szext.wrap.s32 %r0, 0x18, 36;", 0xfffffff8},
    {"szext.clamp.s32 %r0, 0x80000018, 260;", 0x80000018},
    {"bmsk.wrap.b32 %r0, 1, 2;", 6},
    {"bmsk.wrap.b32 %r0, 33, 32;", 0},
    {"bmsk.wrap.b32 %r0, 60, 9;", 0xf0000000},
    {"bmsk.clamp.b32 %r0, 256, 4;", 0},
    {"bmsk.clamp.b32 %r0, 4, 32;", 0xfffffff0},
    {"prmt.b32.f4e %r0, 0x83828180, 0x87868584, 7;", 0x86858483},
    {"prmt.b32.b4e %r0, 0x83828180, 0x87868584, 1;", 0x86878081},
    {"prmt.b32.rc8 %r0, 0x83828180, 0x87868584, 2;", 0x82828282},
    {"prmt.b32.ecl %r0, 0x83828180, 0x87868584, 1;", 0x83828181},
    {"prmt.b32.ecr %r0, 0x83828180, 0x87868584, 2;", 0x82828180},
    {"prmt.b32.rc16 %r0, 0x83828180, 0x87868584, 3;", 0x83828382},
    {"slct.u32.s32 %r0, 1, 2, 0;", 1},
    {"slct.u32.f32 %r0, 1, 2, 0f80000000;", 1},
    {"slct.u32.f32 %r0, 1, 2, 0f7FC00000;", 2},
    {"slct.u32.f32 %r0, 1, 2, 0f80000001;", 2},
    {"slct.ftz.u32.f32 %r0, 1, 2, 0f80000001;", 1},
};

#define WITH(a, b) "mov.b32 %r1, " #a "; mov.b32 %r2, " #b "; mov.b32 %r3, 10;"
#define ON_TWO " %r0, %r1, %r2;"
#define ON_THREE " %r0, %r1, %r2, %r3;"

static const example packed[] = {
    {WITH(0xff010203, 0xff010101) "dp4a.u32.u32" ON_THREE, 65025 + 6 + 10},
    {WITH(0xff010203, 0xff010101) "dp4a.s32.u32" ON_THREE, 0xffffff11},
    {WITH(0xff010203, 0xff010101) "dp4a.s32.s32" ON_THREE, 17},
    {WITH(0xffff0002, 0x0102ff03) "dp2a.lo.u32.s32" ON_THREE, 0xffff0011},
    {WITH(0xffff0002, 0x0102ff03) "dp2a.hi.s32.u32" ON_THREE, 13},
    {WITH(0x0001ffff, 0x00010001) "add.u16x2" ON_TWO, 0x00020000},
    {WITH(0x8000ffff, 0x7fff0001) "min.s16x2" ON_TWO, 0x8000ffff},
    {WITH(0x8000ffff, 0x7fff0001) "min.u16x2" ON_TWO, 0x7fff0001},
    {WITH(0x8000ffff, 0xffff0001) "max.relu.s16x2" ON_TWO, 1},
    {WITH(-1, 5) "min.relu.s32" ON_TWO, 0},
    {WITH(-1, 70000) "cvt.pack.sat.u16.s32" ON_TWO, 0xffff},
    {WITH(-70000, 70000) "cvt.pack.sat.s16.s32" ON_TWO, 0x80007fff},
    {WITH(300, -300) "cvt.pack.sat.s8.s32.b32" ON_THREE, 0xa7f80},
    {WITH(300, -300) "cvt.pack.sat.u8.s32.b32" ON_THREE, 0xaff00},
    {WITH(8, -9) "cvt.pack.sat.s4.s32.b32" ON_THREE, 0xa78},
    {WITH(8, 16) "cvt.pack.sat.u4.s32.b32" ON_THREE, 0xa8f},
    {WITH(2, -3) "cvt.pack.sat.s2.s32.b32" ON_THREE, 0xa6},
    {WITH(4, -3) "cvt.pack.sat.u2.s32.b32" ON_THREE, 0xac},
    {WITH(0xff7f0180, 0x01010180) "vadd4.u32.u32.u32" ON_THREE, 0x00800200},
    {WITH(0xff7f0180, 0x01010180) "vadd4.s32.s32.s32.sat" ON_THREE, 0x007f0280},
    {WITH(0xff7f0180, 0x01010280) "vsub4.u32.s32.u32.sat" ON_THREE, 0x007e0000},
    {WITH(0xff7f0180, 0x0001027f) "vavrg4.s32.s32.s32" ON_THREE, 0xff4002ff},
    {WITH(0xff000180, 0x00ff027f) "vabsdiff4.u32.u32.u32.add" ON_THREE, 522},
    {WITH(0xffff0001, 0xffff0002) "vmin2.s32.s32.u32.add" ON_THREE, 10},
    {WITH(0xffff0001, 0x00018000) "vmax2.s32.s32.u32.sat" ON_THREE, 0x00017fff},
    {WITH(0xff000180, 0x0000027f) "vset4.s32.u32.lt" ON_THREE, 0x01000101},
    {WITH(0xffff0001, 0xffff0001) "vset2.u32.s32.ge.add" ON_THREE, 12},
    {WITH(-1, -1) "vset.s32.u32.ne" ON_TWO, 1},
    {WITH(-1, -1) "vadd.u32.u32.u32.sat" ON_TWO, 0xffffffff},
    {WITH(-1, -1) "vsub.s32.s32.u32.sat.add" ON_THREE, 0x8000000a},
    {WITH(-1, 1) "vabsdiff.u32.s32.s32" ON_TWO, 2},
    {WITH(-8, 33) "vshr.s32.s32.u32.wrap" ON_TWO, 0xfffffffc},
    {WITH(-8, 256) "vshr.u32.u32.u32.clamp.add" ON_THREE, 10},
    {WITH(3, 33) "vshl.u32.u32.u32.wrap.add" ON_THREE, 16},
    {WITH(3, 33) "vshl.u32.u32.u32.clamp" ON_TWO, 0},
};

#define INFINITE "0f7F800000"
#define NEGATIVE_NAN "0fFFC00000"
#define AS_BYTE(conversion) "{ .reg .b8 byte; " conversion " cvt.u16.u8 %h0, byte; }"

static const example narrow_floats[] = {
    {"cvt.rn.satfinite.e4m3x2.f32 %h0, 1.0, -2.0;", 0x38c0},
    {"cvt.rn.satfinite.e4m3x2.f32 %h0, 1.0625, 1.1875;", 0x383a},
    {"cvt.rn.satfinite.e4m3x2.f32 %h0, -480.0, " INFINITE ";", 0xfe7e},
    {"cvt.rn.satfinite.e4m3x2.f32 %h0, " NEGATIVE_NAN ", 0f80000000;", 0x7f80},
    {"cvt.rn.satfinite.e4m3x2.f32 %h0, 0f3A800000, 0f3A800001;", 0x0001},
    {"cvt.rn.satfinite.relu.e4m3x2.f32 %h0, -1.0, " NEGATIVE_NAN ";", 0x007f},
    {"cvt.rn.satfinite.e5m2x2.f32 %h0, 61440.0, " NEGATIVE_NAN ";", 0x7b7f},
    {"mov.b32 %r1, 0xfc003c80; cvt.rn.satfinite.e5m2x2.f16x2 %h0, %r1;", 0xfb3c},
    {"mov.b16 %h1, 0x7e81; cvt.rn.f16x2.e4m3x2 %r0, %h1;", 0x5f009800},
    {"mov.b16 %h1, 0xffb8; cvt.rn.relu.f16x2.e4m3x2 %r0, %h1;", 0x7fff0000},
    {"mov.b16 %h1, 0xfc01; cvt.rn.f16x2.e5m2x2 %r0, %h1;", 0xfc000100},
    {"cvt.rn.satfinite.e2m3x2.f32 %h0, -100.0, " NEGATIVE_NAN ";", 0x3f1f},
    {"cvt.rn.satfinite.e3m2x2.f32 %h0, 1.0, 0.0625;", 0x0c01},
    {"mov.b16 %h1, 0x3f01; cvt.rn.f16x2.e2m3x2 %r0, %h1;", 0xc7803000},
    {"mov.b16 %h1, 0x1f2c; cvt.rn.f16x2.e3m2x2 %r0, %h1;", 0x4f00bc00},
    {AS_BYTE("cvt.rn.satfinite.e2m1x2.f32 byte, -5.0, 0.75;"), 0xe2},
    {AS_BYTE("cvt.rn.satfinite.e2m1x2.f32 byte, " NEGATIVE_NAN ", 0.25;"), 0x70},
    {"{ .reg .b8 byte; cvt.u8.u32 byte, 0xf1; cvt.rn.f16x2.e2m1x2 %r0, byte; }", 0xc6003800},
    {"mov.b32 %r1, 0x3f80c400; cvt.rn.satfinite.e4m3x2.bf16x2 %h0, %r1;", 0x38fe},
    {"mov.b32 %r1, 0x3c002c00; cvt.rn.satfinite.e3m2x2.f16x2 %h0, %r1;", 0x0c01},
    {"mov.b16 %h1, 0x7e81; cvt.rn.bf16x2.e4m3x2 %r0, %h1;", 0x43e0bb00},
    {"cvt.rz.ue8m0x2.f32 %h0, 1.5, 0.0;", 0x7f00},
    {"cvt.rp.ue8m0x2.f32 %h0, 1.5, 2.0;", 0x8080},
    {"cvt.rp.satfinite.ue8m0x2.f32 %h0, " INFINITE ", " NEGATIVE_NAN ";", 0xfeff},
    {"mov.b32 %r1, 0x7f7f3f81; cvt.rp.satfinite.ue8m0x2.bf16x2 %h0, %r1;", 0xfe80},
    {"mov.b16 %h1, 0xff00; cvt.rn.bf16x2.ue8m0x2 %r0, %h1;", 0x7fff0040},
    {"cvt.rna.tf32.f32 %r0, 0f3F801000;", 0x3f802000},
    {"cvt.rn.tf32.f32 %r0, 0f3F801000;", 0x3f800000},
    {"cvt.rna.tf32.f32 %r0, 0f7F7FFFFF;", 0x7f800000},
    {"cvt.rna.satfinite.tf32.f32 %r0, 0fFF800000;", 0xff7fe000},
    {"cvt.rn.satfinite.f16.f32 %h0, 65520.0;", 0x7bff},
    {"cvt.rn.satfinite.bf16x2.f32 %r0, 0fFF800000, " NEGATIVE_NAN ";", 0xff7f7fff},
};

#define HOLDING(bits) "st.u64 [%y], " #bits ";"
#define THEN_LOAD "ld.u64 %d0, [%y];"
#define WIDE(operation)                                                                            \
    "{ .reg .b128 a, b; mov.b128 a, {%d1, %d2}; mov.b128 b, {%d3, %d3};" operation "}"

static const example atomics[] = {
    {HOLDING(0x12340001) "mov.b16 %h1, 1; red.add.noftz.f16 [%y], %h1;" THEN_LOAD, 0x12340002},
    {HOLDING(0x3c010000) "mov.b16 %h1, 0x1000; atom.add.noftz.f16 %h0, [%y+2], %h1;", 0x3c01},
    {HOLDING(0x3c017bff) "mov.b32 %r1, 0x10004c00; red.add.noftz.f16x2 [%y], %r1;" THEN_LOAD,
     0x3c027c00},
    {HOLDING(0x3f800001) "mov.b32 %r1, 0x3b800001; red.add.noftz.bf16x2 [%y], %r1;" THEN_LOAD,
     0x3f800002},
    {HOLDING(0x80007e00) "mov.b16 %h1, 0xbc00; mov.b16 %h2, 0; red.global.max.noftz.v2.f16 [%y], "
                         "{%h1, %h2};" THEN_LOAD,
     0xbc00},
    {HOLDING(0x3f803f8000004000) "mov.b32 %r1, 0x80003f80; mov.b32 %r2, 0x7fc0bf80;"
                                 "red.global.min.noftz.v2.bf16x2 [%y], {%r1, %r2};" THEN_LOAD,
     0x3f80bf8080003f80},
    {HOLDING(0x3f80000000000001) "mov.b32 %r1, 1; mov.f32 %r2, 2.0; red.global.add.v2.f32 [%y], "
                                 "{%r1, %r2};" THEN_LOAD,
     0x4040000000000000},
    {"st.shared.u32 [%s], 1; red.shared.add.f32 [%s], 0f00000001; ld.shared.u32 %r0, [%s];", 2},
    {"st.u32 [%y+12], 7; mov.f32 %r1, 1.0; atom.global.add.v4.f32 {%r2, %r3, %r4, %r0}, [%y], "
     "{%r1, %r1, %r1, %r1};",
     7},
    {HOLDING(0x50005) "atom.cas.b16 %h1, [%y+2], 5, 9;" THEN_LOAD, 0x90005},
    {"mov.b64 %d1, 0; mov.b64 %d2, 1; mov.b64 %d3, 9;" WIDE("atom.cas.b128 a, [%y], a, b;")
         THEN_LOAD,
     0},
    {"mov.b64 %d1, 0; mov.b64 %d2, 0; mov.b64 %d3, 9;" WIDE("atom.cas.b128 a, [%y], a, b;")
         THEN_LOAD,
     9},
    {"st.u64 [%y+8], 4; mov.b64 %d3, 9;" WIDE("atom.exch.b128 a, [%y], b; mov.b128 {%d1, %d0}, a;"),
     4},
};

static const example floats[] = {
    {"max.xorsign.abs.f32 %r0, -3.0, 2.0;", 0xc0400000},
    {"min.xorsign.abs.f32 %r0, -3.0, -2.0;", 0x40000000},
    {"min.xorsign.abs.f32 %r0, " NEGATIVE_NAN ", 2.0;", 0xc0000000},
    {"min.NaN.xorsign.abs.f32 %r0, " NEGATIVE_NAN ", 2.0;", 0x7fffffff},
    {WITH(0xc2003c00, 0x4000c000) "max.xorsign.abs.f16x2" ON_TWO, 0xc200c000},
    {"max.f32 %r0, 1.0, " NEGATIVE_NAN ", 2.0;", 0x40000000},
    {"min.NaN.f32 %r0, 1.0, 2.0, " NEGATIVE_NAN ";", 0x7fffffff},
    {"max.abs.f32 %r0, 1.0, 2.0, -3.0;", 0x40400000},
    {"mov.b64 %d1, 0x3f80000000000001; add.f32x2 %d0, %d1, %d1;", 0x4000000000000002},
    {"mov.b64 %d1, 0x3f80000100000001; fma.rp.ftz.f32x2 %d0, %d1, %d1, %d1;", 0x4000000200000000},
    {"mov.b16 %h1, 0x3c01; fma.rn.f32.f16 %r0, %h1, %h1, -1.0;", 0x3b001000},
    {"mov.b16 %h1, 0x3f80; sub.rz.f32.bf16 %r0, %h1, 0f00800000;", 0x3f7fffff},
};

static const example addresses[] = {
    {HOLDS("isspacep.global %p1, %y;"), 1},
    {HOLDS("isspacep.shared %p1, %y;"), 0},
    {HOLDS("cvta.shared.u64 %d1, tile; isspacep.shared %p1, %d1;"), 1},
    {HOLDS(".local .b32 own; cvta.local.u64 %d1, own; isspacep.global %p1, %d1;"), 0},
    {"getctarank.shared::cluster.u32 %r0, %s;", 0},
    {"mov.b32 %r0, 1; T: .branchtargets A, B; brx.idx %r0, T; A: mov.b32 %r0, 7; B: add.u32 %r0, "
     "%r0, 2;",
     3},
    {"st.u32 [%y], 3; applypriority.global.L2::evict_normal [%y], 128;"
     "createpolicy.range.L2::evict_last.b64 %d1, [%y], 16, 32; ld.u32 %r0, [%y];",
     3},
};

static const struct {
    const example *examples;
    int count;
} tables[] = {{carries, COUNT_OF(carries)},    {small_integers, COUNT_OF(small_integers)},
              {packed, COUNT_OF(packed)},      {narrow_floats, COUNT_OF(narrow_floats)},
              {atomics, COUNT_OF(atomics)},    {floats, COUNT_OF(floats)},
              {addresses, COUNT_OF(addresses)}};

START_TEST(gives_the_defined_bits)
{
    check_examples(100, tables[_i].examples, tables[_i].count);
}

int main(void)
{
    Suite *suite = suite_create("intrinsics");

    tcase_add_loop_test(add_case(suite, "examples"), gives_the_defined_bits, 0, COUNT_OF(tables));
    return run_suite(suite);
}
