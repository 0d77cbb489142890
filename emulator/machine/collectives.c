/* Instructions that lanes execute together: shuffles, votes, reductions, matches and bar.warp.sync.
 * Lanes that come early stop until the rest of their member mask has come, or exited. */
#include "machine.h"

#include <math.h>

static void note_members(warp *w, const instruction *in, lane_mask lanes)
{
    static const operand everyone = {.kind = IMMEDIATE, .value = ALL_LANES};
    const operand *mask = in->variant ? &everyone : &in->operands[in->operand_count - 1];
    row spare;
    const uint64_t *members = read_row(w, mask, spare);

    for (EACH_LANE(lane, lanes)) {
        w->members[lane] = (lane_mask)members[lane];
        if (!(members[lane] & LANE(lane)))
            fault(w, in, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "lane %u is not in its own member mask 0x%08x", lane, (lane_mask)members[lane]);
    }
}

/* Whether each lane's live members are all here, and name the same mask. */
static bool all_present(const warp *w, lane_mask lanes, lane_mask here)
{
    while (lanes) {
        uint64_t members = w->members[FIRST_LANE(lanes)];

        if (members & w->live & ~here)
            return false;
        for (EACH_LANE(lane, members & w->live))
            if (w->members[lane] != members)
                return false;
        lanes &= ~members;
    }
    return true;
}

/* The usual case: the whole warp is here, and the instruction names it by a constant. */
static bool is_whole_warp(const instruction *in, lane_mask lanes)
{
    return lanes == ALL_LANES &&
           (in->variant || (in->operands[in->operand_count - 1].kind == IMMEDIATE &&
                            in->operands[in->operand_count - 1].value == ALL_LANES));
}

void run_collective(warp *w, const instruction *in, lane_mask lanes)
{
    if (is_whole_warp(in, lanes)) {
        for (int lane = 0; lane < LANES; lane++)
            w->members[lane] = ALL_LANES;
        in->finish(w, in, lanes);
        return;
    }
    note_members(w, in, lanes);
    if (all_present(w, lanes, lanes)) {
        in->finish(w, in, lanes);
        return;
    }
    w->gathering |= lanes;
    park(w, lanes, w->next);
}

static const instruction *gathered_at(const warp *w, unsigned lane)
{
    return &w->cluster->code[w->place[lane] - 1];
}

/* Lanes may meet from different instructions of one kind, unless those are .aligned. */
static bool finish_group(warp *w, lane_mask group)
{
    const instruction *first = gathered_at(w, FIRST_LANE(group));

    for (EACH_LANE(lane, group)) {
        const instruction *in = gathered_at(w, lane);

        if (in->finish != first->finish)
            return false;
        if (in != first && (in->variant == ALIGNED_WARP || (in->flags & ALIGNED)))
            fault(w, in, lane, CUDA_ERROR_LAUNCH_FAILED,
                  "divergent barrier: other lanes of this warp are at the one on line %u",
                  first->line);
    }
    if (first->variant != NAMED_LANES) {
        first->finish(w, first, group);
        return true;
    }
    for (EACH_LANE(lane, group))
        first->finish(w, gathered_at(w, lane), LANE(lane));
    return true;
}

void finish_gathered(warp *w)
{
    for (lane_mask left = w->gathering; left;) {
        unsigned lane = FIRST_LANE(left);
        lane_mask group = w->members[lane] & w->live;

        if (all_present(w, LANE(lane), w->gathering) && finish_group(w, group))
            w->gathering &= ~group;
        left &= ~group;
    }
}

/* Each lane offers its first source to the others. */
static void run_offer(warp *w, const instruction *in, lane_mask lanes)
{
    row spare;
    const uint64_t *values = read_row(w, &in->operands[in->operands[1].written ? 2 : 1], spare);

    copy_lanes(w->offered, values, lanes);
    if (lanes == w->live)
        w->loads_finished = ++w->time;
    run_collective(w, in, lanes);
}

typedef enum shuffle_mode { UP, DOWN, BUTTERFLY, INDEXED } shuffle_mode;

/* Gives the lane to read from, or -1 when that is out of the lane's segment. */
static inline int partner_of(shuffle_mode mode, int lane, int b, uint64_t c)
{
    int segment = (int)(c >> 8 & 31);
    int bound = (lane & segment) | ((int)(c & 31) & ~segment);
    int partner = mode == UP          ? lane - b
                  : mode == DOWN      ? lane + b
                  : mode == BUTTERFLY ? lane ^ b
                                      : (lane & segment) | (b & ~segment);

    return (mode == UP ? partner >= bound : partner <= bound) ? partner : -1;
}

__attribute__((always_inline)) static inline void shuffle(warp *w, const instruction *in,
                                                          lane_mask lanes, shuffle_mode mode)
{
    row spare[2];
    const uint64_t *b = read_row(w, &in->operands[3], spare[0]);
    const uint64_t *c = read_row(w, &in->operands[4], spare[1]);
    uint64_t *out = w->registers[in->operands->index];
    lane_mask in_range = 0;

    for (EACH_LANE(lane, lanes)) {
        int partner = partner_of(mode, (int)lane, (int)(b[lane] & 31), c[lane]);
        unsigned from = partner < 0 ? lane : (unsigned)partner;

        in_range |= (lane_mask)(partner >= 0) << lane;
        out[lane] = w->offered[from];
        if (!(w->members[lane] & w->live & LANE(from)))
            shuffle_absent(w, in, lane, from);
        else if (w->holds_undefined)
            shuffle_undefined(w, in, lane, from);
    }
    write_mask(w, &in->operands[1], in_range, lanes);
}

/* Reductions mostly shuffle a whole warp by a constant, where every partner is there. */
static void shuffle_butterfly(warp *w, const instruction *in, lane_mask lanes)
{
    const operand *b = &in->operands[3], *c = &in->operands[4];
    uint64_t *out = w->registers[in->operands->index];

    if (!is_whole_warp(in, lanes) || w->holds_undefined || b->kind != IMMEDIATE ||
        c->kind != IMMEDIATE || c->value != LANES - 1) {
        shuffle(w, in, lanes, BUTTERFLY);
        return;
    }
    for (unsigned lane = 0, flip = b->value % LANES; lane < LANES; lane++)
        out[lane] = w->offered[lane ^ flip];
    write_mask(w, &in->operands[1], ALL_LANES, lanes);
}

static void run_vote(warp *w, const instruction *in, lane_mask lanes)
{
    lane_mask votes = read_mask(w, &in->operands[1]);

    for (EACH_LANE(lane, lanes))
        w->offered[lane] = votes & LANE(lane);
    run_collective(w, in, lanes);
}

typedef enum vote_mode { BALLOT, ALL, ANY, UNANIMOUS } vote_mode;

static void vote(warp *w, const instruction *in, lane_mask lanes, vote_mode mode)
{
    while (lanes) {
        lane_mask voters = w->members[FIRST_LANE(lanes)] & w->live;
        operand ayes = {.kind = IMMEDIATE};
        row spare;

        for (EACH_LANE(lane, voters))
            ayes.value |= w->offered[lane];

        bool holds = ayes.value == voters || (mode != ALL && (mode == ANY) == (ayes.value != 0));
        if (mode == BALLOT)
            write_row(w, in->operands, read_row(w, &ayes, spare), lanes & voters);
        else
            write_mask(w, in->operands, holds ? ALL_LANES : 0, lanes & voters);
        lanes &= ~voters;
    }
}

typedef enum reduction { SUM, MINIMUM, MAXIMUM, AND, OR, XOR } reduction;

static uint32_t combined(reduction op, uint32_t a, uint32_t b, uint32_t sign)
{
    if (op == MINIMUM || op == MAXIMUM)
        return ((a ^ sign) < (b ^ sign)) == (op == MINIMUM) ? a : b;
    return op == SUM ? a + b : op == AND ? a & b : op == OR ? a | b : a ^ b;
}

static void reduce(warp *w, const instruction *in, lane_mask lanes, reduction op)
{
    while (lanes) {
        lane_mask group = w->members[FIRST_LANE(lanes)] & w->live;
        uint32_t total = w->offered[FIRST_LANE(group)];

        for (EACH_LANE(lane, group & (group - 1)))
            total = combined(op, total, w->offered[lane], sign_bit(in->type));
        for (EACH_LANE(lane, lanes & group))
            w->registers[in->operands->index][lane] = total;
        lanes &= ~group;
    }
}

typedef enum extreme { LEAST, MOST, LEAST_SIZE, MOST_SIZE } extreme;

/* A NaN loses, unless .NaN is given, and +0 is above -0. */
static void find_extreme(warp *w, const instruction *in, lane_mask lanes, extreme kind)
{
    bool wants_most = kind == MOST || kind == MOST_SIZE;

    while (lanes) {
        lane_mask group = w->members[FIRST_LANE(lanes)] & w->live;
        float best = NAN;
        bool has_nan = false;

        for (EACH_LANE(lane, group)) {
            float value = as_f32(w->offered[lane] & (kind >= LEAST_SIZE ? INT32_MAX : UINT32_MAX));

            has_nan |= isnan(value);
            if (isnan(best) || (wants_most ? value > best : value < best) ||
                (value == best && !signbit(value) == wants_most))
                best = value;
        }
        for (EACH_LANE(lane, lanes & group))
            w->registers[in->operands->index][lane] =
                isnan(best) || (has_nan && (in->flags & KEEP_NAN)) ? F32_NAN : f32_bits(best);
        lanes &= ~group;
    }
}

static void match(warp *w, const instruction *in, lane_mask lanes, vote_mode mode)
{
    for (EACH_LANE(lane, lanes)) {
        lane_mask group = w->members[lane] & w->live;
        lane_mask same = 0;

        for (EACH_LANE(other, group))
            if (!((w->offered[other] ^ w->offered[lane]) & low_bits(type_bits(in->type))))
                same |= LANE(other);
        w->registers[in->operands->index][lane] = mode == ANY || same == group ? same : 0;
        if (mode == ALL)
            write_mask(w, &in->operands[1], same == group ? ALL_LANES : 0, LANE(lane));
    }
}

static void elect_leader(warp *w, const instruction *in, lane_mask lanes)
{
    for (EACH_LANE(lane, lanes)) {
        unsigned leader = FIRST_LANE(w->members[lane] & w->live);

        w->registers[in->operands->index][lane] = leader;
        write_mask(w, &in->operands[1], LANE(leader), LANE(lane));
    }
}

FINISH(shuffle_up, shuffle, UP)
FINISH(shuffle_down, shuffle, DOWN)
FINISH(shuffle_indexed, shuffle, INDEXED)
FINISH(vote_ballot, vote, BALLOT)
FINISH(vote_all, vote, ALL)
FINISH(vote_any, vote, ANY)
FINISH(vote_unanimous, vote, UNANIMOUS)
FINISH(reduce_sum, reduce, SUM)
FINISH(reduce_minimum, reduce, MINIMUM)
FINISH(reduce_maximum, reduce, MAXIMUM)
FINISH(reduce_and, reduce, AND)
FINISH(reduce_or, reduce, OR)
FINISH(reduce_xor, reduce, XOR)
FINISH(find_least, find_extreme, LEAST)
FINISH(find_most, find_extreme, MOST)
FINISH(find_least_size, find_extreme, LEAST_SIZE)
FINISH(find_most_size, find_extreme, MOST_SIZE)
FINISH(match_any, match, ANY)
FINISH(match_all, match, ALL)

static void synchronise_lanes(warp *w, const instruction *in, lane_mask lanes)
{
    (void)in;
    while (lanes) {
        lane_mask members = w->members[FIRST_LANE(lanes)];

        order_lanes(w, members);
        lanes &= ~members;
    }
}

static void run_active_mask(warp *w, const instruction *in, lane_mask lanes)
{
    for (EACH_LANE(lane, lanes))
        w->registers[in->operands->index][lane] = lanes;
}

#define SHUFFLE(function)                                                                          \
    ONLY(B32), "d|suuu", .run = run_offer, .finish = (function), .passes = SHUFFLES
#define VOTE(function) ONLY(PRED), "qpu", .run = run_vote, .finish = (function)
#define REDUX(types, function) types, "dsu", .run = run_offer, .finish = (function), .sm = 80
#define REDUX_F32(function)                                                                        \
    ONLY(F32), "dsu", .run = run_offer, .finish = (function), .allows = KEEP_NAN, .sm = 100
#define MATCH(shape, function)                                                                     \
    ONLY(B32) | ONLY(B64), shape, .run = run_offer, .finish = (function), .sm = 70

const opcode warp_opcodes[] = {
    {"shfl.sync.bfly", SHUFFLE(shuffle_butterfly)},
    {"shfl.sync.idx", SHUFFLE(shuffle_indexed)},
    {"shfl.sync.up", SHUFFLE(shuffle_up)},
    {"shfl.sync.down", SHUFFLE(shuffle_down)},
    {"vote.sync.all", VOTE(vote_all)},
    {"vote.sync.any", VOTE(vote_any)},
    {"vote.sync", VOTE(vote_unanimous), .needs = UNIFORM},
    {"vote.sync.ballot", ONLY(B32), "dpu", .run = run_vote, .finish = vote_ballot},
    {"redux.sync.add", REDUX(ONLY(U32) | ONLY(S32), reduce_sum)},
    {"redux.sync.min", REDUX(ONLY(U32) | ONLY(S32), reduce_minimum)},
    {"redux.sync.max", REDUX(ONLY(U32) | ONLY(S32), reduce_maximum)},
    {"redux.sync.and", REDUX(ONLY(B32), reduce_and)},
    {"redux.sync.or", REDUX(ONLY(B32), reduce_or)},
    {"redux.sync.xor", REDUX(ONLY(B32), reduce_xor)},
    {"redux.sync.min", REDUX_F32(find_least)},
    {"redux.sync.max", REDUX_F32(find_most)},
    {"redux.sync.min.abs", REDUX_F32(find_least_size)},
    {"redux.sync.max.abs", REDUX_F32(find_most_size)},
    {"match.any.sync", MATCH("nsu", match_any)},
    {"match.all.sync", MATCH("n|su", match_all)},
    {"elect.sync", UNTYPED, "n|u", .run = run_collective, .finish = elect_leader, .sm = 90,
     .version = 80},
    {"bar.warp.sync", UNTYPED, "u", .run = run_collective, .finish = synchronise_lanes},
    {"activemask", ONLY(B32), "d", .run = run_active_mask},
    {0},
};
