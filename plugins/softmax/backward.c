/* The gradients of softmax and log_softmax. A team holds a row of both y and dy, sums one term
 * over it, and writes dx: each input is read once. */
#include "softmax.h"

/* dx = scale * y * (dy - sum(y * dy)) */
static void through_softmax(ptx_row *row, const ptx_tile *y, ptx_tile *gradient)
{
    ptx_tile products = {.count = y->count};

    for (int i = 0; i < y->count; i++)
        products.at[i] = ptx_mul(y->at[i], gradient->at[i]);
    ptx_value mean = ptx_row_fold(row, &products, ptx_plus, 0);
    for (int i = 0; i < y->count; i++)
        gradient->at[i] = ptx_mul(y->at[i], ptx_sub(gradient->at[i], mean));
}

/* dx = scale * (dy - exp(y) * sum(dy)) */
static void through_log_softmax(ptx_row *row, const ptx_tile *y, ptx_tile *gradient)
{
    ptx_value pull = ptx_neg(ptx_row_fold(row, gradient, ptx_plus, 0));

    for (int i = 0; i < y->count; i++)
        gradient->at[i] = ptx_fma(ptx_exp(y->at[i]), pull, gradient->at[i]);
}

void softmax_backward_row(ptx_writer *w, ptx_row *row, const uint8_t *options)
{
    ptx_tile y, gradient;

    ptx_comment(w, "Load y and dy");
    ptx_row_load(row, BACKWARD_Y, 0, &y);
    ptx_row_load(row, BACKWARD_DY, 0, &gradient);

    ptx_comment(w, "Sum over the row, and take that share out of each gradient");
    (options[SOFTMAX_IS_LOG] ? through_log_softmax : through_softmax)(row, &y, &gradient);

    ptx_comment(w, "Scale and store");
    ptx_value scale = ptx_real_at(w, ptx_row_type(row), 0);
    for (int i = 0; i < gradient.count; i++)
        gradient.at[i] = ptx_mul(gradient.at[i], scale);
    ptx_row_store(row, &gradient, NULL);
}
