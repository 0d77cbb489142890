/* What the CUDA kernel and the plugin that launches it must agree on. */
#ifndef SOFTMAX128_H
#define SOFTMAX128_H

#include <stdint.h>

enum { COLUMNS = 128, LANES = 32, THREADS = 128, ROWS_PER_BLOCK = THREADS / LANES };

typedef struct softmax128_arguments {
    uint64_t x, y; /* addresses */
    uint64_t rows;
} softmax128_arguments;

#endif
