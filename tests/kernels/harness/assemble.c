#include "assemble.h"

#include "check/assembler.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

const int assembled_sms[4] = {75, 80, 90, 120};

static void *seen_texts;

static int compare_texts(const void *a, const void *b)
{
    return strcmp(a, b);
}

static bool is_new(const char *ptx)
{
    if (tfind(ptx, &seen_texts, compare_texts))
        return false;
    ck_assert_ptr_nonnull(tsearch(strdup(ptx), &seen_texts, compare_texts));
    return true;
}

static void assemble(const char *ptx, int sm, const char *line, const char *label)
{
    assembly made = assemble_ptx(ptx, (uint32_t)sm);

    ck_assert_msg(made.outcome == ASSEMBLY_LINKED && made.registers,
                  "ptxrt emit %s --target sm_%d (%s): %s", line, sm, label, made.log);
    ck_assert_msg(
        !made.spill_bytes && !made.stack_bytes,
        "ptxrt emit %s --target sm_%d (%s): %lu bytes spill, with a stack of %lu, at %lu registers",
        line, sm, label, made.spill_bytes, made.stack_bytes, made.registers);
}

void expect_assembles(test_call *call, int sm)
{
    ptxrt_report *report = call_explain(call, target_device(sm));

    for (size_t i = 0; i < report->launch_count; i++)
        if (is_new(report->launches[i]->ptx))
            assemble(report->launches[i]->ptx, sm, call->line, report->launches[i]->launch->label);
    ptxrt_report_free(report);
    call_free(call);
}

int run_assembly_suite(Suite *(*make_suite)(void))
{
    if (getenv("SKIP_PTXAS"))
        return skip_suite("SKIP_PTXAS is set");
    if (system("command -v ptxas >/dev/null && command -v nvlink >/dev/null") != 0)
        return skip_suite("ptxas or nvlink is not on the PATH");
    int result = run_kernel_suite(1, NULL, make_suite);
    tdestroy(seen_texts, free);
    return result;
}
