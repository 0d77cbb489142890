/* Values go through a block's outbox, and in a cluster on to every block's inbox by st.async, which
 * needs no fence. Two sets of boxes take turns. That is enough, since a block sends only after a
 * barrier, by which all its threads have read the last exchange. */
#include "scan_parts.h"

void ptx_scan_open_exchange(ptx_scan *scan)
{
    scan->exchanges = ptx_variable(ptx_constant(scan->w, PTX_U32, 0));
    scan->bins = ptx_shared(scan->w, bin_count(&scan->variant) * SCAN_COPIES * 8);
    scan->outbox = ptx_shared(scan->w, 2 * SCAN_BOX_BYTES);
    scan->inbox = ptx_shared(scan->w, 2 * scan->variant.blocks * SCAN_BOX_BYTES);
    ptx_cluster_await_start(scan->w);
}

/* A transfer serves once, so this one runs through the phases of the first two mbarriers. */
static void send(const ptx_scan *scan, ptx_value value, ptx_place inbox, ptx_value turn, int slots)
{
    ptx_writer *w = scan->w;
    int blocks = scan->variant.blocks;
    ptx_place first = {scan->inbox.address, PTX_SHARED, w->mbarrier_offset};
    ptx_transfer transfer = {ptx_step(first, turn, 8), true};
    ptx_value mbarrier = ptx_add(transfer.mbarrier.address, first.offset);
    ptx_value bytes = ptx_constant(w, PTX_U32, blocks * slots * ptx_type_bytes(value.type));
    ptx_value phase = ptx_and(ptx_shr(scan->exchanges, 1), 1);

    ptx_asm_volatile(ptx_eq(scan->team.rank, 0), PTX_NONE,
                     "mbarrier.arrive.expect_tx.shared.b64 _, [$1], $2", mbarrier, bytes);
    inbox = ptx_step(inbox, scan->block, SCAN_BOX_BYTES);
    PTX_FOR (block, scan->warp.index, blocks, scan->variant.threads / PTX_WARP)
        ptx_transfer_send(transfer, inbox, block, value, ptx_lt(scan->warp.rank, slots));
    PTX_FOR (has_come, ptx_constant(w, PTX_U32, 0), 1, 0) {
        ptx_value is_done = ptx_asm_volatile(
            PTX_ALWAYS, PTX_PRED,
            "mbarrier.try_wait.parity.acquire.cluster.shared.b64 $0, [$1], $2", mbarrier, phase);
        ptx_set(has_come, ptx_select(is_done, 1, has_come));
    }
}

void ptx_scan_exchange(const ptx_scan *scan, ptx_value value, ptx_value slot, ptx_value posts,
                       int slots, ptx_tile *received)
{
    int bytes = (int)ptx_type_bytes(value.type), blocks = scan->variant.blocks;
    ptx_value turn = ptx_and(scan->exchanges, 1), is_filled = ptx_lt(scan->warp.rank, slots);
    ptx_place outbox = ptx_step(scan->outbox, turn, SCAN_BOX_BYTES);

    ptx_store(ptx_step(outbox, slot, bytes), value, posts);
    ptx_barrier(scan->w);
    received->count = blocks;
    received->at[0] = ptx_load(ptx_step(outbox, scan->warp.rank, bytes), value.type, is_filled);
    if (blocks > 1) {
        ptx_place inbox = ptx_step(scan->inbox, turn, blocks * SCAN_BOX_BYTES);
        inbox = ptx_step(inbox, scan->warp.rank, bytes);
        send(scan, received->at[0], inbox, turn, slots);
        for (int block = 0; block < blocks; block++)
            received->at[block] =
                ptx_load(ptx_skip(inbox, block * SCAN_BOX_BYTES), value.type, is_filled);
    }
    ptx_set(scan->exchanges, ptx_add(scan->exchanges, 1));
}

void ptx_scan_exchange_warps(const ptx_scan *scan, ptx_value value, ptx_tile *received)
{
    ptx_scan_exchange(scan, value, scan->warp.index, ptx_eq(scan->warp.rank, 0),
                      scan->variant.threads / PTX_WARP, received);
}

ptx_state ptx_scan_swap(ptx_scan *scan, ptx_state state, int mask)
{
    ptx_writer *w = scan->w;
    ptx_value thread = ptx_special(w, "tid.x");

    if (mask < PTX_WARP) {
        for (int i = 0; i < state.count; i++)
            state.at[i] = ptx_shuffle(state.at[i], PTX_FROM_XOR, ptx_c_integer(mask), PTX_WARP);
        return state;
    }
    int32_t bytes = ptx_state_bytes(state);
    if (!scan->swaps.address.writer)
        scan->swaps = ptx_shared(w, scan->variant.threads * bytes);
    ptx_state_store(ptx_step(scan->swaps, thread, bytes), state, PTX_ALWAYS);
    ptx_barrier(w);
    state = ptx_state_load(ptx_step(scan->swaps, ptx_xor(thread, mask), bytes), state);
    ptx_barrier(w);
    return state;
}
