/* A turn's products: x goes to shared memory, and is multiplied by the staged lines. For several
 * tokens that is a loop, since unrolled it would take the driver twice as long to compile. */
#include "linear.h"

#include <string.h>

enum { HALVES = 2, HALF_QUADS = QUADS / HALVES };

#define number(t, value) ptx_constant((t)->w, PTX_U32, value)

/* No instruction picks a register at run time, but one picks a byte. So a loop over codes takes the
 * same column of every quad in a trip, and needs each half of a fragment's x transposed. */
static bool is_transposed(const variant *v)
{
    return v->format != DENSE && !v->is_unrolled;
}

/* This thread's share of a turn's columns: every so many quads, from its own on. */
static ptx_tile load_share(const tile *t, int operand, ptx_value row, ptx_value column)
{
    const variant *v = t->v;
    uint32_t dtype = v->dtypes[operand], is_whole = v->quads >> operand & 1;
    ptx_value size = ptx_constant(t->w, PTX_U64, ptxrt_dtype_bytes(dtype));
    ptx_value stride = v->runs >> operand & 1 ? size : ARG(t->w, column_strides[operand]);
    ptx_value left = columns_left(column);
    ptx_place at = ptx_global(ptx_fma(ptx_convert(column, PTX_U64), stride, row));
    ptx_tile share = {.count = FRAGMENT * v->batch / v->teams};

    for (int i = 0; i < share.count; i += QUAD) {
        ptx_packed quad = load_quad(at, stride, dtype, is_whole, left, i * v->threads / v->batch);
        ptx_unpack(&quad, share.at + i);
    }
    return share;
}

static void store_share(const tile *t, ptx_value own, const ptx_tile *x)
{
    const variant *v = t->v;
    int spread = v->format == DENSE ? 1 : QUADS, width = is_transposed(v) ? 1 : QUAD;
    ptx_place to = ptx_step(t->shared, t->staged_token, v->token_bytes);

    to = ptx_step(to, ptx_div(own, spread), PTX_VECTOR_BYTES);
    to = ptx_step(to, ptx_and(own, is_transposed(v) ? HALF_QUADS : spread - 1), v->band_bytes);
    to = ptx_step(to, ptx_rem(own, QUAD / width), 4);
    for (int i = 0; i < x->count; i += width) {
        ptx_packed some = ptx_pack(PTXRT_F32, x->at + i, width);
        int vector = i / QUAD * v->threads / v->batch / spread;
        ptx_store_packed(ptx_skip(to, vector * PTX_VECTOR_BYTES + i % QUAD * v->band_bytes), &some,
                         PTX_ALWAYS);
    }
}

/* The norm's factor is the same for a whole token, so it waits for the epilogue. */
ptx_value stage_x(const tile *t, ptx_value column)
{
    ptx_value own = ptx_fma(t->staged_token, -t->v->threads / t->v->batch, t->thread);
    ptx_value first = ptx_fma(own, QUAD, column);
    ptx_tile x = load_share(t, X, t->x_row, first), gains = {0};

    if (t->v->dtypes[NORM_WEIGHT] != ABSENT)
        gains = load_share(t, NORM_WEIGHT, ARG(t->w, addresses[NORM_WEIGHT]), first);
    ptx_value squares = ptx_sum_of_squares(&x, 1);
    for (int i = 0; i < gains.count; i++)
        x.at[i] = ptx_mul(x.at[i], gains.at[i]);
    store_share(t, own, &x);
    return squares;
}

static ptx_place first_band(const tile *t)
{
    return ptx_step(t->shared, t->team.member, PTX_VECTOR_BYTES);
}

static void read_x(const tile *t, ptx_place first, int token, int band, ptx_value *x)
{
    int offset = token * t->v->token_bytes + band * t->v->band_bytes;
    ptx_packed vector = ptx_load_unfilled(ptx_skip(first, offset), PTXRT_F32, QUAD, PTX_ALWAYS);

    ptx_unpack(&vector, x);
}

/* The values are multiplied as they unpack, and the zero's share is taken out of the sum. That
 * share is the same for every line, and is rounded as a sum of zero weights would be. */
static void add_fragment(const tile *t, fragment f, const ptx_value *x, ptx_value sum)
{
    ptx_value shares[HALVES] = {t->zero, t->zero};

    for (int half = 0; half < HALVES; half++) {
        ptx_value product = t->zero;
        for (int i = half * FRAGMENT / HALVES; i < (half + 1) * FRAGMENT / HALVES; i++) {
            product = ptx_fma(value_of(&f, i), x[i], product);
            shares[half] = f.zero ? ptx_fma(x[i], f.zero, shares[half]) : t->zero;
        }
        ptx_set(sum, ptx_fma(ptx_sub(product, shares[half]), f.scales[half], sum));
    }
    ptx_value share = ptx_add(shares[0], shares[1]);
    if (f.minimum.id) /* else it is the constant 0 */
        ptx_set(sum, ptx_fma(f.minimum, ptx_mul(share, -1.0 / f.zero), sum));
}

static void multiply_one(const tile *t, ptx_value left)
{
    ptx_value x[FRAGMENT];

    for (int i = 0; i < FRAGMENT; i += QUAD)
        read_x(t, first_band(t), 0, i / QUAD, x + i);
    for (int line = 0; line < t->lines; line++)
        PTX_IF (has_line(&t->team, line))
            add_fragment(t, read_fragment(&t->team, line, left), x, t->sums[line]);
}

/* Multiplies a quad of each line's weights by a band of every token. */
static void add_band(const tile *t, ptx_value weights[][QUAD], ptx_place first, int band)
{
    ptx_value x[QUAD];

    for (int token = 0; token < t->v->batch; token++) {
        read_x(t, first, token, band, x);
        for (int line = 0; line < t->lines; line++) {
            ptx_value total = t->sums[line * t->v->batch + token], sum = total;
            for (int i = 0; i < QUAD; i++)
                sum = ptx_fma(weights[line][i], x[i], sum);
            ptx_set(total, sum);
        }
    }
}

/* The loop ends with the row, so only a ragged quad needs guards. */
static void multiply_dense(const tile *t, ptx_value left)
{
    const variant *v = t->v;
    ptx_value first = t->team.first_column, weights[MOST_LINES][QUAD];
    ptx_value end = ptx_add(first, ptx_convert(left, PTX_U32));

    PTX_FOR (column, first, ptx_min(end, v->slices * SLICE), v->quad_stride) {
        ptx_value rest = ptx_convert(ptx_sub(end, column), PTX_S32);
        for (int line = 0; line < t->lines; line++) {
            const matrix *m = &v->matrices[line / v->rows];
            int size = (int)ptxrt_dtype_bytes(m->dtype);
            ptx_place at = ptx_step(t->team.staged[line], column, size);
            fragment f = {.quads[0] =
                              reads_quads(m)
                                  ? ptx_load_unfilled(at, m->dtype, QUAD, PTX_ALWAYS)
                                  : load_quad(at, number(t, size), m->dtype, false, rest, 0)};
            for (int i = 0; i < QUAD; i++)
                weights[line][i] = value_of(&f, i);
        }
        add_band(t, weights, ptx_step(t->shared, column, 4), 0);
    }
}

/* Each weight is worked out once for all the tokens. */
static void multiply_half(const tile *t, const fragment *fragments, int half)
{
    const variant *v = t->v;
    int bands = trip_bands(v);
    ptx_value offsets[MOST_LINES], weights[MOST_LINES][QUAD];
    ptx_place x = first_band(t);
    /* Selectors ignore these bits, but ptxas would copy a uniform one for each use. */
    ptx_value first = ptx_shl(t->thread, 16);

    for (const fragment *f = fragments; f < fragments + t->lines; f++)
        offsets[f - fragments] = ptx_fma(f->scales[half], -f->zero, ptx_neg(f->minimum));
    x.address = ptx_variable(x.address);
    PTX_FOR (column, first, ptx_add(first, QUAD), bands) {
        for (int band = 0; band < bands; band++) {
            for (int i = 0; i < t->lines * QUAD; i++) {
                const fragment *f = &fragments[i / QUAD];
                ptx_value code = code_of(f, half * HALF_QUADS + i % QUAD, ptx_add(column, band));
                weights[i / QUAD][i % QUAD] =
                    f->zero ? ptx_fma(code, f->scales[half], offsets[i / QUAD])
                            : ptx_mul(code, f->scales[half]);
            }
            add_band(t, weights, x, half * HALF_QUADS + band);
        }
        ptx_set(x.address, ptx_add(x.address, bands * v->band_bytes));
    }
}

/* The second half's codes are read after the first half's loop, to save registers, unless they
 * share their bytes. */
static void multiply_codes(const tile *t, ptx_value left)
{
    fragment fragments[MOST_LINES] = {0};

    for (int line = 0; line < t->lines; line++)
        fragments[line] = read_fragment(&t->team, line, left);
    multiply_half(t, fragments, 0);
    for (int line = 0; line < t->lines && formats[t->v->format].low.run >= FRAGMENT; line++) {
        fragment again = read_fragment(&t->team, line, left);
        memcpy(fragments[line].quads, again.quads, sizeof again.quads);
    }
    multiply_half(t, fragments, 1);
}

void multiply(const tile *t, ptx_value left)
{
    if (t->v->is_unrolled)
        multiply_one(t, left);
    else if (t->v->format == DENSE)
        multiply_dense(t, left);
    else
        multiply_codes(t, left);
}
