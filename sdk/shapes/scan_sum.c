/* Sums in column order. Warps own runs of columns, so one exchange gives each its place. */
#include "scan_parts.h"

ptx_value ptx_scan_amount(const ptx_scan *scan, const ptx_measure *measure, ptx_value x,
                          ptx_value column)
{
    /* Floats rank as their keys do, until a NaN must be ranked. */
    ptx_value rank = scan->variant.nan_is_largest ? ptx_scan_key(scan, x) : x;
    ptx_value cut = measure->cut.value;

    cut = scan->variant.nan_is_largest ? ptx_scan_key(scan, cut) : cut;
    ptx_value is_early = ptx_lt(column, measure->cut.end);
    ptx_value is_kept = ptx_and(ptx_eq(rank, cut), is_early);
    if (!measure->is_of_ties)
        is_kept = ptx_or(ptx_gt(rank, cut), is_kept);
    if (measure->weigh)
        return measure->weigh(x, is_kept, measure->context);
    return ptx_select(is_kept, ptx_constant(scan->w, PTX_U32, 1), 0);
}

static ptx_value add_amounts(const ptx_scan *scan, const ptx_measure *measure,
                             const scan_vector *vector, ptx_tile *amounts)
{
    amounts->count = vector->packed.count;
    ptx_unpack(&vector->packed, amounts->at);
    for (int i = 0; i < amounts->count; i++)
        amounts->at[i] = ptx_scan_amount(scan, measure, amounts->at[i], ptx_add(vector->column, i));
    return ptx_tile_fold(amounts, ptx_plus);
}

ptx_sums ptx_scan_sum(const ptx_scan *scan, const ptx_measure *measure)
{
    ptx_value zero = ptx_constant(scan->w, measure->weigh ? PTX_U64 : PTX_U32, 0);
    ptx_value own = ptx_variable(zero), steps = ptx_scan_steps(scan, measure->cut.value);
    ptx_tile amounts;

    PTX_FOR (step, ptx_constant(scan->w, PTX_U32, 0), steps, 1) {
        scan_vector vector = ptx_scan_fetch(scan, step);
        PTX_IF (ptx_scan_reaches(scan, &vector, measure->cut.value))
            ptx_set(own, ptx_add(own, add_amounts(scan, measure, &vector, &amounts)));
    }
    if (scan->variant.members == 1)
        return (ptx_sums){zero, own, own};
    own = ptx_lanes_fold(&scan->warp, own, ptx_plus);
    ptx_scan_exchange_warps(scan, own, &amounts);

    ptx_value total = ptx_lanes_fold(&scan->warp, ptx_tile_fold(&amounts, ptx_plus), ptx_plus);
    ptx_value place = ptx_fma(scan->block, PTX_WARP, scan->warp.index);
    for (int block = 0; block < amounts.count; block++) {
        ptx_value is_earlier = ptx_lt(ptx_add(scan->warp.rank, block * PTX_WARP), place);
        amounts.at[block] = ptx_select(is_earlier, amounts.at[block], 0);
    }
    ptx_value before = ptx_lanes_fold(&scan->warp, ptx_tile_fold(&amounts, ptx_plus), ptx_plus);
    return (ptx_sums){before, ptx_add(before, own), total};
}

void ptx_scan_walk(const ptx_scan *scan, const ptx_measure *measure, ptx_value before,
                   ptx_value until, ptx_scan_visitor *visit, void *context)
{
    bool is_lone = scan->variant.members == 1;
    ptx_value running = ptx_variable(before);
    ptx_value steps = ptx_variable(ptx_select(ptx_lt(before, until), scan->steps, 0));
    ptx_tile amounts;

    PTX_FOR (step, ptx_constant(scan->w, PTX_U32, 0), steps, 1) {
        scan_vector vector = ptx_scan_fetch(scan, step);
        PTX_IF (is_lone
                    ? PTX_ALWAYS
                    : ptx_ne(ptx_ballot(ptx_scan_reaches(scan, &vector, measure->cut.value)), 0)) {
            ptx_value own = add_amounts(scan, measure, &vector, &amounts);
            ptx_value through =
                ptx_add(running, ptx_lanes_scan(own, ptx_plus, scan->warp.shape.members));
            ptx_value at = ptx_sub(through, own);

            for (int i = 0; i < amounts.count; i++) {
                visit(ptx_add(vector.column, i), at, amounts.at[i], context);
                at = ptx_add(at, amounts.at[i]);
            }
            ptx_set(running,
                    is_lone ? through
                            : ptx_shuffle(through, PTX_FROM_LANE, ptx_c_integer(31), PTX_WARP));
            ptx_set(steps, ptx_select(ptx_lt(running, until), steps, 0));
        }
    }
}

typedef struct search {
    ptx_value need, end;
} search;

static void extend(ptx_value column, ptx_value before, ptx_value amount, void *context)
{
    const search *s = context;
    ptx_value is_needed = ptx_lt(before, s->need);

    (void)amount;
    ptx_set(s->end, ptx_select(is_needed, ptx_add(column, 1), s->end));
}

ptx_value ptx_scan_reach(const ptx_scan *scan, const ptx_measure *measure, ptx_sums sums,
                         ptx_value need, ptx_value *is_found)
{
    ptx_value is_passed = ptx_lt(sums.through, need);
    search s = {need, ptx_variable(ptx_select(is_passed, scan->length, 0))};

    *is_found = ptx_not(is_passed);
    *is_found = ptx_and(ptx_lt(sums.before, need), *is_found);
    PTX_IF (*is_found) {
        ptx_scan_walk(scan, measure, sums.before, need, extend, &s);
        ptx_set(s.end, ptx_lanes_fold(&scan->warp, s.end, ptx_larger));
    }
    return s.end;
}
