#include "support/process_cases.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* In a child, since the tests are forked from here and could not use a driver already started. */
static int count_gpus(void)
{
    ptxrt_runtime *runtime;
    int count = 0, outcome;

    if (fork() == 0) {
        if (ptxrt_open(NULL, &runtime) == PTXRT_OK)
            ptxrt_device_count(runtime, &count);
        _exit(count);
    }
    return wait(&outcome) > 0 && WIFEXITED(outcome) ? WEXITSTATUS(outcome) : 0;
}

int main(void)
{
    int gpus = count_gpus();

    if (!gpus)
        return skip_suite("no GPU");
    if (gpus == 1)
        puts("skipped: the case that needs a second GPU");
    fflush(stdout);
    return run_suite(process_suite("process on a GPU", gpus, NULL));
}
