/* From a key to a module. */
#include "walk.h"

#include <stdlib.h>
#include <string.h>

static bool is_sound(const job_variant *v)
{
    FOR_EACH_OPERAND (i)
        if (v->operands[i].dtype >= PTXRT_DTYPE_COUNT ||
            (v->operands[i].route >= ROUTE_ROWS && v->operands[i].link >= MOST_STAGES))
            return false;
    return ptx_is_power_of_two(v->row_threads) && ptx_is_power_of_two(v->width) &&
           v->width <= PTX_PACKED_ELEMENTS && v->slots && v->rounds && v->rounds <= MOST_ROUNDS &&
           v->slots * v->width * v->rounds <= MOST_SLOTS &&
           v->trip_slots * v->width <= MOST_BATCH && v->known_folds <= v->folds &&
           v->loops < PTX_MAX_NESTING / 2 && v->phase <= PHASE_FINISH && v->row_rank &&
           job_rank(v) <= PTXRT_MAX_RANK + 1;
}

static void trace_formula(job_walk *walk, ptx_formula *formula)
{
    const job_variant *v = &walk->variant;
    const ptxrt_target *target = walk->w->target;
    formula_key key = {v->is_totals ? ptx_add_totals : formula, .features = target->features,
                       .is_f64 = v->is_f64};

    memcpy(key.options, v->options, sizeof key.options);
    FOR_EACH_OPERAND (i)
        key.dtypes[i] = v->operands[i].route ? v->operands[i].dtype + 1 : 0;
    ptx_trace(&walk->trace, &key, target);
    if (walk->trace.writer.status == PTXRT_NO_MEMORY)
        ptx_ir_run_out_of_memory(walk->w);
    else if (walk->trace.writer.status != PTXRT_OK)
        ptx_mistake(walk->w, "%s", walk->trace.writer.mistake);
    else if (walk->trace.facts.folds != v->folds)
        ptx_mistake(walk->w, "the formula is not the one that the key was planned for");
}

static void sort_operands(job_walk *walk)
{
    walk->varying = BY_COLUMN;
    memset(walk->followers, -1, sizeof walk->followers);
    FOR_EACH_OPERAND (i) {
        operand_variant o = walk->variant.operands[i];
        uint32_t bit = o.route > ROUTE_UNUSED ? 1U << i : 0;
        walk->inputs |= walk->trace.facts.reads & bit;
        walk->outputs |= walk->trace.facts.writes & bit;
        walk->varying |= o.route >= ROUTE_INTERLEAVED ? bit : 0;
        walk->totals |= o.route == ROUTE_TOTAL ? bit : 0;
        walk->staged |= o.route >= ROUTE_ROWS ? bit : 0;
        if (o.route == ROUTE_INTERLEAVED)
            walk->followers[o.link] = (int8_t)i;
    }
}

ptxrt_status ptx_job_emit(const char *name, ptx_formula *formula, const void *key,
                          uint32_t key_bytes, const ptxrt_target *target, ptxrt_host *host)
{
    job_variant v = {0};

    if (key_bytes >= offsetof(job_variant, stages) && key_bytes <= sizeof v &&
        (key_bytes - offsetof(job_variant, stages)) % sizeof(stage_variant) == 0)
        memcpy(&v, key, key_bytes);
    if (!name || !is_sound(&v))
        return ptx_refuse(host, PTXRT_INVALID, "the key is not one of this plugin's");
    job_walk *walk = calloc(1, sizeof *walk);
    if (!walk)
        return ptx_refuse(host, PTXRT_NO_MEMORY, "out of memory");
    ptx_writer *w = walk->w = &walk->writer;
    walk->variant = v;
    walk->type = v.is_f64 ? PTX_F64 : PTX_F32;
    ptx_begin(
        w, target,
        (ptx_kernel){name, v.own_bytes + job_argument_bytes(&v), v.threads, PTX_BUDGET_REGISTERS});
    trace_formula(walk, formula);
    sort_operands(walk);
    w->registers = v.registers;
    w->enough_blocks = v.enough_blocks;
    w->needs_enough_blocks = v.has_fixed_occupancy;
    for (int round = 0; round < v.rounds && !ir_has_failed(w); round++)
        walk->rows[round].values =
            ptx_ir_allocate(w, SOURCES + walk->trace.writer.graph->node_count, sizeof(ptx_value));
    if (!ir_has_failed(w))
        ptx_walk_schedule(walk);

    ptxrt_status status = ptx_finish(w, host);
    for (int round = 0; round < v.rounds; round++)
        free(walk->rows[round].values);
    ptx_walk_forget(walk, ~0U);
    ptx_trace_release(&walk->trace);
    free(walk);
    return status;
}
