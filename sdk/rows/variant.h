/* What the launch side and the generator of row kernels agree on. */
#ifndef SDK_ROWS_VARIANT_H
#define SDK_ROWS_VARIANT_H

#include <ptxrt/sdk/index.h>
#include <ptxrt/sdk/row_plan.h>

typedef enum row_access {
    ROW_ABSENT,
    ROW_SINGLE,  /* one value per row */
    ROW_ALIGNED, /* whole vectors */
    ROW_SKEWED,  /* contiguous, but off the grid of the output's vectors */
    ROW_STRIDED, /* one element at a time */
    ROW_STAGED   /* the block moves all its rows at once, through shared memory */
} row_access;

/* The columns before a row's first vector and after its last, which go one at a time. */
typedef enum row_ends {
    ROW_ENDS_NONE,
    ROW_ENDS_RAGGED,
    ROW_ENDS_PADDED /* a vector more at each end, so that skewed loads stay inside the row */
} row_ends;

/* A row that no team can hold is split into parts: PARTIALS folds each part, COMBINE merges the
 * results where they are many, and FINISH reads each part again and writes it. */
typedef enum row_phase { ROW_WHOLE, ROW_PARTIALS, ROW_COMBINE, ROW_FINISH } row_phase;

/* The key. It has no padding. */
typedef struct row_variant {
    uint8_t options[PTX_ROW_OPTION_BYTES];
    uint8_t dtypes[PTX_ROW_OPERANDS];
    uint8_t access[PTX_ROW_OPERANDS];
    uint16_t threads, members; /* these four as in ptx_team_shape */
    uint8_t spread, blocks;
    uint8_t slots;  /* loads of each thread, for each operand */
    uint8_t along;  /* a load takes this many columns of one row, */
    uint8_t across; /* or one column of this many rows */
    uint8_t ends;
    uint8_t rounds; /* rows that a team takes in turn, if any operand is staged; else 0 */
    uint8_t dimensions;
    uint8_t phase;
    uint8_t is_heavy;
    uint8_t is_cramped;
    uint8_t has_extras; /* any option is set, or the rows are limited */
} row_variant;

/* A launch passes only the dimensions that its variant has. */
typedef struct row_arguments {
    uint8_t own[PTX_ROW_ARGUMENT_BYTES];
    uint64_t rows;
    int64_t columns;
    ptx_divisor parts;
    uint64_t partials_in, partials_out;
    uint32_t partials_per_row; /* coming in */
    uint32_t zero;             /* that ptxas cannot see through */
    uint64_t addresses[PTX_ROW_OPERANDS];
    int64_t column_strides[PTX_ROW_OPERANDS]; /* in bytes */
    ptx_dimension dimensions[PTXRT_MAX_RANK - 1];
} row_arguments;

static inline uint32_t row_argument_bytes(const row_variant *variant)
{
    return offsetof(row_arguments, dimensions) + variant->dimensions * sizeof(ptx_dimension);
}

static inline int row_element_bytes(const row_variant *variant, int operand)
{
    return (int)ptxrt_dtype_bytes(variant->dtypes[operand]);
}

/* The operand whose alignment places the vectors. */
static inline int row_anchor(const row_variant *variant)
{
    return variant->access[PTX_ROW_OUTPUT] == ROW_ABSENT ? PTX_ROW_INPUT : PTX_ROW_OUTPUT;
}

/* The loads that each thread spends on the ends. */
static inline int row_end_slots(const row_variant *variant)
{
    int each_end = variant->ends == ROW_ENDS_NONE ? 0 : variant->ends * variant->along - 1;
    int team = variant->members * variant->blocks;

    return (2 * each_end + team - 1) >> __builtin_ctz(team);
}

#endif
