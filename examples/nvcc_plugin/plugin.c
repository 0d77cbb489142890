/* A plugin that wraps PTX from nvcc, and takes over one shape of softmax: contiguous f32 rows of
 * 128 columns. Every other call goes on to the next provider, the built-in one. It needs no SDK.
 */
#include "softmax128.h"

#include <ptxrt/plugin.h>
#include <stdlib.h>
#include <string.h>

__asm__(".pushsection .rodata\n"
        "nvcc_ptx: .incbin \"softmax128.ptx\"\n"
        ".byte 0\n"
        ".popsection");
extern __attribute__((visibility("hidden"))) const char nvcc_ptx[];

enum { LEAST_SM = 75 }; /* the Makefile's -arch */
enum { VECTOR_BYTES = 16 };
enum { X, Y };

/* The host passes on a call with another dtype, or with an argument that is not named here. */
static const ptxrt_operand_spec operands[] = {
    [X] = {"x", "The scores, in rows of 128", PTXRT_DTYPE_BIT(PTXRT_F32),
           PTXRT_OPERAND_IN | PTXRT_OPERAND_KERNEL_DTYPE, 0},
    [Y] = {"y", "The result, of x's shape", PTXRT_DTYPE_BIT(PTXRT_F32), PTXRT_OPERAND_OUT, 1U << X},
};

static const char *const examples[] = {"x=f32:7x128", NULL};

static const ptxrt_kernel_spec kernels[] = {
    {"softmax", "Softmax of f32 rows of 128 columns", PTXRT_ARRAY(operands),
     .attribute_size = sizeof(ptxrt_attribute_spec), .examples = examples, .least_sm = LEAST_SM},
};

static const ptxrt_description *describe(void)
{
    static const ptxrt_description description = {sizeof description, 0, "softmax128", "1.0",
                                                  PTXRT_ARRAY(kernels)};
    return &description;
}

/* Never PTXRT_INVALID, which would end a call that another provider can run. */
static ptxrt_status pass_on(ptxrt_host *host, const char *reason)
{
    host->set_reason(host, reason);
    return PTXRT_UNSUPPORTED;
}

static ptxrt_status validate(const ptxrt_call *call, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, X);

    if (x->rank == 0 || x->shape[x->rank - 1] != COLUMNS)
        return pass_on(host, "x must have rows of 128 columns");
    return host->set_output(host, Y, x->dtype, x->rank, x->shape);
}

/* 90 for ".version 9.0": nvcc writes its toolkit's version, which an older driver cannot read. */
static long nvcc_ptx_version(void)
{
    char *dot;
    long major = strtol(strstr(nvcc_ptx, "\n.version") + strlen("\n.version"), &dot, 10);

    return 10 * major + strtol(dot + 1, NULL, 10);
}

static ptxrt_status launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                  const ptxrt_limits *limits, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, X), *y = ptxrt_call_operand(call, Y);
    softmax128_arguments arguments = {x->address, y->address, (uint64_t)x->count / COLUMNS};
    uint64_t blocks = (arguments.rows + ROWS_PER_BLOCK - 1) / ROWS_PER_BLOCK;

    (void)limits;
    if (nvcc_ptx_version() > target->driver_ptx_version)
        return pass_on(host, "the driver is older than the nvcc that wrote this kernel");
    if (!x->contiguous || !y->contiguous || (x->address | y->address) % VECTOR_BYTES != 0)
        return pass_on(host, "x and y must be contiguous, and aligned to 16 bytes");
    if (blocks > INT32_MAX)
        return pass_on(host, "x has more rows than one grid holds");
    if (blocks == 0)
        return PTXRT_OK;

    ptxrt_launch launch = {
        .size = sizeof launch,
        .key = "1", /* there is only one variant */
        .key_bytes = 1,
        .label = "softmax f32 128 columns, by nvcc",
        .entry = "softmax128",
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = {(uint32_t)blocks},
        .block = {THREADS},
    };
    return host->add_launch(host, &launch);
}

static ptxrt_status emit_ptx(const void *key, uint32_t key_bytes, const ptxrt_target *target,
                             ptxrt_host *host)
{
    (void)key, (void)key_bytes, (void)target;
    return host->write_ptx(host, nvcc_ptx, strlen(nvcc_ptx));
}

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, describe, validate, emit_ptx,
                                              launch_config};
