/* cp.async. The bytes move at once, but touching them before the wait is a fault. The bulk copies
 * that signal an mbarrier are in mbarrier.c. */
#include "machine.h"

#include <stdlib.h>

/* A bulk copy counts as requests of this many bytes. */
enum { BULK_REQUEST = 256 };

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
    access target = {in, &in->operands[0], SHARED, ASYNC_STORE, bytes, .alignment = bytes};
    access source = {in, &in->operands[1], GLOBAL, LOAD, bytes, bytes, .extends_request = true};
    bool has_source_size = in->operand_count > 3 + !!(in->flags & CACHE_POLICY);
    row spare;
    const operand *limit = &in->operands[has_source_size ? 3 : 2];
    bool may_ignore = limit->kind == PREDICATE;
    lane_mask ignoring = may_ignore ? read_mask(w, limit) : 0;
    const uint64_t *sizes = read_row(w, may_ignore ? &in->operands[2] : limit, spare);
    uint8_t *to[LANES];
    uint8_t *from[LANES];

    resolve(w, &target, lanes, to);
    for (EACH_LANE(lane, lanes)) {
        source.bytes = ignoring & LANE(lane) ? 0 : sizes[lane];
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

void complete_copies_through(warp *w, unsigned lane, const mbarrier *signalled)
{
    for (size_t i = 0; i < w->queue.count; i++) {
        struct pending_copy *copy = &w->queue.copies[i];
        shared_place place = {w->block, .offset = copy->offset};

        if (copy->lane != lane)
            continue;
        mark_stored_as(w, &place, copy->bytes, STORE);
        mark_stored_through(w, &place, copy->bytes, signalled);
        *copy = w->queue.copies[--w->queue.count];
        i--;
    }
}

uint32_t bulk_bytes(warp *w, const instruction *in, unsigned lane)
{
    uint32_t bytes = lane_value(w, &in->operands[2], lane);

    if (bytes % BULK_UNIT)
        fault(w, in, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "a bulk copy of %u bytes, which is not a multiple of 16", bytes);
    return bytes;
}

/* It goes a unit at a time, so that it is counted as any other access is. */
uint8_t *resolve_bulk_unit(warp *w, const instruction *in, unsigned lane, access_kind kind,
                           uint32_t past)
{
    operand address = in->operands[kind == LOAD];
    access wanted = {in,
                     &address,
                     kind == LOAD ? in->source_space : in->space,
                     kind,
                     BULK_UNIT,
                     .alignment = BULK_UNIT,
                     .extends_request = past % BULK_REQUEST};
    uint8_t *host[LANES];

    address.value += past;
    resolve(w, &wanted, LANE(lane), host);
    return host[lane];
}

/* It is complete at once, so a missing wait for its group goes unseen. */
static void run_bulk_store(warp *w, const instruction *in, lane_mask lanes)
{
    for (EACH_LANE(lane, lanes)) {
        for (uint32_t past = 0, bytes = bulk_bytes(w, in, lane); past < bytes; past += BULK_UNIT) {
            const uint8_t *from = resolve_bulk_unit(w, in, lane, LOAD, past);

            memcpy(resolve_bulk_unit(w, in, lane, STORE, past), from, BULK_UNIT);
        }
    }
}

static const char *check_bulk_store(instruction *in, requirement *least)
{
    (void)least;
    return in->space == GLOBAL && in->source_space == SHARED
               ? NULL
               : "copies only from .shared::cta to .global";
}

static const char *check_copy(instruction *in, requirement *least)
{
    uint64_t bytes = in->operands[2].value;

    (void)least;
    in->type = B32;
    in->vector = bytes / 4;
    if (in->space != SHARED)
        return "copies only to shared memory";
    return bytes == 4 || bytes == 8 || bytes == 16 ? NULL : "copies 4, 8 or 16 bytes";
}

const opcode async_copy_opcodes[] = {
    {"cp.async", UNTYPED, "agi?z*", .run = run_copy, .allows = IN_SPACE | CACHE_POLICY,
     .needs = CACHE_HINT, .sm = 80, .prepare = check_copy},
    {"cp.async.commit_group", UNTYPED, "", .run = run_commit, .sm = 80},
    {"cp.async.wait_group", UNTYPED, "i", .run = run_wait, .sm = 80},
    {"cp.async.wait_all", UNTYPED, "", .run = run_wait, .sm = 80},
    {"cp.async.bulk.bulk_group", UNTYPED, "ahu?*", .run = run_bulk_store, .allows = CACHE_POLICY,
     .needs = IN_SPACE, .prepare = check_bulk_store, .sm = 90, .version = 80},
    {"cp.async.bulk.commit_group", UNTYPED, "", .run = run_nothing, .sm = 90, .version = 80},
    {"cp.async.bulk.wait_group", UNTYPED, "i", .run = run_nothing, .sm = 90, .version = 80},
    {"cp.async.bulk.wait_group.read", UNTYPED, "i", .run = run_nothing, .sm = 90, .version = 80},
    {0},
};
