// ptxrt beside the CUDA runtime. They share memory and a stream, and one captured graph holds a
// kernel of ours and ptxrt's softmax. The rows' lengths live on the device, so the graph serves
// every step of a growing sequence. It exits 77 where there is no GPU.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>
#include <ptxrt/ptxrt.h>

constexpr int ROWS = 8, COLUMNS = 1000, STEPS = 5, SKIPPED = 77;
constexpr double TOLERANCE = 2e-5;

static void fail(const char *message)
{
    std::fprintf(stderr, "cuda_graph: %s\n", message);
    std::exit(EXIT_FAILURE);
}

static void must(cudaError_t error)
{
    if (error != cudaSuccess)
        fail(cudaGetErrorString(error));
}

static void must(ptxrt_status status)
{
    if (status != PTXRT_OK)
        fail(ptxrt_last_error());
}

__host__ __device__ static float score(int row, int column)
{
    return 0.25f * float(row + column);
}

// Appends one score to each row.
__global__ static void append(float *scores, int *lengths)
{
    int row = threadIdx.x, column = lengths[row]++;
    scores[row * COLUMNS + column] = score(row, column);
}

static DLTensor allocate(ptxrt_dtype dtype, int64_t shape[2])
{
    DLTensor tensor = {};
    size_t bytes = shape[0] * shape[1] * ptxrt_dtype_bytes(dtype);

    tensor.device = {kDLCUDA, 0};
    tensor.ndim = 2;
    tensor.dtype = ptxrt_dtype_to_dlpack(dtype);
    tensor.shape = shape;
    must(cudaMalloc(&tensor.data, bytes));
    must(cudaMemset(tensor.data, 0, bytes));
    return tensor;
}

static cudaGraphExec_t capture_step(ptxrt_device *device, cudaStream_t stream, const DLTensor &x,
                                    const DLTensor &lengths, const DLTensor &y)
{
    ptxrt_arg args[] = {ptxrt_tensor("x", &x), ptxrt_tensor("lengths", &lengths),
                        ptxrt_tensor("y", &y)};
    ptxrt_run_options options = {};
    cudaGraph_t graph;
    cudaGraphExec_t step;

    options.size = sizeof options;
    options.stream = stream;

    must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    append<<<1, ROWS, 0, stream>>>(static_cast<float *>(x.data), static_cast<int *>(lengths.data));
    must(cudaGetLastError());
    must(ptxrt_run(device, "softmax", args, sizeof args / sizeof args[0], &options));
    must(cudaStreamEndCapture(stream, &graph));

    must(cudaGraphInstantiate(&step, graph, 0));
    must(cudaGraphDestroy(graph));
    return step;
}

static void check(const float (&y)[ROWS][COLUMNS], int length)
{
    for (int row = 0; row < ROWS; row++) {
        double sum = 0;
        for (int column = 0; column < length; column++)
            sum += std::exp(double(score(row, column)));
        for (int column = 0; column < COLUMNS; column++) {
            double expected = column < length ? std::exp(double(score(row, column))) / sum : 0;
            if (!(std::fabs(y[row][column] - expected) <= TOLERANCE * expected))
                fail("the result is wrong");
        }
    }
}

int main()
{
    int gpus = 0;
    cudaError_t error = cudaGetDeviceCount(&gpus);
    if (error == cudaErrorNoDevice || error == cudaErrorInsufficientDriver ||
        error == cudaErrorStubLibrary) {
        std::printf("SKIP: no GPU that this CUDA runtime can use (%s)\n", cudaGetErrorName(error));
        return SKIPPED;
    }
    must(error);

    ptxrt_runtime *runtime;
    ptxrt_device *device;
    must(ptxrt_open(nullptr, &runtime));
    must(ptxrt_device_open(runtime, "cuda:0", &device));

    int64_t matrix[] = {ROWS, COLUMNS}, per_row[] = {ROWS, 1};
    DLTensor x = allocate(PTXRT_F32, matrix), y = allocate(PTXRT_F32, matrix);
    DLTensor lengths = allocate(PTXRT_I32, per_row);
    must(cudaDeviceSynchronize());

    cudaStream_t stream;
    must(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    cudaGraphExec_t step = capture_step(device, stream, x, lengths, y);

    for (int length = 1; length <= STEPS; length++) {
        static float result[ROWS][COLUMNS];
        must(cudaGraphLaunch(step, stream));
        must(cudaMemcpyAsync(result, y.data, sizeof result, cudaMemcpyDeviceToHost, stream));
        must(cudaStreamSynchronize(stream));
        check(result, length);
    }
    std::printf("%d replays of one graph were right on %s\n", STEPS,
                ptxrt_device_describe(device)->model);

    // The graph points at ptxrt's kernels, so it goes first.
    must(cudaGraphExecDestroy(step));
    ptxrt_close(runtime);
    must(cudaStreamDestroy(stream));
    must(cudaFree(x.data));
    must(cudaFree(y.data));
    must(cudaFree(lengths.data));
    return EXIT_SUCCESS;
}
