#include "call_value.h"

#include "failure.h"
#include "schema.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char shape_hint[] = "a shape is sizes joined by x, as in f32:4x1000";
static const char strides_hint[] = "strides are integers joined by commas, as in f32:4x8/1,4";
static const char offset_hint[] =
    "an offset is 0 or more elements, after any strides, as in f32:4x8/1,4+1";

static bool take_integer(const char **at, int64_t *value, const char *expected)
{
    char *end;

    if (!isdigit((unsigned char)(*at)[**at == '-' || **at == '+']))
        return fail_usage("%s", expected);
    errno = 0;
    *value = strtoll(*at, &end, 10);
    *at = end;
    return !errno || fail_usage("the number is too large: it does not fit 64 bits");
}

/* An integer, or a range, which starts at its first value. */
static bool take_steps(call *request, const char **at, int64_t *value, const char *expected)
{
    int64_t last;

    if (!take_integer(at, value, expected))
        return false;
    if (strncmp(*at, "..", 2) != 0)
        return true;
    *at += 2;
    if (!take_integer(at, &last, "a range is FIRST..LAST, as in 1..4096"))
        return false;
    if (last < *value)
        return fail_usage("the range ends before it starts");
    if (request->range_count == MAX_RANGES)
        return fail_usage("a call may hold %d ranges at most", MAX_RANGES);
    request->ranges[request->range_count++] = (range){*value, last, value};
    return true;
}

static bool parse_real(const char *text, double *value)
{
    char *end;

    errno = 0;
    *value = strtod(text, &end);
    if (end == text || *end)
        return fail_usage("expected a number, such as 0.5, 1e-3 or -inf");
    return !(errno && isinf(*value)) || fail_usage("the number is too large for f64");
}

static bool parse_truth(const char *text, bool *truth)
{
    *truth = !strcasecmp(text, "true") || !strcmp(text, "1");
    return *truth || !strcasecmp(text, "false") || !strcmp(text, "0") ||
           fail_usage("expected true or false");
}

static bool parse_constant(operand *item, const char *text)
{
    double real;

    if (!is_input(item))
        return fail_usage("an output cannot be filled with a value");
    item->source = FROM_CONSTANT;
    if (item->host.dtype == PTXRT_BOOL) {
        bool truth;
        bool ok = parse_truth(text, &truth);
        item->constant = truth;
        return ok;
    }
    if (!parse_real(text, &real))
        return false;
    item->constant = dtype_is_float(item->host.dtype) ? real : strtold(text, NULL);
    return true;
}

static bool take_shape(call *request, const char **at, tensor *array)
{
    while (!strchr("/+=", **at)) {
        if ((array->rank && tolower((unsigned char)*(*at)++) != 'x') ||
            !isdigit((unsigned char)**at))
            return fail_usage("%s", shape_hint);
        if (array->rank == PTXRT_MAX_RANK)
            return fail_usage("a shape has %d dimensions at most", PTXRT_MAX_RANK);
        if (!take_steps(request, at, &array->shape[array->rank++], shape_hint))
            return false;
    }
    return true;
}

static bool take_strides(call *request, const char **at, uint32_t rank, view *layout)
{
    uint32_t count = 0;

    layout->has_strides = true;
    do {
        if (count == rank)
            return fail_usage("there are more strides than dimensions, of which it has %u", rank);
        ++*at;
        if (**at == '+')
            return fail_usage("%s", strides_hint);
        if (!take_steps(request, at, &layout->strides[count++], strides_hint))
            return false;
    } while (**at == ',');
    if (!strchr("+=", **at))
        return fail_usage("%s", strides_hint);
    return count == rank ||
           fail_usage("it has %u dimensions, and strides for only %u", rank, count);
}

static bool take_offset(call *request, const char **at, view *layout)
{
    if (!isdigit((unsigned char)*++*at))
        return fail_usage("%s", offset_hint);
    return take_steps(request, at, &layout->offset, offset_hint) &&
           (strchr("=", **at) || fail_usage("%s", offset_hint));
}

/* SHAPE[/STRIDES][+OFFSET][=VALUE] */
static bool parse_made_up(call *request, operand *item, const char *at)
{
    item->source = FROM_RANDOM;
    item->printed = is_output(item);
    return take_shape(request, &at, &item->host) &&
           (*at != '/' || take_strides(request, &at, item->host.rank, &item->layout)) &&
           (*at != '+' || take_offset(request, &at, &item->layout)) &&
           (!*at || parse_constant(item, at + 1));
}

/* Such as float32:4x8, which is far likelier a slip than a file's name. */
static bool looks_made_up(const char *text, const char *colon)
{
    size_t length = strspn(colon + 1, strpbrk(colon, ",+") ? "0123456789xX./,+-" : "0123456789xX.");

    return !memchr(text, '/', (size_t)(colon - text)) && strchr("=", colon[1 + length]);
}

bool parse_operand_value(call *request, operand *item, const char *text)
{
    const char *colon = strchr(text, ':');

    if (!*text)
        return fail_usage("expected a .npy file, or %s", is_input(item) ? "DTYPE:SHAPE" : "-");
    if (colon) {
        item->host.dtype = dtype_named(text, (size_t)(colon - text));
        if (item->host.dtype != NO_DTYPE)
            return parse_made_up(request, item, colon + 1);
        if (looks_made_up(text, colon))
            return fail_usage("unknown dtype; the dtypes are %s", dtype_names(UINT64_MAX).text);
    }
    item->source = is_input(item) ? FROM_FILE : FROM_KERNEL;
    item->printed = is_output(item) && strcmp(text, "-") == 0;
    item->path = is_input(item) || !item->printed ? text : NULL;
    return true;
}

static bool parse_list(call *request, ptxrt_arg *arg, const char *at)
{
    static const char hint[] = "expected integers joined by commas, such as 0,2";
    int64_t *items = request->lists[request->arg_count];

    *arg = ptxrt_ints(arg->name, items, 0);
    while (*at) {
        if (arg->count && *at++ != ',')
            return fail_usage("%s", hint);
        if (arg->count == MAX_LIST_ITEMS)
            return fail_usage("a list has %d items at most", MAX_LIST_ITEMS);
        if (!take_integer(&at, &items[arg->count++], hint))
            return false;
    }
    return true;
}

static bool parse_bool(ptxrt_arg *arg, const char *text)
{
    bool truth, ok = parse_truth(text, &truth);

    *arg = ptxrt_bool(arg->name, truth);
    return ok;
}

static bool parse_choice(ptxrt_arg *arg, const ptxrt_attribute_spec *spec, const char *text)
{
    int choice = schema_find_choice(spec, text);
    char choices[1024] = "";

    if (choice >= 0) {
        *arg = ptxrt_word(arg->name, spec->choices[choice]);
        return true;
    }
    for (int i = 0; spec->choices[i]; i++)
        append(choices, sizeof choices, "%s%s", i ? ", " : "", spec->choices[i]);
    return fail_usage("expected one of %s", choices);
}

bool parse_attribute_value(call *request, const ptxrt_attribute_spec *spec, const char *text)
{
    static const char hint[] = "expected an integer";
    ptxrt_arg *arg = &request->args[request->arg_count];

    *arg = ptxrt_int(spec->name, 0);
    switch (spec->type) {
    case PTXRT_ATTRIBUTE_INT:
        return take_steps(request, &text, &arg->value.integer, hint) &&
               (!*text || fail_usage("%s", hint));
    case PTXRT_ATTRIBUTE_INT_LIST:
        return parse_list(request, arg, text);
    case PTXRT_ATTRIBUTE_DOUBLE:
        arg->kind = PTXRT_ARG_FLOAT;
        return parse_real(text, &arg->value.real);
    case PTXRT_ATTRIBUTE_BOOL:
        return parse_bool(arg, text);
    default:
        return parse_choice(arg, spec, text);
    }
}
