/* This thread's error message, built where the cause is known. */
#ifndef LIBCORE_ERROR_H
#define LIBCORE_ERROR_H

#include <ptxrt/ptxrt.h>

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
/* Keeps a function that a warm call never reaches from weighing on its callers. */
#define COLD __attribute__((cold, noinline))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum { ERROR_BYTES = 8192 };

PRINTF_LIKE(1) COLD void error_set(const char *format, ...);
PRINTF_LIKE(1) COLD void error_append(const char *format, ...);
PRINTF_LIKE(1) COLD void error_prepend(const char *format, ...);

/* Each sets or extends the message, and gives the status. */
#define fail(status, ...) (error_set(__VA_ARGS__), (status))
#define fail_adding(status, ...) (error_append(__VA_ARGS__), (status))
#define fail_within(status, ...) (error_prepend(__VA_ARGS__), (status))
#define fail_no_memory() fail(PTXRT_NO_MEMORY, "out of host memory")
#define fail_null(what) fail(PTXRT_INVALID, "%s: %s must not be NULL", __func__, what)

/* Returns a failure to the caller. Only for functions that have nothing to clean up. */
#define TRY(expression)                                                                            \
    do {                                                                                           \
        ptxrt_status tried = (expression);                                                         \
        if (tried != PTXRT_OK)                                                                     \
            return tried;                                                                          \
    } while (0)

/* Finds, among the words it is shown, the one that a mistyped word most likely meant. */
typedef struct suggestion {
    const char *typed;
    const char *best;
    size_t distance;
} suggestion;

void suggestion_consider(suggestion *nearest, const char *word);
/* Appends " (did you mean ...?)" if a word was near enough. */
void error_append_suggestion(const suggestion *nearest);

typedef struct logger {
    ptxrt_log_fn *write;
    void *user;
} logger;

PRINTF_LIKE(3) void log_line(const logger *log, ptxrt_log_level level, const char *format, ...);

#endif
