#include "reduction_reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *const reductions[REDUCTIONS] = {"sum",  "max",      "min",    "prod",
                                            "mean", "l1norm",   "l2norm", "logsumexp",
                                            "var",  "linfnorm", "argmax", "argmin"};

/* The elements of one output. */
typedef struct group {
    const double *x;
    int64_t count;
    double correction;
} group;

/* The result, and the size that its error is relative to. */
typedef struct answer {
    long double value, size;
} answer;

typedef long double term_fn(long double x, long double parameter);

/* Pairwise, so that the reference's own error stays far below the f64 bound at any length. */
static long double total(const double *x, int64_t count, term_fn *term, long double parameter)
{
    if (count <= 1)
        return count ? term(x[0], parameter) : 0;
    return total(x, count / 2, term, parameter) +
           total(x + count / 2, count - count / 2, term, parameter);
}

static long double gap(long double x, long double from)
{
    return x - from;
}

static long double distance(long double x, long double from)
{
    return fabsl(x - from);
}

static long double squared_gap(long double x, long double from)
{
    return (x - from) * (x - from);
}

static long double exponential(long double x, long double from)
{
    return exp((double)(x - from));
}

static answer sum(group g)
{
    return (answer){total(g.x, g.count, gap, 0), total(g.x, g.count, distance, 0)};
}

static answer mean(group g)
{
    answer all = sum(g);

    return (answer){all.value / g.count, all.size / g.count};
}

static answer l1norm(group g)
{
    long double norm = total(g.x, g.count, distance, 0);

    return (answer){norm, norm};
}

static answer l2norm(group g)
{
    long double norm = sqrtl(total(g.x, g.count, squared_gap, 0));

    return (answer){norm, norm};
}

static answer linfnorm(group g)
{
    double largest = 0;

    for (int64_t i = 0; i < g.count; i++)
        largest = isnan(g.x[i]) || fabs(g.x[i]) > largest ? fabs(g.x[i]) : largest;
    return (answer){largest, largest};
}

static int64_t first_best(group g, double sign)
{
    int64_t best = 0;

    for (int64_t i = 1; i < g.count && !isnan(g.x[best]); i++)
        best = isnan(g.x[i]) || sign * g.x[i] > sign * g.x[best] ? i : best;
    return best;
}

static answer argmax(group g)
{
    return (answer){first_best(g, 1), 0};
}

static answer argmin(group g)
{
    return (answer){first_best(g, -1), 0};
}

static answer max(group g)
{
    return (answer){g.count ? g.x[first_best(g, 1)] : -INFINITY, 0};
}

static answer min(group g)
{
    return (answer){g.count ? g.x[first_best(g, -1)] : INFINITY, 0};
}

static answer prod(group g)
{
    long double fraction = 1;
    long exponent = 0;

    for (int64_t i = 0; i < g.count; i++) {
        int step = 0;
        fraction = frexpl(fraction * g.x[i], &step);
        exponent += isfinite(fraction) ? step : 0;
    }
    long double product = scalblnl(fraction, exponent > 9999 ? 9999 : exponent);
    return (answer){product, fminl(fabsl(product), 0x1p1023L) * (1 + g.count / 100.0L)};
}

static answer logsumexp(group g)
{
    long double top = max(g).value;
    long double value = isfinite(top) ? top + logl(total(g.x, g.count, exponential, top)) : top;

    return (answer){value, 1 + fabsl(value)};
}

static answer var(group g)
{
    long double centre = mean(g).value;
    long double drift = total(g.x, g.count, gap, centre);
    long double squares = total(g.x, g.count, squared_gap, centre) - drift * drift / g.count;
    long double value = squares / fmax((double)g.count - g.correction, 0);

    return (answer){value, value};
}

static const struct {
    answer (*reference)(group g);
    double f32_bound, f64_bound;
} definitions[REDUCTIONS] = {
    {sum, 1e-5, 1e-13},  {max, 0, 0},           {min, 0, 0},           {prod, 1e-5, 1e-13},
    {mean, 1e-5, 1e-13}, {l1norm, 1e-5, 1e-13}, {l2norm, 1e-5, 1e-13}, {logsumexp, 2e-5, 1e-12},
    {var, 2e-4, 2e-12},  {linfnorm, 0, 0},      {argmax, 0, 0},        {argmin, 0, 0},
};

void make_factors_plausible(test_call *call)
{
    tensor *x = call_tensor(call, "x");

    if (strcmp(call->kernel, "reduce_prod") != 0)
        return;
    double *values = tensor_values(x, x);
    for (int64_t i = 0; i < x->count; i++)
        tensor_set(x, i, copysign(exp2(values[i] / 40), values[i]));
    free(values);
}

/* x's values with the reduced axes moved last. */
static double *grouped_values(test_call *call, int64_t *group_size)
{
    const tensor *x = call_tensor(call, "x");
    const ptxrt_arg *axis = call_attribute(call, "axis");
    uint32_t axes = axis ? 0 : UINT32_MAX;
    tensor moved = *x;
    int at = 0;

    for (uint32_t i = 0; axis && x->rank && i < axis->count; i++)
        axes |= 1u << (axis->value.integers[i] + x->rank) % x->rank;
    *group_size = 1;
    for (uint32_t goes = 0; goes <= 1; goes++)
        for (int d = 0; d < x->rank; d++)
            if ((axes >> d & 1) == goes) {
                moved.shape[at] = x->shape[d];
                moved.strides[at++] = x->strides[d];
                *group_size *= goes ? x->shape[d] : 1;
            }
    return tensor_values(&moved, &moved);
}

void expect_reduction(test_call *call)
{
    const tensor *x = call_tensor(call, "x"), *y = call_tensor(call, "y");
    group g = {.correction = call_real(call, "correction", 0)};
    double *values = grouped_values(call, &g.count);
    int op = 0;

    while (op + 1 < REDUCTIONS && strcmp(call->kernel + strlen("reduce_"), reductions[op]) != 0)
        op++;
    if (g.count)
        ck_assert_int_eq(y->count * g.count, x->count);
    double bound = bound_for(x, y, definitions[op].f32_bound, definitions[op].f64_bound);
    for (int64_t i = 0; i < y->count; i++) {
        g.x = values + i * g.count;
        answer wanted = definitions[op].reference(g);
        bool is_narrowed = bound == 0 && x->dtype == PTXRT_F64 && y->dtype < PTXRT_F64;
        long double allowed =
            is_narrowed ? half_ulp(PTXRT_F32, (double)wanted.value) : bound * wanted.size;
        expect_element(call, y, i, wanted.value, (double)allowed, x->dtype == PTXRT_F64);
    }
    free(values);
}

void run_reduction(test_call *call, ptxrt_device *device)
{
    call_run(call, device);
    expect_reduction(call);
    call_free(call);
}
