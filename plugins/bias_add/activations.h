#ifndef BIAS_ADD_ACTIVATIONS_H
#define BIAS_ADD_ACTIVATIONS_H

#include <ptxrt/sdk.h>

enum { ACTIVATION_COUNT = 5 };

typedef ptx_value activation_fn(ptx_value z);

/* In one order. The names end with NULL. */
extern const char *const activation_names[ACTIVATION_COUNT + 1];
extern activation_fn *const activations[ACTIVATION_COUNT];

#endif
