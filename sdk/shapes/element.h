/* One call of a formula, and what it leaves for the pass that made it. */
#ifndef SDK_SHAPES_ELEMENT_H
#define SDK_SHAPES_ELEMENT_H

#include "walk.h"

enum { MOST_BATCH = 32, MOST_HIDDEN = 8 };

/* The terms of one ptx_fold(), whose states travel as one. */
typedef struct fold_terms {
    int count;
    ptx_reducer reducers[PTX_STATE_VALUES];
    int starts[PTX_STATE_VALUES + 1];
    ptx_state identity, row;
    ptx_state near[MOST_SLOTS / MOST_BATCH]; /* of each batch; unset if not at hand */
} fold_terms;

struct ptx_element {
    walk *k;
    int round, index;
    /* The call is for fold `pass`, or after the last for the outputs. What follows that fold, and
     * every element in a probe, is a placeholder that the writer drops. */
    int pass, folds_seen;
    bool is_probe;
    fold_terms *folds; /* of this round */

    ptx_value terms[PTX_STATE_VALUES];
    ptx_value outputs[PTX_JOB_OPERANDS];
    uint32_t reads, fills; /* sets of operands */
    double fill[PTX_JOB_OPERANDS];
    ptx_value table_bytes[PTX_JOB_OPERANDS];
    struct {
        ptx_value value;
        double fill;
    } hidden[MOST_HIDDEN];
    int hidden_count;
};

/* Term `term` of states that travel as one. */
ptx_state ptx_term_state(const fold_terms *fold, ptx_state all, int term);

#endif
