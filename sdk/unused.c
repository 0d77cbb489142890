/* Finds the instructions whose results nothing needs. ptxas would drop them too, but they would
 * cost compile time, clutter `ptxrt emit` and swell the emulator's counts. */
#include "instruction.h"

#include <stdlib.h>
#include <string.h>

enum { LINE_NEEDED = '+' };

typedef struct usage {
    bool *needed[PTX_REGISTER_BANKS];
    bool grew;
} usage;

/* The flag of the next register named before `end`, or NULL. */
static bool *next_register(const usage *use, const char **cursor, const char *end)
{
    static const char letters[] = BANK_LETTERS;

    for (const char *at = *cursor; (at = memchr(at, '%', end - at)); at++) {
        const char *letter = strchr(letters, at[1]);
        if (letter && at[2] >= '0' && at[2] <= '9') {
            *cursor = at + 2;
            return &use->needed[letter - letters][strtoul(at + 2, NULL, 10)];
        }
    }
    return NULL;
}

static bool result_is_needed(const usage *use, const char *text, const char *end)
{
    if (*text == '@')
        text = strchr(text, ' ') + 1;
    text = strchr(text, ' ') + 1;
    const char *result_end = memchr(text, *text == '{' ? '}' : ',', end - text);

    for (const bool *needed; (needed = next_register(use, &text, result_end));)
        if (*needed)
            return true;
    return false;
}

static void mark_needed(usage *use, char *body, char *end)
{
    while (end > body) {
        char *newline = memrchr(body, '\n', end - 1 - body);
        char *line = newline ? newline + 1 : body;
        const char *text = line + 1;

        if (*line == LINE_EFFECT || (*line == LINE_PURE && result_is_needed(use, text, end))) {
            *line = LINE_NEEDED;
            use->grew = true;
            for (bool *needed; (needed = next_register(use, &text, end));)
                *needed = true;
        }
        end = line;
    }
}

bool ptx_drop_unused(ptx_writer *w)
{
    size_t total = 0;
    for (int bank = 0; bank < PTX_REGISTER_BANKS; bank++)
        total += w->registers[bank] + 1;
    usage use = {.needed = {calloc(total, sizeof(bool))}, .grew = true};
    if (!use.needed[0])
        return false;
    for (int bank = 1; bank < PTX_REGISTER_BANKS; bank++)
        use.needed[bank] = use.needed[bank - 1] + w->registers[bank - 1] + 1;

    /* One backward pass serves straight code; a loop's variables need more. */
    char *end = w->text + w->text_bytes;
    while (use.grew) {
        use.grew = false;
        mark_needed(&use, w->text, end);
    }
    for (char *line = w->text; line < end; line = strchr(line + 1, '\n') + 1)
        if (*line == LINE_PURE)
            *line = '\0';
    free(use.needed[0]);
    return true;
}
