/* A kernel or a formula as typed nodes. A value's id is that of the node which makes it. */
#ifndef SDK_IR_NODE_H
#define SDK_IR_NODE_H

#include <ptxrt/sdk/access.h>
#include <ptxrt/sdk/asm.h>

enum {
    IR_COMMUTES = 1,
    IR_SIGNLESS = 2,     /* signed and unsigned operands give the same bits */
    IR_EFFECT = 4,       /* never dropped or shared */
    IR_UNSHARED = 8,     /* dropped when unused, but two of them may differ */
    IR_SETS = 16,        /* changes its first operand, a variable, and is needed if that is */
    IR_ORDERED = 32,     /* ptxas keeps it in place, and orders the arithmetic in between */
    IR_MEMORY = 64,      /* touches memory in the node's space */
    IR_OPENS = 128,      /* a block */
    IR_CLOSES = 256,     /* the innermost block */
    IR_ZERO_KEEPS = 512, /* a second operand of 0 gives the first, */
    IR_ONE_KEEPS = 1024  /* or one of 1 does */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): i is a name. */
#define FOR_EACH_BIT(i, set)                                                                       \
    for (uint32_t bits_##i = (set), i; bits_##i && (i = __builtin_ctz(bits_##i), 1);               \
         bits_##i &= bits_##i - 1)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A row of the table of operations.
 *
 * The signature has a letter for the result, and one for each operand. A capital wants a register.
 *   t  one type throughout, which picks the spelling      p  a condition     f  f32
 *   u  any 32 bits; as a result, u32     q  any 64 bits; u64     h  16 bits
 *   a  any type; as a result, the node's own      -  no result      *  any more operands
 *
 * sdk/ptx/ explains the spellings. An operation applies to the types that it has one for, and one
 * with no t in its signature has only the first. */
typedef struct ir_operation {
    const char *name, *signature;
    const char *on_integers, *on_floats, *on_conditions;
    uint32_t flags;
} ir_operation;

/* The rows that the SDK's own code looks for. They follow those of ptx_operation. */
typedef enum ir_code {
    IR_FMA = PTX_GE + 1,
    IR_SELECT,
    IR_NOT,
    IR_COPY,
    IR_RESULT, /* a further result of the node `number` places before it */
    IR_ARGUMENT,
    IR_SPECIAL,
    IR_VARIABLE,
    IR_ASM,
    IR_COMMENT,
    IR_LOAD,
    IR_STORE,
    IR_RETURN,
    IR_LOOP,
    IR_REPEAT,
    IR_LOADS_END, /* these two are marks for ptx_ir_order_loads() */
    IR_ELEMENTS,
    IR_TWINS, /* and this is one for ptx_ir_pack() */
    /* Only a formula has the rest, and a schedule replaces them. */
    IR_READ,
    IR_READ_ROW,
    IR_HIDE,
    IR_TERM,
    IR_ROW_STATE,
    IR_NEAR_STATE,
    IR_NEAR_IS_ROW,
    IR_IS_WITHIN,
    IR_IS_COLUMN,
    IR_COLUMN,
    IR_COLUMNS,
    IR_ROW_INDEX,
    IR_ROW_EXISTS
} ir_code;

/* Ended by a row with no name. */
extern const ir_operation ptx_ir_operations[];

typedef struct ir_node {
    const ir_operation *operation;
    const char *text; /* a comment, a special register's name, or the text of ptx_asm() */
    int64_t number;   /* an offset, a label, or an operand of the job */
    ptx_value guard;  /* unset for none */
    ptx_type type;    /* of each result */
    uint8_t result_count, operand_count;
    uint8_t space, word_bytes; /* of an access */
    uint32_t first_operand, block, next_alike;
} ir_node;

enum { IR_BUCKETS = 4096, IR_MOST_OPERANDS = 9, IR_MOST_NODES = 1 << 22 };

typedef struct ptx_graph {
    ir_node *nodes; /* by id, from 1 */
    ptx_value *operands;
    uint32_t *order; /* the ids of the nodes that run, as they run */
    uint32_t node_count, operand_count, length;
    uint32_t node_room, operand_room;
    uint32_t buckets[IR_BUCKETS];
} ir_graph;

/* Adds a node at the end, unless it simplifies or an equal one is in scope, and gives its first
 * result. The signature sets `type` unless it says a, and `result_count` is 1 unless it is set. */
ptx_value ptx_ir_add(ptx_writer *w, ir_node node, const ptx_value *operands, int count);
/* The same, with the writer of the operands or the guard. */
#define IR_ADD(node, ...) ptx_ir_add(NULL, node, PTX_VALUES(__VA_ARGS__))
#define IR_NODE(code, ...) ((ir_node){.operation = &ptx_ir_operations[code], __VA_ARGS__})
#define IR_NAMED(name, ...) ((ir_node){.operation = ptx_ir_find(name), __VA_ARGS__})

/* NULL if no row has that name. */
const ir_operation *ptx_ir_find(const char *name);
/* What the node comes to without an instruction; unset if it needs one. */
ptx_value ptx_ir_simplify(const ir_operation *operation, const ptx_value *operands);
/* Checks a caller's guard, and gives a node's. */
ptx_value ptx_ir_guard(ptx_writer *w, ptx_value guard);
bool ptx_ir_is_in_scope(const ptx_writer *w, uint32_t block);
/* A register that holds the value. */
ptx_value ptx_ir_in_register(ptx_value value);
/* The spelling that a node's operands pick, or NULL. `like` gets the type of its t. */
const char *ptx_ir_spelling(const ir_node *node, const ptx_value *operands, ptx_type *like);

/* A value from its low and high halves, and back. */
ptx_value ptx_ir_join(ptx_type type, ptx_value low, ptx_value high);
void ptx_ir_split(ptx_value whole, ptx_value halves[2]);

/* One access of 1, 2 or 4 registers, each holding `word_bytes` of memory. A load replaces the
 * words, which if they are constants are what it gives where the guard fails. */
void ptx_ir_load(ptx_place place, ptx_value *words, int count, int word_bytes, ptx_value guard);
void ptx_ir_store(ptx_place place, const ptx_value *words, int count, int word_bytes,
                  ptx_value guard);

void ptx_ir_start_cluster(ptx_writer *w);
void ptx_ir_await_cluster(ptx_writer *w);

const char *ptx_type_name(ptx_type type);
void ptx_ir_run_out_of_memory(ptx_writer *w);
/* Zeroed memory, or NULL after ptx_ir_run_out_of_memory(). */
void *ptx_ir_allocate(ptx_writer *w, size_t count, size_t bytes);
/* Frees what the writer holds. */
void ptx_ir_release(ptx_writer *w);

static inline bool ir_is(const ir_node *node, ir_code code)
{
    return node->operation == &ptx_ir_operations[code];
}

static inline bool ir_has(const ir_node *node, uint32_t flags)
{
    return node->operation->flags & flags;
}

static inline const ptx_value *ir_operands(const ir_graph *graph, const ir_node *node)
{
    return graph->operands + node->first_operand;
}

/* The operands, and after them the guard, which may be unset. */
static inline ptx_value ir_use(const ir_graph *graph, const ir_node *node, int i)
{
    return i < node->operand_count ? ir_operands(graph, node)[i] : node->guard;
}

/* The id of the node that runs to make this one's value. */
static inline uint32_t ir_maker(const ir_graph *graph, uint32_t id)
{
    return ir_is(&graph->nodes[id], IR_RESULT) ? id - (uint32_t)graph->nodes[id].number : id;
}

static inline ptx_value ir_result(ptx_value first, int i)
{
    first.id += first.id ? i : 0;
    return first;
}

static inline ptx_writer *ir_writer_of(const ptx_value *values, int count, ptx_writer *other)
{
    return !count           ? other
           : values->writer ? values->writer
                            : ir_writer_of(values + 1, count - 1, other);
}

/* What a writer gives once it has met a mistake. */
static inline bool ir_has_failed(const ptx_writer *w)
{
    return !w || w->status != PTXRT_OK;
}

#endif
