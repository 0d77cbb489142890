// Softmax for f32 rows of exactly 128 columns. A warp holds a row, as one float4 a lane.
// softmax128.ptx is what nvcc makes of this file; after a change here, run `make ptx`.
enum { LANES = 32, THREADS = 128 };

template <typename Merge> __device__ float warp_fold(float value, Merge merge)
{
    for (int step = LANES / 2; step > 0; step /= 2)
        value = merge(value, __shfl_xor_sync(~0u, value, step));
    return value;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    softmax128(const float4 *x, float4 *y, size_t count)
{
    size_t vector = size_t(blockIdx.x) * THREADS + threadIdx.x;
    if (4 * vector >= count)
        return;

    float4 v = x[vector];
    float top = warp_fold(fmaxf(fmaxf(v.x, v.y), fmaxf(v.z, v.w)),
                          [](float a, float b) { return fmaxf(a, b); });
    v = make_float4(expf(v.x - top), expf(v.y - top), expf(v.z - top), expf(v.w - top));

    float share = 1 / warp_fold((v.x + v.y) + (v.z + v.w), [](float a, float b) { return a + b; });
    y[vector] = make_float4(v.x * share, v.y * share, v.z * share, v.w * share);
}
