#include "failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Room for two paths and a compiler's log. */
enum { MESSAGE_BYTES = 16384 };

static _Thread_local char message[MESSAGE_BYTES];
static _Thread_local int status = EXIT_FAILURE;

void failure_record(int exit_status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    status = exit_status;
}

void failure_prefix(const char *format, ...)
{
    char whole[MESSAGE_BYTES];
    va_list arguments;

    /* Half the room at most, so that a long place cannot push the cause out. */
    va_start(arguments, format);
    vsnprintf(whole, sizeof whole / 2, format, arguments);
    va_end(arguments);
    append(whole, sizeof whole, ": %s", message);
    memcpy(message, whole, strlen(whole) + 1);
}

const char *failure_message(void)
{
    return message;
}

int failure_exit_status(void)
{
    return status;
}

void tell(const char *format, ...)
{
    va_list arguments;

    fflush(stdout);
    va_start(arguments, format);
    fputs("ptxrt: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

void *allocated(void *memory)
{
    if (!memory) {
        tell("out of memory");
        exit(EXIT_FAILURE);
    }
    return memory;
}

char *text_of(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return allocated(length < 0 ? NULL : text);
}

void append(char *buffer, size_t size, const char *format, ...)
{
    size_t used = strlen(buffer);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(buffer + used, size - used, format, arguments);
    va_end(arguments);
}
