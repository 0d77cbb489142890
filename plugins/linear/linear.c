/* In each turn a block stages some columns of its rows and of x, and each thread multiplies a
 * fragment of its team's lines. */
#include "linear.h"

enum { SUMS_BYTES = 4 * (SUMS + 1) };

/* Neighbouring blocks take the same rows for different tokens, and share them through the L2. */
static void place_tile(tile *t, team *own, ptx_writer *w, const variant *v)
{
    ptx_value id = ptx_special(w, "ctaid.x"), share = ARG(w, block_rows);
    ptx_value batches = v->batch < MOST_BATCH ? ptx_c_integer(1) : ARG(w, sharing_blocks);
    ptx_value index = ptx_div(id, batches), start = ptx_mul(ptx_convert(index, PTX_U64), share);

    t->shared = ptx_dynamic_shared(w);
    t->zero = ptx_constant(w, PTX_F32, 0);
    ptx_value first_token =
        ptx_mul(ptx_convert(ptx_sub(id, ptx_mul(index, batches)), PTX_U64), v->batch);
    t->first_row = ptx_convert(ptx_shr(start, 32), PTX_U32);
    ptx_value rows = ptx_convert(ptx_shr(ptx_add(ptx_and(start, UINT32_MAX), share), 32), PTX_U32);
    t->thread = ptx_special(w, "tid.x");
    /* ptxas would divide by the team's size the long way. */
    own->index = ptx_shr(ptx_mul(t->thread, ptx_divide_up(1 << 20, v->slices * LANES)), 20);
    own->member = ptx_fma(own->index, -v->slices * LANES, t->thread);
    own->first_row = ptx_convert(ptx_add(t->first_row, own->index), PTX_U64);
    own->first_column = ptx_mul(own->member, v->member_stride);
    own->rows = ptx_div(ptx_sub(ptx_add(rows, v->teams - 1), own->index), v->teams);
    own->room = ptx_skip(t->shared, v->batch * v->token_bytes);

    t->staged_token =
        v->batch > 1 ? ptx_div(own->index, v->teams / v->batch) : ptx_constant(w, PTX_U32, 0);
    ptx_value token = ptx_add(first_token, ptx_convert(t->staged_token, PTX_U64));
    token = ptx_min(token, ptx_sub(ARG(w, tokens), 1)); /* those past the last repeat it */
    t->x_row = element_at(v, X, token, ptx_constant(w, PTX_U32, 0)).address;

    ptx_value row = ptx_shr(t->thread, ptx_log2_up(v->batch)), exists = ptx_lt(row, rows);
    t->row = ptx_add(t->first_row, row);
    t->token = ptx_add(first_token, ptx_convert(ptx_and(t->thread, v->batch - 1), PTX_U64));
    t->has_output = ptx_and(exists, ptx_lt(t->token, ARG(w, tokens)));
}

/* Adds up each sum over a slice. Each exchange leaves a lane with half of those that it had, and so
 * it ends with one of every eight. */
static void add_over_lanes(const tile *t, ptx_value *sums, int count)
{
    for (int gap = 1; gap < LANES; gap *= 2)
        for (int i = 0; i < count; i += 2 * gap) {
            ptx_value is_upper = ptx_ne(ptx_and(t->thread, gap), 0);
            ptx_value kept = ptx_select(is_upper, sums[i + gap], sums[i]);
            ptx_value sent = ptx_select(is_upper, sums[i], sums[i + gap]);
            sums[i] = ptx_add(kept, ptx_shuffle(sent, PTX_FROM_XOR, ptx_c_integer(gap), LANES));
        }
}

static void take_turn(tile *t, ptx_value column)
{
    ptx_value next = ptx_add(column, t->v->slices * SLICE);
    ptx_value squares = t->sums[t->lines * t->v->batch];

    ptx_comment(t->w, "Stage this turn's columns, and prefetch the next turn's");
    stage_lines(&t->team, column);
    ptx_value staged_squares = stage_x(t, column);
    if (t->v->dtypes[NORM_WEIGHT] != ABSENT)
        ptx_set(squares, ptx_add(squares, staged_squares));
    ptx_stage_wait(t->w);
    PTX_IF (ptx_lt(next, ARG(t->w, columns)))
        prefetch_lines(&t->team, next);
    ptx_comment(t->w, "Decode and multiply");
    ptx_value left = columns_left(ptx_add(column, t->team.first_column));
    PTX_IF (ptx_gt(left, 0))
        multiply(t, left);
    ptx_barrier(t->w);
}

/* Leaves the totals of the turns between two columns in every eighth sum. */
static void take_turns(tile *t, ptx_value start, ptx_value end, int count)
{
    const variant *v = t->v;

    for (int i = 0; i < SUMS; i++)
        t->sums[i] = i < count ? ptx_variable(t->zero) : t->zero;
    PTX_FOR (column, start, end, v->slices * SLICE)
        take_turn(t, column);
    ptx_comment(t->w, "Add up over the lanes");
    /* A loop has multiplied even the row that the team lacks, which was not staged. */
    for (int i = 0; !v->is_unrolled && i < t->lines * v->batch; i++)
        t->sums[i] = ptx_select(has_line(&t->team, i / v->batch), t->sums[i], 0);
    add_over_lanes(t, t->sums, count);
}

static void take_long_row(tile *t, int count)
{
    int stretch = SHORT_TURNS * t->v->slices * SLICE;
    ptx_value totals[SUMS], columns = ARG(t->w, columns);

    for (int i = 0; i < count; i += LANES)
        totals[i] = ptx_variable(t->zero);
    PTX_FOR (start, ptx_constant(t->w, PTX_U32, 0), columns, stretch) {
        take_turns(t, start, ptx_min(ptx_add(start, stretch), columns), count);
        for (int i = 0; i < count; i += LANES)
            ptx_set(totals[i], ptx_add(totals[i], t->sums[i]));
    }
    for (int i = 0; i < count; i += LANES)
        t->sums[i] = totals[i];
}

static void store_totals(const tile *t, int count)
{
    ptx_place to = ptx_step(t->shared, ptx_div(t->thread, LANES), SUMS_BYTES);

    to = ptx_step(to, ptx_rem(t->thread, LANES), 4);
    for (int i = 0; i < count; i += LANES)
        ptx_store(ptx_skip(to, 4 * i), t->sums[i], PTX_ALWAYS);
}

/* Over so many slices, from the one that starts at `first` on. */
static ptx_value total_of(ptx_place first, int sum, int slices)
{
    ptx_tile totals = {.count = slices};

    for (int i = 0; i < slices; i++)
        totals.at[i] = ptx_load(ptx_skip(first, i * SUMS_BYTES + 4 * sum), PTX_F32, PTX_ALWAYS);
    return ptx_tile_fold(&totals, ptx_plus);
}

static ptx_value mean_square(ptx_writer *w, ptx_value squares)
{
    ptx_value inverse = ptx_real_at(w, squares.type, offsetof(arguments, inverse_columns));

    return ptx_fma(squares, inverse, ptx_real_at(w, squares.type, offsetof(arguments, eps)));
}

/* Where the squares leave f32's range, the thread adds them up again in f64, and scales their mean
 * back into it. */
static ptx_value norm_factor(const tile *t, ptx_value squares)
{
    ptx_value mean = mean_square(t->w, squares), factor = ptx_variable(ptx_rsqrt(mean));
    ptx_value is_small = ptx_lt(mean, 1e-30);

    PTX_IF (ptx_or(is_small, ptx_gt(mean, 1e38))) {
        ptx_value sum = ptx_variable(ptx_constant(t->w, PTX_F64, 0));
        PTX_FOR (column, ptx_constant(t->w, PTX_U32, 0), ARG(t->w, columns), 1) {
            ptx_place at = element_at(t->v, X, t->token, column);
            ptx_value x = ptx_load_element(at, t->v->dtypes[X], PTX_ALWAYS, 0);
            x = ptx_convert(x, PTX_F64);
            ptx_set(sum, ptx_fma(x, x, sum));
        }
        ptx_value scale = ptx_select(is_small, ptx_constant(t->w, PTX_F64, 0x1p70), 0x1p-70);
        mean = ptx_mul(ptx_mul(mean_square(t->w, sum), scale), scale);
        mean = ptx_convert(mean, PTX_F32);
        ptx_set(factor, ptx_mul(ptx_rsqrt(mean), ptx_convert(scale, PTX_F32)));
    }
    return factor;
}

static ptx_value apply(const tile *t, ptx_value value, ptx_operation operation, int operand)
{
    ptx_value other = {0};

    ptx_unpack(&t->operands[operand], &other);
    return other.writer ? ptx_binary(operation, value, other) : value;
}

static void finish_output(const tile *t)
{
    const variant *v = t->v;
    ptx_value row = ptx_sub(t->row, t->first_row), factor = ptx_c_real(1), products[2] = {0};
    ptx_value token = ptx_and(t->thread, v->batch - 1);
    ptx_place first = ptx_step(t->shared, token, 4);

    if (v->dtypes[NORM_WEIGHT] != ABSENT) {
        int slices = v->threads / LANES / v->batch;
        ptx_place squares = ptx_step(t->shared, token, slices * SUMS_BYTES);
        factor = norm_factor(t, total_of(squares, t->lines * v->batch, slices));
    }
    first = ptx_step(first, ptx_and(row, v->teams - 1), v->slices * SUMS_BYTES);
    first = ptx_step(first, ptx_shr(row, ptx_log2_up(v->teams)), 4 * v->batch);
    for (int i = 0; i < v->matrix_count; i++) {
        products[i] = ptx_mul(total_of(first, i * v->rows * v->batch, v->slices), factor);
        products[i] = apply(t, products[i], PTX_MUL, i ? UP_SCALE : SCALE);
    }
    ptx_value y = activations[v->activation](apply(t, products[0], PTX_ADD, BIAS)).value;
    y = apply(t, v->matrix_count > 1 ? ptx_mul(y, products[1]) : y, PTX_ADD, RESIDUAL);
    ptx_store_element(element_at(v, Y, t->token, t->row), v->dtypes[Y], y, PTX_ALWAYS);
}

void write_linear(ptx_writer *w, const variant *v)
{
    tile t = {w, v, v->rows * v->matrix_count, .team.v = v};
    int sums = t.lines * v->batch + (v->dtypes[NORM_WEIGHT] != ABSENT);
    ptx_value start = ptx_constant(w, PTX_U32, 0);

    place_tile(&t, &t.team, w, v);
    if (ptx_has(w, PTXRT_FEATURE_EARLY_TRIGGER)) /* the previous kernel is likely still at work */
        prefetch_lines(&t.team, start);
    for (int i = SCALE; i < Y; i++)
        if (v->dtypes[i] != ABSENT && BY_OUTPUT >> i & 1)
            t.operands[i] =
                ptx_load_unfilled(element_at(v, i, t.token, t.row), v->dtypes[i], 1, t.has_output);
    if (v->is_long)
        take_long_row(&t, sums);
    else
        take_turns(&t, start, ARG(w, columns), sums);
    ptx_comment(w, "Add up over the slices, and finish");
    store_totals(&t, sums);
    ptx_barrier(w);
    ptx_return_if(ptx_not(t.has_output));
    finish_output(&t);
}
