/* From a variant's key to a loaded module: emit its PTX, then find or compile the cubin. */
#include "module_cache.h"

#include "registry/host.h"

enum { JIT_LOG_BYTES = 4096 };

typedef struct build {
    variant *wanted;
    const module_loader *loader;
    const char *label;
    char *ptx;
    cache_entry entry; /* its key and label; the image too, once there is one */
} build;

static ptxrt_status load_image(build *job, CUresult *result)
{
    const driver *api = job->loader->api;
    CUmodule module;

    *result = api->cuModuleLoadData(&module, job->entry.image);
    TRY(driver_check(api, *result, "cuModuleLoadData"));
    ptxrt_status status = disk_cache_publish(job->loader->disk, &job->entry);
    if (status == PTXRT_OK)
        job->wanted->module = module;
    else
        api->cuModuleUnload(module);
    return status;
}

/* A miss is a success that leaves the module unset. */
static ptxrt_status load_from_disk(build *job, ptxrt_cache_state place)
{
    cache_entry stored;
    CUresult result;

    TRY(disk_cache_read(job->loader->disk, place, &job->entry.key, &stored));
    if (!stored.image)
        return PTXRT_OK;
    job->entry.image = stored.image;
    job->entry.image_bytes = stored.image_bytes;
    ptxrt_status status = load_image(job, &result);
    cache_entry_free(&stored);
    if (result != CUDA_ERROR_INVALID_IMAGE && result != CUDA_ERROR_NO_BINARY_FOR_GPU &&
        result != CUDA_ERROR_INVALID_PTX)
        return status;
    log_line(job->loader->log, PTXRT_LOG_DEBUG, "the driver refused the cached %s",
             job->entry.label);
    return PTXRT_OK;
}

static ptxrt_status link_and_load(build *job, CUlinkState link, char *log)
{
    const driver *api = job->loader->api;
    const char *step = "cuLinkAddData_v2";
    void *image = NULL;

    CUresult result = api->cuLinkAddData_v2(link, CU_JIT_INPUT_PTX, job->ptx, strlen(job->ptx) + 1,
                                            job->wanted->source->info.name, 0, NULL, NULL);
    if (result == CUDA_SUCCESS) {
        step = "cuLinkComplete";
        result = api->cuLinkComplete(link, &image, &job->entry.image_bytes);
    }
    ptxrt_status status = driver_check(api, result, step);
    log[JIT_LOG_BYTES - 1] = '\0';
    if (status != PTXRT_OK && *log && !strstr(ptxrt_last_error(), log))
        error_append("; the driver's log: %s", log);
    if (result == CUDA_ERROR_INVALID_PTX ||
        (status == PTXRT_DRIVER_ERROR && *log && result != CUDA_ERROR_UNSUPPORTED_PTX_VERSION)) {
        error_prepend("the PTX of variant '%s' does not compile: ", job->label);
        return plugin_blame_for_error(job->wanted->source);
    }
    if (status != PTXRT_OK)
        return fail_within(status, "cannot compile %s: ", job->entry.label);

    job->entry.image = image;
    TRY(load_image(job, &result));
    disk_cache_store(job->loader->disk, &job->entry);
    return PTXRT_OK;
}

static ptxrt_status compile(build *job)
{
    const driver *api = job->loader->api;
    /* The driver writes to all three for as long as the link state lives. */
    char log[JIT_LOG_BYTES] = "";
    int options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)(uintptr_t)sizeof log};
    CUlinkState link;

    log_line(job->loader->log, PTXRT_LOG_DEBUG, "compiling %s", job->entry.label);
    TRY(DRIVER_CALL(api, cuLinkCreate_v2, COUNT_OF(options), options, values, &link));
    ptxrt_status status = link_and_load(job, link, log);
    return DRIVER_CALL_AFTER(status, api, cuLinkDestroy, link);
}

static ptxrt_status find_or_compile(build *job, bool may_compile)
{
    variant *wanted = job->wanted;

    TRY(load_from_disk(job, PTXRT_CACHE_SHARED));
    if (!wanted->module)
        TRY(load_from_disk(job, PTXRT_CACHE_USER));
    if (wanted->module)
        return PTXRT_OK;
    if (!may_compile)
        return fail(PTXRT_NOT_COMPILED,
                    "variant '%s' is in no cache, and the call forbids compiling; compile it ahead "
                    "with ptxrt_compile() or `ptxrt cache warm`",
                    job->label);
    atomic_store(&wanted->compiling, true);
    ptxrt_status status = compile(job);
    atomic_store(&wanted->compiling, false);
    return status;
}

ptxrt_status module_build(variant *wanted, const module_loader *loader, const char *label,
                          bool may_compile)
{
    build job = {.wanted = wanted, .loader = loader, .label = label};

    TRY(plugin_emit_ptx(wanted->source, wanted->key, wanted->key_bytes, loader->target, &job.ptx));
    job.entry.key = cache_key_of(job.ptx, loader->target->device_sm, loader->api->build);
    snprintf(job.entry.label, sizeof job.entry.label, "%.100s: %s", wanted->source->info.name,
             label);
    ptxrt_status status = find_or_compile(&job, may_compile);
    free(job.ptx);
    return status;
}
