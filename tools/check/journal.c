#include "journal.h"

#include "failure.h"

#include <string.h>
#include <sys/mman.h>

journal *journals_create(size_t count)
{
    void *logs = mmap(NULL, count * sizeof(journal), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    return allocated(logs == MAP_FAILED ? NULL : logs);
}

void journals_free(journal *logs, size_t count)
{
    munmap(logs, count * sizeof *logs);
}

static json_t *facts_of(const journal *log)
{
    json_t *facts = json_loads(log->facts, 0, NULL);

    return facts ? facts : allocated(json_object());
}

void journal_put(journal *log, const char *key, json_t *value)
{
    json_t *facts = facts_of(log);

    json_put(facts, key, value);
    if (json_dumpb(facts, NULL, 0, JSON_COMPACT) < sizeof log->facts)
        log->facts[json_dumpb(facts, log->facts, sizeof log->facts, JSON_COMPACT)] = '\0';
    json_decref(facts);
}

void journal_add(journal *log, const char *key, json_t *item)
{
    json_t *facts = facts_of(log), *items = json_object_get(facts, key);

    json_add(items, item);
    journal_put(log, key, json_incref(items));
    json_decref(facts);
}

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

json_t *journal_describe(const journal *log, const char *name)
{
    bool skipped = *log->skipped && !log->finding_count;
    const char *result = log->finding_count ? "failed" : skipped ? "skipped" : "passed";
    json_t *outcome = allocated(json_pack("{s:o, s:s, s:I, s:o, s:o, s:o}", "name", json_text(name),
                                          "result", result, "count", log->steps, "reason",
                                          json_text(skipped ? log->skipped : NULL), "findings",
                                          describe_findings(log), "notes", describe_notes(log)));

    json_object_update_new(outcome, facts_of(log));
    return outcome;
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

void print_outcome(const json_t *outcome, const char *step, bool with_remedies)
{
    const char *result = json_text_at(outcome, "result");
    long long count = json_integer_at(outcome, "count");
    const json_t *item;
    size_t index;

    if (strcmp(result, "failed") == 0)
        puts("FAILED");
    else if (strcmp(result, "skipped") == 0)
        printf("skipped: %s\n", json_text_at(outcome, "reason"));
    else
        printf("passed: %lld %s%s\n", count, step, plural(count));
    json_array_foreach (json_object_get(outcome, "notes"), index, item)
        print_indented("note:", json_string_value(item));
    json_array_foreach (json_object_get(outcome, "findings"), index, item) {
        print_indented("at:", json_text_at(item, "place"));
        print_indented("problem:", json_text_at(item, "problem"));
        if (with_remedies)
            print_indented("remedy:", json_text_at(item, "remedy"));
        putchar('\n');
    }
}
