/* PICK takes a few from a short row, one at a time, in some lanes of a warp. SORT orders a short
 * row with a thread for each element. For a long row, SELECT first lists the k columns to sort. */
#include "sampling.h"

enum { KEY, COLUMN }; /* an item's state */

static ptx_value key_unless(ptx_value is_gone, ptx_value key)
{
    return ptx_select(is_gone, key.type == PTX_S64 ? INT64_MIN : INT32_MIN, key);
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

/* The value is copied from x, since a key has lost a zero's sign and a NaN's payload. */
static void write_result(const ptx_scan *scan, ptx_value position, ptx_value column)
{
    const uint8_t *dtypes = scan->variant.dtypes;
    ptx_value writes = ptx_lt(position, ptx_min(ptx_arg(scan->w, arguments, k), scan->length));
    ptx_packed value = ptx_load_packed(ptx_scan_place(scan, X, column), dtypes[X], 1, writes, 0);

    if (scan->variant.entry == SORT) /* the only one for which `values` may be x */
        ptx_barrier(scan->w);
    ptx_store_packed(ptx_scan_place(scan, VALUES, position), &value, writes);
    ptx_store_element(ptx_scan_place(scan, INDICES, position), dtypes[INDICES], column, writes);
}

void write_pick(ptx_scan *scan)
{
    int lanes = scan->variant.members, count = 0;
    ptx_value k = ptx_arg(scan->w, arguments, k), x[PTX_PACKED_ELEMENTS];
    ptx_state items[PTX_TILE_ELEMENTS] = {0};

    for (int step = 0; step < scan->variant.fixed_steps; step++) {
        ptx_scan_vector vector = ptx_scan_fetch(scan, ptx_add(scan->zero, step));
        ptx_unpack(&vector.packed, x);
        for (int i = 0; i < vector.packed.count; i++) {
            ptx_value column = ptx_add(vector.column, i), key = ptx_scan_key(scan, x[i]);
            key = ptx_variable(key_unless(ptx_ge(column, scan->length), key));
            /* Columns count from the lane's first, so that they are constants. */
            column = ptx_constant(scan->w, PTX_U32, step * lanes * vector.packed.count + i);
            items[count++] = (ptx_state){2, {key, column}};
        }
    }
    ptx_comment(scan->w, "Pick one for each lane, then write them together");
    PTX_FOR (first, scan->zero, k, lanes) {
        ptx_value position = ptx_add(first, scan->warp.rank), column = ptx_variable(scan->zero);
        PTX_FOR (turn, first, ptx_min(ptx_add(first, lanes), k), 1) {
            ptx_state best = items[0];
            for (int i = 1; i < count; i++)
                best = either(ptx_gt(items[i].at[KEY], best.at[KEY]), items[i], best);
            ptx_value key = ptx_lanes_fold(&scan->warp, best.at[KEY], ptx_larger);
            ptx_value taken = ptx_add(best.at[COLUMN], scan->first_column);
            taken = ptx_select(ptx_eq(best.at[KEY], key), taken, UINT32_MAX);
            taken = ptx_lanes_fold(&scan->warp, taken, ptx_smaller);
            ptx_value own = ptx_sub(taken, scan->first_column);
            for (const ptx_state *item = items; item < items + count; item++)
                ptx_set(item->at[KEY], key_unless(ptx_eq(item->at[COLUMN], own), item->at[KEY]));
            ptx_set(column, ptx_select(ptx_eq(turn, position), taken, column));
        }
        write_result(scan, position, column);
    }
}

void write_select(ptx_scan *scan)
{
    ptx_measure kept = ptx_scan_hold(scan);

    ptx_comment(scan->w, "List the columns of the first k");
    ptx_scan_select(scan, &kept, ptx_arg(scan->w, arguments, k));
    ptx_sums sums = ptx_scan_sum(scan, &kept);
    ptx_scan_walk(scan, &kept, sums, ptx_add(sums.before, sums.own), INDICES);
}

/* A bitonic network. */
void write_sort(ptx_scan *scan)
{
    const uint8_t *dtypes = scan->variant.dtypes;
    ptx_value rank = scan->team.rank, column = rank, has_item = ptx_lt(rank, scan->length);

    if (scan->variant.entry == SORT_SELECTED) {
        has_item = ptx_and(ptx_lt(rank, ptx_arg(scan->w, arguments, k)), has_item);
        column =
            ptx_load_element(ptx_scan_place(scan, INDICES, rank), dtypes[INDICES], has_item, 0);
        column = ptx_convert(column, PTX_U32);
    }
    ptx_value key = ptx_scan_key(
        scan, ptx_load_element(ptx_scan_place(scan, X, column), dtypes[X], has_item, 0));
    ptx_state item = {2, {key_unless(ptx_not(has_item), key), column}};

    ptx_comment(scan->w, "Sort");
    for (int run = 2; run <= scan->variant.members; run *= 2)
        for (int distance = run / 2; distance > 0; distance /= 2) {
            ptx_state other = ptx_scan_swap(scan, item, distance == run / 2 ? run - 1 : distance);
            ptx_value is_second = ptx_ne(ptx_and(rank, distance), 0);
            item = either(ptx_xor(precedes(item, other), is_second), item, other);
        }
    write_result(scan, rank, item.at[COLUMN]);
}
