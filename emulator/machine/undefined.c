/* Follows the values that came from unwritten shared memory or from a lane that took no part in a
 * shuffle. CUB loads past the end of its data, compilers widen loads, and partial warps shuffle as
 * whole ones do. So such a value is a fault only once it is used: by anything but arithmetic, a
 * shuffle, or a selection that does not choose it. */
#include "machine.h"

static undefined *state_of(const warp *w, const operand *o)
{
    if (o->kind == REGISTER)
        return &w->undefined[o->index];
    return o->kind == PREDICATE ? &w->undefined[w->cluster->kernel->slot_count + o->index] : NULL;
}

static undefined in_lanes(const undefined *state, lane_mask lanes)
{
    undefined part = state ? *state : (undefined){0};

    part.lanes &= lanes;
    return part;
}

static undefined either(undefined a, undefined b)
{
    undefined both = a.lanes ? a : b;

    both.lanes = a.lanes | b.lanes;
    return both;
}

static void assign(undefined *state, undefined value, lane_mask lanes)
{
    *state = either(value, in_lanes(state, ~lanes));
}

static _Noreturn void report(const warp *w, const undefined *value, const instruction *user)
{
    char use[32] = "";

    if (user != value->origin)
        snprintf(use, sizeof use, ", used on line %u", user->line);
    if (value->origin->passes == SHUFFLES)
        fault(w, value->origin, value->lane, CUDA_ERROR_LAUNCH_FAILED,
              "shuffle reads lane %u, which %s%s", value->place, value->what, use);
    fault(w, value->origin, value->lane, CUDA_ERROR_LAUNCH_FAILED,
          "load of unwritten shared memory at offset %u of '%.64s'%s: a store or a barrier is "
          "missing",
          value->place, value->what, use);
}

static void use(const warp *w, const instruction *in, undefined value)
{
    if (value.lanes)
        report(w, &value, in);
}

static void start_following(warp *w, const undefined *value)
{
    const instruction *in = value->origin;
    const routine *k = w->cluster->kernel;

    /* A compiler leaves no result that nothing reads, so that one is a mistake already. */
    if (in->passes == CONSUMES || !in->has_reader)
        report(w, value, in);
    if (w->holds_undefined)
        return;
    memset(w->undefined, 0, (k->slot_count + k->predicate_count) * sizeof *w->undefined);
    w->undefined_offer.lanes = 0;
    w->holds_undefined = true;
    w->stop = 0;
}

void load_unwritten(warp *w, const access *wanted, unsigned lane, const shared_place *place,
                    uint32_t offset)
{
    const instruction *in = wanted->in;
    undefined value = {LANE(lane), lane, offset - place->inside->offset, place->inside->name, in};

    start_following(w, &value);

    uint32_t element_bytes = wanted->bytes / in->vector;
    uint32_t start = offset - place->offset, end = start + (1U << w->cluster->granule_shift);
    for (uint32_t i = start / element_bytes; i * element_bytes < end; i++)
        assign(state_of(w, &in->operands[i]), value, LANE(lane));
}

/* The lanes whose result depends on this source. */
static lane_mask depending_lanes(const warp *w, const instruction *in, unsigned source)
{
    if (in->passes == SELECTS && source < 3)
        return source == 1 ? read_mask(w, &in->operands[3]) : ~read_mask(w, &in->operands[3]);
    if (in->passes != ANDS && in->passes != ORS)
        return ALL_LANES;

    const operand *other = &in->operands[3 - source];
    return state_of(w, other)->lanes |
           (in->passes == ANDS ? read_mask(w, other) : ~read_mask(w, other));
}

void follow_undefined(warp *w, const instruction *in, lane_mask lanes)
{
    const routine *k = w->cluster->kernel;
    undefined result = {0};

    use(w, in, in_lanes(&w->undefined[k->slot_count + in->guard], w->active));
    /* A function would put these registers aside, and use their slots for its own. */
    if (in->run == run_call || in->run == run_return)
        for (uint32_t i = FIRST_REGISTER; i < k->slot_count + k->predicate_count; i++)
            use(w, in, in_lanes(&w->undefined[i], i == k->slot_count + SINK_PREDICATE ? 0 : lanes));
    for (unsigned i = 0; i < in->operand_count; i++) {
        if (in->operands[i].written)
            continue;

        undefined source =
            in_lanes(state_of(w, &in->operands[i]), lanes & depending_lanes(w, in, i));
        if (in->passes >= COMPUTES)
            result = either(result, source);
        else if (in->passes == SHUFFLES && i == 2)
            assign(&w->undefined_offer, source, lanes);
        else
            use(w, in, source);
    }
    for (unsigned i = 0; i < in->operand_count; i++)
        if (in->operands[i].written && state_of(w, &in->operands[i]))
            assign(state_of(w, &in->operands[i]), result, lanes);
}

void shuffle_absent(warp *w, const instruction *in, unsigned lane, unsigned from)
{
    const char *why =
        w->live & LANE(from) ? "is not in the member mask" : "has exited or never ran";
    undefined value = {LANE(lane), lane, from, why, in};

    start_following(w, &value);
    assign(state_of(w, in->operands), value, LANE(lane));
}

void shuffle_undefined(warp *w, const instruction *in, unsigned lane, unsigned from)
{
    undefined value = w->undefined_offer;

    value.lanes = (value.lanes >> from & 1) << lane;
    assign(state_of(w, in->operands), value, LANE(lane));
}
