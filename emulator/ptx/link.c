/* Gives an entry room for the functions that it may call. */
#include "parser.h"

#include <stdio.h>
#include <string.h>

typedef struct linker {
    program *program;
    routine *entry, *last_reached;
    char *message;
} linker;

static CUresult refuse_entry(const linker *l, uint32_t line, const char *cause)
{
    describe_line(l->message, l->program->text, line, cause);
    return CUDA_ERROR_INVALID_PTX;
}

static void reach(linker *l, routine *function)
{
    if (function->is_reached || !function->is_defined || function->is_entry)
        return;
    function->is_reached = true;
    function->next_reached = NULL;
    l->last_reached = l->last_reached->next_reached = function;
}

static CUresult reach_callees(linker *l, const routine *caller)
{
    for (const callee *each = caller->callees; each; each = each->next) {
        char cause[MESSAGE_BYTES / 2];

        reach(l, each->function);
        if (each->function->is_defined || each->function->builtin)
            continue;
        snprintf(cause, sizeof cause, "'%.100s' has no body, so a call of it is " OUTSIDE_SUBSET,
                 each->function->name);
        return refuse_entry(l, each->line, cause);
    }
    return CUDA_SUCCESS;
}

static bool has_variable(const layout *all, uint32_t id)
{
    for (uint32_t i = 0; i < all->count; i++)
        if (all->variables[i].id == id)
            return true;
    return false;
}

static CUresult widen_needs(const linker *l, const routine *function, layout *shared)
{
    routine *entry = l->entry;
    const layout *used = &function->spaces[SHARED];

    if (function->slot_count > entry->slot_count)
        entry->slot_count = function->slot_count;
    if (function->predicate_count > entry->predicate_count)
        entry->predicate_count = function->predicate_count;
    if (function->shared_granule < entry->shared_granule)
        entry->shared_granule = function->shared_granule;
    entry->uses |= function->uses;
    for (const variable *v = used->variables; v < used->variables + used->count; v++)
        if (!has_variable(shared, v->id) && !add_variable(shared, SHARED, *v))
            return refuse_entry(l, l->program->code[function->start].line,
                                "with this function's, the entry's static shared variables are "
                                "over the limit of 255, in 49152 bytes");
    return CUDA_SUCCESS;
}

static CUresult link_callees(linker *l, layout *shared)
{
    bool has_reached_pointed = false;
    CUresult result = CUDA_SUCCESS;

    for (routine *each = l->entry; each && !result; each = each->next_reached) {
        if (each->refusal)
            return refuse_entry(l, each->refused_line, each->refusal);
        if ((each->uses & USES_INDIRECT_CALLS) && !has_reached_pointed) {
            has_reached_pointed = true;
            for (uint32_t i = 0; i < l->program->routine_count; i++)
                if (l->program->routines[i]->is_address_taken)
                    reach(l, l->program->routines[i]);
        }
        result = reach_callees(l, each);
        if (!result && each != l->entry)
            result = widen_needs(l, each, shared);
    }
    return result;
}

CUresult link_entry(program *parsed, routine *entry, char *message)
{
    linker l = {parsed, entry, entry, message};
    variable variables[MAX_VARIABLES];
    layout *kept = &entry->spaces[SHARED];
    layout shared = {variables, kept->count, kept->bytes};

    if (entry->is_linked)
        return CUDA_SUCCESS;
    for (uint32_t i = 0; i < kept->count; i++)
        variables[i] = kept->variables[i];

    CUresult result = link_callees(&l, &shared);
    for (routine *each = entry->next_reached; each; each = each->next_reached)
        each->is_reached = false;
    entry->next_reached = NULL;
    if (result)
        return result;
    if (shared.count > kept->count) {
        shared.variables = try_to_allocate(parsed, shared.count * sizeof(variable));
        if (!shared.variables) {
            snprintf(message, MESSAGE_BYTES, "out of memory while linking PTX");
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
        memcpy(shared.variables, variables, shared.count * sizeof(variable));
        *kept = shared;
    }
    entry->is_linked = true;
    return CUDA_SUCCESS;
}
