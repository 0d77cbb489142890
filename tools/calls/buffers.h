/* A call's operands in a device's memory. */
#ifndef TOOLS_BUFFERS_H
#define TOOLS_BUFFERS_H

#include "call.h"

/* NaN in every float dtype, so that a kernel that uses what lies between elements shows. */
enum { INPUT_GAP_FILL = 0xff };

typedef struct buffers {
    ptxrt_device *device;
    call *request;
    void *memory[PTXRT_MAX_OPERANDS];
} buffers;

/* `bytes` as ptxrt_alloc() would align them. */
size_t buffer_pitch(size_t bytes);

/* Copies, and waits until that is done. */
bool buffer_copy(ptxrt_device *device, void *to, const void *from, size_t bytes);

/* Fails if the operand, or its view, is larger than this machine's memory. */
bool operand_check_memory(const operand *item);

/* Makes `sets` copies of a loaded call's operands, and selects the first. Free them whether or not
 * this succeeds. */
bool buffers_create(buffers *held, ptxrt_device *device, call *request, size_t sets);
void buffers_free(buffers *held);

/* Points the call's arguments at one set. */
void buffers_select(const buffers *held, size_t set);

/* Gives each output its host data, from the first set. */
bool buffers_download(const buffers *held);

#endif
