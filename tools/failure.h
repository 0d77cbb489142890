/* How the command fails. A function that returns false has recorded the cause here. */
#ifndef TOOLS_FAILURE_H
#define TOOLS_FAILURE_H

#include <ptxrt/ptxrt.h>

#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))
#define LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))

enum { EXIT_USAGE = 2 };

PRINTF_LIKE(2) void failure_record(int exit_status, const char *format, ...);
PRINTF_LIKE(1) void failure_prefix(const char *format, ...);
const char *failure_message(void);
int failure_exit_status(void);

/* Macros, so that a reader and an analyser both see that they give false. */
#define fail(...) (failure_record(1, __VA_ARGS__), false)
#define fail_usage(...) (failure_record(EXIT_USAGE, __VA_ARGS__), false)
/* Puts "PLACE: " before the recorded cause. */
#define fail_in(...) (failure_prefix(__VA_ARGS__), false)

/* Takes the library's message as the cause, unless `status` is PTXRT_OK. */
static inline bool succeeded(ptxrt_status status)
{
    return status == PTXRT_OK || fail("%s", ptxrt_last_error());
}

/* One line on standard error, after the program's name. */
PRINTF_LIKE(1) void tell(const char *format, ...);

/* For small allocations, whose failure ends the program. */
__attribute__((returns_nonnull)) void *allocated(void *memory);
PRINTF_LIKE(1) __attribute__((returns_nonnull)) char *text_of(const char *format, ...);

/* Adds to the string in a buffer of `size` bytes, as far as it fits. */
PRINTF_LIKE(3) void append(char *buffer, size_t size, const char *format, ...);

#endif
