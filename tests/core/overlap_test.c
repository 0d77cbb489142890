/* The overlap search, against marking every byte, and on views too large to mark. */
#include "support/suite.h"
#undef COUNT_OF /* the core has its own of both */
#undef fail

#include "call/tensor.h"

#include <stdlib.h>

enum { BASE = 1 << 20, ROOM = 4096, RANK = 3 };

typedef struct view {
    uint32_t dtype;
    int64_t first; /* in elements from BASE */
    int64_t shape[RANK], strides[RANK];
} view;

static ptxrt_operand normalise(view given, extent *span)
{
    ptxrt_operand operand;
    DLTensor tensor = {.data = (void *)BASE,
                       .ndim = RANK,
                       .dtype = ptxrt_dtype_to_dlpack(given.dtype),
                       .shape = given.shape,
                       .strides = given.strides,
                       .byte_offset = (uint64_t)given.first * ptxrt_dtype_bytes(given.dtype)};

    if (tensor_normalise(&tensor, NULL, &operand, span) != PTXRT_OK)
        ck_abort_msg("%s", ptxrt_last_error());
    return operand;
}

static overlap between(view a, view b)
{
    extent a_span, b_span;
    ptxrt_operand first = normalise(a, &a_span), second = normalise(b, &b_span);

    return overlap_between(&first, a_span, &second, b_span);
}

static overlap within(view a)
{
    extent span;
    ptxrt_operand operand = normalise(a, &span);

    return overlap_within(&operand);
}

static view draw(unsigned *seed)
{
    view drawn = {.dtype = (uint32_t)rand_r(seed) % PTXRT_DTYPE_COUNT};

    drawn.first = (ROOM / 2 >> __builtin_ctz(ptxrt_dtype_bytes(drawn.dtype))) + rand_r(seed) % 24;
    for (int i = 0; i < RANK; i++) {
        drawn.shape[i] = 1 + rand_r(seed) % 4;
        drawn.strides[i] = rand_r(seed) % 41 - 20;
    }
    return drawn;
}

/* Sets `mark` on each of the view's bytes, and gives all the marks that it met. */
static unsigned paint(view painted, unsigned char marks[ROOM], unsigned char mark)
{
    int64_t bytes = ptxrt_dtype_bytes(painted.dtype);
    unsigned met = 0;

    for (int64_t n = 0; n < painted.shape[0] * painted.shape[1] * painted.shape[2]; n++) {
        int64_t element = painted.first;
        for (int64_t i = 0, rest = n; i < RANK; rest /= painted.shape[i++])
            element += rest % painted.shape[i] * painted.strides[i];
        for (int64_t at = element * bytes; at < (element + 1) * bytes; at++) {
            met |= marks[at];
            marks[at] |= mark;
        }
    }
    return met;
}

START_TEST(agrees_with_marking_every_byte)
{
    enum { TRIALS = 100000 };
    unsigned seed = 1;
    int apart = 0, folded = 0;

    for (int trial = 0; trial < TRIALS; trial++) {
        unsigned char marks[ROOM] = {0};
        view a = draw(&seed), b = draw(&seed);
        bool repeats = paint(a, marks, 1), meets = paint(b, marks, 2) & 1;
        if (within(a) != (repeats ? OVERLAP_SOME : OVERLAP_NONE) ||
            between(a, b) != (meets ? OVERLAP_SOME : OVERLAP_NONE))
            ck_abort_msg("trial %d", trial);
        apart += !meets;
        folded += repeats;
    }
    ck_assert(apart > TRIALS / 10 && apart < TRIALS * 9 / 10 && folded > TRIALS / 10);
}
END_TEST

#define N 1000000LL

static const struct {
    view a, b;
    overlap verdict;
} large[] = {
    /* Column halves, even and odd elements, and even rows' left against all rows' right. */
    {{PTXRT_F32, 0, {1, N, N}, {0, 2 * N, 1}},
     {PTXRT_F32, N, {1, N, N}, {0, 2 * N, 1}},
     OVERLAP_NONE},
    {{PTXRT_F32, 0, {1, N, N}, {0, 2 * N, 1}},
     {PTXRT_F32, N - 1, {1, N, N}, {0, 2 * N, 1}},
     OVERLAP_SOME},
    {{PTXRT_F16, 0, {1, 1, N *N}, {0, 0, 2}},
     {PTXRT_F16, 1, {1, 1, N *N}, {0, 0, 2}},
     OVERLAP_NONE},
    {{PTXRT_F16, 0, {1, 1, N *N}, {0, 0, 6}},
     {PTXRT_F16, 1, {1, 1, N *N}, {0, 0, 4}},
     OVERLAP_NONE},
    {{PTXRT_F32, 0, {1, N, N}, {0, 4 * N, 1}},
     {PTXRT_F32, N, {1, 2 * N, N}, {0, 2 * N, 1}},
     OVERLAP_NONE},
    /* Every second row's left against every third row's right. */
    {{PTXRT_F32, 0, {1, N, N}, {0, 4 * N, 1}},
     {PTXRT_F32, N, {1, N, N}, {0, 6 * N, 1}},
     OVERLAP_NONE},
    /* Q and K of a fused projection, and a transposed, reversed half. */
    {{PTXRT_BF16, 0, {N, 32, 128}, {12288, 384, 1}},
     {PTXRT_BF16, 128, {32, N, 128}, {384, 12288, 1}},
     OVERLAP_NONE},
    {{PTXRT_F64, N - 1, {1, N, N}, {0, -1, 2 * N}},
     {PTXRT_F64, N, {1, N, N}, {0, 2 * N, 1}},
     OVERLAP_NONE},
};

START_TEST(decides_large_slices)
{
    ck_assert_int_eq(between(large[_i].a, large[_i].b), large[_i].verdict);
    ck_assert_int_eq(between(large[_i].b, large[_i].a), large[_i].verdict);
    ck_assert_int_eq(within(large[_i].a), OVERLAP_NONE);
}
END_TEST

START_TEST(gives_up_on_tangled_strides)
{
    view a = {PTXRT_U8, 0, {1000, 1000, 1000}, {1000000000039, 1000000002043, 1000004000051}};
    view b = {PTXRT_U8, 500000000000, {1000, 1000, 1}, {1000000000061, 1000000007077, 0}};

    ck_assert_int_eq(between(a, b), OVERLAP_UNDECIDED);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("overlap");
    TCase *tests = add_case(suite, "views");

    tcase_add_test(tests, agrees_with_marking_every_byte);
    tcase_add_loop_test(tests, decides_large_slices, 0, COUNT_OF(large));
    tcase_add_test(tests, gives_up_on_tangled_strides);
    return run_suite(suite);
}
