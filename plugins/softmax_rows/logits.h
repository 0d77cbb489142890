#ifndef SOFTMAX_LOGITS_H
#define SOFTMAX_LOGITS_H

#include "softmax_rows.h"

/* A thread's logits, each factor * tile.at[i] with a positive factor. Keeping the two apart lets
 * the maximum be subtracted before the product is rounded, which large scores need. */
typedef struct softmax_logits {
    ptx_tile tile; /* -inf where hidden or past the row's end */
    ptx_value factor;
    ptx_value exact_factor; /* in f64 */
    ptx_value rate;         /* factor * log2(e) */
} softmax_logits;

void softmax_load_logits(ptx_writer *w, ptx_row *row, const uint8_t *options, bool is_limited,
                         softmax_logits *logits);

#endif
