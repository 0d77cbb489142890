/* The softmax plugin's schema, checks and descriptor. */
#include "softmax.h"

#define AXIS_SPEC                                                                                  \
    {                                                                                              \
        .name = "axis", .summary = "The axis that rows run along", .type = PTXRT_ATTRIBUTE_INT,    \
        .default_integer = -1                                                                      \
    }
#define TIED_IN (PTXRT_OPERAND_IN | PTXRT_OPERAND_KERNEL_DTYPE)

static const ptxrt_operand_spec forward_operands[] = {
    SOFTMAX_OPERAND_SPECS,
    {"row_scale", "Per row: multiplies x, as scale does; f64 only if x is", SOFTMAX_WIDE_DTYPES,
     SOFTMAX_OPTIONAL_IN, 0},
};

static const ptxrt_attribute_spec forward_attributes[] = {SOFTMAX_ATTRIBUTE_SPECS(DEAD_NAN),
                                                          AXIS_SPEC};

static const ptxrt_operand_spec backward_operands[] = {
    {"y", "The forward kernel's result", PTXRT_FLOAT_DTYPES, TIED_IN, 0},
    {"dx", "The gradient with respect to x", PTXRT_FLOAT_DTYPES,
     PTXRT_OPERAND_OUT | PTXRT_OPERAND_KERNEL_DTYPE, 1U << BACKWARD_Y | 1U << BACKWARD_DY},
    {"dy", "The gradient with respect to y, of y's shape", PTXRT_FLOAT_DTYPES, TIED_IN, 0},
};

static const ptxrt_attribute_spec backward_attributes[] = {
    AXIS_SPEC,
    {.name = "scale",
     .summary = "The forward call's scale",
     .type = PTXRT_ATTRIBUTE_DOUBLE,
     .default_real = 1},
    PTX_STRATEGY_SPEC,
    PTX_TILING_SPEC,
};

static const char *const forward_examples[] = {
    "x=f32:4x1000",
    "x=bf16:8x197 scale=0.125 mask=f32:197 softcap=30",
    "x=f16:2x21x64 axis=1",
    NULL,
};
static const char *const backward_examples[] = {"y=f32:4x1000 dy=f32:4x1000",
                                                "y=bf16:8x197 dy=bf16:8x197 scale=0.125", NULL};

const ptxrt_kernel_spec softmax_kernels[KERNEL_COUNT] = {
    {"softmax", "Turns each row of scores into probabilities", PTXRT_ARRAY(forward_operands),
     PTXRT_ARRAY(forward_attributes), .examples = forward_examples},
    {"log_softmax", "The logarithm of softmax, with no underflow", PTXRT_ARRAY(forward_operands),
     PTXRT_ARRAY(forward_attributes), .examples = forward_examples},
    {"softmax_backward", "The gradient of softmax: scale * y * (dy - sum(y * dy))",
     PTXRT_ARRAY(backward_operands), PTXRT_ARRAY(backward_attributes),
     .examples = backward_examples},
    {"log_softmax_backward", "The gradient of log_softmax: scale * (dy - exp(y) * sum(dy))",
     PTXRT_ARRAY(backward_operands), PTXRT_ARRAY(backward_attributes),
     .examples = backward_examples},
};

static const ptxrt_description *describe(void)
{
    static const ptxrt_description description = {sizeof description, 0, "softmax", PACKAGE_VERSION,
                                                  PTXRT_ARRAY(softmax_kernels)};
    return &description;
}

ptxrt_status softmax_axis(const ptxrt_call *call, ptxrt_host *host, uint32_t *axis)
{
    uint32_t attribute = is_backward(call->kernel) ? BACKWARD_AXIS : (uint32_t)FORWARD_AXIS;

    return ptx_resolve_axis(host, ptxrt_call_attribute(call, attribute)->integer,
                            ptxrt_call_operand(call, PTX_ROW_INPUT)->rank, axis);
}

static ptxrt_status validate_backward(const ptxrt_call *call, ptxrt_host *host)
{
    const ptxrt_operand *y = ptxrt_call_operand(call, BACKWARD_Y);
    ptxrt_status status =
        softmax_check_scale(y, ptxrt_call_attribute(call, BACKWARD_SCALE)->real, host);

    if (status == PTXRT_OK)
        status = ptx_check_same_shape(host, "dy", ptxrt_call_operand(call, BACKWARD_DY), "y", y);
    if (status == PTXRT_OK)
        status = host->set_output(host, BACKWARD_DX, y->dtype, y->rank, y->shape);
    return status;
}

static ptxrt_status validate(const ptxrt_call *call, ptxrt_host *host)
{
    uint32_t axis = 0;
    ptxrt_status status = softmax_axis(call, host, &axis);

    if (status != PTXRT_OK)
        return status;
    if (is_backward(call->kernel))
        return validate_backward(call, host);
    return softmax_validate(call, ptxrt_call_operand(call, SOFTMAX_ROW_SCALE), axis, host);
}

static ptxrt_status emit_ptx(const void *key, uint32_t key_bytes, const ptxrt_target *target,
                             ptxrt_host *host)
{
    const uint8_t *options = ptx_rows_options(key, key_bytes);

    if (!options || options[OPTION_KERNEL] >= KERNEL_COUNT)
        return ptx_refuse(host, PTXRT_INVALID, "the key is not one of this plugin's");
    uint32_t kernel = options[OPTION_KERNEL];
    return ptx_rows_emit(softmax_kernels[kernel].name,
                         is_backward(kernel) ? softmax_backward_row : softmax_forward_row, key,
                         key_bytes, target, host);
}

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, describe, validate, emit_ptx,
                                              softmax_launch_config};
