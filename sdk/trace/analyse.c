/* From a formula's nodes to its folds, what varies along a row, and what it keeps in registers. */
#include "ir/passes.h"
#include "trace.h"

#include <ptxrt/sdk/launch.h>
#include <ptxrt/sdk/partials.h>
#include <stdlib.h>

static node_facts *facts_of(const formula_trace *trace, ptx_value value)
{
    return &trace->nodes[ir_maker(trace->writer.graph, value.id)];
}

static int registers_of(ptx_type type)
{
    return (int)(ptx_type_bytes(type) + 3) / 4;
}

/* Leaves in the order only what the outputs and the limit need. */
static void keep_needed(formula_trace *trace, bool *is_needed)
{
    ir_graph *g = trace->writer.graph;
    uint32_t kept = 0;

    for (int i = 0; i < PTX_JOB_OPERANDS; i++) {
        is_needed[ir_maker(g, trace->outputs[i].id)] = true;
        is_needed[ir_maker(g, trace->output_rows[i].id)] = true;
    }
    is_needed[ir_maker(g, trace->begin.id)] = is_needed[ir_maker(g, trace->end.id)] = true;
    ptx_ir_mark_needed(g, is_needed);
    for (uint32_t at = 0; at < g->length; at++) {
        uint32_t id = g->order[at];
        const ir_node *node = &g->nodes[id];
        if (!is_needed[id] || ir_is(node, IR_COMMENT))
            continue;
        if (ir_has(node, IR_EFFECT) || ir_is(node, IR_VARIABLE))
            ptx_mistake(&trace->writer, "a formula may not branch, loop, store or have variables; "
                                        "use ptx_select() and ptx_write()");
        g->order[kept++] = id;
    }
    g->length = kept;
    for (const ir_node *node = g->nodes; node < g->nodes + g->node_count; node++)
        if (ir_is(node, IR_ARGUMENT))
            trace->facts.argument_bytes = (uint32_t)ptx_most(
                trace->facts.argument_bytes, node->number + ptx_type_bytes(node->type));
}

static void want_per_row(formula_trace *trace, ptx_value value, const char *what)
{
    uint32_t varies = facts_of(trace, value)->varies;

    if (varies & BY_COLUMN)
        ptx_mistake(&trace->writer, "%s varies along the row", what);
    trace->facts.row_reads |= varies & ~BY_COLUMN;
}

/* A term joins the first fold that it need not wait for, and that has room. */
static void place_term(formula_trace *trace, traced_term *term, node_facts *own, int *values)
{
    for (term->fold = own->ready; term->fold < PTX_JOB_FOLDS; term->fold++)
        if (values[term->fold] + term->like.count <= PTX_STATE_VALUES)
            break;
    if (term->fold >= PTX_JOB_FOLDS) {
        ptx_mistake(&trace->writer,
                    "a formula has at most %d folds that wait for each other, of %d "
                    "values each",
                    PTX_JOB_FOLDS, PTX_STATE_VALUES);
        term->fold = PTX_JOB_FOLDS - 1;
    }
    values[term->fold] += term->like.count;
    for (int i = 0; i < 2; i++)
        want_per_row(trace, term->reducer.parameters[i], "a reducer's parameter");
    *own = (node_facts){.ready = (uint8_t)(term->fold + 1)};
    trace->facts.folds = (uint8_t)ptx_most(trace->facts.folds, own->ready);
    trace->facts.numbers_columns |= term->numbers_columns;
}

static void follow_forward(formula_trace *trace)
{
    const ir_graph *g = trace->writer.graph;
    formula_facts *facts = &trace->facts;
    uint32_t plain_reads = 0;
    int values[PTX_JOB_FOLDS] = {0}, row_reads = 0;

    for (uint32_t at = 0; at < g->length; at++) {
        const ir_node *node = &g->nodes[g->order[at]];
        node_facts *own = &trace->nodes[g->order[at]];
        bool is_read = ir_is(node, IR_READ), is_row_read = ir_is(node, IR_READ_ROW);
        bool is_numbered =
            ir_is(node, IR_COLUMN) || ir_is(node, IR_IS_WITHIN) || ir_is(node, IR_IS_COLUMN);

        for (int i = 0; i <= node->operand_count; i++) {
            const node_facts *used = facts_of(trace, ir_use(g, node, i));
            own->varies |= used->varies;
            own->ready = (uint8_t)ptx_most(own->ready, used->ready);
            own->shown |= ir_is(node, IR_HIDE) ? 0 : used->shown;
        }
        uint32_t operand = is_read || is_row_read ? 1U << node->number : 0;
        own->varies |= operand;
        own->shown |= node->operand_count && is_read ? 0 : operand;
        facts->reads |= operand;
        *(is_read ? &plain_reads : &facts->tables) |= operand;
        if (is_numbered || ir_is(node, IR_HIDE) || ir_is(node, IR_NEAR_STATE) ||
            (is_read && node->operand_count))
            own->varies |= BY_COLUMN;
        if (is_row_read)
            want_per_row(trace, *ir_operands(g, node), "a table's index");
        if (is_row_read && ++row_reads > MOST_ROW_READS)
            ptx_mistake(&trace->writer, "a formula reads at most %d rows of tables",
                        MOST_ROW_READS);
        if (ir_is(node, IR_TERM))
            place_term(trace, &trace->terms[node->number], own, values);
        facts->numbers_columns |= is_numbered;
        facts->numbers_rows |= ir_is(node, IR_ROW_INDEX);
        facts->counts_columns |= ir_is(node, IR_COLUMNS);
    }
    for (int i = 0; i < PTX_JOB_OPERANDS; i++) {
        facts->tables |= (uint32_t) !!trace->output_rows[i].type << i;
        plain_reads |= (uint32_t)(trace->outputs[i].type && !trace->output_rows[i].type) << i;
    }
    if (facts->tables & plain_reads)
        ptx_mistake(&trace->writer, "operand %d is used both as a table and as it lies",
                    __builtin_ctz(facts->tables & plain_reads));
}

static void follow_outputs(formula_trace *trace)
{
    formula_facts *facts = &trace->facts;

    for (int i = 0; i < PTX_JOB_OPERANDS; i++) {
        if (!trace->outputs[i].type)
            continue;
        node_facts *value = facts_of(trace, trace->outputs[i]),
                   *row = facts_of(trace, trace->output_rows[i]);
        want_per_row(trace, trace->output_rows[i], "a table's index");
        facts->writes |= 1U << i;
        facts->late_writes |= (uint32_t)(value->ready || row->ready) << i;
        facts->varies[i] = value->varies | row->varies;
        facts->shown_reads |= value->shown;
        value->needs |= 1U << facts->folds;
        row->needs |= 1U << facts->folds;
    }
    want_per_row(trace, trace->rare, "a rare condition");
    facts->is_limited = trace->end.type;
    facts->numbers_columns |= facts->is_limited;
    for (int side = 0; side < 2; side++) {
        ptx_value bound = side ? trace->end : trace->begin;
        want_per_row(trace, bound, "the limit");
        facts_of(trace, bound)->needs |= FOR_ADDRESSES;
        if (facts_of(trace, bound)->ready)
            ptx_mistake(&trace->writer, "the limit waits for a fold");
    }
}

static void follow_backward(formula_trace *trace)
{
    const ir_graph *g = trace->writer.graph;

    for (uint32_t at = g->length; at-- > 0;) {
        const ir_node *node = &g->nodes[g->order[at]];
        uint32_t needs = trace->nodes[g->order[at]].needs;

        if (ir_is(node, IR_TERM))
            needs = 1U << trace->terms[node->number].fold;
        for (int i = 0; i <= node->operand_count; i++)
            facts_of(trace, ir_use(g, node, i))->needs |=
                needs | (ir_is(node, IR_READ_ROW) ? FOR_ADDRESSES : 0) |
                (ir_is(node, IR_TERM) && i ? FOR_REDUCERS : 0);
        if ((ir_is(node, IR_READ) || ir_is(node, IR_READ_ROW)) &&
            needs & ((1U << trace->facts.folds) - 1))
            trace->facts.folded_reads |= 1U << node->number;
    }
}

/* The pass over a thread's elements that makes a node's value. */
static int first_pass(const formula_trace *trace, uint32_t id)
{
    return __builtin_ctz(trace->nodes[id].needs | 1U << trace->facts.folds);
}

static void find_held(formula_trace *trace, uint8_t *last_pass)
{
    const ir_graph *g = trace->writer.graph;
    formula_facts *facts = &trace->facts;

    for (int i = 0; i < PTX_JOB_OPERANDS; i++)
        last_pass[ir_maker(g, trace->outputs[i].id)] = facts->folds;
    for (uint32_t at = g->length; at-- > 0;) {
        uint32_t id = g->order[at];
        const ir_node *node = &g->nodes[id];
        int pass = ir_is(node, IR_TERM) ? trace->terms[node->number].fold : first_pass(trace, id);

        for (int i = 0; i <= node->operand_count; i++) {
            uint8_t *last = &last_pass[ir_maker(g, ir_use(g, node, i).id)];
            *last = (uint8_t)ptx_most(*last, pass);
        }
        int registers = node->result_count * registers_of(node->type);
        if (last_pass[id] > pass && trace->nodes[id].varies && registers &&
            !ir_is(node, IR_NEAR_STATE) && facts->held_count < MOST_HELD)
            facts->held[facts->held_count++] = (held_value){
                trace->nodes[id].varies, (uint8_t)registers, (uint8_t)pass, last_pass[id] - 1};
    }
}

static void size_states(formula_trace *trace)
{
    for (int fold = 0; fold < trace->facts.folds; fold++) {
        ptx_state all = {0};
        int registers = 0;
        for (const traced_term *term = trace->terms; term < trace->terms + trace->term_count;
             term++)
            for (int i = 0; term->fold == fold && i < term->like.count; i++) {
                all.at[all.count++] = term->like.at[i];
                registers += registers_of(term->like.at[i].type);
            }
        trace->facts.state_bytes += ptx_state_bytes(all);
        trace->facts.state_registers = (uint8_t)ptx_most(trace->facts.state_registers, registers);
    }
}

void ptx_trace_analyse(formula_trace *trace)
{
    ptx_writer *w = &trace->writer;

    ptx_ir_verify(w, true);
    if (ir_has_failed(w))
        return;
    bool *is_needed = ptx_ir_allocate(w, w->graph->node_count, sizeof *is_needed);
    uint8_t *last_pass = ptx_ir_allocate(w, w->graph->node_count, sizeof *last_pass);

    trace->nodes = ptx_ir_allocate(w, w->graph->node_count, sizeof *trace->nodes);
    if (is_needed && last_pass && trace->nodes) {
        keep_needed(trace, is_needed);
        follow_forward(trace);
        follow_outputs(trace);
    }
    if (last_pass && !ir_has_failed(w)) {
        follow_backward(trace);
        find_held(trace, last_pass);
        size_states(trace);
        for (uint32_t at = 0; at < w->graph->length; at++) {
            node_facts node = trace->nodes[w->graph->order[at]];
            uint32_t passes = node.needs & ((2U << trace->facts.folds) - 1);
            FOR_EACH_BIT (i, node.varies & ~BY_COLUMN) {
                trace->facts.nodes[i]++;
                trace->facts.repeated_nodes[i] += __builtin_popcount(passes) > 1;
            }
        }
        trace->facts.temporary_registers =
            (uint8_t)ptx_least(ptx_ir_live_registers(w, 0), UINT8_MAX);
    }
    free(is_needed);
    free(last_pass);
}
