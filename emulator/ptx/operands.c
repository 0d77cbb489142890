/* An instruction's operands, read by its shape and checked against its type. */
#include "machine/formats.h"
#include "parser.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OPERANDS = 12 };

typedef struct operand_list {
    operand at[MAX_OPERANDS];
    unsigned count;
} operand_list;

/* How a register's width may differ from the type that an instruction gives it. */
typedef enum fit { EXACT, MAY_BE_WIDER, ANY_WIDTH } fit;

static const struct {
    const char *name;
    bool has_dimensions;
    unsigned sm;
} specials[] = {
    [TID] = {"%tid", true, 0},
    [NTID] = {"%ntid", true, 0},
    [CTAID] = {"%ctaid", true, 0},
    [NCTAID] = {"%nctaid", true, 0},
    [CLUSTERID] = {"%clusterid", true, 90},
    [NCLUSTERID] = {"%nclusterid", true, 90},
    [CLUSTER_CTAID] = {"%cluster_ctaid", true, 90},
    [CLUSTER_NCTAID] = {"%cluster_nctaid", true, 90},
    [LANEID] = {"%laneid", false, 0},
    [WARPID] = {"%warpid", false, 0},
    [CLUSTER_CTARANK] = {"%cluster_ctarank", false, 90},
    [CLUSTER_NCTARANK] = {"%cluster_nctarank", false, 90},
    [DYNAMIC_SMEM_SIZE] = {"%dynamic_smem_size", false, 0},
    [LANEMASK_EQ] = {"%lanemask_eq", false, 0},
    [LANEMASK_LT] = {"%lanemask_lt", false, 0},
    [LANEMASK_LE] = {"%lanemask_le", false, 0},
    [LANEMASK_GT] = {"%lanemask_gt", false, 0},
    [LANEMASK_GE] = {"%lanemask_ge", false, 0},
};

/* How the names of PTX's other special registers begin. */
static const char *const unimplemented_specials[] = {
    "%aggr_smem",     "%clock",       "%current_graph", "%envreg",  "%globaltimer",
    "%gridid",        "%is_explicit", "%nsmid",         "%nwarpid", "%pm",
    "%reserved_smem", "%smid",        "%total_smem"};

static bool find_special(parser *p, token name, operand *found)
{
    const char *end = name.text + name.length;
    bool has_dimension = name.length > 2 && end[-2] == '.' && end[-1] >= 'x' && end[-1] <= 'z';

    name.length -= has_dimension ? 2 : 0;
    for (uint32_t i = 0; i < LENGTH_OF(specials); i++) {
        if (specials[i].has_dimensions != has_dimension || !spells(name, specials[i].name))
            continue;
        require_sm(p, specials[i].sm, name);
        *found = (operand){.kind = SPECIAL, .index = i, .value = has_dimension ? end[-1] - 'x' : 0};
        return true;
    }
    return false;
}

static bool is_untyped(value_type type)
{
    return type >= B8 && type <= B64;
}

static bool register_fits(value_type declared, value_type wanted, fit rule)
{
    if (declared == PRED || wanted == PRED)
        return declared == wanted;
    if (rule == ANY_WIDTH)
        return true;
    if (!is_untyped(declared) && !is_untyped(wanted) && is_float(declared) != is_float(wanted))
        return false;
    if (rule == MAY_BE_WIDER && (is_untyped(declared) || !is_float(wanted)))
        return type_bits(declared) >= type_bits(wanted);
    return type_bits(declared) == type_bits(wanted);
}

static bool find_fitting_register(parser *p, token name, value_type type, fit rule, operand *found)
{
    value_type declared;
    uint32_t index;

    if (!find_register(p, name, &declared, &index))
        return false;
    if (!register_fits(declared, type, rule))
        reject(p, "the type of register '%.*s' does not suit this operand", SPELLING(name));
    *found = (operand){
        .kind = type == PRED ? PREDICATE : REGISTER, .bits = type_bits(declared), .index = index};
    return true;
}

static operand parse_register(parser *p, value_type type, fit rule)
{
    token name = expect_name(p);
    operand found;

    if (!find_fitting_register(p, name, type, rule, &found))
        reject(p, "there is no register '%.*s'", SPELLING(name));
    return found;
}

operand parse_predicate(parser *p)
{
    bool negated = accept_token(p, "!");
    operand found = {.kind = PREDICATE, .index = TRUE_PREDICATE};

    if (accept_token(p, "-") || p->next.kind == NUMBER)
        negated ^= !expect_count(p, UINT32_MAX, "the constant");
    else
        found = parse_register(p, PRED, EXACT);
    found.negated = negated;
    return found;
}

static operand parse_result(parser *p, value_type type, fit rule)
{
    operand found = {.kind = REGISTER, .bits = type_bits(type), .index = SINK_REGISTER};

    if (!accept_token(p, "_"))
        found = parse_register(p, type, rule);
    else if (type == PRED)
        found = (operand){.kind = PREDICATE, .index = SINK_PREDICATE};
    found.written = true;
    return found;
}

/* Gives the width of a floating-point constant, or 0 when the number is an integer. */
static unsigned read_float(parser *p, token number, uint64_t *bits)
{
    char marker = number.length > 1 && *number.text == '0' ? number.text[1] | ' ' : 0;
    unsigned width = marker == 'f' ? 32 : 64;
    char *end = NULL;

    if (marker == 'f' || marker == 'd') {
        if (number.length == 2 + (int)width / 4)
            *bits = strtoull(number.text + 2, &end, 16);
    } else if (marker != 'x' && (memchr(number.text, '.', number.length) ||
                                 memchr(number.text, 'e', number.length))) {
        locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);

        if (!plain)
            reject_for_memory(p);
        *bits = f64_bits(strtod_l(number.text, &end, plain));
        freelocale(plain);
    } else {
        return 0;
    }
    if (end != number.text + number.length)
        reject(p, "'%.*s' is not a number", SPELLING(number));
    return width;
}

static uint64_t parse_constant(parser *p, value_type type)
{
    bool negative = accept_token(p, "-");
    uint64_t bits = 0;

    if (p->next.kind != NUMBER)
        reject_unexpected(p, "an operand");

    token number = take(p);
    unsigned width = read_float(p, number, &bits);
    if (!width && !is_float(type)) {
        bits = integer_value(p, number);
        return (negative ? -bits : bits) & low_bits(type_bits(type));
    }
    if (!width || !(type == F32 || type == F64 || (is_untyped(type) && type_bits(type) == width)))
        reject(p, "the constant '%.*s' does not suit this operand's type", SPELLING(number));
    bits ^= (uint64_t)negative << (width - 1);
    if (width == type_bits(type))
        return bits;
    return width == 32 ? f64_bits(as_f32(bits)) : f32_bits((float)as_f64(bits));
}

static uint64_t parse_offset(parser *p)
{
    return accept_token(p, "+") || spells(p->next, "-") ? parse_constant(p, S64) : 0;
}

static symbol *expect_variable(parser *p, token name)
{
    symbol *named = look_up(p, p->scope, name, A_VARIABLE);

    for (size_t i = 0; !named && i < LENGTH_OF(unimplemented_specials); i++)
        if (!strncmp(name.text, unimplemented_specials[i], strlen(unimplemented_specials[i])))
            reject(p, "the special register '%.*s' is " OUTSIDE_SUBSET, SPELLING(name));
    if (!named)
        reject(p, "there is no register or variable '%.*s'", SPELLING(name));
    if (named->space == GLOBAL)
        reject(p, "'%.*s' is a .global or .const variable, which is " OUTSIDE_SUBSET,
               SPELLING(name));
    return named;
}

static operand parse_source(parser *p, value_type type, fit rule)
{
    operand found = {.kind = IMMEDIATE};

    if (type == PRED)
        return parse_predicate(p);
    if (spells(p->next, "("))
        reject(p, "constant expressions are " OUTSIDE_SUBSET);
    if (accept_token(p, "WARP_SZ")) {
        found.value = 32;
    } else if (p->next.kind != WORD) {
        found.value = parse_constant(p, type);
    } else {
        token name = take(p);

        if (find_fitting_register(p, name, type, rule, &found) || find_special(p, name, &found))
            return found;
        found.value = address_of(p, expect_variable(p, name));
        found.value += parse_offset(p);
    }
    return found;
}

static operand parse_address(parser *p, state_space space)
{
    operand found = {.kind = IMMEDIATE};

    expect(p, "[");
    if (p->next.kind != WORD) {
        found.value = parse_constant(p, U64);
    } else {
        token name = take(p);

        if (!find_fitting_register(p, name, space >= GLOBAL ? U64 : U32, MAY_BE_WIDER, &found)) {
            symbol *named = expect_variable(p, name);

            if (named->space != (space == SHARED_CLUSTER ? SHARED : space))
                reject(p, "'%.*s' is in another state space", SPELLING(name));
            found.value = address_of(p, named);
        }
    }
    found.value += parse_offset(p);
    expect(p, "]");
    return found;
}

static void add(operand_list *list, operand item)
{
    list->at[list->count++] = item;
}

static void parse_vector(parser *p, const instruction *in, bool is_result, operand_list *list)
{
    bool has_braces = in->vector > 1 || spells(p->next, "{");

    if (has_braces)
        expect(p, "{");
    for (int i = 0; i < in->vector; i++) {
        if (i)
            expect(p, ",");
        add(list, (is_result ? parse_result : parse_source)(p, in->type, MAY_BE_WIDER));
    }
    if (has_braces)
        expect(p, "}");
}

/* mov's {low, high}: two or four registers that together are as wide as its type. */
static void parse_parts(parser *p, const instruction *in, bool is_result, operand_list *list)
{
    operand (*parse)(parser *, value_type, fit) = is_result ? parse_result : parse_source;

    if (list->count > 1 || !is_untyped(in->type) || !accept_token(p, "{")) {
        add(list, parse(p, in->type, EXACT));
        return;
    }

    unsigned first = list->count;
    do
        add(list, parse(p, in->type, ANY_WIDTH));
    while (list->count - first < 4 && accept_token(p, ","));
    expect(p, "}");

    unsigned count = list->count - first;
    for (const operand *part = list->at + first; part < list->at + list->count; part++)
        if (count == 3 || (part->kind == REGISTER && part->index != SINK_REGISTER &&
                           part->bits * count != type_bits(in->type)))
            reject(p, "the parts in braces do not add up to %u bits", type_bits(in->type));
}

static operand parse_single(parser *p, const instruction *in, char letter)
{
    /* Integer types are listed by width, so the next is twice as wide. */
    value_type wide = in->type + 1;

    switch (letter) {
    case 'd':
    case 'D':
        return parse_result(p, letter == 'd' ? in->type : wide, EXACT);
    case 's':
    case 'S':
        return parse_source(p, letter == 's' ? in->type : wide, EXACT);
    case 'n':
    case 'q':
        return parse_result(p, letter == 'n' ? B32 : PRED, EXACT);
    case 'u':
    case 'p':
        return parse_source(p, letter == 'u' ? B32 : PRED, EXACT);
    case 'f':
        return parse_source(p, F32, EXACT);
    case 'o':
        return parse_source(p, in->source_type, MAY_BE_WIDER);
    case 'a':
    case 'g':
        return parse_address(p, letter == 'a' ? in->space : GLOBAL);
    case 'i':
        return (operand){.kind = IMMEDIATE, .value = parse_constant(p, U32)};
    default:
        return parse_source(p, B64, ANY_WIDTH);
    }
}

static void parse_label(parser *p, instruction *in)
{
    jump *added = allocate(p, sizeof *added);

    in->operands = allocate(p, sizeof *in->operands);
    in->operands->kind = LABEL;
    in->operand_count = 1;
    *added = (jump){p->jumps, in->operands, p->scope, expect_name(p)};
    p->jumps = added;
}

void parse_operands(parser *p, instruction *in, const char *shape)
{
    operand_list list = {.count = 0};
    bool is_optional = false;

    if (*shape == 'l') {
        parse_label(p, in);
        return;
    }
    for (; *shape && !(is_optional && spells(p->next, ";")); shape++) {
        operand unused = {.kind = PREDICATE, .index = SINK_PREDICATE, .written = true};

        if (list.count && *shape != '?' && *shape != '|')
            expect(p, ",");
        if (*shape == '?')
            is_optional = true;
        else if (*shape == '|')
            add(&list, accept_token(p, "|") ? parse_result(p, PRED, EXACT) : unused);
        else if (*shape == 'v' || *shape == 'w')
            parse_vector(p, in, *shape == 'v', &list);
        else if (*shape == 'x' || *shape == 'y')
            parse_parts(p, in, *shape == 'x', &list);
        else
            add(&list, parse_single(p, in, *shape));
    }
    in->operand_count = list.count;
    in->operands = allocate(p, list.count * sizeof(operand));
    memcpy(in->operands, list.at, list.count * sizeof(operand));
}
