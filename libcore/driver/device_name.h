/* The names of devices, such as "cuda:1" and "emulator:sm_90,sms=132". */
#ifndef LIBCORE_DEVICE_NAME_H
#define LIBCORE_DEVICE_NAME_H

#include "emulator_api.h"
#include "error.h"

enum { DEVICE_NAME_BYTES = 80, EMULATOR_DEFAULT_SM = 90 };

typedef struct device_name {
    ptxrt_device_kind kind;
    bool automatic;
    uint32_t ordinal;   /* of a GPU */
    emulator_pose pose; /* a bare target has only the SM */
} device_name;

ptxrt_status device_name_parse(const char *text, device_name *name);

/* The one spelling of a name. */
void device_name_print(const device_name *name, char text[DEVICE_NAME_BYTES]);

/* Reads "sm_90". */
ptxrt_status target_parse_sm(const char *text, uint32_t *sm);

#endif
