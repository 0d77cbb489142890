/* The state of one cluster as it runs. An instruction executes for a whole warp at once: a register
 * is a row of 32 values, and a predicate a mask. Lanes that diverge each keep their own place in
 * the code, and those furthest behind run first, which brings them together again. */
#ifndef EMULATOR_MACHINE_H
#define EMULATOR_MACHINE_H

#include "formats.h"
#include "launch.h"
#include "ptx/opcodes.h"

#include <setjmp.h>

enum { LANES = 32, BARRIERS = 16, MBARRIERS = 64, MAX_CLUSTER_BLOCKS = 8 };

/* Of one thread's calls. The variables are as many as 32-bit addresses can tell apart. */
enum { MAX_CALL_DEPTH = 1024, MAX_STACK_BYTES = 512 << 10, MAX_STACK_VARIABLES = 1 << 13 };

/* What registers and local memory hold at first: a NaN in every float type. */
enum { POISON = 0xff };

#define ALL_LANES UINT32_MAX
#define LANE(index) ((lane_mask)1 << (index))
#define FIRST_LANE(lanes) ((unsigned)__builtin_ctz(lanes))
// NOLINTBEGIN(bugprone-macro-parentheses)
#define EACH_LANE(lane, lanes)                                                                     \
    lane_mask lane##s_left = (lanes), lane;                                                        \
    lane##s_left && ((lane) = FIRST_LANE(lane##s_left), true);                                     \
    lane##s_left &= lane##s_left - 1
// NOLINTEND(bugprone-macro-parentheses)

typedef uint64_t row[LANES];
typedef struct cluster cluster;

/* A vector clock has a time for each warp of the cluster. What that warp did before that time is
 * visible to the clock's owner. Then comes a time for each mbarrier, which
 * ticks as it is initialised and as each phase completes. */
typedef uint32_t *vector_clock;

typedef struct barrier {
    uint32_t arrived, waiting; /* sets of the block's warps */
    uint32_t expected_threads; /* 0 for the whole block */
    uint32_t votes, voters;
    vector_clock released;
} barrier;

/* One lane's access, remembered. */
typedef struct event {
    const warp *by; /* NULL for none */
    const instruction *at;
    unsigned lane;
    uint32_t time; /* the warp's */
} event;

typedef struct mbarrier {
    uint32_t offset;      /* in its block's shared memory */
    uint32_t clock_index; /* of its own time */
    bool is_valid;
    uint32_t time, init_time; /* their difference is the number of the current phase */
    uint32_t expected_arrivals, pending_arrivals;
    int64_t pending_bytes;
    vector_clock gathered, released; /* by the current phase, and by those before it */
    vector_clock used;               /* just past each warp's last operation on it */
    event init;
    /* The last st.async, and the last operation by another block. Its block must outlast both. */
    event store, visit;
    uint32_t store_time, visit_time, visit_phase;
} mbarrier;

typedef struct block {
    uint32_t id[3], id_in_cluster[3], rank;
    warp *warps;
    uint32_t live_warps; /* a set */
    uint8_t *shared;
    struct cell *cells;
    barrier barriers[BARRIERS];
    mbarrier *mbarriers;
    uint32_t mbarrier_count;
    uint32_t phases_passed; /* cluster barriers that it has waited for */
    event last_visit;       /* by another block */
    uint32_t visit_phase; /* the cluster barrier that must come between that and the block's exit */
} block;

/* cp.async copies that have not been waited for. */
typedef struct copy_queue {
    struct pending_copy *copies;
    size_t count, capacity;
    uint32_t open_group[LANES];
} copy_queue;

typedef struct call_stack {
    uint8_t *bytes;
    uint32_t capacity, used;
    uint32_t top; /* where the last frame starts */
    uint32_t depth;
} call_stack;

/* A load or atomic that keeps finding the same: its lanes are waiting for another thread. */
typedef struct spin {
    const instruction *at;
    const uint8_t *place;
    uint64_t value;
    unsigned count;
} spin;

/* The lanes of a register that derive from unwritten shared memory or from a shuffle of an absent
 * lane, and one load or shuffle that they do. */
typedef struct undefined {
    lane_mask lanes;
    uint32_t lane;
    uint32_t place;   /* an offset in the variable, or the absent lane */
    const char *what; /* the variable's name, or why the lane is absent */
    const instruction *origin;
} undefined;

struct warp {
    row *registers;
    lane_mask *predicates;
    cluster *cluster;
    block *block;
    uint8_t *local;
    uint32_t index; /* in the cluster */
    uint32_t index_in_block;

    lane_mask live;
    lane_mask active;      /* running now, at `next` */
    lane_mask gathering;   /* stopped just past a collective, until its other lanes come */
    lane_mask polling;     /* stopped just past a wait, until its mbarrier's phase completes */
    lane_mask yielding;    /* spinning, so other lanes go first */
    lane_mask independent; /* past griddepcontrol.wait, or in no need of it */
    uint32_t next;
    uint32_t stop; /* where other lanes wait, or 0 once `active` has changed */
    uint32_t place[LANES];
    const instruction *blocked_at; /* the barrier that the whole warp waits at */
    row members, offered;          /* each lane's part in a collective */
    mbarrier *polled[LANES];
    lane_mask polled_parities;
    uint32_t arrivals, waits; /* at the cluster's barrier */
    lane_mask carry;
    spin spin;
    call_stack stacks[LANES];

    bool holds_undefined;
    undefined *undefined; /* for each slot and then each predicate, once holds_undefined */
    undefined undefined_offer;

    uint32_t time;
    uint32_t loads_finished; /* the time of its last shuffle or reduction with every lane */
    vector_clock known;
    vector_clock fenced, fenced_in_block; /* by its last fence that reaches so far */
    vector_clock observed; /* through relaxed atomics, and known after the next fence */
    bool has_lane_order;
    uint32_t (*known_by_lane)[LANES]; /* a clock over lanes for each lane, when has_lane_order */
    bool stores_collided;
    copy_queue queue;
};

/* What the instruction now running has asked of memory, where that is counted. */
typedef struct request {
    uint64_t sectors[LANES], highest_sector;
    unsigned sector_count;
    lane_mask shared_lanes;
    uint32_t shared_words[LANES]; /* each lane's first, with its block's rank above RANK_SHIFT */
} request;

struct cluster {
    launch *job;
    const routine *kernel;
    const instruction *code;
    workspace *space;
    uint32_t id[3];
    uint32_t block_count, warps_per_block, warp_count, clock_length;
    block blocks[MAX_CLUSTER_BLOCKS];
    warp *warps;
    variable dynamic_shared;
    uint32_t shared_bytes, granule_shift;
    uint64_t first_shared_access;
    uint32_t phase; /* cluster barriers completed */
    vector_clock arriving, arrived;
    vector_clock signalled; /* released through any atomic in shared memory */
    uint64_t steps;
    uint32_t timeouts; /* of waits, since an mbarrier last changed */
    request request;
    jmp_buf escape;
    CUresult failure;
    char *message;
};

/* lanes.c */
void read_special(const warp *w, const operand *source, uint64_t *out);
void thread_id(const warp *w, unsigned lane, uint32_t id[3]);
void copy_lanes(uint64_t *out, const uint64_t *values, lane_mask lanes);
step_function run_lanewise;
#define LANEWISE(function) .run = run_lanewise, .compute = (function)

/* Gives a source's value in each lane, using `spare` unless it is a register. */
static inline const uint64_t *read_row(const warp *w, const operand *source, uint64_t *spare)
{
    if (source->kind == REGISTER)
        return w->registers[source->index];
    if (source->kind != IMMEDIATE) {
        read_special(w, source, spare);
        return spare;
    }

    uint64_t value = source->value;
    for (int lane = 0; lane < LANES; lane++)
        spare[lane] = value;
    return spare;
}

static inline void write_row(warp *w, const operand *result, const uint64_t *values,
                             lane_mask lanes)
{
    copy_lanes(w->registers[result->index], values, lanes);
}

static inline uint64_t lane_value(const warp *w, const operand *source, unsigned lane)
{
    row spare;

    return source->kind == IMMEDIATE ? source->value : read_row(w, source, spare)[lane];
}

static inline lane_mask read_mask(const warp *w, const operand *source)
{
    return source->negated ? ~w->predicates[source->index] : w->predicates[source->index];
}

static inline void write_mask(warp *w, const operand *result, lane_mask value, lane_mask lanes)
{
    w->predicates[result->index] = (w->predicates[result->index] & ~lanes) | (value & lanes);
}

/* flow.c */
bool run_warp(warp *w); /* gives whether it did anything */
void park(warp *w, lane_mask lanes, uint32_t place);
void notice_spin(warp *w, const instruction *in, const uint8_t *place, uint64_t value);

/* calls.c */
step_function run_call;
uint64_t frame_address(const warp *w, unsigned lane);
/* Gives the storage of the local variable around an address, or NULL. */
uint8_t *find_local(const warp *w, unsigned lane, uint64_t address, variable *found);

/* builtins.c. Each argument has a word to itself. */
typedef struct builtin {
    const char *name;
    unsigned argument_count;
    uint64_t (*call)(warp *w, const instruction *in, unsigned lane, const uint64_t *arguments);
} builtin;

/* fault.c. A fault ends the launch, by a jump back to run_launch(). */
typedef struct thread_name {
    char text[96];
} thread_name;
thread_name name_thread(const warp *w, unsigned lane);
_Noreturn void fault(const warp *w, const instruction *in, unsigned lane, CUresult result,
                     const char *format, ...) PRINTF_LIKE(5);

/* collectives.c. A collective's `variant` says which lanes take part. */
enum { NAMED_LANES, WHOLE_WARP, ALIGNED_WARP };
step_function run_collective;
void finish_gathered(warp *w);

#define FINISH(name, function, mode)                                                               \
    static void name(warp *w, const instruction *in, lane_mask lanes)                              \
    {                                                                                              \
        function(w, in, lanes, mode);                                                              \
    }

/* barriers.c. The first two give whether they let a warp go on. */
bool release_block(block *b);
bool release_cluster(cluster *c);
void retire_warp(warp *w);
_Noreturn void report_deadlock(const cluster *c);

/* mbarrier.c */
void finish_polls(warp *w);
/* Once nothing else can move, lets waits give false. Gives whether there were any. */
bool time_out_polls(cluster *c);
void check_mbarriers_at_exit(const block *b);

/* addresses.c */
typedef enum access_kind { LOAD, STORE, ATOMIC, ASYNC_STORE, MBARRIER } access_kind;

typedef struct access {
    const instruction *in;
    const operand *address;
    state_space space;
    access_kind kind;
    uint32_t bytes;
    uint32_t alignment;
    bool extends_request; /* more lanes of the access before it */
    bool is_strong;       /* .relaxed, .acquire or .release: it does not race with atomics */
    const uint64_t *const *values; /* of a store: a row for each element of its vector */
} access;

/* A shared::cluster address holds its block's rank, plus 1, above these bits. */
enum { RANK_SHIFT = 27 };

typedef struct shared_place {
    block *owner;
    const variable *inside;
    uint32_t offset;
} shared_place;

state_space space_of(uint64_t generic);

/* Checks only that one lane's access lies within a shared variable. */
shared_place locate_shared(warp *w, const access *wanted, unsigned lane);

/* Checks and counts an access, and gives each lane's place in host memory. */
void resolve(warp *w, const access *wanted, lane_mask lanes, uint8_t *host[LANES]);

/* memory.c */
enum { MAX_VECTOR = 8, MAX_ACCESS_BYTES = 32 };
void store_values(warp *w, const access *wanted, lane_mask lanes);
void gather_stored_bytes(const access *wanted, unsigned lane, uint8_t *bytes);

/* async_copy.c. Hands a lane's copies over to an mbarrier. */
void complete_copies_through(warp *w, unsigned lane, const mbarrier *signalled);
enum { BULK_UNIT = 16 };
uint32_t bulk_bytes(warp *w, const instruction *in, unsigned lane);
/* Checks one unit of a bulk copy's source, for a LOAD, or of its target. */
uint8_t *resolve_bulk_unit(warp *w, const instruction *in, unsigned lane, access_kind kind,
                           uint32_t past);

/* requests.c */
void count_sector(request *asked, region *r, uint64_t address);
void note_shared_word(request *asked, unsigned lane, uint32_t rank, uint32_t offset);
unsigned count_bank_conflicts(const request *asked, uint32_t bytes);

/* approximate.c. An .approx instruction's `variant` says what it approximates. */
// clang-format off
enum { QUICK_DIVIDE, FULL_DIVIDE, RECIPROCAL, ROOT, INVERSE_ROOT, EXP2, LOG2, SINE, COSINE, TANH };
// clang-format on
/* Runs `accurate`, and then moves each result as far as PTX lets it err. */
void run_worst_case(warp *w, const instruction *in, lane_mask lanes, step_function *accurate);

/* undefined.c */
void load_unwritten(warp *w, const access *wanted, unsigned lane, const shared_place *place,
                    uint32_t offset);
void follow_undefined(warp *w, const instruction *in, lane_mask lanes); /* before `in` runs */
void shuffle_absent(warp *w, const instruction *in, unsigned lane, unsigned from);
void shuffle_undefined(warp *w, const instruction *in, unsigned lane, unsigned from);

/* races.c */
size_t shadow_cell_bytes(void);
void check_shared_access(warp *w, const access *wanted, unsigned lane, const shared_place *place);
/* Each amends the record of a store that was just checked. */
void mark_stored_as(const warp *w, const shared_place *place, uint32_t bytes, access_kind kind);
void mark_stored_through(const warp *w, const shared_place *place, uint32_t bytes,
                         const mbarrier *signalled);
bool happens_before(const event *earlier, const warp *w, unsigned lane);
void complete_async_store(warp *w, uint32_t offset, uint32_t bytes);
void join_clocks(const cluster *c, vector_clock into, const uint32_t *from);
void clear_clock(const cluster *c, vector_clock clock);
void release_into(warp *w, vector_clock clock);
void order_lanes(warp *w, lane_mask lanes);
/* For an atomic or strong access that has just been made in shared memory. */
void order_through_memory(warp *w, const access *made);
void start_reserved_shared(block *b);

#endif
