/* The tuning numbers of all row kernels. They follow from other libraries' published choices and
 * from arithmetic on an H100's limits; bench/sweep tries others on a real GPU. */
#ifndef SDK_ROWS_TUNING_H
#define SDK_ROWS_TUNING_H

#include <stdint.h>

enum {
    /* Bytes of the compute type that a thread usually holds: 32 f32. With about 20 more registers
     * that lets 1024 threads or more share a multiprocessor. To avoid a second read it holds
     * twice as many, or half as many again in f64, whose functions take more registers. */
    USUAL_THREAD_BYTES = 128,
    /* Small blocks let a multiprocessor overlap one block's loads with another's stores. */
    LEAST_BLOCK_THREADS = 128,
    USUAL_BLOCK_THREADS = 256,
    /* Leaves each thread 128 registers. */
    MOST_BLOCK_THREADS = 512,
    /* Up to this team size, loads per thread round up to 2^n or 3 * 2^n, so that a growing
     * sequence needs few variants. Larger teams serve vocabularies, whose width is fixed. */
    MOST_ROUNDED_TEAM = 1024,

    /* Registers beside the tile: for addresses and temporaries, for ragged ends, and for each extra
     * operand or step. With these ptxas 13 spills nothing. A small tile uses less than its budget.
     */
    PLAIN_REGISTERS = 24,
    RAGGED_REGISTERS = 6,
    EXTRA_REGISTERS = 8,
    LEAST_REGISTER_BUDGET = 64,
    MULTIPROCESSOR_REGISTERS = 65536,

    /* With fewer threads than this per multiprocessor, latency rules: spread rows thinner. */
    BUSY_THREADS = 256,
    /* Rows above this size are split when their teams would leave 3/4 of the GPU idle. The second
     * read then comes from the L2. */
    IDLE_SPLIT_BYTES = 128 << 10,
    IDLE_SPLIT_SHARE = 4,
    /* Every part's block merges all the partials, which outweighs a tile of one load. */
    LEAST_SPLIT_SLOTS = 2,

    /* Neighbouring threads should cover a cache line together, or a sector in each direction
     * where input and output run different ways. */
    LINE_BYTES = 128,
    CROSSWISE_SPREAD = 8,
    /* Vectors that make 64 bytes, the least that the memory fetches at once. */
    LEAST_VECTOR_SPREAD = 4,

    /* A ragged row shorter than this is mostly ends, */
    LEAST_RAGGED_VECTORS = 4,
    /* and up to this length the ends still pass a tenth of the traffic, so stage dense rows, */
    MOST_STAGED_VECTORS = 12,
    /* if there are enough to pay for two barriers. */
    LEAST_STAGED_ROWS = 256,
    /* Elements that a thread stages: 16 KB a block for each f32 operand. */
    STAGED_THREAD_ELEMENTS = 16,
};

/* Short rows share a warp. Each needs two threads to fill a sector; after that, up to four loads a
 * thread keep enough bytes in flight and spread the shuffles' cost. */
static const struct {
    uint32_t most_vectors;
    uint32_t team;
} short_rows[] = {{1, 1}, {4, 2}, {16, 4}, {32, 8}, {64, 16}, {UINT32_MAX, 32}};

#endif
