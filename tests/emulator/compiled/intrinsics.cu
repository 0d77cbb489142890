// Kernels made of calls, variables and CUDA's intrinsics.
#include <cassert>
#include <cstdio>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp8.h>
#include <mma.h>

// The emulator cannot run this, and must still run the rest.
extern "C" __global__ void product(const half *x, float *y)
{
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, row_major> b;
    fragment<accumulator, 16, 16, 16, float> sum;

    fill_fragment(sum, 0);
    load_matrix_sync(a, x, 16);
    load_matrix_sync(b, x, 16);
    mma_sync(sum, a, b, sum);
    store_matrix_sync(y, sum, 16, mem_row_major);
}

extern "C" __global__ void functions(const double *x, double *y)
{
    double a = x[threadIdx.x];

    y += 6 * threadIdx.x;
    y[0] = sin(a);
    y[1] = tan(a);
    y[2] = pow(fabs(a), 1.7);
    y[3] = cbrt(a);
    y[4] = fmod(a, 0.3);
    y[5] = cosf(a);
}

struct range {
    int *keys;
    int count;
};

__device__ __noinline__ int quicksort(range r)
{
    int below = 0;

    if (r.count < 2)
        return r.count;
    for (int i = 0; i < r.count; i++) {
        int key = r.keys[i];

        if (key < r.keys[r.count - 1] || i == r.count - 1) {
            r.keys[i] = r.keys[below];
            r.keys[below++] = key;
        }
    }
    return quicksort({r.keys, below - 1}) + 1 + quicksort({r.keys + below, r.count - below});
}

extern "C" __global__ void sort_rows(int *x, int *counts)
{
    int own[20];

    for (int i = 0; i < 20; i++)
        own[i] = x[20 * threadIdx.x + i];
    counts[threadIdx.x] = quicksort({own, 20});
    for (int i = 0; i < 20; i++)
        x[20 * threadIdx.x + i] = own[i];
}

struct activation {
    __device__ virtual float of(float x) const = 0;
};
struct relu : activation {
    __device__ float of(float x) const override
    {
        return fmaxf(x, 0);
    }
};
__constant__ float coefficients[4] = {1, -2, 3};
struct polynomial : activation {
    __device__ float of(float x) const override
    {
        float sum = 0;

        for (int i = threadIdx.x % 4; i >= 0; i--)
            sum = sum * x + coefficients[i];
        return sum;
    }
};
__device__ float negate(float x)
{
    return -x;
}
__device__ float twice(float x)
{
    return 2 * x;
}
__device__ float (*finishes[2])(float) = {negate, twice};
__device__ unsigned launches;

extern "C" __global__ void dispatch(float *x, unsigned *seen)
{
    relu first;
    polynomial second;
    const activation *chosen = threadIdx.x % 3 ? (activation *)&first : &second;

    x[threadIdx.x] = finishes[threadIdx.x % 2](chosen->of(x[threadIdx.x]));
    if (threadIdx.x == 0)
        *seen = atomicAdd(&launches, 1);
}

__device__ const char *names[] = {"even", "odd"};

extern "C" __global__ void report(const int *x)
{
    int value = x[threadIdx.x];

    assert(value < 100);
    printf("%-4s|%+4d|%8.3f|%llx|%c%%\n", names[value & 1], value, value / 8.0, 1LL << 40 | value,
           'a' + threadIdx.x);
}

extern "C" __global__ void wide_integers(const unsigned __int128 *x, unsigned __int128 *y)
{
    unsigned __int128 a = x[2 * threadIdx.x], b = x[2 * threadIdx.x + 1];

    y += 4 * threadIdx.x;
    y[0] = a + b;
    y[1] = a - b;
    y[2] = a * b;
    y[3] = a / (b >> 50);
}

extern "C" __global__ void small_integers(const unsigned *x, unsigned *y)
{
    unsigned a = x[2 * threadIdx.x], b = x[2 * threadIdx.x + 1];

    y += 8 * threadIdx.x;
    y[0] = __dp4a((int)a, (int)b, 5);
    y[1] = __dp2a_hi(a, b, 5u);
    y[2] = __vsadu4(a, b);
    y[3] = __vaddss4(a, b);
    y[4] = __vimax_s16x2_relu(a, b);
    y[5] = __usad(a, b, 5);
    y[6] = __umul24(a, b);
    y[7] = __fns(a, 0, 3);
}

extern "C" __global__ void narrow_floats(const float2 *x, __nv_fp8x2_e4m3 *e4m3,
                                         __nv_fp8x2_e5m2 *e5m2, __nv_fp4x2_e2m1 *e2m1,
                                         __nv_fp8_e8m0 *scales, float2 *back)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;

    e4m3[i] = __nv_fp8x2_e4m3(x[i]);
    e5m2[i] = __nv_fp8x2_e5m2(x[i]);
    e2m1[i] = __nv_fp4x2_e2m1(x[i]);
    scales[i] = __nv_fp8_e8m0(x[i].x);
    back[3 * i] = (float2)e4m3[i];
    back[3 * i + 1] = (float2)e5m2[i];
    back[3 * i + 2] = (float2)e2m1[i];
}

extern "C" __global__ void atomic_sums(const float *x, half2 *pair, nv_bfloat16 *single,
                                       float4 *four, float *locked)
{
    __shared__ int lock;
    float a = x[threadIdx.x];

    atomicAdd(pair, __floats2half2_rn(a, -a));
    atomicAdd(single, __float2bfloat16(a));
#if __CUDA_ARCH__ >= 900
    atomicAdd(four, make_float4(0, a, 2 * a, 3 * a));
#else
    for (int i = 0; i < 4; i++)
        atomicAdd(&four->x + i, i * a);
#endif
    // Lanes of one warp wait for each other here.
    __shared__ float total;
    if (threadIdx.x == 0)
        total = lock = 0;
    __syncthreads();
    while (atomicCAS(&lock, 0, 1))
        ;
    __threadfence_block();
    total += a;
    __threadfence_block();
    atomicExch(&lock, 0);
    __syncthreads();
    *locked = total;
}

// Four 8x8 matrices, each transposed three times.
extern "C" __global__ void transpose_matrices(const uint4 *x, uint4 *y)
{
#if __CUDA_ARCH__ >= 900
    __shared__ uint4 rows[32];
    unsigned row = __cvta_generic_to_shared(&rows[threadIdx.x]);
    unsigned m[4];

    rows[threadIdx.x] = x[threadIdx.x];
    __syncwarp();
    asm volatile("ldmatrix.sync.aligned.x4.trans.m8n8.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(row)
                 : "memory");
    for (unsigned &fragment : m)
        asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(fragment));
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
                 :
                 : "r"(row), "r"(m[0]), "r"(m[1]), "r"(m[2]), "r"(m[3])
                 : "memory");
    __syncwarp();
    y[threadIdx.x] = rows[threadIdx.x];
#endif
}
