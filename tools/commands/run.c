/* ptxrt run */
#include "calls/buffers.h"
#include "calls/save.h"
#include "command.h"
#include "tensors/print.h"

#include <inttypes.h>

static bool execute(const invocation *self)
{
    call *request = self->request;
    buffers held;
    bool ok = buffers_create(&held, self->device, request, 1) &&
              succeeded(ptxrt_run(self->device, request->kernel, request->args, request->arg_count,
                                  NULL)) &&
              succeeded(ptxrt_synchronize(self->device, NULL)) && buffers_download(&held);

    buffers_free(&held);
    return ok;
}

static json_t *json_element(const tensor *array, int64_t index)
{
    long double value = element_get(array->dtype, array->data, index);

    if (dtype_is_float(array->dtype))
        return json_number((double)value);
    if (array->dtype == PTXRT_BOOL)
        return json_boolean(value);
    return value > INT64_MAX ? json_sprintf("%" PRIu64, (uint64_t)value)
                             : json_integer((json_int_t)value);
}

static json_t *json_values(const tensor *array)
{
    json_t *values = json_array();
    int64_t count = tensor_count(array);

    for (int64_t i = 0; i < count; i++)
        json_add(values, json_element(array, i));
    return values;
}

static void print_outputs_as_json(const invocation *self)
{
    json_t *answer = describe_call(self), *outputs = json_array();
    int digits = F32_DIGITS;

    for (size_t i = 0; i < self->request->operand_count; i++) {
        const operand *item = &self->request->operands[i];
        if (!item->printed && !save_path(item))
            continue;
        json_t *output = json_tensor(item->name, &item->host);
        if (item->printed)
            json_put(output, "values", json_values(&item->host));
        else
            json_put(output, "file", json_text(item->path));
        json_add(outputs, output);
        if (item->host.dtype == PTXRT_F64)
            digits = F64_DIGITS;
    }
    json_put(answer, "outputs", outputs);
    print_json(answer, digits);
    json_decref(answer);
}

static void print_outputs(const invocation *self, FILE *stream)
{
    for (size_t i = 0; i < self->request->operand_count; i++) {
        const operand *item = &self->request->operands[i];
        if (item->printed) {
            fprintf(stream, "%s = %s\n", item->name, tensor_describe(&item->host).text);
            print_tensor(stream, &item->host);
        } else if (save_path(item)) {
            fprintf(stream, "%s = %s, saved as %s\n", item->name, tensor_describe(&item->host).text,
                    item->path);
        }
    }
    fprintf(stream, "%s ran on %s\n", self->request->kernel, name_device(self).text);
}

static size_t count_saved_to_stdout(const call *request)
{
    size_t count = 0;

    for (size_t i = 0; i < request->operand_count; i++) {
        const char *path = save_path(&request->operands[i]);
        count += path && is_standard_output(path);
    }
    return count;
}

bool command_run(invocation *self)
{
    if (!open_call(self))
        return false;
    size_t on_stdout = count_saved_to_stdout(self->request);
    if (on_stdout + self->json > 1)
        return fail_usage("standard output can carry one .npy file or the JSON, but no more");
    if (!save_check(self->request) || !open_device(self, false) || !call_load(self->request) ||
        !execute(self) || !save_outputs(self->request))
        return false;
    if (self->json)
        print_outputs_as_json(self);
    else
        print_outputs(self, on_stdout ? stderr : stdout);
    return true;
}
