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

/* Drivers differ in what they say of a cubin from a newer toolkit than theirs. */
static bool is_refusal(CUresult result, bool is_portable)
{
    if (is_portable)
        return result != CUDA_SUCCESS && result != CUDA_ERROR_OUT_OF_MEMORY;
    return result == CUDA_ERROR_INVALID_IMAGE || result == CUDA_ERROR_NO_BINARY_FOR_GPU ||
           result == CUDA_ERROR_INVALID_PTX;
}

/* A miss is a success that leaves the module unset. */
static ptxrt_status load_from_disk(build *job, ptxrt_cache_state place, bool is_portable)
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
    if (!is_refusal(result, is_portable))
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

size_t module_keys(const driver *api, const ptxrt_target *target, const char *ptx,
                   cache_key keys[2])
{
    if (!api) {
        keys[0] = cache_key_portable(ptx, target->sm);
        return 1;
    }
    keys[0] = cache_key_of(ptx, target->device_sm, api->build);
    keys[1] = cache_key_portable(ptx, target->sm);
    return api->emulator ? 1 : 2;
}

static ptxrt_status fail_not_compiled(const char *label)
{
    return fail(PTXRT_NOT_COMPILED,
                "variant '%s' is in no cache, and the call forbids compiling; compile it ahead "
                "with ptxrt_compile() or `ptxrt cache warm`",
                label);
}

static ptxrt_status find_or_compile(build *job)
{
    variant *wanted = job->wanted;
    cache_key keys[2];
    size_t key_count = module_keys(job->loader->api, job->loader->target, job->ptx, keys);

    for (size_t i = 0; i < key_count; i++) {
        job->entry.key = keys[i];
        for (int place = PTXRT_CACHE_SHARED; place <= PTXRT_CACHE_USER; place++) {
            TRY(load_from_disk(job, place, i > 0));
            if (wanted->module)
                return PTXRT_OK;
        }
    }
    wanted->was_missed = true;
    if (!job->loader->may_compile)
        return fail_not_compiled(job->label);
    job->entry.key = keys[0];
    atomic_store(&wanted->compiling, true);
    ptxrt_status status = compile(job);
    atomic_store(&wanted->compiling, false);
    return status;
}

/* An entry that is there already is replaced, since a driver may have refused it. */
static ptxrt_status assemble(build *job)
{
    disk_cache *disk = job->loader->disk;
    cache_entry *entry = &job->entry;

    entry->key = cache_key_portable(job->ptx, job->loader->target->sm);
    if (!disk->assemble(disk->assemble_user, job->ptx, entry->key.sm, &entry->image,
                        &entry->image_bytes))
        return fail(PTXRT_IO_ERROR, "cannot assemble %s", entry->label);
    disk_cache_store(disk, entry);
    ptxrt_status status = disk_cache_publish(disk, entry);
    cache_entry_free(entry);
    return status;
}

static ptxrt_status emit_and(ptxrt_status (*finish)(build *job), build job)
{
    const variant *wanted = job.wanted;

    TRY(plugin_emit_ptx(wanted->source, wanted->key, wanted->key_bytes, job.loader->target,
                        &job.ptx));
    snprintf(job.entry.label, sizeof job.entry.label, "%.100s: %s", wanted->source->info.name,
             job.label);
    ptxrt_status status = finish(&job);
    free(job.ptx);
    return status;
}

ptxrt_status module_build(variant *wanted, const module_loader *loader, const char *label)
{
    if (wanted->was_missed && loader->looks_once)
        return fail_not_compiled(label);
    return emit_and(find_or_compile, (build){.wanted = wanted, .loader = loader, .label = label});
}

ptxrt_status module_assemble(variant *wanted, const module_loader *loader, const char *label)
{
    return emit_and(assemble, (build){.wanted = wanted, .loader = loader, .label = label});
}
