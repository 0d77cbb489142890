/* Seeded random calls, and the backward kernels against finite differences. */
#include "softmax_reference.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { RANDOM_CALLS = 600 };

typedef struct draft {
    uint64_t seed;
    FILE *line;
    int rank, axis;
    int64_t shape[4];
} draft;

#define PICK(d, choices) ((choices)[random_below(&(d)->seed, COUNT_OF(choices))])

static bool one_in(draft *d, int n)
{
    return random_below(&d->seed, n) == 0;
}

static void draw_shape(draft *d, bool is_causal)
{
    static const int spans[] = {9, 40, 300, 2500};
    static const int others[] = {1, 2, 3, 8};

    d->rank = 1 + (int)random_below(&d->seed, COUNT_OF(d->shape));
    d->axis = is_causal || one_in(d, 2) ? d->rank - 1 : (int)random_below(&d->seed, d->rank);
    int64_t columns = 1 + (int64_t)random_below(&d->seed, PICK(d, spans));
    int64_t room = 12000 / columns;
    for (int i = 0; i < d->rank; i++) {
        int size = one_in(d, 8) ? 280 : PICK(d, others);
        d->shape[i] = i == d->axis ? columns : size <= room ? size : 1;
        room /= i == d->axis ? 1 : d->shape[i];
    }
    if (one_in(d, 2))
        d->shape[d->axis] = (columns + 7) & -8;
}

static const char *draw_view(draft *d, bool is_output)
{
    static const char *const views[] = {"@off1", "@off3,pad2", "@pad8",  "@pad1", "@swap",
                                        "@step", "@flip0",     "@flip1", "@same0"};

    return one_in(d, 2) ? "" : views[random_below(&d->seed, COUNT_OF(views) - is_output)];
}

typedef enum extent { WHOLE, BROADCAST, PER_ROW } extent;

static void draw_input(draft *d, const char *name, const char *dtype, extent kind)
{
    fprintf(d->line, " %s=%s:", name, dtype);
    for (int i = 0; i < d->rank; i++) {
        bool is_one = (kind == PER_ROW && i == d->axis) || (kind != WHOLE && one_in(d, 3));
        fprintf(d->line, "%s%lld", i ? "x" : "", is_one ? 1 : (long long)d->shape[i]);
    }
    fputs(draw_view(d, false), d->line);
}

static void draw_forward(draft *d, const char *dtype, bool is_causal)
{
    static const char *const dead_rows[] = {"nan", "zero", "one_hot"};
    const char *wide = strcmp(dtype, "f64") == 0 ? "f64" : "f32";

    draw_input(d, "x", dtype, WHOLE);
    if (one_in(d, 3))
        draw_input(d, "mask", one_in(d, 2) ? dtype : "f32", BROADCAST);
    if (one_in(d, 4))
        draw_input(d, "sink", wide, PER_ROW);
    if (one_in(d, 4))
        draw_input(d, "lengths", "i32", PER_ROW);
    if (!is_causal && one_in(d, 4))
        draw_input(d, "row_scale", wide, PER_ROW);
    if (one_in(d, 4))
        fprintf(d->line, " softcap=%g", random_between(&d->seed, 0.5, 60));
    if (one_in(d, 4))
        fprintf(d->line, " out_dtype=%s", PICK(d, float_dtypes));
    if (one_in(d, 2))
        fprintf(d->line, " dead_rows=%s", PICK(d, dead_rows));
    if (one_in(d, 3))
        fprintf(d->line, " lse=%s", draw_view(d, true));
    if (!one_in(d, 8))
        fprintf(d->line, " y=%s", draw_view(d, true));
}

static void draw_causal(draft *d)
{
    fprintf(d->line, " align=%s", one_in(d, 2) ? "top_left" : "bottom_right");
    if (one_in(d, 3))
        fprintf(d->line, " window=%d", 1 + (int)random_below(&d->seed, d->shape[d->axis]));
    if (one_in(d, 3))
        fprintf(d->line, " seq_len=%d", 1 + (int)random_below(&d->seed, 20));
}

static void draw_line(draft *d)
{
    static const char *const kernels[] = {
        "softmax",        "softmax",          "log_softmax",         "causal_softmax",
        "causal_softmax", "softmax_backward", "log_softmax_backward"};
    static const char *const strategies[] = {"auto",  "auto",    "auto", "warp",
                                             "block", "cluster", "split"};
    const char *kernel = PICK(d, kernels), *dtype = PICK(d, float_dtypes);
    bool is_causal = strstr(kernel, "causal");

    draw_shape(d, is_causal);
    fprintf(d->line, "%s strategy=%s", kernel, PICK(d, strategies));
    if (one_in(d, 2))
        fprintf(d->line, " scale=%g", random_between(&d->seed, -2, 3));
    if (is_causal)
        draw_causal(d);
    else
        fprintf(d->line, " axis=%d", d->axis);
    if (strstr(kernel, "backward")) {
        draw_input(d, "y", dtype, WHOLE);
        draw_input(d, "dy", dtype, WHOLE);
        fprintf(d->line, " dx=%s", draw_view(d, true));
    } else {
        draw_forward(d, dtype, is_causal);
    }
}

static void sprinkle(draft *d, tensor *t)
{
    static const double specials[] = {-INFINITY, -INFINITY, -INFINITY, INFINITY, NAN, 0, 900};

    if (!t || one_in(d, 2))
        return;
    for (int run = 0; run < 4; run++) {
        double value = PICK(d, specials);
        int64_t at = (int64_t)random_below(&d->seed, t->count);
        int64_t end =
            at + 1 + (value < 0 ? (int64_t)random_below(&d->seed, 2 * d->shape[d->axis]) : 0);
        for (; at < end && at < t->count; at++)
            tensor_set(t, at, value);
    }
}

START_TEST(a_random_call)
{
    char line[LINE_BYTES] = "";
    draft d = {.seed = 0x9e3779b97f4a7c15U * (_i + 1), .line = fmemopen(line, sizeof line, "w")};

    draw_line(&d);
    fclose(d.line);
    test_call *call = call_new("%s", line);
    ptxrt_device *device = device_at(strstr(line, "cluster") ? 0 : _i);
    if (!call_is_supported(call, device)) {
        ck_assert_msg(!strstr(line, "auto"), "%s: %s", line, ptxrt_last_error());
        call_free(call);
        return;
    }
    make_inputs_plausible(call, &d.seed);
    sprinkle(&d, call_tensor(call, "x"));
    sprinkle(&d, call_tensor(call, "mask"));
    call_run(call, device);
    expect_repeatable(call, device);
    expect_softmax(call);
    call_free(call);
}
END_TEST

/* sum(y * dy), whose gradient is what the backward kernel gives. */
static double loss_at(test_call *forward, const tensor *dy, int64_t index, double x)
{
    double loss = 0;

    tensor_set(call_tensor(forward, "x"), index, x);
    call_run(forward, device_at(0));
    for (int64_t i = 0; i < dy->count; i++)
        loss += tensor_get(call_tensor(forward, "y"), i) * tensor_get(dy, i);
    return loss;
}

START_TEST(backward_matches_finite_differences)
{
    const char *kernel = _i % 2 ? "log_softmax" : "softmax";
    const double step = 1e-5;
    test_call *forward = call_new("%s x=f64:5x7 scale=-0.7 axis=%d", kernel, _i / 2);
    test_call *backward =
        call_new("%s_backward y=f64:5x7 dy=f64:5x7 scale=-0.7 axis=%d", kernel, _i / 2);
    const tensor *dy = call_tensor(backward, "dy");

    call_run(forward, device_at(0));
    for (int64_t i = 0; i < dy->count; i++)
        tensor_set(call_tensor(backward, "y"), i, tensor_get(call_tensor(forward, "y"), i));
    call_run(backward, device_at(0));
    for (int64_t i = 0; i < dy->count; i++) {
        double x = tensor_get(call_tensor(forward, "x"), i);
        double rise = loss_at(forward, dy, i, x + step) - loss_at(forward, dy, i, x - step);
        tensor_set(call_tensor(forward, "x"), i, x);
        expect_element(backward, call_tensor(backward, "dx"), i, rise / (2 * step), 1e-7, true);
    }
    call_free(forward);
    call_free(backward);
}
END_TEST

static Suite *make_suite(void)
{
    Suite *suite = suite_create("softmax properties");

    tcase_add_loop_test(add_case(suite, "random"), a_random_call, 0, RANDOM_CALLS);
    tcase_add_loop_test(add_case(suite, "gradients"), backward_matches_finite_differences, 0, 4);
    return suite;
}

int main(int argc, char **argv)
{
    return run_kernel_suite(argc, argv, make_suite);
}
