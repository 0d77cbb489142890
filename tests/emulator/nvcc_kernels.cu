// Kernels whose PTX comes from nvcc, so that the emulator meets code that our writer did not shape.
// After a change here, run in this folder:
//     nvcc -ptx -arch=sm_90 -o nvcc_kernels.ptx nvcc_kernels.cu
#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

namespace cg = cooperative_groups;

struct rows {
    const float *x;
    float *y;
    int columns;
    float scale;
};

template <typename Merge> __device__ float block_fold(float value, float *partials, Merge merge)
{
    for (int step = 16; step; step /= 2)
        value = merge(value, __shfl_xor_sync(~0u, value, step));
    if (threadIdx.x % warpSize == 0)
        partials[threadIdx.x / warpSize] = value;
    __syncthreads();
    value = partials[0];
    for (int i = 1; i < blockDim.x / warpSize; i++)
        value = merge(value, partials[i]);
    __syncthreads();
    return value;
}

extern "C" __global__ void __launch_bounds__(256, 2) row_softmax(rows r)
{
    extern __shared__ float staged[];
    __shared__ float partials[8];
    size_t start = (size_t)blockIdx.x * r.columns;
    float top = -INFINITY, sum = 0;

    for (int i = threadIdx.x; i < r.columns; i += blockDim.x)
        top = fmaxf(top, staged[i] = __ldg(r.x + start + i) * r.scale);
    top = block_fold(top, partials, [](float a, float b) { return fmaxf(a, b); });
    for (int i = threadIdx.x; i < r.columns; i += blockDim.x)
        sum += staged[i] = expf(staged[i] - top);
    sum = block_fold(sum, partials, [](float a, float b) { return a + b; });
    for (int i = threadIdx.x; i < r.columns; i += blockDim.x)
        r.y[start + i] = staged[i] / sum;
}

// nvcc's own maths library: much bit twiddling and directed rounding.
extern "C" __global__ void functions(const float *x, double *y, int count)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;

    if (i >= count)
        return;
    double wide = x[i];
    y[8 * i] = erff(x[i]);
    y[8 * i + 1] = tanhf(x[i]);
    y[8 * i + 2] = log1pf(fabsf(x[i]));
    y[8 * i + 3] = exp(wide);
    y[8 * i + 4] = log(fabs(wide));
    y[8 * i + 5] = erf(wide);
    y[8 * i + 6] = __half2float(__hmul(__float2half(x[i]), __float2half(2)));
    y[8 * i + 7] = __high2float(__hadd2(__float2bfloat162_rn(x[i]), __float2bfloat162_rn(x[i])));
}

// Each thread sorts 16 keys in local memory, and counts its median in a shared histogram.
extern "C" __global__ void median_histogram(const unsigned char *keys, unsigned *counts)
{
    __shared__ unsigned bins[256];
    unsigned char own[16];

    for (int i = threadIdx.x; i < 256; i += blockDim.x)
        bins[i] = 0;
    __syncthreads();
#pragma unroll 1
    for (int i = 0; i < 16; i++) {
        unsigned char key = keys[(blockIdx.x * blockDim.x + threadIdx.x) * 16 + i];
        int at = i;

        for (; at && own[at - 1] > key; at--)
            own[at] = own[at - 1];
        own[at] = key;
    }
    atomicAdd(&bins[own[8]], 1);
    int odd = __syncthreads_count(own[8] & 1);
    for (int i = threadIdx.x; i < 256; i += blockDim.x)
        atomicAdd(&counts[i], bins[i]);
    if (threadIdx.x == 0)
        atomicAdd(&counts[256], odd);
}

// Each block stages its tile, and writes the next block's in reverse.
extern "C" __global__ void __cluster_dims__(4) rotate_tiles(const int4 *x, int4 *y)
{
    __shared__ int4 tile[64];
    cg::cluster_group cluster = cg::this_cluster();
    int at = blockIdx.x * 64 + threadIdx.x;

    __pipeline_memcpy_async(&tile[threadIdx.x], &x[at], sizeof(int4));
    __pipeline_commit();
    __pipeline_wait_prior(0);
    cluster.sync();
    y[at] = cluster.map_shared_rank(tile, (cluster.block_rank() + 1) % 4)[63 - threadIdx.x];
    cluster.sync();
}
