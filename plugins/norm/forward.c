/* The norms. No square of an element is trusted to stay in range. */
#include "norm.h"

typedef struct normalised {
    ptx_value value, mean, rstd;
} normalised;

static ptx_value root_eps_times(ptx_writer *w, ptx_element *e, ptx_value factor)
{
    ptx_value scaled = ptx_mul(argument(root_eps), factor);

    return ptx_mul(scaled, argument(eps_unit));
}

/* rstd is kept as two factors, since it overflows for a row of subnormals. */
static normalised divide_by_rms(ptx_writer *w, ptx_element *e, ptx_value x)
{
    ptx_term term = {.reducer = ptx_squares_reducer(), .value = x};
    ptx_value factor;

    ptx_fold(e, &term, 1);
    ptx_value sum = ptx_squares_sum(term.row, &factor), root_eps = root_eps_times(w, e, factor);
    ptx_value scaled_eps = ptx_mul(root_eps, root_eps);
    ptx_value square = ptx_fma(sum, argument(inverse_columns), scaled_eps);
    ptx_value shrink = ptx_min(factor, 1), rstd = ptx_mul(ptx_rsqrt(square), shrink);
    /* Beside an eps that overflows at their scale, the squares are nothing. */
    ptx_value is_dwarfed = ptx_lt(sum, INFINITY);
    is_dwarfed = ptx_and(ptx_eq(square, INFINITY), is_dwarfed);
    is_dwarfed = ptx_or(ptx_eq(sum, 0), is_dwarfed);
    rstd = ptx_select(is_dwarfed, ptx_reciprocal(argument(root_eps)), rstd);
    factor = ptx_max(factor, 1);
    factor = ptx_select(is_dwarfed, argument(inverse_eps_unit), factor);
    ptx_value value = ptx_mul(ptx_mul(x, factor), rstd);
    return (normalised){.value = value, .rstd = ptx_mul(rstd, factor)};
}

enum { PLAIN, SHRUNK };

/* No square overflows at this scale, and a sum that did overflow stays normal. */
static double shrink_of(ptx_type type)
{
    return type == PTX_F64 ? 0x1p-600 : 0x1p-80;
}

static ptx_state lift_large_squares(const ptx_batch *batch, const ptx_reducer *self)
{
    ptx_value plain = ptx_sum_of_squares(&batch->values, 1);
    double shrink = shrink_of(plain.type);
    ptx_value shrunk = ptx_variable(ptx_mul(ptx_mul(plain, shrink), shrink));

    (void)self;
    PTX_IF (ptx_eq(plain, INFINITY))
        ptx_set(shrunk, ptx_sum_of_squares(&batch->values, shrink));
    return (ptx_state){2, {plain, shrunk}};
}

static ptx_state add_sums(ptx_state a, ptx_state b, const void *self)
{
    (void)self;
    a.at[PLAIN] = ptx_add(a.at[PLAIN], b.at[PLAIN]);
    a.at[SHRUNK] = ptx_add(a.at[SHRUNK], b.at[SHRUNK]);
    return a;
}

static bool fills_warps(const ptx_team *team)
{
    return team->shape.row_threads >= PTX_WARP && team->shape.thread_stride == 1;
}

/* A warp adds its shrunk sums only where the plain ones overflow. */
static ptx_state add_sums_of_lanes(const ptx_team *team, ptx_state state, const ptx_reducer *self)
{
    if (!fills_warps(team))
        return ptx_lanes_merge(team, state, (ptx_merger){add_sums, self});
    ptx_value plain = ptx_lanes_fold(team, state.at[PLAIN], ptx_plus);
    double shrink = shrink_of(plain.type);
    ptx_value shrunk = ptx_variable(ptx_mul(ptx_mul(plain, shrink), shrink));

    PTX_IF (ptx_eq(plain, INFINITY))
        ptx_set(shrunk, ptx_lanes_fold(team, state.at[SHRUNK], ptx_plus));
    return (ptx_state){2, {plain, shrunk}};
}

/* Squares that underflow are nothing beside such an eps, and it is nothing beside a sum that
 * overflows. It also keeps rstd in range. */
static normalised divide_with_usual_eps(ptx_writer *w, ptx_element *e, ptx_value x)
{
    ptx_term term = {.reducer = {lift_large_squares, add_sums, .merge_lanes = add_sums_of_lanes},
                     .value = x};
    ptx_value share = argument(inverse_columns), eps = argument(root_eps);

    ptx_fold(e, &term, 1);
    ptx_value is_large = ptx_eq(term.row.at[PLAIN], INFINITY);
    ptx_value square = ptx_fma(term.row.at[PLAIN], share, ptx_mul(eps, eps));
    ptx_value rstd = ptx_rsqrt(ptx_select(is_large, ptx_mul(term.row.at[SHRUNK], share), square));
    rstd = ptx_select(is_large, ptx_mul(rstd, shrink_of(x.type)), rstd);
    return (normalised){.value = ptx_mul(x, rstd), .rstd = rstd};
}

static ptx_state lift_squares(const ptx_batch *batch, const ptx_reducer *self)
{
    ptx_value sum = ptx_tile_fold(&batch->values, self->fold);

    return (ptx_state){2, {sum, ptx_sum_of_squares(&batch->values, 1)}};
}

/* Neighbours go to different sums, so that they can be packed. */
static ptx_state lift_shares(const ptx_batch *batch, const ptx_reducer *self)
{
    ptx_tile sums = {.count = (int)ptx_least(batch->values.count, 2)};

    for (int i = 0; i < batch->values.count; i++) {
        ptx_value x = batch->values.at[i], share = self->parameters[0];
        sums.at[i % 2] = i < 2 ? ptx_mul(x, share) : ptx_fma(x, share, sums.at[i % 2]);
    }
    return (ptx_state){1, {ptx_tile_fold(&sums, self->fold)}};
}

static ptx_state lift_sizes(const ptx_batch *batch, const ptx_reducer *self)
{
    ptx_tile sizes = batch->values;

    for (int i = 0; i < sizes.count; i++)
        sizes.at[i] = ptx_abs(sizes.at[i]);
    return (ptx_state){1, {ptx_tile_fold(&sizes, self->fold)}};
}

/* Sizes are ordered as their bits are, which one instruction compares over a warp. A NaN may win,
 * since it spoils the row anyway. */
static ptx_state largest_of_lanes(const ptx_team *team, ptx_state state, const ptx_reducer *self)
{
    ptx_value size = state.at[0];

    if (!fills_warps(team) || size.type != PTX_F32 || size.writer->target->sm < 80)
        return (ptx_state){1, {ptx_lanes_fold(team, size, self->fold)}};
    size = ptx_asm_volatile(PTX_ALWAYS, PTX_U32, "redux.sync.max.u32 $0, $1, 0xffffffff",
                            ptx_reinterpret(size, PTX_U32));
    return (ptx_state){1, {ptx_reinterpret(size, PTX_F32)}};
}

/* Gives the row's mean roughly, and its largest size. Each element's share of the mean cannot
 * overflow, but may lose its last bits to underflow, which a plain sum does not. The half types
 * have no bits so low. */
static ptx_value rough_mean(ptx_element *e, ptx_value x, ptx_value share, ptx_value *size)
{
    bool has_low_bits =
        ptxrt_dtype_bytes(ptx_dtype_of(e, ptx_is_given(e, RESIDUAL) ? RESIDUAL : X)) > 2;
    /* All take x itself, so that a column past the row's end is hidden once. */
    ptx_term terms[] = {
        {.reducer = {.lift = lift_shares, .fold = ptx_plus, .parameters = {share}}, .value = x},
        {.reducer = {.lift = lift_sizes, .merge_lanes = largest_of_lanes, .fold = ptx_larger},
         .value = x},
        {.reducer = ptx_reducer_of(ptx_plus, 0), .value = x}};

    ptx_fold(e, terms, 2 + has_low_bits);
    ptx_value rough = terms[0].row.at[0];
    *size = terms[1].row.at[0];
    if (has_low_bits) {
        ptx_value plain = ptx_mul(terms[2].row.at[0], share);
        rough = ptx_select(ptx_lt(*size, 1), plain, rough);
    }
    /* Its roundings may have taken it past every element. */
    rough = ptx_smaller_or_nan(rough, *size);
    return ptx_larger_or_nan(rough, ptx_neg(*size));
}

/* After a rough mean, a second fold takes the deviations from that at a scale near 1, and their sum
 * mends the mean. */
static normalised standardise(ptx_writer *w, ptx_element *e, ptx_value x)
{
    ptx_value share = argument(inverse_columns), size, rough = rough_mean(e, x, share, &size);
    ptx_value root_eps = root_eps_times(w, e, ptx_constant(w, x.type, 1));
    ptx_value grow = ptx_power_below(ptx_max(size, root_eps)), shrink = ptx_inverse_power(grow);
    ptx_value deviation = ptx_fma(x, shrink, ptx_mul(ptx_neg(rough), shrink));
    ptx_term term = {.reducer = {.lift = lift_squares, .fold = ptx_plus}, .value = deviation};

    ptx_fold(e, &term, 1);
    /* One step of refinement makes the quotient exact for a constant row. */
    ptx_value sum = term.row.at[0], rest = ptx_mul(sum, share), minus = ptx_neg(rest);
    rest = ptx_fma(ptx_fma(minus, argument(columns), sum), share, rest);
    minus = ptx_neg(rest);
    ptx_value variance = ptx_mul(ptx_fma(minus, sum, term.row.at[1]), share);
    ptx_value is_constant = ptx_le(variance, 0), scaled_eps = root_eps_times(w, e, shrink);
    ptx_value factor = ptx_rsqrt(ptx_fma(scaled_eps, scaled_eps, variance)),
              only_eps = ptx_reciprocal(argument(root_eps));
    ptx_value constant_rstd = ptx_mul(only_eps, argument(inverse_eps_unit));
    normalised n = {.rstd = ptx_select(is_constant, constant_rstd, ptx_mul(factor, shrink))};

    n.mean = ptx_fma(rest, grow, rough);
    n.mean = ptx_select(ptx_lt(ptx_abs(rough), INFINITY), n.mean, rough);
    factor = ptx_select(is_constant, ptx_mul(only_eps, 0), factor);
    n.value = ptx_fma(deviation, factor, ptx_mul(minus, factor));
    return n;
}

ptx_value read_factor(ptx_writer *w, ptx_element *e, const uint8_t *options, int weight)
{
    if (!ptx_is_given(e, weight))
        return ptx_constant(w, ptx_float_type(e), 1);
    ptx_value factor = ptx_read(e, weight);
    return options[OPTION_HAS_OFFSET] ? ptx_add(factor, argument(weight_offset)) : factor;
}

void norm_forward(ptx_writer *w, ptx_element *e, const uint8_t *options)
{
    ptx_value x;

    /* A fold hides the columns past the row's end of a sum, so its terms need no fill. */
    if (ptx_is_given(e, RESIDUAL))
        x = ptx_round_to(ptx_add(ptx_read(e, X), ptx_read(e, RESIDUAL)), ptx_dtype_of(e, RESIDUAL));
    else
        x = ptx_read_or(e, X, 0);
    normalised n = options[0] == LAYER_NORM        ? standardise(w, e, x)
                   : options[OPTION_HAS_USUAL_EPS] ? divide_with_usual_eps(w, e, x)
                                                   : divide_by_rms(w, e, x);
    ptx_value factor = read_factor(w, e, options, WEIGHT);

    ptx_write(e, Y,
              ptx_is_given(e, BIAS) ? ptx_fma(n.value, factor, ptx_read(e, BIAS))
                                    : ptx_mul(n.value, factor));
    ptx_write(e, SUM, x);
    ptx_write(e, MEAN, n.mean);
    ptx_write(e, RSTD, n.rstd);
}
