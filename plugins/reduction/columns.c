/* Neighbouring outputs are neighbours in x, so threads lie across them and walk down the run, each
 * with a total for every element of its vector. A *slab* is the run by those neighbours.
 *
 * With outputs enough, a thread has its columns to itself. Otherwise a block takes a tile of them,
 * several rows at a time, and merges its totals on a board in shared memory.
 *
 * Rows off the vector grid are still read as aligned vectors. A thread's step is a whole number of
 * vectors, so its elements keep their columns, and only their places on the board shift. */
#include "kernel.h"

typedef struct walker {
    share share;
    ptx_value is_active;
    ptx_value origin; /* s64: bytes from a run's start to this thread's first vector */
    ptx_value lines;  /* u32: rows that one step passes */
    ptx_value first_rows[PTX_PACKED_ELEMENTS]; /* u64: of each element of that vector */
    ptx_state totals[PTX_PACKED_ELEMENTS];
} walker;

static int32_t vector_bytes(const kernel *k)
{
    return k->v->width * k->element_bytes;
}

/* `rows_passed` (u64) is the index that the first load adds to the thread's first rows. */
static void absorb_trip(const kernel *k, walker *t, ptx_value address, ptx_value end,
                        ptx_value rows_passed)
{
    const variant *v = k->v;
    ptx_value values[MOST_LOADS][PTX_PACKED_ELEMENTS];
    pending loads[MOST_LOADS];

    for (int i = 0; i < v->loads; i++) {
        ptx_value guard = v->loops && i == 0 ? PTX_ALWAYS : ptx_lt(address, end);
        loads[i] = start_load(k, ptx_streamed(address), v->width, guard);
        address = ptx_add(address, ARG(k, step));
    }
    for (int i = 0; i < v->loads; i++)
        finish_load(k, &loads[i], values[i]);
    for (int column = 0; column < v->width; column++) {
        batch elements = {.values.count = v->loads, .index_step = t->lines};
        elements.first_index = ptx_add(rows_passed, t->first_rows[column]);
        for (int i = 0; i < v->loads; i++) {
            elements.values.at[i] = values[i][column];
            elements.is_real[i] = loads[i].is_real;
            elements.offsets[i] = i;
        }
        absorb(k, &t->totals[column], k->op->lift(&elements, k->op));
    }
}

/* A vector at `offset` (s64) that sticks out of the run's window is loaded element by element. */
static void absorb_edge(const kernel *k, walker *t, run r, ptx_value offset)
{
    ptx_value step = ptx_convert(ARG(k, step), PTX_S64);
    ptx_value steps = ptx_div(ptx_sub(offset, t->origin), step);
    ptx_value lines = ptx_convert(t->lines, PTX_U64);
    ptx_value rows_passed = ptx_fma(ptx_convert(steps, PTX_U64), lines, r.first_index);
    ptx_value first_byte = ptx_convert(offset, PTX_U64);
    ptx_place place = ptx_global(ptx_add(r.address, first_byte));
    ptx_value window = ARG(k, window);
    pending loads[PTX_PACKED_ELEMENTS];

    for (int i = 0; i < k->v->width; i++) {
        ptx_value is_inside = ptx_lt(ptx_add(first_byte, i * k->element_bytes), window);
        loads[i] = start_load(k, ptx_skip(place, i * k->element_bytes), 1, is_inside);
    }
    for (int i = 0; i < k->v->width; i++)
        absorb(k, &t->totals[i],
               lift_loads(k, &loads[i], 1, 0, ptx_add(rows_passed, t->first_rows[i])));
}

/* Of a thread's vectors, only the first and the last can stick out. The first slice takes both. */
static void absorb_edges(const kernel *k, walker *t, run r)
{
    ptx_value step = ptx_convert(ARG(k, step), PTX_S64);
    ptx_value window = ptx_convert(ARG(k, window), PTX_S64);
    ptx_value last = ptx_add(t->origin, ptx_convert(ARG(k, tile.last_step), PTX_S64));
    ptx_value after = ptx_add(last, step);
    ptx_value before = ptx_sub(last, step);

    last = ptx_select(ptx_lt(last, window), last, before);
    last = ptx_select(ptx_lt(after, window), after, last);
    ptx_value sticks_out = ptx_gt(last, ptx_sub(window, vector_bytes(k)));
    last = ptx_select(ptx_and(ptx_ge(last, 0), sticks_out), last, window);
    ptx_value first = ptx_select(ptx_lt(t->origin, 0), t->origin, window);
    ptx_value is_mine = ptx_and(t->is_active, ptx_eq(t->share.slice, 0));

    PTX_FOR (edge, u32_constant(k, 0), 2, 1) {
        ptx_value offset = ptx_select(ptx_eq(edge, 0), first, last);
        PTX_IF (ptx_and(ptx_lt(offset, window), is_mine))
            absorb_edge(k, t, r, offset);
    }
}

static void walk_run(const kernel *k, run r, void *context)
{
    const variant *v = k->v;
    walker *t = context;
    ptx_value step = ARG(k, step);
    ptx_value lines = ptx_convert(t->lines, PTX_U64);
    ptx_value end = ptx_add(r.address, ptx_sub(ARG(k, window), vector_bytes(k) - 1));
    ptx_value skipped = ptx_mul(t->share.slice, v->loads);

    end = ptx_select(t->is_active, end, 0);
    if (v->is_ragged)
        skipped = ptx_add(skipped, ptx_select(ptx_lt(t->origin, 0), 1, u64_constant(k, 0)));
    ptx_value start = ptx_add(r.address, ptx_convert(t->origin, PTX_U64));
    if (!v->loops) {
        absorb_trip(k, t, start, end, r.first_index);
        return;
    }
    ptx_value leap =
        v->is_split ? ptx_mul(ARG(k, slices.value), v->loads) : u64_constant(k, v->loads);
    ptx_value rows_passed = ptx_variable(ptx_fma(skipped, lines, r.first_index));
    start = ptx_fma(skipped, step, start);
    PTX_FOR (address, start, end, ptx_mul(leap, step)) {
        absorb_trip(k, t, address, end, rows_passed);
        ptx_set(rows_passed, ptx_fma(leap, lines, rows_passed));
    }
    if (v->is_ragged)
        absorb_edges(k, t, r);
}

static void walk(const kernel *k, walker *t, ptx_value x)
{
    ptx_comment(k->w, "Walk down the columns");
    for (int i = 0; i < k->v->width; i++)
        t->totals[i] = start_total(k);
    for_each_run(k, &t->share, x, walk_run, t);
}

void emit_columns(const kernel *k)
{
    const variant *v = k->v;
    walker t = {.share = share_of(k, number_in_grid(k, v->threads, ptx_special(k->w, "tid.x"))),
                .origin = ptx_constant(k->w, PTX_S64, 0),
                .lines = u32_constant(k, 1)};
    ptx_value results[PTX_PACKED_ELEMENTS];

    ptx_return_if(ptx_not(t.share.is_real));
    ptx_value output = ptx_mul(t.share.task, v->width);
    position p = locate_output(k, output);
    for (int i = 0; i < v->width; i++)
        t.first_rows[i] = u64_constant(k, 0);
    walk(k, &t, p.addresses[X]);

    ptx_comment(k->w, "Store the results");
    if (v->stores_vectors) {
        for (int i = 0; i < v->width; i++)
            results[i] = finish_state(k, t.totals[i]);
        ptx_packed packed = ptx_pack(v->y_dtype, results, v->width);
        ptx_store_packed(ptx_global(p.addresses[Y]), &packed, PTX_ALWAYS);
        return;
    }
    for (int i = 0; i < v->width; i++) {
        ptx_value y = ptx_fma(stride_of(k, 0, Y), i, p.addresses[Y]);
        deliver(k, &t.share, ptx_add(output, i), y, t.totals[i], PTX_ALWAYS);
    }
}

/* ---- Tiles ---- */

typedef struct tile {
    ptx_value first_output; /* u64 */
    ptx_value columns;      /* u32: outputs in this tile */
    position position;
    ptx_value window_start; /* the address of the slab's first column */
    ptx_value line;         /* u32: of this thread */
    ptx_value first_column; /* s32: of this thread's vector; below 0 if it starts before the tile */
} tile;

static tile place_thread(const kernel *k, walker *t)
{
    ptx_value thread = ptx_special(k->w, "tid.x");
    ptx_value across = ARG(k, tile.across);
    ptx_value pitch = ptx_convert(ARG(k, tile.pitch), PTX_U64);
    ptx_value inner = ARG(k, dimensions[0].size.value);
    ptx_division slab = ptx_divide(t->share.task, offsetof(arguments, tile.tiles));
    ptx_value left = ptx_mul(slab.remainder, pitch);
    tile b = {.first_output = ptx_fma(slab.quotient, inner, left)};

    b.columns = ptx_convert(ptx_min(ptx_sub(inner, left), pitch), PTX_U32);
    b.position = locate_output(k, b.first_output);
    b.window_start = ptx_sub(b.position.addresses[X], ptx_mul(left, k->element_bytes));
    b.line = ptx_div(thread, across);

    ptx_value row = ptx_convert(b.line, PTX_U64);
    row = ptx_fma(row, stride_of(k, k->v->kept_rank, X), b.position.addresses[X]);
    ptx_value column = ptx_mul(ptx_sub(thread, ptx_mul(b.line, across)), k->v->width);
    if (k->v->is_ragged) {
        ptx_value skew = ptx_shr(ptx_convert(row, PTX_U32), ptx_log2_up(k->element_bytes));
        column = ptx_sub(column, ptx_and(skew, k->v->width - 1));
    }
    b.first_column = ptx_convert(column, PTX_S32);
    row = ptx_step(ptx_global(row), b.first_column, k->element_bytes).address;
    t->origin = ptx_convert(ptx_sub(row, b.window_start), PTX_S64);

    ptx_value reach = ptx_convert(ptx_max(b.columns, ARG(k, tile.wrap)), PTX_S32);
    t->is_active = ptx_lt(b.line, ARG(k, tile.down));
    t->is_active = ptx_and(t->is_active, ptx_lt(b.first_column, reach));
    return b;
}

/* Only an op that gives an index keeps these instructions. */
static void number_rows(const kernel *k, const tile *b, walker *t)
{
    ptx_value pitch = ARG(k, tile.pitch);
    ptx_value column = ptx_convert(b->first_column, PTX_U32);
    /* A whole board further on, so that a column below 0 rounds down to row -1. */
    ptx_value slot = ptx_fma(ptx_add(b->line, t->lines), pitch, column);

    for (int i = 0; i < k->v->width; i++) {
        ptx_value row = b->line;
        if (k->v->is_ragged)
            row = ptx_sub(ptx_div(ptx_add(slot, i), pitch), t->lines);
        t->first_rows[i] = ptx_convert(ptx_convert(ptx_convert(row, PTX_S32), PTX_S64), PTX_U64);
    }
}

static void post_totals(const kernel *k, const tile *b, const walker *t, ptx_place board)
{
    int32_t bytes = ptx_state_bytes(k->identity);
    ptx_value pitch = ARG(k, tile.pitch);
    ptx_value wrap = ARG(k, tile.wrap);
    ptx_value span = ptx_max(pitch, wrap);
    ptx_place line = ptx_step(board, ptx_mul(b->line, pitch), bytes);

    PTX_IF (ptx_lt(b->line, ARG(k, tile.down))) {
        ptx_place first = ptx_step(line, b->first_column, bytes);
        for (int i = 0; i < k->v->width; i++) {
            if (!k->v->is_ragged) {
                ptx_state_store(ptx_skip(first, i * bytes), t->totals[i], PTX_ALWAYS);
                continue;
            }
            ptx_value column = ptx_convert(ptx_add(b->first_column, i), PTX_U32);
            column = ptx_min(column, ptx_add(column, wrap)); /* unsigned: wraps those below 0 */
            ptx_place place = ptx_step(line, column, bytes);
            ptx_state_store(place, t->totals[i], ptx_lt(column, span));
        }
    }
    ptx_barrier(k->w);
}

/* Folds the board's far half onto its near half until one line is left. */
static void merge_lines(const kernel *k, ptx_place board)
{
    int32_t bytes = ptx_state_bytes(k->identity);
    ptx_value thread = ptx_special(k->w, "tid.x");
    ptx_value pitch = ARG(k, tile.pitch);
    ptx_value lines = ptx_variable(ARG(k, tile.lines));

    PTX_FOR (level, u32_constant(k, 0), ARG(k, tile.levels), 1) {
        ptx_value moved = ptx_shr(lines, 1);
        ptx_set(lines, ptx_sub(lines, moved));
        ptx_place far_half = ptx_step(board, ptx_mul(lines, pitch), bytes);
        PTX_FOR (slot, thread, ptx_mul(moved, pitch), k->v->threads) {
            ptx_place place = ptx_step(board, slot, bytes);
            ptx_state near = ptx_state_load(place, k->identity);
            ptx_state far = ptx_state_load(ptx_step(far_half, slot, bytes), k->identity);
            ptx_state_store(place, k->op->merge(near, far, k->op), PTX_ALWAYS);
        }
        ptx_barrier(k->w);
    }
}

void emit_column_tiles(const kernel *k)
{
    const variant *v = k->v;
    int32_t bytes = ptx_state_bytes(k->identity);
    walker t = {.share = share_of(k, number_in_grid(k, 1, u32_constant(k, 0)))};

    ptx_comment(k->w, "Find the block's tile, and this thread's place in it");
    tile b = place_thread(k, &t);
    t.lines = ARG(k, tile.lines);
    number_rows(k, &b, &t);
    walk(k, &t, b.window_start);

    ptx_comment(k->w, "Merge the threads' totals on the board");
    ptx_place board = ptx_shared(k->w, v->threads * v->width * bytes);
    post_totals(k, &b, &t, board);
    merge_lines(k, board);

    ptx_comment(k->w, "Store a result a thread");
    PTX_FOR (column, ptx_special(k->w, "tid.x"), b.columns, v->threads) {
        ptx_state state = ptx_state_load(ptx_step(board, column, bytes), k->identity);
        ptx_value offset = ptx_convert(column, PTX_U64);
        ptx_value y = ptx_fma(offset, stride_of(k, 0, Y), b.position.addresses[Y]);
        deliver(k, &t.share, ptx_add(b.first_output, offset), y, state, PTX_ALWAYS);
    }
}
