/* The steps of ptx_rows_launch(). */
#ifndef SDK_ROWS_PLAN_H
#define SDK_ROWS_PLAN_H

#include "variant.h"

typedef struct row_plan {
    const ptx_row_job *job;
    uint32_t streams;    /* bit i: operand i has a value for each element */
    uint32_t contiguous; /* those streams whose columns are adjacent */
    uint8_t element_shifts[PTX_ROW_OPERANDS];
    bool is_staged;
    uint64_t parts; /* of each row; 0 unless it is split */
    row_variant variant;
    row_arguments arguments;
} row_plan;

#define FOR_EACH_BIT(bit, set)                                                                     \
    for (uint32_t bits_left = (set), bit; bits_left && ((bit) = __builtin_ctz(bits_left), true);   \
         bits_left &= bits_left - 1)

/* Fills in the operands, and the dimensions that number the rows. False if there is no work. */
bool ptx_rows_measure(row_plan *plan);

/* Chooses the direction and width of loads, and each operand's access. */
void ptx_rows_lay_out(row_plan *plan);

/* Chooses the team and each thread's share, or refuses a forced choice. */
ptxrt_status ptx_rows_tile(row_plan *plan, const ptxrt_limits *limits, ptxrt_host *host);

#endif
