/* An instruction's operands, read by its shape and checked against its type. */
#include "parser.h"

#include <string.h>

/* How a register's width may differ from the type that an instruction gives it. */
typedef enum fit { EXACT, MAY_BE_WIDER, ANY_WIDTH } fit;

static const struct {
    const char *name;
    special_register which;
    unsigned sm;
} specials[] = {
    {"%tid", TID, 0},
    {"%ntid", NTID, 0},
    {"%ctaid", CTAID, 0},
    {"%nctaid", NCTAID, 0},
    {"%clusterid", CLUSTERID, 90},
    {"%nclusterid", NCLUSTERID, 90},
    {"%cluster_ctaid", CLUSTER_CTAID, 90},
    {"%cluster_nctaid", CLUSTER_NCTAID, 90},
    {"%laneid", LANEID, 0},
    {"%warpid", WARPID, 0},
    {"%nwarpid", NWARPID, 0},
    {"%smid", SMID, 0},
    {"%nsmid", NSMID, 0},
    {"%gridid", GRIDID, 0},
    {"%cluster_ctarank", CLUSTER_CTARANK, 90},
    {"%cluster_nctarank", CLUSTER_NCTARANK, 90},
    {"%dynamic_smem_size", DYNAMIC_SMEM_SIZE, 0},
    {"%total_smem_size", TOTAL_SMEM_SIZE, 0},
    {"%lanemask_eq", LANEMASK_EQ, 0},
    {"%lanemask_lt", LANEMASK_LT, 0},
    {"%lanemask_le", LANEMASK_LE, 0},
    {"%lanemask_gt", LANEMASK_GT, 0},
    {"%lanemask_ge", LANEMASK_GE, 0},
    {"%clock", CLOCK, 0},
    {"%clock64", CLOCK, 0},
    {"%clock_hi", CLOCK_HI, 0},
    {"%globaltimer", CLOCK, 0},
    {"%globaltimer_lo", CLOCK, 0},
    {"%globaltimer_hi", CLOCK_HI, 0},
    /* Where a cooperative launch would keep its grid's barrier. */
    {"%envreg1", ENVREG, 0},
    {"%envreg2", ENVREG, 0},
};

/* How the names of PTX's other special registers begin. */
static const char *const unimplemented_specials[] = {
    "%aggr_smem", "%current_graph", "%envreg", "%is_explicit", "%pm", "%reserved_smem"};

static bool find_special(parser *p, token name, operand *found)
{
    const char *end = name.text + name.length;
    bool has_dimension = name.length > 2 && end[-2] == '.' && end[-1] >= 'x' && end[-1] <= 'z';

    if (spells(name, "%reserved_smem_offset_1")) {
        require_sm(p, 80, name);
        *found = address_of(p, &p->reserved_shared);
        return true;
    }
    name.length -= has_dimension ? 2 : 0;
    for (uint32_t i = 0; i < LENGTH_OF(specials); i++) {
        if ((specials[i].which < LANEID) != has_dimension || !spells(name, specials[i].name))
            continue;
        require_sm(p, specials[i].sm, name);
        *found = (operand){.kind = SPECIAL,
                           .index = specials[i].which,
                           .value = has_dimension ? end[-1] - 'x' : 0};
        return true;
    }
    return false;
}

static _Noreturn void reject_name(parser *p, token name, const char *wanted)
{
    token stem = name;
    const char *dot = memchr(name.text, '.', name.length);
    value_type type;
    uint32_t index;

    for (size_t i = 0; i < LENGTH_OF(unimplemented_specials); i++)
        if (!strncmp(name.text, unimplemented_specials[i], strlen(unimplemented_specials[i])))
            reject_unsupported(p, "the special register '%.*s' is", SPELLING(name));
    stem.length = dot ? (int)(dot - name.text) : 0;
    if (dot && find_register(p, stem, &type, &index))
        reject_unsupported(p, "a part of a register, such as '%.*s', is", SPELLING(name));
    reject(p, "there is no %s '%.*s'", wanted, SPELLING(name));
}

static bool register_fits(value_type declared, value_type wanted, fit rule)
{
    if (declared == PRED || wanted == PRED || declared == B128 || wanted == B128)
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
        reject_name(p, name, "register");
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

static operand parse_named_address(parser *p, token name)
{
    symbol *named = look_up(p, p->scope, name, A_VARIABLE);

    if (named) {
        operand found = address_of(p, named);

        found.value += parse_offset(p);
        return found;
    }
    named = look_up(p, p->scope, name, A_ROUTINE);
    if (!named)
        reject_name(p, name, "register or variable");
    return (operand){.kind = IMMEDIATE, .value = address_of_routine(named->routine)};
}

static operand parse_source(parser *p, value_type type, fit rule)
{
    operand found;

    if (type == PRED)
        return parse_predicate(p);
    if (p->next.kind != WORD || spells(p->next, "WARP_SZ"))
        return (operand){.kind = IMMEDIATE, .value = parse_constant(p, type)};

    token name = take(p);
    if (find_fitting_register(p, name, type, rule, &found) || find_special(p, name, &found))
        return found;
    return parse_named_address(p, name);
}

static operand parse_variable_address(parser *p, token name, uint8_t *space)
{
    symbol *named = look_up(p, p->scope, name, A_VARIABLE);

    if (!named)
        reject_name(p, name, "register or variable");
    if (*space == GENERIC || (*space == PARAM && named->is_parameter))
        *space = named->space;
    if (named->space != (*space == SHARED_CLUSTER ? SHARED : *space))
        reject(p, "'%.*s' is in another state space", SPELLING(name));
    return address_of(p, named);
}

/* Sets `space` to where the address truly lies, if a name or a function's .param shows that. */
static operand parse_address(parser *p, const instruction *in, uint8_t *space)
{
    operand found = {.kind = IMMEDIATE};

    expect(p, "[");
    if (p->next.kind != WORD) {
        found.value = parse_constant(p, U64);
    } else {
        token name = take(p);

        if (!find_fitting_register(p, name, *space >= GLOBAL ? U64 : U32, MAY_BE_WIDER, &found))
            found = parse_variable_address(p, name, space);
    }
    if (*space == PARAM && !p->routine->is_entry && !(in->flags & OF_ENTRY))
        *space = LOCAL;
    found.value += parse_offset(p);
    expect(p, "]");
    return found;
}

static void add(operand_list *list, operand item)
{
    list->at[list->count++] = item;
}

static void parse_vector(parser *p, const instruction *in, value_type type, bool is_result,
                         operand_list *list)
{
    bool has_braces = in->vector > 1 || spells(p->next, "{");

    if (type == B128 && !has_braces) {
        operand half = (is_result ? parse_result : parse_register)(p, B128, EXACT);

        add(list, half);
        half.index += half.index != SINK_REGISTER;
        add(list, half);
        return;
    }
    if (has_braces)
        expect(p, "{");
    for (int i = 0; i < (type == B128 ? 2 : in->vector); i++) {
        if (i)
            expect(p, ",");
        add(list,
            (is_result ? parse_result : parse_source)(p, type == B128 ? B64 : type, MAY_BE_WIDER));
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

static bool is_predicate_next(parser *p)
{
    value_type type;
    uint32_t index;

    return spells(p->next, "!") || (find_register(p, p->next, &type, &index) && type == PRED);
}

static operand parse_single(parser *p, instruction *in, char letter)
{
    value_type wide = types[in->type].doubled;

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
        return parse_address(p, in, &in->space);
    case 'g':
        return parse_address(p, in, &(uint8_t){GLOBAL});
    case 'h':
        return parse_address(p, in, &in->source_space);
    case 'z':
        return is_predicate_next(p) ? parse_predicate(p) : parse_source(p, B64, ANY_WIDTH);
    case 'i':
        return (operand){.kind = IMMEDIATE, .value = parse_constant(p, U32)};
    default:
        return parse_source(p, B64, ANY_WIDTH);
    }
}

void keep_operands(parser *p, instruction *in, const operand_list *list)
{
    size_t bytes = list->count * sizeof(operand);

    in->operand_count = list->count;
    in->operands = memcpy(allocate(p, bytes), list->at, bytes);
}

static void parse_branch(parser *p, instruction *in, bool is_indexed)
{
    jump *added = allocate(p, sizeof *added);

    in->operand_count = 1 + is_indexed;
    in->operands = allocate(p, in->operand_count * sizeof(operand));
    in->operands->kind = LABEL;
    if (is_indexed) {
        in->operands[1] = parse_source(p, U32, EXACT);
        expect(p, ",");
    }
    *added = (jump){p->jumps, in->operands, p->scope, expect_name(p)};
    p->jumps = added;
}

static operand parse_argument(parser *p, bool is_result)
{
    operand found;

    if (p->next.kind != WORD && !is_result) {
        bookmark start = mark_place(p);

        accept_token(p, "-");
        unsigned width = float_width(p->next);
        return_to(p, start);
        return (operand){.bits = width, .value = parse_constant(p, width == 32 ? B32 : B64)};
    }

    token name = expect_name(p);
    symbol *named = look_up(p, p->scope, name, A_VARIABLE);
    if (named && named->is_parameter)
        found = address_of(p, named);
    else if (!find_fitting_register(p, name, B64, ANY_WIDTH, &found))
        reject_name(p, name, "register or .param variable");
    found.written = is_result;
    return found;
}

static void parse_arguments(parser *p, bool are_results, operand_list *list)
{
    if (accept_token(p, ")"))
        return;
    do {
        if (list->count > MAX_ARGUMENTS)
            reject_routine(p, "there are more arguments than the limit of %d", MAX_ARGUMENTS);
        add(list, parse_argument(p, are_results));
    } while (accept_token(p, ","));
    expect(p, ")");
}

static operand parse_call_target(parser *p)
{
    token name = expect_name(p);
    operand found;

    if (find_fitting_register(p, name, B64, ANY_WIDTH, &found)) {
        p->routine->uses |= USES_INDIRECT_CALLS;
        return found;
    }

    const symbol *named = look_up(p, p->scope, name, A_ROUTINE);
    if (!named || named->routine->is_entry)
        reject_name(p, name, "function");

    callee *added = allocate(p, sizeof *added);
    *added = (callee){p->routine->callees, named->routine, p->statement_line};
    p->routine->callees = added;
    return (operand){.kind = IMMEDIATE, .value = FIRST_ROUTINE_ADDRESS + named->routine->index};
}

/* call (results), target, (arguments), prototype. Only the target must be there. */
static void parse_call(parser *p, operand_list *list)
{
    list->count = 1;
    if (accept_token(p, "(")) {
        parse_arguments(p, true, list);
        expect(p, ",");
    }
    list->at[0] = parse_call_target(p);
    if (!accept_token(p, ","))
        return;
    if (accept_token(p, "(")) {
        parse_arguments(p, false, list);
        if (!accept_token(p, ","))
            return;
    }
    expect_name(p);
}

static void parse_by_letters(parser *p, instruction *in, const char *shape, operand_list *list)
{
    bool is_optional = false;

    for (; *shape && !(is_optional && spells(p->next, ";")); shape++) {
        operand unused = {.kind = PREDICATE, .index = SINK_PREDICATE, .written = true};

        if (list->count && *shape != '?' && *shape != '|')
            expect(p, ",");
        if (*shape == '?')
            is_optional = true;
        else if (*shape == '|')
            add(list, accept_token(p, "|") ? parse_result(p, PRED, EXACT) : unused);
        else if (*shape == 'v' || *shape == 'w')
            parse_vector(p, in, in->type, *shape == 'v', list);
        else if (*shape == 'N' || *shape == 'U')
            parse_vector(p, in, B32, *shape == 'N', list);
        else if (*shape == 'x' || *shape == 'y')
            parse_parts(p, in, *shape == 'x', list);
        else
            add(list, parse_single(p, in, *shape));
    }
}

void parse_operands(parser *p, instruction *in, const char *shape)
{
    operand_list list;

    list.count = 0;
    if (*shape == 'l' || *shape == 'b') {
        parse_branch(p, in, *shape == 'b');
        return;
    }
    if (*shape == 'r' && !p->routine->is_entry) {
        in->run = run_return;
        keep_operands(p, in, &p->results);
        return;
    }
    if (*shape == 'c')
        parse_call(p, &list);
    else if (*shape != 'r')
        parse_by_letters(p, in, shape, &list);
    keep_operands(p, in, &list);
}
