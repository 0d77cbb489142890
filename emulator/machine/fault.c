#include "machine.h"

#include <stdarg.h>
#include <stdio.h>

thread_name name_thread(const warp *w, unsigned lane)
{
    const uint32_t *block_id = w->block->id;
    thread_name name;
    uint32_t id[3];

    thread_id(w, lane, id);
    snprintf(name.text, sizeof name.text, "block (%u,%u,%u) thread (%u,%u,%u)", block_id[0],
             block_id[1], block_id[2], id[0], id[1], id[2]);
    return name;
}

void fault(const warp *w, const instruction *in, unsigned lane, CUresult result, const char *format,
           ...)
{
    cluster *c = w->cluster;
    char cause[MESSAGE_BYTES / 2];
    char quote[QUOTE_BYTES];
    thread_name thread = name_thread(w, lane);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    quote_line(quote, c->kernel->program->text, in->line);
    snprintf(c->message, MESSAGE_BYTES, "%s; in %.100s, %s, PTX line %u: `%s`", cause,
             c->kernel->name, thread.text, in->line, quote);
    c->failure = result;
    longjmp(c->escape, 1);
}
