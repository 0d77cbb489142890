/* From scores to logits and their denominator, for the softmax family and cross-entropy. */
#ifndef SOFTMAX_LOGITS_H
#define SOFTMAX_LOGITS_H

#include <ptxrt/sdk.h>

/* Indices into a variant's options, after the kernel's. */
enum {
    LOGITS_IS_CAPPED = 1,
    LOGITS_HAS_USUAL_CAP,
    LOGITS_HAS_ODD_SCALE, /* zero, negative, tiny or huge */
    LOGITS_FIRST_OWN_OPTION
};

/* A kernel's own arguments follow these. */
typedef struct logits_arguments {
    ptx_real scale;
    ptx_real rate; /* scale * log2(e), rounded once; with a softcap, times -2 / softcap */
    ptx_real softcap, inverse_softcap;
} logits_arguments;

/* The logit is score * boost * factor, and those two are positive. Keeping them apart lets the
 * maximum be subtracted before the product is rounded, which large scores need. */
typedef struct logit {
    ptx_value score; /* -inf where the element is not live */
    ptx_value boost, factor;
    ptx_value exact; /* their product, in f64 */
    ptx_reducer exp_sum;
} logit;

#define LOGITS_SOFTCAP_SPEC                                                                        \
    {                                                                                              \
        .name = "softcap", .summary = "Bounds each logit as softcap * tanh(logit / softcap)",      \
        .type = PTXRT_ATTRIBUTE_DOUBLE, .presence = PTXRT_OMITTABLE                                \
    }

/* `is_added_to` says that a float mask follows. */
void logits_prepare(double scale, const ptxrt_attribute *softcap, bool is_added_to, ptx_job *job,
                    logits_arguments *arguments);

/* Operand 0 is x. The other two may be absent. */
logit logit_read(ptx_writer *w, ptx_element *e, const uint8_t *options, int mask, int row_scale);

/* (score - top) * boost * factor + shift, which overflows only where its result does. */
ptx_value logit_below(const logit *l, ptx_value score, ptx_value top, ptx_value shift);

#endif
