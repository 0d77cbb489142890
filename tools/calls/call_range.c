/* Steps a call through its ranges like an odometer, whose wheels are the distinct ranges. */
#include "call.h"
#include "failure.h"

static bool same_range(const range *a, const range *b)
{
    return a->first == b->first && a->last == b->last;
}

static bool is_wheel(const call *request, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (same_range(&request->ranges[i], &request->ranges[index]))
            return false;
    return true;
}

bool call_is_single(const call *request)
{
    return request->range_count == 0 ||
           fail_usage("a range such as 1..4096 works only in the calls file of 'ptxrt cache warm' "
                      "or 'ptxrt tune'");
}

uint64_t call_step_count(const call *request)
{
    uint64_t count = 1;

    for (size_t i = 0; i < request->range_count; i++) {
        uint64_t span = (uint64_t)request->ranges[i].last - (uint64_t)request->ranges[i].first;
        if (is_wheel(request, i) &&
            (span == UINT64_MAX || __builtin_mul_overflow(count, span + 1, &count)))
            return UINT64_MAX;
    }
    return count;
}

static bool turn_wheels(call *request)
{
    for (size_t wheel = request->range_count; wheel-- > 0;) {
        const range *turning = &request->ranges[wheel];
        if (!is_wheel(request, wheel))
            continue;
        bool wraps = *turning->value == turning->last;
        int64_t next = wraps ? turning->first : *turning->value + 1;
        for (size_t i = wheel; i < request->range_count; i++)
            if (same_range(&request->ranges[i], turning))
                *request->ranges[i].value = next;
        if (!wraps)
            return true;
    }
    return false;
}

/* The library reads shapes and strides where they are stepped, but takes the offset in bytes. */
bool call_step(call *request)
{
    bool more = turn_wheels(request);

    for (size_t i = 0; i < request->operand_count; i++)
        if (request->operands[i].source != FROM_KERNEL)
            operand_show(&request->operands[i], NULL);
    return more;
}
