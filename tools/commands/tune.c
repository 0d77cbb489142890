/* ptxrt tune */
#include "contest.h"
#include "each_call.h"

#include <inttypes.h>
#include <ptxrt/tuning.h>
#include <stdlib.h>
#include <string.h>

typedef struct tuner {
    const char *directory; /* or NULL for the user's */
    json_t *classes;       /* those that have had their turn, as keys */
    json_t *results;
} tuner;

static char *name_call(const options *line, const call *step)
{
    char name[1024] = "";

    for (int i = 0; i < line->word_count; i++)
        append(name, sizeof name, "%s%s", i ? " " : "", line->words[i]);
    if (line->dtype != NO_DTYPE)
        append(name, sizeof name, " --dtype %s", ptxrt_dtype_name(line->dtype));
    return step->range_count ? text_of("%s, at %s", name, name_step(step).text)
                             : text_of("%s", name);
}

static json_t *describe_contest(const contest *held, const char *name)
{
    const contestant *rule = &held->entered[0], *winner = &held->entered[held->winner];
    json_t *entered = json_array();

    for (const contestant *each = rule; each < rule + held->count; each++) {
        if (each->flaw)
            tell("warning: candidate %u (%s) is rejected: %s", each->candidate->number,
                 each->candidate->label, each->flaw);
        json_add(entered, json_pack("{s:i, s:o, s:o, s:o}", "number", (int)each->candidate->number,
                                    "label", json_text(each->candidate->label), "us",
                                    each->flaw ? json_null() : json_number(each->seconds * 1e6),
                                    "rejected", json_text(each->flaw)));
    }
    return json_pack("{s:o, s:s, s:i, s:o, s:o, s:o, s:o}", "call", json_text(name), "chosen_by",
                     held->winner ? "tuning" : "rule", "candidate", (int)winner->candidate->number,
                     "before_us", json_number(rule->seconds * 1e6), "after_us",
                     json_number(winner->seconds * 1e6), "copy_share",
                     json_number(held->copy_seconds / winner->seconds), "candidates", entered);
}

/* The rule is kept too when it wins, so that it replaces an earlier choice. */
static bool choose(call_walk *walk, call *request, int64_t *candidate, const ptxrt_report *plan,
                   const char *name)
{
    tuner *state = walk->user;
    ptxrt_device *device = walk->self->device;
    contest held;

    tell("timing %zu candidates of %s", plan->candidate_count, name);
    bool ok = contest_hold(&held, device, request, candidate, plan);
    if (ok) {
        *candidate = held.entered[held.winner].candidate->number;
        json_add(state->results, describe_contest(&held, name));
        ok = succeeded(ptxrt_tuning_keep(device, request->kernel, request->args, request->arg_count,
                                         state->directory));
        walk->is_hopeless = !ok;
    }
    contest_free(&held);
    return ok;
}

static bool tune_call(call_walk *walk, call *request, const char *name)
{
    ptxrt_report *plan;

    if (request->arg_count == MAX_ARGS)
        return fail("a call has %d arguments at most, and tuning needs one", MAX_ARGS);
    ptxrt_arg *candidate = &request->args[request->arg_count++];
    *candidate = ptxrt_int(PTXRT_CANDIDATE, 0);
    if (!succeeded(ptxrt_explain(walk->self->device, request->kernel, request->args,
                                 request->arg_count, &plan)))
        return false;
    bool ok = true;
    if (plan->candidate_count && plan->least_bytes && plan->chosen_by == PTXRT_CHOSEN_BY_CALL)
        ok = choose(walk, request, &candidate->value.integer, plan, name);
    else
        tell("there is no choice for %s", name);
    ptxrt_report_free(plan);
    return ok;
}

/* Loading a call fixes its shapes, so a line that has more steps to take is parsed again. */
static bool tune_step(call_walk *walk, const call *step, const char *name)
{
    call *request = call_parse(walk->self->runtime, walk->line);

    for (size_t i = 0; request && i < step->range_count; i++)
        *request->ranges[i].value = *step->ranges[i].value;
    bool ok = request && call_shape(request) && tune_call(walk, request, name);
    call_destroy(request);
    return ok;
}

static bool names_candidate(const call *request)
{
    for (size_t i = 0; i < request->arg_count; i++)
        if (strcmp(request->args[i].name, PTXRT_CANDIDATE) == 0)
            return true;
    return false;
}

static bool tune_if_first_of_class(call_walk *walk, call *request)
{
    tuner *state = walk->user;
    uint64_t call_class;
    char key[32];

    if (names_candidate(request))
        return true;
    if (!succeeded(ptxrt_tuning_class(walk->self->device, request->kernel, request->args,
                                      request->arg_count, &call_class)))
        return false;
    snprintf(key, sizeof key, "%" PRIx64, call_class);
    if (json_object_get(state->classes, key))
        return true;
    json_put(state->classes, key, json_true());
    char *name = name_call(walk->line, request);
    bool ok =
        request->range_count ? tune_step(walk, request, name) : tune_call(walk, request, name);
    free(name);
    return ok;
}

static void print_results(const json_t *answer)
{
    static const column columns[] = {{"BEFORE", "before"},   {"AFTER", "after"},
                                     {"OF A COPY", "share"}, {"CHOICE", "choice"},
                                     {"CALL", "call"},       {NULL, NULL}};
    json_t *results = json_object_get(answer, "results"), *row;
    long long calls = json_integer_at(answer, "calls"), gains = 0;
    size_t index, count = json_array_size(results);

    json_array_foreach (results, index, row) {
        long long candidate = json_integer_at(row, "candidate");
        gains += candidate != 0;
        json_put(row, "before", json_sprintf("%.2f us", json_number_at(row, "before_us")));
        json_put(row, "after", json_sprintf("%.2f us", json_number_at(row, "after_us")));
        json_put(row, "share", json_sprintf("%.1f%%", 100 * json_number_at(row, "copy_share")));
        json_put(row, "choice",
                 candidate ? json_sprintf("candidate %lld", candidate) : json_text("rule"));
    }
    if (count)
        print_table(results, columns);
    printf("timed %zu of %lld call%s on %s, one for each class that has a choice; %lld beat the "
           "rule\n",
           count, calls, plural(calls), json_text_at(answer, "model"), gains);
}

static bool open_gpu(invocation *self)
{
    const char *named = self->typed.value[OPTION_DEVICE];
    const char *name = named ? named : default_device(self);

    /* "auto" would take the emulator, and hide why there is no GPU. */
    self->typed.value[OPTION_DEVICE] = strcasecmp(name, "auto") == 0 ? "cuda:0" : name;
    if (!open_device(self, true))
        return fail_in("tuning times kernels on a GPU");
    const ptxrt_device_info *info = ptxrt_device_describe(self->device);
    return info->kind == PTXRT_DEVICE_CUDA ||
           fail("tuning times kernels on a GPU, and %s is not one; name one with --device cuda:0",
                info->name);
}

bool command_tune(invocation *self)
{
    const char *path = options_shift(&self->typed);
    tuner state = {.directory = self->typed.value[OPTION_TO]};
    call_walk walk = {.self = self, .visit = tune_if_first_of_class, .user = &state};

    if (!path)
        return fail_usage("name a calls file; PTXRT_TRACE=FILE makes a program write one");
    /* The trials are neither kernels to publish nor calls to trace. */
    self->typed.value[OPTION_TO] = NULL;
    unsetenv("PTXRT_TRACE");
    if (!open_runtime(self) || !open_gpu(self))
        return false;

    state.classes = allocated(json_object());
    state.results = allocated(json_array());
    bool ok = walk_calls_file(&walk, path);
    const ptxrt_device_info *info = ptxrt_device_describe(self->device);
    if (ok && (!walk.mistakes || json_array_size(state.results)))
        print_answer(self,
                     json_pack("{s:o, s:o, s:I, s:o, s:O}", "device", json_text(info->name),
                               "model", json_text(info->model), "calls", walk.calls, "to",
                               json_text(state.directory), "results", state.results),
                     print_results);
    json_decref(state.results);
    json_decref(state.classes);
    return ok && (!walk.mistakes || fail("%lld mistake%s", walk.mistakes, plural(walk.mistakes)));
}
