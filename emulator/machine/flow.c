/* Runs one warp: which lanes go next, branches and exits. */
#include "machine.h"

/* A warp gives way after this many instructions, in case it is waiting on another. */
enum { TURN_STEPS = 1 << 16 };

void park(warp *w, lane_mask lanes, uint32_t place)
{
    for (EACH_LANE(lane, lanes))
        w->place[lane] = place;
    w->active &= ~lanes;
    w->stop = 0;
}

static void run_branch(warp *w, const instruction *in, lane_mask lanes)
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

static void run_exit(warp *w, const instruction *in, lane_mask lanes)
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

static void run_nothing(warp *w, const instruction *in, lane_mask lanes)
{
    (void)w, (void)in, (void)lanes;
}

static lane_mask ready_lanes(const warp *w)
{
    return w->live & ~w->gathering & ~w->polling;
}

/* Activates the lanes that are furthest behind, to run until they catch up with others. */
static void choose_lanes(warp *w)
{
    lane_mask ready = ready_lanes(w);

    if (w->active == ready) {
        w->stop = UINT32_MAX;
        return;
    }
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

static uint32_t run_active_lanes(warp *w)
{
    const instruction *code = w->cluster->kernel->code;
    const lane_mask *predicates = w->predicates;
    lane_mask active = w->active;
    instruction_counts *profile = w->cluster->job->profile;
    uint32_t steps = 0;

    for (; w->next < w->stop; steps++) {
        const instruction *in = &code[w->next++];
        lane_mask lanes = active & (predicates[in->guard] ^ in->guard_flip);

        if (profile) {
            profile[in - code].issues++;
            profile[in - code].lanes += __builtin_popcount(lanes);
        }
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
            fault(w, &c->kernel->code[w->next], FIRST_LANE(w->active), CUDA_ERROR_LAUNCH_FAILED,
                  "runaway loop: the block is over the limit of %llu warp instructions",
                  (unsigned long long)c->job->instruction_limit);
        c->steps += run_active_lanes(w);
        if (w->gathering)
            finish_gathered(w);
        if (w->polling)
            finish_polls(w);
        if (!w->live)
            retire_warp(w);
    }
    return c->steps != start;
}

/* The parser ends every entry with the first row. */
const opcode flow_opcodes[] = {
    {"ret", UNTYPED, "", .run = run_exit, .allows = UNIFORM},
    {"exit", UNTYPED, "", .run = run_exit},
    {"bra", UNTYPED, "l", .run = run_branch, .allows = UNIFORM},
    {"trap", UNTYPED, "", .run = run_trap},
    {"griddepcontrol.wait", UNTYPED, "", .run = run_dependency_wait, .sm = 90},
    {"griddepcontrol.launch_dependents", UNTYPED, "", .run = run_nothing, .sm = 90},
    {"nanosleep", ONLY(U32), "s", .run = run_nothing, .sm = 70},
    {"prefetch", UNTYPED, "g", .run = run_nothing, .allows = IN_SPACE, .needs = CACHE_HINT},
    {"prefetch.L1", UNTYPED, "g", .run = run_nothing, .allows = IN_SPACE},
    {"prefetch.L2", UNTYPED, "g", .run = run_nothing, .allows = IN_SPACE},
    {"createpolicy.fractional", ONLY(B64), "d?f", .run = run_nothing, .needs = CACHE_HINT},
    {0},
};
