// Kernels made of CUB and cooperative groups.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cuda/barrier>
#include <cuda/pipeline>

namespace cg = cooperative_groups;

enum { THREADS = 128, ITEMS = 4, TILE = THREADS * ITEMS };

extern "C" __global__ void rms_norm(const float *x, float *y, int columns)
{
    using Reduce = cub::BlockReduce<float, THREADS>;
    __shared__ Reduce::TempStorage storage;
    __shared__ float scale;
    float squares = 0;

    x += blockIdx.x * columns;
    for (int i = threadIdx.x; i < columns; i += THREADS)
        squares += x[i] * x[i];
    squares = Reduce(storage).Sum(squares);
    if (threadIdx.x == 0)
        scale = rsqrtf(squares / columns);
    __syncthreads();
    for (int i = threadIdx.x; i < columns; i += THREADS)
        y[blockIdx.x * columns + i] = x[i] * scale;
}

extern "C" __global__ void running_sums(const long long *x, long long *y, int count)
{
    using Load = cub::BlockLoad<long long, THREADS, ITEMS, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Scan = cub::BlockScan<long long, THREADS>;
    using Store = cub::BlockStore<long long, THREADS, ITEMS, cub::BLOCK_STORE_TRANSPOSE>;
    __shared__ union {
        Load::TempStorage load;
        Scan::TempStorage scan;
        Store::TempStorage store;
    } storage;
    long long items[ITEMS];

    Load(storage.load).Load(x, items, count, 0);
    __syncthreads();
    Scan(storage.scan).InclusiveSum(items, items);
    __syncthreads();
    Store(storage.store).Store(y, items, count);
}

extern "C" __global__ void radix_sort(float *keys, int *places)
{
    using Sort = cub::BlockRadixSort<float, THREADS, ITEMS, int>;
    __shared__ Sort::TempStorage storage;
    float own[ITEMS];
    int from[ITEMS];

    for (int i = 0; i < ITEMS; i++)
        own[i] = keys[from[i] = threadIdx.x * ITEMS + i];
    Sort(storage).SortDescending(own, from);
    cub::StoreDirectBlocked(threadIdx.x, keys, own);
    cub::StoreDirectBlocked(threadIdx.x, places, from);
}

extern "C" __global__ void merge_sort(int *keys)
{
    using Sort = cub::WarpMergeSort<int, ITEMS, 16>;
    __shared__ Sort::TempStorage storage[THREADS / 16];
    int own[ITEMS];

    cub::LoadDirectBlocked(threadIdx.x, keys, own);
    Sort(storage[threadIdx.x / 16]).Sort(own, cuda::std::less<int>());
    cub::StoreDirectBlocked(threadIdx.x, keys, own);
}

extern "C" __global__ void histogram(const unsigned char *x, unsigned *counts)
{
    using Count = cub::BlockHistogram<unsigned char, THREADS, ITEMS, 256, cub::BLOCK_HISTO_ATOMIC>;
    __shared__ Count::TempStorage storage;
    __shared__ unsigned bins[256];
    unsigned char own[ITEMS];

    cub::LoadDirectBlocked(threadIdx.x, x + blockIdx.x * TILE, own);
    Count(storage).Histogram(own, bins);
    __syncthreads();
    for (int i = threadIdx.x; i < 256; i += THREADS)
        atomicAdd(&counts[i], bins[i]);
}

extern "C" __global__ void group_sums(const int *x, int *y)
{
    __shared__ cg::block_tile_memory<THREADS> memory;
    cg::thread_block block = cg::this_thread_block(memory);
    auto warp = cg::tiled_partition<32>(block);
    auto pair = cg::tiled_partition<64>(block);
    int value = x[threadIdx.x];

    y += threadIdx.x;
    y[0] = cg::reduce(cg::tiled_partition<8>(block), value, cg::greater<int>());
    y[THREADS] = cg::reduce(pair, value, cg::plus<int>());
    y[2 * THREADS] = cg::inclusive_scan(pair, value);
    y[3 * THREADS] = cg::reduce(cg::labeled_partition(warp, value % 3), value, cg::plus<int>());
    if (value % 2)
        y[4 * THREADS] = cg::inclusive_scan(cg::coalesced_threads(), value);
}

// Three ways to stage a tile, each of which is then written in reverse.
extern "C" __global__ void staged_copies(const float *x, float *y, int count)
{
    __shared__ alignas(16) float tiles[3][TILE];
    __shared__ cuda::barrier<cuda::thread_scope_block> arrived;
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 1> stages;
    cg::thread_block block = cg::this_thread_block();
    size_t bytes = count * sizeof(float);

    if (threadIdx.x == 0)
        init(&arrived, THREADS);

    auto pipeline = cuda::make_pipeline(block, &stages);
    cg::memcpy_async(block, tiles[0], x, bytes);
    cg::wait(block);
    cuda::memcpy_async(block, tiles[1], x + count, cuda::aligned_size_t<16>(bytes), arrived);
    arrived.arrive_and_wait();
    pipeline.producer_acquire();
    cuda::memcpy_async(block, tiles[2], x + 2 * count, bytes, pipeline);
    pipeline.producer_commit();
    pipeline.consumer_wait();
    for (int i = threadIdx.x; i < 3 * count; i += THREADS)
        y[i] = tiles[i / count][count - 1 - i % count];
    pipeline.consumer_release();
}
