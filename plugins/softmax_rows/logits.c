/* From scores to logits: scale, cap, mask, hide. */
#include "logits.h"

#define real_argument(w, type, field) ptx_real_at(w, type, offsetof(softmax_arguments, field))

ptx_value softmax_row_length(const ptx_row *row)
{
    ptx_value columns = ptx_row_columns(row);

    if (!ptx_row_has(row, SOFTMAX_LENGTHS))
        return columns;
    ptx_value length = ptx_max(ptx_row_value(row, SOFTMAX_LENGTHS), 0);
    return ptx_min(ptx_convert(length, PTX_S64), columns);
}

static void set_factor(softmax_logits *logits, ptx_value exact, ptx_type type)
{
    logits->exact_factor = exact;
    logits->factor = ptx_convert(exact, type);
    logits->rate = ptx_convert(ptx_mul(exact, PTX_LOG2_E), type);
}

static void multiply(ptx_tile *tile, ptx_value factor)
{
    for (int i = 0; i < tile->count; i++)
        tile->at[i] = ptx_mul(tile->at[i], factor);
}

/* Moves an exact part of the scale into the scores, to leave a positive, finite factor: its sign,
 * and a half if it is small, so that a difference of scores overflows only where that of the logits
 * does. A scale that is zero, NaN or about to overflow moves whole. */
static void tame_scale(softmax_logits *logits, ptx_type type)
{
    ptx_value scale = logits->exact_factor, size = ptx_abs(scale);
    ptx_value is_small = ptx_lt(size, 1);
    ptx_value part = ptx_select(is_small, 0.5, ptx_constant(scale.writer, PTX_F64, 1));
    ptx_value rest = ptx_select(is_small, ptx_add(size, size), size);
    ptx_value is_nonzero = ptx_gt(ptx_convert(size, type), 0);
    ptx_value is_ordinary = ptx_and(is_nonzero, ptx_lt(size, -ptx_lowest(type) / 2));

    multiply(&logits->tile,
             ptx_convert(ptx_select(is_ordinary, ptx_copy_sign(scale, part), scale), type));
    set_factor(logits, ptx_select(is_ordinary, rest, 1), type);
}

typedef struct cap {
    ptx_value scale, bound, inverse_bound;
} cap;

static ptx_value scale_and_cap(ptx_value score, const void *context)
{
    const cap *c = context;
    ptx_value logit = ptx_mul(score, c->scale);
    ptx_value capped = ptx_bounded_tanh(logit, c->bound, c->inverse_bound);

    return ptx_select(ptx_eq(logit, -INFINITY), -INFINITY, capped);
}

/* A cap or a mask needs the logits themselves, and leaves a factor of 1. */
static void cap_and_mask(ptx_writer *w, ptx_row *row, bool is_capped, softmax_logits *logits)
{
    ptx_type type = ptx_row_type(row);
    ptx_tile *tile = &logits->tile, mask = {0};
    ptx_value one = ptx_constant(w, type, 1), scale = logits->factor;

    if (ptx_row_has(row, SOFTMAX_MASK))
        ptx_row_load(row, SOFTMAX_MASK, 0, &mask);
    ptx_comment(w, "Scale, cap and mask");
    if (is_capped) {
        cap c = {.scale = scale, .bound = real_argument(w, type, softcap)};
        c.inverse_bound = real_argument(w, type, inverse_softcap);
        ptx_row_map_live(row, tile, scale_and_cap, &c);
        scale = one;
    }
    for (int i = 0; i < mask.count; i++)
        tile->at[i] = ptx_fma(tile->at[i], scale, mask.at[i]);
    logits->factor = one;
    logits->exact_factor = ptx_constant(w, PTX_F64, 1);
    logits->rate = ptx_constant(w, type, PTX_LOG2_E);
}

void softmax_load_logits(ptx_writer *w, ptx_row *row, const uint8_t *options, bool is_limited,
                         softmax_logits *logits)
{
    ptx_type type = ptx_row_type(row);
    bool has_row_scale = ptx_row_has(row, SOFTMAX_ROW_SCALE);
    bool has_any_scale = options[SOFTMAX_HAS_ODD_SCALE] || has_row_scale;

    ptx_comment(w, "Load the scores");
    ptx_row_load(row, SOFTMAX_X, -INFINITY, &logits->tile);
    logits->factor = real_argument(w, type, scale);
    logits->exact_factor = real_argument(w, PTX_F64, scale);
    logits->rate = real_argument(w, type, rate);
    if (has_row_scale) {
        ptx_value row_scale = ptx_convert(ptx_row_value(row, SOFTMAX_ROW_SCALE), PTX_F64);
        set_factor(logits, ptx_mul(logits->exact_factor, row_scale), type);
    }

    if (options[SOFTMAX_IS_CAPPED] || ptx_row_has(row, SOFTMAX_MASK))
        cap_and_mask(w, row, options[SOFTMAX_IS_CAPPED], logits);
    else if (has_any_scale)
        tame_scale(logits, type);

    /* A select, since hidden columns may hold NaN. A positive scale keeps the padding -inf. */
    if (is_limited || has_any_scale) {
        ptx_comment(w, "Hide the columns that are not live");
        ptx_row_hide(row, &logits->tile, -INFINITY);
    }
}
