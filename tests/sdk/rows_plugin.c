/* A kernel on the superseded row calls that merges two values, as the plugin guide advises. */
#include <ptxrt/sdk.h>

enum { X = PTX_ROW_INPUT, Y = PTX_ROW_OUTPUT };

static const ptxrt_operand_spec operands[] = {
    [X] = {"x", "A matrix", PTXRT_FLOAT_DTYPES, PTXRT_OPERAND_IN, 0},
    [Y] = {"y", "The result", PTXRT_FLOAT_DTYPES, PTXRT_OPERAND_OUT, 0}};
static const ptxrt_attribute_spec attributes[] = {PTX_STRATEGY_SPEC};
static const char *const examples[] = {"x=f32:2x9", NULL};
static const ptxrt_kernel_spec kernels[] = {{"scale_by_sums", "x * sum(x) / sum(x * x)",
                                             PTXRT_ARRAY(operands), PTXRT_ARRAY(attributes),
                                             .examples = examples}};

static const ptxrt_description *describe(void)
{
    static const ptxrt_description description = {sizeof description, 0, "rows", "1",
                                                  PTXRT_ARRAY(kernels)};
    return &description;
}

static ptxrt_status validate(const ptxrt_call *call, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, X);

    return host->set_output(host, Y, x->dtype, x->rank, x->shape);
}

static ptxrt_status launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                  const ptxrt_limits *limits, ptxrt_host *host)
{
    ptx_row_job job = {"scale_by_sums",
                       {[X] = ptxrt_call_operand(call, X), [Y] = ptxrt_call_operand(call, Y)},
                       .axis = 1,
                       .strategy = (ptx_strategy)ptxrt_call_attribute(call, 0)->integer};

    return ptx_rows_launch(&job, target, limits, host);
}

static ptx_state add_both(ptx_state a, ptx_state b, const void *context)
{
    (void)context;
    for (int i = 0; i < a.count; i++)
        a.at[i] = ptx_add(a.at[i], b.at[i]);
    return a;
}

static void scale_by_sums(ptx_writer *w, ptx_row *row, const uint8_t *options)
{
    ptx_value zero = ptx_constant(w, ptx_row_type(row), 0);
    ptx_state identity = {2, {zero, zero}}, state = identity;
    ptx_merger merger = {add_both, NULL};
    ptx_tile x;

    (void)options;
    ptx_row_load(row, X, 0, &x);
    state.at[0] = ptx_tile_fold(&x, ptx_plus);
    state.at[1] = ptx_sum_of_squares(&x, 1);
    state = ptx_lanes_merge(ptx_row_team(row), state, merger);
    state = ptx_row_merge(row, state, identity, merger);

    ptx_value factor = ptx_div(state.at[0], state.at[1]);
    for (int i = 0; i < x.count; i++)
        x.at[i] = ptx_mul(x.at[i], factor);
    ptx_row_store(row, &x, NULL);
}

static ptxrt_status emit_ptx(const void *key, uint32_t key_bytes, const ptxrt_target *target,
                             ptxrt_host *host)
{
    return ptx_rows_emit("scale_by_sums", scale_by_sums, key, key_bytes, target, host);
}

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, describe, validate, emit_ptx,
                                              launch_config};
