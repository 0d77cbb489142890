/* Turns a job's layout and tiling into launches. */
#include "plan.h"

#include <ptxrt/sdk/launch.h>
#include <ptxrt/sdk/partials.h>
#include <ptxrt/sdk/shape.h>
#include <string.h>

static const char *strategy_name(const row_variant *variant)
{
    static const char *const phases[] = {[ROW_PARTIALS] = "split:partials",
                                         [ROW_COMBINE] = "split:combine",
                                         [ROW_FINISH] = "split:finish"};

    if (variant->phase != ROW_WHOLE)
        return phases[variant->phase];
    if (variant->blocks > 1)
        return "cluster";
    return variant->members * variant->spread > PTX_WARP ? "block" : "warp";
}

static void write_label(const row_plan *plan, char label[PTXRT_MAX_LABEL_BYTES])
{
    static const char *const ends[] = {"", " ragged", " skewed"};
    const row_variant *variant = &plan->variant;
    uint8_t from = variant->dtypes[PTX_ROW_INPUT], to = variant->dtypes[row_anchor(variant)];
    const char *loads = variant->along * variant->across > 1 ? "vectors"
                        : variant->rounds                    ? "staged"
                                                             : "scalars";

    snprintf(label, PTXRT_MAX_LABEL_BYTES, "%s %s%s%s %s %d,%d,%d %s%s%s%s%s", plan->job->name,
             ptxrt_dtype_name(from), from == to ? "" : ">", from == to ? "" : ptxrt_dtype_name(to),
             strategy_name(variant), variant->members, variant->slots, variant->blocks, loads,
             variant->across * variant->spread > 1 ? " across" : "", ends[variant->ends],
             variant->is_cramped ? " packed" : "",
             plan->job->options_label ? plan->job->options_label : "");
}

static ptxrt_status add_phase(row_plan *plan, row_phase phase, uint64_t parts,
                              const ptxrt_target *target, ptxrt_host *host)
{
    row_variant *variant = &plan->variant;
    uint64_t rows_per_block = ptx_shift_up(variant->threads, variant->members) * variant->across;
    uint64_t groups = variant->rounds
                          ? ptx_divide_up(plan->arguments.rows, rows_per_block * variant->rounds)
                          : ptx_shift_up(plan->arguments.rows, rows_per_block);
    char label[PTXRT_MAX_LABEL_BYTES];
    ptxrt_launch launch = {
        .key = variant,
        .key_bytes = sizeof *variant,
        .entry = plan->job->name,
        .arguments = &plan->arguments,
        .argument_bytes = row_argument_bytes(variant),
        .block = {variant->threads},
        .cluster = {variant->blocks > 1 ? variant->blocks : 0},
        .scratch_slots = {offsetof(row_arguments, partials_in),
                          offsetof(row_arguments, partials_out)},
    };

    variant->phase = (uint8_t)phase;
    if (phase != ROW_WHOLE) {
        plan->arguments.parts = ptx_divisor_of(parts);
        launch.scratch_slot_count = 2;
    }
    if (host->wants_details) {
        write_label(plan, label);
        launch.label = label;
    }
    return ptx_add_launch(host, target, &launch, groups * parts * variant->blocks);
}

static ptxrt_status add_split_phases(row_plan *plan, const ptxrt_target *target, ptxrt_host *host)
{
    row_arguments *arguments = &plan->arguments;
    const row_variant *variant = &plan->variant;
    uint64_t partial_bytes = arguments->rows * plan->parts * PTX_STATE_BYTES;
    /* Every part's block merges all of its row's partials, so they must be few beside its tile. */
    bool combines = plan->parts * variant->across > variant->members;

    host->set_scratch_bytes(host,
                            partial_bytes + (combines ? arguments->rows * PTX_STATE_BYTES : 0));
    ptxrt_status status = add_phase(plan, ROW_PARTIALS, plan->parts, target, host);
    arguments->partials_per_row = (uint32_t)plan->parts;
    if (status == PTXRT_OK && combines) {
        arguments->partials_out = partial_bytes;
        status = add_phase(plan, ROW_COMBINE, 1, target, host);
        arguments->partials_in = partial_bytes;
        arguments->partials_per_row = 1;
    }
    if (status != PTXRT_OK)
        return status;
    bool writes_rows = variant->access[PTX_ROW_OUTPUT] != ROW_ABSENT;
    return add_phase(plan, ROW_FINISH, writes_rows ? plan->parts : 1, target, host);
}

ptxrt_status ptx_rows_launch(const ptx_row_job *job, const ptxrt_target *target,
                             const ptxrt_limits *limits, ptxrt_host *host)
{
    row_plan plan;

    if (job->argument_bytes > PTX_ROW_ARGUMENT_BYTES)
        return ptx_refuse(host, PTXRT_INVALID, "a row kernel's own arguments pass %d bytes",
                          PTX_ROW_ARGUMENT_BYTES);
    /* The dimensions are most of the plan, and few are used. */
    memset(&plan, 0, offsetof(row_plan, arguments.dimensions));
    plan.job = job;
    plan.variant.is_heavy = job->is_heavy;
    memcpy(plan.variant.options, job->options, sizeof job->options);
    plan.variant.has_extras =
        job->limits_rows ||
        memcmp(job->options, (uint8_t[PTX_ROW_OPTION_BYTES]){0}, sizeof job->options) != 0;
    if (job->arguments)
        memcpy(plan.arguments.own, job->arguments, job->argument_bytes);
    if (!ptx_rows_measure(&plan))
        return PTXRT_OK;
    ptx_rows_lay_out(&plan);

    ptxrt_status status = ptx_rows_tile(&plan, limits, host);
    if (status != PTXRT_OK)
        return status;
    return plan.parts ? add_split_phases(&plan, target, host)
                      : add_phase(&plan, ROW_WHOLE, 1, target, host);
}
