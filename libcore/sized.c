#include "sized.h"

enum { LARGEST_SIZE = 4096 };

ptxrt_status sized_check(const void *given, size_t least_size, const char *type)
{
    uint32_t size = *(const uint32_t *)given;

    if (size < least_size || size > LARGEST_SIZE)
        return fail(PTXRT_INVALID, "%s.size is %u; set it to sizeof(%s)", type, size, type);
    return PTXRT_OK;
}

ptxrt_status options_check(const options_kind *kind, const void *given)
{
    const uint32_t *head = given;

    TRY(sized_check(given, kind->least_size, kind->type));
    bool newer = (head[1] & ~kind->known_flags) != 0;
    for (size_t i = kind->size; i < head[0]; i++)
        newer |= ((const unsigned char *)given)[i] != 0;
    if (newer)
        return fail(PTXRT_UNSUPPORTED,
                    "%s sets a flag or field that ptxrt %s does not have; zero it, or upgrade",
                    kind->type, PACKAGE_VERSION);
    return PTXRT_OK;
}
