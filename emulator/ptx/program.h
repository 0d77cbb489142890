/* A PTX module, decoded once into what the machine executes. */
#ifndef EMULATOR_PROGRAM_H
#define EMULATOR_PROGRAM_H

#include "cuda_api.h"

#include <stdbool.h>

#define LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

enum {
    MAX_TEXT_BYTES = 64 << 20,
    MAX_REGISTERS = 1 << 20, /* declared, over the whole module */
    MAX_LIVE_REGISTERS = 1 << 14,
    MAX_NESTING = 64,
    MAX_VARIABLES = 256, /* of one state space in one entry */
    MAX_PARAM_BYTES = 4096,
    MAX_STATIC_SHARED_BYTES = 48 << 10,
    MAX_LOCAL_BYTES = 64 << 10,
    NEWEST_PTX_VERSION = 90,
    MESSAGE_BYTES = 768,
};

// clang-format off
typedef enum value_type {
    NO_TYPE, PRED,
    B8, B16, B32, B64,
    U8, U16, U32, U64,
    S8, S16, S32, S64,
    F16, BF16, F32, F64, F16X2, BF16X2,
    TYPE_COUNT
} value_type;

typedef enum special_register {
    TID, NTID, CTAID, NCTAID, CLUSTERID, NCLUSTERID, CLUSTER_CTAID, CLUSTER_NCTAID,
    LANEID, WARPID, CLUSTER_CTARANK, CLUSTER_NCTARANK, DYNAMIC_SMEM_SIZE,
    LANEMASK_EQ, LANEMASK_LT, LANEMASK_LE, LANEMASK_GT, LANEMASK_GE,
} special_register;
// clang-format on

static inline unsigned type_bits(value_type type)
{
    static const uint8_t bits[TYPE_COUNT] = {0, 1,  8,  16, 32, 64, 8,  16, 32, 64,
                                             8, 16, 32, 64, 16, 16, 32, 64, 32, 32};
    return bits[type];
}

static inline bool is_signed(value_type type)
{
    return type >= S8 && type <= S64;
}

static inline bool is_float(value_type type)
{
    return type >= F16;
}

/* Spaces from PARAM to SHARED hold named variables. */
typedef enum state_space { PARAM, LOCAL, SHARED, SHARED_CLUSTER, GLOBAL, GENERIC } state_space;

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
    ORDERED = 1 << 15, /* .acquire, .release, .acq_rel, .sc, .volatile */
    CTA_SCOPE = 1 << 16,
    CLUSTER_SCOPE = 1 << 17,
    DEVICE_SCOPE = 1 << 18,
    CACHE_HINT = 1 << 19,
    CACHE_POLICY = 1 << 20,
    IN_SPACE = 1 << 21,
    VECTOR = 1 << 22,
    COMPARES = 1 << 23,
    NON_COHERENT = 1 << 24,

    ROUNDING = RN | RZ | RM | RP,
    INTEGER_ROUNDING = RNI | RZI | RMI | RPI,
    ANY_SCOPE = CTA_SCOPE | CLUSTER_SCOPE | DEVICE_SCOPE,
};

/* A comparison is the set of outcomes for which it holds. */
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

typedef enum operand_kind { IMMEDIATE, REGISTER, PREDICATE, SPECIAL, LABEL } operand_kind;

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
    uint8_t type, source_type, space;
    uint8_t vector;  /* elements moved; 1 for a scalar */
    uint8_t variant; /* a comparison, or what the opcode's row says */
};

/* Each variable has an address range of its own, so that an overrun lands in no other. */
enum { VARIABLE_SHIFT = 19, VARIABLE_MARGIN = 1 << 17, DYNAMIC_SHARED = 0 };

typedef struct variable {
    const char *name;
    uint32_t address;
    uint32_t offset; /* in the space's storage */
    uint32_t bytes;
} variable;

typedef struct layout {
    variable *variables;
    uint32_t count;
    uint32_t bytes;
} layout;

typedef struct kernel {
    struct kernel *next;
    const char *name;
    const char *text; /* the whole module's */
    instruction *code;
    uint32_t length;
    uint32_t slot_count, predicate_count;
    layout spaces[SHARED + 1];
    uint32_t shared_granule; /* the narrowest access that may reach shared memory */
    uint64_t max_threads;    /* these three are 0 when the entry does not say */
    uint32_t required_block[3], required_cluster[3];
    uint32_t max_cluster_blocks;
    bool needs_cluster, has_mbarriers;
} kernel;

typedef struct program {
    kernel *kernels;
    struct chunk *chunks;
} program;

/* What a device and its driver accept. */
typedef struct ptx_reader {
    unsigned sm, newest_version;
} ptx_reader;

/* Decodes PTX for a device. On failure, `message` (of MESSAGE_BYTES) names the line and cause. */
CUresult parse_program(program *parsed, const char *text, size_t length, ptx_reader reader,
                       char *message);
void free_program(program *parsed);

/* Copies a line of PTX, trimmed and cut to fit. */
enum { QUOTE_BYTES = 120 };
void quote_line(char quote[QUOTE_BYTES], const char *text, uint32_t line);

#endif
