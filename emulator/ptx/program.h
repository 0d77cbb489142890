/* A PTX module, decoded once into what the machine executes. */
#ifndef EMULATOR_PROGRAM_H
#define EMULATOR_PROGRAM_H

#include "cuda_api.h"
#include "types.h"

#define LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

enum {
    MAX_TEXT_BYTES = 64 << 20,
    MAX_REGISTERS = 1 << 20, /* declared, over the whole module */
    MAX_LIVE_REGISTERS = 1 << 14,
    MAX_NESTING = 64,
    MAX_VARIABLES = 256, /* of one state space in one routine */
    MAX_ARGUMENTS = 250, /* of a call, with its results */
    MAX_PARAM_BYTES = 4096,
    MAX_STATIC_SHARED_BYTES = 48 << 10,
    MAX_LOCAL_BYTES = 64 << 10,
    MAX_CONST_VARIABLES = 1 << 13,
    MAX_CONST_BYTES = 64 << 10,
    MAX_GLOBAL_VARIABLES = 1 << 16,
    MAX_GLOBAL_BYTES = 1 << 30,
    NEWEST_PTX_VERSION = 94,
    MESSAGE_BYTES = 768,
};

// clang-format off
typedef enum special_register {
    TID, NTID, CTAID, NCTAID, CLUSTERID, NCLUSTERID, CLUSTER_CTAID, CLUSTER_NCTAID,
    LANEID, WARPID, CLUSTER_CTARANK, CLUSTER_NCTARANK, DYNAMIC_SMEM_SIZE,
    TOTAL_SMEM_SIZE, NWARPID, SMID, NSMID, GRIDID, ENVREG, CLOCK, CLOCK_HI,
    LANEMASK_EQ, LANEMASK_LT, LANEMASK_LE, LANEMASK_GT, LANEMASK_GE,
} special_register;
// clang-format on

// clang-format off
typedef enum state_space {
    PARAM, LOCAL, SHARED, /* whose variables belong to a routine */
    CONSTANT, SHARED_CLUSTER, GLOBAL, GENERIC
} state_space;
// clang-format on

/* Where a space lies among generic addresses: beyond any host pointer. */
static inline uint64_t window_of(state_space space)
{
    if (space >= GLOBAL)
        return 0;
    return (UINT64_C(0x7e000000) + (space == SHARED_CLUSTER ? SHARED : space)) << 32;
}

/* Modifiers that vary an instruction. Any other dotted word is part of its name. */
enum {
    RN = 1 << 0,
    RZ = 1 << 1,
    RM = 1 << 2,
    RP = 1 << 3,
    RNI = 1 << 4,
    RZI = 1 << 5,
    RMI = 1 << 6,
    RPI = 1 << 7,
    FTZ = 1 << 8,
    SAT = 1 << 9,
    KEEP_NAN = 1 << 10,
    RELU = 1 << 11,
    ALIGNED = 1 << 12,
    UNIFORM = 1 << 13,
    RELAXED = 1 << 14,
    ACQUIRE = 1 << 15,
    CTA_SCOPE = 1 << 16,
    CLUSTER_SCOPE = 1 << 17,
    DEVICE_SCOPE = 1 << 18,
    CACHE_HINT = 1 << 19,
    CACHE_POLICY = 1 << 20,
    IN_SPACE = 1 << 21,
    VECTOR = 1 << 22,
    COMPARES = 1 << 23,
    NON_COHERENT = 1 << 24,
    RELEASE = 1 << 25,
    VOLATILE = 1 << 26,
    RNA = 1 << 27,
    SATFINITE = 1 << 28,
    OF_ENTRY = 1 << 29, /* .param::entry */
    MATRICES = 1 << 30, /* .x1, .x2 or .x4 */

    ROUNDING = RN | RZ | RM | RP,
    INTEGER_ROUNDING = RNI | RZI | RMI | RPI,
    ORDERED = ACQUIRE | RELEASE,
    ANY_SCOPE = CTA_SCOPE | CLUSTER_SCOPE | DEVICE_SCOPE,
};

/* A comparison is the set of outcomes for which it holds. */
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

typedef enum operand_kind {
    IMMEDIATE,
    REGISTER,
    PREDICATE,
    SPECIAL,
    LABEL,
    /* Addresses that a function learns only as it runs. */
    IN_FRAME,  /* `value` counts from its frame's first variable; `index` is the variable's bytes */
    IN_SHARED, /* `value` counts from the entry's copy of the variable whose id is `index` */
} operand_kind;

/* The first predicate is always true. `_` writes to the second, or to the first register. */
enum { TRUE_PREDICATE, SINK_PREDICATE, FIRST_PREDICATE };
enum { SINK_REGISTER, FIRST_REGISTER };

typedef struct operand {
    uint8_t kind;
    uint8_t bits; /* a register's declared width */
    bool negated;
    bool written;
    uint32_t index; /* a register's slot, a predicate, a special register or a branch target */
    uint64_t value; /* an immediate, an address's offset or a special register's dimension */
} operand;

typedef struct warp warp;
typedef struct instruction instruction;
typedef uint32_t lane_mask;

/* Executes an instruction for some lanes of a warp. */
typedef void step_function(warp *w, const instruction *in, lane_mask lanes);
/* Computes every lane's result from rows of sources. It must accept any bits. */
typedef void lane_function(uint64_t *restrict out, const uint64_t *const *sources,
                           const instruction *in);

/* What an instruction does with a source that is undefined. From COMPUTES on, so is its result. */
enum { CONSUMES, LOADS, SHUFFLES, COMPUTES, SELECTS, ANDS, ORS };

struct instruction {
    step_function *run;
    union {
        lane_function *compute;
        step_function *finish; /* a collective's work, once its lanes have gathered */
    };
    operand *operands;
    uint32_t guard;
    lane_mask guard_flip;
    uint32_t flags;
    uint32_t line;
    uint8_t operand_count;
    uint8_t type, source_type, third_type, space, source_space;
    uint8_t vector;  /* elements moved; 1 for a scalar */
    uint8_t variant; /* a comparison, or what the opcode's row says */
    uint8_t passes;
    bool has_reader; /* of any register that it writes */
};

/* Each variable has an address range of its own, so that an overrun lands in no other. */
enum { VARIABLE_SHIFT = 19, VARIABLE_MARGIN = 1 << 17, DYNAMIC_SHARED = 0 };

typedef struct variable {
    const char *name;
    uint64_t address;
    uint32_t offset; /* in the space's storage */
    uint32_t bytes, alignment;
    uint32_t id;      /* of its declaration */
    uint8_t *storage; /* of a .global or .const variable */
} variable;

typedef struct layout {
    variable *variables;
    uint32_t count;
    uint32_t bytes;
} layout;

/* The shared memory that the driver keeps for cooperative groups. It starts as zeros. */
enum { RESERVED_SHARED_ID = 1, RESERVED_SHARED_BYTES = 288 };

/* A .global variable's index lies above GLOBAL_SHIFT, in a window beyond any host pointer. */
#define GLOBAL_VARIABLES (UINT64_C(0x7d) << 56)
enum { GLOBAL_SHIFT = 32, GLOBAL_MARGIN = 1 << 30 };

/* A routine's address is this plus its index. */
enum { FIRST_ROUTINE_ADDRESS = 1 << 30 };

/* What a routine may do that a launch must prepare for. */
enum { USES_MBARRIERS = 1, USES_ORDERING = 2, USES_CALLS = 4, USES_INDIRECT_CALLS = 8 };

/* An entry or a function. Linking an entry widens its needs to cover those of all it may call. */
typedef struct routine {
    const char *name;
    const struct program *program;
    const char *refusal; /* why it cannot run, or NULL */
    uint32_t refused_line;
    const struct builtin *builtin; /* of a function that the driver supplies */
    uint32_t index;
    uint32_t start; /* in the program's code */
    bool is_entry, is_defined, is_address_taken, is_linked;
    struct callee *callees;
    bool is_reached; /* these two only while an entry is linked */
    struct routine *next_reached;

    uint32_t slot_count, predicate_count;
    layout spaces[SHARED + 1]; /* a function's parameters are among its local variables */
    uint32_t shared_granule;   /* the narrowest access that may reach shared memory */
    uint32_t uses;

    uint64_t max_threads; /* these three are 0 when the entry does not say */
    uint32_t required_block[3], required_cluster[3];
    uint32_t max_cluster_blocks;
    bool needs_cluster;
} routine;

typedef struct callee {
    struct callee *next;
    routine *function;
    uint32_t line;
} callee;

typedef struct program {
    const char *text;
    instruction *code;
    uint32_t length;
    routine **routines;
    uint32_t routine_count;
    layout globals, constants;
    struct chunk *chunks;
} program;

/* What a device and its driver accept. */
typedef struct ptx_reader {
    unsigned sm, newest_version;
} ptx_reader;

/* Decodes PTX for a device. On failure, `message` (of MESSAGE_BYTES) names the line and cause. What
 * is only outside the subset fails the module only if that leaves it no entry. */
CUresult parse_program(program *parsed, const char *text, size_t length, ptx_reader reader,
                       char *message);
void free_program(program *parsed);

/* Readies an entry for its launches, or says why it cannot run. One thread at a time may link. */
CUresult link_entry(program *parsed, routine *entry, char *message);

/* Copies a line of PTX, trimmed and cut to fit. */
enum { QUOTE_BYTES = 120 };
void quote_line(char quote[QUOTE_BYTES], const char *text, uint32_t line);

#endif
