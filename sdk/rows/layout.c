/* From the operands' strides and addresses to the way that threads walk them. */
#include "plan.h"
#include "tuning.h"

#include <ptxrt/sdk/access.h>
#include <ptxrt/sdk/launch.h>
#include <ptxrt/sdk/shape.h>
#include <stdlib.h>

/* A dimension's stride, for each operand in `present`. */
static inline void read_strides(const row_plan *plan, uint32_t present, uint32_t dimension,
                                int64_t *bytes)
{
    const ptxrt_operand *const *operands = plan->job->operands;

    FOR_EACH_BIT (i, present)
        bytes[i] = ptx_broadcast_stride(operands[i], operands[PTX_ROW_INPUT]->rank, dimension) *
                   (INT64_C(1) << plan->element_shifts[i]);
}

static uint32_t read_operands(row_plan *plan)
{
    const ptx_row_job *job = plan->job;
    uint32_t present = 0;

#pragma GCC unroll 8
    for (uint32_t i = 0; i < PTX_ROW_OPERANDS; i++)
        if (job->operands[i] && job->operands[i]->state != PTXRT_ABSENT)
            present |= 1U << i;
    plan->streams = present & ~job->per_row;
    FOR_EACH_BIT (i, present) {
        const ptxrt_operand *operand = job->operands[i];
        int64_t element = ptxrt_dtype_bytes(operand->dtype), stride = 1;

        if (plan->arguments.columns > 1)
            stride = ptx_broadcast_stride(operand, job->operands[PTX_ROW_INPUT]->rank, job->axis);
        plan->contiguous |= (uint32_t)(stride == 1) << i;
        plan->element_shifts[i] = (uint8_t)__builtin_ctzll(element);
        plan->variant.dtypes[i] = (uint8_t)operand->dtype;
        plan->variant.access[i] = job->per_row >> i & 1 ? ROW_SINGLE : ROW_STRIDED;
        plan->arguments.addresses[i] = operand->address;
        plan->arguments.column_strides[i] = stride * element;
    }
    plan->contiguous &= plan->streams;
    return present;
}

bool ptx_rows_measure(row_plan *plan)
{
    const ptx_row_job *job = plan->job;
    const ptxrt_operand *input = job->operands[PTX_ROW_INPUT];
    row_arguments *arguments = &plan->arguments;
    int count = 0;

    arguments->columns = input->rank ? input->shape[job->axis] : 1;
    arguments->rows = 1;
    uint32_t present = read_operands(plan);
    for (uint32_t d = input->rank; d-- > 0;) {
        if (d == job->axis || input->shape[d] == 1)
            continue;
        ptx_dimension *dimension = &arguments->dimensions[count++];
        *dimension = (ptx_dimension){.size.value = (uint64_t)input->shape[d]};
        read_strides(plan, present, d, dimension->strides);
        arguments->rows *= (uint64_t)input->shape[d];
    }
    if (arguments->rows == 0 || (arguments->columns == 0 && present == plan->streams))
        return false;
    if (!input->contiguous && !job->numbers_rows)
        ptx_dimensions_sort(arguments->dimensions, count, arguments->addresses, PTX_ROW_OPERANDS);
    plan->variant.dimensions =
        count == 1 ? 1 : (uint8_t)ptx_dimensions_simplify(arguments->dimensions, count);
    return true;
}

static bool is_contiguous(const row_plan *plan, uint32_t operand)
{
    return plan->contiguous >> operand & 1;
}

static uint64_t in_elements(const row_plan *plan, uint32_t operand, uint64_t bytes)
{
    return bytes >> plan->element_shifts[operand];
}

/* How many elements apart a load of `width` of them may start. */
static uint64_t grid_of(const row_plan *plan, uint32_t operand, uint64_t width)
{
    uint64_t vector = in_elements(plan, operand, PTX_VECTOR_BYTES);

    return width < vector ? width : vector;
}

/* Its low bits are clear as far as every row starts at the same phase in both operands. With no
 * `other`, as far as every row starts aligned. */
static inline uint64_t phase_gaps(const row_plan *plan, uint32_t operand, int other,
                                  int first_dimension)
{
    const row_arguments *arguments = &plan->arguments;
    uint64_t gaps = in_elements(plan, operand, arguments->addresses[operand]);

    if (other >= 0)
        gaps -= in_elements(plan, other, arguments->addresses[other]);
    for (int d = first_dimension; d < plan->variant.dimensions; d++) {
        const int64_t *strides = arguments->dimensions[d].strides;
        gaps |= in_elements(plan, operand, strides[operand]) -
                (other >= 0 ? in_elements(plan, other, strides[other]) : 0);
    }
    return gaps;
}

static bool has_vectors_across(const row_plan *plan, uint32_t operand, uint64_t width)
{
    const ptx_dimension *inner = &plan->arguments.dimensions[0];
    uint64_t gaps = phase_gaps(plan, operand, -1, 1) |
                    in_elements(plan, operand, plan->arguments.column_strides[operand]);

    return inner->strides[operand] == row_element_bytes(&plan->variant, (int)operand) &&
           (inner->size.value & (width - 1)) == 0 &&
           (gaps & (grid_of(plan, operand, width) - 1)) == 0;
}

/* Neighbouring threads take neighbouring rows, and each walks down the axis. */
static void lay_out_across(row_plan *plan, uint64_t width)
{
    row_variant *variant = &plan->variant;
    const ptx_dimension *inner = &plan->arguments.dimensions[0];

    if (has_vectors_across(plan, PTX_ROW_INPUT, width)) {
        variant->across = (uint8_t)width;
        FOR_EACH_BIT (i, plan->streams)
            if (has_vectors_across(plan, i, width))
                variant->access[i] = ROW_ALIGNED;
    }
    uint64_t spread = in_elements(plan, PTX_ROW_INPUT, LINE_BYTES) / variant->across;
    uint64_t most = is_contiguous(plan, row_anchor(variant)) ? CROSSWISE_SPREAD : 32;
    uint64_t groups = UINT64_C(1) << ptx_log2_up(inner->size.value / variant->across);

    variant->spread = (uint8_t)ptx_least(ptx_least(spread, most), groups);
}

static bool is_dense(const row_plan *plan, uint32_t operand)
{
    const row_arguments *arguments = &plan->arguments;

    return is_contiguous(plan, operand) && arguments->addresses[operand] % PTX_VECTOR_BYTES == 0 &&
           arguments->dimensions[0].strides[operand] ==
               arguments->columns * arguments->column_strides[operand];
}

/* Staging would load hidden columns, and takes no forced choice. */
static bool should_stage(const row_plan *plan, uint64_t width)
{
    const ptx_row_job *job = plan->job;

    return (uint64_t)plan->arguments.columns < MOST_STAGED_VECTORS * width &&
           plan->arguments.rows >= LEAST_STAGED_ROWS && plan->variant.dimensions == 1 &&
           !job->limits_rows && job->strategy == PTX_STRATEGY_AUTO &&
           !(job->tiling && job->tiling->present) && __builtin_popcount(plan->streams) <= 3 &&
           is_dense(plan, PTX_ROW_INPUT) && is_dense(plan, row_anchor(&plan->variant));
}

static void lay_out_along(row_plan *plan, uint64_t width)
{
    row_variant *variant = &plan->variant;
    uint64_t columns = (uint64_t)plan->arguments.columns;
    int anchor = row_anchor(variant);
    uint32_t skewed = 0;

    FOR_EACH_BIT (i, plan->contiguous & ~(1U << anchor))
        if (phase_gaps(plan, i, anchor, 0) & (grid_of(plan, i, width) - 1))
            skewed |= 1U << i;
    bool is_ragged = (phase_gaps(plan, anchor, -1, 0) | columns) & (width - 1);
    row_ends ends = skewed ? ROW_ENDS_PADDED : is_ragged ? ROW_ENDS_RAGGED : ROW_ENDS_NONE;

    plan->is_staged = ends != ROW_ENDS_NONE && should_stage(plan, width);
    if (!plan->is_staged && is_contiguous(plan, PTX_ROW_INPUT) && is_contiguous(plan, anchor) &&
        columns >= ends * width * LEAST_RAGGED_VECTORS) {
        variant->along = (uint8_t)width;
        variant->ends = (uint8_t)ends;
    }
    FOR_EACH_BIT (i, plan->contiguous)
        variant->access[i] = plan->is_staged && is_dense(plan, i)    ? ROW_STAGED
                             : variant->along > 1 && skewed >> i & 1 ? ROW_SKEWED
                                                                     : ROW_ALIGNED;
}

void ptx_rows_lay_out(row_plan *plan)
{
    uint64_t width = in_elements(plan, PTX_ROW_INPUT, PTX_VECTOR_BYTES);
    uint64_t column_distance = (uint64_t)llabs(plan->arguments.column_strides[PTX_ROW_INPUT]);
    uint64_t row_distance = (uint64_t)llabs(plan->arguments.dimensions[0].strides[PTX_ROW_INPUT]);
    ptx_strategy strategy = plan->job->strategy;

    plan->variant.along = plan->variant.across = plan->variant.spread = 1;
    /* Interleaved teams fit neither in one warp nor on a cluster's boards. */
    if (!is_contiguous(plan, PTX_ROW_INPUT) && row_distance && row_distance < column_distance &&
        strategy != PTX_STRATEGY_WARP && strategy != PTX_STRATEGY_CLUSTER)
        lay_out_across(plan, width);
    else
        lay_out_along(plan, width);
}
