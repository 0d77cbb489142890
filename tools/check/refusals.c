/* The refusals stage: an example is changed in one way at a time. The plugin may refuse the odd
 * call, with a reason, or take it, and then it must run cleanly. */
#include "calls/schema.h"
#include "check.h"
#include "probe.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MOST_ELEMENTS_RUN = 1 << 16, CHANGE_BYTES = 320 };

/* Past 32 bits, yet with room left for the other dimensions. */
#define HUGE_SIZE (INT64_C(1) << 33)

typedef struct oddity {
    char text[CHANGE_BYTES]; /* NAME=VALUE */
    bool is_endless;         /* a kernel that loops that often is not at fault */
    bool is_wild;            /* no two kernels need agree on the result */
    bool is_ordinary;        /* as an example is */
} oddity;

/* Each makes change number `which` to the operand or attribute, and is false past the last. */
typedef bool change_fn(const ptxrt_kernel_spec *kernel, uint32_t index, size_t which, call *request,
                       oddity *made);

static void set_rank(tensor *array, uint32_t rank, int64_t new_size)
{
    tensor old = *array;

    array->rank = rank;
    for (uint32_t from_end = 1; from_end <= rank; from_end++)
        array->shape[rank - from_end] =
            from_end <= old.rank ? old.shape[old.rank - from_end] : new_size;
}

static bool change_shape(tensor *array, size_t which)
{
    int64_t *first = &array->shape[0], *last = &array->shape[array->rank ? array->rank - 1 : 0];
    const uint32_t ranks[] = {0, 1, array->rank + (array->rank < PTXRT_MAX_RANK), PTXRT_MAX_RANK};
    const struct {
        int64_t *size, value;
    } sizes[] = {
        {last, 0},  {last, 1},  {last, *last + 1},   {last, *last / 2},  {last, HUGE_SIZE},
        {first, 0}, {first, 1}, {first, *first + 1}, {first, HUGE_SIZE},
    };

    if (which < LENGTH_OF(ranks))
        set_rank(array, ranks[which], ranks[which] == PTXRT_MAX_RANK ? 1 : 2);
    else if ((which -= LENGTH_OF(ranks)) < LENGTH_OF(sizes))
        *sizes[which].size = sizes[which].value;
    else
        return false;
    return true;
}

static bool change_operand(const ptxrt_kernel_spec *kernel, uint32_t index, size_t which,
                           call *request, oddity *made)
{
    operand *item = call_find_operand(request, schema_operand(kernel, index)->name);
    uint32_t dtype = 0;

    /* First each dtype that the schema promises, then the shapes. */
    for (; dtype < PTXRT_DTYPE_COUNT; dtype++)
        if (item->dtypes & PTXRT_DTYPE_BIT(dtype) && which-- == 0)
            break;
    if (dtype == NO_DTYPE && !change_shape(&item->host, which))
        return false;
    if (dtype != NO_DTYPE && item->flags & PTXRT_OPERAND_KERNEL_DTYPE)
        request->dtype = dtype;
    if (dtype != NO_DTYPE)
        item->host.dtype = dtype;
    snprintf(made->text, sizeof made->text, "%s=%s", item->name, tensor_describe(&item->host).text);
    return true;
}

static ptxrt_arg *arg_named(call *request, const char *name)
{
    for (size_t i = 0; i < request->arg_count; i++)
        if (strcmp(request->args[i].name, name) == 0)
            return &request->args[i];
    return &request->args[request->arg_count++];
}

static bool change_attribute(const ptxrt_kernel_spec *kernel, uint32_t index, size_t which,
                             call *request, oddity *made)
{
    static const int64_t integers[] = {0, 1, -1, 3, -9, 9, INT64_MIN, INT64_MAX};
    static const double reals[] = {0.5, 0, -1, NAN, INFINITY, 1e300};
    static const int64_t lists[][2] = {{0, 0}, {0, -1}};
    const ptxrt_attribute_spec *spec = schema_attribute(kernel, index);
    ptxrt_arg *arg = arg_named(request, spec->name);
    char *text = made->text;

    append(text, CHANGE_BYTES, "%s=", spec->name);
    made->is_ordinary = spec->type == PTXRT_ATTRIBUTE_ENUM || spec->type == PTXRT_ATTRIBUTE_BOOL;
    if (spec->type == PTXRT_ATTRIBUTE_ENUM && spec->choices[which]) {
        *arg = ptxrt_word(spec->name, spec->choices[which]);
        append(text, CHANGE_BYTES, "%s", spec->choices[which]);
    } else if (spec->type == PTXRT_ATTRIBUTE_BOOL && which < 2) {
        *arg = ptxrt_bool(spec->name, which);
        append(text, CHANGE_BYTES, "%s", which ? "true" : "false");
    } else if (spec->type == PTXRT_ATTRIBUTE_DOUBLE && which < LENGTH_OF(reals)) {
        *arg = ptxrt_float(spec->name, reals[which]);
        append(text, CHANGE_BYTES, "%g", reals[which]);
        made->is_wild = !(fabs(reals[which]) <= 1);
    } else if (spec->type <= PTXRT_ATTRIBUTE_INT_LIST && which < LENGTH_OF(integers)) {
        *arg = spec->type == PTXRT_ATTRIBUTE_INT ? ptxrt_int(spec->name, integers[which])
                                                 : ptxrt_ints(spec->name, &integers[which], 1);
        append(text, CHANGE_BYTES, "%" PRId64, integers[which]);
        made->is_endless = integers[which] == INT64_MIN || integers[which] == INT64_MAX;
    } else if (spec->type == PTXRT_ATTRIBUTE_INT_LIST &&
               (which -= LENGTH_OF(integers)) < LENGTH_OF(lists)) {
        *arg = ptxrt_ints(spec->name, lists[which], 2);
        append(text, CHANGE_BYTES, "%" PRId64 ",%" PRId64, lists[which][0], lists[which][1]);
    } else if (spec->type == PTXRT_ATTRIBUTE_INT_LIST && which == LENGTH_OF(lists)) {
        *arg = ptxrt_ints(spec->name, lists[0], 0);
    } else {
        return false;
    }
    return true;
}

/* Lets the outputs and the strides follow the change, and keeps indices within any shape. */
static void loosen(call *request)
{
    for (operand *item = request->operands; item < request->operands + request->operand_count;
         item++) {
        item->layout = (view){0};
        item->in_place_of = NULL;
        if (!is_input(item)) {
            item->source = FROM_KERNEL;
            item->arg->value.tensor = NULL;
        } else if (dtype_is_integer(item->host.dtype) && item->source == FROM_RANDOM) {
            item->source = FROM_CONSTANT;
        }
    }
}

static bool is_small(const call *request)
{
    for (size_t i = 0; i < request->operand_count; i++)
        if (tensor_count(&request->operands[i].host) > MOST_ELEMENTS_RUN)
            return false;
    return true;
}

static bool has_reason(checker *self, const example *odd, const ptxrt_device *device)
{
    probe asked = probe_of(self, odd, device, 0);
    answers heard;

    probe_plan(&asked, (manner){0}, &heard);
    return heard.status == PTXRT_OK || heard.has_reason ||
           check_finding(self,
                         "Call host->set_reason() first, naming the argument and what it needs.",
                         "it refused the call without a reason");
}

static bool try_odd_call(checker *self, const example *odd, uint32_t sm, const oddity *change)
{
    ptxrt_device *target = check_device(self, PTXRT_DEVICE_TARGET, sm);
    call *request = odd->request;
    ptxrt_report *plan = NULL;
    results got;

    loosen(request);
    if (!target || !call_shape_inputs(request))
        return true;
    self->log->steps++;
    ptxrt_status status = call_shape_outputs(request);
    if (status == PTXRT_OK)
        status = ptxrt_explain(target, request->kernel, request->args, request->arg_count, &plan);
    ptxrt_report_free(plan);
    if (status == PTXRT_INVALID || status == PTXRT_UNSUPPORTED)
        return has_reason(self, odd, target);
    if (status != PTXRT_OK)
        return check_failure(self, status);

    ptxrt_device *emulator = check_device(self, PTXRT_DEVICE_EMULATOR, sm);
    if (!emulator || change->is_endless || !is_small(request) || !call_load(request))
        return true;
    verdict outcome = trial_run(self, odd, (setting){.device = emulator}, &got);
    if (outcome == TRIAL_PASSED &&
        ((change->is_ordinary && !is_free_of_nan(self, odd, emulator, &got)) ||
         (!change->is_wild && !agrees_with_built_in(self, odd, &got))))
        outcome = TRIAL_FAILED;
    results_free(&got);
    if (outcome == TRIAL_FAILED)
        check_add_remedy(self, "If the call is wrong, refuse it in validate().");
    return outcome != TRIAL_FAILED;
}

static bool try_changes(checker *self, const example *sample, change_fn *change, uint32_t index)
{
    const ptxrt_kernel_spec *kernel = sample->kernel->spec;
    uint32_t sm = example_target(self, sample, PTXRT_DEVICE_TARGET, PREFERRED_SM);
    bool ok = true, more = sm != 0;

    for (size_t which = 0; ok && more; which++) {
        example odd = *sample;
        oddity made = {0};
        odd.request = example_call(self, sample->kernel, sample->text);
        more = odd.request && change(kernel, index, which, odd.request, &made);
        if (more) {
            odd.text = odd.spelling = text_of("%s, but with %s", sample->text, made.text);
            check_doing(self, "%s %s, for sm_%u", kernel->name, odd.text, sm);
            ok = try_odd_call(self, &odd, sm, &made);
        }
        example_free(&odd);
    }
    return ok;
}

/* Whether no earlier example of the kernel has that operand; with no name, whether there is none.
 */
static bool is_first_with(const checker *self, const example *sample, const char *name)
{
    bool first = true;

    for (const char *const *text = sample->kernel->spec->examples; first && *text != sample->text;
         text++) {
        call *earlier = example_call(self, sample->kernel, *text);
        first = !earlier || (name && !call_find_operand(earlier, name));
        call_destroy(earlier);
    }
    return first;
}

static bool try_example(checker *self, const example *sample)
{
    const ptxrt_kernel_spec *kernel = sample->kernel->spec;
    uint32_t attributes = is_first_with(self, sample, NULL) ? kernel->attribute_count : 0;
    bool ok = true;

    for (uint32_t i = 0; ok && i < kernel->operand_count; i++) {
        const operand *item = call_find_operand(sample->request, schema_operand(kernel, i)->name);
        if (item && is_input(item) && is_first_with(self, sample, item->name))
            ok = try_changes(self, sample, change_operand, i);
    }
    for (uint32_t i = 0; ok && i < attributes; i++)
        ok = try_changes(self, sample, change_attribute, i);
    return ok;
}

void check_refusals(checker *self)
{
    check_each_example(self, try_example);
}
