#include "cases.h"

#include <stdlib.h>

/* A driver that is installed but fails is no reason to skip. */
static bool lacks_gpu(void)
{
    ptxrt_runtime *runtime;
    int count = 0;
    ptxrt_status status = ptxrt_open(NULL, &runtime);

    if (status == PTXRT_OK)
        status = ptxrt_device_count(runtime, &count);
    ptxrt_close(runtime);
    return status == PTXRT_NO_DRIVER || (status == PTXRT_OK && count == 0);
}

int main(void)
{
    if (lacks_gpu())
        return skip_suite("there is no GPU");

    /* CUDA does not survive a fork. */
    setenv("CK_FORK", "no", 1);
    Suite *suite = suite_create("example plugins on the GPU");
    device_name = "cuda:0";
    add_rmsnorm_cases(suite);
    add_softmax128_cases(suite);
    return run_suite(suite);
}
