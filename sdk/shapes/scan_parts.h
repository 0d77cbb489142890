/* What the scan shape's files share. */
#ifndef SDK_SCAN_PARTS_H
#define SDK_SCAN_PARTS_H

#include "../ptx/instruction.h"

#include <ptxrt/sdk.h>

enum {
    SCAN_MOST_BLOCKS = 8,
    SCAN_MOST_BINS = 256, /* two binades of bf16, told apart in one pass */
    SCAN_COPIES = 8,      /* of each bin, so that at most four lanes contend for a bank */
    SCAN_BOX_BYTES = PTX_WARP * 8
};

static inline int bin_count(const ptx_scan_variant *variant)
{
    return (int)ptx_least(variant->threads, SCAN_MOST_BINS);
}

/* One step's elements of one thread. */
typedef struct scan_vector {
    ptx_packed packed;
    ptx_value column; /* the first's, which wraps round where the row starts inside the vector */
} scan_vector;

scan_vector ptx_scan_fetch(const ptx_scan *scan, ptx_value step);
/* False only if every element ranks below `floor`. */
ptx_value ptx_scan_reaches(const ptx_scan *scan, const scan_vector *vector, ptx_value floor);
/* The steps that a pass over the elements from `floor` up must make. */
ptx_value ptx_scan_steps(const ptx_scan *scan, ptx_value floor);
ptx_value ptx_scan_value(const ptx_scan *scan, ptx_value key);
ptx_value ptx_scan_amount(const ptx_scan *scan, const ptx_measure *measure, ptx_value x,
                          ptx_value column);

void ptx_scan_open_exchange(ptx_scan *scan);
/* Each block fills `slots` slots, from the threads where `posts` holds. Lane i of every warp gets
 * slot i of each block, or 0 past the last slot. */
void ptx_scan_exchange(const ptx_scan *scan, ptx_value value, ptx_value slot, ptx_value posts,
                       int slots, ptx_tile *received);
/* The same for one value of each warp. */
void ptx_scan_exchange_warps(const ptx_scan *scan, ptx_value value, ptx_tile *received);

#endif
