/* The tail of a decode step, from logits to tokens, captured once in a graph and replayed. Each
 * request has its own temperature and top-p. They lie in device memory, as the random numbers do,
 * so they can change between replays. */
#include <cuda.h>
#include <ptxrt/ptxrt.h>
#include <stdio.h>
#include <stdlib.h>

enum { REQUESTS = 3, VOCABULARY = 32000, STEPS = 6 };

static ptxrt_device *gpu;
static CUstream stream;

static void must(ptxrt_status status)
{
    if (status != PTXRT_OK) {
        fprintf(stderr, "decode: %s\n", ptxrt_last_error());
        exit(EXIT_FAILURE);
    }
}

static void must_cuda(CUresult result)
{
    if (result != CUDA_SUCCESS) {
        fprintf(stderr, "decode: CUDA error %d\n", (int)result);
        exit(EXIT_FAILURE);
    }
}

static void *upload(const void *values, size_t bytes)
{
    void *memory;

    must(ptxrt_alloc(gpu, bytes, &memory));
    must(ptxrt_copy(gpu, memory, values, bytes, stream));
    return memory;
}

static void decode(void)
{
    /* Greedy; sharp, within a narrow nucleus; and the model's own distribution. */
    static const float temperatures[REQUESTS] = {0, 0.7F, 1}, top_ps[REQUESTS] = {1, 0.8F, 1};
    static float logits[REQUESTS][VOCABULARY], draws[REQUESTS];
    static int32_t tokens[REQUESTS];

    /* A model would write these. Here each token is a little less likely than the one before. */
    for (int i = 0; i < REQUESTS * VOCABULARY; i++)
        logits[i / VOCABULARY][i % VOCABULARY] = -0.25F * (float)(i % VOCABULARY);

    PTXRT_DENSE(x, gpu, upload(logits, sizeof logits), PTXRT_F32, REQUESTS, VOCABULARY);
    PTXRT_DENSE(temperature, gpu, upload(temperatures, sizeof temperatures), PTXRT_F32, REQUESTS);
    PTXRT_DENSE(top_p, gpu, upload(top_ps, sizeof top_ps), PTXRT_F32, REQUESTS);
    PTXRT_DENSE(uniform, gpu, upload(draws, sizeof draws), PTXRT_F32, REQUESTS);
    PTXRT_DENSE(token, gpu, upload(tokens, sizeof tokens), PTXRT_I32, REQUESTS);
    const ptxrt_arg args[] = {ptxrt_tensor("x", &x), ptxrt_tensor("temperature", &temperature),
                              ptxrt_tensor("top_p", &top_p), ptxrt_tensor("uniform", &uniform),
                              ptxrt_tensor("token", &token)};
    const ptxrt_run_options options = {.size = sizeof options, .stream = stream};
    CUgraph graph;
    CUgraphExec step;

    must_cuda(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    must(ptxrt_run(gpu, "sample", args, sizeof args / sizeof args[0], &options));
    must_cuda(cuStreamEndCapture(stream, &graph));
    must_cuda(cuGraphInstantiateWithFlags(&step, graph, 0));

    for (int i = 0; i < STEPS; i++) {
        /* A server draws these at random. An even sweep shows each request's range of tokens. */
        for (int request = 0; request < REQUESTS; request++)
            draws[request] = ((float)i + 0.5F) / STEPS;
        must(ptxrt_copy(gpu, uniform.data, draws, sizeof draws, stream));
        must_cuda(cuGraphLaunch(step, stream));
        must(ptxrt_copy(gpu, tokens, token.data, sizeof tokens, stream));
        must(ptxrt_synchronize(gpu, stream));
        printf("%d %d %d\n", tokens[0], tokens[1], tokens[2]);
    }

    must_cuda(cuGraphExecDestroy(step));
    must_cuda(cuGraphDestroy(graph));
    for (size_t i = 0; i < sizeof args / sizeof args[0]; i++)
        must(ptxrt_free(gpu, args[i].value.tensor->data));
}

int main(void)
{
    ptxrt_runtime *runtime;
    CUdevice device;
    CUcontext context;

    must(ptxrt_open(NULL, &runtime));
    must(ptxrt_device_open(runtime, "cuda:0", &gpu));
    must_cuda(cuDeviceGet(&device, 0));
    must_cuda(cuDevicePrimaryCtxRetain(&context, device));
    must_cuda(cuCtxSetCurrent(context));
    must_cuda(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));

    decode();

    must_cuda(cuStreamDestroy(stream));
    ptxrt_close(runtime);
    must_cuda(cuDevicePrimaryCtxRelease(device));
    return EXIT_SUCCESS;
}
