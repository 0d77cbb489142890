/* atom and red. Lanes take their turns in order. */
#include "machine.h"

#include <math.h>
#include <pthread.h>

enum { ADD, MINIMUM, MAXIMUM, INCREMENT, DECREMENT, AND, OR, XOR, EXCHANGE, SWAP_IF_EQUAL };

/* Launches from several host threads may update one counter. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static uint64_t sum(const instruction *in, uint64_t old, uint64_t b, bool flushes)
{
    if (!is_float(in->type))
        return old + b;
    if (in->type == F64)
        return f64_bits(as_f64(old) + as_f64(b));
    if (!flushes)
        return f32_bits(as_f32(old) + as_f32(b));
    return flush_subnormal(
        f32_bits(as_f32(flush_subnormal(old, F32)) + as_f32(flush_subnormal(b, F32))), F32);
}

static uint64_t updated_halves(const instruction *in, uint64_t old, uint64_t given)
{
    value_type type = element_type(in->type);
    uint64_t result = 0;

    for (unsigned shift = 0; shift < type_bits(in->type); shift += 16) {
        double a = float_value(old >> shift & 0xffff, type);
        double b = float_value(given >> shift & 0xffff, type);
        bool is_less = a < b || (a == b && signbit(a));
        bool keeps_a = isnan(b) || (!isnan(a) && is_less == (in->variant == MINIMUM));

        result |= round_float(in->variant == ADD ? a + b : keeps_a ? a : b, type, RN) << shift;
    }
    return result;
}

static uint64_t updated(const instruction *in, uint64_t old, uint64_t b, bool is_global)
{
    uint64_t sign = sign_bit(in->type);

    if (ONLY(in->type) & (F16_TYPES | BF16_TYPES))
        return updated_halves(in, old, b);
    switch (in->variant) {
    case ADD:
        return sum(in, old, b, is_global);
    case MINIMUM:
    case MAXIMUM:
        return ((old ^ sign) < (b ^ sign)) == (in->variant == MINIMUM) ? old : b;
    case INCREMENT:
        return old >= b ? 0 : old + 1;
    case DECREMENT:
        return !old || old > b ? b : old - 1;
    case AND:
        return old & b;
    case OR:
        return old | b;
    case XOR:
        return old ^ b;
    default:
        return b;
    }
}

static void update_lane(warp *w, const access *wanted, unsigned lane, uint8_t *host)
{
    const instruction *in = wanted->in;
    size_t bytes = type_bits(in->type) / 8;
    const operand *sources = wanted->address + 1;
    bool is_global = !(w->cluster->request.shared_lanes & LANE(lane));
    uint64_t old[MAX_VECTOR] = {0};
    bool stores = true;

    for (unsigned i = 0; i < in->vector; i++) {
        memcpy(&old[i], host + i * bytes, bytes);
        if (in->variant == SWAP_IF_EQUAL)
            stores &= old[i] == (lane_value(w, sources++, lane) & low_bits(8 * bytes));
    }
    for (unsigned i = 0; stores && i < in->vector; i++) {
        uint64_t given = lane_value(w, sources++, lane) & low_bits(8 * bytes);
        uint64_t value = updated(in, old[i], given, is_global);

        memcpy(host + i * bytes, &value, bytes);
    }
    for (unsigned i = 0; in->operands->written && i < in->vector; i++)
        w->registers[in->operands[i].index][lane] = old[i];
}

static void run_atomic(warp *w, const instruction *in, lane_mask lanes)
{
    const operand *address = in->operands + in->operands->written * in->vector;
    uint32_t bytes = type_bits(in->type) / 8 * in->vector;
    access wanted = {in, address, in->space, ATOMIC, bytes, bytes, .is_strong = true};
    uint8_t *host[LANES];

    resolve(w, &wanted, lanes, host);
    pthread_mutex_lock(&turn);
    for (EACH_LANE(lane, lanes))
        update_lane(w, &wanted, lane, host[lane]);
    pthread_mutex_unlock(&turn);
    if (in->operands->written)
        notice_spin(w, in, host[FIRST_LANE(lanes)],
                    w->registers[in->operands->index][FIRST_LANE(lanes)]);
}

static const char *check_atomic(instruction *in, requirement *least)
{
    unsigned rows = in->operands->written + 1 + (in->variant == SWAP_IF_EQUAL);

    if (in->space != SHARED && in->space < SHARED_CLUSTER)
        return "takes only global or shared memory";
    if (in->operand_count != rows * in->vector + 1 + !!(in->flags & CACHE_POLICY))
        return "takes a cache policy with .L2::cache_hint, and only then";
    if (element_type(in->type) == BF16 || in->vector > 1)
        least->sm = 90;
    if (!(in->flags & VECTOR))
        return NULL;
    least->version = 81;
    if (in->space < GLOBAL)
        return "takes a vector only in global memory";
    return type_bits(in->type) * in->vector > 128 ? "has no such vector form" : NULL;
}

enum {
    WORDS = ONLY(B32) | ONLY(B64),
    SUMMED_TYPES = ONLY(U32) | ONLY(S32) | ONLY(U64) | ONLY(F64),
    HALF_TYPES = F16_TYPES | BF16_TYPES,
};

#define ATOMIC_OP(operation, modifiers)                                                            \
    .run = run_atomic, .prepare = check_atomic, .variant = (operation),                            \
    .allows = IN_SPACE | RELAXED | ORDERED | ANY_SCOPE | CACHE_POLICY | (modifiers)
// clang-format off
#define ATOM_AND_RED(name, types, ...)                                                             \
    {"atom." name, types, "vaw?*", __VA_ARGS__}, {"red." name, types, "aw?*", __VA_ARGS__}
// clang-format on

const opcode atomic_opcodes[] = {
    ATOM_AND_RED("add", SUMMED_TYPES, ATOMIC_OP(ADD, 0)),
    ATOM_AND_RED("add", ONLY(F32), ATOMIC_OP(ADD, VECTOR)),
    ATOM_AND_RED("min", WORD_INTEGERS, ATOMIC_OP(MINIMUM, 0)),
    ATOM_AND_RED("max", WORD_INTEGERS, ATOMIC_OP(MAXIMUM, 0)),
    ATOM_AND_RED("inc", ONLY(U32), ATOMIC_OP(INCREMENT, 0)),
    ATOM_AND_RED("dec", ONLY(U32), ATOMIC_OP(DECREMENT, 0)),
    ATOM_AND_RED("and", WORDS, ATOMIC_OP(AND, 0)),
    ATOM_AND_RED("or", WORDS, ATOMIC_OP(OR, 0)),
    ATOM_AND_RED("xor", WORDS, ATOMIC_OP(XOR, 0)),
    ATOM_AND_RED("add.noftz", HALF_TYPES, ATOMIC_OP(ADD, VECTOR)),
    ATOM_AND_RED("min.noftz", HALF_TYPES, ATOMIC_OP(MINIMUM, 0), .needs = VECTOR),
    ATOM_AND_RED("max.noftz", HALF_TYPES, ATOMIC_OP(MAXIMUM, 0), .needs = VECTOR),
    {"atom.exch", WORDS | ONLY(B128), "vaw?*", ATOMIC_OP(EXCHANGE, 0)},
    {"atom.cas", BIT_TYPES | ONLY(B128), "vaww", ATOMIC_OP(SWAP_IF_EQUAL, 0)},
    {0},
};
