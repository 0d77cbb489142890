/* Reading kernels' schemas. */
#ifndef TOOLS_SCHEMA_H
#define TOOLS_SCHEMA_H

#include <ptxrt/ptxrt.h>

static inline const ptxrt_operand_spec *schema_operand(const ptxrt_kernel_spec *kernel,
                                                       uint32_t index)
{
    return PTXRT_AT(ptxrt_operand_spec, kernel->operands, kernel->operand_size, index);
}

static inline const ptxrt_attribute_spec *schema_attribute(const ptxrt_kernel_spec *kernel,
                                                           uint32_t index)
{
    return PTXRT_AT(ptxrt_attribute_spec, kernel->attributes, kernel->attribute_size, index);
}

/* Whether --dtype converts an operand with these PTXRT_OPERAND_* flags. */
static inline bool follows_dtype(uint32_t flags)
{
    return flags & (PTXRT_OPERAND_KERNEL_DTYPE | PTXRT_OPERAND_FOLLOWS_DTYPE);
}

/* The index of that name, or -1. */
int schema_find_operand(const ptxrt_kernel_spec *kernel, const char *name);
int schema_find_attribute(const ptxrt_kernel_spec *kernel, const char *name);

/* The index of an enum's word in either letter case, or -1. */
int schema_find_choice(const ptxrt_attribute_spec *attribute, const char *word);

/* Provider number `index` of a kernel, or NULL. */
const ptxrt_kernel_spec *schema_provider(const ptxrt_runtime *runtime, const char *kernel,
                                         size_t index);

#endif
