/* The tuning numbers of every job. They follow from arithmetic on an H100's limits, checked by
 * timings on an H200; `ptxrt tune` tries the candidates on your GPU. */
#ifndef SDK_PLAN_TUNING_H
#define SDK_PLAN_TUNING_H

#include <stdint.h>

enum {
    /* Elements that a thread usually holds; fewer where each takes several registers. That
     * lets 1024 threads share a multiprocessor, with 64 KB or more in flight. */
    USUAL_ELEMENTS = 32,
    MOST_THREAD_BYTES = 128,
    LEAST_FULL_ELEMENTS = 1 << 17, /* for each multiprocessor */
    /* With less than this, a thread takes half as many again, and 768 threads do as well. */
    LEAST_THREAD_BYTES = 48,
    /* Once its tiles hold this much, a multiprocessor spends its registers on avoiding spills. */
    ENOUGH_BYTES = 64 << 10,
    /* A thread's unrolled elements take at most so many lines of PTX, which bounds a first call's
     * stall. Beside its formula's, each takes some for each access, and to check a limit. */
    MOST_UNROLLED_LINES = 1250,
    SCALAR_LINES = 3,
    LIMIT_LINES = 8, /* half of them for any use of the columns' numbers */
    /* Small blocks let a multiprocessor overlap one block's loads with another's stores. */
    LEAST_THREADS = 128,
    USUAL_THREADS = 256,
    MOST_THREADS = 512,
    MOST_CLUSTER_BLOCKS = 8,
    /* Slots round up to 2^n or 3 * 2^n, so that a growing sequence needs few variants. Longer rows
     * are vocabularies, whose width is fixed, and more rows are no decode step. */
    MOST_COARSE_COLUMNS = 32 << 10,
    LEAST_FINE_ROWS = 8192,

    /* Rows above this size are split when their teams would leave 3/4 of the GPU idle. The second
     * read then comes from the L2. */
    IDLE_SPLIT_BYTES = 128 << 10,
    IDLE_SPLIT_SHARE = 4,

    /* So few chunks are quicker in one block than in two launches. */
    FEW_TRIPS = 4,
    BLOCKS_PER_MULTIPROCESSOR = 8,
    /* Over more waves than this, looping blocks drift apart and the last wave matters little. */
    FEW_WAVES = 4,
    LEAST_WAVE_PERCENT = 85,
    /* A shorter call loses more to a second launch than to an uneven last wave. */
    LEAST_BALANCED_BYTES = 4 << 20,
    /* A call with at most this many vectors for each multiprocessor is ruled by latency. A map
     * takes fewer registers, so twice as many threads fit. */
    SMALL_THREADS = 1024,
    MOST_EARLY_REGISTERS = 48,
    /* A part covers this much of its row, so that its partial is little traffic; half as much
     * where parts are the only blocks. */
    LEAST_PART_BYTES = 1024,

    /* Runs across rows are a cache line, and four where they have ragged ends. */
    SECTOR_BYTES = 32,
    LINE_BYTES = 128,
    RAGGED_LINE_BYTES = 512,
    /* Where operands run different ways, a warp covers 8 rows by 4 columns. */
    MIXED_STRIDE = 8,
    /* A shorter odd number of vectors wastes too much of its last sector unless it is staged. */
    LEAST_ODD_VECTORS = 16,
};

/* The shared memory that staging leaves for a block's partials. */
static inline uint64_t partials_bytes(uint64_t thread_stride)
{
    return thread_stride > 1 ? 24 << 10 : 4 << 10;
}

#endif
