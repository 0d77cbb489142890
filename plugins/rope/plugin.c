/* Rotary position embeddings. The job's columns are the pairs: its operands are views of the first
 * and second member of each, and of the columns that are only copied. */
#include <inttypes.h>
#include <ptxrt/sdk.h>

enum { X, COS, SIN, POSITIONS, Y };
enum { INTERLEAVED, INVERSE };
/* The job's operands. Neighbours that fill a word travel as one, in FIRST and its output. */
enum { FIRST = X, FIRST_OUT = Y, SECOND, SECOND_OUT, REST, REST_OUT, VIEWS };
enum { OPTION_INVERSE = 1, OPTION_DTYPE };

typedef struct rope_arguments {
    uint64_t table_rows, cos_stride, sin_stride; /* the strides in bytes */
} rope_arguments;

static const ptxrt_operand_spec operands[] = {
    {"x", "Queries or keys; each row is one head", PTXRT_FLOAT_DTYPES, PTX_TIED_IN, 0},
    {"cos", "One for each pair, in the last dimension; x's dtype or f32", PTXRT_FLOAT_DTYPES,
     PTXRT_OPERAND_IN, 0},
    {"sin", "Shaped as cos", PTXRT_FLOAT_DTYPES, PTXRT_OPERAND_IN, 0},
    {"positions", "For each row of x, a row of cos and sin, which are then tables",
     PTX_INDEX_DTYPES, PTX_OPTIONAL_IN, 0},
    {"y", "The result; it may be x", PTXRT_FLOAT_DTYPES,
     PTXRT_OPERAND_OUT | PTXRT_OPERAND_KERNEL_DTYPE, 1U << X},
};

static const ptxrt_attribute_spec attributes[] = {
    {"interleaved", "Pair i is columns 2i and 2i + 1, not i and i + h",
     .type = PTXRT_ATTRIBUTE_BOOL},
    {"inverse", "Turns the other way, which gives the gradient", .type = PTXRT_ATTRIBUTE_BOOL},
};

static const char *const examples[] = {
    "x=f32:5x3x64 cos=f32:5x1x32 sin=f32:5x1x32",
    "x=bf16:4x2x80 cos=f32:9x16 sin=f32:9x16 positions=i64:4x1=3 interleaved=true",
    "x=f16:7x33 cos=f32:5 sin=f32:5 inverse=true", NULL};

static const ptxrt_kernel_spec kernels[] = {
    {"rope", "Turns each pair of columns by its position's angle", PTXRT_ARRAY(operands),
     PTXRT_ARRAY(attributes), .examples = examples},
};

static ptxrt_status validate(const ptxrt_call *call, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, X), *cos = ptxrt_call_operand(call, COS);
    const ptxrt_operand *sin = ptxrt_call_operand(call, SIN),
                        *positions = ptxrt_call_operand(call, POSITIONS);
    ptxrt_operand pairs = *x;

    if (!x->rank || !cos->rank || cos->shape[cos->rank - 1] > x->shape[x->rank - 1] / 2)
        return ptx_refuse(
            host, PTXRT_INVALID,
            "cos has shape %s, but needs a last dimension of at most half that of x, %s",
            ptx_show_shape(cos->rank, cos->shape).text, ptx_show_shape(x->rank, x->shape).text);
    if (positions->state && cos->rank != 2)
        return ptx_refuse(host, PTXRT_INVALID,
                          "cos has shape %s, but with positions must be a table of rank 2",
                          ptx_show_shape(cos->rank, cos->shape).text);
    pairs.shape[x->rank - 1] = cos->shape[cos->rank - 1];
    PTX_TRY(positions->state
                ? ptx_check_broadcast(host, "positions", positions, x->rank - 1, x->shape)
                : ptx_check_broadcast(host, "cos", cos, x->rank, pairs.shape));
    PTX_TRY(ptx_check_same_shape(host, "sin", sin, "cos", cos));
    PTX_TRY(ptx_check_parameter_dtype(host, "cos", cos, x));
    PTX_TRY(ptx_check_parameter_dtype(host, "sin", sin, x));
    return host->set_output(host, Y, x->dtype, x->rank, x->shape);
}

static bool has_pairs_in_words(const ptxrt_operand *x)
{
    uint64_t bytes = ptxrt_dtype_bytes(x->dtype),
             odd = (x->address & bytes ? 1 : 0) | x->shape[x->rank - 1];

    for (uint32_t d = 0; d + 1 < x->rank; d++)
        odd |= x->shape[d] > 1 ? x->strides[d] : 0;
    return !(odd & 1) && x->strides[x->rank - 1] == 1 && bytes <= 4;
}

static ptxrt_operand as_words(ptxrt_operand x)
{
    x.dtype = x.dtype == PTXRT_F32 ? PTXRT_U64 : PTXRT_U32;
    x.shape[x.rank - 1] /= 2;
    for (uint32_t d = 0; d + 1 < x.rank; d++)
        x.strides[d] /= 2;
    return x;
}

static ptxrt_operand columns_from(ptxrt_operand x, int64_t first, int64_t step, int64_t count)
{
    x.address += (uint64_t)first * x.strides[x.rank - 1] * ptxrt_dtype_bytes(x.dtype);
    x.strides[x.rank - 1] = (int64_t)((uint64_t)x.strides[x.rank - 1] * step);
    x.shape[x.rank - 1] = count;
    x.contiguous = false;
    return x;
}

static void view_pairs(ptx_job *job, bool is_interleaved, int64_t pairs, ptxrt_operand *views)
{
    static const int roles[2][3] = {{FIRST, SECOND, REST}, {FIRST_OUT, SECOND_OUT, REST_OUT}};
    bool in_words = is_interleaved && has_pairs_in_words(job->operands[X]) &&
                    has_pairs_in_words(job->operands[Y]);
    int64_t turned = in_words ? pairs : 2 * pairs, step = is_interleaved && !in_words ? 2 : 1,
            rest = 0;

    for (int side = 0; side < 2; side++) {
        const int *role = roles[side];
        ptxrt_operand whole =
            in_words ? as_words(*job->operands[role[0]]) : *job->operands[role[0]];
        rest = whole.shape[whole.rank - 1] - turned;
        int64_t columns = pairs > rest ? pairs : rest;
        views[role[0]] = columns_from(whole, 0, step, columns);
        views[role[1]] = columns_from(whole, is_interleaved ? 1 : pairs, step, columns);
        views[role[2]] = columns_from(whole, turned, 1, columns);
        for (int i = 0; i < 3; i++)
            job->operands[role[i]] =
                (i == 1 && in_words) || (i == 2 && !rest) ? NULL : &views[role[i]];
    }
    uint32_t copied = 1U << REST | 1U << REST_OUT;
    job->shorter = pairs < rest ? ~copied : copied;
    job->short_columns = pairs < rest ? pairs : rest;
}

static ptxrt_status launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                  const ptxrt_limits *limits, ptxrt_host *host)
{
    ptx_job job = ptx_job_of(call, kernels);
    const ptxrt_operand *x = job.operands[X], *cos = job.operands[COS];
    rope_arguments arguments = {.table_rows = cos->shape[0]};
    ptxrt_operand views[VIEWS];

    view_pairs(&job, ptxrt_call_attribute(call, INTERLEAVED)->integer, cos->shape[cos->rank - 1],
               views);
    if (job.operands[POSITIONS]->state) {
        views[POSITIONS] =
            ptx_unsqueeze(job.operands[POSITIONS], 1U << job.operands[POSITIONS]->rank);
        job.operands[POSITIONS] = &views[POSITIONS];
        job.tables = 1U << COS | 1U << SIN;
        for (int i = COS; i <= SIN; i++) {
            views[i] = *job.operands[i];
            uint64_t stride =
                ptx_broadcast_stride(&views[i], 2, 0) * ptxrt_dtype_bytes(views[i].dtype);
            *(i == COS ? &arguments.cos_stride : &arguments.sin_stride) = stride;
            job.table_strides |= stride;
            views[i] = (ptxrt_operand){
                PTXRT_GIVEN,         views[i].dtype,       1, 0, views[i].address, 0,
                {views[i].shape[1]}, {views[i].strides[1]}};
            job.operands[i] = arguments.table_rows ? &views[i] : NULL;
        }
        if (host->wants_details)
            host->set_least_bytes(
                host,
                2 * x->count * ptxrt_dtype_bytes(x->dtype) +
                    (ptx_least(arguments.table_rows, views[POSITIONS].count) * cos->shape[1]) *
                        (ptxrt_dtype_bytes(views[COS].dtype) +
                         ptxrt_dtype_bytes(views[SIN].dtype)) +
                    views[POSITIONS].count * ptxrt_dtype_bytes(views[POSITIONS].dtype));
    }
    job.outputs = 1U << FIRST_OUT | 1U << SECOND_OUT | 1U << REST_OUT;
    job.per_row = 1U << POSITIONS;
    job.axes = 1U << (x->rank - 1);
    job.specs = NULL;
    job.options[OPTION_INVERSE] = (uint8_t)ptxrt_call_attribute(call, INVERSE)->integer;
    job.options[OPTION_DTYPE] = (uint8_t)x->dtype;
    job.options_label = job.tables ? " positions" : "";
    job.arguments = &arguments;
    job.argument_bytes = sizeof arguments;
    return ptx_job_launch(&job, target, limits, host);
}

/* A position outside the table reads its first row, and gives NaN. */
static ptx_value read_angle(ptx_writer *w, ptx_element *e, int table)
{
    if (!ptx_is_given(e, POSITIONS))
        return ptx_read(e, table);
    if (!ptx_is_given(e, table))
        return ptx_constant(w, ptx_float_type(e), NAN);
    ptx_value position = ptx_convert(ptx_convert(ptx_read(e, POSITIONS), PTX_S64), PTX_U64);
    ptx_value is_inside = ptx_lt(position, ptx_arg(w, rope_arguments, table_rows));
    ptx_value stride = table == COS ? ptx_arg(w, rope_arguments, cos_stride)
                                    : ptx_arg(w, rope_arguments, sin_stride);
    ptx_value value = ptx_look_up(e, table, ptx_mul(ptx_select(is_inside, position, 0), stride));

    return table == COS ? ptx_select(is_inside, value, NAN) : value;
}

static void rope(ptx_writer *w, ptx_element *e, const uint8_t *options)
{
    bool in_words = !ptx_is_given(e, SECOND);
    ptx_value pair[2] = {ptx_read(e, FIRST)}, turned[2];

    if (in_words)
        ptx_unpack_word(pair[0], options[OPTION_DTYPE], pair);
    else
        pair[1] = ptx_read(e, SECOND);
    ptx_value cos = read_angle(w, e, COS), sin = read_angle(w, e, SIN), minus = ptx_neg(sin);
    turned[0] = ptx_fma(pair[0], cos, ptx_mul(pair[1], options[OPTION_INVERSE] ? sin : minus));
    turned[1] = ptx_fma(pair[1], cos, ptx_mul(pair[0], options[OPTION_INVERSE] ? minus : sin));
    ptx_write(e, FIRST_OUT, in_words ? ptx_pack_word(options[OPTION_DTYPE], turned) : turned[0]);
    ptx_write(e, SECOND_OUT, turned[1]);
    if (ptx_is_given(e, REST))
        ptx_write(e, REST_OUT, ptx_read(e, REST));
}

PTX_JOB_PLUGIN("rope", PACKAGE_VERSION, kernels, rope);
