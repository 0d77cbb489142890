/* The reductions' schemas, checks and job. */
#include "ops.h"

#include <inttypes.h>

/* Arg reductions stop before OUT_DTYPE, and only reduce_var has CORRECTION. Each kernel's last
 * attribute is batch_invariant. */
enum { AXIS, KEEPDIMS, BLOCK_SIZE, TILING, OUT_DTYPE, CORRECTION };

#define X_SPEC                                                                                     \
    {                                                                                              \
        "x", "The input", PTXRT_FLOAT_DTYPES, PTX_TIED_IN, 0                                       \
    }

static const ptxrt_operand_spec value_operands[] = {
    [X] = X_SPEC,
    [Y] = {"y", "The result, with the shape of x less the reduced axes", PTXRT_FLOAT_DTYPES,
           PTXRT_OPERAND_OUT, 0},
};

static const ptxrt_operand_spec index_operands[] = {
    [X] = X_SPEC,
    [Y] = {"y", "The index, row-major over the reduced axes", PTX_INDEX_DTYPES, PTXRT_OPERAND_OUT,
           0},
};

/* clang-format off */
#define SHARED_SPECS \
    {"axis", "The axes to reduce, negative from the end; all when omitted", \
     .type = PTXRT_ATTRIBUTE_INT_LIST, .presence = PTXRT_OMITTABLE}, \
    {"keepdims", "Keep the reduced axes, with size 1", .type = PTXRT_ATTRIBUTE_BOOL}, \
    {"block_size", "Threads a block: 0 for automatic, or a power of two from 32 to 1024", \
     .type = PTXRT_ATTRIBUTE_INT}, \
    PTX_TILING_OF("threads along the axis in each block, loads a thread, parts an output, " \
                  "blocks a cluster")
/* clang-format on */

static const ptxrt_attribute_spec index_attributes[] = {SHARED_SPECS, PTX_BATCH_INVARIANT_SPEC};
static const ptxrt_attribute_spec value_attributes[] = {SHARED_SPECS, PTX_OUT_DTYPE_SPEC,
                                                        PTX_BATCH_INVARIANT_SPEC};
static const ptxrt_attribute_spec variance_attributes[] = {
    SHARED_SPECS,
    PTX_OUT_DTYPE_SPEC,
    {"correction", "Divide by n - correction; 1 gives the sample variance",
     .type = PTXRT_ATTRIBUTE_DOUBLE},
    PTX_BATCH_INVARIANT_SPEC};

static const char *const examples[] = {"x=f32:4x1000 axis=1", "x=bf16:40000",
                                       "x=f16:300x37 axis=0 keepdims=true", "x=f64:5x6x7 axis=0,2",
                                       NULL};

#define KERNEL(name, summary, operands, attributes)                                                \
    {                                                                                              \
        name, summary, PTXRT_ARRAY(operands), PTXRT_ARRAY(attributes), examples, 0, 0              \
    }
#define VALUE_KERNEL(name, summary) KERNEL(name, summary, value_operands, value_attributes)
#define INDEX_KERNEL(name, summary) KERNEL(name, summary, index_operands, index_attributes)

static const ptxrt_kernel_spec kernels[OP_COUNT] = {
    [OP_SUM] = VALUE_KERNEL("reduce_sum", "The sum over some axes"),
    [OP_MAX] = VALUE_KERNEL("reduce_max", "The largest element over some axes, or NaN if any is"),
    [OP_MIN] = VALUE_KERNEL("reduce_min", "The least element over some axes, or NaN if any is"),
    [OP_PROD] = VALUE_KERNEL("reduce_prod", "The product over some axes"),
    [OP_MEAN] = VALUE_KERNEL("reduce_mean", "The mean over some axes"),
    [OP_L1NORM] = VALUE_KERNEL("reduce_l1norm", "The sum of absolute values over some axes"),
    [OP_L2NORM] = VALUE_KERNEL("reduce_l2norm", "The Euclidean norm over some axes"),
    [OP_LOGSUMEXP] = VALUE_KERNEL("reduce_logsumexp", "log(sum(exp(x))) over some axes"),
    [OP_VAR] =
        KERNEL("reduce_var", "The variance over some axes", value_operands, variance_attributes),
    [OP_ARGMAX] = INDEX_KERNEL("reduce_argmax", "The index of the first largest element or NaN"),
    [OP_ARGMIN] = INDEX_KERNEL("reduce_argmin", "The index of the first least element or NaN"),
    [OP_LINFNORM] = VALUE_KERNEL("reduce_linfnorm",
                                 "The largest absolute value over some axes, or NaN if any is"),
};

static bool gives_index(const ptxrt_call *call)
{
    return kernels[call->kernel].operands == index_operands;
}

static bool is_invariant(const ptxrt_call *call)
{
    return ptxrt_call_attribute(call, kernels[call->kernel].attribute_count - 1)->integer;
}

/* Sets bit i if axis i goes. */
static ptxrt_status find_axes(const ptxrt_call *call, ptxrt_host *host, uint32_t *axes)
{
    const ptxrt_attribute *listed = ptxrt_call_attribute(call, AXIS);
    uint32_t rank = ptxrt_call_operand(call, X)->rank, all = (1U << rank) - 1, axis = 0;

    *axes = listed->present ? 0 : all;
    for (uint32_t i = 0; i < listed->count; i++) {
        PTX_TRY(ptx_resolve_axis(host, listed->items[i], rank, &axis));
        if (*axes & 1U << axis)
            return ptx_refuse(host, PTXRT_INVALID, "axis names axis %u twice", axis);
        *axes |= 1U << axis;
    }
    *axes &= all;
    if (is_invariant(call) && *axes != 1U << rank >> 1)
        return ptx_refuse(host, PTXRT_UNSUPPORTED, "batch_invariant reduces only the last axis");
    return PTXRT_OK;
}

static ptxrt_status check_settings(const ptxrt_call *call, ptxrt_host *host)
{
    static const ptx_tiling_item items[] = {{"threads", 1, 1024, true},
                                            {"loads", 1, 8, true},
                                            {"parts", 1, 1 << 20, false},
                                            {"blocks", 1, 8, true}};
    int64_t threads = ptxrt_call_attribute(call, BLOCK_SIZE)->integer;

    if (call->kernel == OP_VAR && !isfinite(ptxrt_call_attribute(call, CORRECTION)->real))
        return ptx_refuse(host, PTXRT_INVALID, "correction must be finite");
    if (threads && !(ptx_is_power_of_two(threads) && threads >= 32 && threads <= 1024))
        return ptx_refuse(
            host, PTXRT_INVALID,
            "block_size is %" PRId64 ", but must be 0 or a power of two from 32 to 1024", threads);
    return ptx_check_tiling(host, ptxrt_call_attribute(call, TILING), items,
                            sizeof items / sizeof *items);
}

static ptx_tiling forced_tiling(const ptxrt_call *call)
{
    const ptxrt_attribute *tiling = ptxrt_call_attribute(call, TILING);

    return (ptx_tiling){.threads = (uint32_t)ptxrt_call_attribute(call, BLOCK_SIZE)->integer,
                        .row_threads = ptx_tiling_or(tiling, 0, 0),
                        .loads = ptx_tiling_or(tiling, 1, 0),
                        .parts = ptx_tiling_or(tiling, 2, 0),
                        .blocks = ptx_tiling_or(tiling, 3, 0)};
}

static ptxrt_status validate(const ptxrt_call *call, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, X), *y = ptxrt_call_operand(call, Y);
    uint32_t axes = 0, rank = 0;
    int64_t shape[PTXRT_MAX_RANK];

    PTX_TRY(find_axes(call, host, &axes));
    PTX_TRY(check_settings(call, host));
    for (uint32_t i = 0; i < x->rank; i++) {
        bool goes = axes >> i & 1;
        if (goes && gives_index(call) && x->shape[i] == 0)
            return ptx_refuse(host, PTXRT_INVALID,
                              "axis %u of x is empty, so it has no index to give", i);
        if (!goes || ptxrt_call_attribute(call, KEEPDIMS)->integer)
            shape[rank++] = goes ? 1 : x->shape[i];
    }
    if (!gives_index(call))
        return host->set_output(host, Y, ptx_out_dtype(ptxrt_call_attribute(call, OUT_DTYPE), x),
                                rank, shape);
    bool is_narrow = y->state == PTXRT_GIVEN && y->dtype == PTXRT_I32;
    if (is_narrow && y->count && x->count / y->count - 1 > INT32_MAX)
        return ptx_refuse(host, PTXRT_INVALID, "y is i32, but the indices reach %" PRId64,
                          x->count / y->count - 1);
    return host->set_output(host, Y, is_narrow ? PTXRT_I32 : PTXRT_I64, rank, shape);
}

static ptxrt_status launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                  const ptxrt_limits *limits, ptxrt_host *host)
{
    ptx_job job = ptx_job_of(call, kernels);

    if (job.operands[Y]->count == 0)
        return PTXRT_OK;
    PTX_TRY(find_axes(call, host, &job.axes));
    int64_t count = job.operands[X]->count / job.operands[Y]->count;
    double correction =
        call->kernel == OP_VAR && count ? ptxrt_call_attribute(call, CORRECTION)->real : 0;
    reduction_arguments arguments = {ptx_real_of(fmax((double)count - correction, 0))};
    ptxrt_operand y = ptx_unsqueeze(job.operands[Y],
                                    ptxrt_call_attribute(call, KEEPDIMS)->integer ? 0 : job.axes);

    job.operands[Y] = &y;
    job.is_invariant = is_invariant(call);
    job.forced = forced_tiling(call);
    job.arguments = &arguments;
    job.argument_bytes = sizeof arguments;
    return ptx_job_launch(&job, target, limits, host);
}

PTX_JOB_PLUGIN("reduction", PACKAGE_VERSION, kernels, reduce);
