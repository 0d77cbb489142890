/* One thread's view of its row, shared by the generator's files. */
#ifndef SDK_ROWS_ROW_H
#define SDK_ROWS_ROW_H

#include "variant.h"

#include <ptxrt/sdk/access.h>
#include <ptxrt/sdk/flow.h>
#include <ptxrt/sdk/row.h>

enum { ROW_MOST_RUNS = 32, ROW_MOST_SLOTS = 64 };

/* Loads at constant distances from one column: the thread's vectors, or one of its end columns.
 * Bounds count from that column in s32, so each test is one comparison with a constant. */
typedef struct row_run {
    ptx_value column;
    ptx_value room;
    ptx_value live_from, live_to; /* unset where there is no such limit */
} row_run;

typedef struct row_slot {
    int run;
    int distance; /* from the run's column */
    int width;
    ptx_value is_inside;
} row_slot;

struct ptx_row {
    ptx_writer *w;
    const row_variant *variant;
    ptx_team team;
    ptx_type column_type; /* s64 only in a split row */
    ptx_value part;       /* u64 */

    ptx_value first_number; /* of the variant->across rows that the thread holds */
    ptx_value exists;
    ptx_value columns; /* 0 for a row past the last */
    ptx_place starts[PTX_ROW_OPERANDS];
    row_run runs[ROW_MOST_RUNS];
    row_slot slots[ROW_MOST_SLOTS];
    int run_count, slot_count;

    ptx_packed packed_input[PTX_TILE_ELEMENTS]; /* of a cramped row */

    /* The algorithm runs once for each of those rows. The first run loads for all, and the last
     * stores for all. */
    int current;
    int merges;
    ptx_value begin, end;
    ptx_tile held[PTX_ROW_OPERANDS];
    struct row_exception {
        ptx_row_override override;
        ptx_value begin, end;
    } exceptions[PTX_PACKED_ELEMENTS];
};

static inline bool row_writes_results(const ptx_row *row)
{
    return row->variant->phase == ROW_WHOLE || row->variant->phase == ROW_FINISH;
}

/* Whether one access to the operand serves all the thread's rows. */
static inline bool row_moves_across(const ptx_row *row, int operand)
{
    return row->variant->across > 1 && row->variant->access[operand] == ROW_ALIGNED;
}

uint32_t ptx_rows_least_blocks(const row_variant *variant);

/* Points the thread at the rows from `number` (u64) on. */
void ptx_row_enter(ptx_row *row, ptx_value number);
/* Deals the row's columns to the team. */
void ptx_row_deal(ptx_row *row);

/* Column 0 of the thread's row number `which`; some column from a place; and a constant more. */
ptx_place ptx_row_start(const ptx_row *row, int operand, int which);
ptx_place ptx_row_column(const ptx_row *row, int operand, ptx_place place, ptx_value column);
ptx_place ptx_row_further(const ptx_row *row, int operand, ptx_place place, int columns);

/* Runs the algorithm on each of the block's rows, between copies to and from shared memory. */
void ptx_rows_stage(ptx_row *row, ptx_row_algorithm *algorithm);
/* Runs the algorithm on the rows that the thread has entered. */
void ptx_row_run(ptx_row *row, ptx_row_algorithm *algorithm);

#endif
