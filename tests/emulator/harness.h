/* Runs PTX on the emulator module, loaded as the core loads it. */
#ifndef TESTS_EMULATOR_HARNESS_H
#define TESTS_EMULATOR_HARNESS_H

#include "emulator_api.h"
#include "support/suite.h"

#define EMULATOR_PATH BUILD_DIR "/emulator/.libs/emulator.so"

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define DRIVER_FIELD(name, parameters) CUresult(*name) parameters;
typedef struct driver_table {
    CUDA_FUNCTIONS(DRIVER_FIELD)
    CUDA_APPLICATION_FUNCTIONS(DRIVER_FIELD)
} driver_table;

extern driver_table driver;
extern const emulator_api *emulator;

#define ASSERT_OK(attempt)                                                                         \
    do {                                                                                           \
        CUresult outcome = (attempt);                                                              \
        ck_assert_msg(!outcome, "%s gave %d: %s", #attempt, outcome, emulator->last_fault());      \
    } while (0)

#define ASSERT_REFUSED(attempt, result, words)                                                     \
    do {                                                                                           \
        ck_assert_int_eq(attempt, result);                                                         \
        assert_fault_says(words);                                                                  \
    } while (0)

void load_emulator(void);
void unload_emulator(void);
void assert_fault_says(const char *words);

/* Loads the emulator, and makes the context of that device current. */
CUdevice use_pose(emulator_pose pose);
CUdevice use_sm(unsigned sm);
void use_sm_90(void);
/* A case whose tests each start with use_sm_90(). */
TCase *add_emulated_case(Suite *suite, const char *name);

/* Wraps statements in an entry `k(.u64 x, .u64 y)` for an SM. They find x and y in %x and %y, their
 * thread and block in %t and %b, and have registers %p, %h, %r and %d, each 0 to 7. `tile` is 64
 * shared words, %s its address and %st that of word %t. The text lasts until the next call. */
const char *kernel_text(unsigned sm, const char *body);
enum { FIRST_BODY_LINE = 8 };

CUresult load_entry(const char *text, const char *name, CUfunction *function);
CUfunction load_kernel(const char *body);

/* Zeros stand for 1, or for none. */
typedef struct geometry {
    unsigned blocks, threads, cluster, shared_bytes;
    bool dependent;
    CUstream stream;
} geometry;

CUresult launch_with(CUfunction function, geometry shape, const void *arguments, size_t bytes);
CUresult launch_on(CUfunction function, geometry shape, const void *x, void *y);
/* Launches inside a call whose regions are a readable "x" and a writable, readable "y". */
CUresult run_on(CUfunction function, geometry shape, const void *x, size_t x_bytes, void *y,
                size_t y_bytes);

/* Code leaves its answer in register 0 of some width: %d0 if it names that, or else %r0 or %h0. */
typedef struct example {
    const char *code;
    uint64_t expected;
} example;
#define HOLDS(test) test " selp.b32 %r0, 1, 0, %p1;"
/* Runs each in one thread, whose y is 32 bytes of zeros. */
void check_examples(unsigned sm, const example *examples, int count);

emulator_region input_region(const char *name, const void *start, size_t bytes);
emulator_region output_region(const char *name, void *start, size_t bytes);

/* The caller frees it. */
char *read_source_file(const char *name);

#endif
