/* From a call to its launch: flat vectors where the tensors are dense, else rows. */
#include "schema.h"
#include "tuning.h"

#include <string.h>

typedef struct plan {
    const ptxrt_attribute *tiling;
    const ptxrt_limits *limits;
    uint64_t count; /* of elements */
    variant variant;
    arguments arguments;
} plan;

static uint64_t element_bytes(const plan *p, int stream)
{
    return ptxrt_dtype_bytes(dtype_of(&p->variant, stream));
}

static void find_dimensions(const ptxrt_call *call, plan *p)
{
    static const int operand_of[STREAMS] = {OPERAND_Y, OPERAND_X, OPERAND_BIAS, OPERAND_RESIDUAL};
    const ptxrt_operand *x = ptxrt_call_operand(call, OPERAND_X);
    int64_t axis = ptxrt_call_attribute(call, AXIS)->integer;
    arguments *a = &p->arguments;
    int count = 0;

    for (int i = (int)x->rank - 1; i >= 0; i--)
        if (x->shape[i] != 1)
            a->dimensions[count++].size.value = (uint64_t)x->shape[i];
    for (int s = 0; s < STREAMS; s++) {
        const ptxrt_operand *operand = ptxrt_call_operand(call, operand_of[s]);
        if (operand->state != PTXRT_GIVEN)
            continue;
        /* The bias broadcasts to the axes up to its own. */
        uint32_t rank = s == BIAS ? (uint32_t)(axis < 0 ? axis + x->rank : axis) + 1 : x->rank;
        p->variant.access[s] = ACCESS_VECTOR;
        a->addresses[s] = operand->address;
        for (int i = (int)x->rank - 1, d = 0; i >= 0; i--)
            if (x->shape[i] != 1)
                a->dimensions[d++].strides[s] =
                    ptx_broadcast_stride(operand, rank, i) * (int64_t)element_bytes(p, s);
    }
    ptx_dimensions_sort(a->dimensions, count, a->addresses, STREAMS);
    p->variant.rank = (uint8_t)ptx_dimensions_simplify(a->dimensions, count);
}

/* Where the stream's rows start within a vector, as bits that are all 0 only if every row starts on
 * the grid; or, given y's own place, where y's rows do. `rank` is 1 in the flat layout. */
static uint64_t skew_bits(const plan *p, int stream, bool against_y, int rank)
{
    const arguments *a = &p->arguments;
    int shift = ptx_log2_up(element_bytes(p, stream)), y_shift = ptx_log2_up(element_bytes(p, Y));
    uint64_t bits = (a->addresses[stream] >> shift) - (against_y ? a->addresses[Y] >> y_shift : 0);

    for (int d = 1; d < rank; d++)
        bits |= ((uint64_t)a->dimensions[d].strides[stream] >> shift) -
                (against_y ? (uint64_t)a->dimensions[d].strides[Y] >> y_shift : 0);
    return bits & (p->variant.width - 1);
}

static void choose_access(plan *p, int stream, int rank)
{
    uint8_t *access = &p->variant.access[stream];
    int64_t stride = p->arguments.dimensions[0].strides[stream];

    if (*access == ACCESS_ABSENT)
        return;
    if (stride != (int64_t)element_bytes(p, stream))
        *access = stride ? ACCESS_STRIDED : ACCESS_REPEATED;
    else
        *access = skew_bits(p, stream, true, rank) ? ACCESS_SKEWED : ACCESS_VECTOR;
}

static void choose_edges(plan *p, int rank)
{
    variant *v = &p->variant;

    v->has_edges =
        margin_of(v) || skew_bits(p, Y, false, rank) || p->arguments.length & (v->width - 1);
}

static void choose_tiling(plan *p)
{
    variant *v = &p->variant;
    uint64_t filling = (uint64_t)p->limits->multiprocessors * p->limits->threads_per_multiprocessor;
    bool is_small = p->count <= filling * v->width;
    uint32_t loads = margin_of(v) ? LOADS / 2 : LOADS; /* skewed loads come in pairs */

    v->threads = ptx_tiling_or(p->tiling, TILING_THREADS, is_small ? SMALL_CALL_THREADS : THREADS);
    v->loads = ptx_tiling_or(p->tiling, TILING_LOADS, is_small ? 1 : loads);
}

static void plan_rows(plan *p)
{
    variant *v = &p->variant;
    arguments *a = &p->arguments;

    a->length = a->dimensions[0].size.value;
    a->rows = 1;
    for (int d = 1; d < v->rank; d++)
        a->rows *= a->dimensions[d].size.value;
    for (int s = 0; s < STREAMS; s++)
        choose_access(p, s, v->rank);
    choose_edges(p, v->rank);
    if (v->access[Y] != ACCESS_VECTOR ||
        (v->has_edges && a->length < (uint64_t)RAGGED_ROW_VECTORS * v->width)) {
        v->width = 1;
        v->has_edges = false;
        for (int s = 0; s < STREAMS; s++)
            v->access[s] = v->access[s] == ACCESS_ABSENT ? ACCESS_ABSENT : ACCESS_STRIDED;
    }
    choose_tiling(p);

    uint64_t vectors = (a->length - UINT64_C(2) * margin_of(v)) >> ptx_log2_up(v->width);
    if (v->rank > 1)
        a->spacing = ptx_divisor_of(vectors);
    a->body_blocks = ptx_shift_up(a->rows * vectors, (uint64_t)v->threads * v->loads);
}

/* Whether only the bias keeps the dimensions from being one, and it is contiguous. */
static bool is_dense(const plan *p, int bias_dimension)
{
    const ptx_dimension *dimensions = p->arguments.dimensions;
    uint64_t elements = 1;

    for (int d = 0; d < p->variant.rank; d++) {
        for (int s = 0; s < STREAMS; s++) {
            uint64_t wanted = s == BIAS ? d == bias_dimension : elements;
            if (p->variant.access[s] != ACCESS_ABSENT &&
                (uint64_t)dimensions[d].strides[s] != wanted * element_bytes(p, s))
                return false;
        }
        elements *= dimensions[d].size.value;
    }
    return true;
}

/* Gives the threads that the body needs. */
static uint64_t space_vectors(plan *p, uint64_t cycle)
{
    const variant *v = &p->variant;
    int width_bits = ptx_log2_up(v->width);
    uint64_t vectors = (p->count - UINT64_C(2) * margin_of(v)) >> width_bits;

    if (v->loads == 1)
        return vectors;
    uint64_t cycles = ptx_period(cycle * element_bytes(p, Y), LINE_BYTES);
    while (cycles > ptx_period(cycle, v->width) &&
           cycles * cycle * v->loads * LEAST_ROUNDS > p->count)
        cycles /= 2;
    uint64_t spacing = cycles * cycle >> width_bits;
    uint64_t rounds = vectors / (spacing * v->loads);
    p->arguments.spacing = ptx_divisor_of(spacing);
    return rounds * spacing + ptx_least(spacing, vectors - rounds * spacing * v->loads);
}

/* False where rows serve better. */
static bool plan_flat(plan *p)
{
    variant *v = &p->variant;
    arguments *a = &p->arguments;
    int has_planes = a->dimensions[0].strides[BIAS] == 0;

    if (v->rank == 1 || p->count < (uint64_t)RAGGED_ROW_VECTORS * v->width ||
        !is_dense(p, has_planes))
        return false;
    uint64_t row = a->dimensions[0].size.value;
    uint64_t cycle = has_planes ? row * a->dimensions[1].size.value : row;
    bool is_long = row >= (uint64_t)LONG_ROW_VECTORS * v->width;
    bool is_whole = !skew_bits(p, Y, false, v->rank);
    bool has_few_cycles = ptx_period(cycle, v->width) * cycle > p->count / LOADS;
    if (cycle > INT32_MAX || (has_planes ? is_long || is_whole : is_long && has_few_cycles))
        return false;

    v->is_flat = true;
    v->has_planes = has_planes;
    a->length = p->count;
    a->rows = 1;
    choose_access(p, X, 1);
    choose_access(p, RESIDUAL, 1);
    if (!is_whole || skew_bits(p, BIAS, false, 1))
        v->access[BIAS] = ACCESS_CYCLIC;
    choose_edges(p, 1);
    choose_tiling(p);
    a->plane = a->dimensions[0].size;
    a->biases = has_planes ? ptx_divisor_of(a->dimensions[1].size.value) : a->plane;
    a->body_blocks = ptx_shift_up(space_vectors(p, cycle), v->threads);
    return true;
}

static void write_label(const variant *v, char label[PTXRT_MAX_LABEL_BYTES])
{
    static const char *const accesses[ACCESS_COUNT] = {"none",     "vector",  "skewed",
                                                       "repeated", "strided", "cyclic"};

    snprintf(label, PTXRT_MAX_LABEL_BYTES,
             "%.4s>%.4s %.9s %s rank=%u width=%u loads=%u threads=%u x=%.8s bias=%.8s "
             "residual=%.8s%s",
             ptxrt_dtype_name(v->x_dtype), ptxrt_dtype_name(v->y_dtype),
             activation_names[v->activation],
             v->is_flat ? (v->has_planes ? "planes" : "flat") : "rows", v->rank, v->width, v->loads,
             v->threads, accesses[v->access[X]], accesses[v->access[BIAS]],
             accesses[v->access[RESIDUAL]], v->has_edges ? " edges" : "");
}

ptxrt_status bias_add_launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                    const ptxrt_limits *limits, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, OPERAND_X);
    const ptxrt_operand *y = ptxrt_call_operand(call, OPERAND_Y);
    char label[PTXRT_MAX_LABEL_BYTES];
    plan p;

    if (x->count == 0)
        return PTXRT_OK;
    p.tiling = ptxrt_call_attribute(call, TILING);
    p.limits = limits;
    p.count = (uint64_t)x->count;
    /* The wider dtype fills a vector, so that every access of a warp is contiguous. */
    p.variant =
        (variant){.x_dtype = x->dtype,
                  .y_dtype = y->dtype,
                  .activation = ptxrt_call_attribute(call, ACTIVATION)->integer,
                  .width = ptx_least(ptx_vector_elements(x->dtype), ptx_vector_elements(y->dtype))};
    memset(&p.arguments, 0, offsetof(arguments, dimensions) + x->rank * sizeof(ptx_dimension));
    find_dimensions(call, &p);
    if (!plan_flat(&p))
        plan_rows(&p);

    if (host->wants_details)
        write_label(&p.variant, label);
    ptxrt_launch launch = {.key = &p.variant,
                           .key_bytes = sizeof p.variant,
                           .label = host->wants_details ? label : NULL,
                           .entry = "bias_add",
                           .arguments = &p.arguments,
                           .argument_bytes = argument_bytes(&p.variant),
                           .block = {p.variant.threads}};
    uint64_t edge_blocks =
        ptx_shift_up(p.arguments.rows * edge_slots(&p.variant), p.variant.threads);
    return ptx_add_launch(host, target, &launch, p.arguments.body_blocks + edge_blocks);
}
