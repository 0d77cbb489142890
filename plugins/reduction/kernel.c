#include "kernel.h"
#include "tuning.h"

#include <string.h>

ptx_value u32_constant(const kernel *k, uint32_t number)
{
    return ptx_constant(k->w, PTX_U32, number);
}

ptx_value u64_constant(const kernel *k, uint64_t number)
{
    return ptx_constant(k->w, PTX_U64, number);
}

ptx_value number_in_grid(const kernel *k, int per_block, ptx_value local)
{
    ptx_value block = ptx_shr(ptx_special(k->w, "ctaid.x"), ptx_log2_up(k->v->blocks));

    block = ptx_convert(block, PTX_U64);
    return ptx_fma(block, per_block, ptx_convert(local, PTX_U64));
}

ptx_value stride_of(const kernel *k, int dimension, int operand)
{
    size_t field = offsetof(ptx_dimension, strides) + operand * sizeof(int64_t);

    return ptx_arg_at(k->w, PTX_U64, dimension_offset(dimension) + field);
}

share share_of(const kernel *k, ptx_value team_number)
{
    ptx_value zero = u64_constant(k, 0);

    if (!k->v->is_split)
        return (share){team_number, zero, zero, zero, ptx_lt(team_number, ARG(k, tasks.value))};

    ptx_division by_tasks = ptx_divide(team_number, offsetof(arguments, tasks));
    share s = {by_tasks.remainder, by_tasks.quotient, by_tasks.quotient, zero, PTX_ALWAYS};
    if (!k->v->segment_rank) {
        s.is_real = ptx_lt(s.slice, ARG(k, slices.value));
        return s;
    }
    ptx_division by_slices = ptx_divide(s.part, offsetof(arguments, slices));
    s.slice = by_slices.remainder;
    s.group = by_slices.quotient;
    s.is_real = ptx_lt(s.group, ARG(k, groups));
    return s;
}

position locate_output(const kernel *k, ptx_value output)
{
    position p;

    p.addresses[X] = ARG(k, addresses[X]);
    p.addresses[Y] = ARG(k, addresses[Y]);
    ptx_locate(output, dimension_offset(0), k->v->kept_rank, p.addresses, OPERANDS);
    return p;
}

run run_of_segment(const kernel *k, ptx_value x, ptx_value segment)
{
    run r = {x, ptx_mul(segment, ARG(k, length))};

    ptx_locate(segment, dimension_offset(k->v->kept_rank + 1), k->v->segment_rank, &r.address, 1);
    return r;
}

void for_each_run(const kernel *k, const share *s, ptx_value x, run_visitor *visit, void *context)
{
    if (!k->v->segment_rank) {
        visit(k, (run){x, u64_constant(k, 0)}, context);
        return;
    }
    ptx_value segments = ARG(k, segments);
    PTX_FOR (segment, s->group, segments, ARG(k, groups))
        visit(k, run_of_segment(k, x, segment), context);
}

pending start_load(const kernel *k, ptx_place place, int count, ptx_value guard)
{
    return (pending){ptx_load_packed(place, k->v->x_dtype, count, guard, k->op->padding), guard};
}

void finish_load(const kernel *k, const pending *load, ptx_value *values)
{
    ptx_unpack(&load->packed, values);
    for (int i = 0; i < load->packed.count; i++)
        values[i] = ptx_convert(values[i], k->type);
}

ptx_state lift_loads(const kernel *k, const pending *loads, int count, uint32_t spacing,
                     ptx_value first_index)
{
    batch elements = {.first_index = first_index, .index_step = u32_constant(k, 1)};

    for (int load = 0; load < count; load++) {
        finish_load(k, &loads[load], &elements.values.at[elements.values.count]);
        for (int i = 0; i < loads[load].packed.count; i++) {
            elements.is_real[elements.values.count] = loads[load].is_real;
            elements.offsets[elements.values.count++] = load * spacing + i;
        }
    }
    return k->op->lift(&elements, k->op);
}

ptx_state start_total(const kernel *k)
{
    return k->v->loops ? ptx_state_variable(k->identity) : (ptx_state){0};
}

void absorb(const kernel *k, ptx_state *total, ptx_state next)
{
    if (total->count)
        next = k->op->merge(*total, next, k->op);
    if (k->v->loops)
        ptx_state_set(*total, next);
    else
        *total = next;
}

ptx_value finish_state(const kernel *k, ptx_state state)
{
    return k->op->finish(state, ptx_real_at(k->w, k->type, offsetof(arguments, divisor)));
}

void deliver(const kernel *k, const share *s, ptx_value output, ptx_value y, ptx_state state,
             ptx_value guard)
{
    if (!k->v->is_split) {
        ptx_store_element(ptx_global(y), k->v->y_dtype, finish_state(k, state), guard);
        return;
    }
    ptx_value slot = ptx_fma(s->part, ARG(k, outputs), output);
    ptx_place parts = ptx_global(ARG(k, parts_out));
    ptx_state_store(ptx_step(parts, slot, ptx_state_bytes(state)), state, guard);
}

/* The state of a batch that is all padding. */
static ptx_state identity_of(const kernel *k)
{
    batch nothing = {.values.count = 1,
                     .first_index = u64_constant(k, INT64_MAX),
                     .index_step = u32_constant(k, 1)};

    nothing.values.at[0] = ptx_variable(ptx_constant(k->w, k->type, k->op->padding));
    nothing.is_real[0] = ptx_ne(ptx_variable(u32_constant(k, 0)), 0);
    return k->op->lift(&nothing, k->op);
}

static bool is_power_up_to(int value, int most)
{
    return ptx_is_power_of_two(value) && value <= most;
}

static bool is_sound(const variant *v)
{
    return v->op < OP_COUNT && v->layout < LAYOUT_COUNT && v->x_dtype <= PTXRT_F64 &&
           v->y_dtype <= PTXRT_I64 && is_power_up_to(v->threads, 1024) &&
           is_power_up_to(v->members, v->threads) && is_power_up_to(v->blocks, 16) &&
           is_power_up_to(v->width, PTX_PACKED_ELEMENTS) && is_power_up_to(v->loads, MOST_LOADS) &&
           is_power_up_to(v->rows, MOST_ROWS) && is_power_up_to(v->runs, MOST_ROWS) &&
           v->kept_rank >= 1 && v->kept_rank + v->segment_rank <= PTXRT_MAX_RANK;
}

ptxrt_status reduction_emit(const void *key, uint32_t key_bytes, const ptxrt_target *target,
                            ptxrt_host *host)
{
    static void (*const generators[LAYOUT_COUNT])(const kernel *) = {
        [LAYOUT_ROWS] = emit_rows,
        [LAYOUT_COLUMNS] = emit_columns,
        [LAYOUT_COLUMN_TILES] = emit_column_tiles,
        [LAYOUT_SLABS] = emit_slabs,
        [LAYOUT_PARTS] = emit_parts,
        [LAYOUT_NOTHING] = emit_nothing};
    variant v = {0};
    ptx_writer w;

    if (key_bytes == sizeof v)
        memcpy(&v, key, sizeof v);
    if (!is_sound(&v))
        return ptx_refuse(host, PTXRT_INVALID, "the key names no variant of a reduction");

    const reduction_op *op = &reduction_ops[v.op];
    kernel k = {.w = &w,
                .v = &v,
                .op = op,
                .type = computes_in_f64(&v) ? PTX_F64 : PTX_F32,
                .element_bytes = (int32_t)ptxrt_dtype_bytes(v.x_dtype),
                .merger = {op->merge, op}};
    uint32_t least_blocks = (uint32_t)ptx_shift_up(LEAST_RESIDENT_THREADS, v.threads);
    ptx_begin(&w, target, (ptx_kernel){op->name, argument_bytes(&v), v.threads, least_blocks});
    k.identity = identity_of(&k);
    generators[v.layout](&k);
    return ptx_finish(&w, host);
}
