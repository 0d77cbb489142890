/* Cross-entropy, with its gradient from the same read of the logits. */
#include "../softmax_rows/logits.h"

enum { X, TARGET, DLOSS, WEIGHT, LOSS, LSE, DX };
enum { IGNORE_INDEX, LABEL_SMOOTHING, Z_LOSS, SCALE, SOFTCAP, BATCH_INVARIANT, STRATEGY, TILING };
/* A term whose coefficient is 0 is left out, since it may be infinite. */
enum { OPTION_HAS_TARGET = LOGITS_FIRST_OWN_OPTION, OPTION_HAS_MEAN, OPTION_HAS_Z };

typedef struct loss_arguments {
    logits_arguments logits;
    int64_t ignore_index;
    double smoothing, z_loss, inverse_columns;
    double shrink; /* a power of two, so small that no sum of a row's gaps overflows */
} loss_arguments;

static const ptxrt_operand_spec operands[] = {
    {"x", "The scores; each row has one for each class", PTXRT_FLOAT_DTYPES, PTX_TIED_IN, 0},
    {"target", "Each row's class; x's shape without its last axis", PTX_INDEX_DTYPES,
     PTXRT_OPERAND_IN, 0},
    {"dloss", "The gradient with respect to loss, to which it broadcasts; 1 when omitted",
     PTX_WIDE_DTYPES, PTX_OPTIONAL_IN, 0},
    {"weight", "Each class's weight; x's dtype or f32", PTXRT_FLOAT_DTYPES, PTX_OPTIONAL_IN, 0},
    {"loss", "Each row's loss; f64 only if x is", PTX_WIDE_DTYPES, PTXRT_OPERAND_OUT, 0},
    {"lse", "Each row's log of the sum of exponentials", PTX_WIDE_DTYPES, PTX_OPTIONAL_OUT, 0},
    {"dx", "The gradient with respect to x; it may be x", PTXRT_FLOAT_DTYPES, PTX_OPTIONAL_OUT,
     1U << X},
};

static const ptxrt_attribute_spec attributes[] = {
    {"ignore_index", "Rows with this target have a loss and a gradient of 0",
     .type = PTXRT_ATTRIBUTE_INT, .default_integer = -100},
    {"label_smoothing", "The share of the target that is spread over all classes",
     .type = PTXRT_ATTRIBUTE_DOUBLE},
    {"z_loss", "Adds this times lse squared", .type = PTXRT_ATTRIBUTE_DOUBLE},
    {"scale", "Multiplies x", .type = PTXRT_ATTRIBUTE_DOUBLE, .default_real = 1},
    LOGITS_SOFTCAP_SPEC,
    PTX_BATCH_INVARIANT_SPEC,
    PTX_STRATEGY_SPEC,
    PTX_TILING_SPEC,
};

static const char *const examples[] = {
    "x=f32:4x1000 target=i64:4=7",
    "x=bf16:2x3x197 target=i32:2x3=5 dloss=f32:3 label_smoothing=0.1 z_loss=1e-4 softcap=30",
    "x=f16:4x300 target=i64:4=7 weight=f32:300=0.5 label_smoothing=0.1", NULL};

static const ptxrt_kernel_spec kernels[] = {
    {"cross_entropy", "Each row's cross-entropy with its target class, and the gradient",
     PTXRT_ARRAY(operands), PTXRT_ARRAY(attributes), .examples = examples},
};

static ptxrt_status validate(const ptxrt_call *call, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, X), *dloss = ptxrt_call_operand(call, DLOSS);
    double smoothing = ptxrt_call_attribute(call, LABEL_SMOOTHING)->real;
    ptxrt_operand rows = *x;

    if (!rows.rank--)
        return ptx_refuse(host, PTXRT_INVALID, "x has rank 0, but needs an axis of classes");
    if (!(smoothing >= 0 && smoothing <= 1))
        return ptx_refuse(host, PTXRT_INVALID, "label_smoothing is %g, but must be from 0 to 1",
                          smoothing);
    PTX_TRY(ptx_check_finite(host, "z_loss", ptxrt_call_attribute(call, Z_LOSS)->real, x));
    PTX_TRY(ptx_check_finite(host, "scale", ptxrt_call_attribute(call, SCALE)->real, x));
    PTX_TRY(ptx_check_softcap(host, ptxrt_call_attribute(call, SOFTCAP), x));
    PTX_TRY(ptx_check_same_shape(host, "target", ptxrt_call_operand(call, TARGET),
                                 "x without its last axis", &rows));
    PTX_TRY(ptx_check_vector(host, "weight", ptxrt_call_operand(call, WEIGHT), x, rows.rank));
    PTX_TRY(ptx_check_parameter_dtype(host, "weight", ptxrt_call_operand(call, WEIGHT), x));
    PTX_TRY(ptx_check_broadcast(host, "dloss", dloss, rows.rank, rows.shape));
    PTX_TRY(ptx_check_wide(host, "dloss", dloss, x));
    PTX_TRY(ptx_shape_output(host, call, LSE, ptx_wide_dtype(x), rows.rank, rows.shape));
    PTX_TRY(ptx_shape_output(host, call, DX, x->dtype, x->rank, x->shape));
    return host->set_output(host, LOSS, ptx_wide_dtype(x), rows.rank, rows.shape);
}

static ptxrt_status launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                  const ptxrt_limits *limits, ptxrt_host *host)
{
    ptx_job job = ptx_job_of(call, kernels);
    uint32_t axis = job.operands[X]->rank - 1;
    double columns = (double)ptx_most(job.operands[X]->shape[axis], 1);
    ptxrt_operand views[DX];
    loss_arguments arguments = {
        .ignore_index = ptxrt_call_attribute(call, IGNORE_INDEX)->integer,
        .smoothing = ptxrt_call_attribute(call, LABEL_SMOOTHING)->real,
        .z_loss = ptxrt_call_attribute(call, Z_LOSS)->real,
        .inverse_columns = 1 / columns,
        .shrink = ldexp(0.25, -ilogb(columns)),
    };

    logits_prepare(ptxrt_call_attribute(call, SCALE)->real, ptxrt_call_attribute(call, SOFTCAP),
                   false, &job, &arguments.logits);
    for (uint32_t i = TARGET; i < DX; i++) {
        if (i == WEIGHT)
            continue;
        views[i] = ptx_unsqueeze(job.operands[i], 1U << job.operands[i]->rank);
        job.operands[i] = &views[i];
    }
    job.axes = 1U << axis;
    job.is_invariant = ptxrt_call_attribute(call, BATCH_INVARIANT)->integer;
    job.strategy = (ptx_strategy)ptxrt_call_attribute(call, STRATEGY)->integer;
    job.tiling = ptxrt_call_attribute(call, TILING);
    job.options[OPTION_HAS_TARGET] = arguments.smoothing < 1;
    job.options[OPTION_HAS_MEAN] = arguments.smoothing > 0;
    job.options[OPTION_HAS_Z] = arguments.z_loss != 0;
    job.options_label = job.options[LOGITS_IS_CAPPED] ? " softcap" : "";
    job.arguments = &arguments;
    job.argument_bytes = sizeof arguments;
    return ptx_job_launch(&job, target, limits, host);
}

/* ---- The sum of a row's gaps below its top. A sum of the scores would round the gaps away. ----
 */

/* These follow the state of a sum of exponentials, whose top they share. */
enum { GAPS = PTX_SUM + 1, GAP_COUNT };

static ptx_value shrink_of(ptx_value like)
{
    return ptx_convert(ptx_arg(like.writer, loss_arguments, shrink), like.type);
}

static ptx_value shrunk_gap(ptx_value score, ptx_value top)
{
    ptx_value shrink = shrink_of(top), shrunk_top = ptx_mul(top, shrink);

    return ptx_fma(score, ptx_neg(shrink), shrunk_top);
}

/* The state's gaps, below a top that is at least its own. */
static ptx_value gaps_below(ptx_state state, ptx_value top)
{
    return ptx_fma(state.at[GAP_COUNT], shrunk_gap(state.at[PTX_TOP], top), state.at[GAPS]);
}

static ptx_reducer without_gaps(const ptx_reducer *self)
{
    return ptx_exp_sum_reducer(self->parameters[0], self->parameters[1], self->fold);
}

static ptx_state lift_with_gaps(const ptx_batch *batch, const ptx_reducer *self)
{
    ptx_reducer exp_sum = without_gaps(self);
    ptx_state state = exp_sum.lift(batch, &exp_sum);
    ptx_value top = state.at[PTX_TOP], zero = ptx_constant(top.writer, top.type, 0);
    ptx_value gaps = zero, count = zero;

    /* The elements of a vector are live together, and so share one selection. */
    for (int first = 0; first < batch->values.count;) {
        ptx_value is_live = batch->is_live[first];
        ptx_tile run = {0};
        while (first < batch->values.count && ptx_same(batch->is_live[first], is_live))
            run.at[run.count++] = shrunk_gap(batch->values.at[first++], top);
        gaps = ptx_select(is_live, ptx_add(gaps, ptx_tile_fold(&run, ptx_plus)), gaps);
        count = ptx_select(is_live, ptx_add(count, run.count), count);
    }
    state.at[state.count++] = gaps;
    state.at[state.count++] = count;
    return state;
}

static ptx_state merge_with_gaps(ptx_state a, ptx_state b, const void *context)
{
    ptx_reducer exp_sum = without_gaps(context);
    ptx_state state = exp_sum.merge(a, b, &exp_sum);
    ptx_value gaps = gaps_below(a, state.at[PTX_TOP]);

    state.at[state.count++] = ptx_add(gaps, gaps_below(b, state.at[PTX_TOP]));
    state.at[state.count++] = ptx_add(a.at[GAP_COUNT], b.at[GAP_COUNT]);
    return state;
}

static ptx_state merge_lanes_with_gaps(const ptx_team *team, ptx_state own, const ptx_reducer *self)
{
    ptx_reducer exp_sum = without_gaps(self);
    ptx_state state = exp_sum.merge_lanes(team, own, &exp_sum);

    state.at[state.count++] = ptx_lanes_fold(team, gaps_below(own, state.at[PTX_TOP]), ptx_plus);
    state.at[state.count++] = ptx_lanes_fold(team, own.at[GAP_COUNT], ptx_plus);
    return state;
}

/* ---- The formula ---- */

/* What a row's loss and gradient share. A class's label is its weight times `spread`, and the
 * target's has `kept` more. */
typedef struct row {
    logit l;
    ptx_term exp_sum;
    ptx_value target, is_ignored, is_valid;
    ptx_value kept, spread, z_loss, lse;
    ptx_value target_score, gaps; /* the sum of the shrunk gaps, each times its weight */
    ptx_value labels;             /* their sum, where there are weights */
} row;

/* Weighted gaps need the top first, and so a fold of their own. */
static void fold_weighted_gaps(ptx_element *e, row *r)
{
    ptx_value weight = ptx_read(e, WEIGHT);
    ptx_value gap = shrunk_gap(r->l.score, r->exp_sum.row.at[PTX_TOP]);
    ptx_term terms[] = {{.reducer = ptx_reducer_of(ptx_plus, 0), .value = ptx_mul(weight, gap)},
                        {.reducer = ptx_reducer_of(ptx_plus, 0), .value = weight}};

    ptx_fold(e, terms, 2);
    r->gaps = terms[0].row.at[0];
    r->labels = ptx_fma(terms[1].row.at[0], r->spread, r->kept);
}

static void fold_row(ptx_element *e, bool is_smoothed, row *r)
{
    bool is_weighted = ptx_is_given(e, WEIGHT);
    ptx_term terms[3] = {{.reducer = r->l.exp_sum, .value = r->l.score},
                         {.reducer = ptx_gather_reducer(r->target), .value = r->l.score}};

    if (is_weighted) {
        terms[2] = (ptx_term){.reducer = terms[1].reducer, .value = ptx_read(e, WEIGHT)};
    } else if (is_smoothed) {
        terms[0].reducer.lift = lift_with_gaps;
        terms[0].reducer.merge = merge_with_gaps;
        terms[0].reducer.merge_lanes = merge_lanes_with_gaps;
    }
    ptx_fold(e, terms, 2 + is_weighted);
    r->exp_sum = terms[0];
    r->target_score = terms[1].row.at[0];
    if (is_weighted) {
        r->labels = r->kept = ptx_mul(r->kept, terms[2].row.at[0]);
        r->z_loss = ptx_mul(r->z_loss, terms[2].row.at[0]);
        if (is_smoothed)
            fold_weighted_gaps(e, r);
    } else if (is_smoothed) {
        r->gaps = terms[0].row.at[GAPS];
    }
}

/* Each logit is taken from the largest, so that a large one costs the loss no accuracy. */
static void write_loss(ptx_writer *w, ptx_element *e, const uint8_t *options, row *r)
{
    ptx_value top = r->exp_sum.row.at[PTX_TOP], loss = ptx_log(r->exp_sum.row.at[PTX_SUM]);
    ptx_value zero = ptx_constant(w, top.type, 0);

    r->lse = ptx_fma(ptx_mul(top, r->l.boost), r->l.factor, loss);
    if (ptx_is_given(e, WEIGHT))
        loss = ptx_mul(loss, r->labels);
    if (options[OPTION_HAS_TARGET])
        loss = ptx_fma(ptx_neg(logit_below(&r->l, r->target_score, top, zero)), r->kept, loss);
    if (options[OPTION_HAS_MEAN]) {
        ptx_value half = ptx_mul(r->spread, ptx_mul(ptx_inverse_power(shrink_of(top)), 0.5));
        half = ptx_mul(half, r->gaps);
        loss = logit_below(&r->l, half, ptx_neg(half), loss);
    }
    if (options[OPTION_HAS_Z])
        loss = ptx_fma(ptx_mul(r->z_loss, r->lse), r->lse, loss);
    ptx_write(e, LOSS, ptx_select(r->is_ignored, 0, ptx_select(r->is_valid, loss, NAN)));
    ptx_write(e, LSE, r->lse);
}

static void write_gradient(ptx_writer *w, ptx_element *e, const uint8_t *options, const row *r)
{
    bool is_weighted = ptx_is_given(e, WEIGHT);
    ptx_state all = r->exp_sum.row;
    ptx_value near_top = r->exp_sum.near.at[PTX_TOP],
              pull = ptx_real_arg(w, e, logits_arguments, scale);
    ptx_value share = ptx_reciprocal(all.at[PTX_SUM]);
    ptx_value labels = is_weighted ? r->labels : ptx_constant(w, share.type, 1);

    if (ptx_is_given(e, DLOSS))
        pull = ptx_mul(pull, ptx_read(e, DLOSS));
    pull = ptx_select(r->is_valid, pull, NAN);
    share = ptx_select(r->exp_sum.near_is_row, share,
                       ptx_mul(share, ptx_exp_term(&r->l.exp_sum, near_top, all.at[PTX_TOP])));
    if (options[OPTION_HAS_Z])
        share = ptx_mul(share, ptx_fma(ptx_add(r->z_loss, r->z_loss), r->lse, labels));
    else if (is_weighted)
        share = ptx_mul(share, labels);
    share = ptx_select(r->is_ignored, 0, ptx_mul(share, pull));
    pull = ptx_select(r->is_ignored, 0, pull);

    ptx_value other = ptx_mul(ptx_neg(r->spread), pull);
    if (is_weighted && options[OPTION_HAS_MEAN])
        other = ptx_mul(other, ptx_read(e, WEIGHT));
    ptx_value own = ptx_fma(ptx_neg(r->kept), pull, other);
    ptx_value wanted = ptx_select(ptx_is_column(e, r->target), own, other);
    /* A NaN reaches the row through its share, unless the row is ignored. */
    ptx_value power = ptx_min(ptx_exp_term(&r->l.exp_sum, r->l.score, near_top), 1);
    ptx_value dx = ptx_fma(power, share, wanted);
    if (options[LOGITS_IS_CAPPED]) {
        ptx_value unit = ptx_real_arg(w, e, logits_arguments, inverse_softcap);
        ptx_value ratio = ptx_mul(r->l.score, ptx_mul(unit, r->l.factor));
        dx = ptx_mul(dx, ptx_max(ptx_fma(ptx_neg(ratio), ratio, 1), 0));
    }
    ptx_write(e, DX, dx);
}

static void cross_entropy(ptx_writer *w, ptx_element *e, const uint8_t *options)
{
    ptx_type type = ptx_float_type(e);
    ptx_value exact = ptx_arg(w, loss_arguments, smoothing),
              inverse = ptx_arg(w, loss_arguments, inverse_columns);
    row r = {.l = logit_read(w, e, options, -1, -1)};

    r.kept = ptx_convert(ptx_sub(1, exact), type);
    r.spread = ptx_convert(ptx_mul(exact, inverse), type);
    r.z_loss = ptx_convert(ptx_arg(w, loss_arguments, z_loss), type);
    r.target = ptx_convert(ptx_read(e, TARGET), PTX_S64);
    r.is_ignored = ptx_eq(r.target, ptx_arg(w, loss_arguments, ignore_index));
    r.is_valid = ptx_lt(r.target, ptx_columns(e));
    r.is_valid = ptx_and(r.is_valid, ptx_ge(r.target, 0));

    fold_row(e, options[OPTION_HAS_MEAN], &r);
    write_loss(w, e, options, &r);
    write_gradient(w, e, options, &r);
}

PTX_JOB_PLUGIN("cross_entropy", PACKAGE_VERSION, kernels, cross_entropy);
