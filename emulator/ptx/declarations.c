/* Registers, and the variables that belong to a routine. */
#include "parser.h"

#include <string.h>

enum { ARGUMENT_ALIGNMENT = 16 };

static const struct {
    const char *what;
    uint32_t most_bytes;
} spaces[] = {
    [PARAM] = {"parameters", MAX_PARAM_BYTES},
    [LOCAL] = {"local variables", MAX_LOCAL_BYTES},
    [SHARED] = {"static shared variables", MAX_STATIC_SHARED_BYTES},
};

value_type expect_type(parser *p)
{
    value_type type = type_named(p->next);

    if (type == NO_TYPE && *p->next.text == '.')
        reject_unsupported(p, "unknown type '%.*s', or one", SPELLING(p->next));
    if (type == NO_TYPE)
        reject_unexpected(p, "a scalar type");
    if (element_type(type) == BF16 || types[type].class == PACKED)
        reject(p, "%s values are declared as .b%u", types[type].name + 1, type_bits(type));
    take(p);
    return type;
}

/* A .b128 register is two of the machine's. */
symbol *parse_register_name(parser *p, value_type type)
{
    uint32_t *used = type == PRED ? &p->routine->predicate_count : &p->register_count;
    token name = expect_name(p);
    bool is_range = accept_token(p, "<");
    symbol *added = declare(p, name, is_range ? A_REGISTER_RANGE : A_REGISTER);

    added->type = type;
    added->index = *used;
    added->count = is_range ? expect_count(p, MAX_REGISTERS, "the register count") : 1;
    if (is_range)
        expect(p, ">");
    *used += added->count * (type == B128 ? 2 : 1);
    p->declared_registers += added->count;
    if (p->declared_registers > MAX_REGISTERS)
        reject(p, "the module's register count is over the limit of %d", MAX_REGISTERS);
    return added;
}

void parse_registers(parser *p)
{
    value_type type = expect_type(p);

    do
        parse_register_name(p, type);
    while (accept_token(p, ","));
    expect(p, ";");
}

static uint32_t parse_alignment(parser *p, uint32_t least)
{
    if (!accept_token(p, ".align"))
        return least;

    uint32_t alignment = expect_count(p, 1024, "the alignment");
    if (!alignment || (alignment & (alignment - 1)))
        reject(p, "the alignment is not a power of two");
    return alignment > least ? alignment : least;
}

element parse_element(parser *p)
{
    element found = {.alignment = parse_alignment(p, 1)};

    found.length = accept_token(p, ".v2") ? 2 : accept_token(p, ".v4") ? 4 : 1;
    found.type = expect_type(p);
    if (found.type == PRED)
        reject(p, "a predicate can only be a register");

    uint32_t bytes = type_bits(found.type) / 8 * found.length;
    found.alignment = parse_alignment(p, found.alignment > bytes ? found.alignment : bytes);
    if (accept_token(p, ".ptr")) {
        if (*p->next.text == '.' && !spells(p->next, ".align"))
            take(p);
        parse_alignment(p, 1);
    }
    return found;
}

static _Noreturn void reject_size(parser *p, state_space space)
{
    reject_routine(p, "the %s are over the limit of %u bytes", spaces[space].what,
                   spaces[space].most_bytes);
}

symbol *parse_variable(parser *p, state_space space, bool is_extern)
{
    element each = parse_element(p);
    uint64_t bytes = type_bits(each.type) / 8 * each.length;
    symbol *added = declare(p, expect_name(p), A_VARIABLE);

    while (accept_token(p, "[")) {
        if (space == LOCAL && spells(p->next, "]"))
            reject_unsupported(p, "an array with no length is");
        if (!is_extern || p->next.kind == NUMBER)
            bytes *= expect_count(p, UINT32_MAX, "the array's length");
        if (bytes > spaces[space].most_bytes && !is_extern)
            reject_size(p, space);
        expect(p, "]");
    }
    added->space = space;
    added->index = ++p->last_variable_id;
    added->count = (uint32_t)bytes;
    added->alignment = each.alignment;
    added->is_dynamic = is_extern;
    return added;
}

static uint32_t aligned(uint32_t offset, uint32_t alignment)
{
    return (offset + alignment - 1) & ~(alignment - 1);
}

bool add_variable(layout *all, state_space space, variable added)
{
    added.offset = aligned(all->bytes, added.alignment);
    added.address = (all->count << VARIABLE_SHIFT) + VARIABLE_MARGIN + added.offset;
    if (all->count == MAX_VARIABLES || added.offset + added.bytes > spaces[space].most_bytes)
        return false;
    all->variables[all->count++] = added;
    all->bytes = added.offset + added.bytes;
    return true;
}

static variable *place(parser *p, state_space space, variable added)
{
    layout *all = &p->routine->spaces[space];

    if (all->count == MAX_VARIABLES)
        reject_routine(p, "there are too many %s: the limit is %d", spaces[space].what,
                       MAX_VARIABLES - (space == SHARED));
    if (!add_variable(all, space, added))
        reject_size(p, space);
    return &all->variables[all->count - 1];
}

/* Compilers declare these anew for each call, so they share one variable, as on a stack. */
void parse_argument_variable(parser *p)
{
    symbol *added = parse_variable(p, LOCAL, false);
    uint32_t offset = aligned(p->scope->argument_bytes, added->alignment);

    expect(p, ";");
    if (!p->arguments)
        p->arguments =
            place(p, LOCAL, (variable){"a call's arguments", .alignment = ARGUMENT_ALIGNMENT});
    p->scope->argument_bytes = offset + added->count;
    if (p->scope->argument_bytes > MAX_LOCAL_BYTES)
        reject_size(p, LOCAL);
    if (p->scope->argument_bytes > p->arguments->bytes)
        p->arguments->bytes = aligned(p->scope->argument_bytes, ARGUMENT_ALIGNMENT);
    added->is_parameter = true;
    added->placed_in = p->routine;
    added->address = p->arguments->address + offset;
}

/* A variable takes room in a routine only once the routine uses it. */
operand address_of(parser *p, symbol *named)
{
    if (named->is_opaque)
        reject_unsupported(p, "'%.*s' is a texture or another module's, which is",
                           SPELLING(named->name));
    if (named->is_dynamic)
        return (operand){.value = p->variables[SHARED][DYNAMIC_SHARED].address};
    if (named->space <= SHARED && named->placed_in != p->routine) {
        variable added = {copy_name(p, named->name), .bytes = named->count,
                          .alignment = named->alignment, .id = named->index};

        named->address = place(p, named->space, added)->address;
        named->placed_in = p->routine;
    }
    if (named->space == LOCAL && (named->is_parameter || !p->routine->is_entry))
        return (operand){.kind = IN_FRAME, .index = named->count, .value = named->address};
    if (named->space == SHARED && !p->routine->is_entry)
        return (operand){.kind = IN_SHARED, .index = named->index};
    return (operand){.value = named->address};
}

void finish_variables(parser *p)
{
    layout *locals = &p->routine->spaces[LOCAL];

    /* Only now is its size known. */
    if (p->arguments) {
        p->arguments->offset = locals->bytes;
        locals->bytes += p->arguments->bytes;
    }
    if (locals->bytes > MAX_LOCAL_BYTES)
        reject_size(p, LOCAL);
    for (layout *all = p->routine->spaces; all <= &p->routine->spaces[SHARED]; all++) {
        size_t bytes = all->count * sizeof(variable);

        all->variables = memcpy(allocate(p, bytes), all->variables, bytes);
    }
}
