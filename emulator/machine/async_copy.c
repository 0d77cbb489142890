/* cp.async. The bytes move at once, but touching them before the wait is a fault. */
#include "machine.h"

#include <stdlib.h>

struct pending_copy {
    uint32_t lane, group, offset, bytes;
};

static void enqueue(warp *w, const instruction *in, struct pending_copy copy)
{
    copy_queue *queue = &w->queue;

    if (queue->count == queue->capacity) {
        size_t capacity = queue->capacity ? 2 * queue->capacity : 4 * LANES;
        struct pending_copy *grown = reallocarray(queue->copies, capacity, sizeof *grown);

        if (!grown)
            fault(w, in, copy.lane, CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
        queue->copies = grown;
        queue->capacity = capacity;
    }
    queue->copies[queue->count++] = copy;
}

static void run_copy(warp *w, const instruction *in, lane_mask lanes)
{
    uint32_t bytes = in->operands[2].value;
    access target = {in, &in->operands[0], SHARED, ASYNC_STORE, bytes, bytes, false};
    access source = {in, &in->operands[1], GLOBAL, LOAD, bytes, bytes, .extends_request = true};
    bool has_source_size = in->operand_count > 3 + !!(in->flags & CACHE_POLICY);
    row spare;
    const uint64_t *sizes = read_row(w, &in->operands[has_source_size ? 3 : 2], spare);
    uint8_t *to[LANES];
    uint8_t *from[LANES];

    resolve(w, &target, lanes, to);
    for (EACH_LANE(lane, lanes)) {
        source.bytes = sizes[lane];
        if (source.bytes > bytes)
            fault(w, in, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "cp.async reads %u bytes, but copies only %u", source.bytes, bytes);
        memset(to[lane], 0, bytes);
        if (source.bytes) {
            resolve(w, &source, LANE(lane), from);
            memcpy(to[lane], from[lane], source.bytes);
        }
        enqueue(w, in,
                (struct pending_copy){lane, w->queue.open_group[lane], to[lane] - w->block->shared,
                                      bytes});
    }
}

static void run_commit(warp *w, const instruction *in, lane_mask lanes)
{
    (void)in;
    for (EACH_LANE(lane, lanes))
        w->queue.open_group[lane]++;
}

/* With no operand this is wait_all, which covers uncommitted copies too. */
static void run_wait(warp *w, const instruction *in, lane_mask lanes)
{
    copy_queue *queue = &w->queue;
    size_t kept = 0;

    for (size_t i = 0; i < queue->count; i++) {
        struct pending_copy copy = queue->copies[i];
        uint32_t age = queue->open_group[copy.lane] - copy.group;

        if ((lanes & LANE(copy.lane)) && (!in->operand_count || age > in->operands->value))
            complete_async_store(w, copy.offset, copy.bytes);
        else
            queue->copies[kept++] = copy;
    }
    queue->count = kept;
}

static const char *check_copy(instruction *in, requirement *least)
{
    uint64_t bytes = in->operands[2].value;

    (void)least;
    if (in->space != SHARED)
        return "copies only to shared memory";
    return bytes == 4 || bytes == 8 || bytes == 16 ? NULL : "copies 4, 8 or 16 bytes";
}

const opcode async_copy_opcodes[] = {
    {"cp.async", UNTYPED, "agi?**", .run = run_copy, .allows = IN_SPACE | CACHE_POLICY,
     .needs = CACHE_HINT, .sm = 80, .prepare = check_copy},
    {"cp.async.commit_group", UNTYPED, "", .run = run_commit, .sm = 80},
    {"cp.async.wait_group", UNTYPED, "i", .run = run_wait, .sm = 80},
    {"cp.async.wait_all", UNTYPED, "", .run = run_wait, .sm = 80},
    {0},
};
