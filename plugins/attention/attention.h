/* A query's keys are cut into tiles, which are dealt in turn to its splits. A block scans one split
 * for a group's heads, which it deals to its warps in sets. A second launch merges the splits. */
#pragma once

#include <ptxrt/sdk.h>

enum { Q, K, V, LENGTHS, PAGES, SINK, Y, LSE, OPERANDS, ABSENT = UINT8_MAX };
enum { SCALE, SOFTCAP, WINDOW };
enum { LANE_COLUMNS = 8, MOST_HEADS = 8, MOST_KEYS = 4, MOST_STAGES = 8, MERGED_AT_ONCE = 9 };

typedef struct variant {
    uint8_t dtypes[OPERANDS], bytes[OPERANDS], is_vector[OPERANDS];
    int columns, group_heads, is_capped, page_size; /* the last is 0 without pages */
    int threads, sets, passes;                      /* a group takes one block for each pass */
    int heads, lanes, keys;                         /* of a set, a team, and a team in each tile */
    int tile_keys, stages, stage_bytes, partial_bytes;
    int lead;                   /* a tile is copied so many turns before it is weighed */
    int score_keys, value_keys; /* of a team's keys, each loop takes so many in a trip */
    int is_merge, mergers;      /* the last counts the threads that share a lane's partials */
} variant;

typedef struct arguments {
    uint64_t addresses[OPERANDS], strides[OPERANDS][4]; /* in bytes */
    uint64_t pool, partials;                            /* partials go by query, head and split */
    ptx_divisor tokens;
    uint32_t heads, capacity, window, splits;
    float scale, softcap, inverse_softcap;
} arguments;

/* The query of a block, which sees the keys from `begin` up to `end`, in at least one tile. */
typedef struct query {
    const variant *variant;
    ptx_team mergers;
    ptx_value batch, token, begin, end, tiles, is_sound; /* the last, if its length fits */
} query;

/* Over some keys: a head's sum of weights, and a lane's sums of weighted values, over e^top. */
enum { VALUES = PTX_SUM + 1, PARTIAL_VALUES = VALUES + LANE_COLUMNS, HEADER_BYTES = 32 };
typedef struct partial {
    ptx_value at[PARTIAL_VALUES];
} partial;

/* Before SM 90, ptxas spills at a shuffle unless barriers and no branch lie around it. */
#define needs_lockstep(target) ((target)->sm < 90)
#define argument(w, field) ptx_arg(w, arguments, field)
/* A place moved by some indices, from that dimension on; and an operand's element. */
#define step(place, operand, from, ...) step_by(place, operand, from, PTX_VALUES(__VA_ARGS__))
#define place_of(w, i, ...) step(ptx_global(argument(w, addresses[i])), i, 0, __VA_ARGS__)

ptx_place step_by(ptx_place place, int operand, int from, const ptx_value *indices, int count);
query find_query(ptx_writer *w, const variant *v);
/* A lane's share of a partial. The guard of a store is only for the header. */
void move_partial(const variant *v, ptx_place place, ptx_value lane, partial *p, bool is_store,
                  ptx_value guard);
/* Merges a lane of `count` neighbouring partials into the split's partial, or into the result. */
void merge(const query *q, ptx_place first, ptx_value count, ptx_value head, ptx_value lane);
void write_scan(ptx_writer *w, const variant *v);
void write_merge(ptx_writer *w, const variant *v);
