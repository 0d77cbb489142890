/* Calls and returns. Every routine uses the same rows of registers, so a call puts aside those that
 * its function will use, on a stack that each lane has to itself. */
#include "machine.h"

#include <stdlib.h>

/* After it come the registers and predicates that were put aside, and then the variables. */
typedef struct frame {
    const routine *function;
    uint32_t caller; /* where the frame before it starts */
    uint32_t return_place;
    uint32_t first_variable; /* its index among the lane's local variables */
    uint64_t registers[];
} frame;

/* A call's arguments or results on their way. Each starts at a multiple of 8 bytes. */
typedef struct parcel {
    uint64_t words[MAX_PARAM_BYTES / 8];
} parcel;

static frame *frame_at(const call_stack *stack, uint32_t start)
{
    return (frame *)(stack->bytes + start);
}

static uint8_t *saved_predicates(frame *f)
{
    return (uint8_t *)(f->registers + f->function->slot_count);
}

static uint8_t *variables_of(frame *f)
{
    return saved_predicates(f) + f->function->predicate_count;
}

uint64_t frame_address(const warp *w, unsigned lane)
{
    const call_stack *stack = &w->stacks[lane];

    return stack->depth ? frame_at(stack, stack->top)->first_variable << VARIABLE_SHIFT : 0;
}

uint8_t *find_local(const warp *w, unsigned lane, uint64_t address, variable *found)
{
    const layout *all = &w->cluster->kernel->spaces[LOCAL];
    const call_stack *stack = &w->stacks[lane];
    uint8_t *storage = w->local + (size_t)lane * all->bytes;
    uint64_t index = address >> VARIABLE_SHIFT;
    uint64_t first = 0;

    if (index >= all->count && stack->depth) {
        frame *f = frame_at(stack, stack->top);

        while (index < f->first_variable)
            f = frame_at(stack, f->caller);
        all = &f->function->spaces[LOCAL];
        storage = variables_of(f);
        first = f->first_variable;
    }
    if (index - first >= all->count)
        return NULL;
    *found = all->variables[index - first];
    found->address += first << VARIABLE_SHIFT;
    return storage + found->offset;
}

static frame *grow_stack(warp *w, const instruction *in, unsigned lane, const routine *function)
{
    call_stack *stack = &w->stacks[lane];
    size_t bytes = sizeof(frame) + function->slot_count * sizeof(uint64_t) +
                   function->predicate_count + function->spaces[LOCAL].bytes;
    size_t end = stack->used + (bytes + 7) / 8 * 8;

    if (stack->depth == MAX_CALL_DEPTH || end > MAX_STACK_BYTES)
        fault(w, in, lane, CUDA_ERROR_LAUNCH_FAILED,
              "stack overflow: this call of '%.100s' is over the limit of %d calls deep, in %d "
              "bytes",
              function->name, MAX_CALL_DEPTH, MAX_STACK_BYTES);
    if (end > stack->capacity) {
        uint8_t *grown = reallocarray(stack->bytes, 2, end);

        if (!grown)
            fault(w, in, lane, CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
        stack->bytes = grown;
        stack->capacity = 2 * end;
    }
    stack->top = stack->used;
    stack->used = end;
    stack->depth++;
    return frame_at(stack, stack->top);
}

static void push_frame(warp *w, const instruction *in, unsigned lane, const routine *function)
{
    const call_stack *stack = &w->stacks[lane];
    const frame *below = stack->depth ? frame_at(stack, stack->top) : NULL;
    uint32_t first = below ? below->first_variable + below->function->spaces[LOCAL].count
                           : w->cluster->kernel->spaces[LOCAL].count;
    frame header = {function, stack->top, w->next, first};

    if (first + function->spaces[LOCAL].count > MAX_STACK_VARIABLES)
        fault(w, in, lane, CUDA_ERROR_LAUNCH_FAILED,
              "stack overflow: this call of '%.100s' is over the limit of %d local variables and "
              "parameters",
              function->name, MAX_STACK_VARIABLES);

    frame *f = grow_stack(w, in, lane, function);
    *f = header;
    for (uint32_t i = FIRST_REGISTER; i < function->slot_count; i++)
        f->registers[i] = w->registers[i][lane];
    for (uint32_t i = FIRST_PREDICATE; i < function->predicate_count; i++)
        saved_predicates(f)[i] = w->predicates[i] >> lane & 1;
    memset(variables_of(f), POISON, function->spaces[LOCAL].bytes);
}

/* Gives the place to go on from. */
static uint32_t pop_frame(warp *w, unsigned lane)
{
    call_stack *stack = &w->stacks[lane];
    frame *f = frame_at(stack, stack->top);

    for (uint32_t i = FIRST_REGISTER; i < f->function->slot_count; i++)
        w->registers[i][lane] = f->registers[i];
    for (uint32_t i = FIRST_PREDICATE; i < f->function->predicate_count; i++)
        w->predicates[i] = (w->predicates[i] & ~LANE(lane)) | (lane_mask)saved_predicates(f)[i]
                                                                  << lane;
    stack->used = stack->top;
    stack->top = f->caller;
    stack->depth--;
    return f->return_place;
}

/* Some of an instruction's operands. */
typedef struct span {
    const operand *at;
    unsigned count;
} span;

static span results_of(const instruction *call)
{
    span results = {call->operands + 1, 0};

    while (1 + results.count < call->operand_count && results.at[results.count].written)
        results.count++;
    return results;
}

static span arguments_of(const instruction *call)
{
    span results = results_of(call);

    return (span){results.at + results.count, call->operand_count - 1 - results.count};
}

/* 0 for an integer constant, which suits any scalar. */
static uint32_t bytes_of(const operand *passed)
{
    return passed->kind == IN_FRAME ? passed->index : passed->bits / 8;
}

static uint32_t words_of(const operand *passed)
{
    return bytes_of(passed) ? (bytes_of(passed) + 7) / 8 : 1;
}

static void *storage_of(warp *w, unsigned lane, const operand *passed)
{
    variable inside = {0};

    if (passed->kind == REGISTER)
        return &w->registers[passed->index][lane];

    uint64_t address = frame_address(w, lane) + passed->value;
    uint8_t *start = find_local(w, lane, address, &inside);
    return start + (address - inside.address);
}

static void pack(warp *w, const instruction *in, unsigned lane, span from, parcel *into)
{
    uint64_t *word = into->words;

    for (const operand *o = from.at; o < from.at + from.count; word += words_of(o++)) {
        if (words_of(o) > (size_t)(into->words + LENGTH_OF(into->words) - word))
            fault(w, in, lane, CUDA_ERROR_LAUNCH_FAILED,
                  "a call's arguments or results are over the limit of %d bytes", MAX_PARAM_BYTES);
        *word = o->kind == IMMEDIATE ? o->value : 0;
        if (o->kind != IMMEDIATE)
            memcpy(word, storage_of(w, lane, o), bytes_of(o));
    }
}

static void unpack(warp *w, unsigned lane, const parcel *from, span into)
{
    const uint64_t *word = from->words;

    for (const operand *o = into.at; o < into.at + into.count; word += words_of(o++))
        memcpy(storage_of(w, lane, o), word, bytes_of(o));
}

static bool agree(span given, span wanted)
{
    for (unsigned i = 0; i < given.count && i < wanted.count; i++)
        if (bytes_of(&given.at[i]) != bytes_of(&wanted.at[i]) &&
            (bytes_of(&given.at[i]) || words_of(&wanted.at[i]) > 1))
            return false;
    return given.count == wanted.count;
}

static const routine *find_function(warp *w, const instruction *in, unsigned lane)
{
    const program *all = w->cluster->kernel->program;
    const operand *target = in->operands;
    uint64_t address = target->kind == REGISTER
                           ? w->registers[target->index][lane] & low_bits(target->bits)
                           : target->value;
    uint64_t index = address - FIRST_ROUTINE_ADDRESS;
    const routine *found = index < all->routine_count ? all->routines[index] : NULL;

    if (!found || found->is_entry || !(found->is_defined || found->builtin) ||
        (target->kind == REGISTER && !found->is_address_taken))
        fault(w, in, lane, CUDA_ERROR_ILLEGAL_ADDRESS, "call of 0x%llx, where there is no function",
              (unsigned long long)address);
    return found;
}

static void call_builtin(warp *w, const instruction *in, unsigned lane, const routine *function,
                         parcel *passed)
{
    span arguments = arguments_of(in), results = results_of(in);

    if (arguments.count != function->builtin->argument_count || results.count > 1 ||
        (results.count && words_of(results.at) > 1))
        fault(w, in, lane, CUDA_ERROR_LAUNCH_FAILED, "the call does not match '%s'",
              function->name);
    passed->words[0] = function->builtin->call(w, in, lane, passed->words);
    unpack(w, lane, passed, results);
}

void run_call(warp *w, const instruction *in, lane_mask lanes)
{
    parcel passed;

    for (EACH_LANE(lane, lanes)) {
        const routine *function = find_function(w, in, lane);

        pack(w, in, lane, arguments_of(in), &passed);
        if (function->builtin) {
            call_builtin(w, in, lane, function, &passed);
            continue;
        }

        const instruction *start = &w->cluster->code[function->start];
        span parameters = {start->operands, start->operand_count};
        if (!agree(arguments_of(in), parameters))
            fault(w, in, lane, CUDA_ERROR_LAUNCH_FAILED,
                  "the arguments do not match the parameters of '%.100s'", function->name);
        push_frame(w, in, lane, function);
        unpack(w, lane, &passed, parameters);
        park(w, LANE(lane), function->start + 1);
    }
}

void run_return(warp *w, const instruction *in, lane_mask lanes)
{
    span results = {in->operands, in->operand_count};
    parcel passed;

    for (EACH_LANE(lane, lanes)) {
        pack(w, in, lane, results, &passed);

        uint32_t place = pop_frame(w, lane);
        const instruction *call = &w->cluster->code[place - 1];
        if (!agree(results_of(call), results))
            fault(w, call, lane, CUDA_ERROR_LAUNCH_FAILED,
                  "the call's results do not match those of the ret on line %u", in->line);
        unpack(w, lane, &passed, results_of(call));
        park(w, LANE(lane), place);
    }
}
