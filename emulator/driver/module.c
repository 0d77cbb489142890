/* Linking and loading. The "cubin" is a line that names the SM, then the PTX and its final NUL. */
#include "driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IMAGE_HEADER "\177ptxrt emulator image 1 for sm_"

typedef struct link_state {
    char *log;
    size_t log_bytes;
    char *image;
} link_state;

typedef struct module {
    program program;
    unsigned holders;
    size_t function_count;
    function *functions;
} module;

static void free_link(void *state)
{
    free(((link_state *)state)->image);
    free(state);
}

static CUresult parse_unlocked(const session *now, program *parsed, const char *text, size_t length)
{
    ptx_reader reader = {now->context->pose.sm, newest_ptx_version(now->context)};

    unlock_driver();
    CUresult result = parse_program(parsed, text, length, reader, now->thread->fault);
    lock_driver();
    return result;
}

CUresult cuLinkCreate_v2(unsigned count, int *options, void **values, CUlinkState *state)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(state && (!count || (options && values)));

    link_state *link = calloc(1, sizeof *link);
    if (!link)
        return out_of_memory();
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER)
            link->log = values[i];
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
            link->log_bytes = (unsigned)(uintptr_t)values[i];
    }
    if (link->log && link->log_bytes)
        *link->log = '\0';
    return add_object((object){0, LINK, now.context, link, free_link}, state);
}

CUresult cuLinkAddData_v2(CUlinkState state, int type, void *data, size_t size, const char *name,
                          unsigned count, int *options, void **values)
{
    link_state *link;
    program parsed;

    (void)name, (void)count, (void)options, (void)values;
    ENTER(NEEDS_CONTEXT);
    REQUIRE(data && size && type == CU_JIT_INPUT_PTX);

    CUresult result = parse_unlocked(&now, &parsed, data, size);
    free_program(&parsed);
    RETURN_IF_FAILED(find_object(state, LINK, now.context, &link));
    if (result && link->log)
        snprintf(link->log, link->log_bytes, "%s", now.thread->fault);
    if (result)
        return result;
    if (link->image)
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "the emulator links one input at a time");
    if (asprintf(&link->image, IMAGE_HEADER "%u\n%.*s", now.context->pose.sm, (int)size,
                 (const char *)data) < 0) {
        link->image = NULL;
        return out_of_memory();
    }
    return CUDA_SUCCESS;
}

CUresult cuLinkComplete(CUlinkState state, void **cubin, size_t *size)
{
    link_state *link;

    ENTER(NEEDS_CONTEXT);
    RETURN_IF_FAILED(find_object(state, LINK, now.context, &link));
    REQUIRE(cubin && link->image);
    *cubin = link->image;
    if (size)
        *size = strlen(link->image) + 1;
    return CUDA_SUCCESS;
}

CUresult cuLinkDestroy(CUlinkState state)
{
    ENTER(NEEDS_INIT);
    return destroy_object(state, LINK, NULL);
}

void hold_module(module *held)
{
    held->holders++;
}

void drop_module(void *held)
{
    module *dropped = held;

    if (--dropped->holders)
        return;
    free_program(&dropped->program);
    free(dropped->functions);
    free(dropped);
}

/* Like the real driver, this takes plain PTX too. */
static CUresult find_text(const context *device, const char *image, const char **text)
{
    char *end;

    *text = image;
    if (*image && *image != *IMAGE_HEADER)
        return CUDA_SUCCESS;
    if (strncmp(image, IMAGE_HEADER, strlen(IMAGE_HEADER)) != 0)
        return refuse(CUDA_ERROR_INVALID_IMAGE, "this image is neither PTX nor the emulator's");
    if (strtoul(image + strlen(IMAGE_HEADER), &end, 10) != device->pose.sm || *end != '\n')
        return refuse(CUDA_ERROR_NO_BINARY_FOR_GPU, "this image was not linked for sm_%u",
                      device->pose.sm);
    *text = end + 1;
    return CUDA_SUCCESS;
}

static CUresult list_functions(module *loaded)
{
    const program *parsed = &loaded->program;

    loaded->functions = calloc(parsed->routine_count + 1, sizeof(function));
    if (!loaded->functions)
        return out_of_memory();
    for (uint32_t i = 0; i < parsed->routine_count; i++)
        if (parsed->routines[i]->is_entry && parsed->routines[i]->is_defined)
            loaded->functions[loaded->function_count++] =
                (function){loaded, .kernel = parsed->routines[i]};
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *handle, const void *image)
{
    const char *text;

    ENTER(NEEDS_CONTEXT);
    REQUIRE(handle && image);
    RETURN_IF_FAILED(check_capture_mode(&now, "loading a module"));
    RETURN_IF_FAILED(find_text(now.context, image, &text));

    module *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return out_of_memory();
    hold_module(loaded);

    CUresult result = parse_unlocked(&now, &loaded->program, text, strlen(text));
    if (!result)
        result = list_functions(loaded);
    if (!result)
        return add_object((object){0, MODULE, now.context, loaded, drop_module}, handle);
    drop_module(loaded);
    return result;
}

CUresult cuModuleUnload(CUmodule handle)
{
    module *loaded;

    ENTER(NEEDS_CONTEXT);
    RETURN_IF_FAILED(find_object(handle, MODULE, now.context, &loaded));
    RETURN_IF_FAILED(check_capture_mode(&now, "unloading a module"));
    invalidate_captures(now.context); /* it may wait for the whole context */
    for (size_t i = 0; i < loaded->function_count; i++)
        if (loaded->functions[i].handle)
            destroy_object(loaded->functions[i].handle, FUNCTION, NULL);
    return destroy_object(handle, MODULE, NULL);
}

CUresult cuModuleGetFunction(CUfunction *found, CUmodule handle, const char *name)
{
    module *loaded;

    ENTER(NEEDS_CONTEXT);
    REQUIRE(found && name);
    RETURN_IF_FAILED(find_object(handle, MODULE, now.context, &loaded));
    for (function *f = loaded->functions; f < loaded->functions + loaded->function_count; f++) {
        if (strcmp(f->kernel->name, name) != 0)
            continue;
        if (!f->handle) {
            RETURN_IF_FAILED(link_entry(&loaded->program, f->kernel, now.thread->fault));
            f->most_dynamic_shared_bytes =
                MAX_STATIC_SHARED_BYTES - f->kernel->spaces[SHARED].bytes;
            RETURN_IF_FAILED(add_object((object){0, FUNCTION, now.context, f, NULL}, &f->handle));
        }
        *found = f->handle;
        return CUDA_SUCCESS;
    }
    return refuse(CUDA_ERROR_NOT_FOUND, "the module has no entry '%.200s'", name);
}

CUresult cuFuncGetAttribute(int *value, int attribute, CUfunction handle)
{
    function *f;

    ENTER(NEEDS_CONTEXT);
    RETURN_IF_FAILED(find_object(handle, FUNCTION, now.context, &f));
    REQUIRE(value && (attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ||
                      attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
    *value =
        (int)(attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? f->kernel->spaces[SHARED].bytes
                                                               : f->most_dynamic_shared_bytes);
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction handle, int attribute, int value)
{
    function *f;

    ENTER(NEEDS_CONTEXT);
    RETURN_IF_FAILED(find_object(handle, FUNCTION, now.context, &f));
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value >= 0);
    if (value + f->kernel->spaces[SHARED].bytes > most_shared_bytes(now.context))
        return refuse(CUDA_ERROR_INVALID_VALUE,
                      "%d dynamic and %u static bytes of shared memory are over the device's %u",
                      value, f->kernel->spaces[SHARED].bytes, most_shared_bytes(now.context));
    f->most_dynamic_shared_bytes = value;
    return CUDA_SUCCESS;
}
