/* Structs that open with their size. Their maker may have been built against an older header or a
 * newer one, so the library works on a copy of its own size. */
#ifndef LIBCORE_SIZED_H
#define LIBCORE_SIZED_H

#include "error.h"

#include <string.h>

/* With a struct's last field as first released, the least size that it may ever have. */
#define END_OF(type, field) (offsetof(type, field) + sizeof(((type *)0)->field))

/* Fields that `from` lacks become zero. */
static inline void sized_copy(void *to, size_t to_size, const void *from, size_t from_size)
{
    if (__builtin_expect(from_size >= to_size, 1)) {
        memcpy(to, from, to_size);
        return;
    }
    memset(to, 0, to_size);
    memcpy(to, from, from_size);
}

/* Options open with their size and their flags. */
typedef struct options_kind {
    const char *type;
    size_t least_size, size;
    uint32_t known_flags;
} options_kind;

#define OPTIONS_KIND(type, last_released_field, flags)                                             \
    {                                                                                              \
#type, END_OF(type, last_released_field), sizeof(type), (flags)                            \
    }

ptxrt_status sized_check(const void *given, size_t least_size, const char *type);
ptxrt_status options_check(const options_kind *kind, const void *given);

/* Checks and copies the caller's options. NULL stands for all zeros. */
static inline ptxrt_status options_read(const options_kind *kind, const void *given, void *copy)
{
    const uint32_t *head = given;

    if (!given) {
        memset(copy, 0, kind->size);
        return PTXRT_OK;
    }
    if (head[0] != kind->size || (head[1] & ~kind->known_flags))
        TRY(options_check(kind, given));
    sized_copy(copy, kind->size, given, head[0]);
    return PTXRT_OK;
}

#endif
