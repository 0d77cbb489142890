/* A releasing cluster barrier becomes a GPU-wide fence, and st.async into an mbarrier does not. */
#include "node.h"

#include <ptxrt/sdk/cluster.h>
#include <ptxrt/sdk/flow.h>

enum { ASYNC_STORE_VERSION = 81, MBARRIER_BYTES = 8 };

#define address_of(place) ptx_add((place).address, (place).offset)

static void run(ptx_writer *w, const char *operation)
{
    ptx_ir_add(w, IR_NAMED(operation, .number = 0), NULL, 0);
}

static ptx_value leads_block(ptx_writer *w)
{
    return ptx_eq(ptx_special(w, "tid.x"), 0);
}

/* No block's memory may be touched before it starts. Arriving now makes that wait free. */
void ptx_ir_start_cluster(ptx_writer *w)
{
    if (w->target->driver_ptx_version >= ASYNC_STORE_VERSION) {
        ptx_place first = ptx_shared(w, PTX_ASYNC_TRANSFERS * MBARRIER_BYTES);
        /* With an address for each lane, ptxas would make a loop of fences. */
        ptx_value leads = leads_block(w);
        for (int i = 0; i < PTX_ASYNC_TRANSFERS; i++) {
            ir_node init = IR_NAMED("mbarrier_init", .number = first.offset + i * MBARRIER_BYTES,
                                    .guard = leads);
            w->last_mbarrier = IR_ADD(init, first.address).id;
        }
        run(w, "mbarrier_publish");
        w->mbarrier_offset = first.offset;
        w->mbarriers_left = PTX_ASYNC_TRANSFERS;
        w->parities = ptx_variable(ptx_constant(w, PTX_U32, 0)).id;
        if (w->ptx_version < ASYNC_STORE_VERSION)
            w->ptx_version = ASYNC_STORE_VERSION;
    }
    run(w, "cluster_arrive");
    w->cluster_is_starting = true;
}

void ptx_ir_await_cluster(ptx_writer *w)
{
    if (!w->cluster_is_starting)
        return;
    if (w->depth)
        ptx_mistake(w, "a cluster's first fold must stand outside any PTX_IF or PTX_FOR");
    run(w, "cluster_wait");
    w->cluster_is_starting = false;
}

static ptx_transfer open_transfer(ptx_value bytes, bool is_async)
{
    ptx_writer *w = bytes.writer;
    ptx_transfer transfer = {ptx_shared(w, 0), is_async};

    ptx_ir_await_cluster(w);
    if (!is_async)
        return transfer;
    IR_ADD(IR_NAMED("mbarrier_claim", .number = 0),
           ((ptx_value){w, PTX_PRED, w->last_mbarrier--, 0}));
    transfer.mbarrier.offset = w->mbarrier_offset + --w->mbarriers_left * MBARRIER_BYTES;
    ptx_value address = address_of(transfer.mbarrier);
    IR_ADD(IR_NAMED("mbarrier_expect", .guard = leads_block(w)), address, bytes);
    return transfer;
}

ptx_transfer ptx_transfer_open(ptx_value bytes)
{
    return open_transfer(bytes, bytes.writer->mbarriers_left && !bytes.writer->depth);
}

ptx_transfer ptx_transfer_open_in_loop(ptx_value bytes)
{
    return open_transfer(bytes, bytes.writer->mbarriers_left >= 2);
}

/* Each block tells the others that it has read its share. So none sends the next trip's values, or
 * signals an mbarrier's next phase, too early. */
void ptx_transfer_finish(ptx_transfer transfer, int blocks)
{
    ptx_writer *w = transfer.mbarrier.address.writer;

    if (!transfer.is_async) {
        run(w, "cluster_barrier");
        return;
    }
    ptx_place receipts = ptx_shared(w, blocks * sizeof(uint32_t));
    ptx_value thread = ptx_special(w, "tid.x");
    ptx_transfer back =
        open_transfer(ptx_constant(w, PTX_U32, blocks * (int)sizeof(uint32_t)), true);

    receipts = ptx_step(receipts, ptx_special(w, "cluster_ctarank"), sizeof(uint32_t));
    ptx_value block = ptx_and(thread, blocks - 1);
    ptx_barrier(w);
    ptx_transfer_send(back, receipts, block, thread, ptx_lt(thread, blocks));
    ptx_transfer_wait(back);
}

/* The parity of the mbarrier's phase in this trip, which it also turns over for the next. */
static ptx_value next_parity(ptx_writer *w, ptx_place mbarrier)
{
    ptx_value parities = {w, PTX_U32, w->parities, .bits = 1};
    int bit = (mbarrier.offset - w->mbarrier_offset) / MBARRIER_BYTES;

    if (!w->loop_depth)
        return ptx_constant(w, PTX_U32, 0);
    ptx_value parity = ptx_and(ptx_shr(parities, bit), 1);
    ptx_set(parities, ptx_xor(parities, 1 << bit));
    return parity;
}

void ptx_transfer_send(ptx_transfer transfer, ptx_place place, ptx_value block, ptx_value value,
                       ptx_value guard)
{
    place = ptx_in_block(place, block);
    if (!transfer.is_async) {
        ptx_store(place, value, guard);
        return;
    }
    ptx_place mbarrier = ptx_in_block(transfer.mbarrier, block);
    IR_ADD(
        IR_NAMED("store_async", .number = place.offset, .guard = ptx_ir_guard(value.writer, guard)),
        place.address, value, mbarrier.address, ptx_c_integer(mbarrier.offset));
}

void ptx_transfer_wait(ptx_transfer transfer)
{
    ptx_writer *w = transfer.mbarrier.address.writer;

    if (!transfer.is_async) {
        run(w, "cluster_barrier");
        return;
    }
    /* The bytes arrive in this block's own shared memory, so the wait need not reach past it. One
     * that did would invalidate the L1. */
    ptx_value parity = next_parity(w, transfer.mbarrier), address = address_of(transfer.mbarrier);
    IR_ADD(IR_NAMED("mbarrier_wait", .number = ++w->labels), address, parity);
}
