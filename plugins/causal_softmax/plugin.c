/* The causal_softmax plugin's schema, checks and descriptor. */
#include "causal.h"

#include <inttypes.h>

static const char *const alignments[] = {"top_left", "bottom_right", NULL};

static const ptxrt_operand_spec operands[] = {SOFTMAX_OPERAND_SPECS};

static const ptxrt_attribute_spec attributes[] = {
    SOFTMAX_ATTRIBUTE_SPECS(DEAD_ONE_HOT),
    {.name = "seq_len",
     .summary = "The rows of each stacked matrix; the second-last dimension when omitted",
     .type = PTXRT_ATTRIBUTE_INT,
     .presence = PTXRT_OMITTABLE},
    {.name = "align",
     .summary = "The corner that the diagonal meets; needed unless the matrices are square",
     .type = PTXRT_ATTRIBUTE_ENUM,
     .presence = PTXRT_OMITTABLE,
     .choices = alignments},
    {.name = "window",
     .summary = "Keeps only this many columns, ending at the diagonal",
     .type = PTXRT_ATTRIBUTE_INT,
     .presence = PTXRT_OMITTABLE},
};

static const char *const examples[] = {
    "x=f32:2x64x64",
    "x=bf16:4x197 align=bottom_right scale=0.125 window=100",
    "x=f16:96x48 seq_len=48 mask=f32:48 softcap=30",
    NULL,
};

static const ptxrt_kernel_spec kernels[] = {
    {CAUSAL_NAME, "Softmax over the last axis, where each row sees the columns up to its own",
     PTXRT_ARRAY(operands), PTXRT_ARRAY(attributes), .examples = examples},
};

static const ptxrt_description *describe(void)
{
    static const ptxrt_description description = {sizeof description, 0, CAUSAL_NAME,
                                                  PACKAGE_VERSION, PTXRT_ARRAY(kernels)};
    return &description;
}

static ptxrt_status check_positive(const ptxrt_call *call, uint32_t index, ptxrt_host *host)
{
    const ptxrt_attribute *attribute = ptxrt_call_attribute(call, index);

    if (!attribute->present || attribute->integer > 0)
        return PTXRT_OK;
    return ptx_refuse(host, PTXRT_INVALID, "%s is %" PRId64 ", but must be positive",
                      attributes[index].name, attribute->integer);
}

static ptxrt_status check_alignment(const ptxrt_call *call, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, SOFTMAX_X);
    int64_t seq_len = causal_seq_len(call), columns = causal_columns(x);

    if (x->count && columns != seq_len && !ptxrt_call_attribute(call, CAUSAL_ALIGN)->present)
        return ptx_refuse(host, PTXRT_INVALID,
                          "matrices of %" PRId64 " rows and %" PRId64
                          " columns are not square, so give align: bottom_right if the rows are "
                          "the latest tokens, as in decoding, or top_left if they are the first",
                          seq_len, columns);
    return PTXRT_OK;
}

static ptxrt_status validate(const ptxrt_call *call, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, SOFTMAX_X);

    if (x->rank == 0)
        return ptx_refuse(host, PTXRT_INVALID, "x has rank 0, but needs an axis of columns");
    ptxrt_status status = check_positive(call, CAUSAL_SEQ_LEN, host);
    if (status == PTXRT_OK)
        status = check_positive(call, CAUSAL_WINDOW, host);
    if (status == PTXRT_OK)
        status = check_alignment(call, host);
    return status == PTXRT_OK ? softmax_validate(call, NULL, x->rank - 1, host) : status;
}

static ptxrt_status emit_ptx(const void *key, uint32_t key_bytes, const ptxrt_target *target,
                             ptxrt_host *host)
{
    return ptx_rows_emit(CAUSAL_NAME, causal_row, key, key_bytes, target, host);
}

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, describe, validate, emit_ptx,
                                              causal_launch_config};
