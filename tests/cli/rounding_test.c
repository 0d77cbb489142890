/* Conversions between dtypes round once, to nearest even. */
#include "support/suite.h"
#include "tensors/element.h"

#include <math.h>

static const struct {
    uint32_t dtype;
    uint16_t infinity;
    long double past_largest; /* what infinity's bits would mean in a wider format */
} halves[] = {{PTXRT_F16, 0x7c00, 0x1p16L}, {PTXRT_BF16, 0x7f80, 0x1p128L}};

static uint16_t bits_of(uint32_t dtype, long double value)
{
    uint16_t bits;

    element_set(dtype, &bits, 0, value);
    return bits;
}

/* The values beside each tie differ from it by less than a double can show. */
START_TEST(every_half_and_every_tie)
{
    uint32_t dtype = halves[_i].dtype;

    for (uint16_t low = 0; low < halves[_i].infinity; low++) {
        uint16_t high = low + 1;
        long double below = element_get(dtype, &low, 0);
        long double above =
            high == halves[_i].infinity ? halves[_i].past_largest : element_get(dtype, &high, 0);
        long double tie = (below + above) / 2;
        if (!(below < above) || bits_of(dtype, below) != low ||
            bits_of(dtype, -below) != (low | 0x8000) ||
            bits_of(dtype, tie) != (low % 2 ? high : low) ||
            bits_of(dtype, nextafterl(tie, 0)) != low ||
            bits_of(dtype, nextafterl(tie, INFINITY)) != high)
            ck_abort_msg("%s rounds wrongly after 0x%04x", ptxrt_dtype_name(dtype), low);
    }
}
END_TEST

static const struct {
    long double value;
    uint32_t dtype;
    uint16_t bits;
} known_bits[] = {
    {1, PTXRT_F16, 0x3c00},         {65504, PTXRT_F16, 0x7bff},     {0x1p-24, PTXRT_F16, 0x0001},
    {1e300, PTXRT_F16, 0x7c00},     {1e-300, PTXRT_F16, 0x0000},    {-INFINITY, PTXRT_F16, 0xfc00},
    {NAN, PTXRT_F16, 0x7e00},       {1, PTXRT_BF16, 0x3f80},        {3.14159, PTXRT_BF16, 0x4049},
    {0x1p-133, PTXRT_BF16, 0x0001}, {INFINITY, PTXRT_BF16, 0x7f80}, {NAN, PTXRT_BF16, 0x7fc0},
};

START_TEST(known_values)
{
    ck_assert_uint_eq(bits_of(known_bits[_i].dtype, known_bits[_i].value), known_bits[_i].bits);
}
END_TEST

static const struct {
    uint32_t dtype;
    long double least, most;
} integer_ranges[] = {
    {PTXRT_I8, INT8_MIN, INT8_MAX}, {PTXRT_I32, INT32_MIN, INT32_MAX}, {PTXRT_U16, 0, UINT16_MAX},
    {PTXRT_U64, 0, UINT64_MAX},     {PTXRT_I64, INT64_MIN, INT64_MAX},
};

START_TEST(integers_fit_exactly)
{
    uint32_t dtype = integer_ranges[_i].dtype;
    long double least = integer_ranges[_i].least, most = integer_ranges[_i].most;

    ck_assert(element_fits(dtype, least) && element_fits(dtype, most));
    ck_assert(!element_fits(dtype, least - 1) && !element_fits(dtype, most + 1));
    ck_assert(!element_fits(dtype, 0.5) && !element_fits(dtype, NAN));
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("rounding");
    TCase *all = add_case(suite, "all");

    tcase_add_loop_test(all, every_half_and_every_tie, 0, COUNT_OF(halves));
    tcase_add_loop_test(all, known_values, 0, COUNT_OF(known_bits));
    tcase_add_loop_test(all, integers_fit_exactly, 0, COUNT_OF(integer_ranges));
    return run_suite(suite);
}
