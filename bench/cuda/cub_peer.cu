// CUB's reductions of whole arrays and of rows, behind a C interface. Half types add up in f32.
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <cuda/std/bit>
#include <cuda_bf16.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/transform_output_iterator.h>

#include <cmath>
#include <type_traits>

namespace
{
enum Op { SUM, MAX, L2NORM };
enum Dtype { BF16, F32, F64 };

struct Call {
    void *scratch; // NULL asks for its size
    size_t *scratch_bytes;
    int rows, columns;
    cudaStream_t stream;
};

struct RowStart {
    int columns;
    __host__ __device__ int operator()(int row) const
    {
        return row * columns;
    }
};

// CUB loads its vectors of bf16 two bytes at a time, so it gets them as pairs in a plain word.
using Pair = unsigned;
template <class T> using Word = std::conditional_t<std::is_same_v<T, __nv_bfloat16>, Pair, T>;

template <class Wide, bool SQUARES, class Merge> struct Lift {
    __host__ __device__ Wide operator()(Wide x) const
    {
        return SQUARES ? x * x : x;
    }
    __host__ __device__ Wide operator()(Pair pair) const
    {
        return Merge{}((*this)(cuda::std::bit_cast<float>(pair << 16)),
                       (*this)(cuda::std::bit_cast<float>(pair & 0xffff0000)));
    }
};

template <class T, class Wide, bool ROOTS> struct Finish {
    __host__ __device__ T operator()(Wide total) const
    {
        return T(ROOTS ? sqrt(total) : total);
    }
};

template <class In, class Out, class Merge, class Wide>
int fold_rows(const Call &call, int words, In x, Out y, Merge merge, Wide identity)
{
    auto starts =
        thrust::make_transform_iterator(thrust::make_counting_iterator(0), RowStart{words});
    return cub::DeviceSegmentedReduce::Reduce(call.scratch, *call.scratch_bytes, x, y, call.rows,
                                              starts, starts + 1, merge, identity, call.stream);
}

// CUB loads whole vectors only through a plain pointer, so it gets one wherever it can. For rows it
// has no call that transforms.
template <class Wide, bool IS_NORM, class T, class Merge>
int reduce(const Call &call, const T *from, T *to, Merge merge, Wide identity)
{
    auto x = reinterpret_cast<const Word<T> *>(from);
    auto y = thrust::make_transform_output_iterator(to, Finish<T, Wide, IS_NORM>{});
    int words = call.columns / int(sizeof(Word<T>) / sizeof(T));
    Lift<Wide, IS_NORM, Merge> lift;

    if (call.rows == 1)
        return cub::DeviceReduce::TransformReduce(call.scratch, *call.scratch_bytes, x, y, words,
                                                  merge, lift, identity, call.stream);
    if constexpr (std::is_same_v<T, Wide> && !IS_NORM)
        return fold_rows(call, words, x, to, merge, identity);
    else
        return fold_rows(call, words, thrust::make_transform_iterator(x, lift), y, merge, identity);
}

template <class T, class Wide> int run(int op, const Call &call, const void *from, void *to)
{
    auto x = static_cast<const T *>(from);
    auto y = static_cast<T *>(to);

    if (op == MAX)
        return reduce<Wide, false>(call, x, y, cuda::maximum<Wide>{}, Wide(-INFINITY));
    if (op == L2NORM)
        return reduce<Wide, true>(call, x, y, cuda::std::plus<Wide>{}, Wide(0));
    return reduce<Wide, false>(call, x, y, cuda::std::plus<Wide>{}, Wide(0));
}
} // namespace

extern "C" int cub_reduce(int op, int dtype, int rows, int columns, const void *x, void *y,
                          void *scratch, size_t *scratch_bytes, cudaStream_t stream)
{
    Call call = {scratch, scratch_bytes, rows, columns, stream};

    if (dtype == BF16)
        return run<__nv_bfloat16, float>(op, call, x, y);
    return dtype == F32 ? run<float, float>(op, call, x, y) : run<double, double>(op, call, x, y);
}
