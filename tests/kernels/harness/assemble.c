#include "assemble.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
    char path[] = "/tmp/ptxrt-test-XXXXXX", command[128], log[2048] = "";
    int file = mkstemp(path);

    ck_assert_int_eq(write(file, ptx, strlen(ptx)), strlen(ptx));
    close(file);
    snprintf(command, sizeof command, "ptxas -v -arch=sm_%d -o /dev/null %s 2>&1", sm, path);
    FILE *ptxas = popen(command, "r");
    ck_assert_ptr_nonnull(ptxas);
    log[fread(log, 1, sizeof log - 1, ptxas)] = '\0';
    int status = pclose(ptxas);
    unlink(path);
    ck_assert_msg(status == 0 && strstr(log, " 0 bytes stack frame, 0 bytes spill stores, 0 bytes"),
                  "ptxrt emit %s --target sm_%d (%s): %s", line, sm, label, log);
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
    if (system("command -v ptxas >/dev/null") != 0)
        return skip_suite("ptxas is not on the PATH");
    int result = run_kernel_suite(1, NULL, make_suite);
    tdestroy(seen_texts, free);
    return result;
}
