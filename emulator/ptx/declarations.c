/* Registers and variables. */
#include "parser.h"

static const struct {
    const char *what;
    uint32_t most_bytes;
} spaces[] = {
    [PARAM] = {"parameters", MAX_PARAM_BYTES},
    [LOCAL] = {"local variables", MAX_LOCAL_BYTES},
    [SHARED] = {"static shared variables", MAX_STATIC_SHARED_BYTES},
};

static value_type expect_type(parser *p)
{
    value_type type = type_named(p->next);

    if (type == NO_TYPE && *p->next.text == '.')
        reject(p, "unknown type '%.*s', or one " OUTSIDE_SUBSET, SPELLING(p->next));
    if (type == NO_TYPE)
        reject_unexpected(p, "a scalar type");
    if (type == BF16 || type == BF16X2)
        reject(p, "bf16 values are declared as .b16 or .b32");
    take(p);
    return type;
}

void parse_registers(parser *p)
{
    value_type type = expect_type(p);
    uint32_t *used = type == PRED ? &p->kernel->predicate_count : &p->register_count;

    do {
        token name = expect_name(p);
        bool is_range = accept_token(p, "<");
        symbol *added = declare(p, name, is_range ? A_REGISTER_RANGE : A_REGISTER);

        added->type = type;
        added->index = *used;
        added->count = is_range ? expect_count(p, MAX_REGISTERS, "the register count") : 1;
        if (is_range)
            expect(p, ">");
        *used += added->count;
        p->declared_registers += added->count;
        if (p->declared_registers > MAX_REGISTERS)
            reject(p, "the module's register count is over the limit of %d", MAX_REGISTERS);
    } while (accept_token(p, ","));
    expect(p, ";");
}

static uint32_t parse_alignment(parser *p)
{
    if (!accept_token(p, ".align"))
        return 0;

    uint32_t alignment = expect_count(p, 1024, "the alignment");
    if (!alignment || (alignment & (alignment - 1)))
        reject(p, "the alignment is not a power of two");
    return alignment;
}

static _Noreturn void reject_size(parser *p, state_space space)
{
    reject(p, "the %s are over the limit of %u bytes", spaces[space].what,
           spaces[space].most_bytes);
}

symbol *parse_variable(parser *p, state_space space, bool is_extern)
{
    uint32_t alignment = parse_alignment(p);
    uint32_t element_bytes = type_bits(expect_type(p)) / 8;
    uint64_t bytes = element_bytes;

    if (!element_bytes)
        reject(p, "a predicate can only be a register");
    if (space == PARAM && accept_token(p, ".ptr")) {
        accept_token(p, ".global");
        parse_alignment(p);
    }

    symbol *added = declare(p, expect_name(p), A_VARIABLE);
    while (accept_token(p, "[")) {
        if (!is_extern || p->next.kind == NUMBER)
            bytes *= expect_count(p, UINT32_MAX, "the array's length");
        if (bytes > spaces[space].most_bytes)
            reject_size(p, space);
        expect(p, "]");
    }
    added->space = space;
    added->count = (uint32_t)bytes;
    added->alignment = alignment > element_bytes ? alignment : element_bytes;
    added->is_dynamic = is_extern;
    return added;
}

/* nvcc writes functions and variables that no entry uses, so only a use of one is refused. */
bool skip_unsupported_declaration(parser *p)
{
    bool is_function = accept_token(p, ".func");

    if (!is_function) {
        if (!accept_token(p, ".global") && !accept_token(p, ".const"))
            return false;
        while (*p->next.text == '.' || p->next.kind == NUMBER)
            take(p);
        declare(p, expect_name(p), A_VARIABLE)->space = GLOBAL;
    }
    for (int depth = 0;;) {
        if (p->next.kind == END)
            reject_unexpected(p, "the end of the declaration");

        token skipped = take(p);
        depth += spells(skipped, "{") - spells(skipped, "}");
        if (!depth && (spells(skipped, ";") || (is_function && spells(skipped, "}"))))
            return true;
    }
}

/* A variable takes room in an entry only once the entry uses it. */
uint32_t address_of(parser *p, symbol *named)
{
    if (named->is_dynamic)
        return p->variables[SHARED][DYNAMIC_SHARED].address;
    if (named->placed_in == p->kernel)
        return named->address;

    layout *space = &p->kernel->spaces[named->space];
    uint32_t offset = (space->bytes + named->alignment - 1) & ~(named->alignment - 1);
    if (space->count == MAX_VARIABLES)
        reject(p, "there are too many %s: the limit is %d", spaces[named->space].what,
               MAX_VARIABLES - (named->space == SHARED));
    if (offset + named->count > spaces[named->space].most_bytes)
        reject_size(p, named->space);
    named->placed_in = p->kernel;
    named->address = (space->count << VARIABLE_SHIFT) + VARIABLE_MARGIN + offset;
    p->variables[named->space][space->count++] =
        (variable){copy_name(p, named->name), named->address, offset, named->count};
    space->bytes = offset + named->count;
    return named->address;
}
