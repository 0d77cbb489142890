/* Questions about a call that launch nothing. */
#include "call.h"

#include "device/device.h"

typedef struct owned_report {
    ptxrt_report report; /* first, so that freeing can find the rest */
    const ptxrt_launch_report *pointers[PTXRT_MAX_LAUNCHES];
    ptxrt_launch_report launches[PTXRT_MAX_LAUNCHES];
    char *texts[PTXRT_MAX_LAUNCHES];
    call plan;
} owned_report;

ptxrt_status ptxrt_infer(const ptxrt_runtime *runtime, const char *kernel, const ptxrt_arg *args,
                         size_t arg_count, ptxrt_output outputs[PTXRT_MAX_OPERANDS],
                         size_t *output_count)
{
    request asked = {.runtime = runtime, .kernel = kernel, .args = args, .arg_count = arg_count};
    call plan;

    if (!runtime || !outputs || !output_count)
        return fail_null("runtime, outputs and output_count");
    *output_count = 0;
    TRY(call_plan(&plan, &asked));
    FOR_EACH_BIT (i, plan.present & plan.kernel->outputs) {
        const ptxrt_operand *operand = &plan.operands[i];
        ptxrt_output *output = &outputs[(*output_count)++];
        *output = (ptxrt_output){.name = plan.kernel->info.spec->operands[i].name,
                                 .dtype = operand->dtype,
                                 .rank = operand->rank};
        memcpy(output->shape, operand->shape, operand->rank * sizeof *output->shape);
    }
    return PTXRT_OK;
}

ptxrt_status ptxrt_scratch_bytes(ptxrt_device *device, const char *kernel, const ptxrt_arg *args,
                                 size_t arg_count, uint64_t *bytes)
{
    call plan;

    if (!device || !bytes)
        return fail_null("device and bytes");
    request asked = {device->runtime, device, kernel, args, arg_count, false, false};
    *bytes = 0;
    TRY(call_plan(&plan, &asked));
    *bytes = plan.launch_count ? plan.scratch_bytes : 0;
    return PTXRT_OK;
}

static uint64_t least_bytes_of(const call *plan)
{
    uint64_t bytes = 0;

    if (plan->has_least_bytes)
        return plan->least_bytes;
    FOR_EACH_BIT (i, plan->present) {
        uint32_t flags = plan->kernel->info.spec->operands[i].flags;
        bool both_ways = (flags & PTXRT_OPERAND_IN) && (flags & PTXRT_OPERAND_OUT);
        bytes += tensor_distinct_bytes(&plan->operands[i]) << both_ways;
    }
    return bytes;
}

static ptxrt_status find_in_caches(ptxrt_device *device, const plugin *source,
                                   ptxrt_launch_report *about)
{
    const context_life *life = context_if_alive(device);

    if (life && module_cache_find(&life->modules, source, about->launch)) {
        about->cache = PTXRT_CACHE_MEMORY;
        return PTXRT_OK;
    }
    cache_key key = cache_key_of(about->ptx, device->target.device_sm, device->api->build);
    for (int place = PTXRT_CACHE_SHARED; place <= PTXRT_CACHE_USER && !about->cache; place++) {
        cache_entry entry;
        TRY(disk_cache_read(&device->runtime->cache, place, &key, &entry));
        if (entry.image)
            about->cache = place;
        cache_entry_free(&entry);
    }
    return PTXRT_OK;
}

static ptxrt_status describe_launch(owned_report *owned, ptxrt_device *device, uint32_t index)
{
    const plugin *source = owned->plan.kernel->source;
    const ptxrt_launch *launch = &owned->plan.launches[index].launch;

    TRY(plugin_emit_ptx(source, launch->key, launch->key_bytes, &device->target,
                        &owned->texts[index]));
    owned->launches[index] = (ptxrt_launch_report){launch, owned->texts[index], PTXRT_CACHE_MISS};
    owned->pointers[index] = &owned->launches[index];
    return device->api ? find_in_caches(device, source, &owned->launches[index]) : PTXRT_OK;
}

static ptxrt_status fill_report(owned_report *owned, ptxrt_device *device, const request *asked)
{
    const call *plan = &owned->plan;

    TRY(call_plan(&owned->plan, asked));
    for (uint32_t i = 0; i < plan->launch_count; i++) {
        ptxrt_status status = describe_launch(owned, device, i);
        if (status != PTXRT_OK)
            return fail_within(status, "%s: ", asked->kernel);
    }
    owned->report = (ptxrt_report){
        .provider = &plan->kernel->info,
        .scratch_bytes = plan->launch_count ? plan->scratch_bytes : 0,
        .least_bytes = least_bytes_of(plan),
        .launch_count = plan->launch_count,
        .launches = owned->pointers,
    };
    return PTXRT_OK;
}

ptxrt_status ptxrt_explain(ptxrt_device *device, const char *kernel, const ptxrt_arg *args,
                           size_t arg_count, ptxrt_report **report)
{
    if (!device || !report)
        return fail_null("device and report");
    *report = NULL;
    owned_report *owned = calloc(1, sizeof *owned);
    if (!owned)
        return fail_no_memory();

    request asked = {device->runtime, device, kernel, args, arg_count, false, true};
    ptxrt_status status = fill_report(owned, device, &asked);
    if (status == PTXRT_OK)
        *report = &owned->report;
    else
        ptxrt_report_free(&owned->report);
    return status;
}

void ptxrt_report_free(ptxrt_report *report)
{
    owned_report *owned = (owned_report *)report;

    for (size_t i = 0; owned && i < PTXRT_MAX_LAUNCHES; i++)
        free(owned->texts[i]);
    free(owned);
}
