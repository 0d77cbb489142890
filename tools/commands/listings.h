#ifndef TOOLS_LISTINGS_H
#define TOOLS_LISTINGS_H

#include "command.h"

/* "on", "off", "shadowed" or "broken". */
const char *state_name(ptxrt_state state);

#endif
