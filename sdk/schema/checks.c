#include <ptxrt/sdk/launch.h>
#include <ptxrt/sdk/shape.h>

#include <float.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *const ptx_float_dtype_names[] = {"f16", "bf16", "f32", "f64", NULL};

ptxrt_status ptx_refuse(ptxrt_host *host, ptxrt_status status, const char *format, ...)
{
    char reason[512];
    va_list arguments;
    /* Reals have a point, whatever the caller's locale. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", 0), before = uselocale(plain);

    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    uselocale(before);
    freelocale(plain);
    host->set_reason(host, reason);
    return status;
}

ptx_shape_text ptx_show_shape(uint32_t rank, const int64_t *shape)
{
    ptx_shape_text out = {"["};
    int length = 1;

    for (uint32_t i = 0; i < rank && i < PTXRT_MAX_RANK; i++)
        length += snprintf(out.text + length, sizeof out.text - length, "%s%" PRId64, i ? ", " : "",
                           shape[i]);
    snprintf(out.text + length, sizeof out.text - length, "]");
    return out;
}

ptxrt_status ptx_resolve_axis(ptxrt_host *host, int64_t axis, uint32_t rank, uint32_t *resolved)
{
    int64_t axes = rank ? rank : 1;

    if (axis < -axes || axis >= axes)
        return ptx_refuse(host, PTXRT_INVALID,
                          "axis %" PRId64 " is out of range for rank %u: it must be from %" PRId64
                          " to %" PRId64,
                          axis, rank, -axes, axes - 1);
    *resolved = (uint32_t)(axis < 0 ? axis + axes : axis);
    return PTXRT_OK;
}

ptxrt_status ptx_check_broadcast(ptxrt_host *host, const char *name, const ptxrt_operand *operand,
                                 uint32_t rank, const int64_t *shape)
{
    uint32_t own_rank = operand->state == PTXRT_GIVEN ? operand->rank : 0;
    bool fits = own_rank <= rank;

    for (uint32_t i = 0; fits && i < own_rank; i++)
        fits = operand->shape[i] == 1 || operand->shape[i] == shape[rank - own_rank + i];
    if (fits)
        return PTXRT_OK;
    return ptx_refuse(host, PTXRT_INVALID, "%s has shape %s, which does not broadcast to %s", name,
                      ptx_show_shape(operand->rank, operand->shape).text,
                      ptx_show_shape(rank, shape).text);
}

ptxrt_status ptx_check_same_shape(ptxrt_host *host, const char *name, const ptxrt_operand *operand,
                                  const char *model_name, const ptxrt_operand *model)
{
    if (operand->state != PTXRT_GIVEN ||
        (operand->rank == model->rank &&
         !memcmp(operand->shape, model->shape, model->rank * sizeof *model->shape)))
        return PTXRT_OK;
    return ptx_refuse(host, PTXRT_INVALID, "%s has shape %s, but must have that of %s, %s", name,
                      ptx_show_shape(operand->rank, operand->shape).text, model_name,
                      ptx_show_shape(model->rank, model->shape).text);
}

ptxrt_status ptx_check_parameter_dtype(ptxrt_host *host, const char *name,
                                       const ptxrt_operand *operand, const ptxrt_operand *x)
{
    if (operand->state != PTXRT_GIVEN || operand->dtype == x->dtype || operand->dtype == PTXRT_F32)
        return PTXRT_OK;
    return ptx_refuse(host, PTXRT_INVALID, "%s is %s, but must be f32 or have x's dtype, %s", name,
                      ptxrt_dtype_name(operand->dtype), ptxrt_dtype_name(x->dtype));
}

ptxrt_status ptx_check_wide(ptxrt_host *host, const char *name, const ptxrt_operand *operand,
                            const ptxrt_operand *x)
{
    if (operand->state != PTXRT_GIVEN || operand->dtype == ptx_wide_dtype(x))
        return PTXRT_OK;
    return ptx_refuse(host, PTXRT_INVALID, "%s is %s, but must be %s when x is %s", name,
                      ptxrt_dtype_name(operand->dtype), ptxrt_dtype_name(ptx_wide_dtype(x)),
                      ptxrt_dtype_name(x->dtype));
}

ptxrt_status ptx_check_vector(ptxrt_host *host, const char *name, const ptxrt_operand *operand,
                              const ptxrt_operand *x, uint32_t axis)
{
    int64_t length = x->rank ? x->shape[axis] : 1;

    if (operand->state != PTXRT_GIVEN || (operand->rank == 1 && operand->shape[0] == length))
        return PTXRT_OK;
    return ptx_refuse(host, PTXRT_INVALID,
                      "%s has shape %s, but must be [%" PRId64 "] to match axis %u of x, %s", name,
                      ptx_show_shape(operand->rank, operand->shape).text, length, axis,
                      ptx_show_shape(x->rank, x->shape).text);
}

static bool is_finite_for(double number, const ptxrt_operand *x)
{
    return fabs(number) <= (x->dtype == PTXRT_F64 ? DBL_MAX : FLT_MAX);
}

ptxrt_status ptx_check_finite(ptxrt_host *host, const char *name, double number,
                              const ptxrt_operand *x)
{
    if (is_finite_for(number, x))
        return PTXRT_OK;
    return ptx_refuse(host, PTXRT_INVALID, "%s is %g, but must be finite in %s", name, number,
                      ptxrt_dtype_name(ptx_wide_dtype(x)));
}

ptxrt_status ptx_check_softcap(ptxrt_host *host, const ptxrt_attribute *softcap,
                               const ptxrt_operand *x)
{
    if (!softcap->present || (softcap->real > 0 && is_finite_for(softcap->real, x) &&
                              is_finite_for(1 / softcap->real, x)))
        return PTXRT_OK;
    return ptx_refuse(host, PTXRT_INVALID,
                      "softcap is %g, but must be positive, with it and its inverse finite in %s; "
                      "omit it for none",
                      softcap->real, ptxrt_dtype_name(ptx_wide_dtype(x)));
}

ptxrt_status ptx_shape_output(ptxrt_host *host, const ptxrt_call *call, uint32_t operand,
                              uint32_t dtype, uint32_t rank, const int64_t *shape)
{
    if (ptxrt_call_operand(call, operand)->state == PTXRT_ABSENT)
        return PTXRT_OK;
    return host->set_output(host, operand, dtype, rank, shape);
}
