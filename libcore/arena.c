#include "arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct arena_block {
    struct arena_block *next;
    max_align_t data[];
};

void *arena_alloc(arena *memory, size_t count, size_t size)
{
    struct arena_block *block = calloc(1, sizeof *block + count * size);

    if (!block) {
        memory->exhausted = true;
        return NULL;
    }
    block->next = memory->blocks;
    memory->blocks = block;
    return block->data;
}

const char *arena_printf(arena *memory, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, values) + 1;
    va_end(values);

    char *text = arena_alloc(memory, size, 1);
    if (!text)
        return "";
    va_start(values, format);
    vsnprintf(text, size, format, values);
    va_end(values);
    return text;
}

void arena_free(arena *memory)
{
    while (memory->blocks) {
        struct arena_block *next = memory->blocks->next;
        free(memory->blocks);
        memory->blocks = next;
    }
}

void *list_add(list *items, arena *memory, size_t size)
{
    bool full = (items->count & (items->count - 1)) == 0; /* capacities are powers of two */

    if (full) {
        void **grown = arena_alloc(memory, items->count ? 2 * items->count : 1, sizeof *grown);
        if (!grown)
            return NULL;
        if (items->count)
            memcpy(grown, items->at, items->count * sizeof *grown);
        items->at = grown;
    }
    void *item = arena_alloc(memory, 1, size);
    if (item)
        items->at[items->count++] = item;
    return item;
}
