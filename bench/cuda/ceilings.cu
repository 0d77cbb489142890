// The ceilings: a plain copy and a plain read, in several tilings, behind a C interface.
// Each block takes one run of vectors, and each thread issues all its loads before using any.
#include <cuda_runtime.h>

#include <cstddef>

namespace
{
enum Job { COPY, READ, CHECKED_READ };

template <int LOADS> __device__ size_t load(const uint4 *from, size_t count, uint4 (&held)[LOADS])
{
    size_t first = size_t(blockIdx.x) * blockDim.x * LOADS + threadIdx.x;

#pragma unroll
    for (int i = 0; i < LOADS; i++)
        held[i] = first + i * blockDim.x < count ? __ldg(from + first + i * blockDim.x) : uint4{};
    return first;
}

template <int LOADS> __global__ void plain_copy(const uint4 *from, uint4 *to, size_t count)
{
    uint4 held[LOADS];
    size_t first = load(from, count, held);

#pragma unroll
    for (int i = 0; i < LOADS; i++)
        if (first + i * blockDim.x < count)
            to[first + i * blockDim.x] = held[i];
}

// Only a checking run totals the words. A timed one must still load them all, since it cannot know
// that their sum is not the one rare value.
template <int LOADS>
__global__ void plain_read(const uint4 *from, unsigned *total, size_t count, bool is_checking)
{
    uint4 held[LOADS];
    unsigned sum = 0;

    load(from, count, held);
#pragma unroll
    for (int i = 0; i < LOADS; i++)
        sum += held[i].x + held[i].y + held[i].z + held[i].w;
    if (sum == 0x9e3779b9u || is_checking)
        atomicAdd(total, sum);
}

template <int LOADS>
int launch(int job, int threads, const uint4 *from, void *to, size_t count, cudaStream_t stream)
{
    auto blocks = unsigned((count + threads * LOADS - 1) / (threads * LOADS));

    if (job == COPY)
        plain_copy<LOADS><<<blocks, threads, 0, stream>>>(from, static_cast<uint4 *>(to), count);
    else
        plain_read<LOADS><<<blocks, threads, 0, stream>>>(from, static_cast<unsigned *>(to), count,
                                                          job == CHECKED_READ);
    return cudaGetLastError();
}
} // namespace

extern "C" int ceiling(int job, int threads, int loads, const uint4 *from, void *to, size_t count,
                       cudaStream_t stream)
{
    switch (loads) {
    case 1:
        return launch<1>(job, threads, from, to, count, stream);
    case 2:
        return launch<2>(job, threads, from, to, count, stream);
    case 4:
        return launch<4>(job, threads, from, to, count, stream);
    case 8:
        return launch<8>(job, threads, from, to, count, stream);
    default:
        return cudaErrorInvalidValue;
    }
}
