/* From the operands' shapes and strides to rows, segments and columns. A row is `segments` runs of
 * `columns` elements. */
#include "plan.h"
#include "tuning.h"

#include <string.h>

/* Shorter runs leave a team's threads little each. Fewer segments make partials much of the
 * traffic. */
enum { MOST_SHARED_RUN = 512, LEAST_SHARED_SEGMENTS = 64 };
enum { MOST_HEADS = 128 };

static void read_operands(job_plan *plan, const job_operands *operands)
{
    job_variant *v = &plan->variant;
    uint32_t stored = plan->streams & plan->outputs;

    FOR_EACH_BIT (i, plan->used) {
        plan->bytes[i] = (uint8_t)ptxrt_dtype_bytes(operands->at[i]->dtype);
        plan->arguments.addresses[i] = operands->at[i]->address;
        v->operands[i].route = plan->totals >> i & 1 ? ROUTE_TOTAL : ROUTE_PER_ROW;
        v->operands[i].is_shorter = plan->shorter >> i & 1;
    }
    v->folds = plan->formula->folds;
    plan->merge_registers = 16 + 7 * plan->formula->state_registers;
    plan->is_streamed = v->folds == 1 && !plan->totals && !(stored & plan->formula->late_writes);
    v->writes_first = plan->is_streamed && stored;
}

/* Gathers the axes, innermost first, and gives their number after simplifying. */
static int gather(job_plan *plan, const job_operands *operands, uint32_t axes, uint32_t walked,
                  bool may_sort, ptx_dimension *dimensions)
{
    int count = ptx_dimensions_gather(operands->rank, operands->shape, axes, operands->at, walked,
                                      dimensions);

    for (int d = 0; d < count; d++)
        if (!dimensions[d].size.value) {
            *dimensions = (ptx_dimension){0};
            return 1;
        }
    if (may_sort && !operands->at[plan->lead]->contiguous)
        ptx_dimensions_sort(dimensions, count, plan->arguments.addresses, (int)plan->lead);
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
        FOR_EACH_BIT (i, plan->outputs & ~plan->streams)
            dimensions[d].strides[i] = 0;
    int merged = ptx_dimensions_simplify(dimensions, *rows + 1);
    memmove(dimensions + merged, dimensions + *rows + 1, --*folded * sizeof *dimensions);
    *rows = merged;
}

/* A batch of one keeps its dimension if a larger batch would, and so shares its variants. That is
 * where an input has the batch's axis, and repeats along the next. */
static int keep_batch(job_plan *plan, const job_operands *operands, int rows)
{
    ptx_dimension *outer = &plan->arguments.dimensions[rows - 1], *batch = outer + 1;
    uint64_t size = outer->size.value;
    uint32_t repeats = 0;

    *batch = (ptx_dimension){.size.value = 1};
    FOR_EACH_BIT (i, plan->used & (size > MOST_HEADS ? ~plan->vectors : ~0U)) {
        repeats |= (uint32_t)(!outer->strides[i] && operands->at[i]->rank == operands->rank) << i;
        batch->strides[i] = repeats >> i ? LINE_BYTES : (int64_t)(outer->strides[i] * size);
    }
    if (size < 2 || !repeats || operands->shape[0] != 1)
        return rows;
    outer->size = ptx_divisor_of(size);
    return rows + 1;
}

static void find_dimensions(job_plan *plan, const job_operands *operands, bool may_share)
{
    const ptx_job *job = plan->job;
    job_arguments *a = &plan->arguments;
    bool numbers_rows = plan->formula->numbers_rows;
    int rows = gather(plan, operands, ~job->axes, plan->used, !numbers_rows, a->dimensions);

    if (!job->axes && !plan->variant.folds) {
        rows = take_columns(plan, a->dimensions, rows);
        plan->variant.row_rank = (uint8_t)(rows ? rows : ptx_dimensions_simplify(a->dimensions, 0));
        return;
    }
    rows = keep_batch(plan, operands, rows);
    ptx_dimension *runs = a->dimensions + rows;
    bool may_sort = plan->is_streamed && !plan->formula->numbers_columns && !job->is_invariant;
    int folded = gather(plan, operands, job->axes, plan->streams | plan->totals, may_sort, runs);
    a->row_length = (int64_t)size_of(runs, folded);
    if (may_share && may_sort && !numbers_rows && folded > 1 &&
        runs[1].size.value >= LEAST_SHARED_SEGMENTS && runs->size.value <= MOST_SHARED_RUN)
        share_rows(plan, &rows, &folded);
    plan->variant.row_rank = (uint8_t)rows;
    plan->variant.segment_rank = (uint8_t)take_columns(plan, a->dimensions + rows, folded);
}

/* A stream that does not run along the rows may run across them, in any dimension. */
static void find_transposed(job_plan *plan)
{
    ptx_dimension *dimensions = plan->arguments.dimensions;
    int count = plan->formula->numbers_rows || plan->shares > 1 ? 1 : plan->variant.row_rank;

    FOR_EACH_BIT (i, plan->streams & ~plan->contiguous & ~plan->formula->tables)
        for (int d = 0; d < (plan->transposed ? 1 : count); d++)
            if (dimensions[d].strides[i] == plan->bytes[i]) {
                plan->transposed |= 1U << i;
                move_to_front(dimensions, d);
                for (int moved = 0; moved < d + 1 && d; moved++)
                    dimensions[moved].size = ptx_divisor_of(dimensions[moved].size.value);
            }
}

bool ptx_plan_is_aligned(const job_plan *plan, uint32_t operand, int skipped, uint64_t bytes)
{
    const job_arguments *a = &plan->arguments;
    uint64_t bits = a->addresses[operand] % PTX_VECTOR_BYTES;
    uint64_t run = skipped >= 0                   ? a->dimensions[skipped].size.value
                   : plan->shorter >> operand & 1 ? (uint64_t)a->short_columns
                                                  : (uint64_t)a->columns;

    bits |= run * plan->bytes[operand] | (skipped >= 0 ? (uint64_t)a->column_strides[operand] : 0);
    for (int d = skipped + 1; d < job_rank(&plan->variant) + plan->variant.has_tables; d++)
        bits |= (uint64_t)a->dimensions[d].strides[operand];
    return (bits & (bytes - 1)) == 0;
}

static void measure_tables(job_plan *plan)
{
    ptx_dimension *facts = plan->arguments.dimensions + job_rank(&plan->variant);

    memset(facts, 0, 2 * sizeof *facts);
    FOR_EACH_BIT (i, plan->formula->tables) {
        facts[0].strides[i] = ptx_broadcast_stride(plan->job->operands[i], 2, 0) * plan->bytes[i];
        facts[1].strides[i] = plan->job->operands[i]->shape[0];
    }
}

/* Whether each element of `second` follows one of `first`, in a word that holds just the two. */
static bool are_interleaved(const job_plan *plan, uint32_t first, uint32_t second)
{
    const job_arguments *a = &plan->arguments;
    uint64_t bytes = plan->bytes[first], bits = a->addresses[first];
    uint32_t both = 1U << first | 1U << second;

    for (int d = 0; d < job_rank(&plan->variant); d++) {
        if (a->dimensions[d].strides[first] != a->dimensions[d].strides[second])
            return false;
        bits |= (uint64_t)a->dimensions[d].strides[first];
    }
    return a->addresses[second] == a->addresses[first] + bytes && bits % (2 * bytes) == 0 &&
           plan->variant.operands[first].dtype == plan->variant.operands[second].dtype &&
           a->column_strides[second] == a->column_strides[first] &&
           __builtin_popcount(plan->inputs & both) != 1 &&
           __builtin_popcount(plan->outputs & both) != 1 &&
           __builtin_popcount(plan->shorter & both) != 1;
}

/* Two such streams become one, of twice the element. */
static void join_interleaved(job_plan *plan)
{
    uint32_t halves = 0;

    FOR_EACH_BIT (i, plan->job->is_invariant ? 0 : plan->streams & ~plan->vectors)
        halves |= (uint32_t)(plan->arguments.column_strides[i] == 2 * plan->bytes[i] &&
                             plan->bytes[i] <= 4)
                  << i;
    FOR_EACH_BIT (first, halves)
        FOR_EACH_BIT (second, halves >> first & 1 ? halves : 0) {
            if (!are_interleaved(plan, first, second))
                continue;
            plan->variant.operands[second].route = ROUTE_INTERLEAVED;
            plan->variant.operands[second].link = first;
            plan->bytes[first] *= 2;
            plan->streams &= ~(1U << second);
            plan->lead = plan->lead == second ? first : plan->lead;
            halves &= ~(1U << first | 1U << second);
            break;
        }
}

static uint32_t count_held_registers(const job_plan *plan, uint32_t varying)
{
    const formula_facts *f = plan->formula;
    uint32_t most = 0;

    for (int fold = 0; fold < f->folds && !plan->is_streamed; fold++) {
        uint32_t registers = 0;
        for (const held_value *held = f->held; held < f->held + f->held_count; held++)
            if (held->varies & varying && held->first_fold <= fold && fold <= held->last_fold)
                registers += held->registers;
        most = registers > most ? registers : most;
    }
    return most;
}

static void classify_streams(job_plan *plan)
{
    const job_arguments *a = &plan->arguments;
    uint32_t widest = 1, tables = plan->formula->tables, counted = ~plan->vectors;
    bool is_invariant = plan->job->is_invariant;

    /* In a batch of one row, every stream is a vector. */
    if (is_invariant)
        counted = plan->formula->folded_reads | plan->outputs;
    FOR_EACH_BIT (i, plan->streams) {
        bool is_input = plan->inputs >> i & 1, counts = counted >> i & 1;
        bool is_fresh = is_input && counts, may_repeat = i != plan->lead && !is_invariant;
        int64_t moves = (tables | plan->outputs) >> i & 1;

        for (int d = 0; d < plan->variant.row_rank; d++) {
            moves |= a->dimensions[d].strides[i];
            is_fresh &= !may_repeat || a->dimensions[d].strides[i] || a->rows == 1;
        }
        if (a->columns <= 1 || a->column_strides[i] == plan->bytes[i])
            plan->contiguous |= 1U << i;
        else if (!a->column_strides[i] && may_repeat && !plan->variant.segment_rank &&
                 !((plan->outputs | plan->shorter) >> i & 1)) {
            plan->streams &= ~(1U << i);
            continue;
        }
        plan->constants |=
            (uint32_t)(!moves && (a->rows > 1 ||
                                  (plan->vectors >> i & 1 && a->columns <= MOST_COARSE_COLUMNS)))
            << i;
        widest = counts && plan->bytes[i] > widest ? plan->bytes[i] : widest;
        plan->fresh_inputs += is_fresh;
        plan->fresh_bytes += is_fresh ? plan->bytes[i] : 0;
        plan->input_bytes += is_input && counts ? plan->bytes[i] : 0;
    }
    plan->full_width = PTX_VECTOR_BYTES >> __builtin_ctz(widest);
    FOR_EACH_BIT (i, plan->contiguous)
        if (ptx_plan_is_aligned(plan, i, -1,
                                ptx_least(plan->full_width * plan->bytes[i], PTX_VECTOR_BYTES)))
            plan->aligned |= 1U << i;
}

static bool is_narrow(const job_plan *plan)
{
    const job_arguments *a = &plan->arguments;
    uint64_t bits = 2 * (a->rows | a->columns * plan->segments);

    for (int d = 0; d < job_rank(&plan->variant) + 2 * plan->variant.has_tables; d++)
        FOR_EACH_BIT (i, plan->used)
            bits |= (uint64_t)a->dimensions[d].strides[i];
    return bits <= INT32_MAX;
}

ptxrt_status ptx_plan_measure(job_plan *plan, bool may_share)
{
    job_arguments *a = &plan->arguments;
    job_variant *v = &plan->variant;
    job_operands operands;

    /* The dimensions are most of the plan, and few are used. */
    memset(&plan->used, 0, offsetof(job_plan, own_arguments) - offsetof(job_plan, used));
    memset(a, 0, offsetof(job_arguments, dimensions));
    memcpy(v->options, plan->job->options, sizeof v->options);
    v->own_bytes = plan->job->arguments ? (plan->job->argument_bytes + 7) & -8 : 0;
    v->is_totals = plan->job->formula == ptx_add_totals;
    plan->shares = 1;
    PTX_TRY(ptx_plan_roles(plan, &operands));
    read_operands(plan, &operands);
    find_dimensions(plan, &operands, may_share);
    a->rows = size_of(a->dimensions, v->row_rank);
    plan->segments = size_of(a->dimensions + v->row_rank, v->segment_rank);
    if (v->has_tables)
        measure_tables(plan);
    uint32_t streams = plan->streams;
    join_interleaved(plan);
    uint32_t joined = streams & ~plan->streams;
    classify_streams(plan);
    plan->held_registers = count_held_registers(plan, plan->streams | joined | BY_COLUMN);
    if (plan->streams & ~plan->contiguous)
        find_transposed(plan);
    v->is_narrow = is_narrow(plan);
    return PTXRT_OK;
}
