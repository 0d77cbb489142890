#include "instruction.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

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
    return value.id ? value
                    : INSTRUCTION(value.type, types[value.type].bytes == 8 ? "mov.b64" : "mov.b32",
                                  value);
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

typedef struct written {
    char text[192];
    ptx_value result;
} written;

static int compare_written(const void *a, const void *b)
{
    return strcmp(((const written *)a)->text, ((const written *)b)->text);
}

/* The earlier or a new record of an instruction; NULL if memory ran out. */
static written *look_up(ptx_writer *w, const char *head, const char *tail)
{
    written *wanted = calloc(1, sizeof *wanted), **found = NULL;

    if (wanted) {
        snprintf(wanted->text, sizeof wanted->text, "%s%s", head, tail);
        found = tsearch(wanted, &w->written, compare_written);
    }
    if (!found || *found != wanted)
        free(wanted);
    return found ? *found : NULL;
}

ptx_value ptx_compute(ptx_writer *w, ptx_type result, const char *head, const char *tail,
                      bool may_repeat)
{
    written *earlier = w && w->merges_repeats && may_repeat ? look_up(w, head, tail) : NULL;

    if (earlier && earlier->result.id && is_in_scope(earlier->result))
        return ptx_reinterpret(earlier->result, result);
    ptx_value made = ptx_new_register(w, result);
    ptx_line(w, LINE_PURE, "%s %s%s", head, SPELL(made), tail);
    if (earlier)
        earlier->result = made;
    return made;
}

/* Gives the operands' writer, and whether none of them is a variable. */
static ptx_writer *check_operands(const char *text, const ptx_value *operands, int count,
                                  bool *are_fixed)
{
    ptx_writer *w = NULL;

    *are_fixed = true;
    for (int i = 0; i < count; i++) {
        w = w ? w : operands[i].writer;
        *are_fixed = *are_fixed && !(operands[i].id && operands[i].bits);
    }
    for (int i = 0; i < count; i++)
        if (operands[i].type == PTX_NONE)
            ptx_mistake(w, "an operand of %s was never set", text);
    return w;
}

ptx_value ptx_instruction(ptx_type result, const char *opcode, const ptx_value *operands, int count)
{
    bool are_fixed;
    ptx_writer *w = check_operands(opcode, operands, count, &are_fixed);
    char list[128] = "";

    for (int i = 0, length = 0; i < count; i++)
        length += snprintf(list + length, sizeof list - length, ", %.24s", SPELL(operands[i]));
    return ptx_compute(w, result, opcode, list, are_fixed);
}

ptx_value ptx_assemble(bool is_pure, ptx_value guard, ptx_type result, const char *text,
                       const ptx_value *operands, int count)
{
    bool are_fixed;
    ptx_writer *w = check_operands(text, operands, count, &are_fixed);
    ptx_value made = is_pure || result == PTX_NONE ? PTX_ALWAYS : ptx_new_register(w, result);
    char line[176] = "";
    size_t length = 0;

    for (const char *at = text; *at && length + 1 < sizeof line; at++) {
        int number = at[0] == '$' ? at[1] - '0' : -1;
        if (*at < ' ' || *at > '~' || strchr(";/@", *at) ||
            (*at == '%' && strchr(BANK_LETTERS, at[1]) && at[1] && at[2] <= '9') ||
            (*at == '$' && (number < (result == PTX_NONE) || number > count)))
            ptx_mistake(w, "an instruction's text is one line, and names values as $0 to $%d",
                        count);
        else if (number > 0 || (number == 0 && !is_pure))
            length += snprintf(line + length, sizeof line - length, "%s",
                               SPELL(number ? operands[number - 1] : made)),
                at++;
        else
            line[length++] = *at;
    }
    char *place = strchr(line, ' ');
    if (length + 1 >= sizeof line || (is_pure && (!place || strncmp(place, " $0,", 4) != 0))) {
        ptx_mistake(w, "an instruction's text is too long, or its first operand is not $0");
        return ptx_new_register(w, result);
    }
    if (!is_pure) {
        ptx_line(w, LINE_EFFECT, "%s%s", ptx_spell_guard(guard).text, line);
        return made;
    }
    *place = '\0';
    return ptx_compute(w, result, line, place + strlen(" $0"), are_fixed);
}

ptx_value ptx_join_halves(ptx_type type, ptx_value low, ptx_value high)
{
    low = ptx_in_register(low);
    high = ptx_in_register(high);
    return ptx_asm(type,
                   ptx_type_bytes(type) == 8 ? "mov.b64 $0, {$1, $2}" : "mov.b32 $0, {$1, $2}", low,
                   high);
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
