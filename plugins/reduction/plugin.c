/* The reductions' schemas, and the checks of a call. */
#include "schema.h"

#include <inttypes.h>

#define X_SPEC                                                                                     \
    {                                                                                              \
        "x", "The input", PTXRT_FLOAT_DTYPES, PTXRT_OPERAND_IN | PTXRT_OPERAND_KERNEL_DTYPE, 0     \
    }

static const ptxrt_operand_spec value_operands[OPERANDS] = {
    [X] = X_SPEC,
    [Y] = {"y", "The result, with the shape of x less the reduced axes", PTXRT_FLOAT_DTYPES,
           PTXRT_OPERAND_OUT, 0},
};

static const ptxrt_operand_spec index_operands[OPERANDS] = {
    [X] = X_SPEC,
    [Y] = {"y", "The index, row-major over the reduced axes", PTXRT_DTYPE_BIT(PTXRT_I64),
           PTXRT_OPERAND_OUT, 0},
};

static const ptxrt_attribute_spec attributes[ATTRIBUTES] = {
    [AXIS] = {"axis", "The axes to reduce, negative from the end; all when omitted",
              .type = PTXRT_ATTRIBUTE_INT_LIST, .presence = PTXRT_OMITTABLE},
    [KEEPDIMS] = {"keepdims", "Keep the reduced axes, with size 1", .type = PTXRT_ATTRIBUTE_BOOL},
    [BLOCK_SIZE] = {"block_size",
                    "Threads a block: 0 for automatic, or a power of two from 32 to 1024",
                    .type = PTXRT_ATTRIBUTE_INT},
    [TILING] = {"tiling",
                "For tuning: threads along the axis in each block, loads a thread, parts an "
                "output, blocks a cluster",
                .type = PTXRT_ATTRIBUTE_INT_LIST, .presence = PTXRT_OMITTABLE},
    [OUT_DTYPE] = PTX_OUT_DTYPE_SPEC,
    [CORRECTION] = {"correction", "Divide by n - correction; 1 gives the sample variance",
                    .type = PTXRT_ATTRIBUTE_DOUBLE},
};

static const char *const examples[] = {"x=f32:4x1000 axis=1", "x=bf16:40000",
                                       "x=f16:300x37 axis=0 keepdims=true", "x=f64:5x6x7 axis=0,2",
                                       NULL};

#define KERNEL(name, summary, operands, attribute_count)                                           \
    {                                                                                              \
        name, summary, PTXRT_ARRAY(operands), attributes, attribute_count, sizeof attributes[0],   \
            examples, 0, 0                                                                         \
    }
#define VALUE_KERNEL(name, summary) KERNEL(name, summary, value_operands, CORRECTION)
#define INDEX_KERNEL(name, summary) KERNEL(name, summary, index_operands, OUT_DTYPE)

static const ptxrt_kernel_spec kernels[OP_COUNT] = {
    [OP_SUM] = VALUE_KERNEL("reduce_sum", "The sum over some axes"),
    [OP_MAX] = VALUE_KERNEL("reduce_max", "The largest element over some axes, or NaN if any is"),
    [OP_MIN] = VALUE_KERNEL("reduce_min", "The least element over some axes, or NaN if any is"),
    [OP_PROD] = VALUE_KERNEL("reduce_prod", "The product over some axes"),
    [OP_MEAN] = VALUE_KERNEL("reduce_mean", "The mean over some axes"),
    [OP_L1NORM] = VALUE_KERNEL("reduce_l1norm", "The sum of absolute values over some axes"),
    [OP_L2NORM] = VALUE_KERNEL("reduce_l2norm", "The Euclidean norm over some axes"),
    [OP_LOGSUMEXP] = VALUE_KERNEL("reduce_logsumexp", "log(sum(exp(x))) over some axes"),
    [OP_VAR] = KERNEL("reduce_var", "The variance over some axes", value_operands, ATTRIBUTES),
    [OP_ARGMAX] = INDEX_KERNEL("reduce_argmax", "The index of the first largest element or NaN"),
    [OP_ARGMIN] = INDEX_KERNEL("reduce_argmin", "The index of the first least element or NaN"),
};

static const ptxrt_description *describe(void)
{
    static const ptxrt_description description = {sizeof description, 0, "reduction",
                                                  PACKAGE_VERSION, PTXRT_ARRAY(kernels)};

    return &description;
}

static ptxrt_status check_axes(const ptxrt_call *call, ptxrt_host *host)
{
    const ptxrt_attribute *axes = ptxrt_call_attribute(call, AXIS);
    uint32_t seen = 0, axis = 0;

    for (uint32_t i = 0; i < axes->count; i++) {
        ptxrt_status status =
            ptx_resolve_axis(host, axes->items[i], ptxrt_call_operand(call, X)->rank, &axis);
        if (status != PTXRT_OK)
            return status;
        if (seen & 1u << axis)
            return ptx_refuse(host, PTXRT_INVALID, "axis names axis %u twice", axis);
        seen |= 1u << axis;
    }
    return PTXRT_OK;
}

static ptxrt_status check_settings(const ptxrt_call *call, ptxrt_host *host)
{
    static const ptx_tiling_item items[TILING_ITEMS] = {
        [TILING_THREADS] = {"threads", 1, 1024, true},
        [TILING_LOADS] = {"loads", 1, MOST_LOADS, true},
        [TILING_PARTS] = {"parts", 1, 1 << 20, false},
        [TILING_BLOCKS] = {"blocks", 1, 8, true}};
    int64_t block_size = ptxrt_call_attribute(call, BLOCK_SIZE)->integer;

    if (block_size && !(ptx_is_power_of_two(block_size) && block_size >= 32 && block_size <= 1024))
        return ptx_refuse(host, PTXRT_INVALID,
                          "block_size is %" PRId64
                          ", but must be 0 or a power of two from 32 to 1024",
                          block_size);
    if (call->kernel == OP_VAR && !isfinite(ptxrt_call_attribute(call, CORRECTION)->real))
        return ptx_refuse(host, PTXRT_INVALID, "correction must be finite");
    return ptx_check_tiling(host, ptxrt_call_attribute(call, TILING), items, TILING_ITEMS);
}

static ptxrt_status validate(const ptxrt_call *call, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, X);
    const reduction_op *op = &reduction_ops[call->kernel];
    ptxrt_status status = check_axes(call, host);

    if (status == PTXRT_OK)
        status = check_settings(call, host);
    if (status != PTXRT_OK)
        return status;

    uint32_t axes = reduced_axes(call), rank = 0;
    int64_t shape[PTXRT_MAX_RANK];
    for (uint32_t i = 0; i < x->rank; i++) {
        bool goes = axes >> i & 1;
        if (goes && op->gives_index && x->shape[i] == 0)
            return ptx_refuse(host, PTXRT_INVALID,
                              "axis %u of x is empty, so it has no index to give", i);
        if (!goes || ptxrt_call_attribute(call, KEEPDIMS)->integer)
            shape[rank++] = goes ? 1 : x->shape[i];
    }
    uint32_t dtype =
        op->gives_index ? PTXRT_I64 : ptx_out_dtype(ptxrt_call_attribute(call, OUT_DTYPE), x);
    return host->set_output(host, Y, dtype, rank, shape);
}

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, describe, validate,
                                              reduction_emit, reduction_launch_config};
