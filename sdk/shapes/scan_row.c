/* A row is cut into vectors on the 16-byte grid. Each warp owns a run of them, and its lanes take
 * one each in every step. A thread holds the vectors that it loads, so no barrier guards them. */
#include "scan_parts.h"

#define argument(scan, field) ptx_arg((scan)->w, ptx_scan_arguments, field)

static int32_t element_bytes(const ptx_scan *scan)
{
    return (int32_t)ptxrt_dtype_bytes(scan->variant.dtype);
}

static void find_row(ptx_scan *scan)
{
    const ptx_scan_variant *v = &scan->variant;
    ptx_value block = ptx_special(scan->w, "ctaid.x");
    ptx_value group = ptx_convert(ptx_shr(block, ptx_log2_up(v->blocks)), PTX_U64);
    ptx_value row = ptx_fma(group, v->threads / v->members, ptx_convert(scan->team.index, PTX_U64));

    scan->block = ptx_and(block, v->blocks - 1);
    scan->exists = v->members < v->threads ? ptx_lt(row, argument(scan, rows)) : PTX_ALWAYS;
    scan->length = ptx_select(scan->exists, argument(scan, length), 0);
    row = ptx_select(scan->exists, row, ptx_sub(argument(scan, rows), 1));
    for (int i = 0; i < PTX_INDEX_OPERANDS; i++)
        scan->addresses[i] = argument(scan, addresses[i]);
    ptx_locate(row, offsetof(ptx_scan_arguments, dimensions), v->dimensions, scan->addresses,
               PTX_INDEX_OPERANDS);
}

void ptx_scan_begin(ptx_scan *scan, ptx_writer *w, const ptxrt_target *target, const char *entry,
                    const ptx_scan_variant *v, uint32_t argument_bytes)
{
    int lanes = (int)ptx_least(v->members, PTX_WARP);

    *scan = (ptx_scan){.w = w, .variant = *v};
    ptx_begin(w, target,
              (ptx_kernel){entry, argument_bytes, v->threads, 1024 / ptx_most(v->threads, 128)});
    if (v->blocks > 1)
        ptx_cluster_start(w);
    ptx_comment(w, "Find the row");
    scan->team = ptx_team_of(w, (ptx_team_shape){v->threads, v->members, 1, 1});
    scan->warp = ptx_team_of(w, (ptx_team_shape){v->threads, lanes, 1, 1});
    find_row(scan);

    ptx_value earlier = ptx_fma(scan->block, v->members, ptx_and(scan->team.rank, -lanes));
    ptx_value grid =
        ptx_shr(ptx_convert(scan->addresses[0], PTX_U32), ptx_log2_up(element_bytes(scan)));
    ptx_value skew = ptx_and(grid, v->width - 1);

    scan->steps = argument(scan, steps);
    scan->first_column =
        ptx_sub(ptx_mul(ptx_fma(earlier, scan->steps, scan->warp.rank), v->width), skew);
}

ptx_place ptx_scan_place(const ptx_scan *scan, int operand, ptx_value column)
{
    ptx_value stride = ptx_convert(argument(scan, column_strides[operand]), PTX_U64);

    return ptx_global(ptx_fma(ptx_convert(column, PTX_U64), stride, scan->addresses[operand]));
}

ptx_value ptx_scan_no_key(const ptx_scan *scan)
{
    return scan->variant.dtype == PTXRT_F64 ? ptx_constant(scan->w, PTX_S64, INT64_MIN)
                                            : ptx_constant(scan->w, PTX_S32, INT32_MIN);
}

/* Between sign and size, and two's complement, in either direction. */
static ptx_value recode(const ptx_scan *scan, ptx_value bits)
{
    ptx_value negated = ptx_sub(ptx_scan_no_key(scan), bits);

    return ptx_select(ptx_lt(bits, 0), negated, bits);
}

ptx_value ptx_scan_key(const ptx_scan *scan, ptx_value x)
{
    ptx_type type = ptx_scan_no_key(scan).type;
    ptx_value key = recode(scan, ptx_reinterpret(x, type));
    ptx_value nan = ptx_reinterpret(ptx_constant(scan->w, x.type, NAN), type);

    return scan->variant.nan_is_largest ? ptx_select(ptx_is_nan(x), nan, key) : key;
}

ptx_value ptx_scan_value(const ptx_scan *scan, ptx_value key)
{
    return ptx_reinterpret(recode(scan, key), ptx_compute_type(scan->variant.dtype));
}

static ptx_value column_at(const ptx_scan *scan, ptx_value step)
{
    return ptx_fma(step, scan->warp.shape.members * scan->variant.width, scan->first_column);
}

static ptx_value is_whole(const ptx_scan *scan, ptx_value column)
{
    int last = scan->variant.width - 1;

    return ptx_lt(column, ptx_sub(ptx_max(scan->length, last), last));
}

static ptx_place vector_place(const ptx_scan *scan, ptx_value column)
{
    if (scan->variant.width == 1)
        return ptx_scan_place(scan, 0, column);
    return ptx_step(ptx_global(scan->addresses[0]), ptx_convert(column, PTX_S32),
                    element_bytes(scan));
}

/* For the ragged ends. Columns outside the row are -inf. */
static ptx_packed load_by_elements(const ptx_scan *scan, ptx_value column)
{
    ptx_place place = vector_place(scan, column);
    ptx_value values[PTX_PACKED_ELEMENTS];

    for (int i = 0; i < scan->variant.width; i++)
        values[i] = ptx_load_element(ptx_skip(place, i * element_bytes(scan)), scan->variant.dtype,
                                     ptx_lt(ptx_add(column, i), scan->length), -INFINITY);
    return ptx_pack(scan->variant.dtype, values, scan->variant.width);
}

static ptx_packed load_vector(const ptx_scan *scan, ptx_value column)
{
    const ptx_scan_variant *v = &scan->variant;
    ptx_value whole = is_whole(scan, column);
    ptx_packed packed =
        ptx_load_packed(vector_place(scan, column), v->dtype, v->width, whole, -INFINITY);

    PTX_UNLESS (v->width > 1 ? whole : PTX_ALWAYS) {
        ptx_packed ragged = load_by_elements(scan, column);
        for (int i = 0; i < packed.word_count; i++)
            ptx_set(packed.words[i], ptx_reinterpret(ragged.words[i], packed.words[i].type));
    }
    return packed;
}

static ptx_place held_place(const ptx_scan *scan, ptx_value step)
{
    return ptx_step(scan->held, step,
                    scan->variant.threads * scan->variant.width * element_bytes(scan));
}

scan_vector ptx_scan_fetch(const ptx_scan *scan, ptx_value step)
{
    const ptx_scan_variant *v = &scan->variant;
    ptx_value column = column_at(scan, step);

    if (!v->is_held)
        return (scan_vector){load_vector(scan, column), column};
    return (scan_vector){ptx_load_packed(held_place(scan, step), v->dtype, v->width, PTX_ALWAYS, 0),
                         column};
}

void ptx_scan_load_keys(const ptx_scan *scan, int steps, ptx_tile *keys, ptx_tile *columns)
{
    int width = scan->variant.width;

    keys->count = columns->count = steps * width;
    for (int step = 0; step < steps; step++) {
        scan_vector vector = ptx_scan_fetch(scan, ptx_constant(scan->w, PTX_U32, step));
        ptx_unpack(&vector.packed, &keys->at[step * width]);
        for (int i = 0; i < width; i++)
            columns->at[step * width + i] = ptx_add(vector.column, i);
    }
    for (int i = 0; i < keys->count; i++) {
        ptx_value key = ptx_scan_key(scan, keys->at[i]);
        keys->at[i] = ptx_select(ptx_lt(columns->at[i], scan->length), key, ptx_scan_no_key(scan));
    }
}

static ptx_fold_fn *larger_for(const ptx_scan *scan)
{
    return scan->variant.nan_is_largest ? ptx_larger_or_nan : ptx_larger;
}

static ptx_value largest_of(const ptx_scan *scan, ptx_packed packed)
{
    static const char *const pairwise[2][2] = {
        {"max.f16x2 $0, $1, $2", "max.NaN.f16x2 $0, $1, $2"},
        {"max.bf16x2 $0, $1, $2", "max.NaN.bf16x2 $0, $1, $2"}};
    ptx_tile values;

    if (packed.count == 8 && ptx_has(scan->w, PTXRT_FEATURE_NAN_MINMAX)) {
        const char *opcode = pairwise[packed.dtype == PTXRT_BF16][scan->variant.nan_is_largest];
        for (int i = 1; i < packed.word_count; i++)
            packed.words[0] = ptx_asm(PTX_U32, opcode, packed.words[0], packed.words[i]);
        packed.count = 2;
    }
    values.count = packed.count;
    ptx_unpack(&packed, values.at);
    return ptx_tile_fold(&values, larger_for(scan));
}

ptx_value ptx_scan_reaches(const ptx_scan *scan, const scan_vector *vector, ptx_value floor)
{
    return ptx_not(ptx_lt(largest_of(scan, vector->packed), floor));
}

ptx_value ptx_scan_steps(const ptx_scan *scan, ptx_value floor)
{
    return ptx_select(ptx_lt(scan->thread_largest, floor), 0, scan->steps);
}

static void stage(ptx_scan *scan)
{
    ptx_writer *w = scan->w;
    bool is_async = scan->variant.width > 1 && ptx_has(w, PTXRT_FEATURE_ASYNC_COPY);

    ptx_comment(w, "Copy the row to shared memory");
    scan->held = ptx_step(ptx_dynamic_shared(w), ptx_special(w, "tid.x"),
                          scan->variant.width * element_bytes(scan));
    PTX_FOR (step, ptx_constant(w, PTX_U32, 0), scan->steps, 1) {
        ptx_value column = column_at(scan, step), whole = is_whole(scan, column);
        ptx_place to = held_place(scan, step);

        if (is_async) {
            ptx_place from = vector_place(scan, column);
            ptx_asm_volatile(whole, PTX_NONE, "cp.async.cg.shared.global [$1], [$2], 16",
                             to.address, from.address);
            PTX_UNLESS (whole) {
                ptx_packed ragged = load_by_elements(scan, column);
                ptx_store_packed(to, &ragged, PTX_ALWAYS);
            }
        } else {
            ptx_packed packed = load_vector(scan, column);
            ptx_store_packed(to, &packed, PTX_ALWAYS);
        }
    }
    if (is_async)
        ptx_line(w, LINE_EFFECT, "cp.async.wait_all");
}

void ptx_scan_hold(ptx_scan *scan)
{
    ptx_writer *w = scan->w;
    ptx_value lowest = ptx_constant(w, ptx_compute_type(scan->variant.dtype), -INFINITY);
    ptx_tile received;

    if (scan->variant.is_held)
        stage(scan);
    ptx_comment(w, "Find the largest");
    scan->largest = scan->thread_largest = ptx_variable(lowest);
    PTX_FOR (step, ptx_constant(w, PTX_U32, 0), scan->steps, 1) {
        ptx_value largest = largest_of(scan, ptx_scan_fetch(scan, step).packed);
        ptx_set(scan->thread_largest, larger_for(scan)(scan->thread_largest, largest));
    }
    if (scan->variant.members == 1)
        return;
    ptx_scan_open_exchange(scan);
    ptx_scan_exchange_warps(
        scan, ptx_lanes_fold(&scan->warp, scan->thread_largest, larger_for(scan)), &received);
    ptx_value is_filled = ptx_lt(scan->warp.rank, scan->variant.threads / PTX_WARP);
    ptx_value largest = ptx_tile_fold(&received, larger_for(scan));
    scan->largest =
        ptx_lanes_fold(&scan->warp, ptx_select(is_filled, largest, lowest), larger_for(scan));
}
