#include "schema.h"

#include <string.h>
#include <strings.h>

int schema_find_operand(const ptxrt_kernel_spec *kernel, const char *name)
{
    for (uint32_t i = 0; i < kernel->operand_count; i++)
        if (strcmp(schema_operand(kernel, i)->name, name) == 0)
            return (int)i;
    return -1;
}

int schema_find_attribute(const ptxrt_kernel_spec *kernel, const char *name)
{
    for (uint32_t i = 0; i < kernel->attribute_count; i++)
        if (strcmp(schema_attribute(kernel, i)->name, name) == 0)
            return (int)i;
    return -1;
}

int schema_find_choice(const ptxrt_attribute_spec *attribute, const char *word)
{
    for (int i = 0; attribute->choices[i]; i++)
        if (strcasecmp(attribute->choices[i], word) == 0)
            return i;
    return -1;
}

const ptxrt_kernel_spec *schema_provider(const ptxrt_runtime *runtime, const char *kernel,
                                         size_t index)
{
    const ptxrt_kernel_info *info = NULL;

    return ptxrt_kernel_find(runtime, kernel, index, &info) == PTXRT_OK && info ? info->spec : NULL;
}
