#ifndef TOOLS_PRINT_H
#define TOOLS_PRINT_H

#include "tensor.h"

#include <stdio.h>

/* Nested in brackets, with the middle of each long axis left out if the tensor is large. */
void print_tensor(FILE *stream, const tensor *array);

#endif
