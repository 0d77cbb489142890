/* Block and cluster barriers, and fences. A warp arrives once all its live lanes have, and a warp
 * that has exited counts as arrived. */
#include "machine.h"

static void block_warp(warp *w, const instruction *in)
{
    w->blocked_at = in;
    w->stop = 0;
}

static uint32_t uniform_value(const warp *w, const operand *source)
{
    row spare;

    return read_row(w, source, spare)[FIRST_LANE(w->live)];
}

static void wait_for_count(warp *w, const instruction *in, lane_mask lanes);
static void wait_for_all(warp *w, const instruction *in, lane_mask lanes);

/* Gives bar.red its result. */
static void announce(warp *w, const instruction *in, const barrier *met)
{
    operand count = {.kind = IMMEDIATE, .value = met->votes};
    bool holds = in->finish == wait_for_all ? met->votes == met->voters : met->votes > 0;
    row spare;

    if (in->finish == wait_for_count)
        write_row(w, in->operands, read_row(w, &count, spare), w->live);
    else
        write_mask(w, in->operands, holds ? ALL_LANES : 0, w->live);
}

static void open_barrier(block *b, barrier *met)
{
    for (EACH_LANE(index, met->waiting)) {
        warp *w = &b->warps[index];

        join_clocks(w->cluster, w->known, met->released);
        if (w->blocked_at->operands->written)
            announce(w, w->blocked_at, met);
        w->blocked_at = NULL;
    }
    met->arrived = 0;
}

static void arrive(warp *w, const instruction *in, bool waits)
{
    bool votes = in->operands->written;
    uint32_t id = uniform_value(w, &in->operands[votes]);
    uint32_t threads =
        in->operand_count > 1 + 2 * votes ? uniform_value(w, &in->operands[votes + 1]) : 0;

    if (id >= BARRIERS || threads % LANES)
        fault(w, in, FIRST_LANE(w->live), CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "barrier %u for %u threads: barriers are numbered below 16, and count whole warps",
              id, threads);

    barrier *met = &w->block->barriers[id];
    if (!met->arrived) {
        *met = (barrier){.expected_threads = threads, .released = met->released};
        clear_clock(w->cluster, met->released);
    }
    if (met->expected_threads != threads || (met->arrived & LANE(w->index_in_block)))
        fault(w, in, FIRST_LANE(w->live), CUDA_ERROR_LAUNCH_FAILED,
              "barrier %u is misused: a warp arrives twice, or warps give different counts", id);
    release_into(w, met->released);
    met->arrived |= LANE(w->index_in_block);
    if (votes) {
        met->voters += __builtin_popcount(w->live);
        met->votes +=
            __builtin_popcount(w->live & read_mask(w, &in->operands[in->operand_count - 1]));
    }
    if (waits) {
        met->waiting |= LANE(w->index_in_block);
        block_warp(w, in);
    }
    if ((uint32_t)__builtin_popcount(met->arrived) * LANES == threads)
        open_barrier(w->block, met);
}

/* The waiting kinds differ only in what announce() does for them. */
#define ARRIVAL(name, waits)                                                                       \
    static void name(warp *w, const instruction *in, lane_mask lanes)                              \
    {                                                                                              \
        (void)lanes;                                                                               \
        arrive(w, in, waits);                                                                      \
    }

ARRIVAL(arrive_only, false)
ARRIVAL(wait_for_block, true)
ARRIVAL(wait_for_count, true)
ARRIVAL(wait_for_all, true)
ARRIVAL(wait_for_any, true)

bool release_block(block *b)
{
    const cluster *c = b->warps->cluster;
    bool released = false;

    for (barrier *met = b->barriers; met < b->barriers + BARRIERS; met++) {
        bool is_for_all =
            !met->expected_threads || met->expected_threads == c->warps_per_block * LANES;

        if (!met->arrived || !is_for_all || (b->live_warps & ~met->arrived))
            continue;
        for (EACH_LANE(index, low_bits(c->warps_per_block) & ~b->live_warps))
            release_into(&b->warps[index], met->released);
        open_barrier(b, met);
        released = true;
    }
    return released;
}

static void arrive_at_cluster(warp *w, const instruction *in, lane_mask lanes)
{
    if (w->arrivals != w->waits)
        fault(w, in, FIRST_LANE(lanes), CUDA_ERROR_LAUNCH_FAILED,
              "a second barrier.cluster.arrive with no wait between");
    w->arrivals++;
    if (in->flags & RELAXED)
        join_clocks(w->cluster, w->cluster->arriving, w->fenced);
    else
        release_into(w, w->cluster->arriving);
}

static void pass_cluster_barrier(warp *w)
{
    join_clocks(w->cluster, w->known, w->cluster->arrived);
    w->block->phases_passed = ++w->waits;
    w->blocked_at = NULL;
}

static void wait_for_cluster(warp *w, const instruction *in, lane_mask lanes)
{
    (void)lanes;
    if (w->cluster->phase > w->waits)
        pass_cluster_barrier(w);
    else
        block_warp(w, in);
}

bool release_cluster(cluster *c)
{
    bool is_wanted = false;

    for (const warp *w = c->warps; w < c->warps + c->warp_count; w++) {
        if (w->live && w->arrivals <= c->phase)
            return false;
        is_wanted |= w->live != 0;
    }
    if (!is_wanted)
        return false;
    c->phase++;
    clear_clock(c, c->arrived);
    join_clocks(c, c->arrived, c->arriving);
    for (warp *w = c->warps; w < c->warps + c->warp_count; w++)
        if (w->arrivals < c->phase)
            release_into(w, c->arrived);
    for (warp *w = c->warps; w < c->warps + c->warp_count; w++)
        if (w->blocked_at && w->blocked_at->finish == wait_for_cluster)
            pass_cluster_barrier(w);
    return true;
}

void retire_warp(warp *w)
{
    block *b = w->block;

    b->live_warps &= ~LANE(w->index_in_block);
    if (b->live_warps)
        return;
    check_mbarriers_at_exit(b);
    if (b->visit_phase > b->phases_passed)
        fault(b->last_visit.by, b->last_visit.at, b->last_visit.lane, CUDA_ERROR_LAUNCH_FAILED,
              "remote shared access, but the block of rank %u may have exited: it waits at no "
              "later cluster barrier",
              b->rank);
}

void report_deadlock(const cluster *c)
{
    const warp *stuck = c->warps;

    while (!stuck->live)
        stuck++;
    /* A warp that is split holds up the others, so it is the better one to name. */
    for (const warp *w = stuck; w < c->warps + c->warp_count; w++) {
        if (!w->gathering)
            continue;

        unsigned lane = FIRST_LANE(w->gathering);
        fault(w, &c->code[w->place[lane] - 1], lane, CUDA_ERROR_LAUNCH_FAILED,
              "deadlock: some lanes of mask 0x%08x wait elsewhere, or with another mask",
              (lane_mask)w->members[lane]);
    }
    fault(stuck, stuck->blocked_at, FIRST_LANE(stuck->live), CUDA_ERROR_LAUNCH_FAILED,
          "deadlock: this barrier cannot complete, as some of its threads never arrive");
}

/* A fence that reaches the cluster lets a later .relaxed arrive release what came before. */
static void run_fence(warp *w, const instruction *in, lane_mask lanes)
{
    (void)lanes;
    join_clocks(w->cluster, w->known, w->observed);
    release_into(w, w->fenced_in_block);
    if (!(in->flags & CTA_SCOPE))
        release_into(w, w->fenced);
}

static const char *check_ordering(instruction *in, requirement *least)
{
    if (in->flags & (RELAXED | ORDERED))
        least->version = 80;
    return NULL;
}

/* bar.red d, barrier, {threads,} predicate */
static const char *check_vote(instruction *in, requirement *least)
{
    (void)least;
    return (in->operands[2].kind == PREDICATE) == (in->operand_count == 3)
               ? NULL
               : "takes a predicate last, and only there";
}

#define BAR(function)                                                                              \
    .run = run_collective, .finish = (function), .variant = ALIGNED_WARP, .allows = CTA_SCOPE
#define BARRIER(function, modifiers)                                                               \
    .run = run_collective, .finish = (function), .variant = WHOLE_WARP,                            \
    .allows = ALIGNED | (modifiers)

const opcode barrier_opcodes[] = {
    {"bar.sync", UNTYPED, "u?u", BAR(wait_for_block)},
    {"bar.arrive", UNTYPED, "uu", BAR(arrive_only)},
    {"bar.red.popc", ONLY(U32), "duz?p", BAR(wait_for_count), .prepare = check_vote},
    {"bar.red.and", ONLY(PRED), "quz?p", BAR(wait_for_all), .prepare = check_vote},
    {"bar.red.or", ONLY(PRED), "quz?p", BAR(wait_for_any), .prepare = check_vote},
    {"barrier.red.popc", ONLY(U32), "duz?p", BARRIER(wait_for_count, CTA_SCOPE),
     .prepare = check_vote},
    {"barrier.red.and", ONLY(PRED), "quz?p", BARRIER(wait_for_all, CTA_SCOPE),
     .prepare = check_vote},
    {"barrier.red.or", ONLY(PRED), "quz?p", BARRIER(wait_for_any, CTA_SCOPE),
     .prepare = check_vote},
    {"barrier.sync", UNTYPED, "u?u", BARRIER(wait_for_block, CTA_SCOPE)},
    {"barrier.arrive", UNTYPED, "uu", BARRIER(arrive_only, CTA_SCOPE)},
    {"barrier.arrive", UNTYPED, "", BARRIER(arrive_at_cluster, RELAXED | ORDERED),
     .needs = CLUSTER_SCOPE, .prepare = check_ordering},
    {"barrier.wait", UNTYPED, "", BARRIER(wait_for_cluster, ORDERED), .needs = CLUSTER_SCOPE,
     .prepare = check_ordering},
    {"membar", UNTYPED, "", .run = run_fence, .needs = ANY_SCOPE, .uses = USES_ORDERING},
    {"fence", UNTYPED, "", .run = run_fence, .allows = ORDERED, .needs = ANY_SCOPE,
     .uses = USES_ORDERING},
    {"fence.proxy.async", UNTYPED, "", .run = run_nothing, .allows = IN_SPACE, .sm = 90,
     .version = 80},
    {"fence.proxy.alias", UNTYPED, "", .run = run_nothing, .version = 75},
    {0},
};
