/* The schema of bias_add, and the checks of a call. */
#include "schema.h"

#include <inttypes.h>

#define INPUT (PTXRT_OPERAND_IN | PTXRT_OPERAND_KERNEL_DTYPE)

static const ptxrt_operand_spec operands[OPERANDS] = {
    [OPERAND_X] = {"x", "The input", PTXRT_FLOAT_DTYPES, INPUT, 0},
    [OPERAND_BIAS] = {"bias", "A vector as long as the axis", PTXRT_FLOAT_DTYPES, INPUT, 0},
    [OPERAND_RESIDUAL] = {"residual", "Added after the activation; broadcasts to x",
                          PTXRT_FLOAT_DTYPES, INPUT | PTXRT_OPERAND_OPTIONAL, 0},
    [OPERAND_Y] = {"y", "The result, shaped as x; it may be x or residual", PTXRT_FLOAT_DTYPES,
                   PTXRT_OPERAND_OUT,
                   1u << OPERAND_X | 1u << OPERAND_BIAS | 1u << OPERAND_RESIDUAL},
};

static const ptxrt_attribute_spec attributes[ATTRIBUTES] = {
    [AXIS] = {"axis", "The axis that the bias runs along, negative from the end",
              .type = PTXRT_ATTRIBUTE_INT, .default_integer = -1},
    [ACTIVATION] = {"activation", "Applied to x + bias", .type = PTXRT_ATTRIBUTE_ENUM,
                    .choices = activation_names},
    [OUT_DTYPE] = PTX_OUT_DTYPE_SPEC,
    [TILING] = {"tiling", "For tuning: threads a block, vectors a thread",
                .type = PTXRT_ATTRIBUTE_INT_LIST, .presence = PTXRT_OMITTABLE},
};

static const char *const examples[] = {
    "x=f32:4x1000 bias=f32:1000", "x=bf16:500x3 bias=bf16:3 activation=relu",
    "x=f16:2x6x7x7 bias=f16:6 axis=1 out_dtype=f32",
    "x=f64:8x65 bias=f64:65 residual=f64:8x65 activation=gelu", NULL};

static const ptxrt_description *describe(void)
{
    static const ptxrt_kernel_spec kernels[] = {
        {"bias_add", "activation(x + bias) + residual, with the bias along one axis",
         PTXRT_ARRAY(operands), PTXRT_ARRAY(attributes), .examples = examples}};
    static const ptxrt_description description = {sizeof description, 0, "bias_add",
                                                  PACKAGE_VERSION, PTXRT_ARRAY(kernels)};

    return &description;
}

static ptxrt_status check_bias(const ptxrt_call *call, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, OPERAND_X);
    const ptxrt_operand *bias = ptxrt_call_operand(call, OPERAND_BIAS);
    uint32_t axis = 0;
    ptxrt_status status =
        ptx_resolve_axis(host, ptxrt_call_attribute(call, AXIS)->integer, x->rank, &axis);
    int64_t length = x->rank ? x->shape[axis] : 1;

    if (status != PTXRT_OK || (bias->rank == 1 && bias->shape[0] == length))
        return status;
    return ptx_refuse(host, PTXRT_INVALID,
                      "bias has shape %s, but must be [%" PRId64 "] to match axis %u of x, %s",
                      ptx_show_shape(bias->rank, bias->shape).text, length, axis,
                      ptx_show_shape(x->rank, x->shape).text);
}

static ptxrt_status validate(const ptxrt_call *call, ptxrt_host *host)
{
    static const ptx_tiling_item items[TILING_ITEMS] = {
        [TILING_THREADS] = {"threads", PTX_WARP, 512, true},
        [TILING_LOADS] = {"vectors", 1, MOST_LOADS, true}};
    const ptxrt_operand *x = ptxrt_call_operand(call, OPERAND_X);
    ptxrt_status status = check_bias(call, host);

    if (status == PTXRT_OK)
        status = ptx_check_broadcast(host, "residual", ptxrt_call_operand(call, OPERAND_RESIDUAL),
                                     x->rank, x->shape);
    if (status == PTXRT_OK)
        status = ptx_check_tiling(host, ptxrt_call_attribute(call, TILING), items, TILING_ITEMS);
    if (status != PTXRT_OK)
        return status;
    return host->set_output(host, OPERAND_Y,
                            ptx_out_dtype(ptxrt_call_attribute(call, OUT_DTYPE), x), x->rank,
                            x->shape);
}

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, describe, validate,
                                              bias_add_emit, bias_add_launch_config};
