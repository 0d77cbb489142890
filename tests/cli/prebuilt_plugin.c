/* A prebuilt kernel with a parameter of each kind and width. PREBUILT_FAULT spoils its table. */
#include <ptxrt/sdk/prebuilt.h>

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* y = x * weight * scale + shift, negated on request; each item of `sizes` is rows + elements. */
#define ENTRY(name, shift_type)                                                                    \
    ".visible .entry " name "(.param .u64 x, .param .u8 negate, .param .u64 weight,\n"             \
    "  .param ." shift_type " shift, .param .f64 scale, .param .u32 rows, .param .u32 columns,\n"  \
    "  .param .u64 count, .param .u64 y, .param .u64 sizes, .param .u64 hidden)\n"                 \
    ".reqntid 32 {\n"                                                                              \
    ".reg .pred p; .reg .u32 row, column, n, i; .reg .u64 at, rows64; .reg .f32 v, w;\n"           \
    ".reg .f64 wide; mov.u32 row, %ctaid.x; mov.u32 n, %ctaid.y; mov.u32 i, %tid.x;\n"             \
    "mad.lo.u32 column, n, 32, i; ld.param.u32 n, [columns];\n"                                    \
    "ld.param.u64 at, [hidden]; setp.ne.u64 p, at, 0; @p trap;\n"                                  \
    "setp.ge.u32 p, column, n; @p ret; mad.lo.u32 i, row, n, column;\n"                            \
    "ld.param.u64 at, [x]; mad.wide.u32 at, i, 4, at; ld.global.f32 v, [at];\n"                    \
    "ld.param.u64 at, [weight]; setp.ne.u64 p, at, 0; mad.wide.u32 at, column, 4, at;\n"           \
    "@p ld.global.f32 w, [at]; @p mul.rn.f32 v, v, w;\n"                                           \
    "ld.param.f64 wide, [scale]; cvt.rn.f32.f64 w, wide; mul.rn.f32 v, v, w;\n"                    \
    "ld.param.b32 n, [shift]; cvt.rn.f32.s32 w, n; add.rn.f32 v, v, w;\n"                          \
    "ld.param.u8 n, [negate]; setp.ne.u32 p, n, 0; @p neg.f32 v, v;\n"                             \
    "ld.param.u64 at, [y]; mad.wide.u32 at, i, 4, at; st.global.f32 [at], v;\n"                    \
    "ld.param.u64 at, [sizes]; setp.ne.u64 p, at, 0; setp.eq.and.u32 p, column, 0, p; @!p ret;\n"  \
    "ld.param.u32 n, [rows]; ld.param.u64 rows64, [count]; mad.wide.u32 rows64, n, 1, rows64;\n"   \
    "mad.wide.u32 at, row, 8, at; st.global.u64 [at], rows64; ret; }\n"
#define MODULE(version, target)                                                                    \
    ".version " version "\n.target " target "\n.address_size 64\n" ENTRY("affine_short", "u32")    \
        ENTRY("affine", "u32")
#define F32 PTXRT_DTYPE_BIT(PTXRT_F32)

enum { X, WEIGHT, Y, SIZES };
enum { NEGATE, SHIFT, SCALE };

static const ptxrt_operand_spec operands[] = {
    [X] = {"x", "The input", F32, PTXRT_OPERAND_IN, 0},
    [WEIGHT] = {"weight", "A factor", PTXRT_FLOAT_DTYPES, PTXRT_OPERAND_IN | PTXRT_OPERAND_OPTIONAL,
                0},
    [Y] = {"y", "The result", F32, PTXRT_OPERAND_OUT, 1U << X},
    [SIZES] = {"sizes", "Rows plus elements", PTXRT_DTYPE_BIT(PTXRT_I64),
               PTXRT_OPERAND_OUT | PTXRT_OPERAND_OPTIONAL, 0},
};
static const ptxrt_attribute_spec attributes[] = {
    [NEGATE] = {"negate", "Negates y", .type = PTXRT_ATTRIBUTE_BOOL},
    [SHIFT] = {"shift", "A term", .type = PTXRT_ATTRIBUTE_INT},
    [SCALE] = {"scale", "A factor", PTXRT_ATTRIBUTE_DOUBLE, .default_real = 1},
};
static const char *const examples[] = {"x=f32:3x50", "x=f32:2x3x8", NULL};

static ptx_prebuilt whole = {
    "prebuilt",
    "2.5",
    {"affine", "Scales and shifts", PTXRT_ARRAY(operands), PTXRT_ARRAY(attributes),
     .examples = examples},
    .modules = {{MODULE("8.0", "sm_75"), "affine_short", PTXRT_F32, .alignment = 16, .multiple = 4,
                 .most_columns = 16},
                {MODULE("8.0", "sm_75"), "affine", .dtype = PTXRT_F32}},
    .parameters = {{PTX_PER_ELEMENT, X},
                   {PTX_ATTRIBUTE, NEGATE},
                   {PTX_PER_COLUMN, WEIGHT},
                   {PTX_ATTRIBUTE, SHIFT},
                   {PTX_ATTRIBUTE, SCALE},
                   {PTX_ROW_COUNT},
                   {PTX_COLUMN_COUNT},
                   {PTX_ELEMENT_COUNT},
                   {PTX_PER_ELEMENT, Y},
                   {PTX_PER_ROW, SIZES}},
    .grid = {{PTX_ROW_COUNT}, {PTX_COLUMN_COUNT, 32}},
};

static bool has_fault(const char *name)
{
    const char *chosen = getenv("PREBUILT_FAULT");

    return chosen && strcmp(chosen, name) == 0;
}

__attribute__((constructor)) static void load(void)
{
    struct ptx_module *general = &whole.modules[1];

    if (has_fault("new_ptx"))
        general->ptx = MODULE("12.7", "sm_75");
    if (has_fault("one_sm"))
        general->ptx = MODULE("8.0", "sm_90a");
    if (has_fault("float_shift"))
        general->ptx = ".version 8.0\n.target sm_75\n" ENTRY("affine", "f32");
    if (has_fault("struct"))
        general->ptx = ".version 8.0\n.target sm_75\n" ENTRY("affine", "align 8 .b8");
    if (has_fault("no_ptx"))
        general->ptx = "";
    if (has_fault("no_entry"))
        general->entry = "affin";
    if (has_fault("bad_index"))
        whole.parameters[1][1] = SCALE + 1;
    if (has_fault("narrow_address"))
        whole.parameters[5][0] = PTX_PER_ELEMENT;
    ptx_prebuilt_load(&whole);
}

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, ptx_prebuilt_describe,
                                              ptx_prebuilt_validate, ptx_prebuilt_emit,
                                              ptx_prebuilt_launch};
