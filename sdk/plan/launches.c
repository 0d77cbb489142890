/* From a job to its launches. */
#include "tiler.h"

#include <ptxrt/sdk/partials.h>
#include <string.h>

static void write_label(const job_plan *plan, char label[PTXRT_MAX_LABEL_BYTES])
{
    static const char *const phases[] = {NULL, "split:partials", "split:combine", "split:finish"};
    const ptx_job *job = plan->job;
    const job_variant *v = &plan->variant;
    uint32_t outputs = plan->streams & plan->outputs, first_output = 0;
    uint8_t from = v->operands[plan->lead].dtype,
            to = v->operands[outputs ? (uint32_t)__builtin_ctz(outputs) : plan->lead].dtype;
    const char *holder = v->phase                                       ? phases[v->phase]
                         : !v->folds                                    ? "map"
                         : v->blocks > 1                                ? "cluster"
                         : v->row_threads * v->thread_stride > PTX_WARP ? "block"
                                                                        : "warp";

    int length = snprintf(
        label, PTXRT_MAX_LABEL_BYTES, "%s %s%s%s %s %d,%d,%d %s%s%s threads=%d rounds=%d%s%s%s",
        job->name, ptxrt_dtype_name(from), from == to ? "" : ">",
        from == to ? "" : ptxrt_dtype_name(to), v->is_totals ? "totals" : holder, v->row_threads,
        v->slots, v->blocks, v->width > 1 ? "vectors" : "scalars", plan->stages ? " staged" : "",
        v->thread_stride > 1 ? " across" : "", v->threads, v->rounds, v->loops ? " loop" : "",
        v->loads_first ? " small" : "", job->options_label ? job->options_label : "");
    while (!(job->specs[first_output].flags & PTXRT_OPERAND_OUT))
        first_output++;
    for (uint32_t i = 0; i < job->operand_count && length < PTXRT_MAX_LABEL_BYTES; i++)
        if (plan->used >> i & 1 && job->specs[i].flags & PTXRT_OPERAND_OPTIONAL &&
            i != first_output)
            length +=
                snprintf(label + length, PTXRT_MAX_LABEL_BYTES - length, " %s", job->specs[i].name);
}

/* Gives the host a launch, whether just planned or recalled. */
static ptxrt_status submit(job_plan *plan)
{
    const job_variant *v = &plan->variant;
    ptx_scratch *shared = plan->job->scratch;
    char label[PTXRT_MAX_LABEL_BYTES],
        *own = (char *)plan + offsetof(job_plan, arguments) - v->own_bytes;
    ptxrt_launch launch = {
        .key = v,
        .key_bytes = offsetof(job_variant, stages) + plan->stages * sizeof(stage_variant),
        .entry = plan->job->name,
        .arguments = own,
        .argument_bytes = v->own_bytes + job_argument_bytes(v),
        .block = {v->threads},
        .cluster = {v->blocks > 1 ? v->blocks : 0},
        .shared_bytes = plan->shared_bytes,
        .scratch_slots = {v->own_bytes + offsetof(job_arguments, scratch)},
        .scratch_slot_count = plan->scratch_bytes > 0,
    };

    if (v->own_bytes) {
        plan->own_arguments[PTX_JOB_ARGUMENT_BYTES / sizeof(uint64_t) - 1] = 0;
        memcpy(own, plan->job->arguments, plan->job->argument_bytes);
    }
    plan->arguments.scratch = shared ? shared->start : 0;
    FOR_EACH_BIT (i, shared ? shared->operands : 0)
        launch.scratch_slots[launch.scratch_slot_count++] =
            v->own_bytes + offsetof(job_arguments, addresses) + i * sizeof(uint64_t);
    if (shared)
        shared->end = ptx_most(shared->end, shared->start + plan->scratch_bytes);
    if (plan->scratch_bytes)
        plan->host->set_scratch_bytes(plan->host, shared ? shared->end : plan->scratch_bytes);
    if (plan->host->wants_details) {
        write_label(plan, label);
        launch.label = label;
    }
    return ptx_add_launch(plan->host, plan->target, &launch, plan->blocks);
}

static ptxrt_status add_launch(job_plan *plan, job_phase phase)
{
    job_variant *v = &plan->variant;
    job_arguments *a = &plan->arguments;
    uint64_t groups =
        plan->totals && phase != PHASE_PARTIALS && !v->is_merge ? a->group_step : a->groups;

    memcpy((char *)a + job_partials_offset(v), plan->in, v->known_folds * sizeof *plan->in);
    v->phase = (uint8_t)phase;
    v->has_parts = a->parts > 1;
    if (v->has_parts)
        a->fastest = ptx_divisor_of(v->thread_stride > 1 ? groups : a->parts);
    if (__builtin_mul_overflow(groups, a->parts * v->blocks, &plan->blocks))
        plan->blocks = UINT64_MAX;
    ptx_plan_remember(plan);
    return submit(plan);
}

/* Turns the plan into a launch that reads no element, and merges the last known fold's partials. */
static ptxrt_status add_merge(job_plan *plan, job_phase phase)
{
    job_variant *v = &plan->variant;
    job_arguments *a = &plan->arguments;
    job_partials partials = plan->in[v->known_folds - 1];

    if (plan->shares > 1) {
        PTX_TRY(ptx_plan_measure(plan, false));
        v->known_folds = 1;
    }
    memset(&v->threads, 0, offsetof(job_variant, operands) - offsetof(job_variant, threads));
    v->threads = plan->job->forced.threads ? plan->job->forced.threads : USUAL_THREADS;
    v->row_threads = (uint16_t)ptx_least(v->threads, power_above(partials.count / 2));
    v->thread_stride = v->blocks = v->width = v->slots = v->rounds = 1;
    v->registers = (uint8_t)plan->merge_registers;
    v->is_merge = true;
    FOR_EACH_BIT (i, plan->used)
        if (plan->streams >> i & 1 || v->operands[i].route == ROUTE_INTERLEAVED)
            v->operands[i] = (operand_variant){.dtype = v->operands[i].dtype, ROUTE_STRIDED};
    plan->shared_bytes = plan->stages = 0;
    a->parts = 1;
    a->period = a->rows;
    a->tile_rows = job_tile_rows(v);
    a->groups = ptx_divide_up(a->rows, a->tile_rows);
    return add_launch(plan, phase);
}

static ptxrt_status add_split(job_plan *plan)
{
    job_variant *v = &plan->variant;
    job_arguments *a = &plan->arguments;
    uint64_t partials =
        a->parts * (v->emulated_blocks ? ptx_shift_up(v->row_threads, PTX_WARP) : 1);

    for (int fold = 0; fold < v->folds; fold++) {
        a->out = (job_partials){plan->scratch_bytes, partials};
        plan->in[fold] = (job_partials){plan->scratch_bytes, partials * plan->shares};
        plan->scratch_bytes += a->rows * partials * PTX_STATE_BYTES;
        PTX_TRY(add_launch(plan, PHASE_PARTIALS));
        v->known_folds++;
        /* Each part's block merges all its row's partials, so they must be few beside its tile. */
        if (plan->is_streamed || a->parts <= v->row_threads)
            continue;
        a->out = (job_partials){plan->scratch_bytes, 1};
        plan->scratch_bytes += a->rows * PTX_STATE_BYTES;
        job_plan merge = *plan;
        PTX_TRY(add_merge(&merge, PHASE_COMBINE));
        plan->in[fold] = a->out;
    }
    return (plan->is_streamed ? add_merge : add_launch)(plan, PHASE_FINISH);
}

static ptxrt_status add_launches(job_plan *plan, uint32_t candidate)
{
    PTX_TRY(ptx_plan_tile(plan, candidate));
    ptx_plan_route(plan);
    if (plan->totals)
        ptx_plan_share_tiles(plan);
    uint64_t shared_bytes = ptx_plan_shared_bytes(plan);
    if (shared_bytes > plan->limits->shared_bytes_per_block ||
        shared_bytes - plan->shared_bytes > STATIC_SHARED_BYTES)
        return ptx_refuse(plan->host, PTXRT_UNSUPPORTED,
                          "this tiling needs %llu bytes of shared memory, more than a block has",
                          (unsigned long long)shared_bytes);
    plan->scratch_bytes = plan->totals_bytes;
    if (plan->variant.folds && (plan->arguments.parts > 1 || plan->shares > 1 ||
                                plan->job->strategy == PTX_STRATEGY_SPLIT))
        return add_split(plan);
    return add_launch(plan, PHASE_WHOLE);
}

static ptxrt_status launch(const ptx_job *job, const ptxrt_target *target,
                           const ptxrt_limits *limits, ptxrt_host *host)
{
    job_plan plan, *kept;
    const job_arguments *a = &plan.arguments;
    uint32_t candidate = job->is_untuned ? 0 : ptx_plan_candidate(job, host);

    plan.job = job;
    plan.target = target;
    plan.limits = limits;
    plan.host = host;
    for (int left = ptx_plan_recall(&plan, candidate, &kept); left > 0; kept++) {
        PTX_TRY(submit(kept));
        if (!--left) /* The launches for totals may take the memo's place. */
            return kept->totals ? (plan = *kept, ptx_plan_add_totals(&plan)) : PTXRT_OK;
    }
    PTX_TRY(ptx_plan_measure(&plan, true));
    if (plan.variant.segment_rank &&
        ((plan.variant.folds && !plan.is_streamed) || plan.totals || job->strategy))
        return ptx_refuse(host, PTXRT_UNSUPPORTED, "only a reduction's rows may span several axes");
    if (!a->columns && !(plan.outputs & ~plan.streams & ~plan.totals))
        return PTXRT_OK;
    if (a->rows)
        PTX_TRY(add_launches(&plan, candidate));
    return ptx_plan_add_totals(&plan);
}

ptxrt_status ptx_job_launch(const ptx_job *job, const ptxrt_target *target,
                            const ptxrt_limits *limits, ptxrt_host *host)
{
    if (!job->formula || !job->specs || job->operand_count > PTX_JOB_OPERANDS)
        return ptx_refuse(host, PTXRT_INVALID,
                          "a job needs a formula, and the specs of up to %d operands",
                          PTX_JOB_OPERANDS);
    if (job->scratch && job->scratch->operands &&
        __builtin_popcount(job->scratch->operands) >= PTXRT_MAX_SCRATCH_SLOTS)
        return ptx_refuse(host, PTXRT_INVALID, "a job has too many operands in the scratch");
    if (job->argument_bytes > PTX_JOB_ARGUMENT_BYTES)
        return ptx_refuse(host, PTXRT_UNSUPPORTED, "a job's own arguments pass %d bytes",
                          PTX_JOB_ARGUMENT_BYTES);
    if (!job->is_invariant)
        return launch(job, target, limits, host);
    ptx_job unforced = *job;
    unforced.strategy = PTX_STRATEGY_AUTO;
    unforced.tiling = NULL;
    unforced.forced = (ptx_tiling){0};
    return launch(&unforced, target, limits, host);
}
