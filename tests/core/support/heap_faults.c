#include "heap_faults.h"

#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

/* These run before a sanitizer has started. */
#define RAW __attribute__((no_sanitize("address", "thread", "undefined")))
#define EXPORT __attribute__((visibility("default")))

/* NOLINTBEGIN(bugprone-reserved-identifier): the allocators that lie beneath */
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void __libc_free(void *);
__attribute__((weak)) void *__interceptor_malloc(size_t);
__attribute__((weak)) void *__interceptor_calloc(size_t, size_t);
__attribute__((weak)) void *__interceptor_realloc(void *, size_t);
__attribute__((weak)) void __interceptor_free(void *);
/* NOLINTEND(bugprone-reserved-identifier) */
#define BENEATH(function) (__interceptor_##function ? __interceptor_##function : __libc_##function)

enum { MOST_BLOCKS = 4096 };

volatile heap_watch heap;
static uintptr_t code_start, code_bytes;
static void *blocks[MOST_BLOCKS];

static int find_code(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; strstr(object->dlpi_name, "libptxrt.so") && i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type == PT_LOAD && (object->dlpi_phdr[i].p_flags & PF_X)) {
            code_start = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;
            code_bytes = object->dlpi_phdr[i].p_memsz;
        }
    }
    return 0;
}

void heap_watch_library(void)
{
    dl_iterate_phdr(find_code, NULL);
}

RAW static bool must_fail(void)
{
    if (heap.countdown <= 0 || --heap.countdown > 0)
        return false;
    errno = ENOMEM;
    return true;
}

RAW static void *note(void *block, const void *caller)
{
    if (block && (uintptr_t)caller - code_start < code_bytes) {
        if (heap.library_live == MOST_BLOCKS)
            abort();
        heap.library_calls++;
        blocks[heap.library_live++] = block;
    }
    return block;
}

RAW static void forget(const void *block)
{
    for (long i = heap.library_live; i-- > 0;) {
        if (blocks[i] == block) {
            blocks[i] = blocks[--heap.library_live];
            return;
        }
    }
}

EXPORT RAW void *malloc(size_t size)
{
    return must_fail() ? NULL : note(BENEATH(malloc)(size), __builtin_return_address(0));
}

EXPORT RAW void *calloc(size_t count, size_t size)
{
    return must_fail() ? NULL : note(BENEATH(calloc)(count, size), __builtin_return_address(0));
}

EXPORT RAW void *realloc(void *block, size_t size)
{
    if (must_fail())
        return NULL;
    forget(block);
    return note(BENEATH(realloc)(block, size), __builtin_return_address(0));
}

EXPORT RAW void free(void *block)
{
    forget(block);
    BENEATH(free)(block);
}
