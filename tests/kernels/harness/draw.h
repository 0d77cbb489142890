/* Pieces of call lines: a table's line in one dtype, and seeded random shapes, views and values. */
#ifndef HARNESS_DRAW_H
#define HARNESS_DRAW_H

#include "call.h"

typedef struct line_text {
    char text[LINE_BYTES];
} line_text;

/* call_expand() as an expression. */
line_text with_dtype(const char *line, int dtype);

#define RANDOM_ITEM(seed, array) ((array)[random_below(seed, sizeof(array) / sizeof((array)[0]))])

typedef struct drawn_shape {
    int rank;
    int64_t sizes[PTXRT_MAX_RANK];
    char text[PTXRT_MAX_RANK * 8]; /* such as "3x40" */
} drawn_shape;

/* Of rank 1 to 5, with sizes that are tiny, odd, whole vectors or long. */
drawn_shape random_shape(uint64_t *seed, int64_t most_elements);

/* "" or "@VIEW". */
const char *random_view(uint64_t *seed, bool is_output);

/* Sets a few elements to infinities, NaNs and zeros. */
void sprinkle_specials(uint64_t *seed, tensor *t);

#endif
