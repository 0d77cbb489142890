#include "softmax_rows.h"

#include <float.h>

const char *const softmax_dead_row_names[] = {"nan", "zero", "one_hot", NULL};

static uint32_t compute_dtype(const ptxrt_operand *x)
{
    return x->dtype == PTXRT_F64 ? PTXRT_F64 : PTXRT_F32;
}

static double largest(const ptxrt_operand *x)
{
    return x->dtype == PTXRT_F64 ? DBL_MAX : FLT_MAX;
}

ptxrt_status softmax_check_scale(const ptxrt_operand *x, double scale, ptxrt_host *host)
{
    if (fabs(scale) <= largest(x))
        return PTXRT_OK;
    return ptx_refuse(host, PTXRT_INVALID, "scale is %g, but must be finite in %s", scale,
                      ptxrt_dtype_name(compute_dtype(x)));
}

static ptxrt_status check_softcap(const ptxrt_operand *x, const ptxrt_attribute *softcap,
                                  ptxrt_host *host)
{
    if (!softcap->present)
        return PTXRT_OK;
    if (!(softcap->real > 0))
        return ptx_refuse(host, PTXRT_INVALID,
                          "softcap is %g, but must be positive; omit it for none", softcap->real);
    if (softcap->real > largest(x) || 1 / softcap->real > largest(x))
        return ptx_refuse(host, PTXRT_INVALID,
                          "softcap is %g, but it and its inverse must be finite in %s",
                          softcap->real, ptxrt_dtype_name(compute_dtype(x)));
    return PTXRT_OK;
}

static ptxrt_status check_mask(const ptxrt_operand *x, const ptxrt_operand *mask, ptxrt_host *host)
{
    if (mask->state == PTXRT_ABSENT)
        return PTXRT_OK;
    if (mask->dtype != x->dtype && mask->dtype != PTXRT_F32)
        return ptx_refuse(host, PTXRT_INVALID, "mask is %s, but must be f32 or have x's dtype, %s",
                          ptxrt_dtype_name(mask->dtype), ptxrt_dtype_name(x->dtype));
    return ptx_check_broadcast(host, "mask", mask, x->rank, x->shape);
}

static ptxrt_status check_per_row(const char *name, const ptxrt_operand *operand, uint32_t dtype,
                                  const ptxrt_operand *x, const int64_t *rows, ptxrt_host *host)
{
    if (operand->dtype != dtype)
        return ptx_refuse(host, PTXRT_INVALID, "%s is %s, but must be %s when x is %s", name,
                          ptxrt_dtype_name(operand->dtype), ptxrt_dtype_name(dtype),
                          ptxrt_dtype_name(x->dtype));
    return ptx_check_broadcast(host, name, operand, x->rank, rows);
}

/* A given lse may leave out leading dimensions of size 1, as broadcasting allows. */
static ptxrt_status shape_lse(const ptxrt_operand *lse, const ptxrt_operand *x, const int64_t *rows,
                              ptxrt_host *host)
{
    uint32_t skipped = 0;

    while (lse->state == PTXRT_GIVEN && lse->rank + skipped < x->rank && rows[skipped] == 1)
        skipped++;
    return host->set_output(host, SOFTMAX_LSE, compute_dtype(x), x->rank - skipped, rows + skipped);
}

static ptxrt_status check_rows(const ptxrt_call *call, const ptxrt_operand *row_scale,
                               uint32_t axis, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, SOFTMAX_X);
    const ptxrt_operand *sink = ptxrt_call_operand(call, SOFTMAX_SINK);
    const ptxrt_operand *lengths = ptxrt_call_operand(call, SOFTMAX_LENGTHS);
    const ptxrt_operand *lse = ptxrt_call_operand(call, SOFTMAX_LSE);
    ptxrt_status status = PTXRT_OK;
    int64_t rows[PTXRT_MAX_RANK] = {0};

    for (uint32_t i = 0; i < x->rank; i++)
        rows[i] = i == axis ? 1 : x->shape[i];
    if (sink->state)
        status = check_per_row("sink", sink, compute_dtype(x), x, rows, host);
    if (status == PTXRT_OK && lengths->state)
        status = check_per_row("lengths", lengths, PTXRT_I32, x, rows, host);
    if (status == PTXRT_OK && row_scale && row_scale->state)
        status = check_per_row("row_scale", row_scale, compute_dtype(x), x, rows, host);
    if (status == PTXRT_OK && lse->state)
        status = shape_lse(lse, x, rows, host);
    return status;
}

ptxrt_status softmax_validate(const ptxrt_call *call, const ptxrt_operand *row_scale, uint32_t axis,
                              ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, SOFTMAX_X);
    bool has_y = ptxrt_call_operand(call, SOFTMAX_Y)->state != PTXRT_ABSENT;

    if (!has_y && ptxrt_call_operand(call, SOFTMAX_LSE)->state == PTXRT_ABSENT)
        return ptx_refuse(host, PTXRT_INVALID, "the call has no output: give y, lse or both");

    ptxrt_status status =
        softmax_check_scale(x, ptxrt_call_attribute(call, SOFTMAX_SCALE)->real, host);
    if (status == PTXRT_OK)
        status = check_softcap(x, ptxrt_call_attribute(call, SOFTMAX_SOFTCAP), host);
    if (status == PTXRT_OK)
        status = check_mask(x, ptxrt_call_operand(call, SOFTMAX_MASK), host);
    if (status == PTXRT_OK)
        status = check_rows(call, row_scale, axis, host);
    if (status != PTXRT_OK || !has_y)
        return status;
    uint32_t dtype = ptx_out_dtype(ptxrt_call_attribute(call, SOFTMAX_OUT_DTYPE), x);
    return host->set_output(host, SOFTMAX_Y, dtype, x->rank, x->shape);
}
