/* libFuzzer target: any bytes as a calls file, so its lines, words, options and NAME=VALUE pairs,
 * against the built-in plugins' schemas. It opens none of the files that the input names. */
#include "calls/call.h"
#include "calls/calls_file.h"

#include <stdlib.h>

enum { MOST_STEPS = 64, MOST_LOADED_ELEMENTS = 4096 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void use(call *request)
{
    uint64_t steps = 1, expected = call_step_count(request);
    bool small = true;

    while (steps <= MOST_STEPS && call_step(request))
        steps++;
    if (steps <= MOST_STEPS && steps != expected)
        abort();
    for (size_t i = 0; i < request->operand_count; i++)
        if (request->operands[i].source == FROM_FILE)
            return;
    if (!call_shape(request))
        return;
    for (size_t i = 0; i < request->operand_count; i++)
        small = small && tensor_count(&request->operands[i].host) <= MOST_LOADED_ELEMENTS;
    if (small && !call_load(request))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const ptxrt_open_options how = {.size = sizeof how, .config_file = "/dev/null"};
    static ptxrt_runtime *runtime;
    static calls_file file;
    line_result result;
    options typed;

    if (!runtime && (ptxrt_open(&how, &runtime) != PTXRT_OK || !ptxrt_kernel_at(runtime, 0)))
        abort();
    file.stream = fmemopen((void *)data, size, "r");
    if (!file.stream)
        return 0;
    while ((result = calls_file_next(&file, &typed)) == LINE_CALL || result == LINE_MISTAKE) {
        call *request = result == LINE_CALL ? call_parse(runtime, &typed) : NULL;
        if (request)
            use(request);
        call_destroy(request);
    }
    fclose(file.stream);
    return 0;
}
