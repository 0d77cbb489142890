/* The names of results. The cause of one is in last_fault(). */
#include "driver.h"

#include <string.h>

#define ROW(name, value) {#name, name},
static const struct {
    const char *name;
    int value;
} constants[] = {CUDA_CONSTANTS(ROW)};

static CUresult name_result(CUresult error, const char **name)
{
    REQUIRE(name);
    *name = NULL;
    for (size_t i = 0; i < LENGTH_OF(constants); i++)
        if (constants[i].value == error && !strncmp(constants[i].name, "CUDA_", strlen("CUDA_")))
            *name = constants[i].name;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
    return name_result(error, name);
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    RETURN_IF_FAILED(name_result(error, text));
    *text = error ? "refused by the emulator" : "no error";
    return CUDA_SUCCESS;
}
