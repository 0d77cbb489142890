/* From the operands' shapes and strides to rows, segments and columns. A row is `segments` runs of
 * `columns` elements. */
#include "plan.h"

#include <string.h>

/* Shorter runs leave a team's threads little each. Fewer segments make partials much of the
 * traffic. */
enum { MOST_SHARED_RUN = 512, LEAST_SHARED_SEGMENTS = 64 };

static void read_operands(job_plan *plan)
{
    const ptx_job *job = plan->job;

#pragma GCC unroll 10
    for (uint32_t i = 0; i < PTX_JOB_OPERANDS; i++)
        if (job->operands[i] && job->operands[i]->state != PTXRT_ABSENT)
            plan->present |= 1U << i;
    plan->totals = plan->present & job->per_column & job->outputs;
    plan->streams = plan->present & ~job->per_row & ~plan->totals;
    FOR_EACH_BIT (i, plan->present) {
        const ptxrt_operand *operand = job->operands[i];
        bool is_output = job->outputs >> i & 1;

        plan->bytes[i] = (uint8_t)ptxrt_dtype_bytes(operand->dtype);
        plan->is_wide |= operand->dtype == PTXRT_F64 && (is_output || i == 0);
        plan->arguments.addresses[i] = operand->address;
        plan->variant.operands[i] = (operand_variant){
            .dtype = (uint8_t)operand->dtype,
            .route = plan->totals >> i & 1 ? ROUTE_TOTAL : ROUTE_PER_ROW,
            .is_output = is_output,
            .is_shorter = job->shorter >> i & 1,
        };
    }
    plan->is_streamed = job->folds == 1 && !plan->has_tiles && !plan->totals &&
                        (job->writes_first || !(plan->streams & job->outputs));
}

/* Gathers the axes, innermost first, and gives their number after simplifying. */
static int gather(job_plan *plan, uint32_t axes, uint32_t operands, bool may_sort,
                  ptx_dimension *dimensions)
{
    const ptx_job *job = plan->job;
    const ptxrt_operand *lead = job->operands[0];
    int count = 0;

    for (uint32_t d = lead->rank; d-- > 0;) {
        if (!(axes >> d & 1) || lead->shape[d] == 1)
            continue;
        ptx_dimension *dimension = &dimensions[count++];
        *dimension = (ptx_dimension){.size.value = (uint64_t)lead->shape[d]};
        if (!lead->shape[d]) {
            *dimensions = *dimension;
            return 1;
        }
        FOR_EACH_BIT (i, operands)
            dimension->strides[i] =
                ptx_broadcast_stride(job->operands[i], lead->rank, d) * plan->bytes[i];
    }
    if (may_sort && !lead->contiguous)
        ptx_dimensions_sort(dimensions, count, plan->arguments.addresses, PTX_JOB_OPERANDS);
    return count == 1 ? 1 : ptx_dimensions_simplify(dimensions, count);
}

static uint64_t size_of(const ptx_dimension *dimensions, int count)
{
    uint64_t size = 1;

    for (int i = 0; i < count; i++)
        size *= dimensions[i].size.value;
    return size;
}

static void move_to_front(ptx_dimension *dimensions, int which)
{
    ptx_dimension moved = dimensions[which];

    memmove(dimensions + 1, dimensions, which * sizeof moved);
    *dimensions = moved;
}

/* Makes the first of `count` dimensions the columns, and gives the number of the others. */
static int take_columns(job_plan *plan, ptx_dimension *dimensions, int count)
{
    plan->arguments.columns = (int64_t)dimensions->size.value;
    memcpy(plan->arguments.column_strides, dimensions->strides, sizeof dimensions->strides);
    if (count > 1)
        memmove(dimensions, dimensions + 1, (count - 1) * sizeof *dimensions);
    return count - 1;
}

/* Each place in a short run becomes a row, whose partials the last launch merges. */
static void share_rows(job_plan *plan, int *rows, int *folded)
{
    ptx_dimension *dimensions = plan->arguments.dimensions;

    plan->shares = dimensions[*rows].size.value;
    move_to_front(dimensions, *rows);
    for (int d = 0; d <= *rows; d++)
        FOR_EACH_BIT (i, plan->job->outputs & ~plan->streams)
            dimensions[d].strides[i] = 0;
    int merged = ptx_dimensions_simplify(dimensions, *rows + 1);
    memmove(dimensions + merged, dimensions + *rows + 1, --*folded * sizeof *dimensions);
    *rows = merged;
}

static void find_dimensions(job_plan *plan, bool may_share)
{
    const ptx_job *job = plan->job;
    job_arguments *a = &plan->arguments;
    int rows = gather(plan, ~job->axes, plan->present, !job->numbers_rows, a->dimensions);

    if (!job->axes && !job->folds) {
        rows = take_columns(plan, a->dimensions, rows);
        plan->variant.row_rank = (uint8_t)(rows ? rows : ptx_dimensions_simplify(a->dimensions, 0));
        return;
    }
    ptx_dimension *runs = a->dimensions + rows;
    bool may_sort =
        plan->is_streamed && !job->is_ordered && !job->limits_rows && !job->is_invariant;
    int folded = gather(plan, job->axes, plan->streams | plan->totals, may_sort, runs);
    if (may_share && may_sort && folded > 1 && runs[1].size.value >= LEAST_SHARED_SEGMENTS &&
        runs->size.value <= MOST_SHARED_RUN)
        share_rows(plan, &rows, &folded);
    plan->variant.row_rank = (uint8_t)rows;
    plan->variant.segment_rank = (uint8_t)take_columns(plan, a->dimensions + rows, folded);
}

/* A stream that does not run along the rows may run across them, in any dimension. */
static void find_crosswise(job_plan *plan)
{
    ptx_dimension *dimensions = plan->arguments.dimensions;
    int count = plan->job->numbers_rows || plan->shares > 1 ? 1 : plan->variant.row_rank;

    FOR_EACH_BIT (i, plan->streams & ~plan->contiguous)
        for (int d = 0; d < (plan->crosswise ? 1 : count); d++)
            if (dimensions[d].strides[i] == plan->bytes[i]) {
                plan->crosswise |= 1U << i;
                move_to_front(dimensions, d);
                for (int moved = 0; moved < d + 1 && d; moved++)
                    dimensions[moved].size = ptx_divisor_of(dimensions[moved].size.value);
            }
}

bool ptx_plan_is_aligned(const job_plan *plan, uint32_t operand, int skipped, uint64_t bytes)
{
    const job_arguments *a = &plan->arguments;
    uint64_t bits = a->addresses[operand];
    uint64_t run = skipped >= 0                        ? a->dimensions[skipped].size.value
                   : plan->job->shorter >> operand & 1 ? (uint64_t)a->short_columns
                                                       : (uint64_t)a->columns;

    bits |= run * plan->bytes[operand] | (skipped >= 0 ? (uint64_t)a->column_strides[operand] : 0);
    bits |= plan->job->tables >> operand & 1 ? plan->job->table_strides : 0;
    for (int d = skipped + 1; d < plan->variant.row_rank + plan->variant.segment_rank; d++)
        bits |= (uint64_t)a->dimensions[d].strides[operand];
    return (bits & (bytes - 1)) == 0;
}

static void classify_streams(job_plan *plan)
{
    const ptx_job *job = plan->job;
    const job_arguments *a = &plan->arguments;
    uint32_t widest = 2;

    FOR_EACH_BIT (i, plan->streams) {
        bool is_input = !(job->outputs >> i & 1),
             counts = !((job->per_column | job->tables) >> i & 1);
        int64_t moves = job->tables >> i & 1;
        bool is_fresh = is_input && counts;

        for (int d = 0; d < plan->variant.row_rank; d++) {
            moves |= a->dimensions[d].strides[i];
            is_fresh &= !i || job->is_invariant || a->dimensions[d].strides[i] || a->rows == 1;
        }
        plan->constants |= (uint32_t)(!moves && is_input && a->rows > 1) << i;
        if (a->columns <= 1 || a->column_strides[i] == plan->bytes[i])
            plan->contiguous |= 1U << i;
        else if (!a->column_strides[i] && i && is_input && !plan->variant.segment_rank &&
                 !job->is_invariant && !((job->tables | job->shorter) >> i & 1)) {
            plan->streams &= ~(1U << i);
            continue;
        }
        widest = counts && plan->bytes[i] > widest ? plan->bytes[i] : widest;
        plan->inputs += is_fresh;
        plan->fresh_bytes += is_fresh ? plan->bytes[i] : 0;
        plan->input_bytes += is_input && counts ? plan->bytes[i] : 0;
    }
    plan->width = PTX_VECTOR_BYTES >> __builtin_ctz(widest);
    FOR_EACH_BIT (i, plan->contiguous)
        if (ptx_plan_is_aligned(plan, i, -1,
                                ptx_least(plan->width * plan->bytes[i], PTX_VECTOR_BYTES)))
            plan->aligned |= 1U << i;
}

void ptx_plan_measure(job_plan *plan, bool may_share)
{
    job_arguments *a = &plan->arguments;
    const job_variant *v = &plan->variant;

    plan->shares = 1;
    a->short_columns = plan->job->short_columns;
    read_operands(plan);
    find_dimensions(plan, may_share);
    a->rows = size_of(a->dimensions, v->row_rank);
    plan->segments = size_of(a->dimensions + v->row_rank, v->segment_rank);
    classify_streams(plan);
    if (plan->streams & ~plan->contiguous)
        find_crosswise(plan);
}
