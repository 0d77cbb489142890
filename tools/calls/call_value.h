/* The part of NAME=VALUE after the sign. */
#ifndef TOOLS_CALL_VALUE_H
#define TOOLS_CALL_VALUE_H

#include "call.h"

bool parse_operand_value(call *request, operand *item, const char *text);

/* Sets the call's next argument, but does not count it. */
bool parse_attribute_value(call *request, const ptxrt_attribute_spec *spec, const char *text);

#endif
