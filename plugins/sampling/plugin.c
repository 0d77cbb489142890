/* The schemas of top_k and sample, their checks, and the choice of their launches. */
#include "sampling.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

#define INPUT (PTXRT_OPERAND_IN | PTXRT_OPERAND_KERNEL_DTYPE)
#define SETTING (PTXRT_OPERAND_IN | PTXRT_OPERAND_OPTIONAL)
#define F32 PTXRT_DTYPE_BIT(PTXRT_F32)
#define INDEX (PTXRT_DTYPE_BIT(PTXRT_I32) | PTXRT_DTYPE_BIT(PTXRT_I64))

enum {
    PICKED_COLUMNS = 512, /* at most: a warp's worth */
    LANE_COLUMNS = 16,    /* fewer lanes would save shuffles, and leave too few warps */
    MOST_PICKS = 16,      /* each costs a pass over the lanes' keys */
    SORTED_COLUMNS = 128  /* so few that a select would cost more than it saves */
};

static const ptxrt_operand_spec top_k_operands[TOP_K_OPERANDS] = {
    {"x", "Rows along the last axis", PTXRT_FLOAT_DTYPES, INPUT, 0},
    {"values", "Each row's k largest, in falling order", PTXRT_FLOAT_DTYPES, PTXRT_OPERAND_OUT,
     1u << X},
    {"indices", "Their columns, the lower first among equals", INDEX, PTXRT_OPERAND_OUT, 0},
};

static const ptxrt_operand_spec sample_operands[SAMPLE_OPERANDS] = {
    {"x", "Logits along the last axis", PTXRT_FLOAT_DTYPES, INPUT, 0},
    {"uniform", "A random number in [0, 1) for each row", F32, PTXRT_OPERAND_IN, 0},
    {"temperature", "Divides the logits; 0 takes the largest", F32, SETTING, 0},
    {"top_k", "Keeps this many of the largest; 0 keeps all", INDEX, SETTING, 0},
    {"top_p", "Keeps the fewest of those that hold this share of their probability", F32, SETTING,
     0},
    {"min_p", "Drops those under this share of the largest probability", F32, SETTING, 0},
    {"token", "The column drawn from each row", INDEX, PTXRT_OPERAND_OUT, 1u << TOP_K},
};

static const ptxrt_attribute_spec top_k_attributes[] = {
    {"k", "How many to take, from 1 to 1024", PTXRT_ATTRIBUTE_INT, .presence = PTXRT_REQUIRED}};

static const ptxrt_attribute_spec sample_attributes[] = {
    {"softcap", "Caps each finite logit to softcap * tanh(x / softcap), before the temperature",
     PTXRT_ATTRIBUTE_DOUBLE, .presence = PTXRT_OMITTABLE}};

static const char *const top_k_examples[] = {"x=f32:40x8 k=2", "x=bf16:2x5001 k=50",
                                             "x=f16:3x100 k=100", NULL};

static const char *const sample_examples[] = {
    "x=f32:4x1000 uniform=f32:4=0.5",
    "x=bf16:2x5001 uniform=f32:2=0.3 temperature=f32:2=0.7 top_k=i32:2=50 top_p=f32:2=0.9",
    "x=f16:100x6 uniform=f32:100=0.8 min_p=f32:1=0.1 softcap=30", NULL};

static const ptxrt_description *describe(void)
{
    static const ptxrt_kernel_spec kernels[] = {
        {"top_k", "The k largest of each row, and their columns", PTXRT_ARRAY(top_k_operands),
         PTXRT_ARRAY(top_k_attributes), .examples = top_k_examples},
        {"sample", "Draws a token from each row of logits", PTXRT_ARRAY(sample_operands),
         PTXRT_ARRAY(sample_attributes), .examples = sample_examples}};
    static const ptxrt_description description = {sizeof description, 0, "sampling",
                                                  PACKAGE_VERSION, PTXRT_ARRAY(kernels)};

    return &description;
}

static uint32_t index_dtype(const ptxrt_call *call, uint32_t operand)
{
    const ptxrt_operand *index = ptxrt_call_operand(call, operand);

    return index->state == PTXRT_GIVEN ? index->dtype : PTXRT_I64;
}

static ptxrt_status validate_top_k(const ptxrt_call *call, const ptxrt_operand *x, ptxrt_host *host)
{
    int64_t k = ptxrt_call_attribute(call, 0)->integer, shape[PTXRT_MAX_RANK];

    if (k < 1 || k > MOST_K || k > ptx_scan_length(x))
        return ptx_refuse(host, PTXRT_INVALID,
                          "k is %" PRId64
                          ", but must be from 1 to %d, and at most the row's %" PRId64,
                          k, MOST_K, ptx_scan_length(x));
    for (uint32_t d = 0; d < x->rank; d++)
        shape[d] = d + 1 < x->rank ? x->shape[d] : k;
    ptxrt_status status = host->set_output(host, VALUES, x->dtype, x->rank, shape);
    return status != PTXRT_OK
               ? status
               : host->set_output(host, INDICES, index_dtype(call, INDICES), x->rank, shape);
}

static ptxrt_status validate_sample(const ptxrt_call *call, const ptxrt_operand *x,
                                    ptxrt_host *host)
{
    const ptxrt_attribute *softcap = ptxrt_call_attribute(call, 0);
    const ptxrt_operand *uniform = ptxrt_call_operand(call, UNIFORM);
    double largest = x->dtype == PTXRT_F64 ? DBL_MAX : FLT_MAX;
    ptxrt_operand rows = *x;

    rows.rank -= x->rank > 0;
    ptxrt_status status =
        ptx_check_same_shape(host, "uniform", uniform, "x without its last axis", &rows);
    for (int i = TEMPERATURE; i < TOKEN && status == PTXRT_OK; i++)
        status = ptx_check_broadcast(host, sample_operands[i].name, ptxrt_call_operand(call, i),
                                     rows.rank, rows.shape);
    if (status != PTXRT_OK)
        return status;
    if (softcap->present && !(softcap->real >= 1 / largest && softcap->real <= largest))
        return ptx_refuse(host, PTXRT_INVALID,
                          "softcap is %g, but it and its inverse must be positive and finite",
                          softcap->real);
    if (uniform->count && !x->count)
        return ptx_refuse(host, PTXRT_INVALID, "the rows of x are empty, so have no token to draw");
    return host->set_output(host, TOKEN, index_dtype(call, TOKEN), rows.rank, rows.shape);
}

static ptxrt_status validate(const ptxrt_call *call, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, X);
    bool is_top_k = call->kernel == KERNEL_TOP_K;
    int most = is_top_k ? PTX_SCAN_MOST_COLUMNS : MOST_TOKENS;

    if (ptx_scan_length(x) > most)
        return ptx_refuse(host, PTXRT_UNSUPPORTED,
                          "a row has %" PRId64 " columns, and the limit is %d", ptx_scan_length(x),
                          most);
    return (is_top_k ? validate_top_k : validate_sample)(call, x, host);
}

static const struct {
    const char *name;
    kernel_writer *write;
} entries[ENTRIES] = {[SAMPLE] = {"sample", write_sample},
                      [PICK] = {"top_k_pick", write_pick},
                      [SELECT] = {"top_k_select", write_select},
                      [SORT] = {"top_k_sort", write_sort}};

static ptxrt_status emit_ptx(const void *key, uint32_t key_bytes, const ptxrt_target *target,
                             ptxrt_host *host)
{
    variant v = {.entry = ENTRIES};
    ptx_writer w;
    ptx_scan scan;

    if (key_bytes == sizeof v)
        memcpy(&v, key, sizeof v);
    if (v.entry >= ENTRIES)
        return ptx_refuse(host, PTXRT_INVALID, "the key is not one of this plugin's");
    ptx_scan_begin(&scan, &w, target, entries[v.entry].name, &v.scan, sizeof(arguments));
    entries[v.entry].write(&scan, &v);
    return ptx_finish(&w, host);
}

static ptxrt_status launch(const ptx_scan_plan *plan, variant *v, entry which)
{
    v->entry = which;
    return ptx_scan_launch(plan, entries[which].name, sizeof *v, sizeof(arguments));
}

static ptxrt_status plan_top_k(ptx_scan_plan *plan, variant *v, uint32_t k)
{
    uint32_t length = plan->arguments->length, sorted = 1u << ptx_log2_up(k);

    if (length <= PICKED_COLUMNS && k <= MOST_PICKS && k < length) {
        uint32_t lanes = 1u << ptx_log2_up(ptx_divide_up(length, LANE_COLUMNS));
        /* Two lanes fill a sector. */
        ptx_scan_share_block(plan, ptx_most(lanes, ptx_least(plan->vectors, 2)));
        v->steps = plan->arguments->steps;
        return launch(plan, v, PICK);
    }
    if (length > ptx_most(sorted, SORTED_COLUMNS)) {
        ptx_scan_tile(plan);
        ptxrt_status status = launch(plan, v, SELECT);
        if (status != PTXRT_OK)
            return status;
        v->is_selected = true;
    }
    ptx_scan_share_block(plan, v->is_selected ? sorted : 1u << ptx_log2_up(length));
    return launch(plan, v, SORT);
}

static ptxrt_status launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                  const ptxrt_limits *limits, ptxrt_host *host)
{
    const ptxrt_attribute *attribute = ptxrt_call_attribute(call, 0);
    variant v = {0};
    arguments a = {0};
    ptx_scan_plan plan = {&v.scan, &a.scan, target, limits, host, 0};

    if (ptxrt_call_operand(call, X)->count == 0)
        return PTXRT_OK;
    if (call->kernel == KERNEL_TOP_K) {
        ptx_scan_describe(&plan, call, TOP_K_OPERANDS, TOP_K_OPERANDS);
        v.scan.nan_is_largest = true;
        v.index_dtype = index_dtype(call, INDICES);
        a.k = (uint32_t)attribute->integer;
        return plan_top_k(&plan, &v, a.k);
    }
    ptx_scan_describe(&plan, call, SAMPLE_OPERANDS, 1);
    ptx_scan_tile(&plan);
    for (int i = UNIFORM; i < TOKEN; i++)
        v.settings |= (ptxrt_call_operand(call, i)->state == PTXRT_GIVEN) << i;
    v.index_dtype = index_dtype(call, TOKEN);
    v.top_k_dtype = index_dtype(call, TOP_K);
    v.is_capped = attribute->present;
    a.softcap = ptx_real_of(attribute->real);
    a.inverse_softcap = ptx_real_of(v.is_capped ? 1 / attribute->real : 0);
    return launch(&plan, &v, SAMPLE);
}

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, describe, validate, emit_ptx,
                                              launch_config};
