/* Lets registers whose lives do not overlap share a slot, so that a warp's state stays in the
 * host's cache though generated code never reuses a name. */
#include "parser.h"

#include <stdlib.h>

/* Instructions count from 1 here, so that 0 means none. */
typedef struct life {
    uint32_t first, last;
    uint32_t slot;
    uint32_t next_starting, next_ending;
    bool starts_with_write, is_read;
} life;

typedef struct position {
    uint32_t loop_start, loop_end; /* of the outermost loop around it */
    uint32_t stretch;              /* the straight run of code that it is in */
    uint32_t starting, ending;     /* lists of registers */
    bool is_target;
} position;

/* One routine's instructions. */
typedef struct body {
    instruction *code;
    uint32_t start, length;
} body;

static bool is_branch(const instruction *in)
{
    return in->operand_count && in->operands->kind == LABEL;
}

static void find_loops(const body *k, position *at)
{
    for (uint32_t i = 1; i <= k->length; i++) {
        if (!is_branch(&k->code[i - 1]))
            continue;

        uint32_t target = k->code[i - 1].operands->index - k->start + 1;
        at[target].is_target = true;
        if (target <= i)
            at[target].loop_end = i;
    }
    for (uint32_t i = 1, start = 0, end = 0; i <= k->length; i++) {
        if (i > end)
            start = end = i;
        if (at[i].loop_end > end)
            end = at[i].loop_end;
        at[i].loop_start = start;
        at[i].stretch = at[i - 1].stretch + at[i].is_target;
    }
    for (uint32_t i = k->length; i; i--)
        at[i].loop_end = at[i + 1].loop_start == at[i].loop_start ? at[i + 1].loop_end : i;
}

static void find_lives(const body *k, life *lives)
{
    for (uint32_t i = 1; i <= k->length; i++) {
        const instruction *in = &k->code[i - 1];

        for (const operand *o = in->operands; o && o < in->operands + in->operand_count; o++) {
            if (o->kind != REGISTER)
                continue;

            life *span = &lives[o->index];
            if (!span->first) {
                span->first = i;
                span->starts_with_write = in->guard == TRUE_PREDICATE && !in->guard_flip;
            }
            if (span->first == i && !o->written)
                span->starts_with_write = false;
            span->is_read |= !o->written;
            span->last = i;
        }
    }
}

/* A value may be carried round a loop, unless it is made and used within one straight run. */
static void list_lives(life *lives, uint32_t count, position *at)
{
    for (uint32_t i = FIRST_REGISTER; i < count; i++) {
        life *span = &lives[i];

        if (!span->first)
            continue;
        if (!span->starts_with_write || at[span->first].stretch != at[span->last].stretch) {
            span->first = at[span->first].loop_start;
            span->last = at[span->last].loop_end;
        }
        span->next_starting = at[span->first].starting;
        at[span->first].starting = i;
        span->next_ending = at[span->last].ending;
        at[span->last].ending = i;
    }
}

static uint32_t share_slots(const body *k, life *lives, const position *at)
{
    uint32_t dead = 0; /* a list of registers whose slots are free */
    uint32_t slot_count = FIRST_REGISTER;

    for (uint32_t i = 1; i <= k->length; i++) {
        for (uint32_t r = at[i].starting; r; r = lives[r].next_starting) {
            lives[r].slot = dead ? lives[dead].slot : slot_count++;
            dead = lives[dead].next_ending;
        }
        for (uint32_t r = at[i].ending, next; r; r = next) {
            next = lives[r].next_ending;
            lives[r].next_ending = dead;
            dead = r;
        }
    }
    return slot_count;
}

static void rename_registers(const body *k, const life *lives)
{
    for (instruction *in = k->code; in < k->code + k->length; in++) {
        for (operand *o = in->operands; o && o < in->operands + in->operand_count; o++) {
            if (o->kind != REGISTER)
                continue;
            in->has_reader |= o->written && lives[o->index].is_read;
            o->index = lives[o->index].slot;
        }
    }
}

void assign_slots(parser *p)
{
    routine *r = p->routine;
    const body *k = &(body){p->program->code + r->start, r->start, p->program->length - r->start};
    life *lives = calloc(p->register_count, sizeof *lives);
    position *at = calloc(k->length + 2, sizeof *at);

    if (lives && at) {
        find_loops(k, at);
        find_lives(k, lives);
        list_lives(lives, p->register_count, at);
        r->slot_count = share_slots(k, lives, at);
        rename_registers(k, lives);
    }
    free(lives);
    free(at);
    if (!r->slot_count)
        reject_for_memory(p);
    if (r->slot_count > MAX_LIVE_REGISTERS)
        reject_routine(p, "more registers are live at once than the limit of %d",
                       MAX_LIVE_REGISTERS);
}
