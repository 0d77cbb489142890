/* A thread's own loads and stores, with their guards. */
#include "maths/packing.h"
#include "walk.h"

#include <stdlib.h>

int ptx_walk_offset(const job_walk *walk, int element)
{
    int width = walk->variant.width;

    return element / width * walk->variant.row_threads * width + element % width;
}

/* Whether a limit leaves any of `width` columns at that offset from the thread's first. */
static ptx_value is_within_limits(const job_walk *walk, const walk_row *row, ptx_value count,
                                  int offset, int width)
{
    ptx_value end = ptx_min(ptx_walk_in_chunk(walk, row->end), count);
    ptx_value has_not_ended = ptx_gt(ptx_sub(end, walk->column), offset);

    if (!row->begin.writer)
        return has_not_ended;
    return ptx_and(has_not_ended, ptx_lt(ptx_sub(ptx_walk_in_chunk(walk, row->begin), walk->column),
                                         offset + width));
}

ptx_value ptx_walk_is_live(const job_walk *walk, int round, int element)
{
    const walk_row *row = &walk->rows[round];
    int slot = element / walk->variant.width;
    /* Taking in whether the row exists makes it the same condition as the load's guard. */
    ptx_value count = ptx_select(row->exists, walk->counts[0], 0);

    if (row->end.writer)
        return is_within_limits(walk, row, count, ptx_walk_offset(walk, element), 1);
    if (slot < walk->variant.full_slots)
        return PTX_ALWAYS;
    return ptx_gt(ptx_sub(count, walk->column), ptx_walk_offset(walk, slot * walk->variant.width));
}

ptx_value ptx_walk_hide(const job_walk *walk, int round, int element, ptx_value value, double fill)
{
    return ptx_select(ptx_walk_is_live(walk, round, element), value,
                      ptx_nearest(walk->w, value.type, fill));
}

static ptx_value table_fact(const job_walk *walk, int table, int which)
{
    return job_arg_of(walk, dimensions[0].strides,
                      table + (job_rank(&walk->variant) + which) * sizeof(ptx_dimension) /
                                  sizeof(uint64_t));
}

static ptx_value is_in_table(const job_walk *walk, walk_access access)
{
    return access.index.writer ? ptx_lt(access.index, table_fact(walk, access.operand, 1))
                               : PTX_ALWAYS;
}

static ptx_place in_table(const job_walk *walk, walk_access access, ptx_place place)
{
    if (access.index.writer)
        ptx_locate(walk_narrow(walk, access.index),
                   job_offset(walk, dimensions) + job_rank(&walk->variant) * sizeof(ptx_dimension) +
                       access.operand * sizeof(int64_t),
                   1, &place.address, 1);
    return place;
}

/* Whether the slot has a place of its own in shared memory even where it holds no element. */
static bool has_room(const job_walk *walk, int operand, int slot)
{
    const job_variant *v = &walk->variant;

    if (v->operands[operand].route != ROUTE_SPAN)
        return v->operands[operand].route >= ROUTE_ROWS;
    return slot < v->full_slots && !v->operands[operand].is_shorter && v->thread_stride == 1 &&
           walk_stage(walk, operand)->pitch == walk_bytes(walk, operand);
}

static ptx_value guard_of(const job_walk *walk, walk_access access, int slot)
{
    const job_variant *v = &walk->variant;
    operand_variant o = v->operands[access.operand];
    const walk_row *row = &walk->rows[access.round];
    ptx_value exists = ptx_and(is_in_table(walk, access), o.is_constant ? PTX_ALWAYS : row->exists);
    ptx_value count = ptx_select(exists, walk->counts[o.is_shorter], 0);
    int offset = ptx_walk_offset(walk, slot * v->width);
    bool is_hidden = row->end.writer && !(walk->trace.facts.shown_reads >> access.operand & 1);

    /* ptxas would branch around a guarded store and its packed arithmetic. With no packing to mix
     * it with a live element, what is hidden may be anything, and so needs no guard. */
    if (has_room(walk, access.operand, slot) &&
        (has_packed_arithmetic(walk->w->target) ? access.is_store && v->folds
                                                : !access.is_store && !access.fill && is_hidden))
        return PTX_ALWAYS;
    if (row->end.writer && !access.is_store && !o.is_constant)
        return is_within_limits(walk, row, count, offset, v->width);
    if (slot < v->full_slots && !o.is_shorter)
        return walk_borrows_row(walk, access.operand) ? PTX_ALWAYS : exists;
    return ptx_gt(ptx_sub(count, walk->column), offset);
}

static ptx_place place_of(const job_walk *walk, walk_access access, int element)
{
    int operand = access.operand, offset = ptx_walk_offset(walk, element);
    job_route route = walk->variant.operands[operand].route;
    ptx_place place = in_table(walk, access, ptx_walk_row_start(walk, operand, access.round));

    if (route != ROUTE_STRIDED) {
        int pitch = route == ROUTE_CONTIGUOUS ? walk_bytes(walk, operand)
                                              : walk_stage(walk, operand)->pitch;
        ptx_value bytes = ptx_mul(ptx_convert(walk->column, PTX_U32), pitch);
        return ptx_skip(ptx_step(place, bytes, 1), offset * pitch);
    }
    ptx_value stride = job_arg_of(walk, column_strides, operand);
    place.address = ptx_fma(ptx_convert(walk->column, PTX_U64), stride, place.address);
    place.address = ptx_fma(stride, offset, place.address);
    return place;
}

/* The columns that one access takes, and the elements that are in each. */
static int access_width(const job_walk *walk, int operand, int *members)
{
    *members = walk->followers[operand] >= 0 ? 2 : 1;
    return walk->variant.operands[operand].is_vector ? walk->variant.width : 1;
}

/* A fill serves where the guard is the element's own condition, and the dtype holds it. */
static bool is_filled_by_load(const job_walk *walk, walk_access access, int slot)
{
    const job_variant *v = &walk->variant;
    operand_variant o = v->operands[access.operand];

    if (!access.fill || walk->followers[access.operand] >= 0 ||
        !ptx_dtype_holds(o.dtype, *access.fill))
        return false;
    return walk->rows[access.round].end.writer ? v->width == 1 && !o.is_constant
                                               : slot >= v->full_slots;
}

const walk_slot *ptx_walk_load(job_walk *walk, walk_access access, int slot)
{
    const job_variant *v = &walk->variant;

    if (v->operands[access.operand].route == ROUTE_INTERLEAVED)
        access.operand = access.source = v->operands[access.operand].link;
    operand_variant o = v->operands[access.operand];
    walk_slot **kept =
        &walk->slots[access.source][(o.is_constant ? 0 : access.round) * v->slots + slot];
    int members, width = access_width(walk, access.operand, &members);

    if (*kept && ptx_ir_is_in_scope(walk->w, (*kept)->block))
        return *kept;
    free(*kept);
    if (!(*kept =
              ptx_ir_allocate(walk->w, 1, sizeof **kept + v->width / width * sizeof(ptx_packed))))
        return NULL;
    ptx_value guard = guard_of(walk, access, slot);
    (*kept)->block = walk->w->open_blocks[walk->w->depth];
    (*kept)->is_filled = is_filled_by_load(walk, access, slot);
    (*kept)->fill = access.index.writer ? NAN : (*kept)->is_filled ? *access.fill : 0;
    /* To ptxas, the register of a guarded load without a fill is taken from the kernel's start. */
    bool needs_fill =
        (*kept)->is_filled || access.index.writer ||
        (walk->staged >> access.operand & 1 &&
         (walk->w->loop_depth || v->reloads || (walk->trace.facts.is_limited && v->width == 1) ||
          (access.round && v->folds)));
    for (int i = 0; i < v->width / width; i++) {
        ptx_place place = place_of(walk, access, slot * v->width + i * width);
        (*kept)->packed[i] =
            needs_fill ? ptx_load_packed(place, o.dtype, width * members, guard, (*kept)->fill)
                       : ptx_load_unfilled(place, o.dtype, width * members, guard);
    }
    return *kept;
}

static ptx_value read_element(job_walk *walk, walk_access access, int element)
{
    operand_variant o = walk->variant.operands[access.operand];
    bool follows = o.route == ROUTE_INTERLEAVED;
    int members, width = access_width(walk, follows ? o.link : access.operand, &members);
    const walk_slot *slot = ptx_walk_load(walk, access, element / walk->variant.width);
    int i = element % walk->variant.width;

    if (!slot)
        return ptx_nearest(walk->w, ptx_compute_type(o.dtype), 0);
    ptx_value value = ptx_unpack_one(&slot->packed[i / width], i % width * members + follows);
    if (!access.fill ||
        (slot->is_filled && ptx_c_real(slot->fill).bits == ptx_c_real(*access.fill).bits))
        return value;
    return ptx_walk_hide(walk, access.round, element, value, *access.fill);
}

ptx_value ptx_walk_read(job_walk *walk, walk_access access, int element)
{
    ptx_value value = read_element(walk, access, element);

    if (has_packed_arithmetic(walk->w->target) && value.type == PTX_F32 && element % 2 == 0 &&
        element + 1 < walk->variant.slots * walk->variant.width)
        IR_ADD(IR_NODE(IR_TWINS, .number = 0), value, read_element(walk, access, element + 1));
    return value;
}

void ptx_walk_store(const job_walk *walk, walk_access access, int slot)
{
    const job_variant *v = &walk->variant;
    int operand = access.operand, members, width = access_width(walk, operand, &members);
    ptx_value values[PTX_PACKED_ELEMENTS];

    if (width * members > PTX_PACKED_ELEMENTS)
        ptx_mistake(walk->w, "the key's vectors are too wide");
    for (int first = 0; first < v->width && !ir_has_failed(walk->w); first += width) {
        for (int i = 0; i < width * members; i++)
            values[i] = walk->results[i % members ? walk->followers[operand] : operand]
                                     [first + i / members];
        ptx_packed packed = ptx_pack(v->operands[operand].dtype, values, width * members);
        ptx_place place = place_of(walk, access, slot * v->width + first);
        ptx_store_packed(place, &packed, guard_of(walk, access, slot));
    }
}

/* Of all the threads that work on a row, one writes its values. */
static ptx_value guard_of_row(const job_walk *walk, walk_access access)
{
    ptx_value guard = ptx_and(is_in_table(walk, access), walk->rows[access.round].exists);

    if (!(walk->outputs >> access.operand & 1))
        return guard;
    if (walk->team.rank.id)
        guard = ptx_and(guard, ptx_eq(walk->team.rank, 0));
    return walk->part.id ? ptx_and(guard, ptx_eq(walk->part, 0)) : guard;
}

static ptx_place place_of_row(const job_walk *walk, walk_access access)
{
    return in_table(walk, access, ptx_global(walk->rows[access.round].addresses[access.operand]));
}

ptx_value ptx_walk_load_row_value(const job_walk *walk, walk_access access)
{
    ptx_value guard = guard_of_row(walk, access);

    return ptx_load_packed(place_of_row(walk, access), walk->variant.operands[access.operand].dtype,
                           1, guard, access.index.writer ? NAN : 0)
        .words[0];
}

void ptx_walk_store_row_value(const job_walk *walk, walk_access access, ptx_value value)
{
    ptx_value guard = guard_of_row(walk, access);

    ptx_store_element(place_of_row(walk, access), walk->variant.operands[access.operand].dtype,
                      value, guard);
}

void ptx_walk_forget(job_walk *walk, uint32_t sources)
{
    FOR_EACH_BIT (source, sources)
        for (int slot = 0; slot < MOST_SLOTS; slot++) {
            free(walk->slots[source][slot]);
            walk->slots[source][slot] = NULL;
        }
}
