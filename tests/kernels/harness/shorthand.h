/* Views that suit any shape, written after a tensor as "@" and a list joined by commas:
 *   offN    starts N elements past an aligned address
 *   padN    leaves N elements after each row
 *   step    leaves one after each element
 *   swap    stores the last two dimensions transposed
 *   flipD   runs dimension D backwards
 *   sameD   repeats one slice along dimension D, as broadcasting does
 *   lazy    takes no memory until touched, for sizes past memory */
#ifndef HARNESS_SHORTHAND_H
#define HARNESS_SHORTHAND_H

#include "tensor.h"

/* Gives a shaped tensor the view that the list stands for. An empty one is row-major. */
void shorthand_apply(tensor *t, const char *list);

#endif
