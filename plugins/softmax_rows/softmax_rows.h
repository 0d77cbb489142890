/* The forward softmax that the softmax and causal_softmax plugins share. */
#ifndef SOFTMAX_ROWS_H
#define SOFTMAX_ROWS_H

#include <ptxrt/sdk.h>

/* Both plugins' schemas open with these operands and attributes, in this order. Only softmax has
 * row_scale. The order is also that of the row job's operands. */
enum {
    SOFTMAX_X = PTX_ROW_INPUT,
    SOFTMAX_Y = PTX_ROW_OUTPUT,
    SOFTMAX_MASK,
    SOFTMAX_SINK,
    SOFTMAX_LENGTHS,
    SOFTMAX_LSE,
    SOFTMAX_ROW_SCALE
};
enum {
    SOFTMAX_SCALE,
    SOFTMAX_SOFTCAP,
    SOFTMAX_DEAD_ROWS,
    SOFTMAX_OUT_DTYPE,
    SOFTMAX_STRATEGY,
    SOFTMAX_TILING,
    SOFTMAX_SHARED_ATTRIBUTES
};

typedef enum softmax_dead_rows { DEAD_NAN, DEAD_ZERO, DEAD_ONE_HOT } softmax_dead_rows;
extern const char *const softmax_dead_row_names[];

#define SOFTMAX_WIDE_DTYPES (PTXRT_DTYPE_BIT(PTXRT_F32) | PTXRT_DTYPE_BIT(PTXRT_F64))
#define SOFTMAX_OPTIONAL_IN (PTXRT_OPERAND_IN | PTXRT_OPERAND_OPTIONAL)
#define SOFTMAX_OPTIONAL_OUT (PTXRT_OPERAND_OUT | PTXRT_OPERAND_OPTIONAL)

/* clang-format off */
#define SOFTMAX_OPERAND_SPECS \
    {"x", "The scores", PTXRT_FLOAT_DTYPES, PTXRT_OPERAND_IN | PTXRT_OPERAND_KERNEL_DTYPE, 0}, \
    {"y", "The result, of x's shape; may be left out when lse is given", PTXRT_FLOAT_DTYPES, \
     SOFTMAX_OPTIONAL_OUT, 1U << SOFTMAX_X | 1U << SOFTMAX_MASK}, \
    {"mask", "Added to the logits; broadcasts to x, and has its dtype or f32", PTXRT_FLOAT_DTYPES, \
     SOFTMAX_OPTIONAL_IN, 0}, \
    {"sink", "Per row: an extra logit that joins the denominator; f64 only if x is", \
     SOFTMAX_WIDE_DTYPES, SOFTMAX_OPTIONAL_IN, 0}, \
    {"lengths", "Per row: hides the columns from this index on", PTXRT_DTYPE_BIT(PTXRT_I32), \
     SOFTMAX_OPTIONAL_IN, 0}, \
    {"lse", "Per row: the log of the denominator; f64 only if x is", SOFTMAX_WIDE_DTYPES, \
     SOFTMAX_OPTIONAL_OUT, 0}

#define SOFTMAX_ATTRIBUTE_SPECS(dead_rows) \
    {.name = "scale", .summary = "Multiplies x; may be negative", \
     .type = PTXRT_ATTRIBUTE_DOUBLE, .default_real = 1}, \
    {.name = "softcap", .summary = "Bounds each logit as softcap * tanh(logit / softcap)", \
     .type = PTXRT_ATTRIBUTE_DOUBLE, .presence = PTXRT_OMITTABLE}, \
    {.name = "dead_rows", .summary = "What a row becomes when all its logits are -inf", \
     .type = PTXRT_ATTRIBUTE_ENUM, .choices = softmax_dead_row_names, \
     .default_integer = (dead_rows)}, \
    PTX_OUT_DTYPE_SPEC, PTX_STRATEGY_SPEC, PTX_TILING_SPEC
/* clang-format on */

/* From here to its inverse, a scale can wait until the maximum has been subtracted. */
#define SOFTMAX_LEAST_PLAIN_SCALE 0x1p-100

/* Indices into a variant's options, each 0 or 1. */
enum {
    SOFTMAX_IS_LOG,
    SOFTMAX_IS_CAPPED,
    SOFTMAX_HAS_ODD_SCALE, /* zero, negative, tiny or huge */
    SOFTMAX_FIRST_OWN_OPTION
};

/* A plugin's own arguments follow these. */
typedef struct softmax_arguments {
    ptx_real scale;
    ptx_real rate; /* scale * log2(e), rounded once */
    ptx_real softcap, inverse_softcap;
    uint32_t dead_rows;
    uint32_t unused;
} softmax_arguments;

/* Refuses a scale that the compute type of `x` cannot hold. */
ptxrt_status softmax_check_scale(const ptxrt_operand *x, double scale, ptxrt_host *host);

/* validate() for the shared operands and attributes. `row_scale` may be NULL. */
ptxrt_status softmax_validate(const ptxrt_call *call, const ptxrt_operand *row_scale, uint32_t axis,
                              ptxrt_host *host);

/* Fills in the shared part of a zeroed job, and its arguments. */
void softmax_prepare(const ptxrt_call *call, ptx_row_job *job, softmax_arguments *arguments);

/* Appends the shared options' words to a label. */
void softmax_label(const ptx_row_job *job, char label[PTXRT_MAX_LABEL_BYTES]);

/* s64: the row's length, or what `lengths` leaves of it. */
ptx_value softmax_row_length(const ptx_row *row);

/* The algorithm, after any ptx_row_limit(). */
void softmax_row(ptx_writer *w, ptx_row *row, const uint8_t *options, bool is_limited);

#endif
