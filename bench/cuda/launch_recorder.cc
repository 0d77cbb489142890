// Stands in for the CUDA 13 runtime under CUB, and tells its caller what CUB would launch.
#include <cuda_runtime_api.h>
#include <map>

namespace
{
struct Device {
    int sm, multiprocessors;
    int (*resident_blocks)(const char *entry, int threads);
    void (*launch)(const char *entry, unsigned blocks, unsigned threads, void **arguments);
} device;
dim3 next_grid, next_block;

// Kernels register before this file's own globals need be constructed.
const char *&entry_of(const void *function)
{
    static std::map<const void *, const char *> entries;
    return entries[function];
}
} // namespace

extern "C" {
void pose_as(int sm, int multiprocessors, decltype(Device::resident_blocks) resident_blocks,
             decltype(Device::launch) launch)
{
    device = {sm, multiprocessors, resident_blocks, launch};
}

void __cudaRegisterFunction(void **, const void *function, char *, const char *entry)
{
    entry_of(function) = entry;
}

cudaError_t __cudaGetKernel(const void **kernel, const void *function)
{
    *kernel = function;
    return cudaSuccess;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block)
{
    next_grid = grid, next_block = block;
    return 0;
}

cudaError_t __cudaLaunchKernel(const void *kernel, dim3, dim3, void **arguments)
{
    device.launch(entry_of(kernel), next_grid.x, next_block.x, arguments);
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *kernel,
                                                                   int threads, size_t, unsigned)
{
    *blocks = device.resident_blocks(entry_of(kernel), threads);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int)
{
    *value = device.multiprocessors;
    return attribute == cudaDevAttrMultiProcessorCount ? cudaSuccess : cudaErrorNotSupported;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, const void *)
{
    attributes->ptxVersion = device.sm;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *number)
{
    *number = 0;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    *count = 1;
    return cudaSuccess;
}

#define SUCCEEDS(name, ...)                                                                        \
    cudaError_t name(__VA_ARGS__)                                                                  \
    {                                                                                              \
        return cudaSuccess;                                                                        \
    }
SUCCEEDS(cudaSetDevice, int)
SUCCEEDS(cudaGetLastError)
SUCCEEDS(cudaPeekAtLastError)
SUCCEEDS(__cudaPopCallConfiguration)
SUCCEEDS(__cudaRegisterFatBinary)
SUCCEEDS(__cudaRegisterFatBinaryEnd)
SUCCEEDS(__cudaRegisterVar)
SUCCEEDS(__cudaUnregisterFatBinary)
}
