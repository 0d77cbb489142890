/* What the parser's files share. A mistake jumps straight back to parse_program(), which frees
 * everything, so no function here returns a status. */
#ifndef EMULATOR_PARSER_H
#define EMULATOR_PARSER_H

#include "opcodes.h"

#include <setjmp.h>

typedef enum token_kind { END, WORD, NUMBER, STRING, PUNCTUATION } token_kind;

/* A word keeps its dots: "ld.global.f32" and "%tid.x" are one each. But ".reg.b16" is two. */
typedef struct token {
    token_kind kind;
    const char *text;
    int length;
    uint32_t line;
} token;

/* `ptxrt check` knows by these words that the PTX may be right, and skips it. */
#define OUTSIDE_SUBSET "outside the emulator's subset"

/* For "%.*s". */
#define SPELLING(word) ((word).length < 64 ? (word).length : 64), (word).text

typedef struct scope {
    const struct scope *outer;
} scope;

typedef enum symbol_kind {
    A_REGISTER,
    A_REGISTER_RANGE,
    A_VARIABLE,
    A_LABEL,
    AN_ENTRY
} symbol_kind;

typedef struct symbol {
    const scope *home;
    token name;
    symbol_kind kind;
    value_type type;
    uint32_t index; /* the first register or predicate, or a label's instruction */
    uint32_t count; /* registers in a range, or a variable's bytes */
    state_space space;
    uint32_t alignment;
    bool is_dynamic;
    const kernel *placed_in;
    uint32_t address;
} symbol;

/* A branch whose label may not have been seen yet. */
typedef struct jump {
    struct jump *next;
    operand *target;
    const scope *from;
    token label;
} jump;

typedef struct parser {
    program *program;
    const char *text, *at;
    uint32_t line;
    token next;
    uint32_t statement_line;
    unsigned device_sm, newest_version, target_sm, version;

    void *symbols; /* a tsearch() tree */
    const scope *scope;
    uint32_t declared_registers;

    kernel *kernel;
    uint32_t code_capacity, register_count;
    jump *jumps;
    variable variables[SHARED + 1][MAX_VARIABLES];

    jmp_buf escape;
    CUresult failure;
    char *message;
} parser;

/* lex.c */
_Noreturn void reject(parser *p, const char *format, ...) PRINTF_LIKE(2);
_Noreturn void reject_unexpected(parser *p, const char *wanted);
_Noreturn void reject_for_memory(parser *p);
token take(parser *p);
bool spells(token word, const char *text);
bool accept_token(parser *p, const char *text);
void expect(parser *p, const char *text);
token expect_name(parser *p);
uint64_t integer_value(parser *p, token number);
uint32_t expect_count(parser *p, uint32_t most, const char *what);
void skip_line(parser *p, uint32_t line);

/* symbols.c */
void *allocate(parser *p, size_t bytes); /* zeroed, and freed with the program */
const char *copy_name(parser *p, token name);
symbol *declare(parser *p, token name, symbol_kind kind);
symbol *look_up(parser *p, const scope *from, token name, symbol_kind kind);
bool find_register(parser *p, token name, value_type *type, uint32_t *index);
void forget_symbols(parser *p);

/* declarations.c */
void parse_registers(parser *p);
symbol *parse_variable(parser *p, state_space space, bool is_extern);
bool skip_unsupported_declaration(parser *p);
uint32_t address_of(parser *p, symbol *named);

/* decode.c */
value_type type_named(token word); /* with its dot */
void require_sm(parser *p, unsigned sm, token what);
void decode_instruction(parser *p, token name, instruction *in);

/* operands.c */
operand parse_predicate(parser *p);
void parse_operands(parser *p, instruction *in, const char *shape);

/* slots.c */
void assign_slots(parser *p);

#endif
