/* ptxrt cache warm */
#include "check/assembler.h"
#include "each_call.h"

#include <stdlib.h>

typedef struct warming {
    long long skipped;
    ptxrt_status last_status;
    assembly last_assembly;
    bool assembly_failed;
} warming;

static bool assemble(void *user, const char *ptx, uint32_t sm, void **cubin, size_t *bytes)
{
    warming *state = user;

    state->last_assembly = assemble_cubin(ptx, sm, cubin, bytes);
    state->assembly_failed = !*cubin;
    return *cubin;
}

static bool compile_call(call_walk *walk, call *request)
{
    warming *state = walk->user;
    assembly_outcome *outcome = &state->last_assembly.outcome;

    state->assembly_failed = false;
    state->last_status =
        ptxrt_compile(walk->self->device, request->kernel, request->args, request->arg_count);
    if (!state->assembly_failed)
        return succeeded(state->last_status);
    walk->is_hopeless = *outcome == ASSEMBLY_NOT_RUN || *outcome == ASSEMBLY_TOO_NEW;
    return fail("%s: %s", ptxrt_last_error(), state->last_assembly.log);
}

static void warm_example(call_walk *walk, const ptxrt_kernel_info *kernel, const char *example)
{
    warming *state = walk->user;
    call *request = call_parse_example(walk->self->runtime, kernel, example);

    state->last_status = PTXRT_OK;
    if (!request || !walk_steps(walk, request)) {
        /* An example may be meant for another GPU than this one. */
        bool skipped = state->last_status == PTXRT_UNSUPPORTED;
        tell("%s%s/%s %s: %s", skipped ? "skipped " : "", kernel->plugin->name, kernel->spec->name,
             example, failure_message());
        state->skipped += skipped;
        walk->mistakes += !skipped;
    }
    call_destroy(request);
}

static void warm_examples(call_walk *walk)
{
    const ptxrt_kernel_info *kernel;

    for (size_t i = 0; (kernel = ptxrt_kernel_at(walk->self->runtime, i)); i++) {
        const char *const *example =
            kernel->state == PTXRT_STATE_ON ? kernel->spec->examples : NULL;
        for (; example && *example && !walk->is_hopeless; example++)
            warm_example(walk, kernel, *example);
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
    bool has_target = self->typed.value[OPTION_TARGET];
    long long entries = 0;
    warming state = {0};
    call_walk done = {.self = self, .visit = compile_call, .user = &state};

    self->assemble = assemble;
    self->assemble_user = &state;
    if (!open_runtime(self) || !open_device(self, has_target))
        return false;
    if (to && ptxrt_device_describe(self->device)->kind == PTXRT_DEVICE_EMULATOR)
        tell("warning: no GPU can use these entries, which are the emulator's; to compile for a "
             "GPU on a host that has none, give --target sm_XX");
    if (!path)
        warm_examples(&done);
    else if (!walk_calls_file(&done, path))
        return false;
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
                           done.calls, "skipped", state.skipped, "entries", entries, "to",
                           json_text(to)),
                 print_warmed);
    return true;
}
