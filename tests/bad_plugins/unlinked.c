/* Uses libm, and is linked without it. */
#include "copy_kernel.h"

#include <math.h>

__attribute__((used)) static double (*const root)(double) = cbrt;

const ptxrt_plugin ptxrt_plugin_descriptor = {PTXRT_PLUGIN_HEADER, COPY_FUNCTIONS};
