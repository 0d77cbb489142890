#include "instruction.h"

enum { NO_IDENTITY = -1 };

/* An opcode is NULL where the operation does not apply. One that ends in '.' takes the type's name,
 * and one that ends in 'b' its width. */
static const struct operation {
    const char *on_integers, *on_floats, *on_conditions;
    int identity; /* of the second operand */
    bool commutes;
} operations[] = {
    [PTX_ADD] = {"add.", "add.rn.", NULL, 0, true},
    [PTX_SUB] = {"sub.", "sub.rn.", NULL, 0, false},
    [PTX_MUL] = {"mul.lo.", "mul.rn.", NULL, 1, true},
    [PTX_MUL_HIGH] = {"mul.hi.", NULL, NULL, NO_IDENTITY, true},
    [PTX_DIV] = {"div.", "div.rn.", NULL, 1, false},
    [PTX_REM] = {"rem.", NULL, NULL, NO_IDENTITY, false},
    [PTX_MIN] = {"min.", "min.", NULL, NO_IDENTITY, true},
    [PTX_MAX] = {"max.", "max.", NULL, NO_IDENTITY, true},
    [PTX_AND] = {"and.b", NULL, "and.", NO_IDENTITY, true},
    [PTX_OR] = {"or.b", NULL, "or.", 0, true},
    [PTX_XOR] = {"xor.b", NULL, "xor.", 0, true},
    [PTX_SHL] = {"shl.b", NULL, NULL, 0, false},
    [PTX_SHR] = {"shr.", NULL, NULL, 0, false},
    [PTX_COPY_SIGN] = {NULL, "copysign.", NULL, NO_IDENTITY, false},
    [PTX_EQ] = {"setp.eq.", "setp.eq.", NULL, NO_IDENTITY, true},
    [PTX_NE] = {"setp.ne.", "setp.neu.", NULL, NO_IDENTITY, true},
    [PTX_LT] = {"setp.lt.", "setp.lt.", NULL, NO_IDENTITY, false},
    [PTX_LE] = {"setp.le.", "setp.le.", NULL, NO_IDENTITY, false},
    [PTX_GT] = {"setp.gt.", "setp.gt.", NULL, NO_IDENTITY, false},
    [PTX_GE] = {"setp.ge.", "setp.ge.", NULL, NO_IDENTITY, false},
};

static operand_text opcode_for(const struct operation *operation, ptx_value like)
{
    const char *stem = like.type == PTX_PRED     ? operation->on_conditions
                       : ptx_is_float(like.type) ? operation->on_floats
                                                 : operation->on_integers;
    operand_text out = {"?"};

    if (!stem) {
        const char *name = operation->on_integers ? operation->on_integers : operation->on_floats;
        ptx_mistake(like.writer, "%s%s does not exist", name, ptx_type_name(like.type));
        return out;
    }
    int length = snprintf(out.text, sizeof out.text, "%s", stem);
    if (stem[length - 1] == 'b')
        snprintf(out.text + length, sizeof out.text - length, "%u", 8 * ptx_type_bytes(like.type));
    else
        snprintf(out.text + length, sizeof out.text - length, "%s", ptx_type_name(like.type));
    return out;
}

static bool equals(ptx_value value, int number)
{
    return !value.id && value.writer &&
           ptx_same(value, ptx_constant(value.writer, value.type, number));
}

static bool changes_nothing(ptx_operation operation, ptx_value operand)
{
    /* -0 + 0 is +0. */
    if (operation == PTX_ADD && ptx_is_float(operand.type))
        return false;
    return operations[operation].identity != NO_IDENTITY &&
           equals(operand, operations[operation].identity);
}

/* Integer arithmetic on constants costs no instruction. Gives no value where it must be written. */
static ptx_value fold_constants(ptx_operation operation, ptx_value a, ptx_value b)
{
    if (a.type < PTX_U32 || a.type > PTX_S64)
        return PTX_ALWAYS;
    if ((operation == PTX_MUL || operation == PTX_AND) && (equals(a, 0) || equals(b, 0)))
        return ptx_constant(a.writer, a.type, 0);
    if (a.id || b.id || operation > PTX_MUL)
        return PTX_ALWAYS;
    a.bits =
        operation == PTX_MUL ? a.bits * b.bits : a.bits + (operation == PTX_ADD ? b.bits : -b.bits);
    a.bits = ptx_type_bytes(a.type) == 8 ? a.bits : (uint32_t)a.bits;
    return a;
}

ptx_value ptx_binary(ptx_operation operation, ptx_value a, ptx_value b)
{
    if (operation == PTX_AND && (a.type == PTX_NONE || b.type == PTX_NONE))
        return a.type == PTX_NONE ? b : a;

    ptx_value like = a.writer ? a : b;
    bool is_shift = operation == PTX_SHL || operation == PTX_SHR;
    a = ptx_typed(like.writer, like.type, a);
    b = ptx_typed(like.writer, is_shift ? PTX_U32 : like.type, b);
    ptx_value folded = fold_constants(operation, a, b);
    if (folded.writer)
        return folded;
    if (changes_nothing(operation, b))
        return a;
    if (operations[operation].commutes && changes_nothing(operation, a))
        return b;
    return INSTRUCTION(operation >= PTX_EQ ? PTX_PRED : like.type,
                       opcode_for(&operations[operation], like).text, a, b);
}

ptx_value ptx_fused(ptx_value a, ptx_value b, ptx_value c)
{
    static const struct operation fused = {.on_integers = "mad.lo.", .on_floats = "fma.rn."};
    ptx_value like = a.writer ? a : b.writer ? b : c;

    a = ptx_typed(like.writer, like.type, a);
    b = ptx_typed(like.writer, like.type, b);
    c = ptx_typed(like.writer, like.type, c);
    if (equals(b, 1))
        return ptx_add(a, c);
    if (!ptx_is_float(like.type) && (equals(a, 0) || equals(b, 0)))
        return c;
    if (!ptx_is_float(like.type) && (equals(c, 0) || (!a.id && !b.id)))
        return ptx_add(ptx_mul(a, b), c);
    return INSTRUCTION(like.type, opcode_for(&fused, like).text, a, b, c);
}

ptx_value ptx_choose(ptx_value condition, ptx_value yes, ptx_value no)
{
    static const struct operation choice = {.on_integers = "selp.", .on_floats = "selp."};
    ptx_value like = yes.writer ? yes : no;

    if (!like.writer)
        ptx_mistake(condition.writer, "ptx_select() needs one choice that has a type");
    yes = ptx_typed(like.writer, like.type, yes);
    no = ptx_typed(like.writer, like.type, no);
    if (condition.type == PTX_NONE)
        return yes;
    condition = ptx_typed(like.writer, PTX_PRED, condition);
    return INSTRUCTION(like.type, opcode_for(&choice, like).text, yes, no, condition);
}

static ptx_value signed_unary(const char *stem, ptx_value a)
{
    const struct operation operation = {.on_integers = stem, .on_floats = stem};

    if (a.type == PTX_U32 || a.type == PTX_U64)
        ptx_mistake(a.writer, "%s%s does not exist", stem, ptx_type_name(a.type));
    return INSTRUCTION(a.type, opcode_for(&operation, a).text, a);
}

ptx_value ptx_neg(ptx_value a)
{
    return signed_unary("neg.", a);
}

ptx_value ptx_abs(ptx_value a)
{
    return signed_unary("abs.", a);
}

ptx_value ptx_not(ptx_value a)
{
    static const struct operation negation = {.on_integers = "not.b", .on_conditions = "not."};

    return INSTRUCTION(a.type, opcode_for(&negation, a).text, a);
}

ptx_value ptx_is_nan(ptx_value a)
{
    return ptx_ne(a, a);
}
