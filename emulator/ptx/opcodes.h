/* The instruction set: tables of rows, each kept beside the code that executes it. */
#ifndef EMULATOR_OPCODES_H
#define EMULATOR_OPCODES_H

#include "program.h"

#define ONLY(type) (1u << (type))

enum {
    UNTYPED = ONLY(NO_TYPE),
    BIT_TYPES = ONLY(B16) | ONLY(B32) | ONLY(B64),
    SIGNED_TYPES = ONLY(S16) | ONLY(S32) | ONLY(S64),
    INTEGER_TYPES = SIGNED_TYPES | ONLY(U16) | ONLY(U32) | ONLY(U64),
    INTEGERS_32 = ONLY(U32) | ONLY(S32),
    WORD_INTEGERS = INTEGERS_32 | ONLY(U64) | ONLY(S64),
    BYTE_TYPES = ONLY(B8) | ONLY(U8) | ONLY(S8),
    FLOAT_TYPES = ONLY(F32) | ONLY(F64),
    F16_TYPES = ONLY(F16) | ONLY(F16X2),
    BF16_TYPES = ONLY(BF16) | ONLY(BF16X2),
    PLAIN_TYPES = BIT_TYPES | INTEGER_TYPES | FLOAT_TYPES,
    ADDRESS_TYPES = ONLY(U32) | ONLY(U64),
};

/* The least SM and PTX version of an instruction. */
typedef struct requirement {
    unsigned sm, version;
} requirement;

/* `shape` has a letter for each operand:
 *   d s   a result, a source of the instruction's type     D S  the same, twice as wide
 *   n u   a 32-bit result, a 32-bit source                 q p  a predicate result, source
 *   v w   a result, a source that may be a vector, or in a register wider than its type
 *   x y   a result, a source that may be {parts}           o    a source of the second type
 *   a g   an address, a global address                     h    an address in the second space
 *   |     an optional |predicate result                    ?    the rest may be left out
 *   i f   an integer constant, an f32 source               *    a source of any width
 *   N U   a vector of 32-bit results, of 32-bit sources    z    a 32-bit source or a predicate
 * These stand alone: l a label, b an index and a table of labels, c a call, r a return.
 */
typedef struct opcode {
    const char *name;
    uint32_t types;
    const char *shape;
    step_function *run;
    lane_function *compute;
    step_function *finish;
    uint32_t allows; /* modifiers */
    uint32_t needs;  /* one of these modifiers */
    uint32_t source_types, third_types;
    uint8_t variant;
    uint8_t sm, version;
    uint8_t uses;
    uint8_t passes; /* if not as the rest of its table does */
    /* Rules that a row cannot state. Gives a complaint or NULL, and may raise `least`. */
    const char *(*prepare)(instruction *in, requirement *least);
} opcode;

/* Each ends with a row that has no name. */
extern const opcode integer_opcodes[], carry_opcodes[], packed_opcodes[], float_opcodes[],
    convert_opcodes[], move_opcodes[], memory_opcodes[], atomic_opcodes[], matrix_opcodes[],
    async_copy_opcodes[], warp_opcodes[], barrier_opcodes[], mbarrier_opcodes[], flow_opcodes[];

/* For the instructions that the parser adds or chooses. A function starts with a run_nothing, whose
 * operands are its parameters, and each run_return has its results. A call has its target, its
 * results and its arguments. A table of labels is a run_branch_table past a run_branch for each. */
step_function run_exit, run_nothing, run_return, run_branch, run_branch_table;

/* Gives NULL unless the driver supplies a function of this name. */
const struct builtin *find_builtin(const char *name);

#endif
