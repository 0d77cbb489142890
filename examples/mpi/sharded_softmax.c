/* One softmax whose vocabulary is sharded over MPI ranks, one device each. The ranks exchange only
 * `lse`, one number a row; the others' combined lse is then this rank's `sink`.
 *
 *     mpirun -n 4 ./sharded_softmax [DEVICE]      by default, each rank of a host takes its own GPU
 *
 * The shards are uneven, and in a second round one of them is all -inf. Each rank compares its
 * result with the unsharded softmax in double precision.
 */
#include <math.h>
#include <mpi.h>
#include <ptxrt/ptxrt.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 8, VOCABULARY = 50257, NO_RANK = -1 };
#define TOLERANCE 2e-5
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

typedef struct node {
    ptxrt_device *device;
    int rank, ranks;
} node;

/* f32, on a device. Its tensor points at its shape, so it must not move. */
typedef struct matrix {
    DLTensor tensor;
    int64_t shape[2];
    size_t bytes;
} matrix;

static _Noreturn void fail(const char *message)
{
    fprintf(stderr, "sharded_softmax: %s\n", message);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    exit(EXIT_FAILURE);
}

static void must(ptxrt_status status)
{
    if (status != PTXRT_OK)
        fail(ptxrt_last_error());
}

static float *host_floats(size_t count)
{
    float *floats = calloc(count + 1, sizeof *floats);

    if (!floats)
        fail("out of memory");
    return floats;
}

static void matrix_create(const node *self, matrix *made, int64_t rows, int64_t columns)
{
    *made = (matrix){.shape = {rows, columns}, .bytes = (size_t)(rows * columns) * sizeof(float)};
    made->tensor = (DLTensor){.device = ptxrt_device_describe(self->device)->memory,
                              .ndim = 2,
                              .dtype = ptxrt_dtype_to_dlpack(PTXRT_F32),
                              .shape = made->shape};
    must(ptxrt_alloc(self->device, made->bytes, &made->tensor.data));
}

static void copy_now(const node *self, void *to, const void *from, size_t bytes)
{
    must(ptxrt_copy(self->device, to, from, bytes, NULL));
    must(ptxrt_synchronize(self->device, NULL));
}

/* ---- The recipe ---- */

/* Fills `others`, [ranks, ROWS], with each rank's lse, but with -inf for this rank's own. Going
 * through host memory suits an MPI that knows nothing of GPUs. */
static void exchange(const node *self, const matrix *lse, const matrix *others)
{
    float own[ROWS], *all = host_floats((size_t)self->ranks * ROWS);

    copy_now(self, own, lse->tensor.data, sizeof own);
    MPI_Allgather(own, ROWS, MPI_FLOAT, all, ROWS, MPI_FLOAT, MPI_COMM_WORLD);
    for (int row = 0; row < ROWS; row++)
        all[self->rank * ROWS + row] = -INFINITY;
    copy_now(self, others->tensor.data, all, others->bytes);
    free(all);
}

/* Turns this rank's columns of the logits into its columns of the probabilities, in place. */
static void sharded_softmax(const node *self, const DLTensor *shard)
{
    matrix lse, others;

    matrix_create(self, &lse, ROWS, 1);
    matrix_create(self, &others, self->ranks, ROWS);

    /* With no y, softmax only reads. */
    ptxrt_arg measure[] = {ptxrt_tensor("x", shard), ptxrt_tensor("lse", &lse.tensor)};
    must(ptxrt_run(self->device, "softmax", measure, COUNT_OF(measure), NULL));

    exchange(self, &lse, &others);

    /* The sink takes lse's memory. The reduction sees it as [ROWS], and softmax as [ROWS, 1]. */
    DLTensor sink = lse.tensor, flat_sink = sink;
    flat_sink.ndim = 1;
    ptxrt_arg combine[] = {ptxrt_tensor("x", &others.tensor), ptxrt_tensor("y", &flat_sink),
                           ptxrt_int("axis", 0)};
    must(ptxrt_run(self->device, "reduce_logsumexp", combine, COUNT_OF(combine), NULL));

    ptxrt_arg finish[] = {ptxrt_tensor("x", shard), ptxrt_tensor("y", shard),
                          ptxrt_tensor("sink", &sink)};
    must(ptxrt_run(self->device, "softmax", finish, COUNT_OF(finish), NULL));

    must(ptxrt_synchronize(self->device, NULL));
    must(ptxrt_free(self->device, lse.tensor.data));
    must(ptxrt_free(self->device, others.tensor.data));
}

/* ---- A trial of it ---- */

/* Shards widen with their rank, as 1 : 2 : 3 and so on. */
static int first_column(const node *self, int rank)
{
    int64_t before = (int64_t)rank * (rank + 1), all = (int64_t)self->ranks * (self->ranks + 1);

    return (int)(VOCABULARY * before / all);
}

/* Any rank can make any logit, and so the reference, without asking another. */
static float logit(const node *self, int masked_rank, int row, int column)
{
    if (masked_rank != NO_RANK && column >= first_column(self, masked_rank) &&
        column < first_column(self, masked_rank + 1))
        return -INFINITY;
    return (float)(2 * (row + 1) * sin(0.7 * column + row));
}

/* The largest relative error in this rank's columns of one row. */
static double row_error(const node *self, int masked_rank, int row, const float *got)
{
    int first = first_column(self, self->rank), end = first_column(self, self->rank + 1);
    double sum = 0, worst = 0;

    for (int column = 0; column < VOCABULARY; column++)
        sum += exp((double)logit(self, masked_rank, row, column));
    for (int column = first; column < end; column++) {
        double expected = exp((double)logit(self, masked_rank, row, column)) / sum;
        double miss = fabs(got[column - first] - expected);
        if (miss != 0)
            worst = isnan(miss) ? INFINITY : fmax(worst, miss / expected);
    }
    return worst;
}

static bool trial(const node *self, const char *title, int masked_rank)
{
    int first = first_column(self, self->rank), width = first_column(self, self->rank + 1) - first;
    float *values = host_floats((size_t)ROWS * width);
    double worst = 0;
    matrix shard;

    for (int i = 0; i < ROWS * width; i++)
        values[i] = logit(self, masked_rank, i / width, first + i % width);
    matrix_create(self, &shard, ROWS, width);
    copy_now(self, shard.tensor.data, values, shard.bytes);
    sharded_softmax(self, &shard.tensor);
    copy_now(self, values, shard.tensor.data, shard.bytes);
    must(ptxrt_free(self->device, shard.tensor.data));

    for (int row = 0; row < ROWS; row++)
        worst = fmax(worst, row_error(self, masked_rank, row, values + row * width));
    free(values);
    MPI_Allreduce(MPI_IN_PLACE, &worst, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (self->rank == 0)
        printf("%d ranks on %s, %s: largest relative error %.1e: %s\n", self->ranks,
               ptxrt_device_describe(self->device)->name, title, worst,
               worst <= TOLERANCE ? "right" : "WRONG");
    return worst <= TOLERANCE;
}

static int rank_on_this_host(void)
{
    MPI_Comm host;
    int rank;

    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &rank);
    MPI_Comm_free(&host);
    return rank;
}

int main(int argc, char **argv)
{
    ptxrt_runtime *runtime;
    node self;
    char own_gpu[32];

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &self.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &self.ranks);
    snprintf(own_gpu, sizeof own_gpu, "cuda:%d", rank_on_this_host());
    must(ptxrt_open(NULL, &runtime));
    must(ptxrt_device_open(runtime, argc > 1 ? argv[1] : own_gpu, &self.device));

    bool right = trial(&self, "uneven shards", NO_RANK);
    if (self.ranks > 1)
        right = trial(&self, "one shard all -inf", 1) && right;

    ptxrt_close(runtime);
    MPI_Finalize();
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
