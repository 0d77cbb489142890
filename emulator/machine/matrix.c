/* Moves of 8x8 matrices of 16-bit elements. Each group of four lanes holds a row, two elements to a
 * lane, and lane 8m + r gives the address of row r of matrix m. */
#include "machine.h"

enum { SIDE = 8, ROW_WORDS = 4, ROW_BYTES = 16 };

static void require_whole_warp(warp *w, const instruction *in, lane_mask lanes)
{
    if (lanes != ALL_LANES)
        fault(w, in, FIRST_LANE(lanes), CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "a matrix needs all 32 lanes, but lane %u has exited or never ran",
              FIRST_LANE(~lanes));
}

static void transpose(uint64_t *restrict out, const uint64_t *restrict fragments)
{
    for (int lane = 0; lane < LANES; lane++) {
        int column = lane / ROW_WORDS;
        const uint64_t *above = &fragments[lane % ROW_WORDS * 2 * ROW_WORDS + column / 2];
        int shift = column % 2 * 16;

        out[lane] = (above[0] >> shift & 0xffff) | (above[ROW_WORDS] >> shift & 0xffff) << 16;
    }
}

static access rows_at(const instruction *in, const operand *address, access_kind kind)
{
    return (access){in, address, in->space, kind, ROW_BYTES, .alignment = ROW_BYTES};
}

/* Lanes touch each other's rows, so the warp's accesses are ordered on either side. */
static void load_matrices(warp *w, const instruction *in, lane_mask lanes, bool transposes)
{
    unsigned count = in->operand_count - 1;
    access wanted = rows_at(in, &in->operands[count], LOAD);
    uint8_t *host[LANES];

    require_whole_warp(w, in, lanes);
    order_lanes(w, ALL_LANES);
    resolve(w, &wanted, low_bits(count * SIDE), host);
    order_lanes(w, ALL_LANES);
    for (unsigned m = 0; m < count; m++) {
        row fragments = {0};

        for (int lane = 0; lane < LANES; lane++)
            memcpy(&fragments[lane], host[m * SIDE + lane / ROW_WORDS] + lane % ROW_WORDS * 4, 4);
        if (transposes)
            transpose(w->registers[in->operands[m].index], fragments);
        else
            write_row(w, &in->operands[m], fragments, ALL_LANES);
    }
}

static void store_matrices(warp *w, const instruction *in, lane_mask lanes, bool transposes)
{
    unsigned count = in->operand_count - 1;
    row words[ROW_WORDS] = {{0}};
    access wanted = rows_at(in, in->operands, STORE);

    require_whole_warp(w, in, lanes);
    for (unsigned m = 0; m < count; m++) {
        row spare, transposed;
        const uint64_t *fragments = read_row(w, &in->operands[m + 1], spare);

        if (transposes)
            transpose(transposed, fragments);
        for (int lane = 0; lane < LANES; lane++)
            words[lane % ROW_WORDS][m * SIDE + lane / ROW_WORDS] =
                (transposes ? transposed : fragments)[lane];
    }
    wanted.values = (const uint64_t *[]){words[0], words[1], words[2], words[3]};
    order_lanes(w, ALL_LANES);
    store_values(w, &wanted, low_bits(count * SIDE));
    order_lanes(w, ALL_LANES);
}

static void move_matrix(warp *w, const instruction *in, lane_mask lanes)
{
    row spare, transposed;

    require_whole_warp(w, in, lanes);
    transpose(transposed, read_row(w, &in->operands[1], spare));
    write_row(w, in->operands, transposed, ALL_LANES);
}

FINISH(load_straight, load_matrices, false)
FINISH(load_transposed, load_matrices, true)
FINISH(store_straight, store_matrices, false)
FINISH(store_transposed, store_matrices, true)

/* From here on, the type and vector are those of one lane's access. */
static const char *prepare_rows(instruction *in, requirement *least)
{
    (void)least;
    in->type = B32;
    in->vector = ROW_WORDS;
    if (!(in->flags & ALIGNED))
        return "needs .aligned";
    return in->space == SHARED || in->space == GENERIC ? NULL : "takes only shared memory";
}

#define TOGETHER(function) .run = run_collective, .finish = (function), .variant = ALIGNED_WARP
#define ROWS(function)                                                                             \
    TOGETHER(function), .prepare = prepare_rows, .allows = IN_SPACE | ALIGNED, .needs = MATRICES

const opcode matrix_opcodes[] = {
    {"ldmatrix.sync.m8n8", ONLY(B16), "Na", ROWS(load_straight), .sm = 75},
    {"ldmatrix.sync.m8n8.trans", ONLY(B16), "Na", ROWS(load_transposed), .sm = 75},
    {"stmatrix.sync.m8n8", ONLY(B16), "aU", ROWS(store_straight), .sm = 90},
    {"stmatrix.sync.m8n8.trans", ONLY(B16), "aU", ROWS(store_transposed), .sm = 90},
    {"movmatrix.sync.m8n8.trans", ONLY(B16), "nu", TOGETHER(move_matrix), .needs = ALIGNED,
     .sm = 75, .version = 78},
    {0},
};
