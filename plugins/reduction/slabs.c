/* x is dense and made of small slabs, [length][inner], that no vector fits: rows of 3, say. A block
 * copies many of them to shared memory as flat vectors, and then a thread reduces each output. */
#include "kernel.h"

/* Copies `count` (u32) elements, and gives the place of the first. The copy keeps their offset from
 * the vector grid. */
static ptx_place stage(const kernel *k, ptx_value address, ptx_value count)
{
    const variant *v = k->v;
    int width = ptx_vector_elements(v->x_dtype);
    int loads = (int)staged_vectors(v);
    int32_t trip_bytes = v->threads * PTX_VECTOR_BYTES;
    ptx_value thread = ptx_special(k->w, "tid.x");
    ptx_value skew = ptx_and(ptx_convert(address, PTX_U32), PTX_VECTOR_BYTES - 1);
    ptx_place copy = ptx_step(ptx_shared(k->w, loads * trip_bytes + PTX_VECTOR_BYTES), skew, 1);
    ptx_value head = ptx_shr(ptx_sub(PTX_VECTOR_BYTES, skew), ptx_log2_up(k->element_bytes));

    head = ptx_min(ptx_and(head, width - 1), count);
    ptx_value vectors = ptx_shr(ptx_sub(count, head), ptx_log2_up(width));
    ptx_value mine = ptx_fma(thread, width, head);
    ptx_place from = ptx_step(ptx_streamed(address), mine, k->element_bytes);
    ptx_place to = ptx_step(copy, mine, k->element_bytes);
    pending body[MOST_LOADS];
    for (int i = 0; i < loads; i++)
        body[i] = start_load(k, ptx_skip(from, i * trip_bytes), width,
                             ptx_lt(ptx_add(thread, i * v->threads), vectors));

    ptx_value is_head = ptx_lt(thread, head);
    ptx_value loose = ptx_select(is_head, thread, ptx_fma(vectors, width, thread));
    from = ptx_step(ptx_global(address), loose, k->element_bytes);
    pending end = start_load(k, from, 1, ptx_lt(loose, count));

    for (int i = 0; i < loads; i++)
        ptx_store_packed(ptx_skip(to, i * trip_bytes), &body[i].packed, body[i].is_real);
    ptx_store_packed(ptx_step(copy, loose, k->element_bytes), &end.packed, end.is_real);
    ptx_barrier(k->w);
    return copy;
}

/* In rows, a slab has one output, and nothing need be divided or multiplied. */
static ptx_value slab_inner(const kernel *k)
{
    return k->v->has_inner ? ARG(k, slab_inner) : u32_constant(k, 1);
}

static void absorb_trip(const kernel *k, ptx_state *total, ptx_place place, ptx_value first,
                        ptx_value length, ptx_value inner)
{
    ptx_value left = ptx_sub(length, first);
    pending loads[MOST_LOADS];

    for (int i = 0; i < k->v->loads; i++) {
        loads[i] = start_load(k, place, 1, i ? ptx_gt(left, i) : PTX_ALWAYS);
        place =
            inner.id ? ptx_step(place, inner, k->element_bytes) : ptx_skip(place, k->element_bytes);
    }
    absorb(k, total, lift_loads(k, loads, k->v->loads, 1, ptx_convert(first, PTX_U64)));
}

static ptx_state reduce_output(const kernel *k, ptx_place copy, ptx_value output, ptx_value length,
                               ptx_value inner)
{
    ptx_value slab_start = ptx_mul(ptx_div(output, inner), inner);
    ptx_value element = ptx_fma(slab_start, ptx_sub(length, 1), output);
    ptx_place place = ptx_step(copy, element, k->element_bytes);
    ptx_state total = start_total(k);

    if (!k->v->loops) {
        absorb_trip(k, &total, place, u32_constant(k, 0), length, inner);
        return total;
    }
    PTX_FOR (first, u32_constant(k, 0), length, k->v->loads)
        absorb_trip(k, &total, ptx_step(place, ptx_mul(first, inner), k->element_bytes), first,
                    length, inner);
    return total;
}

void emit_slabs(const kernel *k)
{
    ptx_value inner = slab_inner(k);
    ptx_value length = ptx_convert(ARG(k, length), PTX_U32);
    ptx_value per_block = ptx_convert(ptx_mul(ARG(k, block_slabs), inner), PTX_U64);
    ptx_value first = ptx_mul(number_in_grid(k, 1, u32_constant(k, 0)), per_block);
    ptx_value outputs = ptx_convert(ptx_min(ptx_sub(ARG(k, outputs), first), per_block), PTX_U32);

    ptx_comment(k->w, "Copy the block's slabs to shared memory");
    ptx_value x = locate_output(k, first).addresses[X];
    ptx_place copy = stage(k, x, ptx_mul(outputs, length));

    ptx_comment(k->w, "Reduce an output a thread");
    PTX_FOR (local, ptx_special(k->w, "tid.x"), outputs, k->v->threads) {
        ptx_state total = reduce_output(k, copy, local, length, inner);
        position p = locate_output(k, ptx_add(first, ptx_convert(local, PTX_U64)));
        ptx_store_element(ptx_global(p.addresses[Y]), k->v->y_dtype, finish_state(k, total),
                          PTX_ALWAYS);
    }
}
