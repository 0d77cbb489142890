/* Full-size operands for an emulator that runs only some blocks. They take address space, and
 * memory only where they are touched. */
#ifndef TOOLS_SPARSE_H
#define TOOLS_SPARSE_H

#include "call.h"

typedef struct sparse_memory {
    void *start;
    size_t bytes;
} sparse_memory;

typedef struct sparse_buffers {
    sparse_memory operands[PTXRT_MAX_OPERANDS];
} sparse_buffers;

/* Loads a shaped call, and points its arguments at the memory. A large made-up input repeats its
 * first values. Free the buffers whether or not this succeeds. */
bool sparse_buffers_create(sparse_buffers *held, const ptxrt_device *device, call *request);
void sparse_buffers_free(sparse_buffers *held);

#endif
