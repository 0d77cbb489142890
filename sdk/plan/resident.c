/* Rows that stay on chip: in a warp, a block or a cluster. */
#include "tiler.h"

/* A block's threads for one row, the blocks, and what each thread can hold. */
typedef struct holder {
    uint64_t block, cluster, slots;
} holder;

/* What a thread can hold, in shared memory, to spare its row a second read. */
static uint64_t most_slots(const tiler *t, uint64_t threads)
{
    const job_plan *plan = t->plan;
    uint64_t partials = partials_bytes(t->thread_stride), bytes = plan->input_bytes;

    /* An output that runs the other way needs room of its own. */
    FOR_EACH_BIT (i, is_mixed(plan) && !plan->job->is_invariant ? plan->streams & plan->outputs : 0)
        bytes += (plan->transposed >> i ^ plan->transposed) & 1 ? plan->bytes[i] : 0;
    uint64_t room =
        (plan->limits->shared_bytes_per_block - partials) / (threads * ptx_most(1, bytes));
    uint64_t elements = ptx_least(room, MOST_THREAD_ELEMENTS >> plan->variant.is_f64);

    /* Past this, element by element, a lone block is slower than a second read, or to compile. */
    uint64_t scalars = t->thread_stride == 1 ? 3 * USUAL_ELEMENTS : 7 * plan->most_unrolled / 4;
    if (plan->variant.width == 1 && !plan->job->is_invariant)
        elements = ptx_least(elements, scalars);
    if (plan->totals)
        elements =
            ptx_least(elements, ptx_least(2 * ptx_usual_elements(plan), plan->most_unrolled));
    return ptx_most(t->usual,
                    (elements > 32 ? elements & -16 : elements & -4) / plan->variant.width);
}

static bool is_idle_enough_to_split(const tiler *t)
{
    const job_plan *plan = t->plan;
    uint64_t multiprocessors = plan->job->is_invariant ? 0 : plan->limits->multiprocessors;

    return plan->variant.folds == 1 &&
           plan->arguments.columns > IDLE_SPLIT_BYTES / plan->bytes[plan->lead] &&
           plan->arguments.rows <= multiprocessors * t->thread_stride &&
           ptx_shift_up(plan->arguments.rows, t->thread_stride) * t->cluster * IDLE_SPLIT_SHARE <=
               multiprocessors;
}

/* Narrows a tile across rows, as far as a sector, until a block can hold it. */
static void narrow(tiler *t)
{
    uint64_t least = SECTOR_BYTES / t->plan->bytes[__builtin_ctz(t->plan->transposed)];

    while (t->thread_stride > least && t->row * t->thread_stride > 2 * t->usual * MOST_THREADS)
        t->thread_stride /= 2;
}

/* So few rows are soonest done by a cluster of small blocks each. */
static bool spreads(const tiler *t)
{
    return t->thin && t->cluster > 1 && t->thread_stride == 1 && !t->plan->totals &&
           t->plan->arguments.rows * t->cluster <= t->plan->limits->multiprocessors;
}

static holder largest_holder(const tiler *t, ptx_strategy strategy)
{
    const job_plan *plan = t->plan;

    if (strategy == PTX_STRATEGY_WARP)
        return (holder){PTX_WARP, 1, 0};
    holder h = {MOST_THREADS / t->thread_stride, strategy == PTX_STRATEGY_BLOCK ? 1 : t->cluster,
                most_slots(t, MOST_THREADS)};
    bool is_plain = plan->variant.width > 1 && plan->input_bytes == 4 && !plan->variant.is_f64 &&
                    !plan->totals && !t->is_candidate;

    /* A block of twice the threads holds more in its registers. That serves where shared memory is
     * small, or a formula is dear to repeat, and it spares a small call a cluster. */
    uint64_t held = is_plain && h.cluster == 1 && h.slots < 2 * t->usual ? h.slots : t->row;
    if (plan->is_dear_to_repeat && t->thread_stride == 1 && !t->is_candidate &&
        t->row <= 2 * h.block * h.cluster * t->usual)
        held = plan->most_unrolled / plan->variant.width;
    if (!strategy &&
        (t->row > h.block * h.cluster * held ||
         (t->row > h.block * t->thin && t->row <= 2 * h.block * t->thin && !spreads(t))))
        return (holder){2 * h.block, h.cluster, t->usual};
    return h;
}

/* Past what their registers hold, small blocks that stage a row still beat large ones. */
static bool suits_small_blocks(const tiler *t, holder h, uint64_t small_block)
{
    uint64_t held = 3 * small_block / 2 * t->usual;
    uint64_t staged = small_block * ptx_least(3 * t->usual, most_slots(t, small_block));

    return t->thread_stride == 1 && !t->is_candidate && h.cluster > 1 &&
           !t->plan->is_dear_to_repeat && t->row > h.cluster * held && t->row <= h.cluster * staged;
}

static void form_team(tiler *t, ptx_strategy strategy, holder h)
{
    /* Across rows, and in a loop, an exchange between blocks costs more than a fuller thread. */
    bool shuns_clusters = t->thread_stride > 1 || t->plan->totals;
    uint64_t least = strategy > PTX_STRATEGY_WARP ? 2 * PTX_WARP / t->thread_stride : 1;
    uint64_t small_block = clamp(usual_threads(t->plan) / t->thread_stride, 1, h.block);
    uint64_t team = ptx_usual_team(t, small_block * (shuns_clusters ? 1 : h.cluster));

    team = clamp(team, least, h.block * h.cluster);
    if (suits_small_blocks(t, h, small_block))
        team = small_block * h.cluster;
    /* Fuller threads need more registers than two large blocks leave. */
    if (!shuns_clusters && (team * t->usual < t->row || has_full_threads(t->plan)) &&
        team <= small_block * h.cluster)
        h.block = small_block;
    if (shuns_clusters && team > h.block && strategy != PTX_STRATEGY_CLUSTER)
        team = ptx_most(h.block, power_above(ptx_divide_up(t->row, ptx_most(h.slots, 1))));
    if (team > h.block || strategy == PTX_STRATEGY_CLUSTER)
        t->blocks =
            clamp(ptx_shift_up(team, t->thread_stride > 1 ? h.block : t->threads >> spreads(t)), 2,
                  h.cluster);
    t->row_threads = ptx_shift_up(team, t->blocks);
    t->slots = ptx_shift_up(t->row, team);
}

bool ptx_tile_resident(tiler *t, ptx_strategy strategy, uint64_t *capacity)
{
    if (t->thread_stride > 1 && strategy == PTX_STRATEGY_AUTO)
        narrow(t);
    else if (t->thread_stride > MIXED_STRIDE)
        t->thread_stride = MIXED_STRIDE;
    holder h = largest_holder(t, strategy);

    *capacity = h.block * h.cluster * ptx_most(h.slots, strategy ? 2 * t->usual : 0);
    if (t->row > *capacity || (strategy == PTX_STRATEGY_AUTO && is_idle_enough_to_split(t)))
        return false;
    form_team(t, strategy, h);
    return true;
}
