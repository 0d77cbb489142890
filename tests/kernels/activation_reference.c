#include "activation_reference.h"

#include <math.h>

const char *const activation_names[ACTIVATION_COUNT] = {"none", "relu", "gelu", "gelu_tanh",
                                                        "silu"};

activation activation_of(const test_call *call, activation fallback)
{
    for (int kind = 0; kind < ACTIVATION_COUNT; kind++)
        if (call_word_is(call, "activation", activation_names[kind], false))
            return (activation)kind;
    return fallback;
}

/* z * gate(z). A gate below f32's least normal number may flush to 0, hence the floor. */
static activated gated(long double z, long double gate, long double gate_slope)
{
    return (activated){z * gate, gate + z * gate_slope, gate + fabsl(z * gate_slope) + 1e-30L};
}

static activated logistic(long double z, long double argument, long double argument_slope)
{
    long double gate = 1 / (1 + expl(-argument)), rest = 1 / (1 + expl(argument));

    return gated(z, gate, gate * rest * argument_slope);
}

activated activate(activation kind, long double z)
{
    const long double pi = acosl(-1), steepness = 2 * sqrtl(2 / pi), cubic = 0.044715L;

    if (kind == NONE)
        return (activated){z, 1, 1};
    if (kind == RELU || isinf(z))
        return (activated){z < 0 ? 0 : z, z > 0, z > 0};
    if (kind == GELU)
        return gated(z, erfcl(-z / sqrtl(2)) / 2, expl(-z * z / 2) / sqrtl(2 * pi));
    if (kind == GELU_TANH)
        return logistic(z, steepness * (z + cubic * z * z * z),
                        steepness * (1 + 3 * cubic * z * z));
    return logistic(z, z, 1);
}
