#include "instruction.h"

#include <inttypes.h>

static const struct {
    const char *name;
    uint32_t bytes;
    int bank;
} types[] = {
    [PTX_NONE] = {"no value", 0, 0},   [PTX_PRED] = {"pred", 0, 0},
    [PTX_B16] = {"b16", 2, 1},         [PTX_U32] = {"u32", 4, 2},
    [PTX_S32] = {"s32", 4, 2},         [PTX_U64] = {"u64", 8, 3},
    [PTX_S64] = {"s64", 8, 3},         [PTX_F32] = {"f32", 4, 2},
    [PTX_F64] = {"f64", 8, 3},         [PTX_C_INTEGER] = {"a C integer", 0, 0},
    [PTX_C_REAL] = {"a C real", 0, 0},
};

const char *ptx_type_name(ptx_type type)
{
    return types[type].name;
}

uint32_t ptx_type_bytes(ptx_type type)
{
    return types[type].bytes;
}

bool ptx_is_float(ptx_type type)
{
    return type == PTX_F32 || type == PTX_F64;
}

ptx_value ptx_new_register(ptx_writer *w, ptx_type type)
{
    if (!w)
        return PTX_ALWAYS;
    return (ptx_value){w, type, ++w->registers[types[type].bank], w->open_blocks[w->depth], 0};
}

ptx_value ptx_in_register(ptx_value value)
{
    return value.id ? value : ptx_variable(value);
}

static bool is_in_scope(ptx_value value)
{
    for (uint32_t depth = 0; depth <= value.writer->depth; depth++)
        if (value.writer->open_blocks[depth] == value.block)
            return true;
    return false;
}

operand_text ptx_spell(ptx_value value)
{
    operand_text out;
    const size_t room = sizeof out.text;

    if (value.id && !is_in_scope(value))
        ptx_mistake(value.writer, "a value is used outside the PTX_IF or PTX_FOR that made it");
    if (value.id)
        snprintf(out.text, room, "%%%c%u", BANK_LETTERS[types[value.type].bank], value.id);
    else if (value.type == PTX_F32)
        snprintf(out.text, room, "0f%08" PRIX64, value.bits);
    else if (value.type == PTX_F64)
        snprintf(out.text, room, "0d%016" PRIX64, value.bits);
    else if (value.type == PTX_S32)
        snprintf(out.text, room, "%" PRId32, (int32_t)value.bits);
    else
        snprintf(out.text, room, value.bits >> 16 ? "0x%" PRIx64 : "%" PRIu64, value.bits);
    return out;
}

operand_text ptx_spell_guard(ptx_value guard)
{
    operand_text out = {""};

    if (guard.type == PTX_PRED)
        snprintf(out.text, sizeof out.text, "@%.16s ", SPELL(guard));
    else if (guard.type != PTX_NONE)
        ptx_mistake(guard.writer, "a guard is %s, not a condition", ptx_type_name(guard.type));
    return out;
}

ptx_value ptx_instruction(ptx_type result, const char *opcode, const ptx_value *operands, int count)
{
    ptx_writer *w = NULL;
    char list[128] = "";
    int length = 0;

    for (int i = 0; i < count; i++) {
        w = w ? w : operands[i].writer;
        length += snprintf(list + length, sizeof list - length, ", %.24s", SPELL(operands[i]));
    }
    for (int i = 0; i < count; i++)
        if (operands[i].type == PTX_NONE)
            ptx_mistake(w, "an operand of %s was never set", opcode);
    ptx_value made = ptx_new_register(w, result);
    ptx_line(w, LINE_PURE, "%s %s%s", opcode, SPELL(made), list);
    return made;
}

ptx_value ptx_join_halves(ptx_type type, ptx_value low, ptx_value high)
{
    low = ptx_in_register(low);
    high = ptx_in_register(high);
    ptx_value whole = ptx_new_register(low.writer, type);

    ptx_line(low.writer, LINE_PURE, "mov.b%u %s, {%s, %s}", 8 * ptx_type_bytes(type), SPELL(whole),
             SPELL(low), SPELL(high));
    return whole;
}

void ptx_split_halves(ptx_value whole, ptx_value halves[2])
{
    uint32_t bytes = ptx_type_bytes(whole.type);

    whole = ptx_in_register(whole);
    for (int i = 0; i < 2; i++)
        halves[i] = ptx_new_register(whole.writer, bytes == 8 ? PTX_U32 : PTX_B16);
    ptx_line(whole.writer, LINE_PURE, "mov.b%u {%s, %s}, %s", 8 * bytes, SPELL(halves[0]),
             SPELL(halves[1]), SPELL(whole));
}
