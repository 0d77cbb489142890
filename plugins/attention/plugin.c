/* Attention for decoding: its schema, its checks, and its launches, which depend on no length. */
#include "attention.h"

#include <string.h>
#include <sys/param.h>

#define FLOATS (PTXRT_FLOAT_DTYPES & ~PTXRT_DTYPE_BIT(PTXRT_F64))

enum { MOST_COLUMNS = LANE_COLUMNS * PTX_WARP, MOST_QUERY_HEADS = 65535, MOST_CAPACITY = 1 << 30 };
enum { LEAST_LANES = 4, MOST_SPLITS = 65535, FEW_WAVES = 4, MOST_STATIC_BYTES = 4096 };
enum { LONGEST_SUM = 1024 }; /* terms that a thread adds in one chain, which bounds its error */

/* A refusal quotes the shape that ends an input's summary. */
static const ptxrt_operand_spec operands[OPERANDS] = {
    {"q", "Queries: [B, T, H, D]", FLOATS, PTX_TIED_IN, 0},
    {"k", "Keys: [B, S, G, D], or with pages [pool, page size, G, D], with G dividing H", FLOATS,
     PTXRT_OPERAND_IN | PTXRT_OPERAND_FOLLOWS_DTYPE, 0},
    {"v", "Values, shaped as k", FLOATS, PTXRT_OPERAND_IN | PTXRT_OPERAND_FOLLOWS_DTYPE, 0},
    {"lengths", "The keys of each sequence, with its T new ones: [B]", PTX_INDEX_DTYPES,
     PTX_OPTIONAL_IN, 0},
    {"pages", "Each sequence's pages of the pool, in order: [B, P]", PTX_INDEX_DTYPES,
     PTX_OPTIONAL_IN, 0},
    {"sink", "An extra logit for each head, which joins the denominator: [H]", FLOATS,
     PTX_OPTIONAL_IN, 0},
    {"y", "The result, shaped as q", FLOATS, PTXRT_OPERAND_OUT | PTXRT_OPERAND_KERNEL_DTYPE, 0},
    {"lse", "The log of each denominator: [B, T, H]", PTXRT_DTYPE_BIT(PTXRT_F32), PTX_OPTIONAL_OUT,
     0},
};

static const ptxrt_attribute_spec attributes[] = {
    {"scale", "Multiplies each score; 1 / sqrt(D) when omitted", PTXRT_ATTRIBUTE_DOUBLE,
     .presence = PTXRT_OMITTABLE},
    {"softcap", "Caps each logit to softcap * tanh(logit / softcap)", PTXRT_ATTRIBUTE_DOUBLE,
     .presence = PTXRT_OMITTABLE},
    {"window", "A query sees only this many keys, ending with its own", PTXRT_ATTRIBUTE_INT,
     .presence = PTXRT_OMITTABLE},
};

static const char *const examples[] = {
    "q=f32:1x1x4x64 k=f16:1x90x2x64 v=f16:1x90x2x64 lengths=i32:1=70",
    "q=bf16:2x2x2x32 k=bf16:3x8x1x32 v=bf16:3x8x1x32 lengths=i64:2=13 pages=i32:2x2=1 window=9",
    "q=f16:1x3x2x10 k=f32:1x7x2x10 v=f32:1x7x2x10 sink=f32:2 softcap=30 y=- lse=-", NULL};

static const ptxrt_description *describe(void)
{
    static const ptxrt_kernel_spec kernels[] = {
        {"attention", "Causal attention of a few new tokens over a cache of keys and values",
         PTXRT_ARRAY(operands), PTXRT_ARRAY(attributes), .examples = examples}};
    static const ptxrt_description description = {sizeof description, 0, "attention",
                                                  PACKAGE_VERSION, PTXRT_ARRAY(kernels)};

    return &description;
}

static ptxrt_status check_shapes(const ptxrt_call *call, ptxrt_host *host)
{
    const ptxrt_operand *q = ptxrt_call_operand(call, Q), *k = ptxrt_call_operand(call, K);
    const ptxrt_operand *lengths = ptxrt_call_operand(call, LENGTHS);
    const ptxrt_operand *pages = ptxrt_call_operand(call, PAGES);
    const ptxrt_operand *sink = ptxrt_call_operand(call, SINK);
    bool has_groups = k->rank == 4 && (k->shape[2] ? q->shape[2] % k->shape[2] : q->shape[2]) == 0;
    bool has_batch = pages->state || k->shape[0] == q->shape[0];
    const bool fits[] = {[Q] = q->rank == 4,
                         [V] = true,
                         [K] = has_groups && has_batch && k->shape[3] == q->shape[3],
                         [LENGTHS] = lengths->rank == 1 && lengths->shape[0] == q->shape[0],
                         [PAGES] = pages->rank == 2 && pages->shape[0] == q->shape[0],
                         [SINK] = sink->rank == 1 && sink->shape[0] == q->shape[2]};

    for (int i = Q; i <= SINK; i++) {
        const ptxrt_operand *own = ptxrt_call_operand(call, i);
        if (own->state && !fits[i])
            return ptx_refuse(host, PTXRT_INVALID, "%s has shape %s, but must be%s, where q is %s",
                              operands[i].name, ptx_show_shape(own->rank, own->shape).text,
                              strchr(operands[i].summary, ':') + 1,
                              ptx_show_shape(q->rank, q->shape).text);
    }
    PTX_TRY(ptx_check_same_shape(host, "v", ptxrt_call_operand(call, V), "k", k));
    if (pages->state && !lengths->state)
        return ptx_refuse(host, PTXRT_INVALID, "lengths is required with pages");
    if (q->shape[3] > MOST_COLUMNS || q->shape[2] > MOST_QUERY_HEADS)
        return ptx_refuse(host, PTXRT_UNSUPPORTED,
                          "q has shape %s, and the limits are %d heads of %d columns",
                          ptx_show_shape(q->rank, q->shape).text, MOST_QUERY_HEADS, MOST_COLUMNS);
    if ((double)k->shape[1] * (double)(pages->state ? pages->shape[1] : 1) > MOST_CAPACITY)
        return ptx_refuse(host, PTXRT_UNSUPPORTED, "%s holds over %d keys for a sequence",
                          pages->state ? "pages" : "k", MOST_CAPACITY);
    return PTXRT_OK;
}

static ptxrt_status validate(const ptxrt_call *call, ptxrt_host *host)
{
    const ptxrt_operand *q = ptxrt_call_operand(call, Q);
    const ptxrt_attribute *window = ptxrt_call_attribute(call, WINDOW);

    PTX_TRY(check_shapes(call, host));
    PTX_TRY(ptx_check_finite(host, "scale", ptxrt_call_attribute(call, SCALE)->real, q));
    PTX_TRY(ptx_check_softcap(host, ptxrt_call_attribute(call, SOFTCAP), q));
    if (window->present && window->integer < 1)
        return ptx_refuse(host, PTXRT_INVALID,
                          "window is %lld, but must be at least 1; omit it for none",
                          (long long)window->integer);
    PTX_TRY(ptx_shape_output(host, call, LSE, PTXRT_F32, 3, q->shape));
    return host->set_output(host, Y, q->dtype, 4, q->shape);
}

/* Any thread may take 255 registers while a multiprocessor holds 8 warps. */
static const struct tiling {
    int warps, resident_blocks, waves;
} tilings[] = {{4, 2, 1}, {8, 1, 1}, {2, 4, 1}, {4, 3, 1},
               {4, 4, 1}, {4, 1, 1}, {4, 2, 2}, {4, 2, 0}};

static void describe_call(const ptxrt_call *call, variant *v, arguments *a)
{
    const ptxrt_operand *q = ptxrt_call_operand(call, Q), *k = ptxrt_call_operand(call, K);
    const ptxrt_operand *pages = ptxrt_call_operand(call, PAGES);
    const ptxrt_attribute *scale = ptxrt_call_attribute(call, SCALE);
    const ptxrt_attribute *softcap = ptxrt_call_attribute(call, SOFTCAP);
    const ptxrt_attribute *window = ptxrt_call_attribute(call, WINDOW);

    *a = (arguments){.pool = k->shape[0], .tokens = ptx_divisor_of(q->shape[1])};
    a->heads = q->shape[2];
    a->capacity = k->shape[1] * (pages->state ? pages->shape[1] : 1);
    a->window = window->present ? ptx_least(window->integer, a->capacity) : a->capacity;
    a->scale = (float)(scale->present ? scale->real : 1 / sqrt(ptx_most(q->shape[3], 1)));
    a->softcap = (float)softcap->real;
    a->inverse_softcap = softcap->present ? (float)(1 / softcap->real) : 0;
    *v = (variant){.columns = (int)q->shape[3], .is_capped = softcap->present, .mergers = 1};
    v->group_heads = (int)(q->shape[2] / k->shape[2]);
    v->page_size = pages->state && a->capacity ? (int)k->shape[1] : 0;
    for (int i = 0; i < OPERANDS; i++) {
        const ptxrt_operand *own = ptxrt_call_operand(call, i);
        v->dtypes[i] = own->state ? own->dtype : ABSENT;
        v->bytes[i] = own->state ? ptxrt_dtype_bytes(own->dtype) : 0;
        uint64_t offsets = own->address | (uint64_t)v->columns * v->bytes[i];
        for (uint32_t d = 0; own->state && d < own->rank; d++) {
            a->strides[i][d] = (uint64_t)ptx_broadcast_stride(own, own->rank, d) * v->bytes[i];
            offsets |= d == 3 ? a->strides[i][d] != v->bytes[i] : a->strides[i][d];
        }
        a->addresses[i] = own->address;
        v->is_vector[i] = i <= V && offsets % PTX_VECTOR_BYTES == 0;
    }
}

/* Gives the bytes of shared memory. An asynchronous ring asks for so many that no further block
 * fits, and so every multiprocessor gets its share of the blocks. */
static uint32_t choose_tiles(variant *v, struct tiling t, const ptxrt_target *target, int room)
{
    int pair_bytes = v->bytes[K] + v->bytes[V];
    bool is_vector = v->is_vector[K] && v->is_vector[V];
    bool is_async = target->features & PTXRT_FEATURE_ASYNC_COPY && is_vector;

    v->threads = t.warps * PTX_WARP;
    v->sets = MIN(1 << ptx_log2_up(ptx_shift_up(v->group_heads, MOST_HEADS)), t.warps);
    v->passes = howmany(v->group_heads, v->sets * MOST_HEADS);
    v->heads = howmany(v->group_heads, v->sets * v->passes);
    v->lanes = MAX(1 << ptx_log2_up(ptx_shift_up(v->columns, LANE_COLUMNS)), LEAST_LANES);
    /* Fewer lanes a key save instructions, and more waste less where rows start inside a sector. */
    int key_lanes = v->columns % 16 ? MIN(8, v->lanes) : v->heads > 4 ? 2 : 4;
    v->keys = MIN(pair_bytes > 4 || !is_vector ? MOST_KEYS / 2 : MOST_KEYS, v->lanes / key_lanes);
    v->tile_keys = v->threads / v->sets / v->lanes * v->keys;
    v->stage_bytes = v->tile_keys * v->lanes * LANE_COLUMNS * pair_bytes;
    v->stages = is_async ? MIN(MAX(room / v->stage_bytes, 2), MOST_STAGES) : 1;
    v->lead = is_vector ? v->stages : 0; /* the code that gathers a tile is too long to repeat */
    v->partial_bytes = HEADER_BYTES + 2 * v->lanes * PTX_VECTOR_BYTES;
    int queries = v->sets * v->heads * v->lanes * LANE_COLUMNS * (int)sizeof(float);
    int partials = v->threads / v->lanes * v->heads * v->partial_bytes;
    return MAX(MAX(v->stages * v->stage_bytes + queries, partials), is_async ? room : 0);
}

/* A loop over a team's keys costs 2% to 4% more instructions. So each is unrolled unless the kernel
 * would then take three times as long to compile as a plain softmax, to which `size` is fitted. */
static void choose_loops(variant *v, const ptxrt_target *target)
{
    int size = 2 * v->heads + (v->page_size ? 2 : 0) + (v->lead ? 0 : 4) + v->is_capped +
               (v->dtypes[K] == PTXRT_F16) + (v->dtypes[SINK] != ABSENT) +
               (v->dtypes[LSE] != ABSENT) + (v->sets > 1 || v->columns < v->lanes * LANE_COLUMNS);

    v->value_keys = size > 13 ? 1 : v->keys;
    v->score_keys = size > 18 && !needs_lockstep(target) ? howmany(v->keys, 2) : v->keys;
}

/* The fewest splits that fill nine tenths of their last wave. With no waves, the fewest at all. */
static uint32_t count_splits(const variant *v, uint64_t keys, uint64_t blocks, uint64_t places,
                             int waves)
{
    uint64_t tiles = ptx_most(ptx_shift_up(keys, v->tile_keys), 1);
    uint64_t splits = ptx_most(places * waves / blocks, ptx_shift_up(tiles * v->keys, LONGEST_SUM));

    while (waves && splits * blocks < FEW_WAVES * places &&
           (splits * blocks - 1) % places < places * 9 / 10)
        splits++;
    return ptx_least(ptx_least(splits, ptx_shift_up(tiles, v->sets)), MOST_SPLITS);
}

static uint64_t least_bytes(const ptxrt_operand *q, const variant *v, const arguments *a)
{
    uint64_t keys = ptx_least(a->window + a->tokens.value - 1, a->capacity) * q->shape[0];

    return keys * (a->heads / v->group_heads) * v->columns * (v->bytes[K] + v->bytes[V]) +
           2 * (uint64_t)q->count * v->bytes[Q];
}

static void turn_to_merge(ptxrt_launch *launch, variant *v, const arguments *a)
{
    int mergers = a->splits > 4 * MERGED_AT_ONCE ? 16 : a->splits > MERGED_AT_ONCE ? 4 : 1;

    v->is_merge = true;
    v->mergers = MAX(mergers, PTX_WARP / v->lanes);
    launch->block[0] = v->threads = PTX_WARP;
    launch->label = launch->entry = "attention_merge";
    launch->grid[1] = a->heads;
    launch->grid[2] = v->lanes * v->mergers / PTX_WARP;
    launch->shared_bytes = 0;
}

static ptxrt_status launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                  const ptxrt_limits *limits, ptxrt_host *host)
{
    const ptxrt_operand *q = ptxrt_call_operand(call, Q);
    struct tiling t = tilings[ptxrt_host_candidate(host, sizeof tilings / sizeof *tilings - 1)];
    uint64_t queries = ptx_least(q->shape[0], 1U << 31) * ptx_least(q->shape[1], 1U << 31);
    char label[PTXRT_MAX_LABEL_BYTES] = "";
    variant v;
    arguments a;
    ptxrt_launch launch = {.key = &v, label, "attention", &a, sizeof v, sizeof a};

    if (!queries || !q->shape[2])
        return PTXRT_OK;
    describe_call(call, &v, &a);
    launch.shared_bytes = choose_tiles(
        &v, t, target, (int)limits->shared_bytes_per_multiprocessor / (t.resident_blocks + 1));
    choose_loops(&v, target);
    if (launch.shared_bytes + MOST_STATIC_BYTES > limits->shared_bytes_per_block)
        return ptx_refuse(host, PTXRT_UNSUPPORTED, "this tiling needs too much shared memory");
    launch.block[0] = v.threads;
    launch.grid[1] = a.heads / v.group_heads * v.passes;
    launch.grid[2] = a.splits =
        count_splits(&v, a.window, ptx_least(queries, INT32_MAX) * launch.grid[1],
                     (uint64_t)limits->multiprocessors * t.resident_blocks, t.waves);
    uint64_t partials = a.splits > 1 ? ptx_least(queries, UINT32_MAX) * a.heads * a.splits : 0;
    if (partials > UINT32_MAX)
        return ptx_refuse(host, PTXRT_UNSUPPORTED, "q has too many tokens for so long a cache");
    host->set_scratch_bytes(host, partials * v.partial_bytes);
    launch.scratch_slot_count = partials > 0;
    launch.scratch_slots[0] = offsetof(arguments, partials);
    if (host->wants_details) {
        host->set_least_bytes(host, least_bytes(q, &v, &a));
        snprintf(label, sizeof label, "attention %s %s heads=%dx%d lanes=%d threads=%d stages=%d%s",
                 ptxrt_dtype_name(v.dtypes[K]),
                 v.is_vector[K] && v.is_vector[V] ? "vectors" : "scalars", v.sets, v.heads, v.lanes,
                 v.threads, v.stages, v.page_size ? " paged" : "");
    }
    PTX_TRY(ptx_add_launch(host, target, &launch, queries));
    turn_to_merge(&launch, &v, &a);
    return partials ? ptx_add_launch(host, target, &launch, queries) : PTXRT_OK;
}

static ptxrt_status emit_ptx(const void *key, uint32_t key_bytes, const ptxrt_target *target,
                             ptxrt_host *host)
{
    variant v;
    ptx_writer w;

    if (key_bytes != sizeof v)
        return ptx_refuse(host, PTXRT_INVALID, "the key is not one of this plugin's");
    memcpy(&v, key, sizeof v);
    const char *entry = v.is_merge ? "attention_merge" : "attention";
    ptx_begin(&w, target, (ptx_kernel){entry, sizeof(arguments), v.threads, 1});
    (v.is_merge ? write_merge : write_scan)(&w, &v);
    return ptx_finish(&w, host);
}

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, describe, validate, emit_ptx,
                                              launch_config};
