#include <ptxrt/sdk/exp_sum.h>
#include <ptxrt/sdk/maths.h>

ptx_state ptx_exp_sum_empty(ptx_writer *w, ptx_type type)
{
    return (ptx_state){2, {ptx_constant(w, type, ptx_lowest(type)), ptx_constant(w, type, 0)}};
}

ptx_value ptx_exp_below(ptx_value x, ptx_value top, ptx_value rate)
{
    return ptx_exp2(ptx_mul(ptx_sub(x, top), rate));
}

/* Only the side with the lower top needs rescaling, so one exponential serves. */
static ptx_state merge(ptx_state a, ptx_state b, const void *context)
{
    const ptx_value *rate = context;
    ptx_value a_leads = ptx_gt(a.at[PTX_TOP], b.at[PTX_TOP]);
    ptx_value top = ptx_max(a.at[PTX_TOP], b.at[PTX_TOP]);
    ptx_value shrink = ptx_exp_below(ptx_min(a.at[PTX_TOP], b.at[PTX_TOP]), top, *rate);
    ptx_value leading = ptx_select(a_leads, a.at[PTX_SUM], b.at[PTX_SUM]);
    ptx_value trailing = ptx_select(a_leads, b.at[PTX_SUM], a.at[PTX_SUM]);

    return (ptx_state){2, {top, ptx_fma(trailing, shrink, leading)}};
}

ptx_merger ptx_exp_sum_merger(const ptx_value *rate)
{
    return (ptx_merger){merge, rate};
}
