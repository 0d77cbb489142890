/* A sound kernel, copy: y = x for contiguous f32. Each faulty plugin swaps one of its parts. */
#ifndef BAD_PLUGINS_COPY_KERNEL_H
#define BAD_PLUGINS_COPY_KERNEL_H

#include <ptxrt/plugin.h>
#include <stdio.h>

enum { COPY_X, COPY_Y };
enum { COPY_THREADS = 64 };

typedef struct copy_arguments {
    uint64_t x, y, count;
} copy_arguments;

static const ptxrt_operand_spec copy_operands[] = {
    {"x", "The input.", PTXRT_DTYPE_BIT(PTXRT_F32), PTXRT_OPERAND_IN, 0},
    {"y", "Its copy.", PTXRT_DTYPE_BIT(PTXRT_F32), PTXRT_OPERAND_OUT, 0},
};

static const char *const copy_examples[] = {"x=f32:3x50", NULL};

static const ptxrt_kernel_spec copy_kernels[] = {
    {"copy", "Copies x to y.", PTXRT_ARRAY(copy_operands), NULL, 0, sizeof(ptxrt_attribute_spec),
     copy_examples, 0, 0},
};

static inline const ptxrt_description *copy_describe(void)
{
    static const ptxrt_description description = {sizeof description, 0, "copy", "1.0",
                                                  PTXRT_ARRAY(copy_kernels)};
    return &description;
}

static inline ptxrt_status copy_validate(const ptxrt_call *call, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, COPY_X);
    const ptxrt_operand *y = ptxrt_call_operand(call, COPY_Y);

    if (!x->contiguous || (y->state == PTXRT_GIVEN && !y->contiguous) || x->count > INT32_MAX) {
        host->set_reason(host, "x and y must be contiguous, with fewer than 2^31 elements");
        return PTXRT_UNSUPPORTED;
    }
    return host->set_output(host, COPY_Y, x->dtype, x->rank, x->shape);
}

/* Lets `alter`, which may be NULL, spoil the launch. */
static inline ptxrt_status copy_launch(const ptxrt_call *call, ptxrt_host *host,
                                       void (*alter)(ptxrt_launch *, copy_arguments *))
{
    const ptxrt_operand *x = ptxrt_call_operand(call, COPY_X);
    copy_arguments arguments = {x->address, ptxrt_call_operand(call, COPY_Y)->address,
                                (uint64_t)x->count};
    ptxrt_launch launch = {
        .size = sizeof launch,
        .key = "c",
        .key_bytes = 1,
        .label = "copy",
        .entry = "copy",
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = {(uint32_t)((x->count + COPY_THREADS - 1) / COPY_THREADS)},
        .block = {COPY_THREADS},
    };

    if (alter)
        alter(&launch, &arguments);
    return x->count ? host->add_launch(host, &launch) : PTXRT_OK;
}

static inline ptxrt_status copy_launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                              const ptxrt_limits *limits, ptxrt_host *host)
{
    (void)target, (void)limits;
    return copy_launch(call, host, NULL);
}

/* Puts `middle` between the load into %value and the store. */
static inline ptxrt_status copy_write_ptx(const ptxrt_target *target, ptxrt_host *host,
                                          const char *middle)
{
    char text[2048];
    int length = snprintf(text, sizeof text,
                          ".version %u.%u\n.target sm_%u\n.address_size 64\n"
                          ".visible .entry copy(.param .u64 x, .param .u64 y, .param .u64 count)\n"
                          "{\n"
                          "    .reg .pred %%past;\n"
                          "    .reg .b32 %%block, %%thread, %%value;\n"
                          "    .reg .b64 %%i, %%count, %%from, %%to;\n"
                          "    .shared .align 4 .b32 cell;\n"
                          "    mov.u32 %%block, %%ctaid.x;\n"
                          "    mov.u32 %%thread, %%tid.x;\n"
                          "    mad.lo.u32 %%block, %%block, %d, %%thread;\n"
                          "    cvt.u64.u32 %%i, %%block;\n"
                          "    ld.param.u64 %%count, [count];\n"
                          "    setp.ge.u64 %%past, %%i, %%count;\n"
                          "    @%%past ret;\n"
                          "    ld.param.u64 %%from, [x];\n"
                          "    ld.param.u64 %%to, [y];\n"
                          "    mad.lo.u64 %%from, %%i, 4, %%from;\n"
                          "    mad.lo.u64 %%to, %%i, 4, %%to;\n"
                          "    ld.global.b32 %%value, [%%from];\n"
                          "%s"
                          "    st.global.b32 [%%to], %%value;\n"
                          "    ret;\n"
                          "}\n",
                          target->ptx_version / 10, target->ptx_version % 10, target->sm,
                          COPY_THREADS, middle);

    return host->write_ptx(host, text, (size_t)length);
}

static inline ptxrt_status copy_emit_ptx(const void *key, uint32_t key_bytes,
                                         const ptxrt_target *target, ptxrt_host *host)
{
    (void)key, (void)key_bytes;
    return copy_write_ptx(target, host, "");
}

#define COPY_FUNCTIONS copy_describe, copy_validate, copy_emit_ptx, copy_launch_config

#endif
