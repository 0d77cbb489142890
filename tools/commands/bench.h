/* The two ways to measure a shaped call. Each adds its figures to the answer. */
#ifndef TOOLS_BENCH_H
#define TOOLS_BENCH_H

#include "command.h"

bool bench_count(const invocation *self, const ptxrt_report *plan, json_t *answer);
void bench_print_counts(const json_t *answer);

bool bench_time(const invocation *self, const ptxrt_report *plan, json_t *answer);
void bench_print_times(const json_t *answer);

#endif
