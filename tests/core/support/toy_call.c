#include "toy_call.h"

#include <string.h>

enum { FACTOR = 3 };

ptxrt_status toy_allocate(toy_call *call)
{
    static int64_t shape[] = {TOY_COUNT};

    call->options.size = sizeof call->options;
    call->x = (DLTensor){.device = ptxrt_device_describe(call->device)->memory,
                         .ndim = 1,
                         .dtype = ptxrt_dtype_to_dlpack(PTXRT_F32),
                         .shape = shape};
    ptxrt_status status = ptxrt_alloc(call->device, 2 * sizeof call->input, &call->x.data);
    call->y = call->x;
    call->y.byte_offset = sizeof call->input;
    return status;
}

ptxrt_status toy_release(toy_call *call)
{
    return ptxrt_free(call->device, call->x.data);
}

ptxrt_status toy_upload(toy_call *call, int seed)
{
    for (int i = 0; i < TOY_COUNT; i++)
        call->input[i] = (float)(i * i + seed % 1000);
    return ptxrt_copy(call->device, call->x.data, call->input, sizeof call->input,
                      call->options.stream);
}

ptxrt_status toy_launch(toy_call *call)
{
    ptxrt_arg args[] = {ptxrt_tensor("x", &call->x), ptxrt_tensor("y", &call->y),
                        ptxrt_float("factor", FACTOR), ptxrt_int("variant", call->variant),
                        call->extra};

    return ptxrt_run(call->device, call->kernel, args, call->extra.name ? 5 : 4, &call->options);
}

ptxrt_status toy_verify(toy_call *call)
{
    float output[TOY_COUNT];
    bool reversed = strstr(call->kernel, "reverse");
    ptxrt_status status = ptxrt_copy(call->device, output, (char *)call->y.data + sizeof output,
                                     sizeof output, call->options.stream);

    if (status == PTXRT_OK)
        status = ptxrt_synchronize(call->device, call->options.stream);
    for (int i = 0; status == PTXRT_OK && i < TOY_COUNT; i++) {
        if (output[reversed ? TOY_COUNT - 1 - i : i] !=
            FACTOR * call->input[i] + (float)call->variant)
            status = WRONG_ANSWER;
    }
    return status;
}

ptxrt_status toy_run(toy_call call)
{
    ptxrt_status status = toy_allocate(&call);

    if (status != PTXRT_OK)
        return status;
    status = toy_upload(&call, call.variant);
    if (status == PTXRT_OK)
        status = toy_launch(&call);
    if (status == PTXRT_OK)
        status = toy_verify(&call);
    ptxrt_status released = toy_release(&call);
    return status == PTXRT_OK ? released : status;
}
