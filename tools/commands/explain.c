/* ptxrt explain and ptxrt emit: two views of a call's plan. */
#include "command.h"

#include <string.h>

static const char *const cache_states[] = {
    [PTXRT_CACHE_MISS] = "miss",
    [PTXRT_CACHE_MEMORY] = "memory",
    [PTXRT_CACHE_SHARED] = "shared",
    [PTXRT_CACHE_USER] = "user",
};

static const char *const choosers[] = {
    [PTXRT_CHOSEN_BY_RULE] = "rule",
    [PTXRT_CHOSEN_BY_TUNING] = "tuning",
    [PTXRT_CHOSEN_BY_CALL] = "call",
};

static json_t *json_dimensions(const uint32_t *sizes)
{
    return json_pack("[I, I, I]", (json_int_t)sizes[0], (json_int_t)sizes[1], (json_int_t)sizes[2]);
}

static json_t *describe_launch(const ptxrt_launch_report *report, bool with_ptx)
{
    const ptxrt_launch *launch = report->launch;
    json_t *entry = json_object();

    json_put(entry, "variant", json_text(launch->label));
    json_put(entry, "entry", json_text(launch->entry));
    json_put(entry, "grid", json_dimensions(launch->grid));
    json_put(entry, "block", json_dimensions(launch->block));
    json_put(entry, "cluster", json_dimensions(launch->cluster));
    json_put(entry, "shared_bytes", json_integer(launch->shared_bytes));
    json_put(entry, "dependent", json_boolean(launch->flags & PTXRT_LAUNCH_DEPENDENT));
    json_put(entry, "cache", json_text(cache_states[report->cache]));
    if (with_ptx)
        json_put(entry, "ptx", json_text(report->ptx));
    return entry;
}

static void describe_choice(const ptxrt_report *plan, json_t *answer)
{
    json_t *labels = json_array(), *numbers = json_array(), *refusals = json_array();

    for (size_t i = 0; i < plan->candidate_count; i++) {
        json_add(labels, json_text(plan->candidates[i]->label));
        json_add(numbers, json_integer(plan->candidates[i]->number));
    }
    for (size_t i = 0; i < plan->refusal_count; i++)
        json_add(refusals, json_pack("{s:o, s:o}", "plugin",
                                     json_text(plan->refusals[i]->provider->plugin->name), "reason",
                                     json_text(plan->refusals[i]->reason)));
    json_put(answer, "candidates", labels);
    json_put(answer, "candidate_numbers", numbers);
    json_put(answer, "candidate", json_integer(plan->candidate));
    json_put(answer, "chosen_by", json_text(choosers[plan->chosen_by]));
    json_put(answer, "passed_on", refusals);
}

static json_t *describe_plan(const invocation *self, const ptxrt_report *plan, bool with_ptx)
{
    const ptxrt_target *target = ptxrt_device_describe(self->device)->target;
    json_t *answer = describe_call(self), *outputs = json_array(), *launches = json_array();

    for (size_t i = 0; i < self->request->operand_count; i++) {
        const operand *item = &self->request->operands[i];
        if (is_output(item))
            json_add(outputs, json_tensor(item->name, &item->host));
    }
    for (size_t i = 0; i < plan->launch_count; i++)
        json_add(launches, describe_launch(plan->launches[i], with_ptx));
    json_put(answer, "plugin", json_text(plan->provider->plugin->name));
    json_put(answer, "target", json_sprintf("sm_%u", target->sm));
    json_put(answer, "outputs", outputs);
    json_put(answer, "least_bytes", json_integer((json_int_t)plan->least_bytes));
    json_put(answer, "scratch_bytes", json_integer((json_int_t)plan->scratch_bytes));
    json_put(answer, "launches", launches);
    describe_choice(plan, answer);
    return answer;
}

static void print_dimensions(const char *name, const uint32_t *sizes, const char *unit)
{
    int shown = sizes[2] > 1 ? 3 : sizes[1] > 1 ? 2 : 1;

    printf("  %-12s%u", name, sizes[0]);
    for (int i = 1; i < shown; i++)
        printf(" x %u", sizes[i]);
    printf(" %s%s\n", unit, plural(shown > 1 ? 2 : sizes[0]));
}

static void print_launch(const ptxrt_launch_report *report)
{
    static const char *const cache_phrases[] = {
        [PTXRT_CACHE_MISS] = "miss: the first call compiles it",
        [PTXRT_CACHE_MEMORY] = "in memory",
        [PTXRT_CACHE_SHARED] = "in the shared directory",
        [PTXRT_CACHE_USER] = "in the user's directory",
    };
    const ptxrt_launch *launch = report->launch;

    printf("  variant     %s\n", launch->label);
    printf("  entry       %s\n", launch->entry);
    print_dimensions("grid", launch->grid, "block");
    if (launch->cluster[0] > 1 || launch->cluster[1] > 1 || launch->cluster[2] > 1)
        print_dimensions("cluster", launch->cluster, "block");
    print_dimensions("block", launch->block, "thread");
    if (launch->shared_bytes)
        printf("  shared      %u dynamic bytes\n", launch->shared_bytes);
    if (launch->flags & PTXRT_LAUNCH_DEPENDENT)
        puts("  dependent   may start before the previous kernel ends");
    printf("  cache       %s\n", cache_phrases[report->cache]);
}

static void print_candidates(const ptxrt_report *plan)
{
    if (!plan->candidate_count)
        return;
    printf("candidate %u, chosen by %s%s, of\n", plan->candidate,
           plan->chosen_by == PTXRT_CHOSEN_BY_TUNING ? "" : "the ", choosers[plan->chosen_by]);
    for (size_t i = 0; i < plan->candidate_count; i++)
        printf("  %-12u%s\n", plan->candidates[i]->number, plan->candidates[i]->label);
}

static void print_plan(const invocation *self, const ptxrt_report *plan)
{
    const ptxrt_device_info *info = ptxrt_device_describe(self->device);

    printf("kernel        %s, from %s\n", plan->provider->spec->name, plan->provider->plugin->path);
    for (size_t i = 0; i < plan->refusal_count; i++)
        printf("passed on by  %s: %s\n", plan->refusals[i]->provider->plugin->name,
               plan->refusals[i]->reason);
    printf("device        %s\n", name_device(self).text);
    printf("target        sm_%u, PTX %u.%u\n", info->target->sm, info->target->ptx_version / 10,
           info->target->ptx_version % 10);
    for (size_t i = 0; i < self->request->operand_count; i++) {
        const operand *item = &self->request->operands[i];
        printf("%-14s%s = %s\n", is_output(item) ? "output" : "input", item->name,
               view_describe(&item->host, &item->layout).text);
    }
    printf("least bytes   %llu\n", (unsigned long long)plan->least_bytes);
    printf("scratch bytes %llu\n", (unsigned long long)plan->scratch_bytes);
    if (plan->launch_count == 0)
        puts("no launch: the call has nothing to do");
    for (size_t i = 0; i < plan->launch_count; i++) {
        printf("launch %zu of %zu\n", i + 1, plan->launch_count);
        print_launch(plan->launches[i]);
    }
    print_candidates(plan);
}

static void print_modules(const ptxrt_report *plan)
{
    if (plan->launch_count == 0)
        tell("the call has nothing to do, so it has no PTX");
    for (size_t i = 0; i < plan->launch_count; i++) {
        const char *ptx = plan->launches[i]->ptx;
        /* A lone module goes out untouched, so that a fault's line number holds. */
        if (plan->launch_count > 1)
            printf("// ---- launch %zu of %zu ----\n", i + 1, plan->launch_count);
        fputs(ptx, stdout);
        if (*ptx && ptx[strlen(ptx) - 1] != '\n')
            putchar('\n');
    }
}

static bool show_plan(invocation *self, bool with_ptx)
{
    ptxrt_report *plan = open_call(self) && open_device(self, true) ? explain_call(self) : NULL;

    if (!plan)
        return false;
    if (self->json)
        print_answer(self, describe_plan(self, plan, with_ptx), NULL);
    else if (with_ptx)
        print_modules(plan);
    else
        print_plan(self, plan);
    ptxrt_report_free(plan);
    return true;
}

bool command_explain(invocation *self)
{
    return show_plan(self, false);
}

bool command_emit(invocation *self)
{
    return show_plan(self, true);
}
