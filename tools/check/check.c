/* ptxrt check: the stages' order, and the report. */
#include "check.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { DEFAULT_TIMEOUT_SECONDS = 60, MAX_TIMEOUT_SECONDS = 86400 };

/* Each stage that `needs_clean` would only repeat an earlier finding, or take it to a GPU. */
static const struct stage {
    const char *name;
    stage_fn *run;
    bool needs_clean;
    const char *step; /* what it counts */
} stages[] = {
    {"load", check_schemas, false, "kernel"},   {"purity", check_purity, false, "call"},
    {"examples", check_examples, false, "run"}, {"refusals", check_refusals, true, "odd call"},
    {"ptxas", check_ptxas, false, "module"},    {"gpu", check_gpu, true, "run"},
};

static json_t *describe_findings(const journal *log)
{
    json_t *findings = json_array();

    for (size_t i = 0; i < log->finding_count; i++) {
        const finding *found = &log->findings[i];
        json_add(findings,
                 json_pack("{s:o, s:o, s:o}", "place", json_text(found->place), "problem",
                           json_text(found->problem), "remedy", json_text(found->remedy)));
    }
    return findings;
}

static json_t *describe_notes(const journal *log)
{
    json_t *notes = json_array();

    for (size_t i = 0; i < log->note_count; i++)
        json_add(notes, json_text(log->notes[i]));
    return notes;
}

static json_t *describe_stage(const struct stage *stage, const journal *log)
{
    bool skipped = *log->skipped && !log->finding_count;

    return allocated(json_pack("{s:s, s:s, s:I, s:o, s:o, s:o}", "name", stage->name, "result",
                               log->finding_count ? "failed"
                               : skipped          ? "skipped"
                                                  : "passed",
                               "count", log->steps, "reason",
                               json_text(skipped ? log->skipped : NULL), "findings",
                               describe_findings(log), "notes", describe_notes(log)));
}

static void print_indented(const char *label, const char *text)
{
    printf("    %-9s", label);
    for (; *text; text++)
        if (*text != '\n')
            putchar(*text);
        else if (text[1])
            printf("\n%13s", "");
    putchar('\n');
}

static void print_stage(const struct stage *stage, const journal *log)
{
    printf("  %-10s ", stage->name);
    if (log->finding_count)
        puts("FAILED");
    else if (*log->skipped)
        printf("skipped: %s\n", log->skipped);
    else
        printf("passed: %lld %s%s\n", log->steps, stage->step, plural(log->steps));
    for (size_t i = 0; i < log->note_count; i++)
        print_indented("note:", log->notes[i]);
    for (size_t i = 0; i < log->finding_count; i++) {
        print_indented("at:", log->findings[i].place);
        print_indented("problem:", log->findings[i].problem);
        print_indented("remedy:", log->findings[i].remedy);
        putchar('\n');
    }
}

static json_t *check_plugin(checker *self, bool json, size_t *finding_count)
{
    json_t *results = json_array();
    bool usable = true;

    self->earlier_findings = 0;
    if (!json)
        puts(self->path);
    for (size_t i = 0; i < LENGTH_OF(stages); i++) {
        if (usable && !(self->earlier_findings && stages[i].needs_clean)) {
            usable = run_stage(self, stages[i].run);
        } else {
            memset(self->log, 0, sizeof *self->log);
            check_skip(self, "mend the findings above first");
        }
        self->earlier_findings += self->log->finding_count;
        json_add(results, describe_stage(&stages[i], self->log));
        if (!json)
            print_stage(&stages[i], self->log);
    }
    *finding_count += self->earlier_findings;
    return json_pack("{s:o, s:b, s:o}", "path", json_text(self->path), "passed",
                     self->earlier_findings == 0, "stages", results);
}

static bool read_arguments(const options *typed, checker *self)
{
    int64_t seconds = DEFAULT_TIMEOUT_SECONDS;

    if (!options_count(typed, OPTION_TIMEOUT, MAX_TIMEOUT_SECONDS, &seconds))
        return false;
    self->timeout_seconds = (unsigned)seconds;
    /* A plugin's verdict should not depend on this host's configuration. */
    self->config_file = typed->value[OPTION_CONFIG] ? typed->value[OPTION_CONFIG] : "/dev/null";
    if (typed->word_count == 0)
        return fail_usage("name a plugin's file; 'ptxrt plugins' lists the installed ones");
    for (int i = 0; i < typed->word_count; i++)
        if (access(typed->words[i], R_OK) != 0)
            return fail("%s: %s", typed->words[i], strerror(errno));
    return options_allow(typed, ~OPTION_BIT(OPTION_DEVICE), "check, which tries every device");
}

static void print_verdict(const json_t *answer)
{
    if (json_integer_at(answer, "findings") == 0)
        puts("no findings");
}

bool command_check(invocation *self)
{
    checker state = {0};
    size_t found = 0;

    if (!read_arguments(&self->typed, &state))
        return false;
    state.log =
        mmap(NULL, sizeof *state.log, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    allocated(state.log == MAP_FAILED ? NULL : state.log);

    json_t *plugins = json_array();
    for (int i = 0; i < self->typed.word_count; i++) {
        /* dlopen() would look for a bare name in the system's directories. */
        const char *name = self->typed.words[i];
        char *path = text_of("%s%s", strchr(name, '/') ? "" : "./", name);
        state.path = path;
        json_add(plugins, check_plugin(&state, self->json, &found));
        free(path);
    }
    munmap(state.log, sizeof *state.log);
    print_answer(self, json_pack("{s:o, s:I}", "plugins", plugins, "findings", (json_int_t)found),
                 print_verdict);
    return found == 0 || fail("%zu finding%s", found, plural((long long)found));
}
