/* Entries and functions: their parameters, directives and statements. */
#include "parser.h"

#include <string.h>

enum { WIDEST_SHARED_GRANULE = 16 };

static instruction *add_instruction(parser *p, step_function *run)
{
    program *all = p->program;

    all->code = make_room(p, all->code, all->length, sizeof *all->code);
    all->code[all->length] =
        (instruction){.run = run, .guard = TRUE_PREDICATE, .line = p->statement_line};
    return &all->code[all->length++];
}

static void parse_instruction_or_label(parser *p)
{
    bool is_guarded = accept_token(p, "@");
    operand guard = is_guarded ? parse_predicate(p) : (operand){.index = TRUE_PREDICATE};
    token name = expect_name(p);

    if (!is_guarded && accept_token(p, ":")) {
        declare(p, name, A_LABEL)->index = p->program->length;
        return;
    }

    instruction *in = add_instruction(p, NULL);
    in->guard = guard.index;
    in->guard_flip = guard.negated ? UINT32_MAX : 0;
    decode_instruction(p, name, in);
    expect(p, ";");
}

static void parse_branch_targets(parser *p)
{
    operand *past = allocate(p, sizeof *past);
    instruction *table = add_instruction(p, run_branch_table);

    table->operands = past;
    table->operand_count = 1;
    do
        parse_operands(p, add_instruction(p, run_branch), "l");
    while (accept_token(p, ","));
    expect(p, ";");
    *past = (operand){.kind = LABEL, .index = p->program->length};
}

static void parse_statement(parser *p)
{
    if (*p->next.text != '.') {
        parse_instruction_or_label(p);
    } else if (accept_token(p, ".reg")) {
        parse_registers(p);
    } else if (spells(p->next, ".shared") || spells(p->next, ".local")) {
        parse_variable(p, spells(take(p), ".shared") ? SHARED : LOCAL, false);
        expect(p, ";");
    } else if (spells(p->next, ".global") || spells(p->next, ".const")) {
        parse_module_variable(p, spells(take(p), ".global") ? GLOBAL : CONSTANT, false);
    } else if (accept_token(p, ".param")) {
        parse_argument_variable(p);
    } else if (accept_token(p, ".branchtargets")) {
        parse_branch_targets(p);
    } else if (accept_token(p, ".callprototype") || accept_token(p, ".calltargets")) {
        skip_statement(p);
    } else if (!skip_annotation(p)) {
        reject_directive(p);
    }
}

static void parse_body(parser *p)
{
    expect(p, "{");
    for (unsigned depth = 1; depth;) {
        if (p->next.kind == END)
            reject_unexpected(p, "'}'");
        start_statement(p);
        if (accept_token(p, "{")) {
            if (++depth > MAX_NESTING)
                reject_routine(p, "braces nest deeper than the limit of %d", MAX_NESTING);
            open_scope(p);
        } else if (accept_token(p, "}")) {
            depth--;
            p->scope = p->scope->outer;
        } else {
            parse_statement(p);
        }
    }
}

static uint64_t parse_dimensions(parser *p, uint32_t sizes[3])
{
    for (int i = 0; i < 3; i++) {
        sizes[i] = i == 0 || accept_token(p, ",") ? expect_count(p, 1024, "the dimension") : 1;
        if (!sizes[i])
            reject(p, "a dimension is 0");
    }
    return (uint64_t)sizes[0] * sizes[1] * sizes[2];
}

static void parse_entry_directive(parser *p)
{
    routine *k = p->routine;
    token name = p->next;
    uint32_t sizes[3];

    start_statement(p);
    if (accept_token(p, ".maxntid"))
        k->max_threads = parse_dimensions(p, sizes);
    else if (accept_token(p, ".reqntid"))
        parse_dimensions(p, k->required_block);
    else if (accept_token(p, ".minnctapersm") || accept_token(p, ".maxnctapersm") ||
             accept_token(p, ".maxnreg"))
        expect_count(p, 1024, "the hint");
    else if (accept_token(p, ".reqnctapercluster"))
        parse_dimensions(p, k->required_cluster);
    else if (accept_token(p, ".maxclusterrank"))
        k->max_cluster_blocks = expect_count(p, 1024, "the cluster size");
    else if (accept_token(p, ".explicitcluster"))
        k->needs_cluster = true;
    else if (!skip_annotation(p))
        reject_directive(p);
    if (k->needs_cluster || k->required_cluster[0] || k->max_cluster_blocks)
        require_sm(p, 90, name);
    if (k->max_threads && k->required_block[0])
        reject(p, ".maxntid and .reqntid cannot both be given");
}

static void parse_entry_head(parser *p)
{
    take(p);
    if (accept_token(p, "(") && !accept_token(p, ")")) {
        do {
            start_statement(p);
            expect(p, ".param");
            address_of(p, parse_variable(p, PARAM, false));
        } while (accept_token(p, ","));
        expect(p, ")");
    }
    while (*p->next.text == '.')
        parse_entry_directive(p);
}

static operand parse_function_parameter(parser *p)
{
    start_statement(p);
    if (accept_token(p, ".reg")) {
        const symbol *added = parse_register_name(p, expect_type(p));

        if (added->kind != A_REGISTER || added->type == PRED || added->type == B128)
            reject_unsupported(p, "such a parameter is");
        return (operand){.kind = REGISTER, .bits = type_bits(added->type), .index = added->index};
    }
    expect(p, ".param");

    symbol *added = parse_variable(p, LOCAL, false);
    added->is_parameter = true;
    return address_of(p, added);
}

static void parse_function_parameters(parser *p, operand_list *list, bool is_written)
{
    list->count = 0;
    if (!accept_token(p, "(") || accept_token(p, ")"))
        return;
    do {
        if (list->count == MAX_ARGUMENTS)
            reject_routine(p, "there are more parameters than the limit of %d", MAX_ARGUMENTS);
        list->at[list->count] = parse_function_parameter(p);
        list->at[list->count++].written = is_written;
    } while (accept_token(p, ","));
    expect(p, ")");
}

static void parse_function_head(parser *p)
{
    operand_list parameters;

    parse_function_parameters(p, &p->results, false);
    take(p);
    parse_function_parameters(p, &parameters, true);
    keep_operands(p, add_instruction(p, run_nothing), &parameters);
    /* .noreturn and .abi_preserve only advise ptxas. */
    while (*p->next.text == '.' || p->next.kind == NUMBER)
        if (!skip_annotation(p))
            take(p);
}

static void resolve_jumps(parser *p)
{
    for (; p->jumps; p->jumps = p->jumps->next) {
        const symbol *label = look_up(p, p->jumps->from, p->jumps->label, A_LABEL);

        if (!label) {
            p->statement_line = p->jumps->label.line;
            reject(p, "there is no label '%.*s'", SPELLING(p->jumps->label));
        }
        p->jumps->target->index = label->index;
    }
}

static void parse_definition(parser *p)
{
    routine *r = p->routine;

    r->start = p->program->length;
    r->predicate_count = FIRST_PREDICATE;
    r->spaces[SHARED].count = DYNAMIC_SHARED + 1;
    r->shared_granule = WIDEST_SHARED_GRANULE;
    for (int space = PARAM; space <= SHARED; space++)
        r->spaces[space].variables = p->variables[space];
    p->register_count = FIRST_REGISTER;
    p->jumps = NULL;
    p->arguments = NULL;
    open_scope(p);
    (r->is_entry ? parse_entry_head : parse_function_head)(p);
    parse_body(p);
    /* Running off the end is a return. */
    parse_operands(p, add_instruction(p, run_exit), "r");
    resolve_jumps(p);
    assign_slots(p);
    finish_variables(p);
}

static bool try_definition(parser *p)
{
    if (setjmp(*p->escape))
        return false;
    parse_definition(p);
    return true;
}

/* A routine that is outside the subset keeps the reason, and the module goes on past its body. */
static void define_or_refuse(parser *p, bookmark body)
{
    jmp_buf escape;
    jmp_buf *outer = p->escape;
    scope *module_scope = p->scope;

    p->escape = &escape;
    bool is_parsed = try_definition(p);
    p->escape = outer;
    if (is_parsed)
        return;
    if (!p->is_outside_subset)
        longjmp(*outer, 1);
    p->is_outside_subset = false;
    p->routine->refusal = copy_name(p, (token){WORD, p->message, (int)strlen(p->message), 0});
    p->routine->refused_line = p->statement_line;
    memset(p->routine->spaces, 0, sizeof p->routine->spaces);
    p->scope = module_scope;
    return_to(p, body);
    skip_group(p, "{", "}");
}

static routine *declare_routine(parser *p, token name, bool is_entry)
{
    program *all = p->program;
    symbol *named = look_up(p, p->scope, name, A_ROUTINE);

    if (named && named->routine->is_entry == is_entry)
        return named->routine;

    routine *added = declare(p, name, A_ROUTINE)->routine = allocate(p, sizeof *added);
    *added = (routine){.name = copy_name(p, name),
                       .program = all,
                       .index = all->routine_count,
                       .is_entry = is_entry};
    added->builtin = find_builtin(added->name);
    all->routines = make_room(p, all->routines, all->routine_count, sizeof(routine *));
    all->routines[all->routine_count++] = added;
    return added;
}

/* A first look finds the name, which may follow the results, and whether there is a body. */
void parse_routine(parser *p, bool is_entry)
{
    if (accept_token(p, ".attribute"))
        skip_group(p, "(", ")");

    bookmark head = mark_place(p);
    if (!is_entry)
        skip_group(p, "(", ")");

    token name = expect_name(p);
    p->routine = declare_routine(p, name, is_entry);
    while (p->next.kind != END && !spells(p->next, "{") && !spells(p->next, ";"))
        if (!skip_annotation(p))
            take(p);
    if (accept_token(p, ";"))
        return;
    if (p->routine->is_defined)
        reject(p, "'%.*s' is defined twice", SPELLING(name));
    p->routine->is_defined = true;
    p->routine->builtin = NULL;

    bookmark body = mark_place(p);
    return_to(p, head);
    define_or_refuse(p, body);
}
