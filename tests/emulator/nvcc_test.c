/* The PTX that nvcc wrote for nvcc_kernels.cu, against results computed here. */
#include "harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static CUfunction load_nvcc_entry(const char *name)
{
    char *text = read_source_file("nvcc_kernels.ptx");
    CUfunction function;
    CUresult result = load_entry(text, name, &function);

    free(text);
    ASSERT_OK(result);
    return function;
}

static void *device_array(size_t bytes)
{
    CUdeviceptr address;

    ASSERT_OK(driver.cuMemAlloc_v2(&address, bytes));
    return memset((void *)(uintptr_t)address, 0, bytes);
}

static float *random_floats(int count)
{
    unsigned short seed[3] = {1, 2, 3};
    float *x = device_array(count * sizeof *x);

    for (int i = 0; i < count; i++)
        x[i] = (float)(erand48(seed) * 10 - 5);
    return x;
}

static const int widths[] = {1, 33, 1000};

START_TEST(softmax_matches)
{
    enum { ROWS = 3 };
    int columns = widths[_i];
    struct {
        float *x, *y;
        int columns;
        float scale;
    } rows = {random_floats(ROWS * columns), device_array(ROWS * columns * sizeof(float)), columns,
              0.5F};

    ASSERT_OK(launch_with(load_nvcc_entry("row_softmax"),
                          (geometry){ROWS, 96, .shared_bytes = columns * sizeof(float)}, &rows,
                          sizeof rows));
    for (int start = 0; start < ROWS * columns; start += columns) {
        double sum = 0;

        for (int i = start; i < start + columns; i++)
            sum += exp(0.5 * rows.x[i]);
        for (int i = start; i < start + columns; i++)
            ck_assert_double_eq_tol(rows.y[i] * sum / exp(0.5 * rows.x[i]), 1, 2e-6);
    }
}

static double keep_bits(double value, int bits)
{
    int exponent;
    double fraction = frexp(value, &exponent);

    return ldexp(rint(ldexp(fraction, bits)), exponent - bits);
}

START_TEST(maths_library_matches)
{
    int count = 300;
    float *x = random_floats(count);
    double *y = device_array(sizeof(double) * 8 * count);
    CUlaunchConfig config = {5, 1, 1, 64, 1, 1, .hStream = NULL};

    ASSERT_OK(driver.cuLaunchKernelEx(&config, load_nvcc_entry("functions"),
                                      (void *[]){&x, &y, &count}, NULL));
    for (int i = 0; i < count; i++) {
        double a = x[i];
        double expected[] = {erf(a),       tanh(a), log1p(fabs(a)),       exp(a),
                             log(fabs(a)), erf(a),  2 * keep_bits(a, 11), 2 * keep_bits(a, 8)};

        for (int j = 0; j < 8; j++)
            ck_assert_double_eq_tol(y[8 * i + j] / expected[j], 1, j < 3 ? 3e-7 : 1e-15);
    }
}

static int compare_keys(const void *a, const void *b)
{
    return *(const unsigned char *)a - *(const unsigned char *)b;
}

START_TEST(local_arrays_and_atomics_match)
{
    enum { BLOCKS = 3, THREADS = 70, KEYS = BLOCKS * THREADS * 16 };
    unsigned short seed[3] = {4, 5, 6};
    unsigned char keys[KEYS];
    unsigned counts[257] = {0};
    unsigned expected[257] = {0};

    for (int i = 0; i < KEYS; i++)
        keys[i] = nrand48(seed);
    ASSERT_OK(run_on(load_nvcc_entry("median_histogram"), (geometry){BLOCKS, .threads = THREADS},
                     keys, sizeof keys, counts, sizeof counts));
    for (int i = 0; i < KEYS; i += 16) {
        qsort(keys + i, 16, 1, compare_keys);
        expected[keys[i + 8]]++;
        expected[256] += keys[i + 8] & 1;
    }
    ck_assert_mem_eq(counts, expected, sizeof counts);
}

START_TEST(clusters_and_async_copies_match)
{
    enum { BLOCKS = 8, WORDS = BLOCKS * 64 * 4 };
    float *x = random_floats(WORDS);
    float *y = device_array(WORDS * sizeof *y);

    ASSERT_OK(launch_on(load_nvcc_entry("rotate_tiles"), (geometry){BLOCKS, .threads = 64}, x, y));
    for (int i = 0; i < WORDS; i++) {
        int block = i / 256;
        int next = block / 4 * 4 + (block + 1) % 4;

        ck_assert_float_eq(y[i], x[next * 256 + (63 - i / 4 % 64) * 4 + i % 4]);
    }
}

int main(void)
{
    Suite *suite = suite_create("nvcc");
    TCase *kernels = add_emulated_case(suite, "kernels");

    tcase_add_loop_test(kernels, softmax_matches, 0, COUNT_OF(widths));
    tcase_add_test(kernels, maths_library_matches);
    tcase_add_test(kernels, local_arrays_and_atomics_match);
    tcase_add_test(kernels, clusters_and_async_copies_match);
    return run_suite(suite);
}
