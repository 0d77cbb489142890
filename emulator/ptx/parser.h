/* What the parser's files share. A mistake jumps straight back to the routine's start or to
 * parse_program(), and the program owns all memory, so no function here returns a status. */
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
    struct scope *outer;
    uint32_t argument_bytes; /* of the .param variables in it and around it */
} scope;

typedef enum symbol_kind {
    A_REGISTER,
    A_REGISTER_RANGE,
    A_VARIABLE,
    A_LABEL,
    A_ROUTINE
} symbol_kind;

typedef struct symbol {
    const scope *home;
    token name;
    symbol_kind kind;
    value_type type;
    uint32_t index; /* the first register or predicate, a label's instruction or a variable's id */
    uint32_t count; /* registers in a range, or a variable's bytes */
    state_space space;
    uint32_t alignment;
    bool is_dynamic;
    bool is_parameter; /* of a function or a call: declared .param, and kept in local memory */
    bool is_opaque;    /* a texture, or another module's */
    const routine *placed_in;
    uint64_t address;
    routine *routine;
} symbol;

/* A branch whose label may not have been seen yet. */
typedef struct jump {
    struct jump *next;
    operand *target;
    const scope *from;
    token label;
} jump;

/* A place in the text to come back to. */
typedef struct bookmark {
    const char *at;
    uint32_t line;
    token next;
} bookmark;

typedef struct operand_list {
    operand at[MAX_ARGUMENTS + 1];
    unsigned count;
} operand_list;

typedef struct parser {
    program *program;
    const char *at;
    uint32_t line;
    token next;
    uint32_t statement_line;
    unsigned device_sm, newest_version, target_sm, version;

    void *symbols; /* a tsearch() tree */
    scope *scope;
    uint32_t declared_registers, last_variable_id;
    symbol reserved_shared;

    routine *routine;
    uint32_t register_count;
    jump *jumps;
    variable variables[SHARED + 1][MAX_VARIABLES];
    variable *arguments; /* the local variable that holds those of every call, or NULL */
    operand_list results;

    jmp_buf *escape;
    CUresult failure;
    bool is_outside_subset;
    char *message;
} parser;

/* lex.c */
void describe_line(char *message, const char *text, uint32_t line, const char *cause);
_Noreturn void reject(parser *p, const char *format, ...) PRINTF_LIKE(2);
/* For PTX that may be right, so the module's other routines are kept. It leaves only the cause in
 * the message: finding a line takes time, and a module may have many such routines. */
_Noreturn void reject_routine(parser *p, const char *format, ...) PRINTF_LIKE(2);
#define reject_unsupported(p, format, ...)                                                         \
    reject_routine(p, format " " OUTSIDE_SUBSET, ##__VA_ARGS__)
_Noreturn void reject_unexpected(parser *p, const char *wanted);
_Noreturn void reject_directive(parser *p);
_Noreturn void reject_for_memory(parser *p);
token take(parser *p);
bookmark mark_place(const parser *p);
void return_to(parser *p, bookmark place);
void start_statement(parser *p);
bool spells(token word, const char *text);
bool accept_token(parser *p, const char *text);
void expect(parser *p, const char *text);
token expect_name(parser *p);
uint64_t integer_value(parser *p, token number);
uint32_t expect_count(parser *p, uint32_t most, const char *what);
/* Skips from `open`, if it is next, to its `close`. Gives how many items the commas part. */
uint32_t skip_group(parser *p, const char *open, const char *close);
void skip_statement(parser *p);
bool skip_annotation(parser *p);

/* symbols.c. Memory is zeroed, and freed with the program. */
void *try_to_allocate(program *owner, size_t bytes);
void *allocate(parser *p, size_t bytes);
/* Makes room for one more in an array that free_program() knows of. */
void *make_room(parser *p, void *array, uint32_t count, size_t item_bytes);
const char *copy_name(parser *p, token name);
void open_scope(parser *p);
symbol *declare(parser *p, token name, symbol_kind kind);
symbol *look_up(parser *p, const scope *from, token name, symbol_kind kind);
bool find_register(parser *p, token name, value_type *type, uint32_t *index);
void forget_symbols(parser *p);

/* constants.c */
unsigned float_width(token number); /* 0 for anything but a floating-point constant */
uint64_t parse_constant(parser *p, value_type type);
uint64_t parse_offset(parser *p); /* 0 when there is none */

/* declarations.c */
value_type expect_type(parser *p);
symbol *parse_register_name(parser *p, value_type type);
void parse_registers(parser *p);
/* What follows a variable's state space, up to its name. */
typedef struct element {
    value_type type;
    uint32_t length, alignment; /* a vector's length, or 1 */
} element;
element parse_element(parser *p);
symbol *parse_variable(parser *p, state_space space, bool is_extern);
void parse_argument_variable(parser *p);
/* Gives false when the space is full. */
bool add_variable(layout *all, state_space space, variable added);
operand address_of(parser *p, symbol *named);
void finish_variables(parser *p);

/* globals.c */
void parse_module_variable(parser *p, state_space space, bool is_extern);
uint64_t address_of_routine(routine *named);

/* routines.c */
void parse_routine(parser *p, bool is_entry);

/* decode.c */
value_type type_named(token word); /* with its dot */
void require_sm(parser *p, unsigned sm, token what);
void decode_instruction(parser *p, token name, instruction *in);

/* operands.c */
operand parse_predicate(parser *p);
void keep_operands(parser *p, instruction *in, const operand_list *list);
void parse_operands(parser *p, instruction *in, const char *shape);

/* slots.c */
void assign_slots(parser *p);

#endif
