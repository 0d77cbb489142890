/* The order of a job's kernel: its loads, a pass over a thread's elements for each fold, and one
 * for the outputs. Every launch of a split row runs the same passes, and what it leaves unused is
 * dropped. */
#include "walk.h"

#include <string.h>

enum { REGION_ELEMENTS = 16, LEAST_BATCH = 8 };

/* The marks for ptx_ir_order_loads() carry a number that ptxas cannot know. */
static void mark_elements(const job_walk *walk, int count)
{
    const job_variant *v = &walk->variant;
    /* Limits leave few instructions to spare, and one slot of a small call many registers. */
    bool is_held = v->folds && !v->reloads && walk->trace.facts.is_limited;

    IR_ADD(IR_NODE(IR_ELEMENTS, .number = count), job_arg(walk, tile_rows),
           ptx_c_integer(REGION_ELEMENTS << (is_held || (v->loads_first && v->slots == 1))));
}

static walk_access store_of(const job_walk *walk, int round, int operand)
{
    return (walk_access){operand, round,
                         .index = ptx_walk_value(walk, round, walk->trace.output_rows[operand]),
                         .is_store = true};
}

/* A slot is stored once the formula has read all of it, so that an output may be an input. */
static void keep_outputs(job_walk *walk, int round, int element)
{
    int width = walk->variant.width, total = 0;

    FOR_EACH_BIT (i, walk->outputs & walk->varying)
        walk->results[i][element % width] = ptx_walk_value(walk, round, walk->trace.outputs[i]);
    FOR_EACH_BIT (i, element % width == width - 1 ? walk->outputs & walk->varying : 0)
        if (walk->variant.operands[i].route != ROUTE_INTERLEAVED)
            ptx_walk_store(walk, store_of(walk, round, (int)i), element / width);
    FOR_EACH_BIT (i, walk->totals) {
        ptx_value value =
            ptx_convert(ptx_walk_value(walk, round, walk->trace.outputs[i]), walk->type);
        IR_ADD(IR_NAMED("accumulate", .guard = walk->rows[round].exists),
               walk->sums[total++][element], value);
    }
}

static ptx_state lift(job_walk *walk, int round, int pass, int first, int count)
{
    const walk_fold *fold = &walk->rows[round].folds[pass];

    for (int i = 0; i < count; i++) {
        ptx_walk_compute_element(walk, round, first + i, 1U << pass);
        for (int t = 0; t < fold->count; t++) {
            walk->batches[t].values.at[i] = ptx_walk_value(walk, round, fold->terms[t]->value);
            walk->batches[t].is_live[i] = ptx_walk_is_live(walk, round, first + i);
            walk->batches[t].offsets[i] = ptx_walk_offset(walk, first + i);
        }
        if (walk->variant.writes_first)
            keep_outputs(walk, round, first + i);
    }
    for (int t = 0; t < fold->count; t++) {
        walk->batches[t].values.count = count;
        walk->batches[t].first_column =
            ptx_add(walk->first_column, ptx_convert(walk->column, PTX_U64));
    }
    return ptx_fold_lift(walk, fold);
}

/* A pass's loop takes slots whose guards are alike. In it, the thread's first column moves on. */
static int rolled_elements(const job_walk *walk)
{
    const job_variant *v = &walk->variant;
    int trip = v->trip_slots, alike = v->full_slots ? v->full_slots : v->slots;

    return trip && alike >= 2 * trip ? alike / trip * trip * v->width : 0;
}

#define FOR_EACH_TRIP(walk, own)                                                                   \
    if (rolled_elements(walk))                                                                     \
        PTX_FOR (shift, ptx_constant((walk)->w, PTX_S32, 0),                                       \
                 ptx_walk_offset(walk, rolled_elements(walk)),                                     \
                 (walk)->variant.trip_slots * ptx_walk_offset(walk, (walk)->variant.width))        \
            for ((walk)->column = ptx_add(own, shift); !ptx_same((walk)->column, own);             \
                 (walk)->column = (own))

/* The state of this thread's elements. */
static ptx_state collect(job_walk *walk, int round, int pass)
{
    const job_variant *v = &walk->variant;
    walk_fold *fold = &walk->rows[round].folds[pass];
    int elements = v->slots * v->width, most = v->width > LEAST_BATCH ? v->width : LEAST_BATCH;
    ptx_value own = walk->column;
    ptx_state state = {0};

    /* Large batches take registers, and pay only where a merge is dear. */
    for (int t = 0; t < fold->count; t++)
        if (fold->reducers[t].merge)
            most = MOST_BATCH >> (v->is_f64 && (v->reloads || v->loops));
    /* The additions are the same whether or not the loop takes them. */
    if (v->trip_slots) {
        most = v->trip_slots * v->width;
        state = ptx_state_variable(ptx_fold_identity(walk, fold));
    }
    FOR_EACH_TRIP (walk, own)
        ptx_state_set(state, ptx_fold_merge(state, lift(walk, round, pass, 0, most), fold));
    for (int first = rolled_elements(walk); first < elements; first += most) {
        int count = (int)ptx_least(most, elements - first);
        mark_elements(walk, count);
        ptx_state batch = lift(walk, round, pass, first, count);
        if (!v->reloads && !v->loops && most == MOST_BATCH)
            fold->near[first / MOST_BATCH] = batch;
        state = state.count ? ptx_fold_merge(state, batch, fold) : batch;
    }
    ptx_walk_forget(walk, !v->reloads ? 0 : v->loads_first ? walk->staged : ~0U);
    return state;
}

/* Every load goes out before the first is waited for. */
static void fetch(job_walk *walk, uint32_t needs)
{
    const job_variant *v = &walk->variant;
    uint32_t early = v->reloads && !v->loads_first ? 0 : ~walk->staged;

    /* Constants come from the cache, so a large call spares their registers until it needs them. */
    FOR_EACH_OPERAND (i)
        if ((v->operands[i].is_constant && v->folds && !v->loads_first) ||
            v->operands[i].route == ROUTE_INTERLEAVED)
            early &= ~(1U << i);
    ptx_comment(walk->w, "Load");
    /* ptxas 12.4 would wait for a table's index before the other loads are out. */
    if (v->has_tables && v->slots * v->rounds > 1) {
        for (int round = 0; round < v->rounds; round++)
            ptx_walk_load_elements(walk, round, early & ~walk->trace.facts.tables);
        IR_ADD(IR_NODE(IR_LOADS_END, .number = 0), job_arg(walk, tile_rows));
    }
    for (int round = 0; round < v->rounds; round++)
        ptx_walk_load_elements(walk, round, early);
    ptx_walk_stage_in(walk);
    for (int round = 0; round < v->rounds; round++) {
        ptx_walk_load_row(walk, round, needs);
        ptx_walk_compute_row(walk, round, needs, 0, 0);
    }
    /* A map of one slot needs all of its loads for its first store. */
    if (v->folds || v->slots * v->rounds > 1)
        IR_ADD(IR_NODE(IR_LOADS_END, .number = 0), job_arg(walk, tile_rows));
    if (walk->staged & walk->inputs)
        ptx_stage_wait(walk->w);
}

/* Makes the row's values again, from new loads, but for those that addresses need. Around a loop,
 * ptxas would otherwise wait for them before its first trip. */
static void renew_row(job_walk *walk, int round)
{
    ptx_value *values = walk->rows[round].values;

    memset(values, 0, SOURCES * sizeof *values);
    for (uint32_t id = 1; id < walk->trace.writer.graph->node_count; id++)
        if (!(walk->trace.nodes[ir_maker(walk->trace.writer.graph, id)].needs & FOR_ADDRESSES))
            values[SOURCES + id] = (ptx_value){0};
}

static void prepare_reducers(job_walk *walk, int round)
{
    ptx_walk_compute_row(walk, round, FOR_REDUCERS, 0, ~0U);
    ptx_walk_prepare_fold(walk, round, 0);
}

static void fold_chunk(job_walk *walk, ptx_value chunk, ptx_state *states)
{
    for (int round = 0; round < walk->variant.rounds; round++)
        renew_row(walk, round);
    ptx_walk_enter_chunk(walk, chunk);
    fetch(walk, 1);
    ptx_comment(walk->w, "Fold this chunk");
    for (int round = 0; round < walk->variant.rounds; round++) {
        ptx_walk_compute_row(walk, round, 1, 0, ~0U);
        prepare_reducers(walk, round);
        states[round] = collect(walk, round, 0);
    }
    ptx_walk_stage_out(walk);
}

/* Folds the chunks from `first` up to `end`, counted from the row's end, where the L2 may still
 * hold what the kernel before wrote. */
static void stream(job_walk *walk, int level, ptx_value first, ptx_value end, ptx_state *states)
{
    int rounds = walk->variant.rounds;
    ptx_value step = ptx_mul(job_arg(walk, parts), walk->variant.blocks);
    ptx_state some[MOST_ROUNDS];

    for (int inner = 1; inner < level; inner++)
        step = ptx_mul(step, MOST_TRIPS);
    for (int round = 0; round < rounds; round++)
        states[round] = ptx_state_variable(ptx_fold_identity(walk, walk->rows[round].folds));
    PTX_FOR (count, first, end, step) {
        if (level > 1)
            stream(walk, level - 1, count, ptx_min(ptx_add(count, step), end), some);
        else
            fold_chunk(walk, ptx_sub(ptx_sub(job_arg(walk, chunks), 1), count), some);
        for (int round = 0; round < rounds; round++)
            ptx_state_set(states[round],
                          ptx_fold_merge(states[round], some[round], walk->rows[round].folds));
    }
    for (int round = 0; round < rounds; round++) {
        renew_row(walk, round);
        prepare_reducers(walk, round);
    }
}

static void write_elements(job_walk *walk, int round, int first, int end)
{
    const job_variant *v = &walk->variant;

    for (int element = first; element < end; element++) {
        if (element % v->width == 0)
            mark_elements(walk, v->width);
        ptx_walk_compute_element(walk, round, element, 1U << v->folds);
        keep_outputs(walk, round, element);
    }
}

static void write_row(job_walk *walk, int round)
{
    ptx_value *rare = &walk->rows[round].values[SOURCES + walk->trace.rare.id], is_rare = *rare;
    const job_variant *v = &walk->variant;

    ptx_comment(walk->w, "Write the results");
    FOR_EACH_BIT (i, walk->outputs & ~walk->varying & ~walk->totals)
        ptx_walk_store_row_value(walk, store_of(walk, round, (int)i),
                                 ptx_walk_value(walk, round, walk->trace.outputs[i]));
    if (!(walk->outputs & (walk->varying | walk->totals)) || v->is_merge || v->writes_first)
        return;
    /* A pass that reloads, or makes scalars anew in a last launch, is too long to compile twice. */
    if (!is_rare.id || v->reloads || (v->phase == PHASE_FINISH && v->width == 1)) {
        ptx_value own = walk->column;
        FOR_EACH_TRIP (walk, own)
            write_elements(walk, round, 0, v->trip_slots * v->width);
        write_elements(walk, round, rolled_elements(walk), v->slots * v->width);
        return;
    }
    for (int holds = 0; holds < 2; holds++)
        PTX_BLOCK(ptx_if_open(is_rare, holds))
        {
            *rare = holds ? PTX_ALWAYS : ptx_not(PTX_ALWAYS);
            write_elements(walk, round, 0, v->slots * v->width);
        }
}

static void run_row(job_walk *walk, int round, ptx_state streamed)
{
    const job_variant *v = &walk->variant;
    int folds =
        walk_writes_results(walk) ? v->folds : v->known_folds + (v->phase == PHASE_PARTIALS);

    for (int pass = 0; pass < folds && pass < v->folds; pass++) {
        walk_fold *fold = &walk->rows[round].folds[pass];
        ptx_state state = streamed;

        ptx_comment(walk->w, "Fold the row");
        ptx_walk_compute_row(walk, round, 1U << pass, pass, ~0U);
        ptx_walk_prepare_fold(walk, round, pass);
        /* In a cluster, the near states would be at hand. */
        if (!v->loops && (pass >= v->known_folds || (v->emulated_blocks && !v->reloads)))
            state = collect(walk, round, pass);
        if (pass >= v->known_folds)
            state = ptx_fold_merge_lanes(&walk->team, state, (ptx_merger){ptx_fold_merge, fold});
        fold->row = ptx_walk_exchange(walk, round, pass, state);
    }
    if (!walk_writes_results(walk))
        return;
    ptx_walk_compute_row(walk, round, FOR_ANY, v->folds, ~0U);
    write_row(walk, round);
}

static void find_addresses(job_walk *walk)
{
    for (int round = 0; round < walk->variant.rounds; round++)
        ptx_walk_load_row(walk, round, FOR_ADDRESSES);
    for (int round = 0; round < walk->variant.rounds; round++) {
        walk_row *row = &walk->rows[round];
        ptx_walk_compute_row(walk, round, FOR_ADDRESSES, 0, ~0U);
        row->begin = ptx_walk_value(walk, round, walk->trace.begin);
        row->end = ptx_walk_value(walk, round, walk->trace.end);
        if (!row->begin.id && !row->begin.bits)
            row->begin = (ptx_value){0};
    }
}

static void run_tile(job_walk *walk, ptx_value group)
{
    const job_variant *v = &walk->variant;
    ptx_state streamed[MOST_ROUNDS] = {{0}};

    ptx_walk_enter_tile(walk, group);
    find_addresses(walk);
    if (v->loops) {
        for (int round = 0; round < v->rounds; round++)
            prepare_reducers(walk, round);
        ptx_value last = ptx_fma(job_arg(walk, parts), v->blocks, -1);
        ptx_value first = ptx_sub(last, ptx_walk_first_chunk(walk));
        stream(walk, v->loops, first, job_arg(walk, chunks), streamed);
    } else if (!v->is_merge) {
        fetch(walk, FOR_ANY);
    }
    for (int round = 0; round < v->rounds; round++) {
        ptx_walk_load_row(walk, round, FOR_ANY);
        run_row(walk, round, streamed[round]);
    }
    if (!v->loops)
        ptx_walk_stage_out(walk);
}

static void run_with_totals(job_walk *walk)
{
    int totals = __builtin_popcount(walk->totals);

    for (int total = 0; total < totals; total++)
        for (int i = 0; i < walk->variant.slots * walk->variant.width; i++)
            walk->sums[total][i] = ptx_variable(ptx_constant(walk->w, walk->type, 0));
    ptx_ir_await_cluster(walk->w);
    ptx_value step = job_arg(walk, group_step);
    /* A copy, since nodes that use a variable cannot be shared. */
    PTX_FOR (group, walk->group, job_arg(walk, groups), step)
        run_tile(walk, ptx_apply("copy", group));
    ptx_comment(walk->w, "Store this block's totals");
    for (int total = 0; total < totals; total++)
        ptx_walk_store_totals(walk, total);
}

void ptx_walk_schedule(job_walk *walk)
{
    const ir_graph *formula = walk->trace.writer.graph;

    /* The one pass then makes the outputs too. */
    for (uint32_t at = 0; at < formula->length && walk->variant.writes_first; at++) {
        node_facts *node = &walk->trace.nodes[formula->order[at]];
        node->needs |= node->needs & 2 && !node->ready;
    }
    ptx_walk_start(walk);
    if (!walk->variant.loops)
        ptx_walk_enter_chunk(walk, ptx_walk_first_chunk(walk));
    if (walk->totals && walk_writes_results(walk))
        run_with_totals(walk);
    else
        run_tile(walk, walk->group);
}
