/* The activations that the bias_add and glu plugins share. */
#ifndef ACTIVATIONS_H
#define ACTIVATIONS_H

#include <ptxrt/sdk.h>

enum { ACTIVATION_NONE, ACTIVATION_SILU = 4, ACTIVATION_COUNT };

typedef struct activated {
    ptx_value value, slope;
} activated;

typedef activated activation_fn(ptx_value z);

/* In one order. The names end with NULL, and the labels start with a space. */
extern const char *const activation_names[ACTIVATION_COUNT + 1];
extern const char *const activation_labels[ACTIVATION_COUNT];
extern activation_fn *const activations[ACTIVATION_COUNT];

#endif
