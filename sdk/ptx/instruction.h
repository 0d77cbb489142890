/* Raw instructions, for the SDK's own use. */
#ifndef SDK_INSTRUCTION_H
#define SDK_INSTRUCTION_H

#include <ptxrt/sdk/access.h>
#include <ptxrt/sdk/asm.h>

/* The first byte of each line of a writer's body. A pure line's first operand is its result. */
enum { LINE_PURE = '=', LINE_EFFECT = '!', LINE_LABEL = ':', LINE_COMMENT = '/' };

/* The letters that name registers, by bank. */
#define BANK_LETTERS "phrd"

typedef struct operand_text {
    char text[96];
} operand_text;

ptx_value ptx_new_register(ptx_writer *w, ptx_type type);
/* A register that holds the value, for the instructions that take no constant. */
ptx_value ptx_in_register(ptx_value value);

/* The value as an operand. Using one outside its block is a mistake. */
operand_text ptx_spell(ptx_value value);
#define SPELL(value) (ptx_spell(value).text)
/* "@%p1 ", or "" for PTX_ALWAYS. */
operand_text ptx_spell_guard(ptx_value guard);

const char *ptx_type_name(ptx_type type);
const char *ptx_space_name(ptx_space space);
bool ptx_is_float(ptx_type type);

__attribute__((format(printf, 3, 4))) void ptx_line(ptx_writer *w, int kind, const char *format,
                                                    ...);
/* Writes "opcode result, operands" and gives the result. */
ptx_value ptx_instruction(ptx_type result, const char *opcode, const ptx_value *operands,
                          int count);
#define INSTRUCTION(result, opcode, ...) ptx_instruction(result, opcode, PTX_VALUES(__VA_ARGS__))
/* Writes "head result tail", unless the writer merges repeats and has seen the same. */
ptx_value ptx_compute(ptx_writer *w, ptx_type result, const char *head, const char *tail,
                      bool may_repeat);

/* A value from its low and high halves, and back. */
ptx_value ptx_join_halves(ptx_type type, ptx_value low, ptx_value high);
void ptx_split_halves(ptx_value whole, ptx_value halves[2]);

void ptx_cluster_start(ptx_writer *w);
void ptx_cluster_await_start(ptx_writer *w);
void ptx_cluster_barrier(ptx_writer *w);

typedef struct ptx_cost {
    uint32_t instructions;
    uint32_t registers; /* of a thread: the most that are alive at once, and ptxas's own */
} ptx_cost;

/* Ends the body, marks its unneeded lines by clearing their kind, and measures the rest. */
ptx_cost ptx_close_body(ptx_writer *w);
/* False if memory ran out. */
bool ptx_drop_unused(ptx_writer *w, ptx_cost *cost);
/* Frees what the writer holds, in place of ptx_finish(). */
void ptx_abandon(ptx_writer *w);

#endif
