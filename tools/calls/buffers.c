#include "buffers.h"

#include "failure.h"

#include <sys/param.h>

size_t buffer_pitch(size_t bytes)
{
    return roundup(MAX(bytes, 1), PTXRT_SCRATCH_ALIGNMENT);
}

bool buffer_copy(ptxrt_device *device, void *to, const void *from, size_t bytes)
{
    return bytes == 0 || (succeeded(ptxrt_copy(device, to, from, bytes, NULL)) &&
                          succeeded(ptxrt_synchronize(device, NULL)));
}

static bool place(buffers *held, size_t index, size_t sets)
{
    operand *item = &held->request->operands[index];

    if (!tensor_check_memory(&item->host))
        return false;
    size_t bytes = tensor_bytes(&item->host), pitch = buffer_pitch(bytes);
    if (!succeeded(ptxrt_alloc(held->device, pitch * sets, &held->memory[index])))
        return false;
    held->pitch[index] = pitch;
    item->view.device = ptxrt_device_describe(held->device)->memory;
    operand_show(item, held->memory[index]);
    for (size_t set = 0; is_input(item) && set < sets; set++)
        if (!buffer_copy(held->device, (char *)held->memory[index] + set * pitch, item->host.data,
                         bytes))
            return false;
    tensor_free_data(&item->host);
    return true;
}

bool buffers_create(buffers *held, ptxrt_device *device, call *request, size_t sets)
{
    *held = (buffers){.device = device, .request = request};
    for (size_t i = 0; i < request->operand_count; i++)
        if (!place(held, i, sets))
            return fail_in("%s", request->operands[i].name);
    return true;
}

void buffers_free(buffers *held)
{
    for (size_t i = 0; i < PTXRT_MAX_OPERANDS; i++)
        if (held->memory[i])
            ptxrt_free(held->device, held->memory[i]);
}

void buffers_select(const buffers *held, size_t set)
{
    for (size_t i = 0; i < held->request->operand_count; i++)
        held->request->operands[i].view.data = (char *)held->memory[i] + set * held->pitch[i];
}

bool buffers_download(const buffers *held)
{
    for (size_t i = 0; i < held->request->operand_count; i++) {
        operand *item = &held->request->operands[i];
        tensor *host = &item->host;
        if (is_output(item) &&
            !(tensor_allocate_data(host) &&
              buffer_copy(held->device, host->data, held->memory[i], tensor_bytes(host))))
            return fail_in("%s", item->name);
    }
    return true;
}
