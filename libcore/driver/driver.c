#include "driver.h"

#include "files.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define CUDA_LIBRARY "libcuda.so.1" /* never libcuda.so, which may be the toolkit's stub */
#define POISONED                                                                                   \
    "; the context is unusable until it is reset, and an earlier kernel may be to blame"

enum { LEAST_DRIVER = 12000 };

/* Both drivers keep state for the whole process, so neither is ever unmapped. */
enum { OPEN_FLAGS = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE };

static const struct {
    const char *name;
    size_t offset;
} entry_points[] = {
#define LOCATE_ENTRY_POINT(name, parameters) {#name, offsetof(driver, name)},
    CUDA_FUNCTIONS(LOCATE_ENTRY_POINT)
#undef LOCATE_ENTRY_POINT
};

static const struct {
    CUresult result;
    const char *advice;
} advice[] = {
    {CUDA_ERROR_NOT_INITIALIZED, "; CUDA does not work in the child of a process that used it "
                                 "before fork()"},
    {CUDA_ERROR_JIT_COMPILER_NOT_FOUND, "; install the driver's PTX compiler, "
                                        "libnvidia-ptxjitcompiler.so.1, or fill a shared cache"},
    {CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "; the PTX is too new for this driver: upgrade it, or "
                                         "lower max_target in the configuration"},
    {CUDA_ERROR_JIT_COMPILATION_DISABLED, "; unset CUDA_DISABLE_PTX_JIT, or fill a shared cache"},
    {CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, "; the driver's library and its kernel module differ in "
                                        "version, as they do after an upgrade until a reboot"},
    {CUDA_ERROR_ILLEGAL_ADDRESS, POISONED},
    {CUDA_ERROR_ILLEGAL_INSTRUCTION, POISONED},
    {CUDA_ERROR_MISALIGNED_ADDRESS, POISONED},
    {CUDA_ERROR_LAUNCH_FAILED, POISONED},
};

/* Like the driver's own state, these belong to the process rather than to a runtime. */
static atomic_bool watching_forks;
atomic_bool driver_forked;

static void note_fork(void)
{
    atomic_store(&driver_forked, true);
}

ptxrt_status driver_fail_forked(void)
{
    return fail(PTXRT_DRIVER_ERROR,
                "CUDA does not work in the child of a process that used it before fork(); open "
                "devices only after forking, or start the child with exec");
}

static ptxrt_status watch_forks(void)
{
    /* Two threads may both get here, and a second handler does no harm. */
    if (!atomic_load(&watching_forks) && pthread_atfork(NULL, NULL, note_fork) != 0)
        return fail_no_memory();
    atomic_store(&watching_forks, true);
    return PTXRT_OK;
}

void driver_explain(const driver *api, CUresult result, const char *function)
{
    const char *fault = api->emulator ? api->emulator->last_fault() : NULL;
    const char *name = NULL, *text = NULL;

    if (fault && *fault) {
        error_set("emulator: %s", fault);
        return;
    }
    if (api->cuGetErrorName && api->cuGetErrorString) {
        api->cuGetErrorName(result, &name);
        api->cuGetErrorString(result, &text);
    }
    error_set("%s failed with %s (%d): %s", function, name ? name : "an unknown error", result,
              text ? text : "the driver has no words for it");
    for (size_t i = 0; i < COUNT_OF(advice); i++) {
        if (advice[i].result == result)
            error_append("%s", advice[i].advice);
    }
}

/* Gives the name of an entry point that is missing, or NULL. */
static const char *resolve(driver *api)
{
    const char *missing = NULL;

    for (size_t i = COUNT_OF(entry_points); i-- > 0;) {
        void *address = dlsym(api->library, entry_points[i].name);
        memcpy((char *)api + entry_points[i].offset, &address, sizeof address);
        if (!address)
            missing = entry_points[i].name;
    }
    return missing;
}

/* The version is the same across point releases, but the real file's name and size are not. */
static void name_build(driver *api)
{
    char real[PATH_MAX];
    struct stat facts;

    if (!object_path((void *)api->cuInit, real) || stat(real, &facts) != 0)
        api->build[0] = '\0'; /* replaced since it was loaded: no cubin on disk can be trusted */
    else
        snprintf(api->build, sizeof api->build, "%s %d %.255s %lld",
                 api->emulator ? "emulator" : "cuda", api->version, base_name(real),
                 (long long)facts.st_size);
}

static ptxrt_status start(driver *api, const char *path)
{
    const char *missing = resolve(api);

    if (!api->cuInit || !api->cuDriverGetVersion)
        return fail(PTXRT_DRIVER_ERROR, "%s is not a CUDA driver: it lacks %s", path, missing);
    CUresult result = api->cuInit(0);
    if (result == CUDA_ERROR_STUB_LIBRARY)
        return fail(PTXRT_NO_DRIVER,
                    "no NVIDIA driver: the %s that was found is the CUDA toolkit's stub; install "
                    "the driver, and keep the toolkit's stubs directory off the library path",
                    path);
    api->sees_no_gpu = result == CUDA_ERROR_NO_DEVICE;
    if (!api->sees_no_gpu)
        TRY(driver_check(api, result, "cuInit"));
    if (!api->emulator)
        TRY(watch_forks());

    TRY(DRIVER_CALL(api, cuDriverGetVersion, &api->version));
    if (api->version < LEAST_DRIVER)
        return fail(
            PTXRT_DRIVER_ERROR,
            "the NVIDIA driver is for CUDA %d.%d, and ptxrt needs 12.0 or later; upgrade it",
            api->version / 1000, api->version % 1000 / 10);
    if (missing)
        return fail(PTXRT_DRIVER_ERROR, "%s lacks %s; install it again", path, missing);
    name_build(api);
    return PTXRT_OK;
}

static ptxrt_status start_or_unload(driver *api, const char *path)
{
    ptxrt_status status = start(api, path);

    if (status != PTXRT_OK)
        driver_unload(api);
    return status;
}

ptxrt_status driver_load_cuda(driver *cuda)
{
    if (cuda->library)
        return PTXRT_OK;
    cuda->library = dlopen(CUDA_LIBRARY, OPEN_FLAGS);
    if (cuda->library)
        return start_or_unload(cuda, CUDA_LIBRARY);

    /* A file that is there but will not load is a broken driver, which "auto" must not hide. */
    const char *why = dlerror();
    if (strstr(why, CUDA_LIBRARY ": ") == why && strstr(why, strerror(ENOENT)))
        return fail(PTXRT_NO_DRIVER, "no NVIDIA driver is installed: " CUDA_LIBRARY
                                     " was not found; install one, or use the device 'emulator'");
    return fail(PTXRT_DRIVER_ERROR, "cannot load the NVIDIA driver: %s", why);
}

ptxrt_status driver_load_emulator(driver *emulator, const char *directory)
{
    char path[PATH_MAX];

    if (emulator->library)
        return PTXRT_OK;
    snprintf(path, sizeof path, "%s/emulator.so", directory);
    emulator->library = dlopen(path, OPEN_FLAGS);
    if (!emulator->library)
        return fail(PTXRT_NOT_FOUND, "cannot load the emulator: %s; is it installed?", dlerror());
    emulator->emulator = dlsym(emulator->library, EMULATOR_API_SYMBOL);
    if (!emulator->emulator || emulator->emulator->version != EMULATOR_API_VERSION) {
        driver_unload(emulator);
        return fail(PTXRT_DRIVER_ERROR, "%s is not the emulator of ptxrt %s; install that one",
                    path, PACKAGE_VERSION);
    }
    return start_or_unload(emulator, path);
}

void driver_unload(driver *api)
{
    if (api->library)
        dlclose(api->library);
    *api = (driver){0};
}
