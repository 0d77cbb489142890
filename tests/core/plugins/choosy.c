/* A "scale" as the toy's, y = factor * x + variant, for f32 rows at any stride. Its candidates are
 * told apart by their block sizes. */
#include "choosy.h"

#include <ptxrt/plugin.h>
#include <stdio.h>

enum { X, Y };
enum { FACTOR, VARIANT, FAULTY };

typedef struct choosy_key {
    uint32_t threads, variant, is_aligned, skips_first;
} choosy_key;

typedef struct choosy_arguments {
    uint64_t from, to;
    int64_t step;
    uint32_t count;
    float factor;
} choosy_arguments;

static const ptxrt_operand_spec operands[] = {
    {"x", "The input.", PTXRT_DTYPE_BIT(PTXRT_F32), PTXRT_OPERAND_IN, 0},
    {"y", "The output.", PTXRT_DTYPE_BIT(PTXRT_F32), PTXRT_OPERAND_OUT, 1U << X},
};

static const char *const faults[] = {"none", "wrong sum", "unwritten", NULL};
enum { NO_FAULT, WRONG_SUM, UNWRITTEN };

static const ptxrt_attribute_spec attributes[] = {
    {"factor", "Multiplies x.", PTXRT_ATTRIBUTE_DOUBLE, PTXRT_DEFAULTED, NULL, 0, 1},
    {"variant", "Is compiled in.", PTXRT_ATTRIBUTE_INT, PTXRT_DEFAULTED, NULL, 0, 0},
    {"faulty", "Spoils the last candidate.", PTXRT_ATTRIBUTE_ENUM, PTXRT_DEFAULTED, faults, 0, 0},
};

static const ptxrt_description *describe(void)
{
    static const ptxrt_kernel_spec kernels[] = {
        {"scale", "Scales x.", PTXRT_ARRAY(operands), PTXRT_ARRAY(attributes), NULL, 0, 0},
    };
    static const ptxrt_description description = {sizeof description, 0, "choosy", "1",
                                                  PTXRT_ARRAY(kernels)};
    return &description;
}

static ptxrt_status refuse(ptxrt_host *host, const char *reason)
{
    host->set_reason(host, reason);
    return PTXRT_UNSUPPORTED;
}

static ptxrt_status validate(const ptxrt_call *call, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, X), *y = ptxrt_call_operand(call, Y);

    if (x->rank != 1 || (y->state == PTXRT_GIVEN && !y->contiguous))
        return refuse(host, "x must be a vector, and y contiguous");
    return host->set_output(host, Y, x->dtype, x->rank, x->shape);
}

static ptxrt_status launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                  const ptxrt_limits *limits, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, X), *y = ptxrt_call_operand(call, Y);
    uint32_t candidate = ptxrt_host_candidate(host, CHOOSY_LAST), count = (uint32_t)x->count;
    int64_t fault = candidate == CHOOSY_LAST ? ptxrt_call_attribute(call, FAULTY)->integer : 0;
    choosy_key key = {
        .threads = choosy_threads[candidate],
        .variant = (uint32_t)ptxrt_call_attribute(call, VARIANT)->integer + (fault == WRONG_SUM),
        .is_aligned = x->contiguous && x->address % 16 == 0,
        .skips_first = fault == UNWRITTEN,
    };
    choosy_arguments arguments = {x->address, y->address, 4 * x->strides[0], count,
                                  (float)ptxrt_call_attribute(call, FACTOR)->real};
    char label[32];
    const ptxrt_launch launch = {
        .size = sizeof launch,
        .key = &key,
        .key_bytes = sizeof key,
        .label = label,
        .entry = "scale",
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = {(count + key.threads - 1) / key.threads},
        .block = {key.threads},
    };

    (void)target, (void)limits;
    if (candidate == CHOOSY_EIGHTS && count % 8)
        return refuse(host, "it takes eight elements at a time");
    if (candidate == CHOOSY_SCRATCH)
        host->set_scratch_bytes(host, CHOOSY_SCRATCH_BYTES);
    snprintf(label, sizeof label, "%u threads", key.threads);
    return count ? host->add_launch(host, &launch) : PTXRT_OK;
}

static ptxrt_status emit_ptx(const void *key, uint32_t key_bytes, const ptxrt_target *target,
                             ptxrt_host *host)
{
    const choosy_key *choice = key;
    char text[2048];
    int length =
        snprintf(text, sizeof text,
                 ".version %u.%u\n.target sm_%u\n.address_size 64\n// aligned: %u\n"
                 ".visible .entry scale(.param .u64 from, .param .u64 to, .param .s64 step,\n"
                 "                      .param .u32 count, .param .f32 factor)\n"
                 "{\n"
                 "    .reg .pred %%idle;\n"
                 "    .reg .b32 %%index, %%thread, %%count;\n"
                 "    .reg .f32 %%value, %%factor, %%addend;\n"
                 "    .reg .b64 %%i, %%step, %%from, %%to;\n"
                 "    mov.u32 %%index, %%ctaid.x;\n"
                 "    mov.u32 %%thread, %%tid.x;\n"
                 "    mad.lo.u32 %%index, %%index, %u, %%thread;\n"
                 "    add.u32 %%index, %%index, %u;\n"
                 "    ld.param.u32 %%count, [count];\n"
                 "    setp.ge.u32 %%idle, %%index, %%count;\n"
                 "    @%%idle ret;\n"
                 "    cvt.u64.u32 %%i, %%index;\n"
                 "    ld.param.u64 %%from, [from];\n"
                 "    ld.param.u64 %%to, [to];\n"
                 "    ld.param.s64 %%step, [step];\n"
                 "    ld.param.f32 %%factor, [factor];\n"
                 "    mad.lo.s64 %%from, %%i, %%step, %%from;\n"
                 "    mad.lo.s64 %%to, %%i, 4, %%to;\n"
                 "    ld.global.f32 %%value, [%%from];\n"
                 "    mov.u32 %%count, %u;\n"
                 "    cvt.rn.f32.u32 %%addend, %%count;\n"
                 "    fma.rn.f32 %%value, %%value, %%factor, %%addend;\n"
                 "    st.global.f32 [%%to], %%value;\n"
                 "    ret;\n"
                 "}\n",
                 target->ptx_version / 10, target->ptx_version % 10, target->sm, choice->is_aligned,
                 choice->threads, choice->skips_first, choice->variant);

    (void)key_bytes;
    return host->write_ptx(host, text, (size_t)length);
}

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, describe, validate, emit_ptx,
                                              launch_config};
