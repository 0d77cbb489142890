/* SwiGLU, y = silu(x) * up, as a map. Build it with: make PLUGIN=swiglu */
#include <ptxrt/sdk.h>

enum { X, UP, Y };

static const ptxrt_operand_spec operands[] = {
    [X] = {"x", "The gate", PTXRT_FLOAT_DTYPES, PTX_TIED_IN, 0},
    [UP] = {"up", "What it gates; it broadcasts to x", PTXRT_FLOAT_DTYPES, PTX_TIED_IN, 0},
    [Y] = {"y", "The result; it may be x", PTXRT_FLOAT_DTYPES, PTXRT_OPERAND_OUT, 1U << X},
};
static const char *const examples[] = {"x=bf16:8x1000 up=bf16:8x1000", NULL};
static const ptxrt_kernel_spec kernels[] = {
    {"swiglu", "silu(x) * up", PTXRT_ARRAY(operands), .examples = examples},
};

static ptxrt_status validate(const ptxrt_call *call, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, X);

    PTX_TRY(ptx_check_broadcast(host, "up", ptxrt_call_operand(call, UP), x->rank, x->shape));
    return host->set_output(host, Y, x->dtype, x->rank, x->shape);
}

static ptxrt_status launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                  const ptxrt_limits *limits, ptxrt_host *host)
{
    ptx_job job = ptx_job_of(call, kernels);

    return ptx_job_launch(&job, target, limits, host);
}

static void swiglu(ptx_writer *w, ptx_element *e, const uint8_t *options)
{
    ptx_value x = ptx_read(e, X), up = ptx_read(e, UP);
    ptx_value sigmoid = ptx_reciprocal(ptx_add(ptx_exp(ptx_neg(x)), 1));

    (void)w, (void)options;
    ptx_write(e, Y, ptx_mul(ptx_mul(x, sigmoid), up));
}

PTX_JOB_PLUGIN("swiglu", "1.0", kernels, swiglu);
