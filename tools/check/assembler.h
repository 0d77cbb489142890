/* Compiles PTX as the driver does: to relocatable code with `ptxas -c`, and then through `nvlink`.
 * That can take more registers than `ptxas` alone, and spill where it does not. */
#ifndef TOOLS_CHECK_ASSEMBLER_H
#define TOOLS_CHECK_ASSEMBLER_H

#include <stddef.h>
#include <stdint.h>

typedef enum assembly_outcome {
    ASSEMBLY_LINKED,
    ASSEMBLY_NO_LINKER, /* ptxas took it, and nvlink is not on PATH */
    ASSEMBLY_REFUSED,
    ASSEMBLY_TOO_NEW, /* for this ptxas */
    ASSEMBLY_NOT_RUN
} assembly_outcome;

typedef struct assembly {
    assembly_outcome outcome;
    /* The most of any function. */
    unsigned long registers, stack_bytes, spill_bytes;
    char log[3072]; /* what the tools said, or why they did not run */
} assembly;

/* For the module's own target; `sm` serves if it names none. */
assembly assemble_ptx(const char *ptx, uint32_t sm);

/* With `ptxas` alone, into a whole cubin that the caller frees. That is NULL on failure. */
assembly assemble_cubin(const char *ptx, uint32_t sm, void **cubin, size_t *bytes);

#endif
