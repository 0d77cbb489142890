/* ptxrt bench */
#include "bench.h"

bool command_bench(invocation *self)
{
    ptxrt_report *plan = open_call(self) && open_device(self, false) ? explain_call(self) : NULL;

    if (!plan)
        return false;
    bool emulated = ptxrt_device_describe(self->device)->kind == PTXRT_DEVICE_EMULATOR;
    json_t *answer = describe_call(self);
    json_put(answer, "plugin", json_text(plan->provider->plugin->name));
    json_put(answer, "launches", json_integer((json_int_t)plan->launch_count));
    json_put(answer, "least_bytes", json_integer((json_int_t)plan->least_bytes));

    bool ok = (emulated ? bench_count : bench_time)(self, plan, answer);
    if (ok && !self->json)
        printf("%s on %s\n", self->request->kernel, name_device(self).text);
    if (ok)
        print_answer(self, answer, emulated ? bench_print_counts : bench_print_times);
    else
        json_decref(answer);
    ptxrt_report_free(plan);
    return ok;
}
