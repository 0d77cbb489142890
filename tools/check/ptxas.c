/* The ptxas stage: NVIDIA's assembler is stricter than the emulator, and is what the driver runs.
 */
#include "check.h"

#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

enum { LOG_BYTES = 3072, MAX_MODULES = 1024 };

/* Of the modules tried so far in this stage's process. */
static uint64_t digests[MAX_MODULES];
static size_t digest_count;

static bool is_new(const char *ptx)
{
    uint64_t digest = XXH3_64bits(ptx, strlen(ptx));

    for (size_t i = 0; i < digest_count; i++)
        if (digests[i] == digest)
            return false;
    if (digest_count < MAX_MODULES)
        digests[digest_count++] = digest;
    return true;
}

/* The module's own target, since a plugin may write sm_90a. ptxas 13 has no sm_70, but takes its
 * text as sm_75. */
static char *architecture_option(const char *ptx, uint32_t sm)
{
    const char *directive = strstr(ptx, ".target");
    char name[8] = "";

    if (!directive || sscanf(directive, ".target sm_%7[0-9a-z]", name) != 1)
        snprintf(name, sizeof name, "%u", sm);
    return text_of("-arch=sm_%s", strtol(name, NULL, 10) < 75 ? "75" : name);
}

/* Its input, output and log are files in memory, so nothing is left behind whatever happens. Gives
 * its wait status, or -1 with errno set. */
static int run_ptxas(const char *ptx, uint32_t sm, char log[LOG_BYTES])
{
    int files[3] = {memfd_create("ptx", 0), memfd_create("cubin", 0), memfd_create("log", 0)};
    char *architecture = architecture_option(ptx, sm);
    char *arguments[] = {"ptxas",           architecture,      "-O0", "-o",
                         "/proc/self/fd/1", "/proc/self/fd/0", NULL};
    posix_spawn_file_actions_t actions;
    int status = -1;
    pid_t child;

    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 3; i++)
        posix_spawn_file_actions_adddup2(&actions, files[i], i);
    if (dprintf(files[0], "%s", ptx) >= 0 &&
        (errno = posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ)) == 0)
        waitpid(child, &status, 0);

    int cause = errno;
    ssize_t length = pread(files[2], log, LOG_BYTES - 1, 0);
    log[length > 0 ? length : 0] = '\0';
    posix_spawn_file_actions_destroy(&actions);
    for (int i = 0; i < 3; i++)
        close(files[i]);
    free(architecture);
    errno = cause;
    return status;
}

static bool assemble(checker *self, const char *ptx, uint32_t sm)
{
    char log[LOG_BYTES];
    int status = run_ptxas(ptx, sm, log);

    if (status < 0) {
        check_skip(self, "%s", errno == ENOENT ? "ptxas is not on PATH" : strerror(errno));
        return false;
    }
    if (status != 0 && (strstr(log, "option 'gpu-name'") || strstr(log, "Unsupported .version"))) {
        check_skip(self, "this ptxas is too old for sm_%u: %.*s", sm, (int)strcspn(log, "\n"), log);
        return true;
    }
    self->log->steps++;
    return status == 0 || check_finding(self, "Mend that line for that target. " SEE_THE_PTX,
                                        "ptxas refuses the PTX:\n%s", log);
}

static bool assemble_example(checker *self, const example *sample)
{
    static const uint32_t preferred[] = {70, 90};
    const call *request = sample->request;
    bool ok = true;

    for (size_t i = 0; ok && i < LENGTH_OF(preferred); i++) {
        uint32_t sm = example_target(self, sample, PTXRT_DEVICE_TARGET, preferred[i]);
        ptxrt_report *plan = NULL;
        if (!sm)
            break;
        check_doing(self, "%s %s, for sm_%u", sample->kernel->spec->name, sample->text, sm);
        ptxrt_status status =
            ptxrt_explain(check_device(self, PTXRT_DEVICE_TARGET, sm), request->kernel,
                          request->args, request->arg_count, &plan);
        if (status != PTXRT_OK)
            return !self->earlier_findings && check_failure(self, status);
        for (size_t j = 0; ok && j < plan->launch_count; j++)
            ok = !is_new(plan->launches[j]->ptx) || assemble(self, plan->launches[j]->ptx, sm);
        ptxrt_report_free(plan);
    }
    return ok;
}

bool ptxas_accepts(const call *request, ptxrt_device *device)
{
    ptxrt_report *plan = NULL;
    char log[LOG_BYTES];
    bool ok = ptxrt_explain(device, request->kernel, request->args, request->arg_count, &plan) ==
              PTXRT_OK;

    for (size_t i = 0; ok && i < plan->launch_count; i++)
        ok = run_ptxas(plan->launches[i]->ptx, ptxrt_device_describe(device)->target->sm, log) == 0;
    ptxrt_report_free(plan);
    return ok;
}

void check_ptxas(checker *self)
{
    check_each_example(self, assemble_example);
}
