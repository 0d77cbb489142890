/* The tuning table. Its figures are reasoned for an H100, whose bus needs about 32 KB in flight on
 * each multiprocessor; none has been timed. A *trip* is one round of a thread's loads. */
#ifndef REDUCTION_TUNING_H
#define REDUCTION_TUNING_H

enum {
    /* Eight such blocks fill a multiprocessor, and one's barrier stalls few warps. */
    THREADS = 256,
    /* Told of no register budget, ptxas saves registers by delaying loads until earlier ones have
     * been used. This one allows 128, and a kernel takes only what it needs. */
    LEAST_RESIDENT_THREADS = 512,
    /* A row that has the GPU to itself goes quicker in one trip of a larger block. */
    LONE_ROW_THREADS = 512,
    /* 64 bytes a thread in 16 registers: 128 KB in flight at full occupancy. */
    VECTOR_LOADS = 4,
    /* Elements are small, and a column's merge comes once a trip, so these take more. */
    DEEP_LOADS = 8,
    /* A team that reads this many neighbouring vectors uses whole 128-byte lines. */
    LINE_VECTORS = 8,
    /* Past a warp, a row's threads take up to this many trips, which spreads the merge's cost. */
    ROW_TRIPS = 4,
    /* A second launch takes about as long as this many trips, so fewer are not split. */
    LAUNCH_TRIPS = 4,
    /* Blocks for this many fillings of the GPU keep the last, partial one short, */
    WAVES = 4,
    /* as long as each still makes this many trips. */
    PART_TRIPS = 8,
    /* A part reads this many times its state's size, so states add 0.4% to the traffic. Parts
     * may be smaller while there are fewer blocks than multiprocessors. */
    BYTES_PER_STATE_BYTE = 512,
    /* Accuracy, not speed: a thread's chain of merges stays this short at any length. */
    MOST_TRIPS = 64,
    /* A tile of columns is a warp's 512 bytes wide, or narrower if that makes too few blocks. */
    TILE_VECTORS = 32,
    /* Tiles off the vector grid overlap by a vector, so they are wider. */
    RAGGED_TILE_VECTORS = 64,
    /* Up to this many rows, a thread walks a column alone; a board would cost more than it. */
    SHORT_COLUMN = 16,
    /* Teams pay for ragged ends from this many bytes a row; shorter rows go as slabs. */
    RAGGED_ROW_BYTES = 128,
    /* Columns this short still leave half a warp's worth of outputs in a block of slabs. */
    SLAB_COLUMN_BYTES = 1024,
    /* A thread's totals take at most 32 registers. */
    TOTALS_BYTES = 128,
};

#endif
