/* A formula as nodes, and what follows from them. In each set of operands, bit i is operand i. */
#ifndef SDK_TRACE_TRACE_H
#define SDK_TRACE_TRACE_H

#include "ir/node.h"

#include <ptxrt/sdk/formula.h>

enum { MOST_TERMS = 144, MOST_PAIRED = 4, MOST_HELD = 16, MOST_ROW_READS = 16 };
/* Beside the operands that a value varies with: it varies along the row whatever they do. */
enum { BY_COLUMN = 1 << PTX_JOB_OPERANDS };
/* What needs a node: bit i for the terms of fold i, the next bit for the outputs, and these. */
enum { FOR_ADDRESSES = 2 << PTX_JOB_FOLDS, FOR_REDUCERS = 4 << PTX_JOB_FOLDS };
enum { FOR_ANY = 2 * FOR_REDUCERS - 1 };

/* All that a formula's nodes depend on. It has no padding. */
typedef struct formula_key {
    ptx_formula *formula;
    uint64_t edition;
    uint8_t options[PTX_JOB_OPTION_BYTES];
    uint8_t dtypes[PTX_JOB_OPERANDS]; /* each plus 1, or 0 if absent */
    uint32_t features, is_f64;
} formula_key;

/* A value that is made before one fold and used after it. */
typedef struct held_value {
    uint32_t varies;
    uint8_t registers, first_fold, last_fold;
} held_value;

/* What planning needs to know of a formula. */
typedef struct formula_facts {
    uint32_t reads, writes, tables;
    uint32_t folded_reads;             /* the reads that a fold needs */
    uint32_t shown_reads;              /* those that an output shows even where they are not live */
    uint32_t row_reads;                /* those that must be the same for a whole row */
    uint32_t late_writes;              /* the writes that wait for a fold */
    uint32_t varies[PTX_JOB_OPERANDS]; /* by output: the reads that reach it with no fold */
    uint32_t argument_bytes;           /* that it reads */
    uint8_t paired[MOST_PAIRED], paired_count;
    uint8_t folds;
    /* By input: the nodes that it reaches with no fold, and those that several passes need. */
    uint16_t nodes[PTX_JOB_OPERANDS], repeated_nodes[PTX_JOB_OPERANDS];
    uint16_t state_bytes, lift_nodes; /* of all its folds together; of its longest reducer */
    uint8_t state_registers, temporary_registers; /* for its largest fold; for one element */
    bool numbers_columns, numbers_rows, counts_columns, is_limited;
    uint8_t held_count;
    held_value held[MOST_HELD];
} formula_facts;

typedef struct traced_term {
    ptx_reducer reducer;
    ptx_value value; /* hidden by the padding */
    ptx_state like;  /* the types of its state */
    bool numbers_columns;
    int fold; /* -1 if nothing needs it */
} traced_term;

/* By a node's id. */
typedef struct node_facts {
    uint32_t varies; /* the reads that reach it with no fold between, and BY_COLUMN */
    uint32_t shown;  /* those that do so with nothing to hide them where they are not live */
    uint32_t needs;
    uint8_t ready; /* how many folds it waits for */
} node_facts;

struct ptx_element {
    ptx_writer writer;
    formula_key key;
    ptx_value outputs[PTX_JOB_OPERANDS], output_rows[PTX_JOB_OPERANDS];
    ptx_value begin, end; /* the limit */
    ptx_value rare;
    traced_term terms[MOST_TERMS];
    int term_count;
    node_facts *nodes;
    formula_facts facts;
};
typedef struct ptx_element formula_trace;

/* Calls the formula, and analyses it. The writer keeps any mistake. */
void ptx_trace(formula_trace *trace, const formula_key *key, const ptxrt_target *target);
void ptx_trace_analyse(formula_trace *trace);
void ptx_trace_release(formula_trace *trace);

/* Traces only what this thread has not met lately. The facts last until its next call. */
ptxrt_status ptx_trace_facts(const formula_key *key, const ptxrt_target *target,
                             const formula_facts **facts, ptxrt_host *host);

/* Where the job keeps the second of each pair of its nth paired operand, and the rest. */
static inline int second_of_pair(int n)
{
    return PTX_JOB_OPERANDS - 1 - 2 * n;
}

static inline int rest_of_pair(int n)
{
    return second_of_pair(n) - 1;
}

/* The number that a READ or a HIDE gives for an element that is not live. */
static inline double fill_of(ptx_value constant)
{
    union {
        uint64_t bits;
        double number;
    } fill = {constant.bits};
    return fill.number;
}

#endif
