/* Whether a thread or a block takes a group of columns, and the shape of a block's tile. */
#include "tiling.h"

static uint32_t column_width(const plan *p)
{
    uint32_t room = MOST_SHARED_BYTES >> ptx_log2_up(forced_or(p->block_size, THREADS));
    uint32_t width = full_width(p);

    while (width * state_bytes(&p->variant) > ptx_least(room, TOTALS_BYTES))
        width /= 2;
    return width;
}

static uint32_t column_loads(const plan *p, uint64_t rows)
{
    uint32_t loads = fit_registers(p, state_bytes(&p->variant) <= 8 ? DEEP_LOADS : VECTOR_LOADS);

    return forced_or(p->tiling[TILING_LOADS], power_between(rows, 2, loads));
}

static void plan_lone_columns(plan *p, uint32_t width, uint64_t stride)
{
    variant *v = &p->variant;
    arguments *a = &p->arguments;
    uint64_t y_bytes = ptxrt_dtype_bytes(v->y_dtype);
    uint64_t y_bits = a->addresses[Y] | stride_bits(p, Y, 1, v->kept_rank);
    uint64_t tasks = a->outputs >> ptx_log2_up(width);

    start_variant(p, LAYOUT_COLUMNS, THREADS);
    v->width = (uint8_t)width;
    v->loads = (uint8_t)column_loads(p, a->length);
    a->step = stride;
    a->window = (a->length - 1) * stride + (uint64_t)width * p->element_bytes;
    p->tasks_per_block = v->threads;
    split(p, tasks, tasks, ptx_shift_up(a->length, v->loads));
    v->stores_vectors = !v->is_split && (uint64_t)a->dimensions[0].strides[Y] == y_bytes &&
                        (y_bits & (ptx_least(width * y_bytes, PTX_VECTOR_BYTES) - 1)) == 0;
}

/* Narrow, dense rows off the vector grid: the threads read whole rows as one flat run. */
static bool shape_flat_tile(plan *p, uint64_t inner, uint64_t stride)
{
    const variant *v = &p->variant;
    uint32_t vector_bytes = v->width * p->element_bytes;
    uint32_t rows = (uint32_t)ptx_period(stride, vector_bytes);
    tile_arguments *t = &p->arguments.tile;

    if (stride != inner * p->element_bytes || rows * inner > (uint64_t)v->threads * v->width / 4)
        return false;
    t->pitch = (uint32_t)inner;
    t->lines = v->threads * v->width / t->pitch & -rows;
    t->wrap = t->lines * t->pitch;
    t->across = t->wrap >> ptx_log2_up(v->width);
    t->down = 1;
    return true;
}

static uint32_t tile_vectors(const plan *p, uint64_t vectors)
{
    const variant *v = &p->variant;
    uint64_t all_vectors = p->arguments.outputs >> ptx_log2_up(v->width);
    uint32_t across = v->is_ragged ? RAGGED_TILE_VECTORS : TILE_VECTORS;

    if (!v->is_ragged && all_vectors * v->threads < 2 * resident_threads(p) * across)
        across /= 2;
    if (!v->is_ragged && all_vectors * v->threads < resident_threads(p) * across &&
        p->arguments.length <= (uint64_t)v->threads * MOST_TRIPS)
        across /= 2;
    /* Two even tiles, not a full one and a sliver. An even count keeps to whole sectors. */
    if (vectors < 2 * across)
        across = (uint32_t)(vectors <= across ? vectors : (vectors + 3) / 4 * 2);
    return across;
}

static void shape_tile(plan *p, uint64_t inner, uint64_t stride)
{
    const variant *v = &p->variant;
    uint32_t rows = (uint32_t)ptx_period(stride, v->width * p->element_bytes);
    uint32_t spare = v->is_ragged; /* a vector, for rows that start late in their first */
    uint64_t vectors = ptx_shift_up(inner, v->width);
    uint32_t down = (uint32_t)ptx_least(p->tiling[TILING_THREADS], v->threads / 2);
    tile_arguments *t = &p->arguments.tile;

    t->across = down ? v->threads / down : tile_vectors(p, vectors + 2 * spare);
    t->across =
        (uint32_t)ptx_least(ptx_least(t->across, vectors + spare), v->threads >> ptx_log2_up(rows));
    t->down = t->lines = v->threads / t->across & -rows;
    t->pitch = (t->across - spare) * v->width;
}

static void plan_column_tiles(plan *p, uint32_t width, uint64_t stride, bool is_ragged)
{
    variant *v = &p->variant;
    arguments *a = &p->arguments;
    tile_arguments *t = &a->tile;
    uint64_t inner = a->dimensions[0].size.value;
    uint64_t slab_trips = ptx_shift_up(a->length * inner, (uint64_t)width * DEEP_LOADS);

    start_variant(p, LAYOUT_COLUMN_TILES, power_between(slab_trips, PTX_WARP, THREADS));
    v->width = (uint8_t)width;
    v->is_ragged = is_ragged;
    v->loops = true;
    if (!is_ragged || !shape_flat_tile(p, inner, stride))
        shape_tile(p, inner, stride);
    t->levels = (uint32_t)ptx_log2_up(t->lines);
    t->tiles = ptx_divisor_of(ptx_divide_up(inner, t->pitch));
    a->step = t->lines * stride;
    a->window = (a->length - 1) * stride + inner * p->element_bytes;
    if (is_ragged)
        t->last_step = a->window / a->step * a->step;

    uint64_t steps = ptx_divide_up(a->length, t->lines);
    uint64_t tasks = t->tiles.value * (v->kept_rank > 1 ? a->outputs / inner : 1);
    v->loads = (uint8_t)column_loads(p, ptx_most(steps, VECTOR_LOADS));
    p->tasks_per_block = 1;
    /* Deep loads take twice the registers, so half as many threads fill the GPU. */
    uint64_t threads = tasks * v->threads * ptx_shift_up(v->loads, VECTOR_LOADS);
    split(p, tasks, threads, ptx_shift_up(steps, v->loads));
}

bool plan_columns(plan *p)
{
    const arguments *a = &p->arguments;
    uint64_t inner = a->dimensions[0].size.value, row_bytes = inner * p->element_bytes;
    int64_t stride = a->length == 1 ? (int64_t)row_bytes : run_of(p)->strides[X];
    uint32_t width = column_width(p);
    uint64_t off_grid = (uint64_t)width * p->element_bytes - 1;

    if (stride < (int64_t)row_bytes || segment_bits(p) & off_grid)
        return false;
    bool is_ragged = off_grid & (a->addresses[X] | row_bytes | (uint64_t)stride |
                                 stride_bits(p, X, 1, p->variant.kept_rank));
    bool is_narrow = row_bytes < LINE_VECTORS * PTX_VECTOR_BYTES / 2;
    if ((is_ragged || is_narrow) && plan_slabs(p, inner, SLAB_COLUMN_BYTES))
        return true;

    bool is_short = a->length <= SHORT_COLUMN;
    bool fills_gpu = !is_narrow && a->outputs >= WAVES * resident_threads(p) * width;
    uint32_t down = p->tiling[TILING_THREADS];
    if (!is_ragged && (down ? down == 1 : is_short || fills_gpu))
        plan_lone_columns(p, width, (uint64_t)stride);
    else if (a->length >= (down ? 2 : SHORT_COLUMN))
        plan_column_tiles(p, width, (uint64_t)stride, is_ragged);
    else
        return false;
    return true;
}
