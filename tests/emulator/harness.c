#include "harness.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

driver_table driver;
const emulator_api *emulator;
static void *library;

static void *find_symbol(const char *name)
{
    void *found = dlsym(library, name);

    ck_assert_msg(found, "the emulator lacks %s", name);
    return found;
}

void load_emulator(void)
{
    library = dlopen(EMULATOR_PATH, RTLD_NOW);
    ck_assert_msg(library, "%s", dlerror());
#define FIND(name, parameters) *(void **)&driver.name = find_symbol(#name);
    CUDA_FUNCTIONS(FIND)
    CUDA_APPLICATION_FUNCTIONS(FIND)
    emulator = find_symbol(EMULATOR_API_SYMBOL);
}

void unload_emulator(void)
{
    ck_assert_int_eq(dlclose(library), 0);
}

void assert_fault_says(const char *words)
{
    ck_assert_msg(strstr(emulator->last_fault(), words), "no \"%s\" in: %s", words,
                  emulator->last_fault());
}

CUdevice use_pose(emulator_pose pose)
{
    CUdevice device;
    CUcontext context;

    load_emulator();
    ASSERT_OK(driver.cuInit(0));
    ASSERT_OK(emulator->pose(&pose, &device));
    ASSERT_OK(driver.cuDevicePrimaryCtxRetain(&context, device));
    ASSERT_OK(driver.cuCtxSetCurrent(context));
    return device;
}

CUdevice use_sm(unsigned sm)
{
    return use_pose((emulator_pose){.sm = sm});
}

void use_sm_90(void)
{
    use_sm(90);
}

TCase *add_emulated_case(Suite *suite, const char *name)
{
    TCase *added = add_case(suite, name);

    tcase_add_checked_fixture(added, use_sm_90, NULL);
    return added;
}

const char *kernel_text(unsigned sm, const char *body)
{
    static char text[8192];

    snprintf(text, sizeof text,
             ".version 9.2\n.target sm_%u\n.address_size 64\n"
             ".visible .entry k(.param .u64 x, .param .u64 y) {\n"
             ".reg .pred %%p<8>; .reg .b16 %%h<8>; .reg .b32 %%r<8>, %%t, %%b, %%s, %%st; "
             ".reg .b64 %%d<8>, %%x, %%y; .shared .align 16 .b32 tile[64];\n"
             "ld.param.u64 %%x, [x]; ld.param.u64 %%y, [y];\n"
             "mov.u32 %%t, %%tid.x; mov.u32 %%b, %%ctaid.x; mov.u32 %%s, tile; "
             "mad.lo.u32 %%st, %%t, 4, %%s;\n%s\n}\n",
             sm, body);
    return text;
}

CUresult load_entry(const char *text, const char *name, CUfunction *function)
{
    CUmodule module;
    CUresult result = driver.cuModuleLoadData(&module, text);

    *function = NULL;
    return result ? result : driver.cuModuleGetFunction(function, module, name);
}

CUfunction load_kernel(const char *body)
{
    CUfunction function;

    ASSERT_OK(load_entry(kernel_text(90, body), "k", &function));
    return function;
}

CUresult launch_with(CUfunction function, geometry shape, const void *arguments, size_t bytes)
{
    CUlaunchAttribute attributes[2];
    CUlaunchConfig config = {shape.blocks ? shape.blocks : 1,
                             1,
                             1,
                             shape.threads ? shape.threads : 1,
                             1,
                             1,
                             shape.shared_bytes,
                             shape.stream,
                             attributes,
                             0};
    void *extra[] = {(void *)CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, (void *)arguments,
                     (void *)CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, &bytes, NULL};

    if (shape.cluster)
        attributes[config.numAttrs++] = (CUlaunchAttribute){CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                                            {.clusterDim = {shape.cluster, 1, 1}}};
    if (shape.dependent)
        attributes[config.numAttrs++] =
            (CUlaunchAttribute){CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                {.programmaticStreamSerializationAllowed = 1}};
    return driver.cuLaunchKernelEx(&config, function, NULL, extra);
}

CUresult launch_on(CUfunction function, geometry shape, const void *x, void *y)
{
    const void *arguments[] = {x, y};

    return launch_with(function, shape, arguments, sizeof arguments);
}

emulator_region input_region(const char *name, const void *start, size_t bytes)
{
    return (emulator_region){name, (uintptr_t)start, bytes, .readable = true};
}

emulator_region output_region(const char *name, void *start, size_t bytes)
{
    return (emulator_region){name, (uintptr_t)start, bytes, .readable = true, .writable = true};
}

CUresult run_on(CUfunction function, geometry shape, const void *x, size_t x_bytes, void *y,
                size_t y_bytes)
{
    emulator_region regions[] = {input_region("x", x, x_bytes), output_region("y", y, y_bytes)};
    emulator_call call = {regions, .region_count = 2};
    CUresult result = emulator->begin_call(&call);

    if (!result)
        result = launch_on(function, shape, x, y);
    emulator->end_call();
    return result;
}

void check_examples(unsigned sm, const example *examples, int count)
{
    use_sm(sm);
    for (const example *e = examples; e < examples + count; e++) {
        const char *store = strstr(e->code, "%d0")   ? "b64 [%y], %d0"
                            : strstr(e->code, "%r0") ? "b32 [%y], %r0"
                                                     : "b16 [%y], %h0";
        char body[512];
        _Alignas(32) uint64_t y[4] = {0};
        CUfunction function;

        snprintf(body, sizeof body, "%s\nst.global.b64 [%%y], 0; st.global.%s;", e->code, store);
        ASSERT_OK(load_entry(kernel_text(sm, body), "k", &function));
        ASSERT_OK(run_on(function, (geometry){0}, NULL, 0, y, sizeof y));
        ck_assert_msg(*y == e->expected, "%s gave 0x%" PRIx64 ", not 0x%" PRIx64, e->code, *y,
                      e->expected);
    }
}

char *read_source_file(const char *name)
{
    char path[4096];
    char *text = NULL;
    size_t size = 0;

    snprintf(path, sizeof path, "%s/tests/emulator/%s", SOURCE_DIR, name);
    FILE *file = fopen(path, "r");
    ck_assert_ptr_nonnull(file);
    ck_assert_int_gt(getdelim(&text, &size, '\0', file), 0);
    fclose(file);
    return text;
}
