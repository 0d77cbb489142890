/* From a call to its launches: simplify the dimensions, read x, then merge parts until one is left.
 */
#include "plan.h"

#include <string.h>

/* Gathers the axes whose bit is set, innermost first. */
static int gather(const ptxrt_operand *x, uint32_t axes, const int64_t *y_strides,
                  ptx_dimension *dimensions)
{
    int64_t bytes = ptxrt_dtype_bytes(x->dtype);
    int count = 0;

    for (int i = (int)x->rank - 1; i >= 0; i--) {
        if (!(axes >> i & 1) || x->shape[i] == 1)
            continue;
        dimensions[count].size.value = (uint64_t)x->shape[i];
        dimensions[count].strides[X] = x->count ? x->strides[i] * bytes : 0;
        dimensions[count++].strides[Y] = y_strides[i];
    }
    return count;
}

static uint64_t size_of(const ptx_dimension *dimensions, int count)
{
    uint64_t size = 1;

    for (int i = 0; i < count; i++)
        size *= dimensions[i].size.value;
    return size;
}

static void find_dimensions(const ptxrt_call *call, plan *p)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, X), *y = ptxrt_call_operand(call, Y);
    arguments *a = &p->arguments;
    uint32_t axes = reduced_axes(call);
    int64_t y_strides[PTXRT_MAX_RANK];

    for (uint32_t i = 0, at = 0; i < x->rank; i++) {
        bool goes = axes >> i & 1;
        y_strides[i] = goes || x->shape[i] == 1 ? 0 : y->strides[at] * ptxrt_dtype_bytes(y->dtype);
        at += !goes || y->rank == x->rank;
    }
    int count = gather(x, ~axes, y_strides, a->dimensions);
    ptx_dimensions_sort(a->dimensions, count, a->addresses, OPERANDS);
    p->variant.kept_rank = (uint8_t)ptx_dimensions_simplify(a->dimensions, count);

    ptx_dimension *reduced = &a->dimensions[p->variant.kept_rank];
    count = gather(x, x->count ? axes : 0, y_strides, reduced);
    if (!reduction_ops[call->kernel].gives_index)
        ptx_dimensions_sort(reduced, count, a->addresses, OPERANDS);
    p->variant.segment_rank = (uint8_t)(ptx_dimensions_simplify(reduced, count) - 1);
    a->length = x->count ? reduced->size.value : 0;
    a->segments = size_of(reduced + 1, p->variant.segment_rank);
}

/* What a mean divides its sum by, and a variance its mean squared deviation. */
static double divisor_of(const ptxrt_call *call, double count)
{
    if (call->kernel != OP_VAR || count == 0)
        return count;
    double freedom = count - ptxrt_call_attribute(call, CORRECTION)->real;
    return freedom > 0 ? freedom / count : 0;
}

static void start_plan(const ptxrt_call *call, const ptxrt_limits *limits, plan *p)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, X), *y = ptxrt_call_operand(call, Y);
    const ptxrt_attribute *tiling = ptxrt_call_attribute(call, TILING);
    arguments *a = &p->arguments;

    p->limits = limits;
    p->element_bytes = ptxrt_dtype_bytes(x->dtype);
    p->block_size = (uint32_t)ptxrt_call_attribute(call, BLOCK_SIZE)->integer;
    for (uint32_t i = 0; i < TILING_ITEMS; i++)
        p->tiling[i] = ptx_tiling_or(tiling, i, 0);
    p->variant = (variant){
        .op = (uint8_t)call->kernel, .x_dtype = (uint8_t)x->dtype, .y_dtype = (uint8_t)y->dtype};
    memset(a, 0, dimension_offset((int)ptx_most(x->rank, 1) + 1));
    a->addresses[X] = x->address;
    a->addresses[Y] = y->address;
    a->outputs = (uint64_t)y->count;
    find_dimensions(call, p);
    a->divisor = ptx_real_of(divisor_of(call, (double)(a->length * a->segments)));
}

static void write_label(const variant *v, char label[PTXRT_MAX_LABEL_BYTES])
{
    static const char *const layouts[LAYOUT_COUNT] = {"rows",  "columns", "column tiles",
                                                      "slabs", "parts",   "nothing"};

    snprintf(label, PTXRT_MAX_LABEL_BYTES,
             "%.16s %.4s>%.4s %.12s width=%u loads=%u rows=%u team=%ux%u/%u ranks=%u+%u%s%s%s%s",
             reduction_ops[v->op].name + strlen("reduce_"), ptxrt_dtype_name(v->x_dtype),
             ptxrt_dtype_name(v->y_dtype), layouts[v->layout], v->width % 16, v->loads % 16,
             v->rows * v->runs % 16, v->blocks % 32, v->members, v->threads, v->kept_rank % 10,
             (v->segment_rank + 1) % 10, v->loops ? " loop" : "", v->is_ragged ? " ragged" : "",
             v->is_split ? " split" : "",
             v->stores_vectors ? " wide" : (v->has_inner ? " inner" : ""));
}

static ptxrt_status add_launch(const plan *p, const ptxrt_target *target, ptxrt_host *host)
{
    const variant *v = &p->variant;
    char label[PTXRT_MAX_LABEL_BYTES];
    ptxrt_launch launch = {.key = v,
                           .key_bytes = sizeof *v,
                           .entry = reduction_ops[v->op].name,
                           .arguments = &p->arguments,
                           .argument_bytes = argument_bytes(v),
                           .block = {v->threads},
                           .cluster = {v->blocks > 1 ? v->blocks : 0}};

    if (v->layout == LAYOUT_PARTS)
        launch.scratch_slots[launch.scratch_slot_count++] = offsetof(arguments, parts_in);
    if (v->is_split)
        launch.scratch_slots[launch.scratch_slot_count++] = offsetof(arguments, parts_out);
    if (host->wants_details) {
        write_label(v, label);
        launch.label = label;
    }
    uint64_t blocks = ptx_shift_up(p->arguments.tasks.value * parts_of(p), p->tasks_per_block);
    return ptx_add_launch(host, target, &launch, blocks > INT32_MAX ? blocks : blocks * v->blocks);
}

ptxrt_status reduction_launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                     const ptxrt_limits *limits, ptxrt_host *host)
{
    plan p;
    arguments *a = &p.arguments;

    if (ptxrt_call_operand(call, Y)->count == 0)
        return PTXRT_OK;
    start_plan(call, limits, &p);
    ptxrt_status status = choose_layout(&p, host);
    if (status == PTXRT_OK)
        status = add_launch(&p, target, host);

    while (status == PTXRT_OK && p.variant.is_split) {
        a->parts_in = a->parts_out;
        a->parts_out += parts_of(&p) * a->outputs * state_bytes(&p.variant);
        host->set_scratch_bytes(host, a->parts_out);
        choose_merge(&p);
        status = add_launch(&p, target, host);
    }
    return status;
}
