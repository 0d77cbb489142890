/* Loads, stores, and conversions between address spaces. */
#include "machine.h"

static access access_of(const instruction *in, const operand *address, access_kind kind)
{
    uint32_t bytes = type_bits(in->type) / 8 * in->vector;

    return (access){
        in, address, in->space, kind, bytes, bytes, .is_strong = in->flags & (RELAXED | ORDERED)};
}

/* Each width has its own loop, so that the copy is one host instruction. */
#define FOR_WIDTH(bytes, statement)                                                                \
    do {                                                                                           \
        if ((bytes) == 4) {                                                                        \
            uint32_t element;                                                                      \
            statement                                                                              \
        } else if ((bytes) == 8) {                                                                 \
            uint64_t element;                                                                      \
            statement                                                                              \
        } else if ((bytes) == 2) {                                                                 \
            uint16_t element;                                                                      \
            statement                                                                              \
        } else {                                                                                   \
            uint8_t element;                                                                       \
            statement                                                                              \
        }                                                                                          \
    } while (0)

static void load_row(uint64_t *out, uint8_t *const *host, unsigned index, value_type type,
                     lane_mask lanes)
{
    uint64_t sign = sign_bit(type);

    FOR_WIDTH(
        type_bits(type) / 8, for (EACH_LANE(lane, lanes)) {
            memcpy(&element, host[lane] + index * sizeof element, sizeof element);
            out[lane] = (element ^ sign) - sign;
        });
}

static void run_load(warp *w, const instruction *in, lane_mask lanes)
{
    access wanted = access_of(in, &in->operands[in->vector], LOAD);
    uint8_t *host[LANES];

    if ((in->flags & NON_COHERENT) && w->cluster->job->shape.is_dependent)
        fault(w, in, FIRST_LANE(lanes), CUDA_ERROR_LAUNCH_FAILED,
              "ld.global.nc in a dependent launch: ptxas may move it above griddepcontrol.wait");
    resolve(w, &wanted, lanes, host);
    for (unsigned i = 0; i < in->vector; i++)
        load_row(w->registers[in->operands[i].index], host, i, in->type, lanes);
    if (in->flags & (RELAXED | ORDERED | VOLATILE))
        notice_spin(w, in, host[FIRST_LANE(lanes)],
                    w->registers[in->operands->index][FIRST_LANE(lanes)]);
}

/* A parameter at a constant address is the same in every lane. */
static void run_load_constant(warp *w, const instruction *in, lane_mask lanes)
{
    access wanted = access_of(in, &in->operands[in->vector], LOAD);
    unsigned first = FIRST_LANE(lanes);
    uint8_t *host[LANES];
    row values;

    resolve(w, &wanted, LANE(first), host);
    for (unsigned i = 0; i < in->vector; i++) {
        load_row(values, host, i, in->type, LANE(first));

        operand constant = {.kind = IMMEDIATE, .value = values[first]};
        write_row(w, &in->operands[i], read_row(w, &constant, values), lanes);
    }
}

/* Lanes may store to one place in shared memory together, if they store the same. */
static void check_agreement(warp *w, const instruction *in, lane_mask lanes, uint8_t *const *host,
                            unsigned index, const uint64_t *values)
{
    row stored;

    load_row(stored, host, index, in->type, lanes);
    for (EACH_LANE(lane, lanes))
        if ((stored[lane] ^ values[lane]) & low_bits(type_bits(in->type)))
            fault(w, in, lane, CUDA_ERROR_LAUNCH_FAILED,
                  "shared-memory race: lanes of one warp store different values to one address");
}

void store_values(warp *w, const access *wanted, lane_mask lanes)
{
    const instruction *in = wanted->in;
    uint8_t *host[LANES];

    w->stores_collided = false;
    resolve(w, wanted, lanes, host);
    for (unsigned i = 0; i < in->vector; i++) {
        const uint64_t *values = wanted->values[i];

        FOR_WIDTH(
            type_bits(in->type) / 8, for (EACH_LANE(lane, lanes)) {
                element = values[lane];
                memcpy(host[lane] + i * sizeof element, &element, sizeof element);
            });
        if (w->stores_collided)
            check_agreement(w, in, lanes, host, i, values);
    }
}

static void run_store(warp *w, const instruction *in, lane_mask lanes)
{
    access wanted = access_of(in, in->operands, STORE);
    const uint64_t *values[MAX_VECTOR];
    row spare[MAX_VECTOR];

    for (unsigned i = 0; i < in->vector; i++)
        values[i] = read_row(w, &in->operands[i + 1], spare[i]);
    wanted.values = values;
    store_values(w, &wanted, lanes);
}

void gather_stored_bytes(const access *wanted, unsigned lane, uint8_t *bytes)
{
    size_t element_bytes = type_bits(wanted->in->type) / 8;

    for (unsigned i = 0; i < wanted->in->vector; i++)
        memcpy(bytes + i * element_bytes, &wanted->values[i][lane], element_bytes);
}

static const char *prepare_transfer(instruction *in, requirement *least)
{
    unsigned bits = type_bits(in->type) * in->vector;

    if (bits > 256 || (bits == 256 && in->space < GLOBAL) || (in->vector == 8 && bits != 256))
        return "has no such vector form";
    if (bits == 256)
        *least = (requirement){100, 88};
    if (in->operand_count != in->vector + 1 + !!(in->flags & CACHE_POLICY))
        return "takes a cache policy with .L2::cache_hint, and only then";
    if ((in->flags & NON_COHERENT) && in->space != GLOBAL)
        return "takes .nc only with .global";
    if ((in->space == PARAM || in->space == CONSTANT) && in->run == run_store)
        return "cannot write a constant or an entry's parameter";
    if (in->space == PARAM && in->operands[in->vector].kind == IMMEDIATE)
        in->run = run_load_constant;
    return NULL;
}

static void to_generic(uint64_t *restrict out, const uint64_t *const *sources,
                       const instruction *in)
{
    for (int lane = 0; lane < LANES; lane++)
        out[lane] = sources[0][lane] + window_of(in->space);
}

static void from_generic(uint64_t *restrict out, const uint64_t *const *sources,
                         const instruction *in)
{
    for (int lane = 0; lane < LANES; lane++)
        out[lane] = sources[0][lane] - window_of(in->space);
}

static uint32_t rank_at(const warp *w, uint32_t address)
{
    return address >> RANK_SHIFT ? (address >> RANK_SHIFT) - 1 : w->block->rank;
}

static void run_test_space(warp *w, const instruction *in, lane_mask lanes)
{
    lane_mask holds = 0;

    for (EACH_LANE(lane, lanes)) {
        uint64_t address = lane_value(w, &in->operands[1], lane);
        state_space found = space_of(address);
        bool is_remote = found == SHARED && rank_at(w, address) != w->block->rank;

        /* An entry's parameters lie within the global window. */
        if ((found == in->space && !is_remote) ||
            (found == SHARED && in->space == SHARED_CLUSTER) ||
            (found == PARAM && in->space == GLOBAL))
            holds |= LANE(lane);
    }
    write_mask(w, in->operands, holds, lanes);
}

static void run_find_rank(warp *w, const instruction *in, lane_mask lanes)
{
    for (EACH_LANE(lane, lanes))
        w->registers[in->operands->index][lane] = rank_at(w, lane_value(w, &in->operands[1], lane));
}

/* A function's parameter is a local variable. */
static const char *prepare_to_generic(instruction *in, requirement *least)
{
    (void)least;
    if (in->space == PARAM && in->operands[1].kind == IN_FRAME)
        in->space = LOCAL;
    return NULL;
}

static void run_map_to_rank(warp *w, const instruction *in, lane_mask lanes)
{
    row spare[2];
    const uint64_t *addresses = read_row(w, &in->operands[1], spare[0]);
    const uint64_t *ranks = read_row(w, &in->operands[2], spare[1]);
    uint64_t rank_bits = low_bits(32) & ~low_bits(RANK_SHIFT);

    for (EACH_LANE(lane, lanes)) {
        uint32_t rank = ranks[lane];

        /* Only using the address of a block that is not there is a fault. */
        rank = rank < MAX_CLUSTER_BLOCKS ? rank : MAX_CLUSTER_BLOCKS;
        w->registers[in->operands->index][lane] =
            (addresses[lane] & ~rank_bits) | (uint64_t)(rank + 1) << RANK_SHIFT;
    }
}

#define TRANSFER(function)                                                                         \
    .run = (function), .prepare = prepare_transfer,                                                \
    .allows =                                                                                      \
        IN_SPACE | VECTOR | CACHE_HINT | CACHE_POLICY | RELAXED | ORDERED | VOLATILE | ANY_SCOPE

const opcode memory_opcodes[] = {
    {"ld", PLAIN_TYPES | BYTE_TYPES | ONLY(B128), "va?*", TRANSFER(run_load) | NON_COHERENT,
     .passes = LOADS},
    {"ldu", PLAIN_TYPES | BYTE_TYPES, "va", TRANSFER(run_load)},
    {"st", PLAIN_TYPES | BYTE_TYPES | ONLY(B128), "aw?*", TRANSFER(run_store)},
    {"cvta", ONLY(U64), "ds", LANEWISE(to_generic), .needs = IN_SPACE,
     .prepare = prepare_to_generic},
    {"cvta.to", ONLY(U64), "ds", LANEWISE(from_generic), .needs = IN_SPACE},
    {"isspacep", UNTYPED, "q*", .run = run_test_space, .needs = IN_SPACE},
    {"getctarank", ADDRESS_TYPES, "ns", .run = run_find_rank, .allows = IN_SPACE, .sm = 90},
    {"mapa", ADDRESS_TYPES, "dsu", .run = run_map_to_rank, .allows = IN_SPACE, .sm = 90},
    {0},
};
