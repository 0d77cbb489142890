/* A radix select. Each pass adds the amounts of a range of keys into bins, from the top down, and
 * the bin in which they reach the need is the next range. The first range is a guess: the two
 * binades under the largest, where a cut of logits mostly lies. After a miss it is all the rest. */
#include "scan_parts.h"

enum { GUESSED_BINADE_BITS = 1, BIN_BYTES = SCAN_COPIES * 4 };

/* Bin b has the keys from high - (b << shift) down, as far as high - span. All are unsigned. */
typedef struct range {
    ptx_value high, span, shift;
} range;

typedef struct crossing {
    ptx_value index, before, amount;
} crossing;

static ptx_value unsigned_key(const ptx_scan *scan, ptx_value x)
{
    return ptx_reinterpret(ptx_scan_key(scan, x), x.type == PTX_F64 ? PTX_U64 : PTX_U32);
}

static ptx_value value_of(const ptx_scan *scan, ptx_value key)
{
    return ptx_scan_value(scan, ptx_reinterpret(key, ptx_scan_no_key(scan).type));
}

/* Shared memory adds only 32 bits at once, so the high words of u64 amounts lie apart. */
static ptx_place high_words(const ptx_scan *scan, ptx_place bin)
{
    return ptx_skip(bin, bin_count(&scan->variant) * BIN_BYTES);
}

static void add_to_bin(const ptx_scan *scan, ptx_place bin, ptx_value amount)
{
    ptx_value old = ptx_atomic(PTX_ADD, bin, ptx_convert(amount, PTX_U32), PTX_ALWAYS);

    if (amount.type == PTX_U32)
        return;
    ptx_value high = ptx_convert(ptx_shr(ptx_add(amount, ptx_convert(old, PTX_U64)), 32), PTX_U32);
    ptx_atomic(PTX_ADD, high_words(scan, bin), high, PTX_ALWAYS);
}

static void fill_bins(const ptx_scan *scan, const ptx_measure *measure, const range *r)
{
    ptx_value floor = value_of(scan, ptx_sub(r->high, r->span)), values[PTX_PACKED_ELEMENTS];
    ptx_place copy = ptx_step(scan->bins, ptx_and(scan->team.rank, SCAN_COPIES - 1), 4);

    floor = ptx_max(floor, measure->cut.value);
    ptx_value steps = ptx_scan_steps(scan, floor);
    PTX_FOR (step, ptx_constant(scan->w, PTX_U32, 0), steps, 1) {
        scan_vector vector = ptx_scan_fetch(scan, step);
        PTX_IF (ptx_scan_reaches(scan, &vector, floor)) {
            ptx_unpack(&vector.packed, values);
            for (int i = 0; i < vector.packed.count; i++) {
                ptx_value depth = ptx_sub(r->high, unsigned_key(scan, values[i]));
                PTX_IF (ptx_le(depth, r->span)) {
                    ptx_value amount =
                        ptx_scan_amount(scan, measure, values[i], ptx_add(vector.column, i));
                    add_to_bin(scan, ptx_step(copy, ptx_shr(depth, r->shift), BIN_BYTES), amount);
                }
            }
        }
    }
}

/* Thread b minds bin b, and gives its total. */
static ptx_value make_histogram(const ptx_scan *scan, const ptx_measure *measure, const range *r)
{
    ptx_value minds = ptx_lt(scan->team.rank, bin_count(&scan->variant));
    ptx_value total = ptx_constant(scan->w, measure->weigh ? PTX_U64 : PTX_U32, 0);
    ptx_place low = ptx_step(scan->bins, scan->team.rank, BIN_BYTES);
    ptx_place words[2] = {low, high_words(scan, low)};
    int word_count = measure->weigh ? 2 : 1;
    ptx_value copies[SCAN_COPIES];

    for (int i = 0; i < SCAN_COPIES; i++)
        copies[i] = ptx_constant(scan->w, PTX_U32, 0);
    ptx_packed zeros = ptx_pack(PTXRT_U32, copies, SCAN_COPIES);
    for (int word = 0; word < word_count; word++)
        ptx_store_packed(words[word], &zeros, minds);
    ptx_barrier(scan->w);
    fill_bins(scan, measure, r);
    ptx_barrier(scan->w);
    for (int word = 0; word < word_count; word++) {
        ptx_packed packed = ptx_load_packed(words[word], PTXRT_U32, SCAN_COPIES, minds, 0);
        for (int i = 0; i < SCAN_COPIES; i++)
            total = ptx_add(total, ptx_shl(ptx_convert(packed.words[i], total.type), 32 * word));
    }
    return total;
}

/* The first lane at which the blocks' amounts reach the need, or lane `last`. */
static crossing cross_lanes(const ptx_tile *received, ptx_value need, int last)
{
    ptx_value amount = ptx_tile_fold(received, ptx_plus);
    ptx_value through = ptx_lanes_scan(amount, ptx_plus, PTX_WARP);
    ptx_value short_lanes = ptx_asm(PTX_U32, "popc.b32 $0, $1", ptx_ballot(ptx_lt(through, need)));
    crossing c = {.index = ptx_min(short_lanes, last)};

    c.amount = ptx_shuffle(amount, PTX_FROM_LANE, c.index, PTX_WARP);
    c.before = ptx_sub(ptx_shuffle(through, PTX_FROM_LANE, c.index, PTX_WARP), c.amount);
    return c;
}

/* The same among the bins: first their warps' totals, then one warp's. */
static crossing cross_bins(const ptx_scan *scan, ptx_value amount, ptx_value need)
{
    ptx_tile received;

    ptx_scan_exchange_warps(scan, ptx_lanes_fold(&scan->warp, amount, ptx_plus), &received);
    crossing warp = cross_lanes(&received, need, bin_count(&scan->variant) / PTX_WARP - 1);
    ptx_value posts = ptx_eq(scan->warp.index, warp.index);
    ptx_scan_exchange(scan, amount, scan->warp.rank, posts, PTX_WARP, &received);
    crossing bin = cross_lanes(&received, ptx_sub(need, warp.before), PTX_WARP - 1);
    bin.index = ptx_fma(warp.index, PTX_WARP, bin.index);
    bin.before = ptx_add(warp.before, bin.before);
    return bin;
}

/* The cut's value. It leaves in `need` what the elements equal to that must add, or 0 for all. */
static ptx_value find_value(const ptx_scan *scan, const ptx_measure *measure, ptx_value need)
{
    static const int unused_bits[] = {
        [PTXRT_F16] = 13, [PTXRT_BF16] = 16, [PTXRT_F32] = 0, [PTXRT_F64] = 0};
    ptx_writer *w = scan->w;
    bool is_f64 = scan->variant.dtype == PTXRT_F64;
    int digit = ptx_log2_up(bin_count(&scan->variant)), finest = unused_bits[scan->variant.dtype];
    int guessed_bits = (is_f64 ? 52 : 23) + GUESSED_BINADE_BITS;
    ptx_value bottom = unsigned_key(scan, ptx_constant(w, scan->largest.type, -INFINITY));
    ptx_value one = ptx_constant(w, bottom.type, 1), found = ptx_variable(bottom);
    range r = {.high = ptx_variable(unsigned_key(scan, scan->largest))};

    r.shift = ptx_variable(ptx_constant(w, PTX_U32, guessed_bits - digit));
    PTX_FOR (is_done, ptx_constant(w, PTX_U32, 0), 1, 0) {
        ptx_value room = ptx_sub(r.high, bottom), keys = ptx_shl(one, r.shift);
        r.span = ptx_min(ptx_sub(ptx_shl(keys, digit), 1), room);
        crossing c = cross_bins(scan, make_histogram(scan, measure, &r), need);
        ptx_value top = ptx_mul(ptx_convert(c.index, one.type), keys);
        ptx_value through = ptx_add(c.before, c.amount), misses = ptx_lt(through, need);
        ptx_value is_whole = ptx_and(ptx_eq(r.span, room), misses);

        /* A bin's elements of amount 0 may lie outside the measure's cut, and must stay so. */
        if (!measure->weigh)
            is_whole = ptx_or(ptx_eq(through, need), is_whole);
        ptx_value last = ptx_min(ptx_add(top, ptx_sub(keys, 1)), r.span);
        ptx_set(found, ptx_sub(r.high, ptx_select(is_whole, last, top)));
        ptx_set(need,
                ptx_select(is_whole, 0, ptx_sub(need, ptx_select(misses, through, c.before))));
        ptx_set(r.high, ptx_sub(found, ptx_select(misses, keys, 0)));

        ptx_value is_exact = ptx_eq(r.shift, finest);
        is_exact = ptx_and(ptx_not(misses), is_exact);
        ptx_set(is_done, ptx_select(ptx_or(is_whole, is_exact), ptx_constant(w, PTX_U32, 1), 0));
        ptx_value finer = ptx_sub(ptx_max(r.shift, finest + digit), digit);
        ptx_set(r.shift, ptx_select(misses, (is_f64 ? 64 : 32) - digit, finer));
    }
    return value_of(scan, found);
}

/* A thread with a short row to itself tries a cut after each element. */
static void select_alone(const ptx_scan *scan, const ptx_measure *measure, ptx_value need,
                         ptx_cut cut)
{
    PTX_FOR (step, ptx_constant(scan->w, PTX_U32, 0), scan->steps, 1) {
        scan_vector vector = ptx_scan_fetch(scan, step);
        ptx_measure trial = *measure;

        ptx_unpack(&vector.packed, &trial.cut.value);
        trial.cut.end = ptx_add(vector.column, 1);
        ptx_value amount = ptx_scan_amount(scan, measure, trial.cut.value, vector.column);
        ptx_value through = ptx_scan_sum(scan, &trial).total;
        ptx_value falls_short = ptx_lt(ptx_sub(through, amount), need);
        PTX_IF (ptx_and(ptx_ge(through, need), falls_short)) {
            ptx_set(cut.value, trial.cut.value);
            ptx_set(cut.end, trial.cut.end);
        }
    }
}

ptx_cut ptx_scan_select(const ptx_scan *scan, const ptx_measure *measure, ptx_value need)
{
    ptx_cut cut = {.end = ptx_variable(scan->length)};
    ptx_value is_found;

    if (scan->variant.members == 1) {
        cut.value = ptx_variable(ptx_constant(scan->w, scan->largest.type, -INFINITY));
        select_alone(scan, measure, need, cut);
        return cut;
    }
    need = ptx_variable(need);
    cut.value = find_value(scan, measure, need);
    PTX_IF (ptx_gt(need, 0)) {
        ptx_measure ties = {cut, measure->weigh, measure->context, true};
        ptx_set(cut.end, ptx_scan_reach(scan, &ties, ptx_scan_sum(scan, &ties), need, &is_found));
    }
    return cut;
}
