/* What a thread of the pass over the cache knows. */
#pragma once

#include "attention.h"

#define is_lockstep(s) needs_lockstep((s)->w->target)
#define number(s, value) ptx_constant((s)->w, PTX_U32, value)
#define issue(s, text, value) ptx_asm_volatile(PTX_ALWAYS, PTX_NONE, text, number(s, value))

typedef struct scan {
    ptx_writer *w;
    const variant *v;
    query q;
    int set_threads, key_lanes, owned; /* the last counts the heads that a lane owns */
    /* The threads of a set, of a team, of an own key, and of a team that own the same heads. */
    ptx_team set, team, key, owners;
    ptx_value thread, first_head, heads, copier;   /* the last is a rank among a key's copiers */
    ptx_place caches[V + 1], ring[V + 1], weights; /* the weights are by key and head */
    ptx_value queries[MOST_HEADS][LANE_COLUMNS];
    ptx_value tops[MOST_HEADS], sums[MOST_HEADS]; /* of the owned heads */
    partial partials[MOST_HEADS];                 /* of all heads, but for those two */
} scan;

/* Several sets read what all have copied. A lone set's warps may go their own ways. */
void synchronise(const scan *s);
ptx_value own_key(const scan *s, ptx_value tile);
/* Ends the block if its split has no keys. Gives a variable with the page of the next tile to copy.
 */
ptx_value start_scan(scan *s, ptx_value split);
/* Copies a tile, and sets that variable for the split's next. */
void refill(const scan *s, ptx_value tile, ptx_value page, ptx_value stage);
