/* A product as the state (fraction, exponent), which stands for fraction * 2^exponent. Threads take
 * the factors out of order, so a plain product could overflow on its way to an ordinary result. */
#include "ops.h"

enum { FRACTION, EXPONENT };
/* A subnormal's fraction can be as small as 2^-22, and this many of them cannot underflow. */
enum { FACTORS_PER_GROUP = 4 };

typedef struct format {
    ptx_type bits;
    int fraction_bits;
    int64_t bias;
} format;

static format format_of(ptx_value x)
{
    return x.type == PTX_F64 ? (format){PTX_S64, 52, 1023} : (format){PTX_S32, 23, 127};
}

/* Scales x exactly to between 1 and 4, and adds what that took off, with the format's bias, to
 * *exponents (s32). A subnormal stays below 2; zero, infinity and NaN stay as they are. */
static ptx_value take_exponent(ptx_value x, ptx_value *exponents)
{
    format f = format_of(x);
    int64_t unit = INT64_C(1) << f.fraction_bits;
    ptx_value field = ptx_and(ptx_reinterpret(x, f.bits), (2 * f.bias + 1) * unit);

    field = ptx_min(field, (2 * f.bias - 1) * unit);
    *exponents = ptx_add(*exponents, ptx_convert(ptx_shr(field, f.fraction_bits), PTX_S32));
    return ptx_mul(x, ptx_reinterpret(ptx_sub(2 * f.bias * unit, field), x.type));
}

/* Brings a product of fractions back into range, after `taken` calls of take_exponent(). */
static ptx_state normalise(ptx_value product, ptx_value exponents, int taken)
{
    ptx_value fraction = take_exponent(product, &exponents);

    exponents = ptx_sub(exponents, (taken + 1) * format_of(product).bias);
    return (ptx_state){2, {fraction, ptx_convert(exponents, PTX_S64)}};
}

static ptx_state lift(const ptx_batch *elements, const ptx_reducer *self)
{
    ptx_value exponents = ptx_constant(elements->first_column.writer, PTX_S32, 0);
    ptx_value product = take_exponent(elements->values.at[0], &exponents);
    int taken = 1;

    (void)self;
    for (int i = 1; i < elements->values.count; i++, taken++) {
        if (i % FACTORS_PER_GROUP == 0) {
            product = take_exponent(product, &exponents);
            taken++;
        }
        product = ptx_mul(product, take_exponent(elements->values.at[i], &exponents));
    }
    return normalise(product, exponents, taken);
}

static ptx_state merge(ptx_state a, ptx_state b, const void *self)
{
    ptx_value product = ptx_mul(a.at[FRACTION], b.at[FRACTION]);
    ptx_state merged = normalise(product, ptx_constant(product.writer, PTX_S32, 0), 0);
    ptx_value earlier = ptx_add(a.at[EXPONENT], b.at[EXPONENT]);

    (void)self;
    merged.at[EXPONENT] = ptx_add(merged.at[EXPONENT], earlier);
    return merged;
}

const ptx_reducer product_reducer = {lift, merge, .padding = 1};

static ptx_value times_power_of_two(ptx_value x, ptx_value exponent)
{
    format f = format_of(x);

    return ptx_mul(x, ptx_reinterpret(ptx_shl(ptx_add(exponent, f.bias), f.fraction_bits), x.type));
}

/* Two factors reach both overflow and the subnormals. */
ptx_value product_finish(ptx_state state, ptx_value divisor)
{
    format f = format_of(state.at[FRACTION]);
    ptx_value exponent = ptx_max(ptx_min(state.at[EXPONENT], 2 * f.bias), 2 - 2 * f.bias);

    (void)divisor;
    exponent = ptx_convert(exponent, f.bits);
    ptx_value half = ptx_shr(exponent, 1);
    ptx_value result = times_power_of_two(state.at[FRACTION], half);
    return times_power_of_two(result, ptx_sub(exponent, half));
}
