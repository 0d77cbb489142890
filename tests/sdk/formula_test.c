/* Jobs and formulas with no core: a misuse is refused with its cause, and planning is pure. */
#include "kernels/harness/isolation.h"

#include <pthread.h>
#include <ptxrt/sdk.h>
#include <string.h>

enum { X, Y, SECOND, ABSENT };

static void write_both(ptx_element *e, ptx_value value)
{
    ptx_write(e, Y, value);
    ptx_write(e, SECOND, value);
}

#define FORMULA(name, body)                                                                        \
    static void name(ptx_writer *w, ptx_element *e, const uint8_t *options)                        \
    {                                                                                              \
        (void)w, (void)options;                                                                    \
        body;                                                                                      \
    }

FORMULA(forget_an_output, ptx_write(e, Y, ptx_sum(e, ptx_read(e, X))))
FORMULA(forget_the_fold, write_both(e, ptx_read(e, X)))
FORMULA(fold_twice, write_both(e, ptx_sum(e, ptx_sum(e, ptx_read(e, X)))))
FORMULA(read_an_output, write_both(e, ptx_sum(e, ptx_read(e, Y))))
FORMULA(read_nothing, write_both(e, ptx_sum(e, ptx_read(e, ABSENT))))
FORMULA(write_an_input, ptx_write(e, X, ptx_sum(e, ptx_read(e, X))))
FORMULA(limit_unannounced, ptx_limit(e, ptx_columns(e), ptx_columns(e)))

static const struct {
    ptx_formula *formula;
    const char *cause;
} mistakes[] = {
    {forget_an_output, "never writes output 2"},
    {forget_the_fold, "folds 0 times, but its job says 1"},
    {fold_twice, "folds 2 times"},
    {read_an_output, "operand 1 is read"},
    {read_nothing, "operand 3 is read"},
    {write_an_input, "operand 0 is written"},
    {limit_unannounced, "limits_rows"},
};

static const ptxrt_operand matrix = {PTXRT_GIVEN, PTXRT_F32, 2, 1, 256, 400, {4, 100}, {100, 1}};
static const ptxrt_limits limits = {
    .multiprocessors = 4, .shared_bytes_per_block = 48 << 10, .blocks_per_cluster = 1};
static const ptx_job sound_job = {
    "test", {&matrix, &matrix, &matrix}, .outputs = 1U << Y | 1U << SECOND, .axes = 2, .folds = 1};

START_TEST(a_mistake_is_named)
{
    static const ptxrt_kernel_spec kernels[] = {{.name = "test"}};
    static const ptxrt_description description = {sizeof description, 0, "test", "1",
                                                  PTXRT_ARRAY(kernels)};
    answers out;

    answers_reset(&out);
    ck_assert_int_eq(ptx_job_launch(&sound_job, &hopper, &limits, &out.host), PTXRT_OK);
    const recorded_launch *planned = out.launches;
    ck_assert_int_eq(ptx_job_emit(&description, &mistakes[_i].formula, planned->key,
                                  planned->launch.key_bytes, &hopper, &out.host),
                     PTXRT_INVALID);
    ck_assert_msg(strstr(out.reason, mistakes[_i].cause), "%s", out.reason);
    ck_assert_ptr_null(out.ptx);
}
END_TEST

START_TEST(a_wrong_job_is_named)
{
    static const char *const causes[] = {"3 folds", "104 bytes", "first operand"};
    ptx_job job = sound_job;
    answers out;

    job.folds = _i == 0 ? PTX_JOB_FOLDS + 1 : 1;
    job.argument_bytes = _i == 1 ? PTX_ROW_ARGUMENT_BYTES + 1 : 0;
    job.operands[X] = _i == 2 ? NULL : &matrix;
    answers_reset(&out);
    ck_assert_int_eq(ptx_job_launch(&job, &hopper, &limits, &out.host), PTXRT_INVALID);
    ck_assert_msg(strstr(out.reason, causes[_i]), "%s", out.reason);
}
END_TEST

static void expect_same_launches(const answers *a, const answers *b)
{
    ck_assert_int_eq(a->launch_count, b->launch_count);
    for (int i = 0; i < a->launch_count; i++) {
        const recorded_launch *x = &a->launches[i], *y = &b->launches[i];
        ck_assert_uint_eq(x->launch.grid[0], y->launch.grid[0]);
        ck_assert_uint_eq(x->launch.shared_bytes, y->launch.shared_bytes);
        ck_assert_mem_eq(x->key, y->key, x->launch.key_bytes);
        ck_assert_mem_eq(x->arguments, y->arguments, x->launch.argument_bytes);
    }
}

typedef struct asking {
    ptx_job job;
    ptxrt_limits limits;
    answers out;
} asking;

static void *plan(void *context)
{
    asking *asked = context;

    answers_reset(&asked->out);
    asked->out.status = ptx_job_launch(&asked->job, &hopper, &asked->limits, &asked->out.host);
    return NULL;
}

/* Each call differs from the one before in one thing. A new thread has planned nothing yet. */
START_TEST(earlier_plans_change_nothing)
{
    static asking again, first;
    ptxrt_operand x = matrix, y = matrix;
    uint64_t seed = 8, own = 0;

    again = (asking){.job = {"test",
                             {&x, &y},
                             .outputs = 1U << Y,
                             .arguments = &own,
                             .argument_bytes = sizeof own},
                     .limits = limits};
    for (int turn = 0; turn < 2000; turn++) {
        uint32_t pick = (uint32_t)random_below(&seed, 2);
        switch (random_below(&seed, 10)) {
        case 0:
            x.address = 4096 + 4 * random_below(&seed, 3) + 256 * random_below(&seed, 99);
            break;
        case 1:
            y.address = 256 * random_below(&seed, 99);
            break;
        case 2:
            x.contiguous = (x.strides[0] = pick ? 100 : -104) > 0;
            break;
        case 3:
            x.shape[0] = y.shape[0] = pick ? 4 : 4000;
            break;
        case 4:
            y.dtype = pick ? PTXRT_F32 : PTXRT_BF16;
            break;
        case 5:
            again.job.folds = pick;
            again.job.axes = 2 * pick;
            break;
        case 6:
            again.job.wish.threads = 64 * pick;
            break;
        case 7:
            again.limits.multiprocessors = pick ? 4 : 132;
            break;
        case 8:
            again.job.is_invariant = pick;
            break;
        default:
            own = again.job.options[1] = (uint8_t)turn;
        }
        pthread_t thread;
        first = again;
        plan(&again);
        ck_assert(!pthread_create(&thread, NULL, plan, &first) && !pthread_join(thread, NULL));
        ck_assert_int_eq(again.out.status, PTXRT_OK);
        expect_same_launches(&again.out, &first.out);
    }
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("formulas");
    TCase *misuse = add_case(suite, "misuse");

    tcase_add_loop_test(misuse, a_mistake_is_named, 0, COUNT_OF(mistakes));
    tcase_add_loop_test(misuse, a_wrong_job_is_named, 0, 3);
    tcase_add_test(add_case(suite, "plans"), earlier_plans_change_nothing);
    return run_suite(suite);
}
