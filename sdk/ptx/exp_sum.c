#include <ptxrt/sdk/exp_sum.h>
#include <ptxrt/sdk/fold.h>
#include <ptxrt/sdk/maths.h>

ptx_state ptx_exp_sum_empty(ptx_writer *w, ptx_type type)
{
    return (ptx_state){2, {ptx_constant(w, type, ptx_lowest(type)), ptx_constant(w, type, 0)}};
}

ptx_value ptx_exp_below(ptx_value x, ptx_value top, ptx_value rate)
{
    return ptx_exp2(ptx_mul(ptx_sub(x, top), rate));
}

static ptx_state merge(ptx_state a, ptx_state b, const void *context)
{
    const ptx_value *rate = context;
    ptx_reducer reducer =
        ptx_exp_sum_reducer(ptx_constant(rate->writer, rate->type, 1), *rate, ptx_larger);

    return reducer.merge(a, b, &reducer);
}

ptx_merger ptx_exp_sum_merger(const ptx_value *rate)
{
    return (ptx_merger){merge, rate};
}
