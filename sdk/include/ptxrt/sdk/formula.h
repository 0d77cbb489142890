/* The generator side of the engine. A plugin writes the formula for one element: read, fold, write.
 * The SDK supplies vectors, ragged ends, strides, teams, registers and the launches of a split row.
 *
 * The formula is called for each element that a thread holds, once for each fold and once more for
 * the outputs. Arithmetic that repeats is written once, so a row's own values cost nothing extra.
 * It must take the same course each time, and has no use for PTX_IF, PTX_FOR or ptx_variable().
 * Threads and ownership: see <ptxrt/sdk.h>. */
#ifndef PTXRT_SDK_FORMULA_H
#define PTXRT_SDK_FORMULA_H

#include <ptxrt/sdk/fold.h>
#include <ptxrt/sdk/job.h>

/* Lasts for one call of the formula. */
typedef struct ptx_element ptx_element;

/* `options` is the job's. */
typedef void ptx_formula(ptx_writer *w, ptx_element *e, const uint8_t *options);

/* All of emit_ptx() for a job of ptx_job_of(): kernel i has formulas[i], or if that is NULL the
 * first. */
ptxrt_status ptx_job_emit(const ptxrt_description *description, ptx_formula *const *formulas,
                          const void *key, uint32_t key_bytes, const ptxrt_target *target,
                          ptxrt_host *host);

/* Ends a plugin that has defined validate() and launch_config(). The formulas follow the kernels.
 */
#define PTX_JOB_PLUGIN(name, version, kernels, ...)                                                \
    static const ptxrt_description *describe(void)                                                 \
    {                                                                                              \
        static const ptxrt_description description = {sizeof description, 0, name, version,        \
                                                      PTXRT_ARRAY(kernels)};                       \
        return &description;                                                                       \
    }                                                                                              \
    static ptxrt_status emit_ptx(const void *key, uint32_t key_bytes, const ptxrt_target *target,  \
                                 ptxrt_host *host)                                                 \
    {                                                                                              \
        static ptx_formula *const formulas[sizeof(kernels) / sizeof *(kernels)] = {__VA_ARGS__};   \
        return ptx_job_emit(describe(), formulas, key, key_bytes, target, host);                   \
    }                                                                                              \
    const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, describe, validate,         \
                                                  emit_ptx, launch_config}

bool ptx_is_given(const ptx_element *e, int operand);
uint32_t ptx_dtype_of(const ptx_element *e, int operand);
/* What floats are read as: f64 if the first operand or an output is, and else f32. */
ptx_type ptx_float_type(const ptx_element *e);

/* A ptx_real in the job's own arguments, in that type. */
#define ptx_real_arg(w, e, type, field) ptx_real_at(w, ptx_float_type(e), offsetof(type, field))
/* The value as it would be after a store in that dtype. */
ptx_value ptx_round_to(ptx_value value, uint32_t dtype);

/* An input's element. Where the element is not live it is anything, or `fill`. */
ptx_value ptx_read(ptx_element *e, int operand);
ptx_value ptx_read_or(ptx_element *e, int operand, double fill);
/* A table's element, `bytes` (u64, the same for the whole row) further on. */
ptx_value ptx_look_up(ptx_element *e, int operand, ptx_value bytes);

/* Sets an output's element, or its row's one value; a total gains it. Absent outputs ignore it. */
void ptx_write(ptx_element *e, int operand, ptx_value value);

/* Folds leave out the elements that are not live. */
typedef struct ptx_term {
    ptx_reducer reducer;
    ptx_value value;
    ptx_state row; /* set by ptx_fold() */
    ptx_state
        near; /* that of some elements with this one, if its lift is still at hand; or `row` */
} ptx_term;

/* Folds up to PTX_STATE_VALUES values over the row, with one barrier for all. */
void ptx_fold(ptx_element *e, ptx_term *terms, int count);
/* A fold of one plain sum. */
ptx_value ptx_sum(ptx_element *e, ptx_value value);

/* Before any read of a full-size input: only the columns from `begin` up to `end` are live. Along a
 * contiguous row, vectors with no live column are not loaded. Columns are s64. */
void ptx_limit(ptx_element *e, ptx_value begin, ptx_value end);
/* The value where the element is live, and else `fill`. */
ptx_value ptx_hide(ptx_element *e, ptx_value value, double fill);
ptx_value ptx_is_within(ptx_element *e, ptx_value begin, ptx_value end);
ptx_value ptx_is_column(ptx_element *e, ptx_value column);

ptx_value ptx_column(ptx_element *e);
ptx_value ptx_columns(const ptx_element *e);
/* u64: row-major over the other axes. */
ptx_value ptx_row_index(const ptx_element *e);
/* The last block may have threads with no row. What they write is dropped. */
ptx_value ptx_row_exists(const ptx_element *e);

#endif
