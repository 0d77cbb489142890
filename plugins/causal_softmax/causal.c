/* Causal softmax is softmax over a live range that depends on the row's number. The SDK loads no
 * vector outside that range, and stores zeros there. */
#include "causal.h"

void causal_row(ptx_writer *w, ptx_row *row, const uint8_t *options)
{
    ptx_comment(w, "Find the live columns");
    ptx_value position =
        ptx_divide(ptx_row_number(row), offsetof(causal_arguments, seq_len)).remainder;
    ptx_value length = softmax_row_length(row);
    ptx_value end = ptx_add(ptx_convert(position, PTX_S64), 1);
    ptx_value begin = ptx_constant(w, PTX_S64, 0);

    if (options[OPTION_BOTTOM_RIGHT]) {
        ptx_value seq_len = ptx_convert(ptx_arg(w, causal_arguments, seq_len.value), PTX_S64);
        end = ptx_add(ptx_sub(end, seq_len), length);
    }
    if (options[OPTION_WINDOW]) {
        end = ptx_max(end, 0);
        begin = ptx_sub(end, ptx_arg(w, causal_arguments, window));
    }
    if (ptx_row_has(row, SOFTMAX_LENGTHS))
        end = ptx_min(end, length);
    ptx_row_limit(row, begin, end);
    softmax_row(w, row, options, true);
}
