/* ptxrt cache warm */
#include "calls/calls_file.h"
#include "command.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CALLS_A_LINE = 1 << 26, MAX_MISTAKES = 20 };

typedef struct tally {
    long long calls, skipped, mistakes;
    ptxrt_status last_status;
} tally;

static bool fail_at_step(const call *request)
{
    char values[256] = "";

    for (size_t i = 0; i < request->range_count; i++) {
        const range *steps = &request->ranges[i];
        append(values, sizeof values, "%s%" PRId64 " of %" PRId64 "..%" PRId64, i ? ", " : "",
               *steps->value, steps->first, steps->last);
    }
    return *values && fail_in("at %s", values);
}

static bool compile_steps(const invocation *self, call *request, tally *done)
{
    if (call_step_count(request) > MAX_CALLS_A_LINE)
        return fail("its ranges make more than %d calls, which is the limit", MAX_CALLS_A_LINE);
    if (!call_shape(request))
        return fail_at_step(request);
    do {
        done->last_status =
            ptxrt_compile(self->device, request->kernel, request->args, request->arg_count);
        if (!succeeded(done->last_status))
            return fail_at_step(request);
        done->calls++;
    } while (call_step(request));
    return true;
}

static void warm_lines(const invocation *self, calls_file *file, const char *name, tally *done)
{
    line_result result = LINE_CALL;
    options typed;

    while (result != LINE_UNREADABLE && done->mistakes < MAX_MISTAKES &&
           (result = calls_file_next(file, &typed)) != LINE_END) {
        call *request = result == LINE_CALL ? call_parse(self->runtime, &typed) : NULL;
        if (!request || !compile_steps(self, request, done)) {
            tell("%s:%ld: %s", name, file->line_number, failure_message());
            done->mistakes++;
        }
        call_destroy(request);
    }
    if (done->mistakes == MAX_MISTAKES)
        tell("%s: stopping after %d mistakes", name, MAX_MISTAKES);
}

static bool warm_file(const invocation *self, const char *path, tally *done)
{
    FILE *stream = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");

    if (!stream)
        return fail("%s: %s", path, strerror(errno));
    calls_file *file = allocated(calloc(1, sizeof *file));
    file->stream = stream;
    warm_lines(self, file, stream == stdin ? "standard input" : path, done);
    free(file);
    if (stream != stdin)
        fclose(stream);
    return true;
}

static void warm_example(const invocation *self, const ptxrt_kernel_info *kernel,
                         const char *example, tally *done)
{
    call *request = call_parse_example(self->runtime, kernel, example);

    done->last_status = PTXRT_OK;
    if (!request || !compile_steps(self, request, done)) {
        /* An example may be meant for another GPU than this one. */
        bool skipped = done->last_status == PTXRT_UNSUPPORTED;
        tell("%s%s/%s %s: %s", skipped ? "skipped " : "", kernel->plugin->name, kernel->spec->name,
             example, failure_message());
        done->skipped += skipped;
        done->mistakes += !skipped;
    }
    call_destroy(request);
}

static void warm_examples(const invocation *self, tally *done)
{
    const ptxrt_kernel_info *kernel;

    for (size_t i = 0; (kernel = ptxrt_kernel_at(self->runtime, i)); i++) {
        const char *const *example =
            kernel->state == PTXRT_STATE_ON ? kernel->spec->examples : NULL;
        for (; example && *example; example++)
            warm_example(self, kernel, *example, done);
    }
}

static void count_entry(void *count, const ptxrt_cache_entry *entry)
{
    *(long long *)count += entry->label != NULL;
}

static void print_warmed(const json_t *answer)
{
    long long calls = json_integer_at(answer, "calls"),
              entries = json_integer_at(answer, "entries");

    printf("compiled %lld call%s for %s; ", calls, plural(calls), json_text_at(answer, "device"));
    if (*json_text_at(answer, "to"))
        printf("their variants are in %s\n", json_text_at(answer, "to"));
    else
        printf("the cache holds %lld %s\n", entries, entries == 1 ? "entry" : "entries");
}

bool command_cache_warm(invocation *self)
{
    const char *path = options_shift(&self->typed), *to = self->typed.value[OPTION_TO];
    long long entries = 0;
    tally done = {0};

    if (!open_runtime(self) || !open_device(self, false) || (path && !warm_file(self, path, &done)))
        return false;
    if (!path)
        warm_examples(self, &done);
    if (path && !done.calls && !done.mistakes)
        tell("warning: %s holds no calls", path);
    if (done.mistakes)
        return fail("%lld mistake%s; %lld call%s compiled", done.mistakes, plural(done.mistakes),
                    done.calls, plural(done.calls));

    ptxrt_cache_list(self->runtime, count_entry, &entries);
    if (!to && done.calls && entries == 0)
        return fail("nothing was kept: the disk cache is off or cannot be written, or the calls "
                    "are empty; see 'ptxrt config'");
    print_answer(self,
                 json_pack("{s:o, s:I, s:I, s:I, s:o}", "device",
                           json_text(ptxrt_device_describe(self->device)->name), "calls",
                           done.calls, "skipped", done.skipped, "entries", entries, "to",
                           json_text(to)),
                 print_warmed);
    return true;
}
