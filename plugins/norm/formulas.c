/* The norms and their gradients. No square of an element is trusted to stay in range. */
#include "norm.h"

#define argument(field) ptx_real_arg(w, e, norm_arguments, field)

typedef struct normalised {
    ptx_value value, mean, rstd;
} normalised;

static normalised divide_by_rms(ptx_writer *w, ptx_element *e, ptx_value x)
{
    ptx_term term = {.reducer = ptx_squares_reducer(), .value = x};
    ptx_value eps = argument(eps), factor;

    ptx_fold(e, &term, 1);
    ptx_value sum = ptx_squares_sum(term.row, &factor),
              scaled_eps = ptx_mul(ptx_mul(eps, factor), factor);
    ptx_value rstd =
        ptx_mul(ptx_rsqrt(ptx_fma(sum, argument(inverse_columns), scaled_eps)), factor);
    /* Beside an eps that overflows at their scale, the squares are nothing. */
    ptx_value only_eps = ptx_reciprocal(argument(root_eps));
    rstd = ptx_select(ptx_eq(scaled_eps, INFINITY), only_eps, rstd);
    return (normalised){.value = ptx_mul(x, rstd), .rstd = rstd};
}

static ptx_state lift_squares(const ptx_batch *batch, const ptx_reducer *self)
{
    ptx_value sum = ptx_tile_fold(&batch->values, self->fold);

    return (ptx_state){2, {sum, ptx_sum_of_squares(&batch->values, 1)}};
}

/* A first fold finds the row's size and roughly its mean. The second takes the deviations from
 * that at a scale near 1, and their sum mends the mean. */
static normalised standardise(ptx_writer *w, ptx_element *e, ptx_value x)
{
    ptx_value share = argument(inverse_columns), root_eps = argument(root_eps);
    ptx_term terms[2] = {{.reducer = ptx_reducer_of(ptx_plus, 0), .value = ptx_mul(x, share)}};

    terms[1] = (ptx_term){.reducer = ptx_reducer_of(ptx_larger, 0), .value = ptx_abs(x)};
    ptx_fold(e, terms, 2);
    ptx_value rough = terms[0].row.at[0], size = terms[1].row.at[0];
    ptx_value has_overshot = ptx_gt(ptx_abs(rough), size);
    rough = ptx_select(has_overshot, ptx_copy_sign(rough, size), rough);
    ptx_value grow = ptx_power_below(ptx_max(size, root_eps)), shrink = ptx_inverse_power(grow);
    ptx_value deviation = ptx_fma(x, shrink, ptx_mul(ptx_neg(rough), shrink));

    terms[0] = (ptx_term){.reducer = {.lift = lift_squares, .fold = ptx_plus}, .value = deviation};
    ptx_fold(e, terms, 1);
    /* One step of refinement makes the quotient exact for a constant row. */
    ptx_value sum = terms[0].row.at[0], rest = ptx_mul(sum, share), minus = ptx_neg(rest);
    rest = ptx_fma(ptx_fma(minus, argument(columns), sum), share, rest);
    minus = ptx_neg(rest);
    ptx_value variance = ptx_mul(ptx_fma(minus, sum, terms[0].row.at[1]), share);
    ptx_value is_constant = ptx_le(variance, 0), scaled_eps = ptx_mul(root_eps, shrink);
    ptx_value factor = ptx_rsqrt(ptx_fma(scaled_eps, scaled_eps, variance)),
              only_eps = ptx_reciprocal(root_eps);
    normalised n = {.rstd = ptx_select(is_constant, only_eps, ptx_mul(factor, shrink))};

    n.mean = ptx_fma(rest, grow, rough);
    n.mean = ptx_select(ptx_lt(ptx_abs(rough), INFINITY), n.mean, rough);
    factor = ptx_select(is_constant, ptx_mul(only_eps, 0), factor);
    n.value = ptx_fma(deviation, factor, ptx_mul(minus, factor));
    return n;
}

static ptx_value read_factor(ptx_writer *w, ptx_element *e, const uint8_t *options, int weight)
{
    if (!ptx_is_given(e, weight))
        return ptx_constant(w, ptx_float_type(e), 1);
    ptx_value factor = ptx_read(e, weight);
    return options[OPTION_HAS_OFFSET] ? ptx_add(factor, argument(weight_offset)) : factor;
}

void norm_forward(ptx_writer *w, ptx_element *e, const uint8_t *options)
{
    ptx_value x = ptx_read_or(e, X, 0);

    if (ptx_is_given(e, RESIDUAL))
        x = ptx_round_to(ptx_add(x, ptx_read_or(e, RESIDUAL, 0)), ptx_dtype_of(e, RESIDUAL));
    normalised n = (options[0] == RMS_NORM ? divide_by_rms : standardise)(w, e, x);
    ptx_value factor = read_factor(w, e, options, WEIGHT);

    ptx_write(e, Y,
              ptx_is_given(e, BIAS) ? ptx_fma(n.value, factor, ptx_read(e, BIAS))
                                    : ptx_mul(n.value, factor));
    ptx_write(e, SUM, x);
    ptx_write(e, MEAN, n.mean);
    ptx_write(e, RSTD, n.rstd);
}

/* With g = dy * factor and n the normalised x:  dx = rstd * (g - n * mean(g * n) - mean(g)) */
void norm_backward(ptx_writer *w, ptx_element *e, const uint8_t *options)
{
    bool is_centred = options[0] == LAYER_NORM_BACKWARD;
    ptx_value rstd = ptx_read(e, SAVED_RSTD), dy = ptx_read(e, DY), n = ptx_read(e, X);

    /* Halves, since a difference may overflow. */
    if (is_centred)
        n = ptx_fma(n, 0.5, ptx_mul(ptx_read(e, SAVED_MEAN), -0.5));
    n = ptx_mul(n, is_centred ? ptx_add(rstd, rstd) : rstd);
    ptx_value g = ptx_mul(dy, read_factor(w, e, options, BACKWARD_WEIGHT));
    ptx_term terms[2] = {{.reducer = ptx_reducer_of(ptx_plus, 0), .value = ptx_mul(g, n)},
                         {.reducer = ptx_reducer_of(ptx_plus, 0), .value = g}};

    ptx_fold(e, terms, 1 + is_centred);
    ptx_value share = ptx_neg(argument(inverse_columns));
    ptx_value dx = ptx_fma(n, ptx_mul(terms[0].row.at[0], share), g);
    if (is_centred)
        dx = ptx_add(dx, ptx_mul(terms[1].row.at[0], share));
    ptx_write(e, DX,
              ptx_is_given(e, DSUM) ? ptx_fma(dx, rstd, ptx_read(e, DSUM)) : ptx_mul(dx, rstd));
    ptx_write(e, DWEIGHT, ptx_mul(dy, n));
    ptx_write(e, DBIAS, dy);
}
