/* A softmax from start to finish, with no CUDA headers or toolkit.
 *
 *     ./softmax [DEVICE]      "cuda:0", "emulator", ...; by default a GPU, else the emulator
 */
#include <ptxrt/ptxrt.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 2, COLUMNS = 3 };

static void must(ptxrt_status status)
{
    if (status != PTXRT_OK) {
        fprintf(stderr, "softmax: %s\n", ptxrt_last_error());
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv)
{
    const float logits[ROWS][COLUMNS] = {{1, 2, 3}, {0, 0, 0}};
    float probabilities[ROWS][COLUMNS];
    ptxrt_runtime *runtime;
    ptxrt_device *device;

    must(ptxrt_open(NULL, &runtime));
    must(ptxrt_device_open(runtime, argc > 1 ? argv[1] : "auto", &device));

    PTXRT_DENSE(x, device, NULL, PTXRT_F32, ROWS, COLUMNS);
    PTXRT_DENSE(y, device, NULL, PTXRT_F32, ROWS, COLUMNS);
    must(ptxrt_alloc(device, sizeof logits, &x.data));
    must(ptxrt_alloc(device, sizeof probabilities, &y.data));

    /* These three are queued on the default stream, in order. */
    ptxrt_arg args[] = {ptxrt_tensor("x", &x), ptxrt_tensor("y", &y), ptxrt_float("scale", 0.1)};
    must(ptxrt_copy(device, x.data, logits, sizeof logits, NULL));
    must(ptxrt_run(device, "softmax", args, sizeof args / sizeof args[0], NULL));
    must(ptxrt_copy(device, probabilities, y.data, sizeof probabilities, NULL));
    must(ptxrt_synchronize(device, NULL));

    printf("softmax on %s\n", ptxrt_device_describe(device)->name);
    for (int row = 0; row < ROWS; row++) {
        const float *p = probabilities[row];
        printf("%.4f %.4f %.4f\n", p[0], p[1], p[2]);
    }

    must(ptxrt_free(device, x.data));
    must(ptxrt_free(device, y.data));
    ptxrt_close(runtime);
    return EXIT_SUCCESS;
}
