#include "cases.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *device_name;
ptxrt_device *device;
static ptxrt_runtime *runtime;

void open_example(const char *name)
{
    char path[4096];
    ptxrt_open_options options = {sizeof options, PTXRT_OPEN_NO_DISK_CACHE, .plugin_file = path};

    snprintf(path, sizeof path, "%s/tests/examples/.libs/%s.so", BUILD_DIR, name);
    ck_assert_ok(ptxrt_open(&options, &runtime));
    ck_assert_ok(ptxrt_device_open(runtime, device_name, &device));
}

void close_example(void)
{
    ptxrt_close(runtime);
}

typedef union element {
    double f64;
    float f32;
    uint32_t f32_bits;
    uint16_t half;
} element;

/* Half types must hold the value exactly, as a normal number. */
static element encode(uint32_t dtype, double value)
{
    element single = {.f32 = (float)value};
    uint32_t bits = single.f32_bits;

    if (dtype == PTXRT_F16)
        return (element){.half = (bits >> 16 & 0x8000) | ((bits & 0x7fffffff) - (112 << 23)) >> 13};
    if (dtype == PTXRT_BF16)
        return (element){.half = bits >> 16};
    return dtype == PTXRT_F32 ? single : (element){.f64 = value};
}

static double decode(uint32_t dtype, element stored)
{
    if (dtype == PTXRT_F16) {
        int exponent = stored.half >> 10 & 31, fraction = stored.half & 1023;
        double size = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
        return stored.half >> 15 ? -size : size;
    }
    if (dtype == PTXRT_BF16)
        stored.f32_bits = (uint32_t)stored.half << 16;
    return dtype == PTXRT_F64 ? stored.f64 : stored.f32;
}

void matrix_create(matrix *made, uint32_t dtype, int64_t rows, int64_t columns, int skew)
{
    static unsigned short seed[3] = {1, 2, 3};
    size_t size = ptxrt_dtype_bytes(dtype);

    *made = (matrix){.shape = {rows, columns}, .dtype = dtype, .count = rows * columns};
    made->tensor = (DLTensor){.device = ptxrt_device_describe(device)->memory,
                              .ndim = 2,
                              .dtype = ptxrt_dtype_to_dlpack(dtype),
                              .shape = made->shape,
                              .byte_offset = skew * size};
    ck_assert_ok(ptxrt_alloc(device, (made->count + skew) * size, &made->tensor.data));
    made->values = calloc(made->count + 1, sizeof *made->values);
    ck_assert_ptr_nonnull(made->values);
    for (int64_t i = 0; i < made->count; i++)
        made->values[i] = (double)(nrand48(seed) % 256 * 2 - 255) / 64;
    matrix_send(made);
}

static void copy_now(void *to, const void *from, size_t bytes)
{
    ck_assert_ok(ptxrt_copy(device, to, from, bytes, NULL));
    ck_assert_ok(ptxrt_synchronize(device, NULL));
}

void matrix_send(const matrix *from)
{
    size_t size = ptxrt_dtype_bytes(from->dtype);
    char *bytes = malloc(from->count * size + 1);

    ck_assert_ptr_nonnull(bytes);
    for (int64_t i = 0; i < from->count; i++) {
        element stored = encode(from->dtype, from->values[i]);
        memcpy(bytes + i * size, &stored, size);
    }
    copy_now((char *)from->tensor.data + from->tensor.byte_offset, bytes, from->count * size);
    free(bytes);
}

void matrix_fetch(matrix *to)
{
    size_t size = ptxrt_dtype_bytes(to->dtype);
    char *bytes = calloc(to->count * size + 1, 1);

    ck_assert_ptr_nonnull(bytes);
    copy_now(bytes, (char *)to->tensor.data + to->tensor.byte_offset, to->count * size);
    for (int64_t i = 0; i < to->count; i++) {
        element stored = {0};
        memcpy(&stored, bytes + i * size, size);
        to->values[i] = decode(to->dtype, stored);
    }
    free(bytes);
}

void matrix_free(matrix *old)
{
    ck_assert_ok(ptxrt_free(device, old->tensor.data));
    free(old->values);
}

void expect_element(const matrix *got, int64_t index, double expected)
{
    static const double tolerances[] = {[PTXRT_F16] = 2e-5 + 0x1p-11,
                                        [PTXRT_BF16] = 2e-5 + 0x1p-8,
                                        [PTXRT_F32] = 2e-5,
                                        [PTXRT_F64] = 1e-12};
    double value = got->values[index];
    bool is_close = fabs(value - expected) <= tolerances[got->dtype] * fabs(expected);

    if (!is_close && !(isnan(value) && isnan(expected)))
        ck_abort_msg("element %lld is %.17g, not %.17g", (long long)index, value, expected);
}
