/* A team of threads stages part of a row of weights in shared memory, as the matrix stores it. Each
 * member then decodes a fragment, which is eight quads of columns. Eight fragments are a slice. */
#ifndef LINEAR_H
#define LINEAR_H

#include "../activations/activations.h"

enum { KERNEL_LINEAR, KERNEL_EMBEDDING, KERNELS };
enum { X, WEIGHT, SCALE, BIAS, RESIDUAL, NORM_WEIGHT, UP_WEIGHT, UP_SCALE, Y, OPERANDS };
enum { TABLE, INDICES, EMBEDDED };
enum { FORMAT, OUT_DTYPE, ACTIVATION, EPS };
enum { QUAD = 4, QUADS = 8, FRAGMENT = QUAD * QUADS, LANES = 8, SLICE = FRAGMENT * LANES };
enum { BY_TOKEN = 1 << X | 1 << RESIDUAL | 1 << Y, DENSE = 0, ABSENT = 0xff };
enum { BY_OUTPUT = 1 << SCALE | 1 << BIAS | 1 << RESIDUAL | 1 << UP_SCALE };
enum { SHORT_TURNS = 16 }; /* so many make a sum of 512 terms, which f32 keeps within the bound */
enum { MOST_BATCH = 8, MOST_LINES = 8, MOST_COLUMNS = 1 << 28, CACHE_LINE_BYTES = 128 };

/* A weight is scale * (value - zero) - minimum, and each half has a scale. */
typedef struct fragment {
    ptx_packed quads[QUADS];
    ptx_value scales[2], minimum;
    int zero;
} fragment;

typedef struct block {
    ptx_place start;
    int alignment;
    ptx_value part; /* u32: which of the block's fragments is wanted */
} block;

/* In a plane, each `run` bytes hold `bits` bits of `run` codes at a time, from the low bits up. */
typedef struct format {
    int columns, bytes, zero; /* of a block; and the code that stands for 0 */
    int cost;                 /* to compile a line; see compilable_rows() */
    void (*read_scales)(const block *b, fragment *f);
    struct plane {
        int offset, run, bits;
    } low, high;
} format;

typedef struct matrix {
    uint16_t operand, dtype, slice_bytes;
    uint16_t alignment, staged_bytes; /* of a turn's part of a row */
    uint8_t is_strided;               /* it is gathered an element at a time */
    uint8_t rounds_out;               /* every vector that a part touches lies within the matrix */
} matrix;

/* A block's teams take its rows in rotation. A team multiplies `rows` rows of each matrix, or one
 * fewer, by `batch` tokens, `slices` in a turn. For `embedding`, the indices stand in x's place. */
typedef struct variant {
    matrix matrices[2];
    uint16_t runs, quads; /* bit i: operand i's columns are neighbours; and move four at a time */
    uint16_t threads, member_stride, quad_stride; /* the strides are in columns */
    uint16_t band_bytes, token_bytes;             /* of x in shared memory */
    uint8_t kernel, format, activation, matrix_count, dimensions, dtypes[OPERANDS];
    uint8_t batch, teams, slices, rows, least_blocks;
    uint8_t is_unrolled; /* a turn has no loop */
    uint8_t is_long;     /* its sums start again after SHORT_TURNS, to stay accurate */
} variant;

/* Of x, in a loop over codes. Two tokens take two, lest the loop's own instructions count. */
static inline int trip_bands(const variant *v)
{
    return v->is_unrolled ? 0 : v->batch == 2 ? 2 : 1;
}

typedef struct arguments {
    uint64_t addresses[OPERANDS], column_strides[OPERANDS], row_strides[OPERANDS]; /* in bytes */
    uint64_t tokens, rows, block_rows; /* of x; of a matrix; and on average, times 2^32 */
    uint32_t columns, sharing_blocks;  /* the latter take the same rows */
    ptx_real eps, inverse_columns;
    ptx_dimension dimensions[PTXRT_MAX_RANK]; /* of the tokens */
} arguments;

#define ARG(w, field) ptx_arg(w, arguments, field)

/* A line is one of the team's rows, in either matrix. */
typedef struct team {
    const variant *v;
    ptx_value index, member, first_row, first_column;
    ptx_value rows; /* u32: how many it has */
    ptx_place room, staged[MOST_LINES];
} team;

enum { SUMS = PTX_WARP + LANES };

/* What one block of `linear` works on. */
typedef struct tile {
    ptx_writer *w;
    const variant *v;
    int lines;
    team team;
    ptx_place shared;
    ptx_value zero, thread;
    ptx_value sums[SUMS];             /* by line and token; then the staged token's squares */
    ptx_value first_row;              /* of the block */
    ptx_value staged_token, x_row;    /* the token that this thread helps to stage */
    ptx_value row, token, has_output; /* the element of y that this thread finishes */
    ptx_packed operands[OPERANDS];    /* what that needs, loaded before the turns */
} tile;

extern const char *const format_names[];
extern const format formats[];
void decode(const format *form, const block *b, fragment *f);
ptx_value value_of(const fragment *f, int column);
/* The same in a block format, for a quad's column (u32) that is known only at run time. */
ptx_value code_of(const fragment *f, int quad, ptx_value column);

/* Addresses, strides, tokens and rows are u64, columns are u32, and `left` is s32. */
ptx_place element_at(const variant *v, int operand, ptx_value token, ptx_value column);
ptx_value columns_left(ptx_value column);
ptx_packed load_quad(ptx_place first, ptx_value stride, uint32_t dtype, bool is_whole,
                     ptx_value left, int offset);
ptx_value has_line(const team *t, int line);
void stage_lines(team *t, ptx_value column);
void prefetch_lines(const team *t, ptx_value column);
bool reads_quads(const matrix *m);
fragment read_fragment(const team *t, int line, ptx_value left);

/* Gives the sum of the squares of what this thread staged. */
ptx_value stage_x(const tile *t, ptx_value column);
void multiply(const tile *t, ptx_value left);

void write_linear(ptx_writer *w, const variant *v);
void write_embedding(ptx_writer *w, const variant *v);
ptxrt_status plan_call(const ptxrt_call *call, const ptxrt_target *target,
                       const ptxrt_limits *limits, ptxrt_host *host);

#endif
