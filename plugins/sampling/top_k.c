/* PICK takes a few from a short row, one at a time, in some lanes of a warp. SORT orders a short
 * row with a thread for each element. For a long row, SELECT first lists the k columns to sort. */
#include "sampling.h"

enum { KEY, COLUMN }; /* an item's state */

static ptx_value argument_k(const ptx_scan *scan)
{
    return ptx_arg(scan->w, arguments, k);
}

static ptx_value precedes(ptx_state a, ptx_state b)
{
    ptx_value is_earlier = ptx_lt(a.at[COLUMN], b.at[COLUMN]);
    ptx_value wins_tie = ptx_and(ptx_eq(a.at[KEY], b.at[KEY]), is_earlier);

    return ptx_or(ptx_gt(a.at[KEY], b.at[KEY]), wins_tie);
}

static ptx_state either(ptx_value condition, ptx_state yes, ptx_state no)
{
    for (int i = 0; i < yes.count; i++)
        yes.at[i] = ptx_select(condition, yes.at[i], no.at[i]);
    return yes;
}

static ptx_state leader(ptx_state a, ptx_state b, const void *context)
{
    (void)context;
    return either(precedes(a, b), a, b);
}

/* The value is copied from x, since a key has lost a zero's sign and a NaN's payload. */
static void write_result(const ptx_scan *scan, const variant *v, ptx_value position,
                         ptx_value column)
{
    ptx_value writes = ptx_and(ptx_lt(position, argument_k(scan)), scan->exists);
    ptx_packed value =
        ptx_load_packed(ptx_scan_place(scan, X, column), v->scan.dtype, 1, writes, 0);

    if (v->entry == SORT) /* the only one for which `values` may be x */
        ptx_barrier(scan->w);
    ptx_store_packed(ptx_scan_place(scan, VALUES, position), &value, writes);
    ptx_store_element(ptx_scan_place(scan, INDICES, position), v->index_dtype, column, writes);
}

static ptx_value take_first(const ptx_scan *scan, const ptx_tile *keys, const ptx_tile *columns)
{
    ptx_state best = {2, {keys->at[0], columns->at[0]}};

    for (int i = 1; i < keys->count; i++)
        best = either(ptx_gt(keys->at[i], best.at[KEY]),
                      (ptx_state){2, {keys->at[i], columns->at[i]}}, best);
    best = ptx_lanes_merge(&scan->warp, best, (ptx_merger){leader, NULL});
    ptx_value taken = ptx_variable(best.at[COLUMN]);
    for (int i = 0; i < keys->count; i++)
        ptx_set(keys->at[i],
                ptx_select(ptx_eq(columns->at[i], taken), ptx_scan_no_key(scan), keys->at[i]));
    return taken;
}

void write_pick(ptx_scan *scan, const variant *v)
{
    ptx_value zero = ptx_constant(scan->w, PTX_U32, 0), k = argument_k(scan);
    ptx_tile keys, columns;

    ptx_scan_load_keys(scan, v->steps, &keys, &columns);
    for (int i = 0; i < keys.count; i++)
        keys.at[i] = ptx_variable(keys.at[i]);
    ptx_comment(scan->w, "Pick one for each lane, then write them together");
    PTX_FOR (first, zero, k, v->scan.members) {
        ptx_value position = ptx_add(first, scan->warp.rank), column = ptx_variable(zero);
        PTX_FOR (turn, first, ptx_min(ptx_add(first, v->scan.members), k), 1) {
            ptx_value taken = take_first(scan, &keys, &columns);
            ptx_set(column, ptx_select(ptx_eq(turn, position), taken, column));
        }
        write_result(scan, v, position, column);
    }
}

typedef struct listing {
    const ptx_scan *scan;
    uint32_t dtype;
} listing;

static void list_column(ptx_value column, ptx_value before, ptx_value amount, void *context)
{
    const listing *to = context;

    PTX_IF (ptx_ne(amount, 0))
        ptx_store_element(ptx_scan_place(to->scan, INDICES, before), to->dtype, column, PTX_ALWAYS);
}

void write_select(ptx_scan *scan, const variant *v)
{
    ptx_scan_hold(scan);
    ptx_comment(scan->w, "Find the cut after the first k");
    ptx_measure kept = {
        .cut = {ptx_constant(scan->w, scan->largest.type, -INFINITY), scan->length}};
    kept.cut = ptx_scan_select(scan, &kept, argument_k(scan));
    ptx_comment(scan->w, "List their columns");
    ptx_sums sums = ptx_scan_sum(scan, &kept);
    ptx_scan_walk(scan, &kept, sums.before, sums.through, list_column,
                  &(listing){scan, v->index_dtype});
}

/* A bitonic network. */
void write_sort(ptx_scan *scan, const variant *v)
{
    ptx_value rank = scan->team.rank, column = rank;
    ptx_value count = v->is_selected ? ptx_min(argument_k(scan), scan->length) : scan->length;
    ptx_value has_item = ptx_lt(rank, count);

    if (v->is_selected)
        column = ptx_convert(
            ptx_load_element(ptx_scan_place(scan, INDICES, rank), v->index_dtype, has_item, 0),
            PTX_U32);
    ptx_value x = ptx_load_element(ptx_scan_place(scan, X, column), v->scan.dtype, has_item, 0);
    ptx_state item = {2,
                      {ptx_select(has_item, ptx_scan_key(scan, x), ptx_scan_no_key(scan)), column}};

    ptx_comment(scan->w, "Sort");
    for (int run = 2; run <= v->scan.members; run *= 2)
        for (int distance = run / 2; distance > 0; distance /= 2) {
            int partner = distance == run / 2 ? run - 1 : distance;
            ptx_state other = ptx_scan_swap(scan, item, partner);
            ptx_value is_second = ptx_ne(ptx_and(rank, distance), 0);
            item = either(ptx_xor(precedes(item, other), is_second), item, other);
        }
    write_result(scan, v, rank, item.at[COLUMN]);
}
