/* How many blocks share a streamed row: a cluster, or parts with a launch to merge them. Blocks
 * that loop are long, so a last wave that is nearly empty would leave the bus idle for long. */
#include "tiler.h"

/* The most that are worth their partials. */
static uint64_t most_shares(const job_plan *plan)
{
    const job_arguments *a = &plan->arguments;
    uint64_t row_bytes = a->row_length / plan->shares * plan->bytes[plan->lead];

    return ptx_least(a->chunks, ptx_shift_up(row_bytes, a->groups > 1 ? LEAST_PART_BYTES
                                                                      : LEAST_PART_BYTES / 2));
}

static bool is_long(const job_plan *plan)
{
    const job_arguments *a = &plan->arguments;

    return !is_small(plan) &&
           a->rows * plan->segments * a->columns * plan->bytes[plan->lead] >= LEAST_BALANCED_BYTES;
}

/* Whether one cluster serves a row better than parts and a second launch. */
static bool takes_cluster(const job_plan *plan, uint64_t cluster)
{
    const job_variant *v = &plan->variant;

    if (plan->job->is_invariant || v->thread_stride > 1 || v->row_threads < PTX_WARP ||
        v->rounds > 1 || plan->job->forced.parts)
        return false;
    bool fills_gpu =
        plan->arguments.groups * cluster >= 2 * (uint64_t)plan->limits->multiprocessors;
    return plan->arguments.chunks <= cluster * (fills_gpu ? MOST_TRIPS : FEW_TRIPS);
}

/* The blocks that each row would like, so that the GPU is full. */
static uint64_t wanted_shares(const job_plan *plan, uint64_t cluster)
{
    const job_arguments *a = &plan->arguments;
    uint64_t multiprocessors = plan->limits->multiprocessors, waves = BLOCKS_PER_MULTIPROCESSOR;
    bool may_spread = cluster > 1 && plan->variant.width > 1 && takes_cluster(plan, cluster);

    if (plan->job->is_invariant || (a->chunks <= FEW_TRIPS && !is_long(plan) && !may_spread))
        return ptx_shift_up(a->chunks, FEW_TRIPS);
    if (is_long(plan)) /* ptxas may take fewer registers than the estimate */
        waves = FEW_WAVES * ptx_plan_resident_blocks(plan, 7 * ptx_plan_registers(plan) / 10);
    else if (a->groups >= 2 * multiprocessors)
        return 1;
    return ptx_least(most_shares(plan),
                     ptx_divide_up(waves * multiprocessors + is_long(plan), a->groups));
}

/* The register budget lets no fewer blocks fit, and padding their shared memory lets no more. That
 * takes from the L1, which staged loads do not need. */
void ptx_plan_fix_occupancy(job_plan *plan, uint64_t resident)
{
    const ptxrt_limits *limits = plan->limits;
    uint64_t padded =
        ptx_least(limits->shared_bytes_per_multiprocessor / (resident + 1),
                  limits->shared_bytes_per_block - partials_bytes(plan->variant.thread_stride));

    plan->variant.enough_blocks = (uint8_t)resident;
    plan->variant.has_fixed_occupancy = true;
    plan->shared_bytes = (uint32_t)ptx_most(plan->shared_bytes, padded);
}

/* Shares that fill a few whole waves need the fewest partials. Gives 0 if none do. */
static uint64_t fill_waves(job_plan *plan)
{
    const job_arguments *a = &plan->arguments;
    uint64_t most =
        ptx_plan_resident_blocks(plan, ptx_most(ptx_plan_registers(plan), LEAST_BUDGET));

    for (uint64_t resident = most;
         resident >= plan->variant.enough_blocks || (resident && resident == most); resident--)
        for (uint64_t waves = 1; waves <= FEW_WAVES; waves++) {
            uint64_t places = resident * plan->limits->multiprocessors;
            uint64_t shares = ptx_least(waves * places / a->groups, most_shares(plan));
            if (shares * MOST_TRIPS >= a->chunks && 100 * (waves * places - shares * a->groups) <=
                                                        (100 - LEAST_WAVE_PERCENT) * places) {
                ptx_plan_fix_occupancy(plan, resident);
                return shares;
            }
        }
    return 0;
}

void ptx_plan_share_chunks(job_plan *plan)
{
    const ptx_tiling *forced = &plan->job->forced;
    job_variant *v = &plan->variant;
    job_arguments *a = &plan->arguments;
    uint64_t cluster = most_cluster_blocks(plan), blocks = 1;

    v->loops = 1; /* for the estimates of its registers */
    uint64_t shares = ptx_most(wanted_shares(plan, cluster), ptx_shift_up(a->chunks, MOST_TRIPS));

    if (takes_cluster(plan, cluster)) {
        blocks = ptx_least(power_above(shares), cluster);
    } else if (plan->stages && is_long(plan) && !plan->job->is_invariant && !v->is_totals &&
               !forced->parts && !forced->blocks) {
        uint64_t filling = shares < a->chunks ? fill_waves(plan) : 0;
        shares = filling ? filling : shares;
    }
    v->blocks = (uint8_t)(forced->blocks ? ptx_least(forced->blocks, cluster) : blocks);
    a->parts = forced->parts                ? forced->parts
               : v->is_totals || blocks > 1 ? 1
                                            : ptx_shift_up(shares, v->blocks);
    v->loops = 0;
    for (uint64_t trips = ptx_shift_up(ptx_divide_up(a->chunks, a->parts), v->blocks); trips > 1;
         trips = ptx_shift_up(trips, MOST_TRIPS))
        v->loops++;
}
