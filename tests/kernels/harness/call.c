#include "call.h"

#include <check.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const ptxrt_operand_spec *operand_spec(const ptxrt_kernel_spec *spec, uint32_t index)
{
    return PTXRT_AT(ptxrt_operand_spec, spec->operands, spec->operand_size, index);
}

const ptxrt_attribute_spec *attribute_spec(const ptxrt_kernel_spec *spec, uint32_t index)
{
    return PTXRT_AT(ptxrt_attribute_spec, spec->attributes, spec->attribute_size, index);
}

void call_expand(char line[LINE_BYTES], const char *pattern, const char *dtype, const char *shape)
{
    const char *compute = strcmp(dtype, "f64") == 0 ? "f64" : "f32";

    for (; *pattern; pattern++)
        line = *pattern == '$'   ? stpcpy(line, dtype)
               : *pattern == '#' ? stpcpy(line, compute)
               : *pattern == '*' ? stpcpy(line, shape)
                                 : mempcpy(line, pattern, 1);
    *line = '\0';
}

static test_operand *find_operand(test_call *call, const char *name)
{
    for (uint32_t i = 0; i < call->spec->operand_count; i++)
        if (strcmp(operand_spec(call->spec, i)->name, name) == 0)
            return &call->operands[i];
    return NULL;
}

static uint32_t parse_list(char *text, int64_t *items, uint32_t room)
{
    uint32_t count = 0;

    for (; *text && count < room; text += *text != '\0')
        items[count++] = strtoll(text, &text, 10);
    return count;
}

static void parse_operand(test_call *call, test_operand *operand, char *view)
{
    char *shape = strsep(&view, "@"), *dtype = strsep(&shape, ":");
    tensor *t = &operand->data;

    operand->is_named = true;
    operand->view = view ? view : "";
    if (operand->is_output) {
        operand->in_place_of = find_operand(call, dtype);
        return;
    }
    while (t->dtype < PTXRT_DTYPE_COUNT && strcmp(ptxrt_dtype_name(t->dtype), dtype) != 0)
        t->dtype++;
    ck_assert_msg(shape && t->dtype < PTXRT_DTYPE_COUNT, "%s: bad tensor %s", call->line, dtype);
    t->rank = (int)parse_list(shape, t->shape, PTXRT_MAX_RANK);
    tensor_lay_out(t, operand->view);
}

static void parse_attribute(test_call *call, const char *name, char *text)
{
    uint32_t i = 0;

    while (i < call->spec->attribute_count &&
           strcmp(attribute_spec(call->spec, i)->name, name) != 0)
        i++;
    ck_assert_msg(i < call->spec->attribute_count, "%s: no %s in the schema", call->line, name);
    switch (attribute_spec(call->spec, i)->type) {
    case PTXRT_ATTRIBUTE_INT:
        call->attributes[i] = ptxrt_int(name, strtoll(text, NULL, 10));
        break;
    case PTXRT_ATTRIBUTE_INT_LIST:
        call->attributes[i] =
            ptxrt_ints(name, call->lists[i], parse_list(text, call->lists[i], MOST_LIST_ITEMS));
        break;
    case PTXRT_ATTRIBUTE_DOUBLE:
        call->attributes[i] = ptxrt_float(name, strtod(text, NULL));
        break;
    case PTXRT_ATTRIBUTE_BOOL:
        call->attributes[i] = ptxrt_bool(name, strcmp(text, "true") == 0);
        break;
    default:
        call->attributes[i] = ptxrt_word(name, text);
    }
}

static void name_first_output_if_none(test_call *call)
{
    test_operand *first = NULL;

    for (test_operand *o = call->operands; o < call->operands + PTXRT_MAX_OPERANDS; o++) {
        if (o->is_output && o->is_named)
            return;
        first = first || !o->is_output ? first : o;
    }
    ck_assert_ptr_nonnull(first);
    first->is_named = true;
    first->view = "";
}

test_call *call_parse(const char *line, spec_finder *find_spec)
{
    test_call *call = calloc(1, sizeof *call);
    char *rest = NULL;

    ck_assert_ptr_nonnull(call);
    ck_assert_int_lt(snprintf(call->line, LINE_BYTES, "%s", line), LINE_BYTES);
    memcpy(call->words, call->line, LINE_BYTES);
    call->kernel = strtok_r(call->words, " ", &rest);
    call->spec = find_spec(call->kernel);
    for (uint32_t i = 0; i < call->spec->operand_count; i++)
        call->operands[i].is_output = !(operand_spec(call->spec, i)->flags & PTXRT_OPERAND_IN);

    for (char *value; (value = strtok_r(NULL, " ", &rest));) {
        const char *name = strsep(&value, "=");
        ck_assert_msg(value, "%s: %s has no '='", line, name);
        if (find_operand(call, name))
            parse_operand(call, find_operand(call, name), value);
        else
            parse_attribute(call, name, value);
    }
    name_first_output_if_none(call);
    return call;
}

void call_free(test_call *call)
{
    for (int i = 0; i < PTXRT_MAX_OPERANDS; i++)
        tensor_free(&call->operands[i].data);
    free(call);
}

tensor *call_tensor(test_call *call, const char *name)
{
    test_operand *operand = find_operand(call, name);

    return operand && operand->is_named ? &operand->data : NULL;
}

const ptxrt_arg *call_attribute(const test_call *call, const char *name)
{
    for (int i = 0; i < PTXRT_MAX_ATTRIBUTES; i++)
        if (call->attributes[i].name && strcmp(call->attributes[i].name, name) == 0)
            return &call->attributes[i];
    return NULL;
}

double call_real(const test_call *call, const char *name, double fallback)
{
    const ptxrt_arg *arg = call_attribute(call, name);

    return arg ? arg->value.real : fallback;
}

int64_t call_integer(const test_call *call, const char *name, int64_t fallback)
{
    const ptxrt_arg *arg = call_attribute(call, name);

    return arg ? arg->value.integer : fallback;
}

bool call_word_is(const test_call *call, const char *name, const char *word, bool fallback)
{
    const ptxrt_arg *arg = call_attribute(call, name);

    return arg ? strcmp(arg->value.word, word) == 0 : fallback;
}
