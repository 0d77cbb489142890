/* The elements that follow a .npy header. */
#include "npy.h"

#include "failure.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

enum { FIRST_READ_BYTES = 1 << 16, DATA_ALIGNMENT = 64, PREAMBLE_BYTES = NPY_MAGIC_BYTES + 4 };

static bool check_length(const tensor *array, size_t held)
{
    if (held < tensor_bytes(array))
        return fail("it is truncated: %s takes %zu bytes, and only %zu follow the header",
                    tensor_describe(array).text, tensor_bytes(array), held);
    if (held > tensor_bytes(array))
        return fail("it has trailing data after its %s array; save one array to a file",
                    tensor_describe(array).text);
    return true;
}

/* The buffer grows as data arrives, so a header that lies costs no memory, even on a pipe. */
static bool read_elements(FILE *stream, tensor *array)
{
    size_t one_too_many = tensor_bytes(array) + 1, held = 0, room = 0;

    while (held == room && room < one_too_many) {
        room = MIN(MAX(2 * room, FIRST_READ_BYTES), one_too_many);
        char *grown = realloc(array->data, room);
        if (!grown)
            return fail("out of memory for %s", tensor_describe(array).text);
        array->data = grown;
        held += fread(grown + held, 1, room - held, stream);
    }
    return ferror(stream) ? fail("%s", strerror(errno)) : check_length(array, held);
}

static void swap_bytes(tensor *array)
{
    size_t size = ptxrt_dtype_bytes(array->dtype), bytes = tensor_bytes(array);
    uint8_t *data = array->data;

    for (size_t start = 0; start < bytes; start += size)
        for (size_t low = start, high = start + size - 1; low < high; low++, high--) {
            uint8_t kept = data[low];
            data[low] = data[high];
            data[high] = kept;
        }
}

/* A copy, not a strided view, so that the kernel and its last bits are those of a C-order file. */
static bool make_row_major(tensor *array)
{
    size_t size = ptxrt_dtype_bytes(array->dtype);
    int64_t strides[PTXRT_MAX_RANK], count = tensor_count(array);
    tensor rows = *array;

    if (!tensor_allocate_data(&rows))
        return false;
    for (uint32_t axis = 0; axis < array->rank; axis++)
        strides[axis] = axis ? strides[axis - 1] * array->shape[axis - 1] : 1;
    for (int64_t i = 0; i < count; i++)
        memcpy((char *)rows.data + i * size,
               (char *)array->data + tensor_offset(array, strides, i) * size, size);
    tensor_free_data(array);
    *array = rows;
    return true;
}

bool npy_read_data(FILE *stream, const npy_header *header, tensor *array)
{
    struct stat file;

    *array = header->array;
    if (fstat(fileno(stream), &file) == 0 && S_ISREG(file.st_mode) &&
        !check_length(array, (size_t)MAX(file.st_size - ftello(stream), 0)))
        return false;
    bool read = tensor_check_memory(array) && read_elements(stream, array);
    if (read && header->swapped)
        swap_bytes(array);
    if (read && (!header->fortran_order || make_row_major(array)))
        return true;
    tensor_free_data(array);
    return false;
}

bool npy_write(FILE *stream, const tensor *array)
{
    uint32_t size = ptxrt_dtype_bytes(array->dtype);
    char text[512] = "";

    append(text, sizeof text, "{'descr': '%c%c%u', 'fortran_order': False, 'shape': (",
           size == 1 ? '|' : NPY_NATIVE_ORDER, npy_kind(array->dtype), size);
    for (uint32_t axis = 0; axis < array->rank; axis++)
        append(text, sizeof text, "%s%" PRId64, axis ? ", " : "", array->shape[axis]);
    append(text, sizeof text, "%s), }", array->rank == 1 ? "," : "");

    int length = (int)roundup(PREAMBLE_BYTES + strlen(text) + 1, DATA_ALIGNMENT) - PREAMBLE_BYTES;
    fprintf(stream, "%s%c%c%c%c%-*s\n", NPY_MAGIC, 1, 0, length & 0xff, length >> 8, length - 1,
            text);
    fwrite(array->data, 1, tensor_bytes(array), stream);
    return (fflush(stream) == 0 && !ferror(stream)) || fail("%s", strerror(errno));
}
