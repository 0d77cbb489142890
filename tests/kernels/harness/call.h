/* A kernel call, written as `ptxrt run` takes it, with "@VIEW" (see tensor.h) after any tensor:
 *     softmax x=f32:4x1000@off1 mask=f32:1000 scale=0.5 y=@pad3 lse=
 * An output is "NAME=" or "NAME=@VIEW", with its shape inferred, or "NAME=INPUT" for in place. With
 * none named, the first is meant. "f32:" has rank 0. */
#ifndef HARNESS_CALL_H
#define HARNESS_CALL_H

#include "tensor.h"

enum { LINE_BYTES = 512, MOST_LIST_ITEMS = 16 };

typedef struct test_operand {
    bool is_named;
    bool is_output;
    const char *view;
    struct test_operand *in_place_of;
    tensor data;
} test_operand;

/* Operands and attributes stand in schema order. */
typedef struct test_call {
    char line[LINE_BYTES];
    char words[LINE_BYTES];
    const char *kernel;
    const ptxrt_kernel_spec *spec;
    test_operand operands[PTXRT_MAX_OPERANDS];
    ptxrt_arg attributes[PTXRT_MAX_ATTRIBUTES]; /* with no name where left out */
    int64_t lists[PTXRT_MAX_ATTRIBUTES][MOST_LIST_ITEMS];
} test_call;

typedef const ptxrt_kernel_spec *spec_finder(const char *kernel);

/* Writes the pattern with the dtype for each '$', its compute type for each '#', and the shape for
 * each '*'. */
void call_expand(char line[LINE_BYTES], const char *pattern, const char *dtype, const char *shape);

/* Lays out the inputs, and allocates no tensor. */
test_call *call_parse(const char *line, spec_finder *find_spec);
void call_free(test_call *call);

const ptxrt_operand_spec *operand_spec(const ptxrt_kernel_spec *spec, uint32_t index);
const ptxrt_attribute_spec *attribute_spec(const ptxrt_kernel_spec *spec, uint32_t index);

/* NULL for what the line does not name. */
tensor *call_tensor(test_call *call, const char *name);
const ptxrt_arg *call_attribute(const test_call *call, const char *name);

/* The line's value, or the fallback: a reference states the defaults for itself. */
double call_real(const test_call *call, const char *name, double fallback);
int64_t call_integer(const test_call *call, const char *name, int64_t fallback);
bool call_word_is(const test_call *call, const char *name, const char *word, bool fallback);

#endif
