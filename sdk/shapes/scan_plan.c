#include "scan_parts.h"

enum {
    LONE_COLUMNS = 32,    /* at most: a lone thread's select is quadratic */
    THREAD_VECTORS = 4,   /* at least, so that a pass outweighs the exchange after it */
    USUAL_THREADS = 512,  /* at most: two blocks fit, so one loads while the other selects */
    SHARING_THREADS = 128 /* of a block with many teams */
};

/* Powers of two to scale the rule's threads and blocks by. */
static const struct {
    int threads, blocks;
} candidates[] = {{0, 0}, {1, 0}, {-1, 0}, {0, 1}, {0, -1}, {1, -1}, {-1, 1}};

void ptx_scan_describe(ptx_scan_plan *plan, const ptxrt_call *call, int operands, int with_columns)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, 0);
    ptx_scan_arguments *a = plan->arguments;
    uint32_t outer = x->rank ? x->rank - 1 : 0, element = ptxrt_dtype_bytes(x->dtype);

    a->length = (uint32_t)ptx_scan_length(x);
    a->rows = (uint64_t)x->count / a->length;
    for (int i = 0; i < operands; i++) {
        const ptxrt_operand *operand = ptxrt_call_operand(call, i);
        uint32_t rank = i < with_columns ? x->rank : outer;
        int64_t bytes = ptxrt_dtype_bytes(operand->dtype);

        if (operand->state == PTXRT_ABSENT)
            continue;
        a->addresses[i] = operand->address;
        a->column_strides[i] = ptx_broadcast_stride(operand, rank, outer) * bytes;
        for (uint32_t d = 0; d < outer; d++) {
            a->dimensions[outer - 1 - d].size.value = x->shape[d];
            a->dimensions[outer - 1 - d].strides[i] =
                ptx_broadcast_stride(operand, rank, d) * bytes;
        }
    }
    int dimensions = ptx_dimensions_simplify(a->dimensions, (int)outer);
    uint32_t width = a->column_strides[0] == element ? ptx_vector_elements(x->dtype) : 1;
    uint64_t offsets = x->address;

    for (int d = 0; d < dimensions; d++)
        offsets |= (uint64_t)a->dimensions[d].strides[0];
    plan->vectors = ptx_shift_up(a->length + (offsets % PTX_VECTOR_BYTES ? width - 1 : 0), width);
    *plan->variant =
        (ptx_scan_variant){.dtype = x->dtype, .dimensions = dimensions, .width = width};
}

static void set_team(ptx_scan_plan *plan, uint32_t threads, uint32_t members, uint32_t blocks)
{
    plan->variant->threads = threads;
    plan->variant->members = members;
    plan->variant->blocks = blocks;
    plan->arguments->steps = ptx_shift_up(plan->vectors, members * blocks);
}

void ptx_scan_share_block(ptx_scan_plan *plan, uint32_t members)
{
    plan->variant->is_held = false;
    set_team(plan, ptx_most(members, SHARING_THREADS), members, 1);
}

static uint64_t held_bytes(const ptx_scan_plan *plan)
{
    const ptx_scan_variant *v = plan->variant;

    return (uint64_t)plan->arguments->steps * v->threads * v->width * ptxrt_dtype_bytes(v->dtype);
}

/* With the bins, the exchange's boxes and mbarriers, and `spare` bytes more. */
static bool fits(const ptx_scan_plan *plan, uint64_t room, uint64_t spare)
{
    uint64_t bins = (uint64_t)bin_count(plan->variant) * SCAN_COPIES * 8;
    uint64_t boxes = (UINT64_C(1) + plan->variant->blocks) * 2 * SCAN_BOX_BYTES;

    return held_bytes(plan) + bins + boxes + PTX_ASYNC_TRANSFERS * 8 + spare <= room;
}

/* A row spreads until two blocks fit a multiprocessor, and further while some would be idle. */
static void follow_rule(ptx_scan_plan *plan, const ptxrt_limits *limits, uint32_t most_blocks)
{
    for (uint32_t blocks = 1; blocks <= most_blocks; blocks *= 2) {
        uint32_t wanted = 1u << ptx_log2_up(plan->vectors / blocks / THREAD_VECTORS);
        uint32_t threads = ptx_most(ptx_least(wanted, USUAL_THREADS), PTX_WARP);
        bool leaves_idle = plan->arguments->rows <= limits->multiprocessors / (2 * blocks);

        set_team(plan, threads, threads, blocks);
        if (fits(plan, limits->shared_bytes_per_multiprocessor / 2, 1024) &&
            !(leaves_idle && wanted > USUAL_THREADS))
            return;
    }
    /* Only more threads hide the latency of a row that stays in global memory. */
    if (!fits(plan, limits->shared_bytes_per_block, 0))
        set_team(plan, 1024, 1024, plan->variant->blocks);
}

static uint32_t scaled(uint32_t value, int power, uint32_t least, uint32_t most)
{
    return ptx_most(ptx_least(power < 0 ? value >> -power : value << power, most), least);
}

void ptx_scan_tile(ptx_scan_plan *plan)
{
    const ptxrt_limits *limits = plan->limits;
    ptx_scan_variant *v = plan->variant;
    uint32_t choice =
        ptxrt_host_candidate(plan->host, sizeof candidates / sizeof candidates[0] - 1);
    uint32_t length = plan->arguments->length, most_blocks = 1;
    /* With few rows, a warp for each finishes sooner. */
    bool is_lone = length <= LONE_COLUMNS && plan->arguments->rows >= (uint64_t)length * length;

    if (is_lone && !choice) {
        v->width = 1;
        plan->vectors = length;
        ptx_scan_share_block(plan, 1);
        v->is_held = true;
        return;
    }
    while (plan->target->driver_ptx_version >= 81 &&
           2 * most_blocks <= ptx_least(limits->blocks_per_cluster, SCAN_MOST_BLOCKS))
        most_blocks *= 2;
    follow_rule(plan, limits, most_blocks);
    uint32_t threads = scaled(v->threads, candidates[choice].threads, PTX_WARP, 1024);

    set_team(plan, threads, threads, scaled(v->blocks, candidates[choice].blocks, 1, most_blocks));
    v->is_held = fits(plan, limits->shared_bytes_per_block, 0);
}

ptxrt_status ptx_scan_launch(const ptx_scan_plan *plan, const char *entry, uint32_t key_bytes,
                             uint32_t argument_bytes)
{
    const ptx_scan_variant *v = plan->variant;
    char label[PTXRT_MAX_LABEL_BYTES] = "";
    ptxrt_launch launch = {.key = v,
                           .label = label,
                           .entry = entry,
                           .arguments = plan->arguments,
                           .key_bytes = key_bytes,
                           .argument_bytes = argument_bytes,
                           .block = {v->threads},
                           .cluster = {v->blocks > 1 ? v->blocks : 0},
                           .shared_bytes = v->is_held ? (uint32_t)held_bytes(plan) : 0};
    uint64_t teams = ptx_shift_up(plan->arguments->rows, v->threads / v->members);

    if (plan->host->wants_details)
        snprintf(label, sizeof label, "%s %s width=%u threads=%u members=%u blocks=%u%s",
                 ptxrt_dtype_name(v->dtype), entry, v->width, v->threads, v->members, v->blocks,
                 v->is_held ? " held" : "");
    return ptx_add_launch(plan->host, plan->target, &launch,
                          teams > INT32_MAX ? teams : teams * v->blocks);
}
