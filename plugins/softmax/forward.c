/* softmax and log_softmax: the shared algorithm, over the columns that `lengths` leaves. */
#include "softmax.h"

void softmax_forward_row(ptx_writer *w, ptx_row *row, const uint8_t *options)
{
    bool is_limited = ptx_row_has(row, SOFTMAX_LENGTHS);

    if (is_limited)
        ptx_row_limit(row, ptx_constant(w, PTX_S64, 0), softmax_row_length(row));
    softmax_row(w, row, options, is_limited);
}
