/* The ptxas stage: NVIDIA's assembler is stricter than the emulator, and the driver runs it. */
#include "assembler.h"
#include "check.h"

#include <string.h>
#include <xxhash.h>

enum { MAX_MODULES = 1024 };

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

static bool assemble(checker *self, const ptxrt_launch_report *module, uint32_t sm)
{
    assembly made = assemble_ptx(module->ptx, sm);

    if (made.outcome == ASSEMBLY_NOT_RUN) {
        check_skip(self, "%s", made.log);
        return false;
    }
    if (made.outcome == ASSEMBLY_TOO_NEW) {
        check_skip(self, "this ptxas is too old for sm_%u: %.*s", sm, (int)strcspn(made.log, "\n"),
                   made.log);
        return true;
    }
    self->log->steps++;
    if (made.outcome == ASSEMBLY_REFUSED)
        return check_finding(self, "Mend that line for that target. " SEE_THE_PTX,
                             "ptxas or nvlink refuses the PTX:\n%s", made.log);
    if (made.outcome == ASSEMBLY_NO_LINKER && self->log->steps == 1)
        check_note(self, "nvlink is not on PATH, so the modules were not linked");
    if (made.spill_bytes || made.stack_bytes)
        check_note(self, "%s: '%s' spills %lu bytes and has a stack of %lu, at %lu registers",
                   self->log->place, module->launch->label, made.spill_bytes, made.stack_bytes,
                   made.registers);
    return true;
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
            ok = !is_new(plan->launches[j]->ptx) || assemble(self, plan->launches[j], sm);
        ptxrt_report_free(plan);
    }
    return ok;
}

bool ptxas_accepts(const call *request, ptxrt_device *device)
{
    ptxrt_report *plan = NULL;
    bool ok = ptxrt_explain(device, request->kernel, request->args, request->arg_count, &plan) ==
              PTXRT_OK;

    for (size_t i = 0; ok && i < plan->launch_count; i++) {
        assembly made =
            assemble_ptx(plan->launches[i]->ptx, ptxrt_device_describe(device)->target->sm);
        ok = made.outcome == ASSEMBLY_LINKED || made.outcome == ASSEMBLY_NO_LINKER;
    }
    ptxrt_report_free(plan);
    return ok;
}

void check_ptxas(checker *self)
{
    check_each_example(self, assemble_example);
}
