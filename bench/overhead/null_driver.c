/* A libcuda.so.1 that poses as an H100 and does nothing, so that only ptxrt's own time is left. */
#include "driver/cuda_api.h"

#define LAUNCH_FUNCTION(X) X(cuLaunchKernel, ())
#define NUMBER(name, parameters) NULL_##name,
enum { CUDA_FUNCTIONS(NUMBER) LAUNCH_FUNCTION(NUMBER) };

enum { HANDLE = 0x10000 };

static const int attributes[] = {
    [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
    [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 132,
    [CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE] = 50 << 20,
    [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = 2048,
    [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 9,
    [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] = 228 << 10,
    [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR] = 65536,
    [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = 227 << 10,
    [CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED] = 1,
    [CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH] = 1,
};

/* Every answer goes through one of the first three arguments, which are integers or pointers. */
static inline __attribute__((always_inline)) void answer(int function, void *a, void *b, void *c)
{
    static char cubin[16];
    static uintptr_t allocations;

    switch (function) {
    case NULL_cuDriverGetVersion:
        *(int *)a = 13000;
        break;
    case NULL_cuDeviceGetCount:
        *(int *)a = 1;
        break;
    case NULL_cuDeviceGet:
    case NULL_cuFuncGetAttribute:
        *(int *)a = 0;
        break;
    case NULL_cuDeviceGetAttribute:
        *(int *)a = attributes[(int)(uintptr_t)b];
        break;
    case NULL_cuCtxGetId:
        *(unsigned long long *)b = 1;
        break;
    case NULL_cuLinkComplete:
        *(void **)b = cubin;
        *(size_t *)c = sizeof cubin;
        break;
    case NULL_cuMemAlloc_v2:
        *(uintptr_t *)a = ++allocations << 36;
        break;
    case NULL_cuDeviceTotalMem_v2:
    case NULL_cuDevicePrimaryCtxRetain:
    case NULL_cuCtxGetCurrent:
    case NULL_cuModuleLoadData:
    case NULL_cuModuleGetFunction:
    case NULL_cuMemPoolCreate:
    case NULL_cuMemAllocFromPoolAsync:
        *(uintptr_t *)a = HANDLE;
        break;
    default:
        break;
    }
}

#define DEFINE(name, parameters)                                                                   \
    __attribute__((visibility("default"))) CUresult name(void *a, void *b, void *c);               \
    CUresult name(void *a, void *b, void *c)                                                       \
    {                                                                                              \
        answer(NULL_##name, a, b, c);                                                              \
        return CUDA_SUCCESS;                                                                       \
    }
CUDA_FUNCTIONS(DEFINE)
LAUNCH_FUNCTION(DEFINE)
