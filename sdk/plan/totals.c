/* Totals over rows. A few blocks take the tiles in turn, and each leaves a row of each total in the
 * scratch. Further launches add those rows up. */
#include "plan.h"
#include "tuning.h"

/* A block's totals are a chain of additions, and a share of the traffic. */
enum { MOST_TOTAL_TRIPS = 256, TOTALS_SHARE = 11 };
enum { TOTALS_A_LAUNCH = PTXRT_MAX_SCRATCH_SLOTS - 1 };

#define total_bytes(plan) (sizeof(float) << (plan)->variant.is_f64)

uint64_t ptx_plan_cheap_blocks(const job_plan *plan)
{
    uint64_t cost = 2 * __builtin_popcount(plan->totals) * total_bytes(plan) * TOTALS_SHARE;

    return plan->arguments.rows / cost * (plan->input_bytes + plan->bytes[plan->lead]);
}

/* The grid is whole waves. */
void ptx_plan_share_tiles(job_plan *plan)
{
    job_variant *v = &plan->variant;
    job_arguments *a = &plan->arguments;
    uint64_t multiprocessors = plan->limits->multiprocessors, blocks = a->parts * v->blocks;
    uint64_t cheap = ptx_plan_cheap_blocks(plan) * blocks / multiprocessors;

    if (job_teams(v) > 1)
        plan->shared_bytes = (uint32_t)ptx_most(
            plan->shared_bytes, (uint64_t)job_teams(v) * job_tile_columns(v) * total_bytes(plan));
    uint64_t resident = ptx_plan_resident_blocks(plan, ptx_most(v->registers, LEAST_BUDGET));
    resident = ptx_most(1, ptx_least(resident, cheap));
    uint64_t wave = ptx_most(1, resident * multiprocessors / blocks);
    a->group_step = ptx_least(wave * ptx_divide_up(a->groups, wave * MOST_TOTAL_TRIPS), a->groups);
    uint64_t elements = __builtin_popcount(plan->totals) * a->group_step * a->columns;
    plan->totals_bytes = (elements * total_bytes(plan) + PTX_VECTOR_BYTES - 1) & -PTX_VECTOR_BYTES;
    /* In such a loop, ptxas takes much of what the budget leaves. */
    v->registers =
        (uint8_t)((v->registers + ptx_least(MULTIPROCESSOR_REGISTERS / (resident * v->threads),
                                            4 * v->registers / 3)) /
                  2);
    if (a->group_step < a->groups)
        ptx_plan_fix_occupancy(plan, resident);
}

/* Operand 2i is the blocks' rows of total i, and 2i + 1 the total. */
void ptx_add_totals(ptx_writer *w, ptx_element *e, const uint8_t *options)
{
    (void)w, (void)options;
    for (int i = 0; ptx_is_given(e, i); i += 2)
        ptx_write(e, i + 1, ptx_sum(e, ptx_read_or(e, i, 0)));
}

ptxrt_status ptx_plan_add_totals(const job_plan *plan)
{
    static const ptxrt_operand_spec specs[2 * TOTALS_A_LAUNCH] = {
        {"rows", .flags = PTXRT_OPERAND_IN}, {"total", .flags = PTXRT_OPERAND_OUT},
        {"rows", .flags = PTXRT_OPERAND_IN}, {"total", .flags = PTXRT_OPERAND_OUT},
        {"rows", .flags = PTXRT_OPERAND_IN}, {"total", .flags = PTXRT_OPERAND_OUT}};
    const job_arguments *a = &plan->arguments;
    ptx_scratch own = {0}, *shared = plan->job->scratch ? plan->job->scratch : &own;
    uint64_t offset = shared->start;
    ptx_scratch scratch = {0, offset + plan->totals_bytes,
                           ptx_most(shared->end, offset + plan->totals_bytes)};
    ptx_job job = {plan->job->name, ptx_add_totals, specs, .axes = 1, .scratch = &scratch};
    ptxrt_operand views[2 * TOTALS_A_LAUNCH];
    uint32_t dtype = plan->variant.is_f64 ? PTXRT_F64 : PTXRT_F32;
    int64_t rows = (int64_t)a->group_step, columns = a->columns;

    job.is_untuned = true;
    job.options[0] = plan->job->options[0];
    FOR_EACH_BIT (i, columns ? plan->totals : 0) {
        ptxrt_operand *view = &views[job.operand_count];
        view[0] = (ptxrt_operand){PTXRT_GIVEN,    dtype,           2,           true, offset,
                                  rows * columns, {rows, columns}, {columns, 1}};
        view[1] = (ptxrt_operand){
            PTXRT_GIVEN, plan->variant.operands[i].dtype,        1, false, a->addresses[i], columns,
            {columns},   {a->column_strides[i] / plan->bytes[i]}};
        scratch.operands |= 1U << job.operand_count;
        job.operands[job.operand_count++] = &view[0];
        job.operands[job.operand_count++] = &view[1];
        offset += rows * columns * total_bytes(plan);
        if (job.operand_count < 2 * TOTALS_A_LAUNCH && plan->totals >> i > 1)
            continue;
        PTX_TRY(ptx_job_launch(&job, plan->target, plan->limits, plan->host));
        job.operand_count = scratch.operands = 0;
    }
    shared->end = scratch.end;
    return PTXRT_OK;
}
