#include "cases.h"

#include <math.h>
#include <string.h>

enum { OPERAND_X, OPERAND_Y, OPERAND_WEIGHT };

static const struct {
    uint32_t dtype;
    int rows, columns;
    bool has_weight, in_place;
    int skew;
    double epsilon;
    const char *strategy;
} results[] = {
    {PTXRT_F32, 4, 1000, true, false, 0, 1e-6, "auto"},
    {PTXRT_F32, 3, 1, false, false, 0, 0, "auto"},
    {PTXRT_F32, 33, 7, true, true, 1, 0.5, "auto"},
    {PTXRT_F32, 2, 4099, true, true, 3, 1e-6, "split"},
    {PTXRT_F32, 1, 70001, false, false, 0, 1e-6, "auto"},
    {PTXRT_F16, 5, 197, true, false, 1, 1e-5, "warp"},
    {PTXRT_BF16, 3, 4096, true, true, 0, 1e-5, "block"},
    {PTXRT_F64, 2, 513, true, false, 0, 1e-3, "auto"},
};

START_TEST(matches_the_formula)
{
    int columns = results[_i].columns;
    matrix x, y, weight;

    matrix_create(&x, results[_i].dtype, results[_i].rows, columns, results[_i].skew);
    matrix_create(&y, x.dtype, results[_i].rows, columns, 0);
    matrix_create(&weight, x.dtype, 1, columns, 0);
    matrix result = y;
    if (results[_i].in_place)
        result.tensor = x.tensor;
    ptxrt_arg args[] = {ptxrt_tensor("x", &x.tensor), ptxrt_tensor("y", &result.tensor),
                        ptxrt_float("epsilon", results[_i].epsilon),
                        ptxrt_word("strategy", results[_i].strategy),
                        ptxrt_tensor("weight", &weight.tensor)};
    ck_assert_ok(ptxrt_run(device, "rmsnorm", args, 4 + results[_i].has_weight, NULL));
    matrix_fetch(&result);

    for (int64_t start = 0; start < x.count; start += columns) {
        const double *row = x.values + start;
        double sum = 0;
        for (int i = 0; i < columns; i++)
            sum += row[i] * row[i];
        double rms = sqrt(sum / columns + results[_i].epsilon);
        for (int i = 0; i < columns; i++)
            expect_element(&result, start + i,
                           row[i] / rms * (results[_i].has_weight ? weight.values[i] : 1));
    }
    matrix_free(&x);
    matrix_free(&y);
    matrix_free(&weight);
}
END_TEST

static const struct {
    int rank, weight_columns;
    double epsilon;
    const char *cause;
} refusals[] = {
    {0, 1, 0, "x is a scalar"},
    {2, 9, 0, "weight"},
    {2, 8, -1, "epsilon is -1"},
    {2, 8, NAN, "epsilon is nan"},
};

START_TEST(refuses_bad_calls)
{
    matrix x, weight;

    matrix_create(&x, PTXRT_F32, 2, 8, 0);
    matrix_create(&weight, PTXRT_F32, 1, refusals[_i].weight_columns, 0);
    x.tensor.ndim = refusals[_i].rank;
    ptxrt_arg args[] = {ptxrt_tensor("x", &x.tensor), ptxrt_tensor("y", &x.tensor),
                        ptxrt_tensor("weight", &weight.tensor),
                        ptxrt_float("epsilon", refusals[_i].epsilon)};
    ck_assert_int_eq(ptxrt_run(device, "rmsnorm", args, COUNT_OF(args), NULL), PTXRT_INVALID);
    ck_assert_msg(strstr(ptxrt_last_error(), refusals[_i].cause), "%s", ptxrt_last_error());
    matrix_free(&x);
    matrix_free(&weight);
}
END_TEST

static const struct {
    uint32_t dtype;
    int rows, columns;
    bool has_weight;
} traffic[] = {
    {PTXRT_BF16, 32, 4096, false},
    {PTXRT_BF16, 32, 4096, true},
    {PTXRT_F32, 128, 1025, false},
    {PTXRT_F32, 8, 32000, false},
};

/* Softmax's own bounds. The emulator has no cache, so it counts the weight once for each row. */
START_TEST(moves_each_byte_once)
{
    ptxrt_emulator_counts counts = {.size = sizeof counts};
    matrix x, y, weight;

    matrix_create(&x, traffic[_i].dtype, traffic[_i].rows, traffic[_i].columns, 0);
    matrix_create(&y, x.dtype, traffic[_i].rows, traffic[_i].columns, 0);
    matrix_create(&weight, x.dtype, 1, traffic[_i].columns, 0);
    ptxrt_arg args[] = {ptxrt_tensor("x", &x.tensor), ptxrt_tensor("y", &y.tensor),
                        ptxrt_tensor("weight", &weight.tensor)};
    ck_assert_ok(ptxrt_emulate(device, "rmsnorm", args, 2 + traffic[_i].has_weight, NULL, &counts));

    uint64_t bytes = x.count * ptxrt_dtype_bytes(x.dtype);
    uint64_t moved = counts.total.read_bytes + counts.total.written_bytes;
    uint64_t weight_bytes = counts.operands[OPERAND_WEIGHT].read_bytes;
    ck_assert_uint_eq(counts.launches, 1);
    ck_assert_uint_eq(counts.operands[OPERAND_Y].written_bytes, bytes);
    ck_assert_uint_ge(counts.operands[OPERAND_X].read_bytes, bytes);
    ck_assert_uint_eq(weight_bytes, traffic[_i].has_weight ? bytes : 0);
    ck_assert_double_le(moved - weight_bytes, 1.05 * 2 * bytes);
    ck_assert_double_ge(counts.total.wide_bytes, 0.9 * moved);
    ck_assert_uint_le(counts.instructions, 30 * x.count);
    matrix_free(&x);
    matrix_free(&y);
    matrix_free(&weight);
}
END_TEST

static void open_rmsnorm(void)
{
    open_example("rmsnorm");
}

void add_rmsnorm_cases(Suite *suite)
{
    TCase *cases = add_case(suite, "rmsnorm");

    tcase_add_checked_fixture(cases, open_rmsnorm, close_example);
    tcase_add_loop_test(cases, matches_the_formula, 0, COUNT_OF(results));
    tcase_add_loop_test(cases, refuses_bad_calls, 0, COUNT_OF(refusals));
}

void add_rmsnorm_traffic_cases(Suite *suite)
{
    TCase *cases = add_case(suite, "rmsnorm traffic");

    tcase_add_checked_fixture(cases, open_rmsnorm, close_example);
    tcase_add_loop_test(cases, moves_each_byte_once, 0, COUNT_OF(traffic));
}
