/* Raw instructions, for the SDK's own use. */
#ifndef SDK_INSTRUCTION_H
#define SDK_INSTRUCTION_H

#include <ptxrt/sdk/value.h>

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
bool ptx_is_float(ptx_type type);

__attribute__((format(printf, 3, 4))) void ptx_line(ptx_writer *w, int kind, const char *format,
                                                    ...);
/* Writes "opcode result, operands" and gives the result. */
ptx_value ptx_instruction(ptx_type result, const char *opcode, const ptx_value *operands,
                          int count);
#define INSTRUCTION(result, opcode, ...)                                                           \
    ptx_instruction(result, opcode, (const ptx_value[]){__VA_ARGS__},                              \
                    (int)(sizeof((const ptx_value[]){__VA_ARGS__}) / sizeof(ptx_value)))

/* A value from its low and high halves, and back. */
ptx_value ptx_join_halves(ptx_type type, ptx_value low, ptx_value high);
void ptx_split_halves(ptx_value whole, ptx_value halves[2]);

/* Marks the body's unneeded lines by clearing their kind. False if memory ran out. */
bool ptx_drop_unused(ptx_writer *w);

#endif
