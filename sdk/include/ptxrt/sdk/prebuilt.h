/* Makes a whole plugin of one kernel that Triton or nvcc has compiled. docs/prebuilt-kernels.md
 * explains each field. x is the schema's first operand, and its rows run along its last axis. */
#ifndef PTXRT_SDK_PREBUILT_H
#define PTXRT_SDK_PREBUILT_H

#include <ptxrt/plugin.h>

enum { PTX_MAX_MODULES = 32, PTX_MAX_PARAMETERS = 32 };
/* A parameter is the address of an operand of that shape, or a count of x's, or an attribute. */
enum { PTX_PER_ELEMENT = 1, PTX_PER_ROW, PTX_PER_COLUMN };
enum { PTX_ELEMENT_COUNT = 4, PTX_ROW_COUNT, PTX_COLUMN_COUNT, PTX_ATTRIBUTE };

typedef struct ptx_prebuilt {
    const char *name, *version; /* the plugin's */
    ptxrt_kernel_spec kernel;
    struct ptx_module {
        const char *ptx, *entry;
        uint32_t dtype, shared_bytes, threads;      /* 0 threads: its .reqntid or .maxntid */
        uint32_t alignment, multiple, most_columns; /* of addresses, and of a row; 0 for any */
    } modules[PTX_MAX_MODULES];                     /* a call takes the first that suits it */
    uint32_t parameters[PTX_MAX_PARAMETERS][2];     /* a kind, and an index into the schema */
    uint32_t grid[3][2];   /* {PTX_ROW_COUNT, 4} is a block for every four rows */
    int64_t most_elements; /* by default 2^31 - 1, as 32-bit offsets need */
} ptx_prebuilt;

/* Defines the plugin, from the fields of a ptx_prebuilt. */
#define PTX_PREBUILT_PLUGIN(...)                                                                   \
    __attribute__((constructor)) static void ptx_prebuilt_constructor(void)                        \
    {                                                                                              \
        static const ptx_prebuilt whole = {__VA_ARGS__};                                           \
        ptx_prebuilt_load(&whole);                                                                 \
    }                                                                                              \
    const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, ptx_prebuilt_describe,      \
                                                  ptx_prebuilt_validate, ptx_prebuilt_emit,        \
                                                  ptx_prebuilt_launch}

/* The macro's parts. Once the plugin is loaded, any thread may call the last four. */
void ptx_prebuilt_load(const ptx_prebuilt *whole);
const ptxrt_description *ptx_prebuilt_describe(void);
ptxrt_status ptx_prebuilt_validate(const ptxrt_call *, ptxrt_host *);
ptxrt_status ptx_prebuilt_emit(const void *, uint32_t, const ptxrt_target *, ptxrt_host *);
ptxrt_status ptx_prebuilt_launch(const ptxrt_call *, const ptxrt_target *, const ptxrt_limits *,
                                 ptxrt_host *);

#endif
