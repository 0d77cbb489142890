/* The generator side of row kernels. A plugin writes the algorithm for one row: load, fold, store.
 * Superseded by <ptxrt/sdk/formula.h>, on whose engine it runs.
 * Threads and ownership: see <ptxrt/sdk.h>. */
#ifndef PTXRT_SDK_ROW_H
#define PTXRT_SDK_ROW_H

#include <ptxrt/sdk/row_plan.h>
#include <ptxrt/sdk/team.h>

/* Lasts for one call of the algorithm. */
typedef struct ptx_row ptx_row;

/* `options` is the job's. It must call ptx_row_merge() or ptx_row_fold() exactly once, and none of
 * the functions below from inside a PTX_IF or PTX_FOR. */
typedef void ptx_row_algorithm(ptx_writer *w, ptx_row *row, const uint8_t *options);

/* All of emit_ptx() for a key of ptx_rows_launch(). `name` is the job's. */
ptxrt_status ptx_rows_emit(const char *name, ptx_row_algorithm *algorithm, const void *key,
                           uint32_t key_bytes, const ptxrt_target *target, ptxrt_host *host);

/* The job's options, inside the key; NULL if it is no key of ptx_rows_launch(). */
const uint8_t *ptx_rows_options(const void *key, uint32_t key_bytes);

bool ptx_row_has(const ptx_row *row, int operand);
/* The input's compute type, which every loaded float has. */
ptx_type ptx_row_type(const ptx_row *row);
const ptx_team *ptx_row_team(const ptx_row *row);
/* s64: the row's length; and u64: its index, row-major over the other axes. */
ptx_value ptx_row_columns(const ptx_row *row);
ptx_value ptx_row_number(const ptx_row *row);

/* Before any load: only columns from `begin` up to `end` (s64, clamped to the row) are live. Along
 * a contiguous row, vectors with no live column are not loaded. */
void ptx_row_limit(ptx_row *row, ptx_value begin, ptx_value end);

/* This thread's share of an operand's row. Tiles of one row match element for element. Past the
 * row's end they hold `fill`, and outside the limits anything. */
void ptx_row_load(ptx_row *row, int operand, double fill, ptx_tile *tile);
/* Whether the input's tile lets two blocks share a multiprocessor only while it stays packed. An
 * algorithm should then keep no tile, but unpack the input again once `after` (f32) is known. */
bool ptx_row_is_cramped(const ptx_row *row);
void ptx_row_unpack_again(ptx_row *row, ptx_value after, ptx_tile *tile);
/* Sets the elements past the row's end, and those outside the limits. */
void ptx_row_hide(const ptx_row *row, ptx_tile *tile, double value);

/* Applies a costly function to a tile, and jumps over the vectors that have no live column. */
typedef ptx_value ptx_element_fn(ptx_value element, const void *context);
void ptx_row_map_live(const ptx_row *row, ptx_tile *tile, ptx_element_fn *map, const void *context);

/* The value of a per-row operand; and a store to one. */
ptx_value ptx_row_value(const ptx_row *row, int operand);
void ptx_row_store_value(const ptx_row *row, int operand, ptx_value value);

/* Merges, over the whole row, states that the team's lanes in each warp already agree on. A state
 * holds several values, so one merge can give both a mean and a variance. */
ptx_state ptx_row_merge(ptx_row *row, ptx_state state, ptx_state identity, ptx_merger merger);
/* Folds a tile over the whole row. */
ptx_value ptx_row_fold(ptx_row *row, const ptx_tile *tile, ptx_fold_fn *fold, double identity);

/* For rare rows that are cheaper to write outright than to steer the arithmetic through. */
typedef struct ptx_row_override {
    ptx_value when; /* the same for the whole row */
    ptx_value first_live, other_live;
    double hidden;
} ptx_row_override;

/* Stores the output's row. `override` may be NULL. */
void ptx_row_store(ptx_row *row, const ptx_tile *tile, const ptx_row_override *override);

#endif
