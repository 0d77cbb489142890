/* What the plan hands to the generator: a variant at compile time, and arguments at launch.
 *
 * A *row* is a stretch that y holds without gaps: the innermost dimension, or in the flat layout
 * the whole tensor. Its *body* is whole, aligned vectors of y. Blocks at the grid's end take the
 * *edges* around the bodies, an element a thread. */
#ifndef BIAS_ADD_VARIANT_H
#define BIAS_ADD_VARIANT_H

#include "activations.h"

enum { MOST_LOADS = 8 };

/* The operands of a dimension's strides. Dimensions are sorted by the first. */
enum { Y, X, BIAS, RESIDUAL, STREAMS };

/* How an input gives the elements for one vector of y. */
enum {
    ACCESS_ABSENT,
    ACCESS_VECTOR,
    ACCESS_SKEWED,   /* contiguous, but aligned otherwise than y */
    ACCESS_REPEATED, /* a stride of 0 */
    ACCESS_STRIDED,
    ACCESS_CYCLIC, /* the flat layout's bias, which may end and start again within a vector */
    ACCESS_COUNT
};

typedef struct variant {
    uint16_t threads;
    uint8_t x_dtype, y_dtype, activation;
    uint8_t width; /* elements in a vector */
    uint8_t loads; /* vectors a thread */
    uint8_t rank;
    uint8_t is_flat;
    uint8_t has_planes; /* flat: each bias serves several neighbouring elements */
    uint8_t has_edges;
    uint8_t access[STREAMS];
    uint8_t unused;
} variant;

typedef struct arguments {
    uint64_t addresses[STREAMS];
    uint64_t length; /* of a row */
    uint64_t rows;
    uint64_t body_blocks;
    /* In vectors. Rows: the longest body. Flat: how far apart a thread's vectors lie, which is a
     * whole number of the bias's cycles, so that they all take the same bias. */
    ptx_divisor spacing;
    ptx_divisor plane, biases;                /* flat: elements in a plane, and planes in a cycle */
    ptx_dimension dimensions[PTXRT_MAX_RANK]; /* only those in use are passed */
} arguments;

static inline uint32_t argument_bytes(const variant *v)
{
    return (uint32_t)(offsetof(arguments, dimensions) + v->rank * sizeof(ptx_dimension));
}

static inline uint32_t dtype_of(const variant *v, int stream)
{
    return stream == Y ? v->y_dtype : v->x_dtype;
}

/* Skewed loads touch a vector more on each side, so the body keeps that far from the row's ends. */
static inline uint32_t margin_of(const variant *v)
{
    bool is_skewed = v->access[X] == ACCESS_SKEWED || v->access[BIAS] == ACCESS_SKEWED ||
                     v->access[RESIDUAL] == ACCESS_SKEWED;

    return is_skewed ? v->width : 0;
}

/* Threads for the edges of one row. */
static inline uint32_t edge_slots(const variant *v)
{
    return v->has_edges ? 2 * (v->width + margin_of(v)) : 0;
}

ptxrt_status bias_add_emit(const void *key, uint32_t key_bytes, const ptxrt_target *target,
                           ptxrt_host *host);

#endif
