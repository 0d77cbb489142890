/* Finds shared-memory races and reads of what was never written. Each granule of shared memory
 * remembers its last store and two loads since. An access races with one of those unless a chain
 * of barriers orders them, whichever way the warps happened to be run. */
#include "machine.h"

typedef struct record {
    lane_mask lanes; /* none for no record */
    uint32_t warp;   /* its place in a clock: that of its mbarrier, if it signals one */
    uint32_t time;
    uint32_t line : 31, is_store : 1;
} record;

struct cell {
    uint64_t stored_at; /* in the workspace's count of accesses, so no cell needs clearing */
    access_kind kind;   /* of that store, or LOAD if there has been none */
    record store, loads[2];
};

size_t shadow_cell_bytes(void)
{
    return sizeof(struct cell);
}

void join_clocks(const cluster *c, vector_clock into, const uint32_t *from)
{
    for (uint32_t i = 0, count = c->clock_length; i < count; i++)
        into[i] = from[i] > into[i] ? from[i] : into[i];
}

void clear_clock(const cluster *c, vector_clock clock)
{
    memset(clock, 0, c->clock_length * sizeof *clock);
}

void release_into(warp *w, vector_clock clock)
{
    join_clocks(w->cluster, clock, w->known);
    clock[w->index] = ++w->time;
}

void order_lanes(warp *w, lane_mask lanes)
{
    uint32_t joined[LANES] = {0};

    w->time++;
    if (!(w->live & ~lanes)) {
        w->known[w->index] = w->time;
        return;
    }
    if (!w->has_lane_order)
        memset(w->known_by_lane, 0, LANES * sizeof *w->known_by_lane);
    w->has_lane_order = true;
    for (EACH_LANE(lane, lanes)) {
        for (int other = 0; other < LANES; other++)
            if (w->known_by_lane[lane][other] > joined[other])
                joined[other] = w->known_by_lane[lane][other];
        joined[lane] = w->time;
    }
    for (EACH_LANE(lane, lanes))
        memcpy(w->known_by_lane[lane], joined, sizeof joined);
}

/* One clock serves every address, so an acquire may learn more than it should, but never less. */
void order_through_memory(warp *w, const access *made)
{
    const cluster *c = w->cluster;

    if (made->kind != STORE)
        join_clocks(c, made->in->flags & ACQUIRE ? w->known : w->observed, c->signalled);
    if (made->kind != LOAD && (made->in->flags & RELEASE))
        release_into(w, c->signalled);
    else if (made->kind != LOAD)
        join_clocks(c, c->signalled, w->fenced_in_block);
}

/* The lanes of an earlier access that nothing orders before this lane. */
static inline lane_mask unordered_lanes(const warp *w, unsigned lane, const record *earlier)
{
    if (!earlier->lanes || earlier->time < w->known[earlier->warp])
        return 0;
    if (earlier->warp != w->index)
        return earlier->lanes;

    lane_mask unordered = earlier->lanes & ~LANE(lane);
    if (w->has_lane_order)
        for (EACH_LANE(other, unordered))
            if (earlier->time < w->known_by_lane[lane][other])
                unordered &= ~LANE(other);
    return unordered;
}

bool happens_before(const event *earlier, const warp *w, unsigned lane)
{
    return !unordered_lanes(
        w, lane, &(record){LANE(earlier->lane), earlier->by->index, .time = earlier->time});
}

typedef struct attempt {
    warp *w;
    const access *wanted;
    unsigned lane;
    const shared_place *place;
    uint32_t offset;
} attempt;

static _Noreturn void report_race(const attempt *now, const record *earlier)
{
    const warp *other = &now->w->cluster->warps[earlier->warp];
    thread_name name = name_thread(other, FIRST_LANE(unordered_lanes(now->w, now->lane, earlier)));

    fault(now->w, now->wanted->in, now->lane, CUDA_ERROR_LAUNCH_FAILED,
          "shared-memory race at offset %u of '%.64s': no %s orders this %s after the %s on line "
          "%u by %s",
          now->offset - now->place->inside->offset, now->place->inside->name,
          other->block == now->w->block ? "barrier" : "releasing cluster barrier",
          now->wanted->kind == LOAD ? "load" : "store", earlier->is_store ? "store" : "load",
          earlier->line, name.text);
}

/* Of many loads, keeps two that are far apart: a later store is unlikely to follow just those. */
static inline void note_load(const warp *w, unsigned lane, struct cell *cell, record load)
{
    record *kept = cell->loads;

    for (int i = 0; i < 2; i++) {
        if (kept[i].lanes && kept[i].warp == load.warp && kept[i].time == load.time) {
            kept[i].lanes |= load.lanes;
            return;
        }
    }

    const warp *warps = w->cluster->warps;
    if (!unordered_lanes(w, lane, &kept[0]))
        kept[0] = load;
    else if (!unordered_lanes(w, lane, &kept[1]) || kept[0].warp == kept[1].warp ||
             (warps[kept[0].warp].block == warps[kept[1].warp].block && kept[0].warp != load.warp))
        kept[1] = load;
}

static bool follows(const attempt *now, const record *earlier)
{
    return earlier->lanes && unordered_lanes(now->w, now->lane, earlier) != earlier->lanes;
}

/* Lanes that stored together stored the same, and each load since has followed such a store. So a
 * load need follow only one of them. */
static bool follows_store(const attempt *now, const struct cell *cell)
{
    return !cell->store.lanes || follows(now, &cell->store) ||
           (now->wanted->kind == LOAD &&
            (follows(now, &cell->loads[0]) || follows(now, &cell->loads[1])));
}

/* Whether this is one of several unordered stores of one value, as Triton's reductions make. */
static bool repeats_store(const attempt *now, const struct cell *cell)
{
    const cluster *c = now->w->cluster;
    bool is_unordered = !follows(now, &cell->store);
    uint8_t bytes[MAX_ACCESS_BYTES];

    for (int i = 0; i < 2; i++)
        is_unordered |=
            cell->loads[i].is_store && unordered_lanes(now->w, now->lane, &cell->loads[i]);
    if (!is_unordered || cell->kind != STORE || cell->store.warp >= c->warp_count ||
        !now->wanted->values)
        return false;
    gather_stored_bytes(now->wanted, now->lane, bytes);
    return !memcmp(bytes + (now->offset - now->place->offset),
                   now->place->owner->shared + now->offset, (size_t)1 << c->granule_shift);
}

static void check_against_store(const attempt *now, const struct cell *cell)
{
    if (cell->kind == ASYNC_STORE)
        fault(now->w, now->wanted->in, now->lane, CUDA_ERROR_LAUNCH_FAILED,
              "shared-memory race at offset %u of '%.64s': the cp.async on line %u has not been "
              "waited for",
              now->offset - now->place->inside->offset, now->place->inside->name, cell->store.line);
    if (cell->kind == MBARRIER)
        fault(now->w, now->wanted->in, now->lane, CUDA_ERROR_LAUNCH_FAILED,
              "offset %u of '%.64s' holds the mbarrier of line %u, which has not been invalidated",
              now->offset - now->place->inside->offset, now->place->inside->name, cell->store.line);
    if (cell->store.warp >= now->w->cluster->warp_count &&
        unordered_lanes(now->w, now->lane, &cell->store))
        fault(now->w, now->wanted->in, now->lane, CUDA_ERROR_LAUNCH_FAILED,
              "shared-memory race at offset %u of '%.64s': the st.async or copy on line %u "
              "has not been waited for",
              now->offset - now->place->inside->offset, now->place->inside->name, cell->store.line);
    if (cell->kind == ATOMIC && now->wanted->is_strong)
        return;
    if (!follows_store(now, cell))
        report_race(now, &cell->store);
}

/* A warp's loads are over once all its lanes have met, which cooperative groups rely on. */
static void check_against_loads(const attempt *now, const struct cell *cell)
{
    const warp *w = now->w;

    for (const record *load = cell->loads; load < cell->loads + 2; load++)
        if (unordered_lanes(w, now->lane, load) &&
            (load->is_store || load->warp != w->index || load->time >= w->loads_finished))
            report_race(now, load);
}

/* The usual load follows a plain store, which check_against_store() would pass. */
static bool is_settled(const warp *w, const struct cell *cell)
{
    return cell->stored_at >= w->cluster->first_shared_access && cell->kind == STORE &&
           cell->store.time < w->known[cell->store.warp];
}

static void check_cell(const attempt *now, struct cell *cell)
{
    warp *w = now->w;
    access_kind kind = now->wanted->kind;
    bool is_strong = now->wanted->is_strong;
    bool is_plain_store = kind == STORE && !is_strong;
    uint64_t serial = w->cluster->space->shared_accesses;
    record mine = {LANE(now->lane), w->index, w->time, now->wanted->in->line, kind != LOAD};

    if (cell->stored_at < w->cluster->first_shared_access)
        *cell = (struct cell){.stored_at = w->cluster->first_shared_access, .kind = LOAD};
    if (cell->kind == LOAD && (kind == LOAD || kind == ATOMIC))
        load_unwritten(w, now->wanted, now->lane, now->place, now->offset);
    if (is_plain_store && cell->stored_at == serial) {
        cell->store.lanes |= mine.lanes;
        w->stores_collided = true;
    } else if (is_plain_store && repeats_store(now, cell)) {
        /* A store of another value must follow the earlier one still, as it must a load. */
        note_load(w, now->lane, cell, cell->store);
        cell->store = mine;
        cell->stored_at = serial;
    } else if (kind == LOAD) {
        check_against_store(now, cell);
        if (!is_strong)
            note_load(w, now->lane, cell, mine);
    } else {
        check_against_store(now, cell);
        check_against_loads(now, cell);
        *cell =
            (struct cell){.stored_at = serial, .kind = is_strong ? ATOMIC : kind, .store = mine};
    }
}

void check_shared_access(warp *w, const access *wanted, unsigned lane, const shared_place *place)
{
    unsigned shift = w->cluster->granule_shift;
    attempt now = {w, wanted, lane, place, place->offset};

    for (; now.offset < place->offset + wanted->bytes; now.offset += 1U << shift) {
        struct cell *cell = &place->owner->cells[now.offset >> shift];

        if (wanted->kind == LOAD && !wanted->is_strong && is_settled(w, cell))
            note_load(w, lane, cell,
                      (record){LANE(lane), w->index, w->time, wanted->in->line, false});
        else
            check_cell(&now, cell);
    }
}

static struct cell *cell_at(const warp *w, const shared_place *place, uint32_t past)
{
    return &place->owner->cells[(place->offset + past) >> w->cluster->granule_shift];
}

void mark_stored_as(const warp *w, const shared_place *place, uint32_t bytes, access_kind kind)
{
    for (struct cell *cell = cell_at(w, place, 0); cell < cell_at(w, place, bytes); cell++)
        cell->kind = kind;
}

void mark_stored_through(const warp *w, const shared_place *place, uint32_t bytes,
                         const mbarrier *signalled)
{
    for (struct cell *cell = cell_at(w, place, 0); cell < cell_at(w, place, bytes); cell++) {
        cell->store.warp = signalled->clock_index;
        cell->store.time = signalled->time;
    }
}

void start_reserved_shared(block *b)
{
    const cluster *c = b->warps->cluster;
    const layout *all = &c->kernel->spaces[SHARED];

    for (const variable *v = all->variables; v < all->variables + all->count; v++) {
        if (v->id != RESERVED_SHARED_ID)
            continue;
        memset(b->shared + v->offset, 0, v->bytes);
        for (uint32_t at = v->offset; at < v->offset + v->bytes; at += 1U << c->granule_shift)
            b->cells[at >> c->granule_shift] =
                (struct cell){.stored_at = c->first_shared_access, .kind = ATOMIC};
    }
}

void complete_async_store(warp *w, uint32_t offset, uint32_t bytes)
{
    unsigned shift = w->cluster->granule_shift;

    for (uint32_t i = offset >> shift; i < (offset + bytes) >> shift; i++) {
        w->block->cells[i].kind = STORE;
        w->block->cells[i].store.time = w->time;
    }
}
