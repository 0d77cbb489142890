/* What a formula calls. Each adds a node, which a schedule later replaces. */
#include "maths/packing.h"
#include "trace.h"

#include <ptxrt/sdk/flow.h>
#include <ptxrt/sdk/launch.h>
#include <stdlib.h>

void ptx_trace(formula_trace *trace, const formula_key *key, const ptxrt_target *target)
{
    *trace = (formula_trace){.key = *key};
    ptx_begin(&trace->writer, target, (ptx_kernel){"formula", UINT32_MAX, 1, 0});
    key->formula(&trace->writer, trace, key->options);
    ptx_trace_analyse(trace);
}

void ptx_trace_release(formula_trace *trace)
{
    ptx_ir_release(&trace->writer);
    free(trace->nodes);
}

static ptx_value add(const ptx_element *e, ir_node node)
{
    return ptx_ir_add((ptx_writer *)&e->writer, node, NULL, 0);
}

static ptx_value number(ptx_element *e, double fill)
{
    return ptx_constant(&e->writer, PTX_F64, fill);
}

bool ptx_is_given(const ptx_element *e, int operand)
{
    return operand >= 0 && operand < PTX_JOB_OPERANDS && e->key.dtypes[operand];
}

uint32_t ptx_dtype_of(const ptx_element *e, int operand)
{
    return ptx_is_given(e, operand) ? e->key.dtypes[operand] - 1U : PTXRT_F32;
}

ptx_type ptx_float_type(const ptx_element *e)
{
    return e->key.is_f64 ? PTX_F64 : PTX_F32;
}

ptx_value ptx_round_to(ptx_value value, uint32_t dtype)
{
    ptx_value pair[] = {ptx_constant(value.writer, value.type, 0), value};
    ptx_packed packed = ptx_pack(dtype, pair, 2);

    if (dtype == PTXRT_BF16) /* which, above a zero, is an f32 as it stands */
        return ptx_convert(ptx_reinterpret(packed.words[0], PTX_F32), value.type);
    return ptx_convert(ptx_unpack_one(&packed, 1), value.type);
}

static ir_node read_of(ptx_element *e, ir_code code, int operand)
{
    if (!ptx_is_given(e, operand))
        ptx_mistake(&e->writer, "operand %d is read, but is absent", operand);
    return IR_NODE(code, .number = operand, .type = ptx_compute_type(ptx_dtype_of(e, operand)));
}

static ptx_value as_computed(const ptx_element *e, ptx_value value)
{
    return ptx_is_float(value.type) ? ptx_convert(value, ptx_float_type(e)) : value;
}

ptx_value ptx_read_exact(ptx_element *e, int operand)
{
    return add(e, read_of(e, IR_READ, operand));
}

ptx_value ptx_read(ptx_element *e, int operand)
{
    return as_computed(e, ptx_read_exact(e, operand));
}

ptx_value ptx_read_or(ptx_element *e, int operand, double fill)
{
    ir_node read = read_of(e, IR_READ, operand);

    return as_computed(e, IR_ADD(read, number(e, fill)));
}

void ptx_write(ptx_element *e, int operand, ptx_value value)
{
    if (!ptx_is_given(e, operand))
        return;
    if (value.type == PTX_NONE || value.type >= PTX_C_INTEGER)
        ptx_mistake(&e->writer, "operand %d is written with a value that was never set", operand);
    e->outputs[operand] = value;
}

/* A negative index becomes one past every table's end. */
static ptx_value as_index(ptx_element *e, ptx_value index)
{
    if (index.type < PTX_U32 || index.type > PTX_S64)
        ptx_mistake(&e->writer, "a table's index is %s, not an integer", ptx_type_name(index.type));
    return ptx_convert(ptx_convert(index, PTX_S64), PTX_U64);
}

ptx_value ptx_read_row(ptx_element *e, int table, ptx_value index)
{
    ir_node read = read_of(e, IR_READ_ROW, table);

    return as_computed(e, IR_ADD(read, as_index(e, index)));
}

void ptx_write_row(ptx_element *e, int table, ptx_value index, ptx_value value)
{
    if (!ptx_is_given(e, table))
        return;
    if (e->output_rows[table].type)
        ptx_mistake(&e->writer, "table %d is written twice", table);
    ptx_write(e, table, value);
    e->output_rows[table] = as_index(e, index);
}

static int pair_number(ptx_element *e, int operand)
{
    formula_facts *facts = &e->facts;

    for (int n = 0; n < facts->paired_count; n++)
        if (facts->paired[n] == operand)
            return n;
    if (facts->paired_count == MOST_PAIRED) {
        ptx_mistake(&e->writer, "at most %d operands hold pairs", MOST_PAIRED);
        return 0;
    }
    facts->paired[facts->paired_count] = (uint8_t)operand;
    return facts->paired_count++;
}

ptx_pair ptx_read_pair(ptx_element *e, int operand)
{
    ir_node read = read_of(e, IR_READ, operand);
    ptx_pair pair = {.first = ptx_read(e, operand)};
    int n = pair_number(e, operand);

    read.number = second_of_pair(n);
    pair.second = as_computed(e, add(e, read));
    read.number = rest_of_pair(n);
    pair.rest = as_computed(e, add(e, read));
    return pair;
}

void ptx_write_pair(ptx_element *e, int operand, ptx_pair pair)
{
    if (!ptx_is_given(e, operand))
        return;
    int n = pair_number(e, operand);

    ptx_write(e, operand, pair.rest);
    e->outputs[rest_of_pair(n)] = e->outputs[operand];
    ptx_write(e, operand, pair.second);
    e->outputs[second_of_pair(n)] = e->outputs[operand];
    ptx_write(e, operand, pair.first);
}

static bool is_hidden(const ptx_element *e, ptx_value value, ptx_value fill)
{
    if (ir_has_failed(&e->writer))
        return false;
    const ir_graph *graph = e->writer.graph;
    const ir_node *node = &graph->nodes[value.id];
    const ptx_value *operands = ir_operands(graph, node);

    if (node->type != value.type)
        return false;
    if (node->operation == ptx_ir_find("convert") && ptx_is_float(value.type))
        return is_hidden(e, operands[0], fill);
    return (ir_is(node, IR_HIDE) || ir_is(node, IR_READ)) && node->operand_count &&
           ptx_same(operands[node->operand_count - 1], fill);
}

ptx_value ptx_hide(ptx_element *e, ptx_value value, double fill)
{
    if (is_hidden(e, value, number(e, fill)))
        return value;
    return IR_ADD(IR_NODE(IR_HIDE, .type = value.type), value, number(e, fill));
}

/* A lift of one element shows the state's types, and whether the columns' numbers matter. */
static void try_reducer(ptx_element *e, traced_term *term, ptx_value value)
{
    ptx_writer *w = &e->writer;
    ptx_batch batch = {.values = {1, {value}}, .is_live = {ptx_row_exists(e)}};
    uint32_t length = ir_has_failed(w) ? 0 : w->graph->length;

    /* In a block, so that the formula shares none of its nodes. */
    batch.first_column = ptx_variable(ptx_constant(w, PTX_U64, 0));
    PTX_IF (batch.is_live[0])
        if (term->reducer.lift && (term->reducer.merge || term->reducer.fold))
            term->like = term->reducer.lift(&batch, &term->reducer);
    if (term->like.count < 1 || term->like.count > PTX_STATE_VALUES) {
        ptx_mistake(w, "a reducer needs a lift, a merge or a fold, and a state of 1 to %d values",
                    PTX_STATE_VALUES);
        term->like = (ptx_state){1, {value}};
    }
    if (ir_has_failed(w))
        return;
    e->facts.lift_nodes = (uint16_t)ptx_most(e->facts.lift_nodes, w->graph->length - length);
    w->graph->length = length;
    uint32_t column = batch.first_column.id;
    for (uint32_t i = w->graph->nodes[column].first_operand; i < w->graph->operand_count; i++)
        term->numbers_columns |= w->graph->operands[i].id == column;
    for (int i = 0; i < term->like.count; i++)
        term->numbers_columns |= term->like.at[i].id == column;
}

static void fold_term(ptx_element *e, ptx_term *asked)
{
    if (e->term_count == MOST_TERMS) {
        ptx_mistake(&e->writer, "a formula folds at most %d terms", MOST_TERMS);
        e->term_count--;
    }
    traced_term *term = &e->terms[e->term_count];
    ptx_value operands[3] = {ptx_hide(e, asked->value, asked->reducer.padding)};
    int count = 1;

    *term = (traced_term){.reducer = asked->reducer, .value = operands[0], .fold = -1};
    try_reducer(e, term, operands[0]);
    for (int i = 0; i < 2; i++)
        if (term->reducer.parameters[i].id)
            operands[count++] = term->reducer.parameters[i];
    ptx_value node =
        ptx_ir_add(&e->writer, IR_NODE(IR_TERM, .number = e->term_count++), operands, count);
    asked->row = asked->near = term->like;
    for (int i = 0; i < term->like.count; i++) {
        ptx_type type = term->like.at[i].type;
        asked->row.at[i] = IR_ADD(IR_NODE(IR_ROW_STATE, .number = i, .type = type), node);
        asked->near.at[i] = IR_ADD(IR_NODE(IR_NEAR_STATE, .number = i, .type = type), node);
    }
    asked->near_is_row = IR_ADD(IR_NODE(IR_NEAR_IS_ROW, .number = 0), node);
}

void ptx_fold(ptx_element *e, ptx_term *terms, int count)
{
    for (int i = 0; i < count; i++)
        fold_term(e, &terms[i]);
}

ptx_value ptx_sum(ptx_element *e, ptx_value value)
{
    ptx_term term = {.reducer = ptx_reducer_of(ptx_plus, 0), .value = value};

    fold_term(e, &term);
    return term.row.at[0];
}

void ptx_limit(ptx_element *e, ptx_value begin, ptx_value end)
{
    if (e->end.type)
        ptx_mistake(&e->writer, "ptx_limit() is called twice");
    e->begin = ptx_typed(&e->writer, PTX_S64, begin);
    e->end = ptx_typed(&e->writer, PTX_S64, end);
}

ptx_value ptx_rarely(ptx_element *e, ptx_value condition)
{
    return e->rare = ptx_ir_guard(&e->writer, condition);
}

ptx_value ptx_is_within(ptx_element *e, ptx_value begin, ptx_value end)
{
    return IR_ADD(IR_NODE(IR_IS_WITHIN, .number = 0), ptx_typed(&e->writer, PTX_S64, begin),
                  ptx_typed(&e->writer, PTX_S64, end));
}

ptx_value ptx_is_column(ptx_element *e, ptx_value column)
{
    return IR_ADD(IR_NODE(IR_IS_COLUMN, .number = 0), ptx_typed(&e->writer, PTX_S64, column));
}

ptx_value ptx_column(ptx_element *e)
{
    return add(e, IR_NODE(IR_COLUMN, .type = PTX_S64));
}

ptx_value ptx_columns(const ptx_element *e)
{
    return add(e, IR_NODE(IR_COLUMNS, .type = PTX_S64));
}

ptx_value ptx_row_index(const ptx_element *e)
{
    return add(e, IR_NODE(IR_ROW_INDEX, .number = 0));
}

ptx_value ptx_row_exists(const ptx_element *e)
{
    return add(e, IR_NODE(IR_ROW_EXISTS, .number = 0));
}
