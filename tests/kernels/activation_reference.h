/* The activations and their slopes in long double. */
#ifndef ACTIVATION_REFERENCE_H
#define ACTIVATION_REFERENCE_H

#include "harness/call.h"

typedef enum activation { NONE, RELU, GELU, GELU_TANH, SILU, ACTIVATION_COUNT } activation;

extern const char *const activation_names[ACTIVATION_COUNT];

typedef struct activated {
    long double value, slope;
    long double slope_terms; /* the sum of the sizes of the slope's terms */
} activated;

activation activation_of(const test_call *call, activation fallback);
activated activate(activation kind, long double z);

#endif
