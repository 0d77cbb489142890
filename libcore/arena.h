/* Memory that is freed all at once. It remembers running out, so that the owner checks just once.
 */
#ifndef LIBCORE_ARENA_H
#define LIBCORE_ARENA_H

#include "error.h"

typedef struct arena {
    struct arena_block *blocks;
    bool exhausted;
} arena;

/* Zeroed memory, or NULL. */
void *arena_alloc(arena *memory, size_t count, size_t size);

/* Never NULL: it gives "" when memory runs out. */
PRINTF_LIKE(2) const char *arena_printf(arena *memory, const char *format, ...);

void arena_free(arena *memory);

/* A growing array of pointers that lives in an arena. */
typedef struct list {
    void **at;
    size_t count;
} list;

/* Appends a new zeroed item, or gives NULL. */
void *list_add(list *items, arena *memory, size_t size);

#endif
