/* Names in nested scopes, and the memory that a program owns. */
#include "parser.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 16 << 10 };

struct chunk {
    struct chunk *next;
    size_t used, size;
    max_align_t bytes[];
};

void *try_to_allocate(program *owner, size_t bytes)
{
    struct chunk *chunk = owner->chunks;

    bytes = (bytes + 15) & ~(size_t)15;
    if (!chunk || chunk->size - chunk->used < bytes) {
        size_t size = bytes > CHUNK_BYTES ? bytes : CHUNK_BYTES;

        chunk = calloc(1, sizeof *chunk + size);
        if (!chunk)
            return NULL;
        chunk->size = size;
        chunk->next = owner->chunks;
        owner->chunks = chunk;
    }
    chunk->used += bytes;
    return (char *)chunk->bytes + chunk->used - bytes;
}

void *allocate(parser *p, size_t bytes)
{
    void *allocated = try_to_allocate(p->program, bytes);

    if (!allocated)
        reject_for_memory(p);
    return allocated;
}

void *make_room(parser *p, void *array, uint32_t count, size_t item_bytes)
{
    if (count & (count - 1))
        return array;

    void *grown = reallocarray(array, count ? 2 * (size_t)count : 1, item_bytes);
    if (!grown)
        reject_for_memory(p);
    return grown;
}

void free_program(program *parsed)
{
    free(parsed->code);
    free(parsed->routines);
    free(parsed->globals.variables);
    free(parsed->constants.variables);
    for (struct chunk *chunk = parsed->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    *parsed = (program){0};
}

const char *copy_name(parser *p, token name)
{
    return memcpy(allocate(p, (size_t)name.length + 1), name.text, name.length);
}

void open_scope(parser *p)
{
    scope *inner = allocate(p, sizeof *inner);

    *inner = (scope){p->scope, p->scope ? p->scope->argument_bytes : 0};
    p->scope = inner;
}

static int compare_symbols(const void *left, const void *right)
{
    const symbol *a = left;
    const symbol *b = right;

    if (a->home != b->home)
        return (uintptr_t)a->home < (uintptr_t)b->home ? -1 : 1;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    if (a->name.length != b->name.length)
        return a->name.length - b->name.length;
    return memcmp(a->name.text, b->name.text, a->name.length);
}

symbol *declare(parser *p, token name, symbol_kind kind)
{
    symbol *added = allocate(p, sizeof *added);

    *added = (symbol){.home = p->scope, .name = name, .kind = kind};
    symbol **found = tsearch(added, &p->symbols, compare_symbols);
    if (!found)
        reject_for_memory(p);
    if (*found != added)
        reject(p, "'%.*s' is declared twice", SPELLING(name));
    return added;
}

static symbol *find_in(parser *p, const scope *home, token name, symbol_kind kind)
{
    symbol key = {.home = home, .name = name, .kind = kind};
    symbol **found = tfind(&key, &p->symbols, compare_symbols);

    return found ? *found : NULL;
}

symbol *look_up(parser *p, const scope *from, token name, symbol_kind kind)
{
    symbol *found = NULL;

    for (; from && !found; from = from->outer)
        found = find_in(p, from, name, kind);
    return found;
}

/* Cuts "%r12" to "%r" and gives 12, or UINT32_MAX for a name that no range can hold. */
static uint32_t split_number(token *name)
{
    uint32_t number = 0;
    uint32_t scale = 1;

    for (; name->length > 1 && scale <= MAX_REGISTERS; scale *= 10, name->length--) {
        char digit = name->text[name->length - 1];

        if (digit < '0' || digit > '9')
            break;
        number += (digit - '0') * scale;
    }
    return scale == 1 ? UINT32_MAX : number;
}

bool find_register(parser *p, token name, value_type *type, uint32_t *index)
{
    token stem = name;
    uint32_t number = split_number(&stem);

    for (const scope *home = p->scope; home; home = home->outer) {
        const symbol *found = find_in(p, home, stem, A_REGISTER_RANGE);

        if (found && number < found->count)
            *index = found->index + number * (found->type == B128 ? 2 : 1);
        else if ((found = find_in(p, home, name, A_REGISTER)))
            *index = found->index;
        else
            continue;
        *type = found->type;
        return true;
    }
    return false;
}

static void keep(void *owned_by_the_program)
{
    (void)owned_by_the_program;
}

void forget_symbols(parser *p)
{
    tdestroy(p->symbols, keep);
}
