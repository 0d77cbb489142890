/* RMSNorm over the last axis, as a ptxrt plugin:  y = x / sqrt(mean(x * x) + epsilon) * weight
 *
 * It is a row kernel, so this file holds only the schema, the checks and the algorithm for one row.
 * The SDK maps rows to threads, and deals with dtypes, vectors, strides and rows of any length.
 */
#include <ptxrt/sdk.h>

/* ---- describe: the schema ---- */

/* Indices into the two tables. A row job wants its input and its output first. */
enum { X = PTX_ROW_INPUT, Y = PTX_ROW_OUTPUT, WEIGHT };
enum { EPSILON, STRATEGY };

static const ptxrt_operand_spec operands[] = {
    [X] = {.name = "x",
           .summary = "The rows, along the last axis",
           .dtypes = PTXRT_FLOAT_DTYPES,
           .flags = PTXRT_OPERAND_IN | PTXRT_OPERAND_KERNEL_DTYPE},
    [Y] = {.name = "y",
           .summary = "The result, of x's shape",
           .dtypes = PTXRT_FLOAT_DTYPES,
           .flags = PTXRT_OPERAND_OUT | PTXRT_OPERAND_KERNEL_DTYPE,
           .may_alias = 1U << X},
    [WEIGHT] = {.name = "weight",
                .summary = "Multiplies the result; broadcasts to x",
                .dtypes = PTXRT_FLOAT_DTYPES,
                .flags = PTXRT_OPERAND_IN | PTXRT_OPERAND_KERNEL_DTYPE | PTXRT_OPERAND_OPTIONAL},
};

static const ptxrt_attribute_spec attributes[] = {
    [EPSILON] = {.name = "epsilon",
                 .summary = "Added to the mean square",
                 .type = PTXRT_ATTRIBUTE_DOUBLE,
                 .default_real = 1e-6},
    [STRATEGY] = PTX_STRATEGY_SPEC,
};

/* `ptxrt check` runs these, so let them reach each path. */
static const char *const examples[] = {
    "x=f32:4x1000 weight=f32:1000",
    "x=bf16:2x3x197 epsilon=1e-5",
    "x=f16:2x5000 weight=f16:5000 strategy=split",
    NULL,
};

static const ptxrt_kernel_spec kernels[] = {
    {"rmsnorm", "Divides each row by its root mean square", PTXRT_ARRAY(operands),
     PTXRT_ARRAY(attributes), .examples = examples},
};

static const ptxrt_description *describe(void)
{
    static const ptxrt_description description = {sizeof description, 0, "rmsnorm", "1.0",
                                                  PTXRT_ARRAY(kernels)};
    return &description;
}

/* ---- validate: what the schema cannot say ---- */

static ptxrt_status validate(const ptxrt_call *call, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, X);
    double epsilon = ptxrt_call_attribute(call, EPSILON)->real;

    if (x->rank == 0)
        return ptx_refuse(host, PTXRT_INVALID, "x is a scalar, but must have at least one axis");
    if (!isfinite(epsilon) || epsilon < 0)
        return ptx_refuse(host, PTXRT_INVALID, "epsilon is %g, but must be finite and not negative",
                          epsilon);

    ptxrt_status status =
        ptx_check_broadcast(host, "weight", ptxrt_call_operand(call, WEIGHT), x->rank, x->shape);
    if (status != PTXRT_OK)
        return status;
    return host->set_output(host, Y, x->dtype, x->rank, x->shape);
}

/* ---- launch_config: this call's launches ---- */

/* What may change from call to call without compiling again. */
typedef struct rmsnorm_arguments {
    ptx_real epsilon;
} rmsnorm_arguments;

static ptxrt_status launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                  const ptxrt_limits *limits, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, X);
    rmsnorm_arguments arguments = {ptx_real_of(ptxrt_call_attribute(call, EPSILON)->real)};
    ptx_row_job job = {
        .name = "rmsnorm",
        .operands = {x, ptxrt_call_operand(call, Y), ptxrt_call_operand(call, WEIGHT)},
        .axis = x->rank - 1,
        .strategy = (ptx_strategy)ptxrt_call_attribute(call, STRATEGY)->integer,
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
    };

    return ptx_rows_launch(&job, target, limits, host);
}

/* ---- emit_ptx: the kernel ---- */

/* 1 / sqrt(mean(x * x) + epsilon), which every thread of the row gets. */
static ptx_value inverse_rms(ptx_writer *w, ptx_row *row, const ptx_tile *x)
{
    ptx_tile squares = {.count = x->count};

    for (int i = 0; i < x->count; i++)
        squares.at[i] = ptx_mul(x->at[i], x->at[i]);
    ptx_value sum = ptx_row_fold(row, &squares, ptx_plus, 0);

    ptx_value columns = ptx_convert(ptx_row_columns(row), sum.type);
    ptx_value epsilon = ptx_real_at(w, sum.type, offsetof(rmsnorm_arguments, epsilon));
    return ptx_reciprocal(ptx_sqrt(ptx_add(ptx_div(sum, columns), epsilon)));
}

/* This runs once for each variant, to write its PTX: a C loop unrolls, and a C `if` picks what is
 * written. A tile is the elements of the row that one thread holds in registers. */
static void rmsnorm_row(ptx_writer *w, ptx_row *row, const uint8_t *options)
{
    ptx_tile tile, weight;

    (void)options;
    ptx_comment(w, "Load x, with zeros past the row's end");
    ptx_row_load(row, X, 0, &tile);

    ptx_comment(w, "Divide by the root mean square");
    ptx_value factor = inverse_rms(w, row, &tile);
    for (int i = 0; i < tile.count; i++)
        tile.at[i] = ptx_mul(tile.at[i], factor);

    if (ptx_row_has(row, WEIGHT)) {
        ptx_comment(w, "Multiply by the weight");
        ptx_row_load(row, WEIGHT, 0, &weight);
        for (int i = 0; i < tile.count; i++)
            tile.at[i] = ptx_mul(tile.at[i], weight.at[i]);
    }

    ptx_comment(w, "Store y");
    ptx_row_store(row, &tile, NULL);
}

static ptxrt_status emit_ptx(const void *key, uint32_t key_bytes, const ptxrt_target *target,
                             ptxrt_host *host)
{
    return ptx_rows_emit("rmsnorm", rmsnorm_row, key, key_bytes, target, host);
}

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, describe, validate, emit_ptx,
                                              launch_config};
