#include "command.h"

#include <stdlib.h>
#include <string.h>

/* What emit and explain plan for when there is no device at all. */
static const char nominal_device[] = "target:sm_90";

static void log_message(void *user, ptxrt_log_level level, const char *message)
{
    (void)user;
    if (level <= PTXRT_LOG_NOTICE)
        tell("%s%s", level == PTXRT_LOG_WARNING ? "warning: " : "", message);
}

bool open_runtime(invocation *self)
{
    ptxrt_open_options how = {
        .size = sizeof how,
        .config_file = self->typed.value[OPTION_CONFIG],
        .log = log_message,
        .publish_directory = self->typed.value[OPTION_TO],
        .assemble = self->assemble,
        .assemble_user = self->assemble_user,
    };

    return succeeded(ptxrt_open(&how, &self->runtime));
}

const char *default_device(const invocation *self)
{
    const ptxrt_setting *setting;
    const char *name = "auto";

    for (size_t i = 0; (setting = ptxrt_setting_at(self->runtime, i)); i++)
        if (!strcmp(setting->section, "device") && !strcmp(setting->key, "default") &&
            strcmp(setting->origin, "default") != 0)
            name = setting->value;
    return name;
}

bool open_device(invocation *self, bool only_plans)
{
    const char *named = self->typed.value[OPTION_DEVICE],
               *target = self->typed.value[OPTION_TARGET];

    if (named && target)
        return fail_usage("give --device or --target, not both");
    char *name =
        target ? text_of("target:%s", target) : text_of("%s", named ? named : default_device(self));
    ptxrt_status status = ptxrt_device_open(self->runtime, name, &self->device);
    free(name);

    if (only_plans && !named && !target &&
        (status == PTXRT_NO_DRIVER || status == PTXRT_NOT_FOUND)) {
        tell("%s; planning for %s instead", ptxrt_last_error(), nominal_device);
        status = ptxrt_device_open(self->runtime, nominal_device, &self->device);
    }
    if (status == PTXRT_INVALID)
        return fail_usage("%s", ptxrt_last_error());
    if (!succeeded(status))
        return false;
    const ptxrt_device_info *info = ptxrt_device_describe(self->device);
    return only_plans || info->kind != PTXRT_DEVICE_TARGET ||
           fail_usage("%s serves only emit and explain; emulator:sm_%u can run kernels", info->name,
                      info->target->sm);
}

bool open_call(invocation *self)
{
    if (!open_runtime(self))
        return false;
    self->request = call_parse(self->runtime, &self->typed);
    return self->request && call_is_single(self->request) && call_shape(self->request);
}

void close_invocation(invocation *self)
{
    call_destroy(self->request);
    ptxrt_device_close(self->device);
    ptxrt_close(self->runtime);
}

device_title name_device(const invocation *self)
{
    const ptxrt_device_info *info = ptxrt_device_describe(self->device);
    device_title title = {""};

    append(title.text, sizeof title.text, "%s", info->name);
    if (info->kind == PTXRT_DEVICE_CUDA)
        append(title.text, sizeof title.text, " (%s)", info->model);
    return title;
}

ptxrt_report *explain_call(const invocation *self)
{
    const call *request = self->request;
    ptxrt_report *plan = NULL;

    return succeeded(ptxrt_explain(self->device, request->kernel, request->args, request->arg_count,
                                   &plan))
               ? plan
               : NULL;
}

json_t *describe_call(const invocation *self)
{
    const ptxrt_device_info *info = ptxrt_device_describe(self->device);

    return allocated(json_pack("{s:o, s:o, s:o}", "kernel", json_text(self->request->kernel),
                               "device", json_text(info->name), "model", json_text(info->model)));
}

void print_answer(const invocation *self, json_t *answer, void (*print_text)(const json_t *answer))
{
    if (self->json)
        print_json(allocated(answer), PLAIN_DIGITS);
    else
        print_text(allocated(answer));
    json_decref(answer);
}
