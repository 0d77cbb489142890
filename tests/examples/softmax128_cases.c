#include "cases.h"

#include <math.h>

enum { NVCC_SM = 75, NVCC_PTX_VERSION = 90 };

static const struct {
    bool is_taken;
    uint32_t dtype;
    int rows, columns, skew;
    double scale; /* left out where 1 */
} calls[] = {
    {true, PTXRT_F32, 7, 128, 0, 1},    {true, PTXRT_F32, 64, 128, 4, 1},
    {false, PTXRT_F32, 7, 127, 0, 1},   {false, PTXRT_F32, 7, 256, 0, 1},
    {false, PTXRT_F32, 7, 128, 1, 1},   {false, PTXRT_F64, 7, 128, 0, 1},
    {false, PTXRT_F32, 7, 128, 0, 0.5},
};

static void expect_provider(const ptxrt_arg *args, size_t count, bool is_taken)
{
    const ptxrt_target *target = ptxrt_device_describe(device)->target;
    bool can_read = target->sm >= NVCC_SM && target->driver_ptx_version >= NVCC_PTX_VERSION;
    ptxrt_report *report;

    ck_assert(can_read || ptxrt_device_describe(device)->kind == PTXRT_DEVICE_CUDA);
    ck_assert_ok(ptxrt_explain(device, "softmax", args, count, &report));
    ck_assert_str_eq(report->provider->plugin->name,
                     is_taken && can_read ? "softmax128" : "softmax");
    ptxrt_report_free(report);
}

/* Whoever takes the call, the answer is the same, for a masked column, a dead row and a NaN too. */
START_TEST(takes_one_shape)
{
    int columns = calls[_i].columns;
    double scale = calls[_i].scale;
    matrix x, y;

    matrix_create(&x, calls[_i].dtype, calls[_i].rows, columns, calls[_i].skew);
    matrix_create(&y, x.dtype, calls[_i].rows, columns, 0);
    for (int i = columns - 1; i < 2 * columns; i++)
        x.values[i] = -INFINITY;
    x.values[2 * columns + 5] = NAN;
    matrix_send(&x);
    ptxrt_arg args[] = {ptxrt_tensor("x", &x.tensor), ptxrt_tensor("y", &y.tensor),
                        ptxrt_float("scale", scale)};
    size_t count = scale == 1 ? 2 : 3;
    expect_provider(args, count, calls[_i].is_taken);
    ck_assert_ok(ptxrt_run(device, "softmax", args, count, NULL));
    matrix_fetch(&y);

    for (int64_t start = 0; start < x.count; start += columns) {
        double sum = 0;
        for (int i = 0; i < columns; i++)
            sum += exp(scale * x.values[start + i]);
        for (int i = 0; i < columns; i++)
            expect_element(&y, start + i, exp(scale * x.values[start + i]) / sum);
    }
    matrix_free(&x);
    matrix_free(&y);
}
END_TEST

static void open_softmax128(void)
{
    open_example("softmax128");
}

void add_softmax128_cases(Suite *suite)
{
    TCase *cases = add_case(suite, "softmax128");

    tcase_add_checked_fixture(cases, open_softmax128, close_example);
    tcase_add_loop_test(cases, takes_one_shape, 0, COUNT_OF(calls));
}
