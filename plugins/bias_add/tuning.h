/* The tuning table. Its figures are reasoned for an H100, whose bus needs about 32 KB in flight on
 * each multiprocessor; none has been timed. */
#ifndef BIAS_ADD_TUNING_H
#define BIAS_ADD_TUNING_H

enum {
    /* Short-lived blocks, eight to a multiprocessor, leave no tail worth balancing. */
    THREADS = 256,
    /* 64 bytes in flight a thread. More would cost occupancy and gain none. */
    LOADS = 4,
    /* Told of no register budget, ptxas saves registers by delaying loads until earlier ones have
     * been used. This one allows 80, so that some warps load while others compute; f64 gets twice
     * as many. */
    LEAST_RESIDENT_THREADS = 768,
    /* A call that one filling of the GPU covers is all latency: a vector a thread, in blocks small
     * enough to reach every multiprocessor. */
    SMALL_CALL_THREADS = 128,
    /* A thread's vectors lie whole lines apart if they can, so that warps write whole sectors. */
    LINE_BYTES = 128,
    /* That wider spacing must still fit this many times, as its last round leaves threads idle. */
    LEAST_ROUNDS = 4,
    /* A row shorter than this, off the vector grid, would be mostly edges. */
    RAGGED_ROW_VECTORS = 8,
    /* From this length on, edges are under 5% of a row. */
    LONG_ROW_VECTORS = 64,
};

#endif
