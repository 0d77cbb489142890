/* mbarriers, and the stores and copies that signal one. Their bytes move at once, but only a
 * wait for their phase makes them safe to touch. A lane whose wait would give false stops until the
 * phase completes, or until nothing else can run. */
#include "machine.h"

#include <inttypes.h>

enum { MBARRIER_BYTES = 8, MOST_COUNT = (1 << 20) - 1, MOST_TIMEOUTS = 4096 };

/* An instruction's `variant`. */
enum { BY_STATE, BY_PARITY };
enum { COUNTS_ARRIVALS, EXPECTS_BYTES = 1, DROPS = 2, COMPLETES_BYTES = 4 };

#define misuse(now, ...)                                                                           \
    fault((now)->by, (now)->at, (now)->lane, CUDA_ERROR_LAUNCH_FAILED, __VA_ARGS__)

static uint32_t phase_of(const mbarrier *m)
{
    return m->time - m->init_time;
}

static shared_place locate(warp *w, const event *now, const operand *address, bool may_be_remote)
{
    access wanted = {now->at,  address,        now->at->space,
                     MBARRIER, MBARRIER_BYTES, .alignment = MBARRIER_BYTES};
    shared_place place = locate_shared(w, &wanted, now->lane);

    if (place.owner != w->block && !may_be_remote)
        misuse(now, "the mbarrier is in the block of rank %u, and must be in this one",
               place.owner->rank);
    if (!place.owner->live_warps)
        misuse(now, "remote mbarrier, but the block of rank %u has exited", place.owner->rank);
    return place;
}

static mbarrier *mbarrier_at(const shared_place *place)
{
    for (uint32_t i = 0; i < place->owner->mbarrier_count; i++)
        if (place->owner->mbarriers[i].offset == place->offset)
            return &place->owner->mbarriers[i];
    return NULL;
}

static mbarrier *use(warp *w, const event *now, const shared_place *place)
{
    mbarrier *m = mbarrier_at(place);

    if (!m || !m->is_valid)
        misuse(now,
               "no mbarrier at offset %u of '%.64s' in the block of rank %u: an mbarrier.init "
               "or a barrier is missing",
               place->offset - place->inside->offset, place->inside->name, place->owner->rank);
    if (w->known[m->clock_index] < m->init_time && !happens_before(&m->init, w, now->lane))
        misuse(now,
               "mbarrier race: nothing orders this after the mbarrier.init on line %u by %s; "
               "a barrier, or fence.mbarrier_init before a .relaxed one, is missing",
               m->init.at->line, name_thread(m->init.by, m->init.lane).text);
    m->used[w->index] = w->time + 1;
    return m;
}

/* For what counts toward a phase. Which phase that is must not depend on timing. */
static mbarrier *use_to_signal(warp *w, const event *now, const shared_place *place)
{
    mbarrier *m = use(w, now, place);

    if (phase_of(m) && w->known[m->clock_index] < m->time)
        misuse(now,
               "mbarrier race: this comes after phase %u has completed, but no wait for that "
               "phase is ordered before it; or the phase expected too few arrivals or bytes",
               phase_of(m) - 1);
    if (place->owner != w->block) {
        m->visit = *now;
        m->visit_time = m->time;
        m->visit_phase = w->arrivals >= m->visit_phase ? w->arrivals + 1 : m->visit_phase;
    }
    w->cluster->timeouts = 0;
    return m;
}

static void add_bytes(mbarrier *m, const event *now, int64_t bytes)
{
    m->pending_bytes += bytes;
    if (m->pending_bytes > MOST_COUNT || m->pending_bytes < -MOST_COUNT)
        misuse(now, "the mbarrier's count of bytes, %" PRId64 ", is past the limit of %d",
               m->pending_bytes, MOST_COUNT);
}

static void complete_if_due(const cluster *c, mbarrier *m)
{
    if (m->pending_arrivals || m->pending_bytes)
        return;
    m->pending_arrivals = m->expected_arrivals;
    join_clocks(c, m->released, m->gathered);
    m->released[m->clock_index] = ++m->time;
}

static void store_over(warp *w, const event *now, const shared_place *place, uint32_t bytes)
{
    access wanted = {now->at, NULL, SHARED, STORE, bytes, .alignment = bytes};

    w->cluster->space->shared_accesses++;
    check_shared_access(w, &wanted, now->lane, place);
}

static mbarrier *add_mbarrier(const event *now, const shared_place *place)
{
    if (place->owner->mbarrier_count == MBARRIERS)
        misuse(now, "the block has more mbarriers than the emulator's limit of %d", MBARRIERS);

    mbarrier *m = &place->owner->mbarriers[place->owner->mbarrier_count++];
    m->offset = place->offset;
    m->time = 0;
    return m;
}

static void run_init(warp *w, const instruction *in, lane_mask lanes)
{
    for (EACH_LANE(lane, lanes)) {
        event now = {w, in, lane, w->time};
        shared_place place = locate(w, &now, &in->operands[0], false);
        uint32_t count = lane_value(w, &in->operands[1], lane);

        if (!count || count > MOST_COUNT)
            misuse(&now, "an mbarrier counts 1 to %d arrivals, not %u", MOST_COUNT, count);
        store_over(w, &now, &place, MBARRIER_BYTES);
        mark_stored_as(w, &place, MBARRIER_BYTES, MBARRIER);

        mbarrier *m = mbarrier_at(&place);
        m = m ? m : add_mbarrier(&now, &place);
        m->is_valid = true;
        m->init = now;
        m->init_time = ++m->time;
        m->expected_arrivals = m->pending_arrivals = count;
        m->pending_bytes = m->visit_phase = 0;
        m->store.by = m->visit.by = NULL;
        clear_clock(w->cluster, m->gathered);
        clear_clock(w->cluster, m->released);
        clear_clock(w->cluster, m->used);
    }
}

/* Unlike other fences, it releases nothing but its own threads' mbarrier.init. */
static void run_init_fence(warp *w, const instruction *in, lane_mask lanes)
{
    (void)in;
    for (uint32_t i = 0; i < w->block->mbarrier_count; i++) {
        const mbarrier *m = &w->block->mbarriers[i];

        if (m->init.by == w && (lanes & LANE(m->init.lane)) &&
            w->fenced[m->clock_index] < m->init_time)
            w->fenced[m->clock_index] = m->init_time;
    }
}

static void run_invalidate(warp *w, const instruction *in, lane_mask lanes)
{
    for (EACH_LANE(lane, lanes)) {
        event now = {w, in, lane, w->time};
        shared_place place = locate(w, &now, &in->operands[0], false);
        mbarrier *m = use(w, &now, &place);

        for (uint32_t other = 0; other < w->cluster->warp_count; other++)
            if (other != w->index && w->known[other] < m->used[other])
                misuse(&now,
                       "mbarrier race: no barrier orders this after its use by the warp of %s",
                       name_thread(&w->cluster->warps[other], 0).text);
        if (m->store.by && w->known[m->clock_index] <= m->store_time)
            misuse(&now, "mbarrier race: the st.async or copy on line %u has not been waited for",
                   m->store.at->line);
        m->is_valid = false;
        mark_stored_as(w, &place, MBARRIER_BYTES, STORE);
        store_over(w, &now, &place, MBARRIER_BYTES);
    }
}

static void run_expect(warp *w, const instruction *in, lane_mask lanes)
{
    for (EACH_LANE(lane, lanes)) {
        event now = {w, in, lane, w->time};
        shared_place place = locate(w, &now, &in->operands[0], true);
        mbarrier *m = use_to_signal(w, &now, &place);
        int64_t bytes = (uint32_t)lane_value(w, &in->operands[1], lane);

        add_bytes(m, &now, in->variant == COMPLETES_BYTES ? -bytes : bytes);
        complete_if_due(w->cluster, m);
    }
}

static void run_arrive(warp *w, const instruction *in, lane_mask lanes)
{
    row states;

    for (EACH_LANE(lane, lanes)) {
        event now = {w, in, lane, w->time};
        shared_place place =
            locate(w, &now, &in->operands[1], in->operands->index == SINK_REGISTER);
        mbarrier *m = use_to_signal(w, &now, &place);
        uint32_t given = in->operand_count > 2 ? lane_value(w, &in->operands[2], lane) : 1;
        uint32_t arrivals = in->variant & EXPECTS_BYTES ? 1 : given;

        if (!arrivals || arrivals > m->pending_arrivals)
            misuse(&now, "%u arrivals at an mbarrier whose phase awaits %u", arrivals,
                   m->pending_arrivals);
        if (in->variant & EXPECTS_BYTES)
            add_bytes(m, &now, given);
        if (in->flags & RELAXED)
            join_clocks(w->cluster, m->gathered, w->fenced);
        else
            release_into(w, m->gathered);
        states[lane] = phase_of(m);
        m->pending_arrivals -= arrivals;
        m->expected_arrivals -= in->variant & DROPS ? arrivals : 0;
        complete_if_due(w->cluster, m);
    }
    write_row(w, in->operands, states, lanes);
}

static mbarrier *use_for_store(warp *w, const event *now, const operand *address,
                               const shared_place *stored)
{
    shared_place signalled = locate(w, now, address, true);

    if (stored->owner != signalled.owner)
        misuse(now, "it stores to the block of rank %u, but signals that of rank %u",
               stored->owner->rank, signalled.owner->rank);
    return use_to_signal(w, now, &signalled);
}

static void complete_store(warp *w, const event *now, mbarrier *m, uint32_t bytes)
{
    m->store = *now;
    m->store_time = m->time;
    release_into(w, m->gathered);
    add_bytes(m, now, -(int64_t)bytes);
    complete_if_due(w->cluster, m);
}

static void store_lane(warp *w, const access *wanted, unsigned lane)
{
    const instruction *in = wanted->in;
    event now = {w, in, lane, w->time};
    shared_place place = locate_shared(w, wanted, lane);
    mbarrier *m = use_for_store(w, &now, &in->operands[in->vector + 1], &place);
    size_t element_bytes = wanted->bytes / in->vector;

    store_over(w, &now, &place, wanted->bytes);
    mark_stored_through(w, &place, wanted->bytes, m);
    for (unsigned i = 0; i < in->vector; i++)
        memcpy(place.owner->shared + place.offset + i * element_bytes,
               &(uint64_t){lane_value(w, &in->operands[i + 1], lane)}, element_bytes);
    if (w->cluster->job->counts_requests)
        note_shared_word(&w->cluster->request, lane, place.owner->rank, place.offset);
    complete_store(w, &now, m, wanted->bytes);
}

static void run_bulk_load(warp *w, const instruction *in, lane_mask lanes)
{
    for (EACH_LANE(lane, lanes)) {
        event now = {w, in, lane, w->time};
        uint32_t bytes = bulk_bytes(w, in, lane);
        access wanted = {in, in->operands, in->space, STORE, bytes, .alignment = BULK_UNIT};
        shared_place place = locate_shared(w, &wanted, lane);
        mbarrier *m = use_for_store(w, &now, &in->operands[3], &place);

        store_over(w, &now, &place, bytes);
        mark_stored_through(w, &place, bytes, m);
        for (uint32_t past = 0; past < bytes; past += BULK_UNIT)
            memmove(place.owner->shared + place.offset + past,
                    resolve_bulk_unit(w, in, lane, LOAD, past), BULK_UNIT);
        complete_store(w, &now, m, bytes);
    }
}

/* The copies are complete already, so only .noinc changes the count of arrivals. */
static void run_arrive_after_copies(warp *w, const instruction *in, lane_mask lanes)
{
    for (EACH_LANE(lane, lanes)) {
        event now = {w, in, lane, w->time};
        shared_place place = locate(w, &now, in->operands, false);
        mbarrier *m = use_to_signal(w, &now, &place);

        if (in->variant > m->pending_arrivals)
            misuse(&now, "an arrival at an mbarrier whose phase awaits none");
        complete_copies_through(w, lane, m);
        m->pending_arrivals -= in->variant;
        complete_if_due(w->cluster, m);
    }
}

static void run_async_store(warp *w, const instruction *in, lane_mask lanes)
{
    cluster *c = w->cluster;
    uint32_t bytes = type_bits(in->type) / 8 * in->vector;
    access wanted = {in, in->operands, in->space, STORE, bytes, .alignment = bytes};

    if (c->block_count == 1)
        fault(w, in, FIRST_LANE(lanes), CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "st.async needs a cluster of two blocks or more");
    c->request.shared_lanes = 0;
    for (EACH_LANE(lane, lanes))
        store_lane(w, &wanted, lane);
    c->job->counts.bank_conflicts += count_bank_conflicts(&c->request, bytes);
}

static const instruction *polled_at(const warp *w, unsigned lane)
{
    return &w->cluster->code[w->place[lane] - 1];
}

/* A phase has completed once the current one has the other parity. */
static bool finish_poll(warp *w, const instruction *in, unsigned lane, const mbarrier **acquired)
{
    const mbarrier *m = w->polled[lane];

    if ((phase_of(m) & 1) == (w->polled_parities >> lane & 1))
        return false;
    if (in->flags & RELAXED)
        w->known[m->clock_index] = m->time;
    else if (*acquired != m)
        join_clocks(w->cluster, w->known, (*acquired = m)->released);
    write_mask(w, in->operands, ALL_LANES, LANE(lane));
    return true;
}

static void run_wait(warp *w, const instruction *in, lane_mask lanes)
{
    row spare;
    const uint64_t *phases = read_row(w, &in->operands[2], spare);
    const mbarrier *acquired = NULL;

    write_mask(w, in->operands, 0, lanes);
    for (EACH_LANE(lane, lanes)) {
        event now = {w, in, lane, w->time};
        shared_place place = locate(w, &now, &in->operands[1], false);

        if (in->variant == BY_PARITY && (uint32_t)phases[lane] > 1)
            misuse(&now, "a phase's parity is 0 or 1, not %u", (uint32_t)phases[lane]);
        w->polled[lane] = use(w, &now, &place);
        w->polled_parities = (w->polled_parities & ~LANE(lane)) | (lane_mask)(phases[lane] & 1)
                                                                      << lane;
        if (!finish_poll(w, in, lane, &acquired)) {
            w->polling |= LANE(lane);
            park(w, LANE(lane), w->next);
        }
    }
}

void finish_polls(warp *w)
{
    const mbarrier *acquired = NULL;

    for (EACH_LANE(lane, w->polling))
        if (finish_poll(w, polled_at(w, lane), lane, &acquired))
            w->polling &= ~LANE(lane);
}

static _Noreturn void report_endless_wait(const warp *w, unsigned lane)
{
    const mbarrier *m = w->polled[lane];

    fault(w, polled_at(w, lane), lane, CUDA_ERROR_LAUNCH_FAILED,
          "deadlock: phase %u of this mbarrier cannot complete, as it awaits %u of %u arrivals and "
          "%" PRId64 " bytes",
          phase_of(m), m->pending_arrivals, m->expected_arrivals, m->pending_bytes);
}

bool time_out_polls(cluster *c)
{
    bool any = false;

    for (warp *w = c->warps; w < c->warps + c->warp_count; w++) {
        if (w->polling && c->timeouts == MOST_TIMEOUTS)
            report_endless_wait(w, FIRST_LANE(w->polling));
        any |= w->polling != 0;
        w->polling = 0;
    }
    c->timeouts += any;
    return any;
}

static bool has_waited_past(const block *b, const mbarrier *m, uint32_t time)
{
    for (uint32_t i = 0; i < b->warps->cluster->warps_per_block; i++)
        if (b->warps[i].known[m->clock_index] > time)
            return true;
    return false;
}

void check_mbarriers_at_exit(const block *b)
{
    for (uint32_t i = 0; i < b->mbarrier_count; i++) {
        const mbarrier *m = &b->mbarriers[i];

        if (m->store.by && !has_waited_past(b, m, m->store_time))
            misuse(&m->store,
                   "st.async or bulk copy, but the block of rank %u may have exited: it does not "
                   "wait for these bytes",
                   b->rank);
        if (m->visit.by && !has_waited_past(b, m, m->visit_time) &&
            m->visit_phase > b->phases_passed)
            misuse(&m->visit,
                   "remote mbarrier, but the block of rank %u may have exited: it waits neither "
                   "for this phase nor at a later cluster barrier",
                   b->rank);
    }
}

static const char *check_remote(instruction *in, requirement *least)
{
    bool is_ordered = in->flags & (RELAXED | ORDERED);

    if (in->space != SHARED && in->space != SHARED_CLUSTER && in->space != GENERIC)
        return "takes only shared memory";
    if (is_ordered != ((in->flags & ANY_SCOPE) != 0))
        return "takes an ordering and a scope together, or neither";
    if ((is_ordered || in->space == SHARED_CLUSTER) && least->version < 80)
        least->version = 80;
    if ((in->flags & RELAXED) && in->run != run_expect)
        *least = (requirement){90, 86};
    return NULL;
}

static const char *check_local(instruction *in, requirement *least)
{
    return in->space == SHARED_CLUSTER ? "takes only its own block's mbarrier"
                                       : check_remote(in, least);
}

static const char *check_arrive(instruction *in, requirement *least)
{
    if (in->space == SHARED_CLUSTER && in->operands->index != SINK_REGISTER)
        return "gives no state with .shared::cluster: write _ for it";
    if (in->operand_count > 2)
        least->sm = 90;
    return check_remote(in, least);
}

static const char *check_async_store(instruction *in, requirement *least)
{
    return type_bits(in->type) * in->vector > 128 ? "has no such vector form"
                                                  : check_remote(in, least);
}

static const char *check_bulk_load(instruction *in, requirement *least)
{
    if (in->source_space != GLOBAL && (in->source_space != SHARED || in->space != SHARED_CLUSTER))
        return "copies from .global, or from .shared::cta to .shared::cluster";
    if (in->space == SHARED)
        least->version = 86;
    return check_remote(in, least);
}

static const char *check_init_fence(instruction *in, requirement *least)
{
    (void)least;
    return in->flags & ORDERED ? NULL : "needs .release";
}

enum {
    ORDERINGS = IN_SPACE | RELAXED | ORDERED | CTA_SCOPE | CLUSTER_SCOPE,
    STORED_TYPES = PLAIN_TYPES & ~(ONLY(B16) | ONLY(U16) | ONLY(S16)),
};

#define ARRIVE(kind)                                                                               \
    .run = run_arrive, .prepare = check_arrive, .allows = ORDERINGS, .variant = (kind)
#define WAIT(kind) .run = run_wait, .prepare = check_local, .allows = ORDERINGS, .variant = (kind)

const opcode mbarrier_opcodes[] = {
    {"mbarrier.init", ONLY(B64), "au", .run = run_init, .prepare = check_local, .allows = IN_SPACE,
     .sm = 80, .uses = USES_MBARRIERS},
    {"mbarrier.inval", ONLY(B64), "a", .run = run_invalidate, .prepare = check_local,
     .allows = IN_SPACE, .sm = 80},
    {"mbarrier.arrive", ONLY(B64), "da?u", ARRIVE(COUNTS_ARRIVALS), .sm = 80},
    {"mbarrier.arrive.expect_tx", ONLY(B64), "dau", ARRIVE(EXPECTS_BYTES), .sm = 90, .version = 80},
    {"mbarrier.expect_tx", ONLY(B64), "au", .run = run_expect, .prepare = check_remote,
     .allows = ORDERINGS & ~ORDERED, .sm = 90, .version = 80},
    {"mbarrier.complete_tx", ONLY(B64), "au", .run = run_expect, .prepare = check_remote,
     .allows = ORDERINGS & ~ORDERED, .variant = COMPLETES_BYTES, .sm = 90, .version = 80},
    {"mbarrier.arrive_drop", ONLY(B64), "da?u", ARRIVE(DROPS), .sm = 80},
    {"mbarrier.arrive_drop.expect_tx", ONLY(B64), "dau", ARRIVE(DROPS | EXPECTS_BYTES), .sm = 90,
     .version = 80},
    {"mbarrier.arrive.noComplete", ONLY(B64), "dau", .run = run_arrive, .prepare = check_local,
     .allows = ORDERINGS, .sm = 80},
    {"mbarrier.arrive_drop.noComplete", ONLY(B64), "dau", .run = run_arrive, .prepare = check_local,
     .allows = ORDERINGS, .variant = DROPS, .sm = 80},
    {"cp.async.mbarrier.arrive", ONLY(B64), "a", .run = run_arrive_after_copies,
     .prepare = check_local, .allows = IN_SPACE, .sm = 80},
    {"cp.async.mbarrier.arrive.noinc", ONLY(B64), "a", .run = run_arrive_after_copies,
     .prepare = check_local, .allows = IN_SPACE, .variant = 1, .sm = 80},
    {"cp.async.bulk.mbarrier::complete_tx::bytes", UNTYPED, "ahua?*", .run = run_bulk_load,
     .prepare = check_bulk_load, .allows = CACHE_POLICY, .needs = IN_SPACE, .sm = 90,
     .version = 80},
    {"mbarrier.test_wait", ONLY(B64), "qas", WAIT(BY_STATE), .sm = 80},
    {"mbarrier.test_wait.parity", ONLY(B64), "qau", WAIT(BY_PARITY), .sm = 80, .version = 71},
    {"mbarrier.try_wait", ONLY(B64), "qas?u", WAIT(BY_STATE), .sm = 90},
    {"mbarrier.try_wait.parity", ONLY(B64), "qau?u", WAIT(BY_PARITY), .sm = 90},
    {"fence.mbarrier_init", UNTYPED, "", .run = run_init_fence, .prepare = check_init_fence,
     .allows = ORDERED, .needs = CLUSTER_SCOPE, .version = 80},
    {"st.async.mbarrier::complete_tx::bytes", STORED_TYPES, "awa", .run = run_async_store,
     .prepare = check_async_store, .allows = IN_SPACE | VECTOR | CACHE_HINT, .sm = 90,
     .version = 81},
    {0},
};
