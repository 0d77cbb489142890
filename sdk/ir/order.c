/* What ptxas needs in order to keep loads early. Left alone, it sinks loads below arithmetic to
 * save registers, waits for each load before the next where it copies them to shared memory, and
 * starts on so many elements at once that it spills. It moves nothing past a loop with an effect,
 * even one that never has it, so such a loop serves as a fence. */
#include "passes.h"

#include <stdlib.h>

enum { MOST_WAITING_REGISTERS = 64 };

typedef struct orderer {
    ptx_writer *w;
    uint32_t waiting[MOST_WAITING_REGISTERS]; /* stores, held back */
    int waiting_count, waiting_registers;
    int elements;             /* since the last fence */
    bool has_loads, has_work; /* the same */
} orderer;

static bool is_global_load(const ir_node *node)
{
    return ir_is(node, IR_LOAD) && node->space < PTX_SHARED;
}

static bool stages_a_load(const ir_graph *g, const ir_node *node)
{
    return ir_is(node, IR_STORE) && node->space == PTX_SHARED &&
           is_global_load(&g->nodes[ir_maker(g, ir_operands(g, node)[1].id)]);
}

/* A store to shared memory may pass what cannot read it, nor change its operands. */
static bool lets_stores_pass(const ir_node *node)
{
    if (ir_has(node, IR_MEMORY))
        return node->space < PTX_SHARED && !node->text;
    return !ir_has(node, IR_EFFECT | IR_SETS) || ir_is(node, IR_COMMENT);
}

static void release_stores(orderer *o)
{
    ir_graph *g = o->w->graph;

    for (int i = 0; i < o->waiting_count; i++)
        g->order[g->length++] = o->waiting[i];
    o->waiting_count = o->waiting_registers = 0;
}

static void add_fence(orderer *o, ptx_value unknown)
{
    uint32_t label = ++o->w->labels;

    IR_ADD(IR_NAMED("schedule_fence", .number = label), ptx_eq(unknown, INT32_MAX - label));
    o->elements = o->has_loads = o->has_work = 0;
}

static void place(orderer *o, uint32_t id)
{
    ir_graph *g = o->w->graph;
    ir_node node = g->nodes[id];

    if (stages_a_load(g, &node)) {
        if (o->waiting_registers + node.operand_count - 1 > MOST_WAITING_REGISTERS)
            release_stores(o);
        o->waiting[o->waiting_count++] = id;
        o->waiting_registers += node.operand_count - 1;
        return;
    }
    if (ir_is(&node, IR_LOADS_END) && o->has_loads)
        add_fence(o, *ir_operands(g, &node));
    if (!lets_stores_pass(&node))
        release_stores(o);
    if (ir_is(&node, IR_ELEMENTS)) {
        if (o->has_work && o->elements >= (int)ir_operands(g, &node)[1].bits)
            add_fence(o, *ir_operands(g, &node));
        o->elements += (int)node.number;
    } else if (!ir_is(&node, IR_LOADS_END)) {
        o->has_loads |= is_global_load(&node);
        o->has_work |= !ir_is(&node, IR_COMMENT);
        g->order[g->length++] = id;
    }
}

void ptx_ir_order_loads(ptx_writer *w)
{
    uint32_t length = w->graph->length, *old = ptx_ir_take_order(w);
    orderer o = {.w = w};

    for (uint32_t at = 0; old && at < length && !ir_has_failed(w); at++)
        place(&o, old[at]);
    release_stores(&o);
    free(old);
}
