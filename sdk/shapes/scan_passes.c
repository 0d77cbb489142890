/* The passes over a row. Warps own runs of columns, so one exchange gives each its running sum. */
#include "scan.h"

/* Runs the block on each of this thread's vectors that has an element from `floor` up. */
#define EACH_VECTOR(vector, floor)                                                                 \
    PTX_FOR (step, scan->zero, ptx_select(ptx_lt(scan->own_largest, floor), 0, scan->steps), 1)    \
        for (ptx_scan_vector vector = ptx_scan_fetch(scan, step); step.writer; step.writer = NULL) \
            for (ptx_block skip = ptx_if_open(ptx_lt((vector).largest, floor), false);             \
                 skip.is_open; ptx_block_close(&skip))

/* Each block posts `slots` values, and lane i gets slot i's sums over blocks, with no fence. Two
 * sets of boxes take turns: a block sends after a barrier, by which it has read the last one. */
static ptx_sums exchange(const ptx_scan *scan, ptx_value value, ptx_value slot, ptx_value posts,
                         int slots)
{
    const char *expect = "mbarrier.arrive.expect_tx.shared.b64 _, [$1], $2";
    const char *wait = "mbarrier.try_wait.parity.acquire.cluster.shared.b64 $0, [$1], $2";
    ptx_writer *w = scan->w;
    int blocks = scan->variant.blocks, bytes = (int)ptx_type_bytes(value.type);
    ptx_value turn = ptx_and(scan->turns, 1), is_filled = ptx_lt(scan->warp.rank, slots);
    ptx_place boxes = ptx_step(scan->boxes, turn, blocks * SCAN_BOX_BYTES);
    ptx_place box = ptx_step(boxes, scan->block, SCAN_BOX_BYTES);

    ptx_store(ptx_step(box, slot, bytes), value, posts);
    ptx_barrier(w);
    box = ptx_step(box, scan->warp.rank, bytes);
    boxes = ptx_step(boxes, scan->warp.rank, bytes);
    ptx_value zero = ptx_constant(w, value.type, 0), own = ptx_load(box, value.type, is_filled);
    if (blocks > 1) {
        ptx_value mbarrier = ptx_add(ptx_fma(turn, 8, scan->boxes.address), w->mbarrier_offset);
        ptx_value phase = ptx_and(ptx_shr(scan->turns, 1), 1);
        ptx_value expected = ptx_add(scan->zero, (blocks - 1) * slots * bytes);
        ptx_asm_volatile(ptx_eq(scan->thread, 0), PTX_NONE, expect, mbarrier, expected);
        PTX_FOR (other, ptx_add(scan->warp.index, 1), blocks, scan->variant.threads / PTX_WARP)
            ptx_transfer_send((ptx_transfer){{mbarrier, PTX_SHARED, 0}, true}, box,
                              ptx_xor(scan->block, other), own, is_filled);
        PTX_FOR (has_come, scan->zero, 1, 0) {
            ptx_value is_done = ptx_asm_volatile(PTX_ALWAYS, PTX_PRED, wait, mbarrier, phase);
            ptx_set(has_come, ptx_select(is_done, 1, has_come));
        }
    }
    ptx_sums sums = {zero, own, blocks > 1 ? zero : own};
    for (int block = 0; blocks > 1 && block < blocks; block++) {
        ptx_value part = ptx_load(ptx_skip(boxes, block * SCAN_BOX_BYTES), value.type, is_filled);
        sums.before = ptx_select(ptx_eq(scan->block, block), sums.total, sums.before);
        sums.total = ptx_add(sums.total, part);
    }
    ptx_set(scan->turns, ptx_add(scan->turns, 1));
    return sums;
}

static ptx_value amount_of(const ptx_scan *scan, const ptx_measure *m, ptx_value x,
                           ptx_value column)
{
    /* Floats rank as their keys do, until a NaN must be ranked. */
    ptx_value rank = scan->variant.nan_is_largest ? ptx_scan_key(scan, x) : x;
    ptx_value cut = scan->variant.nan_is_largest ? ptx_scan_key(scan, m->cut) : m->cut;
    ptx_value is_early = ptx_lt(column, m->end), is_kept = ptx_and(ptx_eq(rank, cut), is_early);

    is_kept = m->is_of_ties ? is_kept : ptx_or(ptx_gt(rank, cut), is_kept);
    return m->weigh ? m->weigh(x, is_kept, m->context) : ptx_select(is_kept, 1, scan->zero);
}

static ptx_value add_amounts(const ptx_scan *scan, const ptx_measure *m,
                             const ptx_scan_vector *vector, ptx_tile *amounts)
{
    amounts->count = vector->packed.count;
    ptx_unpack(&vector->packed, amounts->at);
    for (int i = 0; i < amounts->count; i++)
        amounts->at[i] = amount_of(scan, m, amounts->at[i], ptx_add(vector->column, i));
    return ptx_tile_fold(amounts, ptx_plus);
}

ptx_sums ptx_scan_sum(const ptx_scan *scan, const ptx_measure *m)
{
    ptx_value zero = ptx_constant(scan->w, m->weigh ? PTX_U64 : PTX_U32, 0);
    ptx_value own = ptx_variable(zero);
    ptx_tile amounts;

    EACH_VECTOR (vector, m->cut)
        ptx_set(own, ptx_add(own, add_amounts(scan, m, &vector, &amounts)));
    own = ptx_lanes_fold(&scan->warp, own, ptx_plus);
    if (scan->variant.members * scan->variant.blocks <= PTX_WARP)
        return (ptx_sums){zero, own, own};
    ptx_sums slot = exchange(scan, own, scan->warp.index, ptx_eq(scan->warp.rank, 0),
                             scan->variant.threads / PTX_WARP);
    ptx_value earlier = ptx_select(ptx_lt(scan->warp.rank, scan->warp.index), slot.own, 0);
    ptx_value before = ptx_lanes_fold(&scan->warp, ptx_add(slot.before, earlier), ptx_plus);
    return (ptx_sums){before, own, ptx_lanes_fold(&scan->warp, slot.total, ptx_plus)};
}

ptx_value ptx_scan_walk(const ptx_scan *scan, const ptx_measure *m, ptx_sums sums, ptx_value need,
                        int list)
{
    int lanes = scan->warp.shape.members;
    ptx_value is_passed = ptx_lt(ptx_add(sums.before, sums.own), need);
    ptx_value running = ptx_variable(ptx_select(is_passed, need, sums.before));
    ptx_value end = ptx_variable(ptx_select(is_passed, scan->length, 0));
    ptx_value steps = ptx_variable(ptx_select(ptx_lt(running, need), scan->steps, 0));
    ptx_tile amounts;

    PTX_FOR (step, scan->zero, steps, 1) {
        ptx_scan_vector vector = ptx_scan_fetch(scan, step);
        ptx_value reaches = ptx_not(ptx_lt(vector.largest, m->cut));
        PTX_IF (lanes > 1 ? ptx_ne(ptx_ballot(reaches), 0) : reaches) {
            ptx_value own = add_amounts(scan, m, &vector, &amounts);
            ptx_value last = ptx_add(running, ptx_lanes_scan(own, ptx_plus, lanes));
            ptx_value at = ptx_sub(last, own);
            for (int i = 0; i < amounts.count; i++) {
                ptx_value column = ptx_add(vector.column, i), is_needed = ptx_lt(at, need);
                ptx_set(end, ptx_select(is_needed, ptx_add(column, 1), end));
                if (list)
                    PTX_IF (ptx_ne(amounts.at[i], 0))
                        ptx_store_element(ptx_scan_place(scan, list, at),
                                          scan->variant.dtypes[list], column, PTX_ALWAYS);
                at = ptx_add(at, amounts.at[i]);
            }
            if (lanes > 1)
                last = ptx_shuffle(last, PTX_FROM_LANE, ptx_c_integer(lanes - 1), lanes);
            ptx_set(running, last);
            ptx_set(steps, ptx_select(ptx_lt(running, need), steps, 0));
        }
    }
    return ptx_lanes_fold(&scan->warp, end, ptx_larger);
}

/* Bin b has the keys from high - (b << shift) down, as far as `span` below `high`. Thread b gives
 * its total. Shared memory adds only 32 bits at once, so the high words of amounts lie apart. */
static ptx_value histogram(const ptx_scan *scan, const ptx_measure *m, ptx_value high,
                           ptx_value span, ptx_value shift)
{
    int bins = (int)ptx_least(scan->variant.threads, SCAN_BINS), bytes = SCAN_COPIES * 4;
    int half = bins * bytes, words = m->weigh ? 2 : 1;
    ptx_value has_bin = ptx_lt(scan->thread, bins), x[PTX_PACKED_ELEMENTS];
    ptx_value floor = ptx_scan_value(ptx_sub(high, ptx_reinterpret(span, high.type)));
    ptx_value total = ptx_constant(scan->w, m->weigh ? PTX_U64 : PTX_U32, 0);
    ptx_place own = ptx_step(scan->bins, scan->thread, bytes);
    ptx_place copy = ptx_step(scan->bins, ptx_and(scan->thread, SCAN_COPIES - 1), 4);

    for (int i = 0; i < SCAN_COPIES; i++)
        x[i] = scan->zero;
    ptx_packed copies = ptx_pack(PTXRT_U32, x, SCAN_COPIES);
    for (int word = 0; word < words; word++)
        ptx_store_packed(ptx_skip(own, word * half), &copies, has_bin);
    ptx_barrier(scan->w);
    floor = ptx_max(floor, m->cut);
    EACH_VECTOR (vector, floor) {
        ptx_unpack(&vector.packed, x);
        for (int i = 0; i < vector.packed.count; i++) {
            ptx_value depth = ptx_reinterpret(ptx_sub(high, ptx_scan_key(scan, x[i])), span.type);
            PTX_IF (ptx_le(depth, span)) {
                ptx_value amount = amount_of(scan, m, x[i], ptx_add(vector.column, i));
                ptx_place bin = ptx_step(copy, ptx_shr(depth, shift), bytes);
                ptx_value low = ptx_atomic(PTX_ADD, bin, ptx_convert(amount, PTX_U32), PTX_ALWAYS);
                ptx_value carry = ptx_shr(ptx_add(amount, ptx_convert(low, amount.type)), 32);
                if (m->weigh)
                    ptx_atomic(PTX_ADD, ptx_skip(bin, half), ptx_convert(carry, PTX_U32),
                               PTX_ALWAYS);
            }
        }
    }
    ptx_barrier(scan->w);
    for (int word = 0; word < words; word++) {
        copies = ptx_load_packed(ptx_skip(own, word * half), PTXRT_U32, SCAN_COPIES, has_bin, 0);
        for (int i = 0; i < SCAN_COPIES; i++)
            total = ptx_add(total, ptx_shl(ptx_convert(copies.words[i], total.type), 32 * word));
    }
    return total;
}

/* The first slot at which the blocks' amounts reach the need, or the last. It takes what the slots
 * before it hold from the need, and gives its own amount. */
static ptx_value cross(const ptx_scan *scan, ptx_value *amount, ptx_value slot, ptx_value posts,
                       int slots, ptx_value need)
{
    ptx_value own = exchange(scan, *amount, slot, posts, slots).total;
    ptx_value through = ptx_lanes_scan(own, ptx_plus, PTX_WARP);

    slot = ptx_asm(PTX_U32, "popc.b32 $0, $1", ptx_ballot(ptx_lt(through, need)));
    slot = ptx_min(slot, slots - 1);
    ptx_set(need, ptx_sub(need, ptx_shuffle(ptx_sub(through, own), PTX_FROM_LANE, slot, PTX_WARP)));
    *amount = ptx_shuffle(own, PTX_FROM_LANE, slot, PTX_WARP);
    return slot;
}

/* A radix select. Each pass adds the amounts of a range of keys into bins, from the top down, and
 * the bin in which they reach the need is the next range. The first range is a guess: the two
 * binades under the largest, where a cut of logits mostly lies. After a miss it is all the rest.
 * It leaves in `need` what the elements equal to the cut must add, or 0 for all of them. */
static ptx_value find_cut(const ptx_scan *scan, const ptx_measure *m, ptx_value need)
{
    ptx_writer *w = scan->w;
    bool is_f64 = m->cut.type == PTX_F64;
    int bins = (int)ptx_least(scan->variant.threads, SCAN_BINS), digit = ptx_log2_up(bins);
    int dtype = scan->variant.dtypes[0];
    int finest = dtype == PTXRT_BF16 ? 16 : dtype == PTXRT_F16 ? 13 : 0; /* a key's unused bits */
    ptx_type type = is_f64 ? PTX_U64 : PTX_U32;
    ptx_value is_first = ptx_eq(scan->warp.rank, 0);
    ptx_value bottom = ptx_scan_key(scan, ptx_constant(w, m->cut.type, -INFINITY));
    ptx_value high = ptx_variable(ptx_scan_key(scan, scan->largest));
    ptx_value shift = ptx_variable(ptx_constant(w, PTX_U32, (is_f64 ? 53 : 24) - digit));

    PTX_FOR (is_done, scan->zero, 1, 0) {
        ptx_value room = ptx_reinterpret(ptx_sub(high, bottom), type);
        ptx_value keys = ptx_shl(ptx_constant(w, type, 1), shift);
        ptx_value span = ptx_min(ptx_sub(ptx_shl(keys, digit), 1), room);
        ptx_value amount = histogram(scan, m, high, span, shift);
        ptx_value of_warp = ptx_lanes_fold(&scan->warp, amount, ptx_plus);
        ptx_value warp = cross(scan, &of_warp, scan->warp.index, is_first, bins / PTX_WARP, need);
        ptx_value posts = ptx_eq(scan->warp.index, warp);
        ptx_value lane = cross(scan, &amount, scan->warp.rank, posts, PTX_WARP, need);
        ptx_value top = ptx_shl(ptx_convert(ptx_fma(warp, PTX_WARP, lane), type), shift);
        ptx_value last = ptx_min(ptx_add(top, ptx_sub(keys, 1)), span);
        ptx_value misses = ptx_lt(amount, need);
        /* A count that takes the whole bin need not look inside it. */
        ptx_value takes_all = ptx_and(ptx_eq(span, room), misses);
        takes_all = m->weigh ? takes_all : ptx_or(ptx_eq(amount, need), takes_all);
        top = ptx_select(takes_all, last, ptx_add(top, ptx_select(misses, keys, 0)));
        ptx_set(high, ptx_sub(high, ptx_reinterpret(top, high.type)));
        ptx_set(need, ptx_select(takes_all, 0, ptx_sub(need, ptx_select(misses, amount, 0))));
        ptx_value is_exact = ptx_select(ptx_eq(shift, finest), 1, scan->zero);
        ptx_set(is_done, ptx_select(takes_all, 1, ptx_select(misses, 0, is_exact)));
        ptx_value finer = ptx_sub(ptx_max(shift, finest + digit), digit);
        ptx_set(shift, ptx_select(misses, (is_f64 ? 64 : 32) - digit, finer));
    }
    return ptx_scan_value(high);
}

/* A thread with a short row to itself tries a cut after each element that is still kept. */
static void select_alone(const ptx_scan *scan, const ptx_measure *m, ptx_value need)
{
    ptx_value x[PTX_PACKED_ELEMENTS];

    EACH_VECTOR (vector, m->cut) {
        ptx_unpack(&vector.packed, x);
        for (int i = 0; i < vector.packed.count; i++) {
            ptx_measure trial = {x[i], ptx_add(vector.column, i + 1), m->weigh, m->context, false};
            PTX_IF (ptx_ne(amount_of(scan, m, x[i], ptx_add(vector.column, i)), 0))
                PTX_IF (ptx_ge(ptx_scan_sum(scan, &trial).total, need)) {
                    ptx_set(m->cut, trial.cut);
                    ptx_set(m->end, trial.end);
                }
        }
    }
}

void ptx_scan_select(const ptx_scan *scan, const ptx_measure *m, ptx_value need)
{
    if (scan->variant.members == 1) {
        select_alone(scan, m, need);
        return;
    }
    need = ptx_variable(need);
    ptx_measure ties = {find_cut(scan, m, need), scan->length, m->weigh, m->context, true};
    ptx_set(m->cut, ties.cut);
    ptx_set(m->end, scan->length);
    PTX_IF (ptx_gt(need, 0))
        ptx_set(m->end, ptx_scan_walk(scan, &ties, ptx_scan_sum(scan, &ties), need, 0));
}
