/* Sums that pass a carry from one instruction to the next. A difference adds the complement, so the
 * flag is set when there is no borrow: nvcc's 128-bit division reads it so, through addc. */
#include "machine.h"

/* An instruction's `variant`. */
enum { TAKES = 1, GIVES = 2, SUBTRACTS = 4, LOW_PRODUCT = 8, HIGH_PRODUCT = 16 };

static void run_with_carry(warp *w, const instruction *in, lane_mask lanes)
{
    unsigned bits = type_bits(in->type);
    uint64_t mask = low_bits(bits), sign = sign_bit(in->type);
    row spare[3];
    const uint64_t *first = read_row(w, &in->operands[1], spare[0]);
    const uint64_t *second = read_row(w, &in->operands[2], spare[1]);
    const uint64_t *last = read_row(w, &in->operands[in->operand_count - 1], spare[2]);
    lane_mask carried = 0;

    for (EACH_LANE(lane, lanes)) {
        uint64_t a = extend(first[lane], mask, sign), b = extend(second[lane], mask, sign);
        uint64_t left = in->variant & LOW_PRODUCT    ? a * b
                        : in->variant & HIGH_PRODUCT ? high_product(a, b, bits, sign)
                                                     : a;
        uint64_t right = in->variant & SUBTRACTS ? ~last[lane] : last[lane];
        bool carry = in->variant & TAKES ? w->carry & LANE(lane) : in->variant & SUBTRACTS;
        unsigned __int128 sum = (unsigned __int128)(left & mask) + (right & mask) + carry;

        w->registers[in->operands->index][lane] = sum & mask;
        carried |= (lane_mask)(sum >> bits & 1) << lane;
    }
    if (in->variant & GIVES)
        w->carry = (w->carry & ~lanes) | carried;
}

#define CARRYING(shape, how) WORD_INTEGERS, shape, .run = run_with_carry, .variant = (how)

const opcode carry_opcodes[] = {
    {"add.cc", CARRYING("dss", GIVES)},
    {"addc", CARRYING("dss", TAKES)},
    {"addc.cc", CARRYING("dss", TAKES | GIVES)},
    {"sub.cc", CARRYING("dss", SUBTRACTS | GIVES)},
    {"subc", CARRYING("dss", SUBTRACTS | TAKES)},
    {"subc.cc", CARRYING("dss", SUBTRACTS | TAKES | GIVES)},
    {"mad.lo.cc", CARRYING("dsss", LOW_PRODUCT | GIVES)},
    {"mad.hi.cc", CARRYING("dsss", HIGH_PRODUCT | GIVES)},
    {"madc.lo", CARRYING("dsss", LOW_PRODUCT | TAKES)},
    {"madc.hi", CARRYING("dsss", HIGH_PRODUCT | TAKES)},
    {"madc.lo.cc", CARRYING("dsss", LOW_PRODUCT | TAKES | GIVES)},
    {"madc.hi.cc", CARRYING("dsss", HIGH_PRODUCT | TAKES | GIVES)},
    {0},
};
