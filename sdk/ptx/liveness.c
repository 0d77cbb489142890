/* Which instructions a kernel needs, and how many registers: the one register model. ptxas would
 * drop the others too, but they would cost compile time, clutter `ptxrt emit` and swell the
 * emulator's counts. */
#include "instruction.h"

#include <stdlib.h>
#include <string.h>

enum { LINE_NEEDED = '+' };
/* What ptxas 13 takes beside the values that are held, and the least that it is allowed: with that,
 * half of a multiprocessor's threads are resident. It deals registers in eights. */
enum { SPARE_REGISTERS = 16, LEAST_BUDGET = 64 };

typedef struct life {
    bool is_needed;
    uint8_t size;         /* in registers; 0 for conditions and arguments */
    uint32_t first, last; /* lines, from 1 */
} life;

typedef struct usage {
    life *lives[PTX_REGISTER_BANKS];
    size_t count;
    bool grew;
    bool *are_fixed; /* by line: ptxas orders the arithmetic between these as registers allow */
} usage;

/* The next register named before `end`, or NULL. */
static life *next_register(const usage *use, const char **cursor, const char *end)
{
    static const char letters[] = BANK_LETTERS;

    for (const char *at = *cursor; (at = memchr(at, '%', end - at)); at++) {
        const char *letter = strchr(letters, at[1]);
        if (letter && at[2] >= '0' && at[2] <= '9') {
            *cursor = at + 2;
            return &use->lives[letter - letters][strtoul(at + 2, NULL, 10)];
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

    for (const life *result; (result = next_register(use, &text, result_end));)
        if (result->is_needed)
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
            for (life *named; (named = next_register(use, &text, end));)
                named->is_needed = true;
        }
        end = line;
    }
}

static bool is_fixed(const char *text)
{
    if (*text == '@')
        text = strchr(text, ' ') + 1;
    return !strncmp(text, "ld.", 3) || !strncmp(text, "st.", 3) || !strncmp(text, "shfl", 4) ||
           !strncmp(text, "bar", 3) || !strncmp(text, "bra", 3);
}

/* Clears the unneeded lines, and gives the number of the others. */
static uint32_t find_lives(usage *use, char *body, const char *body_end)
{
    uint32_t number = 0, loops[PTX_MAX_NESTING] = {0}, depth = 0;

    for (char *line = body, *end; line < body_end; line = end + 1) {
        const char *text = line + 1;
        end = strchr(text, '\n');
        if (*line == LINE_LABEL && text[1] == 'l')
            loops[depth++] = number;
        if (*line == LINE_PURE)
            *line = '\0';
        if (*line != LINE_NEEDED)
            continue;
        number++;
        bool is_argument = strncmp(text, "ld.param", 8) == 0;
        use->are_fixed[number] = !is_argument && is_fixed(text);
        for (life *named; (named = next_register(use, &text, end)); named->last = number)
            if (!named->first) {
                named->first = number;
                named->size =
                    is_argument || named < use->lives[1] ? 0 : 1 + (named >= use->lives[3]);
            }
        if (!depth || !memmem(line, end - line, "bra $loop", 9))
            continue;
        /* What comes into a loop lives through all of it. */
        depth--;
        for (life *each = use->lives[0]; each < use->lives[0] + use->count; each++)
            if (each->first <= loops[depth] && each->last > loops[depth])
                each->last = number;
    }
    return number;
}

static bool count_registers(const usage *use, ptx_cost *cost)
{
    int *changes = calloc(cost->instructions + 1, sizeof *changes), most = 0;

    if (!changes)
        return false;
    for (const life *each = use->lives[0]; each < use->lives[0] + use->count; each++) {
        changes[each->first] += each->size;
        changes[each->last] -= each->size;
    }
    for (int line = 1, alive = 0; line <= (int)cost->instructions; line++) {
        alive += changes[line];
        most = use->are_fixed[line] && alive > most ? alive : most;
    }
    free(changes);
    most = (most + SPARE_REGISTERS + 7) & -8;
    cost->registers = most > LEAST_BUDGET ? most : LEAST_BUDGET;
    return true;
}

bool ptx_drop_unused(ptx_writer *w, ptx_cost *cost)
{
    usage use = {.grew = true};

    for (int bank = 0; bank < PTX_REGISTER_BANKS; bank++)
        use.count += w->registers[bank] + 1;
    if (!(use.lives[0] = calloc(use.count, sizeof(life))))
        return false;
    for (int bank = 1; bank < PTX_REGISTER_BANKS; bank++)
        use.lives[bank] = use.lives[bank - 1] + w->registers[bank - 1] + 1;

    /* One backward pass serves straight code; a loop's variables need more. */
    char *end = w->text + w->text_bytes;
    while (use.grew) {
        use.grew = false;
        mark_needed(&use, w->text, end);
    }
    if ((use.are_fixed = calloc(w->text_bytes + 1, sizeof(bool))))
        cost->instructions = find_lives(&use, w->text, end);
    bool is_counted = use.are_fixed && count_registers(&use, cost);
    free(use.are_fixed);
    free(use.lives[0]);
    return is_counted;
}
