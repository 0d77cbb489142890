/* atom and red. Lanes take their turns in order. */
#include "machine.h"

#include <pthread.h>

enum { ADD, MINIMUM, MAXIMUM, INCREMENT, DECREMENT, AND, OR, XOR, EXCHANGE, SWAP_IF_EQUAL };

/* Launches from several host threads may update one counter. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static uint64_t sum(const instruction *in, uint64_t old, uint64_t b)
{
    if (!is_float(in->type))
        return old + b;
    if (in->type == F64)
        return f64_bits(as_f64(old) + as_f64(b));
    if (in->space != GLOBAL)
        return f32_bits(as_f32(old) + as_f32(b));
    return flush_subnormal(
        f32_bits(as_f32(flush_subnormal(old, F32)) + as_f32(flush_subnormal(b, F32))), F32);
}

static uint64_t updated(const instruction *in, uint64_t old, uint64_t b, uint64_t c)
{
    uint64_t sign = sign_bit(in->type);

    switch (in->variant) {
    case ADD:
        return sum(in, old, b);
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
    case EXCHANGE:
        return b;
    default:
        return old == b ? c : old;
    }
}

static void run_atomic(warp *w, const instruction *in, lane_mask lanes)
{
    const operand *address = in->operands + in->operands->written;
    uint32_t bytes = type_bits(in->type) / 8;
    access wanted = {in, address, in->space, ATOMIC, bytes, bytes, false};
    uint8_t *host[LANES];
    row spare[2];
    row old = {0};
    const uint64_t *b = read_row(w, address + 1, spare[0]);
    const uint64_t *c = read_row(w, &in->operands[in->operand_count - 1], spare[1]);

    resolve(w, &wanted, lanes, host);
    pthread_mutex_lock(&turn);
    for (EACH_LANE(lane, lanes)) {
        memcpy(&old[lane], host[lane], bytes);

        uint64_t value = updated(in, old[lane], b[lane] & low_bits(8 * bytes), c[lane]);
        memcpy(host[lane], &value, bytes);
    }
    pthread_mutex_unlock(&turn);
    if (in->operands->written)
        write_row(w, in->operands, old, lanes);
}

enum {
    WORDS = ONLY(B32) | ONLY(B64),
    ORDERED_TYPES = ONLY(U32) | ONLY(S32) | ONLY(U64) | ONLY(S64),
    SUMMED_TYPES = ONLY(U32) | ONLY(S32) | ONLY(U64) | FLOAT_TYPES,
};

#define ATOMIC_OP(operation)                                                                       \
    .run = run_atomic, .variant = (operation), .allows = IN_SPACE | RELAXED | ORDERED | ANY_SCOPE

const opcode atomic_opcodes[] = {
    {"atom.add", SUMMED_TYPES, "das", ATOMIC_OP(ADD)},
    {"atom.min", ORDERED_TYPES, "das", ATOMIC_OP(MINIMUM)},
    {"atom.max", ORDERED_TYPES, "das", ATOMIC_OP(MAXIMUM)},
    {"atom.inc", ONLY(U32), "das", ATOMIC_OP(INCREMENT)},
    {"atom.dec", ONLY(U32), "das", ATOMIC_OP(DECREMENT)},
    {"atom.and", WORDS, "das", ATOMIC_OP(AND)},
    {"atom.or", WORDS, "das", ATOMIC_OP(OR)},
    {"atom.xor", WORDS, "das", ATOMIC_OP(XOR)},
    {"atom.exch", WORDS, "das", ATOMIC_OP(EXCHANGE)},
    {"atom.cas", BIT_TYPES, "dass", ATOMIC_OP(SWAP_IF_EQUAL)},
    {"red.add", SUMMED_TYPES, "as", ATOMIC_OP(ADD)},
    {"red.min", ORDERED_TYPES, "as", ATOMIC_OP(MINIMUM)},
    {"red.max", ORDERED_TYPES, "as", ATOMIC_OP(MAXIMUM)},
    {"red.inc", ONLY(U32), "as", ATOMIC_OP(INCREMENT)},
    {"red.dec", ONLY(U32), "as", ATOMIC_OP(DECREMENT)},
    {"red.and", WORDS, "as", ATOMIC_OP(AND)},
    {"red.or", WORDS, "as", ATOMIC_OP(OR)},
    {"red.xor", WORDS, "as", ATOMIC_OP(XOR)},
    {0},
};
