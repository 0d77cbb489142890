/* From a job to its launches. */
#include "../layout/plan.h"
#include "../tune/tuning.h"

#include <ptxrt/sdk/partials.h>
#include <string.h>

/* A block's totals are a chain of additions, and a share of the traffic. */
enum { MOST_TOTAL_TRIPS = 256, TOTALS_SHARE = 11 };

ptx_job ptx_job_of(const ptxrt_call *call, const ptxrt_kernel_spec *kernels)
{
    /* The host sets only the state of an absent operand. */
    static const ptxrt_operand absent = {.state = PTXRT_ABSENT};
    const ptxrt_kernel_spec *kernel = &kernels[call->kernel];
    ptx_job job = {
        .name = kernel->name, .specs = kernel->operands, .options = {(uint8_t)call->kernel}};
    uint32_t count = (uint32_t)ptx_least(kernel->operand_count, PTX_JOB_OPERANDS);

    for (uint32_t i = 0; i < count; i++) {
        const ptxrt_operand *operand = ptxrt_call_operand(call, i);
        job.operands[i] = operand->state == PTXRT_ABSENT ? &absent : operand;
        job.outputs |= (kernel->operands[i].flags & PTXRT_OPERAND_OUT ? 1U : 0) << i;
    }
    return job;
}

ptxrt_operand ptx_unsqueeze(const ptxrt_operand *operand, uint32_t axes)
{
    ptxrt_operand view = *operand;

    view.rank = operand->state == PTXRT_ABSENT ? 0 : operand->rank + __builtin_popcount(axes);
    for (uint32_t d = 0, from = 0; d < view.rank; from += !(axes >> d & 1), d++) {
        view.shape[d] = axes >> d & 1 ? 1 : operand->shape[from];
        view.strides[d] = axes >> d & 1 ? 0 : operand->strides[from];
    }
    return view;
}

static void write_label(const job_plan *plan, char label[PTXRT_MAX_LABEL_BYTES])
{
    static const char *const phases[] = {NULL, "split:partials", "split:combine", "split:finish"};
    const job_variant *v = &plan->variant;
    uint32_t outputs = plan->streams & plan->job->outputs;
    uint8_t from = v->operands[0].dtype,
            to = v->operands[outputs ? __builtin_ctz(outputs) : 0].dtype;
    const char *holder = v->phase                            ? phases[v->phase]
                         : !v->folds                         ? "map"
                         : v->blocks > 1                     ? "cluster"
                         : v->members * v->spread > PTX_WARP ? "block"
                                                             : "warp";

    int length = snprintf(
        label, PTXRT_MAX_LABEL_BYTES, "%s %s%s%s %s %d,%d,%d %s%s%s threads=%d rounds=%d%s%s",
        plan->job->name, ptxrt_dtype_name(from), from == to ? "" : ">",
        from == to ? "" : ptxrt_dtype_name(to), v->is_totals ? "totals" : holder, v->members,
        v->slots, v->blocks, v->along > 1 ? "vectors" : "scalars",
        plan->shared_bytes ? " staged" : "", v->spread > 1 ? " across" : "", v->threads, v->rounds,
        v->loops ? " loop" : "", plan->job->options_label ? plan->job->options_label : "");
    FOR_EACH_BIT (i, plan->job->specs ? plan->present : 0)
        if (plan->job->specs[i].flags & PTXRT_OPERAND_OPTIONAL &&
            1U << i != (plan->job->outputs & -plan->job->outputs) && length < PTXRT_MAX_LABEL_BYTES)
            length += snprintf(label + length, PTXRT_MAX_LABEL_BYTES - length, " %s",
                               plan->job->specs[i].name);
}

static ptxrt_status add_launch(job_plan *plan, job_phase phase, const ptxrt_target *target,
                               ptxrt_host *host)
{
    job_variant *v = &plan->variant;
    job_arguments *a = &plan->arguments;
    char label[PTXRT_MAX_LABEL_BYTES];
    uint64_t groups =
        plan->totals && phase != PHASE_PARTIALS && !v->is_merge ? a->group_step : a->groups;
    ptxrt_launch launch = {
        .key = v,
        .key_bytes = offsetof(job_variant, operands) +
                     (32 - __builtin_clz(plan->present)) * sizeof(operand_variant),
        .entry = plan->job->name,
        .arguments = a,
        .argument_bytes = job_argument_bytes(v),
        .block = {v->threads},
        .cluster = {v->blocks > 1 ? v->blocks : 0},
        .shared_bytes = plan->shared_bytes,
        .scratch_slots = {offsetof(job_arguments, scratch)},
        .scratch_slot_count = phase != PHASE_WHOLE || plan->totals,
    };

    FOR_EACH_BIT (i, v->is_totals ? plan->streams : 0)
        launch.scratch_slots[launch.scratch_slot_count++] =
            offsetof(job_arguments, addresses) + i * sizeof(uint64_t);
    v->phase = (uint8_t)phase;
    v->has_parts = a->parts > 1;
    if (v->has_parts)
        a->fastest = ptx_divisor_of(v->spread > 1 ? groups : a->parts);
    if (host->wants_details) {
        write_label(plan, label);
        launch.label = label;
    }
    __uint128_t blocks = (__uint128_t)groups * a->parts * v->blocks;
    return ptx_add_launch(host, target, &launch, blocks >> 64 ? UINT64_MAX : (uint64_t)blocks);
}

/* Sets what no step of planning reads. */
static void dress_plan(job_plan *plan, const ptx_job *job, const ptxrt_limits *limits)
{
    plan->job = job;
    plan->limits = limits;
    memcpy(plan->variant.options, job->options, sizeof job->options);
    memset(plan->arguments.own, 0, sizeof plan->arguments.own);
    if (job->arguments)
        memcpy(plan->arguments.own, job->arguments, job->argument_bytes);
}

static void start_plan(job_plan *plan, const ptx_job *job, bool has_tiles,
                       const ptxrt_limits *limits, bool may_share)
{
    /* The dimensions are most of the plan, and few are used. */
    memset(plan, 0, offsetof(job_plan, arguments.dimensions));
    dress_plan(plan, job, limits);
    plan->has_tiles = has_tiles;
    plan->variant.folds = (uint8_t)job->folds;
    plan->variant.tables = (uint16_t)job->tables;
    plan->variant.is_limited = job->limits_rows;
    plan->variant.writes_first = job->writes_first;
    ptx_plan_measure(plan, may_share);
}

/* A launch that reads no element, and merges the partials of the last known fold. */
static ptxrt_status add_merge(const job_plan *plan, job_phase phase, const ptxrt_target *target,
                              ptxrt_host *host)
{
    job_plan merge;
    job_variant *v = &merge.variant;
    job_arguments *a = &merge.arguments;

    start_plan(&merge, plan->job, plan->has_tiles, plan->limits, false);
    memcpy(a->in, plan->arguments.in, sizeof a->in);
    a->out = plan->arguments.out;
    v->known_folds = plan->variant.known_folds;
    v->threads = (uint16_t)(plan->job->wish.threads ? plan->job->wish.threads : USUAL_THREADS);
    v->members = (uint16_t)ptx_least(
        v->threads, UINT64_C(1) << ptx_log2_up(a->in[v->known_folds - 1].count / 2));
    v->spread = v->blocks = v->along = v->slots = v->rounds = v->is_merge = 1;
    FOR_EACH_BIT (i, merge.streams)
        v->operands[i].route = ROUTE_DIRECT;
    a->parts = 1;
    a->period = a->rows;
    a->tile_rows = job_tile_rows(v);
    a->groups = ptx_divide_up(a->rows, a->tile_rows);
    return add_launch(&merge, phase, target, host);
}

static ptxrt_status add_split(job_plan *plan, uint64_t scratch, const ptxrt_target *target,
                              ptxrt_host *host)
{
    job_variant *v = &plan->variant;
    job_arguments *a = &plan->arguments;

    for (int fold = 0; fold < v->folds; fold++) {
        a->out = (job_partials){scratch, a->parts};
        a->in[fold] = (job_partials){scratch, a->parts * plan->shares};
        host->set_scratch_bytes(host, scratch += a->rows * a->parts * PTX_STATE_BYTES);
        PTX_TRY(add_launch(plan, PHASE_PARTIALS, target, host));
        v->known_folds++;
        /* Every part's block merges all of its row's partials, so they must be few beside its tile.
         */
        if (plan->is_streamed || a->parts <= v->members)
            continue;
        a->out = (job_partials){scratch, 1};
        host->set_scratch_bytes(host, scratch += a->rows * PTX_STATE_BYTES);
        PTX_TRY(add_merge(plan, PHASE_COMBINE, target, host));
        a->in[fold] = a->out;
    }
    return (plan->is_streamed ? add_merge(plan, PHASE_FINISH, target, host)
                              : add_launch(plan, PHASE_FINISH, target, host));
}

/* A few blocks take the tiles in turn, and each leaves a row of each total in the scratch. Gives
 * the bytes of those. */
static uint64_t share_tiles(job_plan *plan)
{
    job_arguments *a = &plan->arguments;
    uint64_t bytes = plan->is_wide ? 8 : 4, totals = __builtin_popcount(plan->totals);
    uint64_t resident =
        ptx_most(1, 3 * MOST_THREADS / plan->variant.threads) * plan->limits->multiprocessors;
    uint64_t cheap =
        a->rows / (2 * totals * bytes * TOTALS_SHARE) * (plan->input_bytes + plan->bytes[0]);
    uint64_t groups = ptx_least(ptx_divide_up(resident, a->parts * plan->variant.blocks), cheap);

    a->group_step =
        ptx_least(ptx_most(groups, ptx_shift_up(a->groups, MOST_TOTAL_TRIPS)), a->groups);
    if (job_teams(&plan->variant) > 1)
        plan->shared_bytes =
            (uint32_t)ptx_most(plan->shared_bytes, (uint64_t)job_teams(&plan->variant) *
                                                       job_tile_columns(&plan->variant) * bytes);
    return (totals * a->group_step * a->columns * bytes + PTX_VECTOR_BYTES - 1) & -PTX_VECTOR_BYTES;
}

/* Operand 2i is the blocks' rows of total i, and 2i + 1 the total. */
static ptxrt_status add_totals(const job_plan *plan, const ptxrt_target *target, ptxrt_host *host)
{
    const job_arguments *a = &plan->arguments;
    ptx_job job = {.name = plan->job->name,
                   .options = {plan->job->options[0]},
                   .outputs = 0xa,
                   .per_row = 0xa,
                   .axes = 1,
                   .folds = 1};
    ptxrt_operand views[2 * PTX_JOB_TOTALS];
    uint32_t count = 0, dtype = plan->is_wide ? PTXRT_F64 : PTXRT_F32;
    job_plan sum;

    FOR_EACH_BIT (i, plan->totals) {
        int64_t rows = (int64_t)a->group_step, elements = rows * a->columns;
        const ptxrt_operand *total = plan->job->operands[i];
        int64_t stride = ptx_broadcast_stride(total, plan->job->operands[0]->rank,
                                              __builtin_ctz(plan->job->axes));
        views[count] = (ptxrt_operand){PTXRT_GIVEN,
                                       dtype,
                                       2,
                                       1,
                                       count / 2 * elements * ptxrt_dtype_bytes(dtype),
                                       elements,
                                       {rows, a->columns},
                                       {a->columns, 1}};
        views[count + 1] = (ptxrt_operand){PTXRT_GIVEN, total->dtype, 1,       0, total->address,
                                           a->columns,  {a->columns}, {stride}};
        job.operands[count] = &views[count];
        job.operands[count + 1] = &views[count + 1];
        count += 2;
    }
    start_plan(&sum, &job, false, plan->limits, false);
    sum.variant.is_totals = true;
    PTX_TRY(ptx_plan_tile(&sum, 0, host));
    ptx_plan_route(&sum);
    return add_launch(&sum, PHASE_WHOLE, target, host);
}

static const char *misuse(const ptx_job *job)
{
    if (job->argument_bytes > PTX_ROW_ARGUMENT_BYTES)
        return "a job's own arguments pass 104 bytes";
    if (job->folds > PTX_JOB_FOLDS || (job->writes_first && job->folds != 1))
        return "a job has at most 3 folds, and one if it writes first";
    if (job->outputs & job->per_column &&
        (!job->axes || __builtin_popcount(job->outputs & job->per_column) > PTX_JOB_TOTALS))
        return "a job has at most 2 totals, and they need an axis";
    return job->operands[0] && job->operands[0]->state == PTXRT_GIVEN
               ? NULL
               : "a job needs its first operand";
}

static ptxrt_status add_launches(job_plan *plan, const ptxrt_target *target, ptxrt_host *host)
{
    const job_arguments *a = &plan->arguments;
    const ptx_job *job = plan->job;
    uint64_t scratch = 0;

    if (plan->totals)
        host->set_scratch_bytes(host, scratch = share_tiles(plan));
    bool is_split =
        job->folds && (a->parts > 1 || plan->shares > 1 || job->strategy == PTX_STRATEGY_SPLIT);
    PTX_TRY(is_split ? add_split(plan, scratch, target, host)
                     : add_launch(plan, PHASE_WHOLE, target, host));
    return plan->totals && a->columns ? add_totals(plan, target, host) : PTXRT_OK;
}

ptxrt_status ptx_plan_launch(const ptx_job *job, bool has_tiles, const ptxrt_target *target,
                             const ptxrt_limits *limits, ptxrt_host *host)
{
    job_plan plan;
    plan_key key;
    const job_arguments *a = &plan.arguments;
    bool is_told = job_is_told(job);
    const char *fault = misuse(job);

    if (fault)
        return ptx_refuse(host, PTXRT_INVALID, "%s", fault);
    uint32_t candidate = ptx_plan_candidate(job, host);
    ptx_plan_key(&key, job, has_tiles, candidate, limits);
    if (!is_told && ptx_plan_recall(&key, job, &plan)) {
        dress_plan(&plan, job, limits);
        return add_launches(&plan, target, host);
    }
    start_plan(&plan, job, has_tiles, limits, true);
    if (plan.variant.segment_rank && (!plan.is_streamed || job->strategy))
        return ptx_refuse(host, PTXRT_UNSUPPORTED, "only a reduction's rows may span several axes");
    if (!a->columns && !(plan.present & job->per_row & job->outputs))
        return PTXRT_OK;
    if (!a->rows)
        return plan.totals && a->columns ? add_totals(&plan, target, host) : PTXRT_OK;

    PTX_TRY(ptx_plan_tile(&plan, candidate, host));
    ptx_plan_route(&plan);
    if (!is_told)
        ptx_plan_remember(&key, &plan);
    return add_launches(&plan, target, host);
}

ptxrt_status ptx_job_launch(const ptx_job *job, const ptxrt_target *target,
                            const ptxrt_limits *limits, ptxrt_host *host)
{
    if (!job->is_invariant)
        return ptx_plan_launch(job, false, target, limits, host);
    ptx_job unforced = *job;
    unforced.strategy = PTX_STRATEGY_AUTO;
    unforced.tiling = NULL;
    unforced.wish = (ptx_tiling){0};
    return ptx_plan_launch(&unforced, false, target, limits, host);
}
