/* y = activation(x + bias) + residual. A thread finds a few vectors, issues all their loads, and
 * only then computes and stores them. */
#include "tuning.h"
#include "variant.h"

#include <stdlib.h>
#include <string.h>

#define ARG(k, field) ptx_arg((k)->w, arguments, field)

typedef struct kernel {
    ptx_writer *w;
    const variant *v;
    ptx_type type; /* that it computes in */
} kernel;

/* An input's share of an item, as it was loaded: one piece, or one for each element. */
typedef struct loaded {
    int count;
    ptx_packed pieces[PTX_PACKED_ELEMENTS];
} loaded;

/* A vector of y, or at an edge one element. */
typedef struct item {
    int width;
    ptx_value is_real;
    ptx_value addresses[STREAMS];
    loaded inputs[STREAMS];
} item;

/* Both are u64. */
typedef struct body {
    ptx_value first_column, vectors;
} body;

static int32_t element_bytes(const kernel *k, int stream)
{
    return (int32_t)ptxrt_dtype_bytes(dtype_of(k->v, stream));
}

static ptx_value stride_along_row(const kernel *k, int stream)
{
    size_t strides = offsetof(arguments, dimensions[0].strides);

    return ptx_arg_at(k->w, PTX_U64, strides + stream * sizeof(int64_t));
}

/* ---- Finding items ---- */

static void start_item(const kernel *k, item *it, int width)
{
    it->width = width;
    for (int s = 0; s < STREAMS; s++)
        it->addresses[s] =
            ptx_arg_at(k->w, PTX_U64, offsetof(arguments, addresses) + s * sizeof(uint64_t));
}

static void go_to_row(const kernel *k, item *it, ptx_value row)
{
    ptx_locate(row, offsetof(arguments, dimensions[1]), k->v->rank - 1, it->addresses, STREAMS);
}

static void go_along_row(const kernel *k, item *it, ptx_value columns)
{
    for (int s = 0; s < STREAMS; s++) {
        if (k->v->access[s] == ACCESS_STRIDED)
            it->addresses[s] = ptx_fma(columns, stride_along_row(k, s), it->addresses[s]);
        else if (k->v->access[s] != ACCESS_REPEATED)
            it->addresses[s] = ptx_fma(columns, element_bytes(k, s), it->addresses[s]);
    }
}

/* For an item at the start of its row. */
static body body_of(const kernel *k, const item *it)
{
    const variant *v = k->v;
    body b = {ptx_constant(k->w, PTX_U64, 0), ARG(k, length)};

    if (v->has_edges) {
        ptx_value head = ptx_sub(0, ptx_convert(it->addresses[Y], PTX_U32));
        head = ptx_and(ptx_shr(head, ptx_log2_up(element_bytes(k, Y))), v->width - 1);
        b.first_column = ptx_convert(ptx_add(head, margin_of(v)), PTX_U64);
        b.vectors = ptx_sub(b.vectors, ptx_add(b.first_column, margin_of(v)));
    }
    b.vectors = ptx_shr(b.vectors, ptx_log2_up(v->width));
    return b;
}

/* u64: this thread's number, where each block from `block` (u64) on has `per_block` of them. */
static ptx_value thread_number(ptx_value block, int per_block)
{
    return ptx_fma(block, per_block, ptx_convert(ptx_special(block.writer, "tid.x"), PTX_U64));
}

static void find_in_rows(const kernel *k, item *it, ptx_value number)
{
    ptx_division place = {ptx_constant(k->w, PTX_U64, 0), number};

    start_item(k, it, k->v->width);
    it->is_real = PTX_ALWAYS;
    if (k->v->rank > 1) {
        place = ptx_divide(number, offsetof(arguments, spacing));
        it->is_real = ptx_lt(place.quotient, ARG(k, rows));
        go_to_row(k, it, place.quotient);
    }
    body b = body_of(k, it);
    if (k->v->rank == 1 || k->v->has_edges)
        it->is_real = ptx_and(it->is_real, ptx_lt(place.remainder, b.vectors));
    go_along_row(k, it, ptx_fma(place.remainder, k->v->width, b.first_column));
}

/* Gives a column (u64) whose bias is that of every item. */
static ptx_value find_in_flat(const kernel *k, item *items, ptx_value number)
{
    const variant *v = k->v;
    ptx_value spacing = ARG(k, spacing.value);
    ptx_division place = {ptx_constant(k->w, PTX_U64, 0), number};

    if (v->loads > 1)
        place = ptx_divide(number, offsetof(arguments, spacing));
    ptx_value vector = ptx_fma(place.quotient, ptx_mul(spacing, v->loads), place.remainder);
    start_item(k, &items[0], v->width);
    body b = body_of(k, &items[0]);
    ptx_value column = ptx_fma(vector, v->width, b.first_column);
    ptx_value leap = ptx_mul(spacing, v->width);

    for (int i = 0; i < v->loads; i++) {
        if (i) {
            items[i].width = v->width;
            memcpy(items[i].addresses, items[i - 1].addresses, sizeof items[i].addresses);
        }
        go_along_row(k, &items[i], i ? leap : column);
        items[i].is_real = ptx_lt(vector, b.vectors);
        vector = ptx_add(vector, spacing);
    }
    return column;
}

static void find_edge(const kernel *k, item *it, ptx_value number)
{
    const variant *v = k->v;
    ptx_value row = ptx_shr(number, ptx_log2_up(edge_slots(v)));
    ptx_value slot = ptx_and(number, edge_slots(v) - 1);

    start_item(k, it, 1);
    if (!v->is_flat)
        go_to_row(k, it, row);
    body b = body_of(k, it);
    ptx_value past_body = ptx_fma(b.vectors, v->width, slot);
    ptx_value column = ptx_select(ptx_lt(slot, b.first_column), slot, past_body);
    it->is_real = ptx_lt(row, ARG(k, rows));
    it->is_real = ptx_and(it->is_real, ptx_lt(column, ARG(k, length)));
    if (v->is_flat)
        ptx_locate(column, offsetof(arguments, dimensions), v->rank, it->addresses, STREAMS);
    else
        go_along_row(k, it, column);
}

/* ---- Loading ---- */

static void load_input(const kernel *k, item *it, int stream)
{
    int access = k->v->access[stream];
    uint32_t dtype = k->v->x_dtype;
    ptx_place place = ptx_global(it->addresses[stream]);
    loaded *input = &it->inputs[stream];

    input->count = access == ACCESS_ABSENT ? 0 : (access == ACCESS_STRIDED ? it->width : 1);
    if (access == ACCESS_VECTOR && stream != BIAS)
        place = ptx_streamed(place.address);
    for (int i = 0; i < input->count; i++) {
        int count = access == ACCESS_VECTOR || access == ACCESS_SKEWED ? it->width : 1;
        input->pieces[i] = (access == ACCESS_SKEWED ? ptx_load_skewed : ptx_load_packed)(
            place, dtype, count, it->is_real, 0);
        place.address = ptx_add(place.address, stride_along_row(k, stream));
    }
}

/* Adds 1 to a u32 counter where `steps` holds; the result tells whether it went round to 0. */
static ptx_value count_round(ptx_value *counter, ptx_value steps, ptx_value limit)
{
    ptx_value next = ptx_select(steps, ptx_add(*counter, 1), *counter);
    ptx_value goes_round = ptx_eq(next, limit);

    *counter = ptx_select(goes_round, 0, next);
    return goes_round;
}

/* One division finds the first element's bias, and counting finds the others'. Every index is in
 * range, so no load needs a guard. */
static void load_flat_bias(const kernel *k, loaded *bias, ptx_value column)
{
    const variant *v = k->v;
    ptx_division plane = {column, ptx_constant(k->w, PTX_U64, 0)};

    if (v->has_planes)
        plane = ptx_divide(column, offsetof(arguments, plane));
    ptx_value index = ptx_divide(plane.quotient, offsetof(arguments, biases)).remainder;
    ptx_value in_plane = ptx_convert(plane.remainder, PTX_U32);
    ptx_value plane_size = ptx_convert(ARG(k, plane.value), PTX_U32);
    ptx_value biases = ptx_convert(ARG(k, biases.value), PTX_U32);
    ptx_place first = ptx_global(ARG(k, addresses[BIAS]));

    index = ptx_convert(index, PTX_U32);
    bias->count = v->access[BIAS] == ACCESS_CYCLIC ? v->width : 1;
    for (int i = 0; i < bias->count; i++) {
        bias->pieces[i] = ptx_load_packed(ptx_step(first, index, element_bytes(k, BIAS)),
                                          v->x_dtype, v->width / bias->count, PTX_ALWAYS, 0);
        ptx_value steps =
            v->has_planes ? count_round(&in_plane, PTX_ALWAYS, plane_size) : PTX_ALWAYS;
        count_round(&index, steps, biases);
    }
}

/* ---- Computing ---- */

static void unpack(const kernel *k, const loaded *input, int width, ptx_value *values)
{
    int count = 0;

    for (int i = 0; i < input->count; i++) {
        ptx_unpack(&input->pieces[i], &values[count]);
        count += input->pieces[i].count;
    }
    for (int i = 0; count && i < width; i++)
        values[i] = i < count ? ptx_convert(values[i], k->type) : values[0];
}

/* Half types add in f32, which has over twice their digits: rounding twice then changes nothing. */
static void compute_and_store(const kernel *k, const item *it, const ptx_value *bias)
{
    ptx_value values[PTX_PACKED_ELEMENTS] = {{0}}, residual[PTX_PACKED_ELEMENTS] = {{0}};

    unpack(k, &it->inputs[X], it->width, values);
    unpack(k, &it->inputs[RESIDUAL], it->width, residual);
    for (int i = 0; i < it->width; i++) {
        values[i] = activations[k->v->activation](ptx_add(values[i], bias[i]));
        if (k->v->access[RESIDUAL] != ACCESS_ABSENT)
            values[i] = ptx_add(values[i], residual[i]);
    }
    ptx_packed packed = ptx_pack(k->v->y_dtype, values, it->width);
    ptx_store_packed(ptx_global(it->addresses[Y]), &packed, it->is_real);
}

/* With a `flat_column`, one bias serves all the items. */
static void run_items(const kernel *k, item *items, int count, const ptx_value *flat_column)
{
    ptx_value bias[PTX_PACKED_ELEMENTS] = {{0}};

    ptx_comment(k->w, "Load");
    for (int i = 0; i < count; i++) {
        load_input(k, &items[i], X);
        load_input(k, &items[i], RESIDUAL);
        if (!flat_column)
            load_input(k, &items[i], BIAS);
    }
    if (flat_column)
        load_flat_bias(k, &items[0].inputs[BIAS], *flat_column);

    ptx_comment(k->w, "Add the bias, activate, add the residual, and store");
    for (int i = 0; i < count; i++) {
        if (!flat_column || i == 0)
            unpack(k, &items[i].inputs[BIAS], items[i].width, bias);
        compute_and_store(k, &items[i], bias);
    }
}

static void emit_kernel(const kernel *k, item *items)
{
    const variant *v = k->v;
    ptx_value block = ptx_convert(ptx_special(k->w, "ctaid.x"), PTX_U64);

    if (v->has_edges) {
        ptx_value body_blocks = ARG(k, body_blocks);
        ptx_value is_edge = ptx_ge(block, body_blocks);
        PTX_IF (is_edge) {
            ptx_comment(k->w, "Find an element at the edge of a row");
            find_edge(k, items, thread_number(ptx_sub(block, body_blocks), v->threads));
            run_items(k, items, 1, NULL);
        }
        ptx_return_if(is_edge);
    }
    ptx_comment(k->w, "Find the thread's vectors");
    if (v->is_flat) {
        ptx_value column = find_in_flat(k, items, thread_number(block, v->threads));
        run_items(k, items, v->loads, &column);
        return;
    }
    ptx_value first = thread_number(block, v->threads * v->loads);
    for (int i = 0; i < v->loads; i++)
        find_in_rows(k, &items[i], ptx_add(first, i * v->threads));
    run_items(k, items, v->loads, NULL);
}

/* A plain, flat add gets its loads first even with no budget, and then takes fewer registers. */
static uint32_t least_blocks(const kernel *k)
{
    const variant *v = k->v;
    uint32_t resident = LEAST_RESIDENT_THREADS / (k->type == PTX_F64 ? 2 : 1);

    if (v->is_flat && !v->activation && v->access[RESIDUAL] == ACCESS_ABSENT)
        return 0;
    return (uint32_t)ptx_most(resident / ptx_most(v->threads, UINT64_C(2) * PTX_WARP), 1);
}

static bool is_sound(const variant *v)
{
    return v->x_dtype <= PTXRT_F64 && v->y_dtype <= PTXRT_F64 && v->activation < ACTIVATION_COUNT &&
           ptx_is_power_of_two(v->width) && v->width <= PTX_PACKED_ELEMENTS && v->loads >= 1 &&
           v->loads <= MOST_LOADS && v->rank >= 1 && v->rank <= PTXRT_MAX_RANK;
}

ptxrt_status bias_add_emit(const void *key, uint32_t key_bytes, const ptxrt_target *target,
                           ptxrt_host *host)
{
    variant v = {0};
    ptx_writer w;

    if (key_bytes == sizeof v)
        memcpy(&v, key, sizeof v);
    if (!is_sound(&v))
        return ptx_refuse(host, PTXRT_INVALID, "the key names no variant of bias_add");

    /* Too large for the stack of a small thread. */
    item *items = calloc(v.loads, sizeof *items);
    if (!items)
        return ptx_refuse(host, PTXRT_NO_MEMORY, "out of memory");
    kernel k = {&w, &v, v.x_dtype == PTXRT_F64 || v.y_dtype == PTXRT_F64 ? PTX_F64 : PTX_F32};
    ptx_begin(&w, target,
              (ptx_kernel){"bias_add", argument_bytes(&v), v.threads, least_blocks(&k)});
    emit_kernel(&k, items);
    free(items);
    return ptx_finish(&w, host);
}
