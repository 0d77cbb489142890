/* Where tiles and chunks start, and which streams go through shared memory. This is the one place
 * that weighs alignment: a stream that vectors cannot serve directly is staged. */
#include "tiler.h"

#include <ptxrt/sdk/team.h>

enum { MOST_GRANULE = 64, LEAST_STAGED_BYTES = 256, MOST_GAPPED_BYTES = 128, BANK_BYTES = 4 };

#define whole_vectors(bytes) ptx_shift_up(bytes, PTX_VECTOR_BYTES)

/* Chunks are even, to within a granule, so that most slots need no guard in any of them. */
static void cut_columns(job_plan *plan)
{
    job_variant *v = &plan->variant;
    job_arguments *a = &plan->arguments;
    uint64_t chunks = a->segment_chunks.value, least = (uint64_t)a->columns,
             tile = job_tile_columns(v);

    v->has_chunks = chunks > 1;
    if (v->has_chunks) {
        a->granule = plan->contiguous || v->width > 1 || plan->job->is_invariant
                         ? (uint32_t)ptx_least(tile & -tile, MOST_GRANULE)
                         : 1;
        uint64_t granules = ptx_shift_up(least, a->granule);
        a->chunk_columns = (uint32_t)(granules / chunks * a->granule);
        a->longer_chunks = granules % chunks;
        least = a->chunk_columns - ptx_least(a->chunk_columns, granules * a->granule - least);
        if (v->segment_rank)
            a->segment_chunks = ptx_divisor_of(chunks);
    }
    uint64_t full = least >> __builtin_ctz(v->row_threads * v->width);
    if (full < v->full_slots)
        v->full_slots = plan->is_fine ? (uint8_t)full : 0;
}

/* Whether the stream's rows lie one stride apart from dimension `first` outward. */
static bool continues(const job_plan *plan, uint32_t operand, int first)
{
    const ptx_dimension *d = plan->arguments.dimensions;

    for (int i = first; i + 1 < plan->variant.row_rank; i++)
        if ((uint64_t)d[i + 1].strides[operand] != d[i].strides[operand] * d[i].size.value)
            return false;
    return true;
}

/* Whether runs of `bytes`, `stride` apart, are near enough to move as one. */
static bool is_dense(const job_plan *plan, uint32_t operand, int64_t stride, uint64_t bytes)
{
    bool may_skip = !(plan->outputs >> operand & 1) && bytes < MOST_GAPPED_BYTES;

    return (uint64_t)stride >= bytes && (uint64_t)stride <= bytes + (may_skip ? bytes / 2 : 0);
}

/* Whether a few rows across and all their columns lie together, as in [many, columns, few]. */
static bool has_slabs(const job_plan *plan)
{
    const job_arguments *a = &plan->arguments;

    FOR_EACH_BIT (i, plan->transposed)
        if (!is_dense(plan, i, a->column_strides[i],
                      a->dimensions[0].size.value * plan->bytes[i]) ||
            a->dimensions[1].strides[i] != a->column_strides[i] * a->columns ||
            !continues(plan, i, 1))
            return false;
    return !plan->variant.has_chunks;
}

static void cut_rows(job_plan *plan)
{
    job_variant *v = &plan->variant;
    job_arguments *a = &plan->arguments;
    uint64_t tile = job_tile_rows(v), inner = a->dimensions[0].size.value;
    bool is_across = v->thread_stride > 1;

    a->tile_rows = (uint32_t)tile;
    if (v->row_rank > 1 && is_across && 2 * inner <= tile && has_slabs(plan))
        a->tile_rows = (uint32_t)(tile / inner * inner);
    else if (v->row_rank > 1)
        v->has_period =
            is_across || (tile > 1 && !is_small(plan) && (inner >= 8 * tile || inner % tile == 0));
    a->period = v->has_period ? inner : a->rows;
    uint64_t tiles = ptx_divide_up(a->period, a->tile_rows);
    if (is_across && job_is_linear(v) && tile >= 2 * SECTOR_BYTES)
        a->tile_rows = (uint32_t)ptx_least(tile, (ptx_divide_up(inner, tiles) + 15) & -16);
    a->groups = v->has_period ? tiles * (a->rows / inner) : tiles;
    if (v->has_period)
        a->tiles = ptx_divisor_of(tiles);
}

/* The bytes from a tile's first element to the end of its last, if they can move as one run. */
static uint64_t span_bytes(const job_plan *plan, uint32_t i)
{
    const job_variant *v = &plan->variant;
    const job_arguments *a = &plan->arguments;
    uint64_t tile = job_tile_rows(v), line = (uint64_t)job_tile_columns(v) * plan->bytes[i];
    int64_t stride = a->dimensions[0].strides[i];
    uint64_t row = (plan->shorter >> i & 1 ? a->short_columns : a->columns) * plan->bytes[i];

    /* A span is not padded, so lines that lie whole sectors apart would share banks. */
    if (v->thread_stride > 1 && v->thread_stride < PTX_WARP && v->row_threads > 1 &&
        job_is_linear(v) && plan->contiguous & ~plan->constants &&
        (stride | a->column_strides[i]) > SECTOR_BYTES &&
        ptx_most(stride, a->column_strides[i]) % SECTOR_BYTES == 0)
        return 0;
    if (plan->transposed >> i & 1) {
        uint64_t inner = a->dimensions[0].size.value;
        if (inner > a->tile_rows || a->column_strides[i] > UINT16_MAX ||
            !is_dense(plan, i, a->column_strides[i], inner * plan->bytes[i]) ||
            !(job_is_linear(v) || (v->thread_stride > 1 && 2 * inner <= tile && has_slabs(plan))))
            return 0;
        return (job_is_linear(v) ? 1 : tile / inner) * job_tile_columns(v) * a->column_strides[i];
    }
    if (!job_is_linear(v) && !continues(plan, i, 0))
        return 0;
    if (!stride && !(plan->outputs >> i & 1))
        return tile > 1 ? line : 0;
    /* Hidden columns are worth skipping in all but short rows. */
    if (v->has_chunks || tile == 1 || !is_dense(plan, i, stride, row) ||
        (plan->formula->is_limited && row > RAGGED_LINE_BYTES && !(plan->outputs >> i & 1)))
        return 0;
    return tile * ((uint64_t)stride > row ? line + line / 2 : line);
}

/* The least odd multiple of `unit`, so that what a warp asks of neighbouring runs is in other
 * banks. */
static uint64_t pad(uint64_t bytes, uint64_t unit)
{
    unit = ptx_most(unit, PTX_VECTOR_BYTES);
    return unit >= LINE_BYTES ? whole_vectors(bytes) * PTX_VECTOR_BYTES
                              : (ptx_shift_up(bytes, unit) | 1) * unit;
}

/* Gives the vectors that the stream needs in shared memory, or 0 if it cannot be staged. */
static uint64_t lay_out(const job_plan *plan, uint32_t i, job_route *route, stage_variant *o)
{
    const job_variant *v = &plan->variant;
    const job_arguments *a = &plan->arguments;
    uint64_t bytes = plan->bytes[i], span = span_bytes(plan, i);
    bool is_across = plan->transposed >> i & 1;

    o->is_ragged =
        !ptx_plan_is_aligned(plan, i, is_across ? 0 : -1, PTX_VECTOR_BYTES) ||
        (is_across ? a->tile_rows : v->has_chunks * a->granule) * bytes % PTX_VECTOR_BYTES ||
        (!is_across &&
         (v->width == 1 || (plan->formula->is_limited && v->width * bytes < PTX_VECTOR_BYTES)));
    uint64_t slack = o->is_ragged ? PTX_VECTOR_BYTES : 0;
    if (span) {
        *route = ROUTE_SPAN;
        o->pitch = (uint16_t)(is_across ? (uint64_t)a->column_strides[i] : bytes);
        o->extent = (uint16_t)whole_vectors(span + slack);
        return whole_vectors(span + slack);
    }
    if (!is_across) {
        *route = ROUTE_ROWS;
        o->pitch = (uint16_t)bytes;
        uint64_t asked = ptx_least(v->row_threads, ptx_shift_up(PTX_WARP, v->thread_stride)) *
                         ptx_most(v->width * bytes, o->is_ragged * BANK_BYTES);
        o->extent = (uint16_t)whole_vectors(pad(job_tile_columns(v) * bytes + slack, asked));
        return (uint64_t)o->extent * job_tile_rows(v) + o->is_ragged * job_tile_rows(v) / 8;
    }
    /* With this pitch each column lies in its vectors as it does in global memory. */
    uint64_t pitch = pad(job_tile_rows(v) * bytes,
                         v->thread_stride < PTX_WARP ? v->thread_stride * bytes : LINE_BYTES) +
                     (a->column_strides[i] & (PTX_VECTOR_BYTES - 1));
    *route = ROUTE_COLUMNS;
    o->pitch = (uint16_t)pitch;
    return job_is_linear(v) && pitch <= UINT16_MAX
               ? whole_vectors(pitch * job_tile_columns(v) + slack)
               : 0;
}

/* Whether an output's elements would lie just where an input's do. */
static bool is_congruent(const job_plan *plan, uint32_t i, uint32_t j, job_route route,
                         const stage_variant *stage)
{
    const job_arguments *a = &plan->arguments;
    const operand_variant *other = &plan->variant.operands[j];
    const stage_variant *theirs = &plan->variant.stages[other->link];
    uint64_t gaps = (a->addresses[i] - a->addresses[j]) & (PTX_VECTOR_BYTES - 1);
    uint64_t mask = route == ROUTE_SPAN ? UINT64_MAX : PTX_VECTOR_BYTES - 1;

    for (int d = 0; d < job_rank(&plan->variant); d++)
        gaps |= (a->dimensions[d].strides[i] - a->dimensions[d].strides[j]) & mask;
    return !gaps && plan->bytes[i] == plan->bytes[j] && route == other->route &&
           stage->pitch == theirs->pitch && stage->extent == theirs->extent && !other->is_constant;
}

static bool wants_staging(const job_plan *plan, uint32_t i)
{
    const job_variant *v = &plan->variant;
    const operand_variant *o = &v->operands[i];
    uint64_t vectors = (uint64_t)plan->arguments.columns >> __builtin_ctz(v->width);

    if (plan->formula->tables >> i & 1 || !((plan->contiguous | plan->transposed) >> i & 1))
        return false;
    if (o->is_constant)
        return !o->is_vector && !v->reloads && plan->arguments.rows >= PTX_WARP;
    if (plan->inputs >> i & 1 && v->reloads)
        return true;
    /* Such a pitch is in the key, which would give a small, growing call too many variants. */
    if (plan->transposed >> i & 1 && !v->reloads && is_small(plan))
        return ptx_plan_is_aligned(plan, i, 0, PTX_VECTOR_BYTES) && !span_bytes(plan, i);
    if (o->is_vector)
        return (v->width * plan->bytes[i] < PTX_VECTOR_BYTES && i == plan->lead &&
                !is_small(plan)) ||
               (vectors & 1 && vectors > 1 && vectors < LEAST_ODD_VECTORS && span_bytes(plan, i));
    return plan->arguments.rows > LEAST_STAGED_BYTES ||
           plan->arguments.rows * plan->arguments.columns * plan->bytes[i] > LEAST_STAGED_BYTES;
}

static void stage(job_plan *plan, uint32_t i, uint32_t *lendable)
{
    job_variant *v = &plan->variant;
    stage_variant made = {.buffer = (uint16_t)(plan->shared_bytes / PTX_VECTOR_BYTES)};
    job_route route;
    uint64_t bytes = lay_out(plan, i, &route, &made) * PTX_VECTOR_BYTES;

    if (!bytes || plan->stages == MOST_STAGES)
        return;
    FOR_EACH_BIT (j, plan->inputs >> i & 1 ? 0 : *lendable)
        if (bytes && is_congruent(plan, i, j, route, &made)) {
            *lendable &= ~(1U << j);
            made.buffer = v->stages[v->operands[j].link].buffer;
            bytes = 0;
        }
    if (plan->shared_bytes + bytes + partials_bytes(v->thread_stride) >
        plan->limits->shared_bytes_per_block)
        return;
    plan->shared_bytes += (uint32_t)bytes;
    *lendable |= ~plan->outputs & 1U << i;
    v->operands[i].route = route;
    v->operands[i].link = plan->stages;
    v->stages[plan->stages++] = made;
}

/* A span's rows are not padded, so a warp's teams take rows that lie an odd number of their
 * requests apart. */
static void rotate_teams(job_plan *plan)
{
    job_variant *v = &plan->variant;
    uint64_t asked = ptx_most(v->row_threads * v->width * plan->bytes[plan->lead], BANK_BYTES);
    int shift = ptx_log2_up(asked) -
                __builtin_ctzll(plan->arguments.dimensions[0].strides[plan->lead] | asked);

    v->rotates = v->operands[plan->lead].route == ROUTE_SPAN && v->thread_stride == 1 &&
                 v->row_threads < PTX_WARP && v->width == 1;
    if (v->rotates)
        plan->arguments.rotation = (uint32_t)ptx_least(shift, ptx_log2_up(v->threads / PTX_WARP));
}

/* A small call's time is its trips to memory, so it makes one if the registers allow. */
static bool loads_first(const job_plan *plan)
{
    const job_variant *v = &plan->variant;
    uint64_t registers = 0;

    FOR_EACH_BIT (i, plan->streams & plan->inputs)
        if (v->operands[i].route <= ROUTE_CONTIGUOUS && (v->operands[i].is_constant || v->reloads))
            registers += v->slots * v->width * (v->operands[i].is_vector ? plan->bytes[i] : 4) / 4;
    return v->folds && registers && registers <= MOST_EARLY_REGISTERS && is_small(plan);
}

void ptx_plan_route(job_plan *plan)
{
    job_variant *v = &plan->variant;
    uint32_t staged = 0, lendable = 0;

    cut_columns(plan);
    cut_rows(plan);
    FOR_EACH_BIT (i, plan->streams) {
        operand_variant *o = &v->operands[i];
        o->route = plan->contiguous >> i & 1 ? ROUTE_CONTIGUOUS : ROUTE_STRIDED;
        o->is_constant = plan->constants >> i & 1;
        o->is_vector = v->width > 1 && plan->aligned >> i & 1;
        staged |= (uint32_t)wants_staging(plan, i) << i;
    }
    /* Those that would else be read twice come first. */
    FOR_EACH_BIT (i, staged & plan->inputs & ~plan->constants)
        stage(plan, i, &lendable);
    FOR_EACH_BIT (i, staged & ~plan->inputs)
        stage(plan, i, &lendable);
    FOR_EACH_BIT (i, staged & plan->constants)
        stage(plan, i, &lendable);
    if (staged)
        rotate_teams(plan);
    if (plan->may_loop)
        ptx_plan_share_chunks(plan);
    /* A block past the last chunk has no columns. */
    if (!v->loops && plan->arguments.parts * v->blocks > plan->arguments.chunks)
        v->full_slots = 0;
    v->loads_first = !v->trip_slots && loads_first(plan);
    v->registers = (uint8_t)ptx_plan_registers(plan);
}
