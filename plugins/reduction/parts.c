/* The launches that read no element of x. */
#include "kernel.h"

/* Gives the identity where the guard fails. */
static ptx_state load_part(const kernel *k, ptx_place place, ptx_value guard)
{
    ptx_state state = k->identity;
    int32_t value_bytes = ptx_state_bytes(state) / state.count;

    for (int i = 0; i < state.count; i++) {
        ptx_value value = ptx_load(ptx_skip(place, i * value_bytes), state.at[i].type, guard);
        state.at[i] = ptx_select(guard, value, state.at[i]);
    }
    return state;
}

/* Merges the parts `first`, `first` + members and so on, of the output at `parts`. */
static ptx_state merge_trip(const kernel *k, ptx_place parts, ptx_value first, ptx_value count)
{
    const variant *v = k->v;
    ptx_value part_bytes = ptx_mul(ARG(k, outputs), ptx_state_bytes(k->identity));
    ptx_value left = ptx_sub(count, first);
    ptx_state states[MOST_LOADS] = {{0}};

    parts.address = ptx_fma(first, part_bytes, parts.address);
    part_bytes = ptx_mul(part_bytes, v->members);
    for (int i = 0; i < v->loads; i++) {
        states[i] = load_part(k, parts, i ? ptx_gt(left, i * v->members) : PTX_ALWAYS);
        parts.address = ptx_add(parts.address, part_bytes);
    }
    for (int half = v->loads / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            states[i] = k->op->merge(states[i], states[i + half], k->op);
    return states[0];
}

/* A team merges each output's parts, always in the same order. Teams interleave, so that
 * neighbouring threads read neighbouring outputs. */
void emit_parts(const kernel *k)
{
    const variant *v = k->v;
    int teams = v->threads / v->members, trip = v->members * v->loads;
    ptx_team team = ptx_team_of(k->w, (ptx_team_shape){v->threads, v->members, teams, 1});
    share s = share_of(k, number_in_grid(k, teams, team.index));
    ptx_value count = ptx_select(s.is_real, ARG(k, length), 0);
    ptx_place parts = ptx_step(ptx_global(ARG(k, parts_in)), s.task, ptx_state_bytes(k->identity));
    ptx_value start = ptx_fma(s.slice, trip, ptx_convert(team.rank, PTX_U64));
    ptx_value step = v->is_split ? ptx_mul(ARG(k, slices.value), trip) : u64_constant(k, trip);
    ptx_state total = start_total(k);

    ptx_comment(k->w, "Each thread merges its share of the parts");
    PTX_FOR (first, start, count, step)
        absorb(k, &total, merge_trip(k, parts, first, count));
    ptx_comment(k->w, "Merge over the team, whose first thread stores the result");
    ptx_team_merge(&team, &total, 1, k->merger);
    ptx_value y = locate_output(k, s.task).addresses[Y];
    deliver(k, &s, s.task, y, total, ptx_and(s.is_real, ptx_eq(team.rank, 0)));
}

/* Each output is the op's result for no elements. */
void emit_nothing(const kernel *k)
{
    share s = share_of(k, number_in_grid(k, k->v->threads, ptx_special(k->w, "tid.x")));
    ptx_value y = locate_output(k, s.task).addresses[Y];

    ptx_store_element(ptx_global(y), k->v->y_dtype, ptx_constant(k->w, k->type, k->op->of_nothing),
                      s.is_real);
}
