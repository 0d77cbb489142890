/* A formula is the arithmetic of one element: read, fold, write. The SDK calls it once to trace it
 * into nodes, and supplies vectors, ragged ends, strides, registers and the launches of a split
 * row. What a row's elements share is computed once a row, and what no output needs is left out.
 *
 * A formula is pure: its nodes depend only on `options`, the target and the operands' dtypes. It
 * may not use PTX_IF, PTX_FOR, ptx_variable() or a store of its own. */
#ifndef PTXRT_SDK_FORMULA_H
#define PTXRT_SDK_FORMULA_H

#include <ptxrt/sdk/fold.h>
#include <ptxrt/sdk/job.h>

bool ptx_is_given(const ptx_element *e, int operand);
uint32_t ptx_dtype_of(const ptx_element *e, int operand);
/* What floats are read as: f64 if the first operand, an output or the job is, and else f32. */
ptx_type ptx_float_type(const ptx_element *e);

/* A ptx_real in the job's own arguments, in that type. */
#define ptx_real_arg(w, e, type, field) ptx_real_at(w, ptx_float_type(e), offsetof(type, field))
/* The value as it would be after a store in that dtype, in its own type. */
ptx_value ptx_round_to(ptx_value value, uint32_t dtype);

/* An input's element, as it was before any write. Where the element is not live it is anything, or
 * `fill`. */
ptx_value ptx_read(ptx_element *e, int operand);
ptx_value ptx_read_or(ptx_element *e, int operand, double fill);
/* The same in ptx_compute_type() of its dtype, so that f64 stays f64. */
ptx_value ptx_read_exact(ptx_element *e, int operand);

/* Sets an output's element, or its row's one value; a total gains it. Absent outputs ignore it. */
void ptx_write(ptx_element *e, int operand, ptx_value value);

/* A table is an operand of rank 2 whose rows are picked by `index`, an integer that is the same for
 * the whole row. Outside the table a read gives NaN, or 0 for integers, and a write does nothing.
 * The job's rows must run along the last axis. */
ptx_value ptx_read_row(ptx_element *e, int table, ptx_value index);
void ptx_write_row(ptx_element *e, int table, ptx_value index, ptx_value value);

/* An operand whose last axis holds the job's pairs, which are then the job's columns. `rest` stands
 * for the columns past the last pair. Each such operand takes the room of three. */
typedef struct ptx_pair {
    ptx_value first, second, rest;
} ptx_pair;
ptx_pair ptx_read_pair(ptx_element *e, int operand);
void ptx_write_pair(ptx_element *e, int operand, ptx_pair pair);

/* Folds leave out the elements that are not live. */
typedef struct ptx_term {
    ptx_reducer reducer;
    ptx_value value;
    /* Set by ptx_fold(). `near` is the state of some elements with this one, while the thread still
     * has their lift at hand. Otherwise it is `row`, and `near_is_row` holds at no cost. */
    ptx_state row, near;
    ptx_value near_is_row;
} ptx_term;

/* Folds each value over the row. Terms that do not wait for each other share a barrier, as far as
 * PTX_STATE_VALUES go. */
void ptx_fold(ptx_element *e, ptx_term *terms, int count);
/* A fold of one plain sum. */
ptx_value ptx_sum(ptx_element *e, ptx_value value);

/* Only the columns from `begin` up to `end` are live. Along a contiguous row, vectors with no live
 * column are not loaded. Columns are s64, and row-major over the job's axes. */
void ptx_limit(ptx_element *e, ptx_value begin, ptx_value end);
/* The value where the element is live, and else `fill`. */
ptx_value ptx_hide(ptx_element *e, ptx_value value, double fill);
ptx_value ptx_is_within(ptx_element *e, ptx_value begin, ptx_value end);
ptx_value ptx_is_column(ptx_element *e, ptx_value column);

/* Gives back a condition of the row. Rows where it fails get outputs of their own, without the work
 * that only it selects. Only a formula's last such condition counts. */
ptx_value ptx_rarely(ptx_element *e, ptx_value condition);

ptx_value ptx_column(ptx_element *e);
ptx_value ptx_columns(const ptx_element *e);
/* u64: row-major over the other axes. */
ptx_value ptx_row_index(const ptx_element *e);
/* The last block may have threads with no row. What they write is dropped. */
ptx_value ptx_row_exists(const ptx_element *e);

#endif
