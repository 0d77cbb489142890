#include "instruction.h"

#include <ptxrt/sdk/warp.h>

ptx_value ptx_shuffle(ptx_value value, ptx_shuffle_mode mode, ptx_value which, int lanes)
{
    static const char *const modes[] = {"idx", "up", "bfly"};

    if (ptx_type_bytes(value.type) == 8) {
        ptx_value halves[2];
        ptx_split_halves(value, halves);
        for (int i = 0; i < 2; i++)
            halves[i] = ptx_shuffle(halves[i], mode, which, lanes);
        return ptx_join_halves(value.type, halves[0], halves[1]);
    }
    value = ptx_in_register(value);
    ptx_value other = ptx_new_register(value.writer, value.type);
    ptx_line(value.writer, LINE_PURE, "shfl.sync.%s.b32 %s, %s, %s, %d, 0xffffffff", modes[mode],
             SPELL(other), SPELL(value), SPELL(ptx_typed(value.writer, PTX_U32, which)),
             (PTX_WARP - lanes) << 8 | (mode == PTX_FROM_BELOW ? 0 : PTX_WARP - 1));
    return other;
}

ptx_value ptx_ballot(ptx_value condition)
{
    return ptx_asm_volatile(PTX_ALWAYS, PTX_U32, "vote.sync.ballot.b32 $0, $1, 0xffffffff",
                            condition);
}

ptx_value ptx_lanes_scan(ptx_value value, ptx_fold_fn *fold, int lanes)
{
    ptx_value lane = ptx_and(ptx_special(value.writer, "tid.x"), lanes - 1);

    for (int distance = 1; distance < lanes; distance *= 2) {
        ptx_value below = ptx_shuffle(value, PTX_FROM_BELOW, ptx_c_integer(distance), lanes);
        ptx_value folded = fold(below, value);
        value = ptx_select(ptx_ge(lane, distance), folded, value);
    }
    return value;
}

ptx_value ptx_atomic(ptx_operation operation, ptx_place place, ptx_value value, ptx_value guard)
{
    const char *name = operation == PTX_MIN ? "min" : operation == PTX_MAX ? "max" : "add";
    char text[80];

    if (ptx_is_float(value.type) || (name[0] == 'a' && operation != PTX_ADD))
        ptx_mistake(value.writer, "an atomic adds integers, or takes their minimum or maximum");
    snprintf(text, sizeof text, "atom.%s.%s.%s $0, [$1+%d], $2", ptx_space_name(place.space), name,
             ptx_type_name(operation == PTX_ADD && value.type == PTX_S64 ? PTX_U64 : value.type),
             place.offset);
    return ptx_asm_volatile(guard, value.type, text, place.address, value);
}
