/* Loads, stores, and conversions between address spaces. */
#include "machine.h"

static access access_of(const instruction *in, const operand *address, access_kind kind)
{
    uint32_t bytes = type_bits(in->type) / 8 * in->vector;

    return (access){in, address, in->space, kind, bytes, bytes, false};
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

static void run_store(warp *w, const instruction *in, lane_mask lanes)
{
    access wanted = access_of(in, in->operands, STORE);
    uint8_t *host[LANES];
    row spare;

    w->stores_collided = false;
    resolve(w, &wanted, lanes, host);
    for (unsigned i = 0; i < in->vector; i++) {
        const uint64_t *values = read_row(w, &in->operands[i + 1], spare);

        FOR_WIDTH(
            type_bits(in->type) / 8, for (EACH_LANE(lane, lanes)) {
                element = values[lane];
                memcpy(host[lane] + i * sizeof element, &element, sizeof element);
            });
        if (w->stores_collided)
            check_agreement(w, in, lanes, host, i, values);
    }
}

bool read_stored_bytes(const warp *w, const instruction *in, unsigned lane, uint8_t *bytes)
{
    size_t element_bytes = type_bits(in->type) / 8;
    row spare;

    for (unsigned i = 0; in->run == run_store && i < in->vector; i++)
        memcpy(bytes + i * element_bytes, &read_row(w, &in->operands[i + 1], spare)[lane],
               element_bytes);
    return in->run == run_store;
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
    if (in->space == PARAM && in->run == run_store)
        return "cannot write an entry's parameter";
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
    .allows = IN_SPACE | VECTOR | CACHE_HINT | CACHE_POLICY | RELAXED | ORDERED | ANY_SCOPE

const opcode memory_opcodes[] = {
    {"ld", PLAIN_TYPES | BYTE_TYPES, "va?*", TRANSFER(run_load) | NON_COHERENT},
    {"ldu", PLAIN_TYPES | BYTE_TYPES, "va", TRANSFER(run_load)},
    {"st", PLAIN_TYPES | BYTE_TYPES, "aw?*", TRANSFER(run_store)},
    {"cvta", ONLY(U64), "ds", .run = run_lanewise, .compute = to_generic, .needs = IN_SPACE},
    {"cvta.to", ONLY(U64), "ds", .run = run_lanewise, .compute = from_generic, .needs = IN_SPACE},
    {"mapa", ADDRESS_TYPES, "dsu", .run = run_map_to_rank, .allows = IN_SPACE, .sm = 90},
    {0},
};
