/* Where values come from: numbers, arguments, special registers, variables and conversions. */
#include "instruction.h"

#include <string.h>

ptx_value ptx_c_integer(int64_t number)
{
    return (ptx_value){.type = PTX_C_INTEGER, .bits = (uint64_t)number};
}

ptx_value ptx_c_real(double number)
{
    ptx_value real = {.type = PTX_C_REAL};

    memcpy(&real.bits, &number, sizeof number);
    return real;
}

ptx_value ptx_c_value(ptx_value value)
{
    return value;
}

static uint64_t float_bits(ptx_type type, ptx_value number)
{
    double real = (double)(int64_t)number.bits;

    if (number.type == PTX_C_REAL)
        memcpy(&real, &number.bits, sizeof real);
    if (type == PTX_F64)
        return ptx_c_real(real).bits;
    float narrow = (float)real;
    uint32_t bits;
    memcpy(&bits, &narrow, sizeof bits);
    return bits;
}

ptx_value ptx_typed(ptx_writer *w, ptx_type type, ptx_value number)
{
    uint32_t bytes = ptx_type_bytes(type);
    int64_t integer = (int64_t)number.bits;
    ptx_value constant = {.writer = w, .type = type};

    if (number.type == type)
        return number;
    if (number.type < PTX_C_INTEGER || !bytes || (number.type == PTX_C_REAL && !ptx_is_float(type)))
        ptx_mistake(w, "mixed types: %s where %s is needed", ptx_type_name(number.type),
                    ptx_type_name(type));
    else if (ptx_is_float(type))
        constant.bits = float_bits(type, number);
    else if (bytes < 8 && (integer < INT32_MIN || integer > UINT32_MAX))
        ptx_mistake(w, "the number %lld does not fit %s", (long long)integer, ptx_type_name(type));
    else
        constant.bits = bytes == 8 ? number.bits : (uint32_t)number.bits;
    return constant;
}

bool ptx_same(ptx_value a, ptx_value b)
{
    return a.type == b.type && a.id == b.id && a.bits == b.bits;
}

ptx_value ptx_arg_at(ptx_writer *w, ptx_type type, size_t offset)
{
    char head[32], tail[48];

    if (offset + ptx_type_bytes(type) > w->kernel.argument_bytes)
        ptx_mistake(w, "the argument at byte %zu lies past argument_bytes", offset);
    snprintf(head, sizeof head, "ld.param.%s", ptx_type_name(type));
    snprintf(tail, sizeof tail, ", [arguments+%zu]", offset);
    return ptx_compute(w, type, head, tail, true);
}

ptx_value ptx_real_at(ptx_writer *w, ptx_type type, size_t offset)
{
    size_t field = type == PTX_F64 ? offsetof(ptx_real, f64) : offsetof(ptx_real, f32);

    return ptx_arg_at(w, type, offset + field);
}

ptx_value ptx_special(ptx_writer *w, const char *name)
{
    char tail[48];

    if (!name[0] || name[strspn(name, "abcdefghijklmnopqrstuvwxyz_.")])
        ptx_mistake(w, "a special register's name is like \"tid.x\"");
    snprintf(tail, sizeof tail, ", %%%s", name);
    return ptx_compute(w, PTX_U32, "mov.u32", tail, strncmp(name, "clock", 5) != 0);
}

void ptx_assign(ptx_value variable, ptx_value value)
{
    if (!variable.id)
        ptx_mistake(variable.writer, "ptx_set() needs a ptx_variable()");
    value = ptx_typed(variable.writer, variable.type, value);
    ptx_line(variable.writer, LINE_PURE, "mov.%s %s, %s", ptx_type_name(variable.type),
             SPELL(variable), SPELL(value));
}

ptx_value ptx_variable(ptx_value initial)
{
    ptx_value variable = ptx_new_register(initial.writer, initial.type);

    ptx_assign(variable, initial);
    variable.bits = 1;
    return variable;
}

ptx_value ptx_reinterpret(ptx_value a, ptx_type type)
{
    if (ptx_type_bytes(a.type) != ptx_type_bytes(type))
        ptx_mistake(a.writer, "%s and %s differ in size", ptx_type_name(a.type),
                    ptx_type_name(type));
    else
        a.type = type;
    return a;
}

ptx_value ptx_convert(ptx_value a, ptx_type type)
{
    bool from_float = ptx_is_float(a.type), to_float = ptx_is_float(type);
    char opcode[40];

    if (a.type == type)
        return a;
    if (a.type < PTX_U32 || type < PTX_U32)
        ptx_mistake(a.writer, "no conversion from %s to %s", ptx_type_name(a.type),
                    ptx_type_name(type));
    if (!from_float && !to_float && ptx_type_bytes(a.type) == ptx_type_bytes(type))
        return ptx_reinterpret(a, type);
    if (!a.id && !from_float && a.bits <= INT32_MAX)
        return ptx_constant(a.writer, type, a.bits);

    const char *rounding = to_float ? (a.type == PTX_F32 ? "" : ".rn") : (from_float ? ".rzi" : "");
    snprintf(opcode, sizeof opcode, "cvt%s.%s.%s", rounding, ptx_type_name(type),
             ptx_type_name(a.type));
    return INSTRUCTION(type, opcode, ptx_in_register(a));
}
