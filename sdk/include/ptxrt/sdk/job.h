/* The launch side of the engine. A job is a kernel's operands, the axes that its rows run along,
 * and its formula. The SDK reads the formula, picks the layout and the tiling, and writes the
 * kernel. Operands broadcast against each other as NumPy's do, and their shapes give their roles:
 *
 *   size 1 along the axes            one value a row
 *   an output of size 1 elsewhere    a total over all rows, for each column */
#ifndef PTXRT_SDK_JOB_H
#define PTXRT_SDK_JOB_H

#include <ptxrt/sdk/writer.h>

#define PTX_JOB_OPERANDS PTXRT_MAX_OPERANDS
#define PTX_JOB_FOLDS 24 /* that each wait for the one before */
#define PTX_JOB_OPTION_BYTES 8
#define PTX_JOB_ARGUMENT_BYTES 512 /* a ptx_real for every attribute */

/* Lasts for one call of a formula. */
typedef struct ptx_element ptx_element;

/* See <ptxrt/sdk/formula.h>. `options` is the job's. */
typedef void ptx_formula(ptx_writer *w, ptx_element *e, const uint8_t *options);

/* Who holds a row: at most a warp, a block, a cluster, or blocks that read it twice. */
typedef enum ptx_strategy {
    PTX_STRATEGY_AUTO,
    PTX_STRATEGY_WARP,
    PTX_STRATEGY_BLOCK,
    PTX_STRATEGY_CLUSTER,
    PTX_STRATEGY_SPLIT
} ptx_strategy;

/* 0 leaves a number to the SDK. */
typedef struct ptx_tiling {
    uint32_t threads;     /* of a block */
    uint32_t row_threads; /* of a row, in each block */
    uint32_t loads;       /* of a thread, for each operand */
    uint32_t blocks;      /* of a cluster */
    uint32_t parts;       /* of a reduction's row, which a second launch merges */
} ptx_tiling;

/* How the jobs of one call hand each other results. */
typedef struct ptx_scratch {
    /* Bit i: the address of this job's operand i is an offset in the scratch. At most three. */
    uint32_t operands;
    uint64_t start; /* of what a job may use for itself; a multiple of 16 */
    uint64_t end;   /* of what the jobs so far use; each raises it, and tells the host */
} ptx_scratch;

typedef struct ptx_job {
    const char *name; /* of the entry: a static string */
    ptx_formula *formula;
    /* Which operands are inputs and outputs, and their names. */
    const ptxrt_operand_spec *specs;
    uint32_t operand_count;
    uint32_t axes; /* bit i: rows run along axis i of the operands' common shape */
    /* Each may be NULL or absent, or a view of the call's own. */
    const ptxrt_operand *operands[PTX_JOB_OPERANDS];
    /* A shape that they broadcast to, if those that the formula uses may not span it; or NULL. */
    const int64_t *shape;
    uint32_t rank;
    ptx_scratch *scratch; /* may be NULL */
    /* If the formula's nodes depend on more than its options, as an interpreter's do on its
     * program, a number below 2^48 that stands for that and never for anything else. */
    uint64_t edition;

    /* For ptx_read_pair(): pair i is columns i and i + pairs, or if interleaved 2i and 2i + 1. */
    int64_t pairs;
    bool is_interleaved;
    bool is_f64; /* floats are read as f64, whatever the dtypes */
    /* The order of its additions depends only on the row's length and the target, and not on the
     * next three. */
    bool is_invariant;
    bool is_untuned; /* the host's candidate is meant for another job of the call */

    ptx_strategy strategy;
    const ptxrt_attribute *tiling; /* of PTX_TILING_SPEC; may be NULL */
    ptx_tiling forced;

    /* The struct that its ptx_arg() reads; may be NULL. */
    uint32_t argument_bytes;
    const void *arguments;
    /* The kernel's own part of the variant, and the same in words for the label; may be NULL. */
    uint8_t options[PTX_JOB_OPTION_BYTES];
    const char *options_label;
} ptx_job;

/* The attributes that choose a tiling, for a row kernel, a map and a reduction. */
extern const char *const ptx_strategy_names[];
/* clang-format off */
#define PTX_BATCH_INVARIANT_SPEC \
    {"batch_invariant", "A row's bits depend on neither its batch, its address nor the tuning", \
     .type = PTXRT_ATTRIBUTE_BOOL}
#define PTX_STRATEGY_SPEC \
    {"strategy", "Who holds a row; for tests, it changes only the last bits", \
     .type = PTXRT_ATTRIBUTE_ENUM, .choices = ptx_strategy_names}
#define PTX_TILING_OF(numbers) \
    {"tiling", "For tuning: " numbers, .type = PTXRT_ATTRIBUTE_INT_LIST, .presence = PTXRT_OMITTABLE}
#define PTX_TILING_SPEC \
    PTX_TILING_OF("threads a row in each block, loads a thread, blocks a cluster")
#define PTX_MAP_TILING_SPEC PTX_TILING_OF("threads a block, vectors a thread")
/* clang-format on */

/* In a `tiling`, 0 or a missing item leaves the choice to the SDK. */
typedef struct ptx_tiling_item {
    const char *name;
    int32_t least, most;
    bool is_power_of_two;
} ptx_tiling_item;
ptxrt_status ptx_check_tiling(ptxrt_host *host, const ptxrt_attribute *tiling,
                              const ptx_tiling_item *items, uint32_t count);
uint32_t ptx_tiling_or(const ptxrt_attribute *tiling, uint32_t item, uint32_t automatic);
/* The check of a map's, for validate(), and what it forces. */
ptxrt_status ptx_check_map_tiling(ptxrt_host *host, const ptxrt_attribute *tiling);
ptx_tiling ptx_map_tiling(const ptxrt_attribute *tiling);

/* A map over the call's operands, in schema order, with the formula that PTX_JOB_PLUGIN gives its
 * kernel. Its first option is the kernel's index. */
#define ptx_job_of(call, kernels)                                                                  \
    ptx_job_with(call, &(kernels)[(call)->kernel], ptx_formula_of((call)->kernel))
__attribute__((visibility("hidden"))) ptx_formula *ptx_formula_of(uint32_t kernel);
ptx_job ptx_job_with(const ptxrt_call *call, const ptxrt_kernel_spec *kernel, ptx_formula *formula);

/* The operand with a dimension of size 1 at each place in `axes`, as the result counts them. */
ptxrt_operand ptx_unsqueeze(const ptxrt_operand *operand, uint32_t axes);

/* All of launch_config(), candidates included. Any size may be 0. It allocates only when it first
 * meets a formula with those options and dtypes. */
ptxrt_status ptx_job_launch(const ptx_job *job, const ptxrt_target *target,
                            const ptxrt_limits *limits, ptxrt_host *host);

/* All of emit_ptx(). The key starts with the job's options. */
ptxrt_status ptx_job_emit(const char *name, ptx_formula *formula, const void *key,
                          uint32_t key_bytes, const ptxrt_target *target, ptxrt_host *host);

/* Ends a plugin that has defined validate() and launch_config(). The formulas follow the kernels,
 * and a kernel past the last of them has the first. */
#define PTX_JOB_PLUGIN(plugin_name, version, kernels, ...)                                         \
    ptx_formula *ptx_formula_of(uint32_t kernel)                                                   \
    {                                                                                              \
        static ptx_formula *const formulas[] = {__VA_ARGS__};                                      \
        return formulas[kernel < sizeof formulas / sizeof *formulas ? kernel : 0];                 \
    }                                                                                              \
    static const ptxrt_description *describe(void)                                                 \
    {                                                                                              \
        static const ptxrt_description description = {sizeof description, 0, plugin_name, version, \
                                                      PTXRT_ARRAY(kernels)};                       \
        return &description;                                                                       \
    }                                                                                              \
    static ptxrt_status emit_ptx(const void *key, uint32_t key_bytes, const ptxrt_target *target,  \
                                 ptxrt_host *host)                                                 \
    {                                                                                              \
        uint32_t kernel = key_bytes ? *(const uint8_t *)key : UINT32_MAX;                          \
        return ptx_job_emit(kernel < describe()->kernel_count ? (kernels)[kernel].name : NULL,     \
                            ptx_formula_of(kernel), key, key_bytes, target, host);                 \
    }                                                                                              \
    const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, describe, validate,         \
                                                  emit_ptx, launch_config}

#endif
