/* A team of neighbouring threads reduces each output along its run: some lanes of a warp, a block,
 * or a cluster. Teams of short runs take several at once, to keep enough loads in flight.
 * A contiguous run is read as vectors, and its ragged ends an element a thread. With a width of 1
 * the run may have any stride, which is the path for whatever no other layout takes. */
#include "kernel.h"

enum { MOST_LOOSE = 2 };

typedef struct row {
    const ptx_team *team;
    share share;
    position position;
    ptx_state total;

    /* Of the run in hand: its whole vectors, and this thread's elements outside them. */
    run body;
    ptx_value vectors;
    int loose_count;
    pending loose[MOST_LOOSE];
    ptx_value loose_indices[MOST_LOOSE];
    pending loads[MOST_LOADS];
} row;

static int team_size(const kernel *k)
{
    return k->v->members * k->v->blocks;
}

static bool takes_one_trip(const kernel *k)
{
    return !k->v->loops || k->v->runs > 1;
}

/* A run that one trip covers is short enough to count in 32 bits. */
static ptx_type count_type(const kernel *k)
{
    return takes_one_trip(k) ? PTX_U32 : PTX_U64;
}

static void load_loose(const kernel *k, row *r, run whole, ptx_value length, ptx_value head)
{
    ptx_value body_length = ptx_mul(r->vectors, k->v->width);
    ptx_value count = ptx_convert(ptx_sub(length, body_length), PTX_U32);
    ptx_value is_first_slice = k->v->is_split ? ptx_eq(r->share.slice, 0) : PTX_ALWAYS;

    r->loose_count = team_size(k) >= 2 * k->v->width ? 1 : MOST_LOOSE;
    for (int i = 0; i < r->loose_count; i++) {
        ptx_value number = ptx_add(r->team->rank, i * team_size(k));
        ptx_value is_mine = ptx_and(ptx_lt(number, count), is_first_slice);
        ptx_value index = ptx_convert(number, length.type);
        index = ptx_add(index, ptx_select(ptx_lt(index, head), 0, body_length));
        r->loose[i] =
            start_load(k, ptx_step(ptx_global(whole.address), index, k->element_bytes), 1, is_mine);
        r->loose_indices[i] = ptx_add(whole.first_index, ptx_convert(index, PTX_U64));
    }
}

static void open_run(const kernel *k, row *r, run whole)
{
    ptx_value length = ptx_select(r->share.is_real, ptx_convert(ARG(k, length), count_type(k)), 0);
    int width_bits = ptx_log2_up(k->v->width);

    r->body = whole;
    r->loose_count = 0;
    if (!k->v->is_ragged) {
        r->vectors = ptx_shr(length, width_bits);
        return;
    }
    ptx_value head = ptx_sub(0, ptx_convert(whole.address, PTX_U32));
    head = ptx_and(ptx_shr(head, ptx_log2_up(k->element_bytes)), k->v->width - 1);
    head = ptx_min(ptx_convert(head, length.type), length);
    r->vectors = ptx_shr(ptx_sub(length, head), width_bits);
    r->body.address = ptx_step(ptx_global(whole.address), head, k->element_bytes).address;
    r->body.first_index = ptx_add(whole.first_index, ptx_convert(head, PTX_U64));
    load_loose(k, r, whole, length, head);
}

static void close_run(const kernel *k, row *r)
{
    for (int i = 0; i < r->loose_count; i++)
        absorb(k, &r->total, lift_loads(k, &r->loose[i], 1, 0, r->loose_indices[i]));
}

/* `first` is this thread's first vector of the trip. */
static void load_trip(const kernel *k, row *r, ptx_value first)
{
    const variant *v = k->v;
    int32_t vector_bytes = v->width * k->element_bytes;
    ptx_value left = ptx_sub(r->vectors, first);
    ptx_value stride = stride_of(k, v->kept_rank, X);
    ptx_value leap = ptx_mul(stride, team_size(k));
    ptx_place place;

    if (!takes_one_trip(k))
        left = ptx_min(left, INT32_MAX);
    left = ptx_convert(left, PTX_S32);
    if (v->width == 1)
        place = ptx_global(ptx_fma(ptx_convert(first, PTX_U64), stride, r->body.address));
    else if (v->is_ragged) /* neighbouring loads share sectors, which the L1 then serves */
        place = ptx_step(ptx_global(r->body.address), first, vector_bytes);
    else
        place = ptx_step(ptx_streamed(r->body.address), first, vector_bytes);

    for (int i = 0; i < v->loads; i++) {
        bool is_certain = !takes_one_trip(k) && i == 0;
        ptx_value guard = is_certain ? PTX_ALWAYS : ptx_gt(left, i * team_size(k));
        r->loads[i] = start_load(k, place, v->width, guard);
        if (v->width == 1)
            place.address = ptx_add(place.address, leap);
        else
            place = ptx_skip(place, team_size(k) * vector_bytes);
    }
}

static void absorb_trip(const kernel *k, row *r, ptx_value first)
{
    ptx_value index = ptx_fma(ptx_convert(first, PTX_U64), k->v->width, r->body.first_index);

    absorb(k, &r->total, lift_loads(k, r->loads, k->v->loads, team_size(k) * k->v->width, index));
}

static void walk_run(const kernel *k, run whole, void *context)
{
    row *r = context;
    int trip = team_size(k) * k->v->loads;
    ptx_value start = ptx_fma(r->share.slice, trip, ptx_convert(r->team->rank, PTX_U64));
    ptx_value step = k->v->is_split ? ptx_mul(ARG(k, slices.value), trip) : u64_constant(k, trip);

    open_run(k, r, whole);
    PTX_FOR (first, start, r->vectors, step) {
        load_trip(k, r, first);
        absorb_trip(k, r, first);
    }
    close_run(k, r);
}

/* Runs of one trip each, with all their loads issued first. */
static void read_at_once(const kernel *k, row *rows, const run *runs, int count)
{
    for (int i = 0; i < count; i++) {
        open_run(k, &rows[i], runs[i]);
        load_trip(k, &rows[i], rows->team->rank);
    }
    for (int i = 0; i < count; i++) {
        absorb_trip(k, &rows[i], rows->team->rank);
        close_run(k, &rows[i]);
    }
}

/* The rows become copies of the first, and so share its total. */
static void walk_short_runs(const kernel *k, row *rows)
{
    share s = rows->share;
    ptx_value segments = ARG(k, segments);
    ptx_value groups = ARG(k, groups);
    run runs[MOST_ROWS];

    PTX_FOR (first, s.group, segments, ptx_mul(groups, k->v->runs)) {
        for (int i = 0; i < k->v->runs; i++) {
            ptx_value segment = ptx_fma(groups, i, first);
            rows[i] = rows[0];
            rows[i].share.is_real = ptx_and(s.is_real, ptx_lt(segment, segments));
            runs[i] = run_of_segment(k, rows->position.addresses[X], segment);
        }
        read_at_once(k, rows, runs, k->v->runs);
    }
    rows->share = s;
}

static void read_rows(const kernel *k, row *rows)
{
    run runs[MOST_ROWS];

    if (k->v->runs > 1) {
        walk_short_runs(k, rows);
    } else if (k->v->loops) {
        for_each_run(k, &rows->share, rows->position.addresses[X], walk_run, rows);
    } else {
        for (int i = 0; i < k->v->rows; i++)
            runs[i] = (run){rows[i].position.addresses[X], u64_constant(k, 0)};
        read_at_once(k, rows, runs, k->v->rows);
    }
}

void emit_rows(const kernel *k)
{
    const variant *v = k->v;
    ptx_team team = ptx_team_of(k->w, (ptx_team_shape){v->threads, v->members, 1, v->blocks});
    int teams = v->threads / v->members;
    ptx_value first_team = number_in_grid(k, teams * v->rows, team.index);
    ptx_state totals[MOST_ROWS];
    row rows[MOST_ROWS] = {{.team = &team}};

    ptx_comment(k->w, "Find the team's rows");
    for (int i = 0; i < v->rows; i++) {
        rows[i].team = &team;
        rows[i].share = share_of(k, ptx_add(first_team, i * teams));
        rows[i].position = locate_output(k, rows[i].share.task);
        rows[i].total = start_total(k);
    }
    ptx_comment(k->w, "Each thread reduces its share");
    read_rows(k, rows);

    ptx_comment(k->w, "Merge over the team");
    for (int i = 0; i < v->rows; i++)
        totals[i] = rows[i].total;
    ptx_team_merge(&team, totals, v->rows, k->merger);

    ptx_comment(k->w, "Its first thread stores the result");
    ptx_value is_leader = team_size(k) > 1 ? ptx_eq(team.rank, 0) : PTX_ALWAYS;
    for (int i = 0; i < v->rows; i++)
        deliver(k, &rows[i].share, rows[i].share.task, rows[i].position.addresses[Y], totals[i],
                ptx_and(rows[i].share.is_real, is_leader));
}
