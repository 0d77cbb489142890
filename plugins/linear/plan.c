/* Chooses a call's tiling, and makes its launch. */
#include "linear.h"

enum { KB = 1024, FEW_WAVES = 4, MOST_RESIDENT = 16 };
enum { TEAM_SLICE_BYTES = 2304 }; /* of all a team's lines, at most */

/* A block's warps and teams, and the most lines of a team. 0 leaves one to the rule. */
static const struct candidate {
    uint8_t warps, teams, lines;
} candidates[] = {{0, 0, 0}, {2, 0, 0}, {4, 0, 0}, {8, 0, 0}, {0, 0, 2},
                  {0, 0, 4}, {0, 1, 0}, {0, 2, 0}, {0, 4, 0}, {0, 8, 0}};

typedef struct plan {
    const ptxrt_limits *limits;
    variant v;
    arguments a;
    const ptxrt_operand *operands[OPERANDS]; /* NULL if absent */
    uint64_t blocks, shared_bytes;
} plan;

/* Rows that are not runs of memory, or whose blocks lie on odd bytes, are gathered. */
static void add_matrix(plan *p, int operand, const ptxrt_operand *weight, const format *form)
{
    matrix *m = &p->v.matrices[p->v.matrix_count++];
    uint64_t size = ptxrt_dtype_bytes(weight->dtype), row_bytes = weight->shape[1] * size;
    uint64_t stride = p->a.row_strides[operand] = ptx_broadcast_stride(weight, 2, 0) * size;
    uint64_t starts = weight->address | stride;

    m->operand = operand;
    m->dtype = weight->dtype;
    m->slice_bytes = SLICE / form->columns * form->bytes * size;
    m->is_strided = p->a.column_strides[operand] != size || (p->v.format != DENSE && starts % 2);
    m->alignment = ((m->is_strided ? 0 : starts) | row_bytes) % PTX_VECTOR_BYTES;
    m->rounds_out = weight->contiguous && row_bytes >= KB &&
                    (weight->address | weight->count * size) % PTX_VECTOR_BYTES == 0;
    p->a.rows = weight->shape[0];
    p->a.columns = weight->shape[1] / form->bytes * form->columns;
}

static void add_operands(plan *p, uint32_t by_quad)
{
    const ptxrt_operand *y = p->operands[Y];
    uint32_t walked = p->operands[RESIDUAL] ? BY_TOKEN : BY_TOKEN & ~(1 << RESIDUAL);
    int count = ptx_dimensions_gather(y->rank, y->shape, ~(1U << (y->rank - 1)), p->operands,
                                      walked, p->a.dimensions);

    p->v.dimensions = count ? ptx_dimensions_simplify(p->a.dimensions, count) : 0;
    p->a.tokens = y->count / y->shape[y->rank - 1];
    for (int i = 0; i < OPERANDS; i++) {
        const ptxrt_operand *o = p->operands[i];
        p->v.dtypes[i] = o ? o->dtype : ABSENT;
        if (!o)
            continue;
        uint64_t size = ptxrt_dtype_bytes(o->dtype), starts = p->a.addresses[i] = o->address;
        p->a.column_strides[i] = ptx_broadcast_stride(o, o->rank, o->rank - 1) * size;
        for (int d = 0; d < p->v.dimensions; d++)
            starts |= p->a.dimensions[d].strides[i];
        if (by_quad >> i & 1 && p->a.column_strides[i] == size) {
            p->v.runs |= 1 << i;
            p->v.quads |= ((starts / size | o->shape[o->rank - 1]) % QUAD == 0) << i;
        }
        if (i == WEIGHT || i == UP_WEIGHT)
            add_matrix(p, i, o, &formats[p->v.format]);
    }
}

/* A turn's slices make about so many whole warps, and leave the fewest idle at the row's end. Gives
 * the shared memory for a row of each matrix. */
static uint64_t set_slices(variant *v, uint64_t slices, uint32_t warps)
{
    uint32_t unit = ptx_divide_up(PTX_WARP / LANES, v->teams);
    uint32_t about = warps * PTX_WARP / LANES / v->teams, spare = about / 4;

    v->slices = ptx_shift_up(ptx_least(slices, about), unit) * unit;
    for (uint32_t each = (about + spare * (v->batch == 1)) & -unit; each >= about - spare;
         each -= unit)
        if (ptx_divide_up(slices, each) * each < ptx_divide_up(slices, v->slices) * v->slices)
            v->slices = each;
    v->threads = v->teams * v->slices * LANES;
    /* Neighbouring members take neighbouring quads of a dense row, which lie in different banks. */
    v->member_stride = v->format == DENSE ? QUAD : FRAGMENT;
    v->quad_stride = v->format == DENSE ? QUAD * LANES * v->slices : QUAD;
    for (matrix *m = v->matrices; m < v->matrices + v->matrix_count; m++) {
        uint32_t bytes = v->slices * m->slice_bytes;
        m->alignment = 1 << __builtin_ctz(m->alignment | bytes | PTX_VECTOR_BYTES);
        m->staged_bytes = (bytes + 2 * PTX_VECTOR_BYTES - 1) & -PTX_VECTOR_BYTES;
    }
    return v->matrices[0].staged_bytes + v->matrices[1].staged_bytes;
}

/* A token's x is eight bands, and each has a vector for each member: its fragment's quad of that
 * number. In a block format neighbouring quads go to different bands, and padding spares the banks.
 * Gives the bytes of all the tokens. */
static uint64_t lay_out_x(variant *v)
{
    int is_padded = v->format != DENSE, fragments = v->threads / v->batch / QUADS;

    v->band_bytes = PTX_VECTOR_BYTES * (v->slices * LANES + is_padded);
    v->token_bytes = QUADS * v->band_bytes + PTX_VECTOR_BYTES * is_padded * (fragments % QUAD);
    return (uint64_t)v->batch * v->token_bytes;
}

/* The grid is whole waves of blocks that take at most `rows` rows each, and share them evenly. */
static void fill_waves(plan *p, uint64_t places, uint64_t rows, uint64_t resident)
{
    uint64_t tiles = ptx_divide_up(p->a.rows, rows);
    uint64_t each = ptx_most(ptx_divide_up(tiles, places), 2);
    uint64_t waves = ptx_divide_up(each, ptx_most(ptx_least(resident, MOST_RESIDENT), 1));

    p->v.least_blocks = ptx_divide_up(each, waves);
    p->blocks = waves > FEW_WAVES ? tiles : places * p->v.least_blocks * waves;
    p->blocks = ptx_least(p->blocks, ptx_divide_up(p->a.rows, tiles < places ? p->v.teams : 1));
    p->a.block_rows = ptx_divide_up(p->a.rows << 32, p->blocks);
    p->v.rows = ptx_divide_up(p->a.rows, p->blocks * p->v.teams);
}

/* Of a team. A batch keeps its lines' codes and their sums in registers. */
static uint64_t most_rows(const variant *v, uint64_t lines)
{
    uint32_t slice_bytes = v->matrices[0].slice_bytes + v->matrices[1].slice_bytes;
    uint32_t most_bytes = TEAM_SLICE_BYTES / (v->batch > 1 && v->format != DENSE ? 2 : 1);

    lines = ptx_least(lines ? lines : MOST_LINES, PTX_WARP / v->batch);
    return ptx_least(lines / v->matrix_count, most_bytes / slice_bytes);
}

/* One token's turn is short enough to unroll, unless its weights are read one at a time. */
static void choose_loop(variant *v)
{
    v->is_unrolled = v->batch == 1;
    for (int i = 0; i < v->matrix_count && v->format == DENSE; i++)
        v->is_unrolled &= reads_quads(&v->matrices[i]);
}

static int quad_cost(const variant *v, int operand)
{
    int loading = v->quads >> operand & 1 ? 2 : v->runs >> operand & 1 ? 4 : 7;

    return loading + (v->dtypes[operand] != PTXRT_F32);
}

/* The most that keep a first call's stall short. The costs are fitted to ptxas's CPU time, in
 * hundredths of what it takes for a plain softmax. */
static uint64_t compilable_rows(const variant *v)
{
    int quads = QUADS * v->batch / v->teams, room = v->is_unrolled ? 182 : 215, row = 0;

    if (v->format == DENSE && !v->is_unrolled)
        return MOST_LINES;
    room -= v->slices * v->matrix_count / 3 + (v->activation ? 6 : 0);
    room -= quads * quad_cost(v, X);
    for (int i = SCALE; i < Y; i++)
        room -= 2 * (BY_OUTPUT >> i & 1 && v->dtypes[i] != ABSENT);
    if (v->dtypes[NORM_WEIGHT] != ABSENT)
        room -= 12 + v->threads / v->batch / 24 + quads * quad_cost(v, NORM_WEIGHT);
    for (const matrix *m = v->matrices; m < v->matrices + v->matrix_count; m++) {
        row += formats[v->format].cost + 2 * v->batch * trip_bands(v) + (m->is_strided ? 4 : 0);
        if (m->alignment < PTX_VECTOR_BYTES && !m->rounds_out)
            row += v->slices > 1 ? 8 : 11;
    }
    return room > row ? room / row : 1;
}

/* Teams share the work on x, so a block has as many as still leave two blocks a multiprocessor.
 * Those must fit, and each output needs a thread. */
static void tile_linear(plan *p, variant *v, const ptxrt_limits *limits, struct candidate c)
{
    uint64_t room = limits->shared_bytes_per_multiprocessor, rows = most_rows(v, c.lines);
    uint64_t places = ptx_divide_up(limits->multiprocessors, p->a.sharing_blocks);
    uint64_t slices = ptx_most(ptx_divide_up(p->a.columns, SLICE), 1);
    uint64_t warps = c.warps ? c.warps : room > 128 * KB ? 8 : 4;
    uint64_t teams = c.teams ? c.teams : ptx_divide_up(p->a.rows, 2 * places * rows);

    v->teams = 1 << ptx_log2_up(ptx_most(ptx_least(teams, warps), v->batch));
    uint64_t row_bytes = set_slices(v, slices, warps) * v->teams;
    choose_loop(v);
    uint64_t x_bytes = lay_out_x(v);
    uint64_t fitting_rows = (ptx_most(room / 2, x_bytes + KB) - x_bytes - KB) / row_bytes;
    rows = ptx_least(rows, compilable_rows(v));
    rows = ptx_most(ptx_least(ptx_least(rows, fitting_rows), LANES * v->slices / v->batch), 1);
    bool is_light =
        v->batch == 1 || (v->format == DENSE && rows * v->matrix_count * v->batch <= 16);
    uint64_t most_threads = is_light ? 640 : 512; /* which leaves each 96 or 128 registers */
    uint64_t resident = room / (x_bytes + rows * row_bytes + KB);
    fill_waves(p, places, rows * v->teams, ptx_least(resident, most_threads / v->threads));
    v->is_long = !v->is_unrolled && slices > SHORT_TURNS * v->slices;
    p->shared_bytes = x_bytes + v->rows * row_bytes;
    /* Blocks that loop are long, so no multiprocessor may take more than its share of them. */
    if (slices > v->slices && p->blocks <= FEW_WAVES * places * v->least_blocks)
        p->shared_bytes = ptx_most(p->shared_bytes, room / (v->least_blocks + 1));
}

static void plan_linear(plan *p, const ptxrt_call *call, ptxrt_host *host)
{
    struct candidate c = candidates[ptxrt_host_candidate(host, sizeof candidates / sizeof c - 1)];

    for (int i = 0; i < OPERANDS; i++) { /* rows with no columns have no norm */
        const ptxrt_operand *o = ptxrt_call_operand(call, i);
        p->operands[i] = o->state && (o->count || i != NORM_WEIGHT) ? o : NULL;
    }
    add_operands(p, 1 << X | 1 << NORM_WEIGHT);
    p->v.activation = ptxrt_call_attribute(call, ACTIVATION)->integer;
    p->v.batch = 1 << ptx_log2_up(ptx_least(p->a.tokens, MOST_BATCH));
    p->a.sharing_blocks = ptx_least(ptx_divide_up(p->a.tokens, MOST_BATCH), UINT32_MAX);
    p->a.eps = ptx_real_of(ptxrt_call_attribute(call, EPS)->real);
    p->a.inverse_columns = ptx_real_of(1.0 / (double)ptx_most(p->a.columns, 1));
    tile_linear(p, &p->v, p->limits, c);
}

/* Only the rows that are asked for need be read. */
static void plan_embedding(plan *p, const ptxrt_call *call, ptxrt_host *host)
{
    ptxrt_operand indices = *ptxrt_call_operand(call, INDICES);
    const ptxrt_operand *y = p->operands[Y] = ptxrt_call_operand(call, EMBEDDED);

    indices.shape[indices.rank++] = 1;
    p->operands[X] = &indices;
    p->operands[WEIGHT] = ptxrt_call_operand(call, TABLE);
    add_operands(p, 1 << Y);
    p->v.batch = p->v.rows = p->v.teams = 1;
    p->v.least_blocks = MOST_RESIDENT;
    p->shared_bytes = set_slices(&p->v, 1, 1);
    p->a.sharing_blocks = ptx_divide_up(p->a.columns, p->v.slices * SLICE);
    p->blocks = ptx_least(p->a.tokens, UINT32_MAX);
    uint64_t row_bytes = p->operands[WEIGHT]->shape[1] * ptxrt_dtype_bytes(p->v.dtypes[WEIGHT]);
    host->set_least_bytes(host, p->a.tokens * row_bytes + y->count * ptxrt_dtype_bytes(y->dtype));
}

ptxrt_status plan_call(const ptxrt_call *call, const ptxrt_target *target,
                       const ptxrt_limits *limits, ptxrt_host *host)
{
    plan p = {limits, .v.kernel = call->kernel};
    char label[PTXRT_MAX_LABEL_BYTES] = "";
    bool is_linear = call->kernel == KERNEL_LINEAR;
    const char *name = is_linear ? "linear" : "embedding";

    if (!ptxrt_call_operand(call, is_linear ? Y : EMBEDDED)->count)
        return PTXRT_OK;
    p.v.format = ptxrt_call_attribute(call, FORMAT)->integer;
    (is_linear ? plan_linear : plan_embedding)(&p, call, host);
    if (p.shared_bytes > limits->shared_bytes_per_block)
        return ptx_refuse(host, PTXRT_UNSUPPORTED, "the tile does not fit in shared memory");
    if (host->wants_details)
        snprintf(label, sizeof label, "%s %s %s batch=%u teams=%u rows=%u slices=%u", name,
                 p.v.format ? format_names[p.v.format] : ptxrt_dtype_name(p.v.dtypes[WEIGHT]),
                 p.v.matrices->is_strided ? "strided" : "vectors", p.v.batch, p.v.teams, p.v.rows,
                 p.v.slices);
    ptxrt_launch launch = {.key = &p.v, .arguments = &p.a, .label = label, .entry = name};
    launch.key_bytes = sizeof p.v;
    launch.argument_bytes = sizeof p.a;
    launch.block[0] = p.v.threads;
    launch.shared_bytes = p.shared_bytes;
    return ptx_add_launch(host, target, &launch, p.blocks * p.a.sharing_blocks);
}
