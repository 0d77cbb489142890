/* Runs one warp: which lanes go next, branches and exits. */
#include "machine.h"

/* A warp gives way after this many instructions, in case it is waiting on another. */
enum { TURN_STEPS = 1 << 16 };

/* Lanes give way sooner once they have found the same in memory this many times over. */
enum { SPIN_COUNT = 4 };

void park(warp *w, lane_mask lanes, uint32_t place)
{
    for (EACH_LANE(lane, lanes))
        w->place[lane] = place;
    w->active &= ~lanes;
    w->stop = 0;
}

void notice_spin(warp *w, const instruction *in, const uint8_t *place, uint64_t value)
{
    if (w->spin.at != in || w->spin.place != place || w->spin.value != value)
        w->spin = (spin){in, place, value, 0};
    if (++w->spin.count == SPIN_COUNT)
        w->stop = 0;
}

void run_branch(warp *w, const instruction *in, lane_mask lanes)
{
    uint32_t target = in->operands->index;

    if (lanes != w->active) {
        park(w, lanes, target);
        return;
    }
    /* Leaving the inner loop on the way back lets run_warp() count the steps. */
    if (target < w->next)
        w->stop = 0;
    w->next = target;
}

void run_branch_table(warp *w, const instruction *in, lane_mask lanes)
{
    park(w, lanes, in->operands->index);
}

static void run_indexed_branch(warp *w, const instruction *in, lane_mask lanes)
{
    uint32_t start = in->operands->index;
    const instruction *table = &w->cluster->code[start];
    uint32_t count = table->run == run_branch_table ? table->operands->index - start - 1 : 0;

    for (EACH_LANE(lane, lanes)) {
        uint32_t index = lane_value(w, &in->operands[1], lane);

        if (index >= count)
            fault(w, in, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "branch to target %u of a table of %u", index, count);
        park(w, LANE(lane), table[1 + index].operands->index);
    }
}

void run_exit(warp *w, const instruction *in, lane_mask lanes)
{
    if (lanes & ~w->independent)
        fault(w, in, FIRST_LANE(lanes & ~w->independent), CUDA_ERROR_LAUNCH_FAILED,
              "exit before griddepcontrol.wait in a dependent launch");
    w->live &= ~lanes;
    w->active &= ~lanes;
    w->stop = 0;
}

static void run_trap(warp *w, const instruction *in, lane_mask lanes)
{
    fault(w, in, FIRST_LANE(lanes), CUDA_ERROR_LAUNCH_FAILED, "trap");
}

static void run_dependency_wait(warp *w, const instruction *in, lane_mask lanes)
{
    (void)in;
    w->independent |= lanes;
}

void run_nothing(warp *w, const instruction *in, lane_mask lanes)
{
    (void)w, (void)in, (void)lanes;
}

static lane_mask ready_lanes(const warp *w)
{
    return w->live & ~w->gathering & ~w->polling;
}

static lane_mask deepest_lanes(const warp *w, lane_mask lanes)
{
    lane_mask deepest = 0;
    uint32_t depth = 0;

    for (EACH_LANE(lane, lanes)) {
        if (w->stacks[lane].depth > depth) {
            depth = w->stacks[lane].depth;
            deepest = 0;
        }
        deepest |= w->stacks[lane].depth == depth ? LANE(lane) : 0;
    }
    return deepest;
}

/* Activates the lanes that are furthest behind, to run until they catch up with others. Those in a
 * call are behind those that are not. */
static void choose_lanes(warp *w)
{
    lane_mask ready = ready_lanes(w);

    if (!(ready & ~w->yielding))
        w->yielding = 0;
    ready &= ~w->yielding;
    if (w->active == ready) {
        w->stop = UINT32_MAX;
        return;
    }
    if (w->cluster->kernel->uses & USES_CALLS)
        ready = deepest_lanes(w, ready);
    park(w, w->active, w->next);
    w->next = w->stop = UINT32_MAX;
    for (EACH_LANE(lane, ready)) {
        uint32_t place = w->place[lane];

        if (place < w->next) {
            w->stop = w->next;
            w->next = place;
            w->active = LANE(lane);
        } else if (place == w->next) {
            w->active |= LANE(lane);
        } else if (place < w->stop) {
            w->stop = place;
        }
    }
}

static void watch(warp *w, const instruction *in, lane_mask lanes)
{
    instruction_counts *profile = w->cluster->job->profile;

    if (profile) {
        profile[in - w->cluster->code].issues++;
        profile[in - w->cluster->code].lanes += __builtin_popcount(lanes);
    }
    if (w->holds_undefined)
        follow_undefined(w, in, lanes);
}

static uint32_t run_active_lanes(warp *w)
{
    const instruction *code = w->cluster->code;
    const lane_mask *predicates = w->predicates;
    lane_mask active = w->active;
    bool is_watched = w->cluster->job->profile || w->holds_undefined;
    uint32_t steps = 0;

    for (; w->next < w->stop; steps++) {
        const instruction *in = &code[w->next++];
        lane_mask lanes = active & (predicates[in->guard] ^ in->guard_flip);

        if (is_watched)
            watch(w, in, lanes);
        if (lanes)
            in->run(w, in, lanes);
    }
    w->cluster->job->counts.instructions += (uint64_t)steps * __builtin_popcount(active);
    w->cluster->job->counts.warp_instructions += steps;
    return steps;
}

bool run_warp(warp *w)
{
    cluster *c = w->cluster;
    uint64_t start = c->steps;

    if (w->polling)
        finish_polls(w);
    while (ready_lanes(w) && !w->blocked_at && c->steps - start < TURN_STEPS) {
        choose_lanes(w);
        if (c->steps > c->job->instruction_limit)
            fault(w, &c->code[w->next], FIRST_LANE(w->active), CUDA_ERROR_LAUNCH_FAILED,
                  "runaway loop: the block is over the limit of %llu warp instructions",
                  (unsigned long long)c->job->instruction_limit);
        c->steps += run_active_lanes(w);
        if (w->gathering)
            finish_gathered(w);
        if (w->polling)
            finish_polls(w);
        if (!w->live)
            retire_warp(w);
        if (w->spin.count >= SPIN_COUNT) {
            w->spin.count = 0;
            w->yielding |= w->active;
            break;
        }
    }
    return c->steps != start;
}

const opcode flow_opcodes[] = {
    {"ret", UNTYPED, "r", .run = run_exit, .allows = UNIFORM},
    {"exit", UNTYPED, "", .run = run_exit},
    {"bra", UNTYPED, "l", .run = run_branch, .allows = UNIFORM},
    {"brx.idx", UNTYPED, "b", .run = run_indexed_branch, .allows = UNIFORM},
    {"call", UNTYPED, "c", .run = run_call, .allows = UNIFORM, .uses = USES_CALLS},
    {"trap", UNTYPED, "", .run = run_trap},
    {"griddepcontrol.wait", UNTYPED, "", .run = run_dependency_wait, .sm = 90},
    {"griddepcontrol.launch_dependents", UNTYPED, "", .run = run_nothing, .sm = 90},
    {"nanosleep", ONLY(U32), "s", .run = run_nothing, .sm = 70},
    {"prefetch", UNTYPED, "g", .run = run_nothing, .allows = IN_SPACE, .needs = CACHE_HINT},
    {"prefetch.L1", UNTYPED, "g", .run = run_nothing, .allows = IN_SPACE},
    {"prefetch.L2", UNTYPED, "g", .run = run_nothing, .allows = IN_SPACE},
    {"prefetchu.L1", UNTYPED, "g", .run = run_nothing},
    {"cp.async.bulk.prefetch.L2", UNTYPED, "gu?*", .run = run_nothing, .allows = CACHE_POLICY,
     .needs = IN_SPACE, .sm = 90, .version = 80},
    {"setmaxnreg.inc.sync", ONLY(U32), "i", .run = run_nothing, .needs = ALIGNED, .sm = 90},
    {"setmaxnreg.dec.sync", ONLY(U32), "i", .run = run_nothing, .needs = ALIGNED, .sm = 90},
    {"createpolicy.fractional", ONLY(B64), "d?f", .run = run_nothing, .needs = CACHE_HINT},
    {"createpolicy.range", ONLY(B64), "dguu", .run = run_nothing, .allows = IN_SPACE,
     .needs = CACHE_HINT},
    {"createpolicy.cvt.L2", ONLY(B64), "ds", .run = run_nothing, .sm = 80},
    {"applypriority", UNTYPED, "gi", .run = run_nothing, .allows = IN_SPACE, .needs = CACHE_HINT},
    {"discard.L2", UNTYPED, "gi", .run = run_nothing, .allows = IN_SPACE, .sm = 80},
    {"pmevent", UNTYPED, "i", .run = run_nothing},
    {"pmevent.mask", UNTYPED, "i", .run = run_nothing},
    {0},
};
