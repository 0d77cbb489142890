/* The example plugins' cases, which run on the emulator and on a GPU. */
#ifndef TESTS_EXAMPLES_CASES_H
#define TESTS_EXAMPLES_CASES_H

#include "support/suite.h"

#include <ptxrt/emulator.h>

#define ck_assert_ok(call) ck_assert_msg((call) == PTXRT_OK, "%s", ptxrt_last_error())

extern const char *device_name;
extern ptxrt_device *device;

/* Opens `device`, with that example ahead of the built-in plugins. */
void open_example(const char *name);
void close_example(void);

/* On the device. Its tensor points at its shape, so it must not move. */
typedef struct matrix {
    DLTensor tensor;
    int64_t shape[2];
    uint32_t dtype;
    int64_t count;
    double *values; /* what the device held after matrix_create() or matrix_fetch() */
} matrix;

/* Seeded values below 4 in size, which each float dtype holds exactly, `skew` elements off the
 * allocation's start. */
void matrix_create(matrix *made, uint32_t dtype, int64_t rows, int64_t columns, int skew);
void matrix_send(const matrix *from);
void matrix_fetch(matrix *to);
void matrix_free(matrix *old);

/* Compares one element, relative to its size. Half types get one last rounding. */
void expect_element(const matrix *got, int64_t index, double expected);

void add_rmsnorm_cases(Suite *suite);
void add_rmsnorm_traffic_cases(Suite *suite);
void add_softmax128_cases(Suite *suite);

#endif
