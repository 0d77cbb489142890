/* What the layouts' generators share. */
#ifndef REDUCTION_KERNEL_H
#define REDUCTION_KERNEL_H

#include "variant.h"

typedef struct kernel {
    ptx_writer *w;
    const variant *v;
    const reduction_op *op;
    ptx_type type; /* that it computes in */
    int32_t element_bytes;
    ptx_merger merger;
    ptx_state identity;
} kernel;

#define ARG(k, field) ptx_arg((k)->w, arguments, field)

/* What a team works on. All are u64 but `is_real`, which fails past the grid's last task. */
typedef struct share {
    ptx_value task, part, slice, group;
    ptx_value is_real;
} share;

/* One run of a task. */
typedef struct run {
    ptx_value address;
    ptx_value first_index; /* u64: among the task's elements */
} run;

/* A load that has been issued. */
typedef struct pending {
    ptx_packed packed;
    ptx_value is_real;
} pending;

typedef struct position {
    ptx_value addresses[OPERANDS];
} position;

void emit_rows(const kernel *k);
void emit_columns(const kernel *k);
void emit_column_tiles(const kernel *k);
void emit_slabs(const kernel *k);
void emit_parts(const kernel *k);
void emit_nothing(const kernel *k);

ptx_value u32_constant(const kernel *k, uint32_t number);
ptx_value u64_constant(const kernel *k, uint64_t number);
/* u64: block * per_block + local, where `block` counts clusters if there are any. */
ptx_value number_in_grid(const kernel *k, int per_block, ptx_value local);
/* u64: a stride of the dimension at that index among the arguments. */
ptx_value stride_of(const kernel *k, int dimension, int operand);

share share_of(const kernel *k, ptx_value team_number);
/* Where an output's first element lies in x, and the output itself in y. */
position locate_output(const kernel *k, ptx_value output);

run run_of_segment(const kernel *k, ptx_value x, ptx_value segment);
/* Calls `visit` for the run of each of the share's segments. */
typedef void run_visitor(const kernel *k, run r, void *context);
void for_each_run(const kernel *k, const share *s, ptx_value x, run_visitor *visit, void *context);

/* Loads `count` elements of x, or padding where the guard fails. */
pending start_load(const kernel *k, ptx_place place, int count, ptx_value guard);
/* Into the kernel's type. */
void finish_load(const kernel *k, const pending *load, ptx_value *values);
/* Lifts loads that lie `spacing` elements apart along one run. */
ptx_state lift_loads(const kernel *k, const pending *loads, int count, uint32_t spacing,
                     ptx_value first_index);

/* A total that absorb() adds states to, from inner blocks too where the variant loops. */
ptx_state start_total(const kernel *k);
void absorb(const kernel *k, ptx_state *total, ptx_state next);

ptx_value finish_state(const kernel *k, ptx_state state);
/* Stores the finished result at `y`, or in a split variant the state among the parts. */
void deliver(const kernel *k, const share *s, ptx_value output, ptx_value y, ptx_state state,
             ptx_value guard);

#endif
