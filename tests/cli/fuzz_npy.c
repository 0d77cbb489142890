/* libFuzzer target: any bytes as a .npy file. What reads must also survive a write and a read. */
#include "tensors/npy.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool read_bytes(const void *data, size_t size, tensor *array)
{
    FILE *stream = fmemopen((void *)data, size, "rb");
    npy_header header;

    if (!stream)
        return false;
    bool read = npy_read_header(stream, &header) && npy_read_data(stream, &header, array);
    fclose(stream);
    return read;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tensor array, again;
    char *saved = NULL;
    size_t saved_bytes = 0;

    if (!read_bytes(data, size, &array))
        return 0;
    FILE *stream = open_memstream(&saved, &saved_bytes);
    if (!npy_write(stream, &array) || fclose(stream) != 0 ||
        !read_bytes(saved, saved_bytes, &again) ||
        strcmp(tensor_describe(&array).text, tensor_describe(&again).text) != 0 ||
        memcmp(array.data, again.data, tensor_bytes(&array)) != 0)
        abort();
    tensor_convert(&array, (uint32_t)(size % PTXRT_DTYPE_COUNT));
    tensor_free_data(&array);
    tensor_free_data(&again);
    free(saved);
    return 0;
}
