/* .global and .const variables. They belong to the module, and keep their values from launch to
 * launch. */
#include "parser.h"

#include <string.h>

enum { MAX_DIMENSIONS = 16 };

/* The bytes of the whole, of each part along each dimension, and last of a scalar. */
typedef struct shape {
    uint64_t bytes[MAX_DIMENSIONS + 2];
    unsigned dimensions;
    value_type type;
} shape;

uint64_t address_of_routine(routine *named)
{
    named->is_address_taken = true;
    return FIRST_ROUTINE_ADDRESS + named->index;
}

static uint64_t parse_named_address(parser *p)
{
    bool is_generic = accept_token(p, "generic");

    if (is_generic)
        expect(p, "(");

    token name = expect_name(p);
    symbol *named = look_up(p, p->scope, name, A_VARIABLE);
    const symbol *function = look_up(p, p->scope, name, A_ROUTINE);
    uint64_t address;
    if (named && named->space > SHARED)
        address = address_of(p, named).value + (is_generic ? window_of(named->space) : 0);
    else if (function)
        address = address_of_routine(function->routine);
    else
        reject(p, "there is no function, .global or .const variable '%.*s'", SPELLING(name));
    if (is_generic)
        expect(p, ")");
    return address + parse_offset(p);
}

static uint64_t parse_value(parser *p, value_type type)
{
    return p->next.kind == WORD ? parse_named_address(p) : parse_constant(p, type);
}

/* 0xff00(value) is one byte of the value. */
static uint64_t parse_byte(parser *p)
{
    uint64_t mask = parse_value(p, U64);

    if (!mask || !accept_token(p, "("))
        return mask;

    uint64_t whole = parse_value(p, U64);
    expect(p, ")");
    return (whole & mask) >> __builtin_ctzll(mask);
}

static void parse_initialiser(parser *p, const shape *array, unsigned depth, uint8_t *out)
{
    if (depth == array->dimensions) {
        uint64_t value = type_bits(array->type) == 8 ? parse_byte(p) : parse_value(p, array->type);

        memcpy(out, &value,
               array->bytes[depth] < sizeof value ? array->bytes[depth] : sizeof value);
        return;
    }

    uint64_t offset = 0;
    expect(p, "{");
    if (accept_token(p, "}"))
        return;
    do {
        if (offset >= array->bytes[depth])
            reject(p, "there are more values than the array holds");
        parse_initialiser(p, array, depth + 1, out + offset);
        offset += array->bytes[depth + 1];
    } while (accept_token(p, ","));
    expect(p, "}");
}

static uint32_t count_initial_values(parser *p)
{
    bookmark start = mark_place(p);

    expect(p, "=");

    uint32_t count = skip_group(p, "{", "}");
    return_to(p, start);
    return count;
}

static shape parse_shape(parser *p, element each, uint32_t most_bytes)
{
    shape array = {.type = each.type};
    uint32_t lengths[MAX_DIMENSIONS + 1];
    bool is_sized = true;

    while (accept_token(p, "[")) {
        if (array.dimensions == MAX_DIMENSIONS)
            reject(p, "there are more dimensions than the limit of %d", MAX_DIMENSIONS);
        if (!array.dimensions && spells(p->next, "]"))
            is_sized = false;
        else
            lengths[array.dimensions] = expect_count(p, UINT32_MAX, "the array's length");
        array.dimensions++;
        expect(p, "]");
    }
    if (!is_sized)
        lengths[0] = count_initial_values(p);
    if (each.length > 1)
        lengths[array.dimensions++] = each.length;
    array.bytes[array.dimensions] = type_bits(each.type) / 8;
    /* Stopping just past the limit keeps the products in range. */
    for (unsigned i = array.dimensions; i--;)
        array.bytes[i] =
            array.bytes[i + 1] > most_bytes ? array.bytes[i + 1] : array.bytes[i + 1] * lengths[i];
    return array;
}

static void parse_one(parser *p, state_space space, element each)
{
    bool is_global = space == GLOBAL;
    layout *all = is_global ? &p->program->globals : &p->program->constants;
    uint32_t most = is_global ? MAX_GLOBAL_VARIABLES : MAX_CONST_VARIABLES;
    uint32_t most_bytes = is_global ? MAX_GLOBAL_BYTES : MAX_CONST_BYTES;
    symbol *added = declare(p, expect_name(p), A_VARIABLE);
    shape array = parse_shape(p, each, most_bytes);

    if (all->count == most || array.bytes[0] > most_bytes - all->bytes)
        reject(p, "the %s variables are over the limit of %u, in %u bytes",
               is_global ? ".global" : ".const", most, most_bytes);
    added->space = space;
    added->address = is_global
                         ? GLOBAL_VARIABLES + ((uint64_t)all->count << GLOBAL_SHIFT) + GLOBAL_MARGIN
                         : (all->count << VARIABLE_SHIFT) + VARIABLE_MARGIN;

    variable made = {copy_name(p, added->name), added->address, .bytes = array.bytes[0],
                     .storage = allocate(p, array.bytes[0])};
    all->variables = make_room(p, all->variables, all->count, sizeof made);
    all->variables[all->count++] = made;
    all->bytes += made.bytes;
    if (accept_token(p, "="))
        parse_initialiser(p, &array, 0, made.storage);
}

/* Only a use of it is refused. */
static void declare_opaque(parser *p, state_space space)
{
    while (*p->next.text == '.' || p->next.kind == NUMBER)
        take(p);

    symbol *added = declare(p, expect_name(p), A_VARIABLE);
    added->space = space;
    added->is_opaque = true;
    skip_statement(p);
}

void parse_module_variable(parser *p, state_space space, bool is_extern)
{
    if (accept_token(p, ".attribute"))
        skip_group(p, "(", ")");
    if (is_extern || spells(p->next, ".texref") || spells(p->next, ".surfref") ||
        spells(p->next, ".samplerref")) {
        declare_opaque(p, space);
        return;
    }

    element each = parse_element(p);
    do
        parse_one(p, space, each);
    while (accept_token(p, ","));
    expect(p, ";");
}
