/* A program that sees only the released headers, and uses each struct of theirs that may grow.
 * Those that it fills end where its memory does, so a library that touches more is killed.
 *
 *     released_program FROZEN_PLUGIN */
#include "frozen.h"

#include <ptxrt/emulator.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define EXPECT(condition) expect(condition, #condition)
#define EXPECT_OK(call) expect((call) == PTXRT_OK, #call)
#define SIZED(type) ((type *)at_the_edge(sizeof(type)))

static ptxrt_runtime *runtime;
static ptxrt_device *device;

static void expect(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "failed: %s; the last error is: %s\n", what, ptxrt_last_error());
        exit(EXIT_FAILURE);
    }
}

static void *at_the_edge(uint32_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    EXPECT(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    return memcpy(pages + page - size, &size, sizeof size);
}

static void read_listings(void)
{
    const ptxrt_device_info *info = ptxrt_device_describe(device);
    const ptxrt_kernel_info *echo = ptxrt_kernel_at(runtime, 0);
    const ptxrt_kernel_spec *spec = echo->spec;

    EXPECT(info->kind == PTXRT_DEVICE_EMULATOR && info->target->device_sm == 90);
    EXPECT(info->limits->threads_per_block == 1024);
    EXPECT(echo->plugin == ptxrt_plugin_at(runtime, 0) && echo->state == PTXRT_STATE_ON);
    EXPECT(strcmp(ptxrt_plugin_at(runtime, 0)->version, "1.0") == 0);
    EXPECT(strcmp(ptxrt_setting_at(runtime, 1)->origin, "default") == 0);
    EXPECT(PTXRT_AT(ptxrt_operand_spec, spec->operands, spec->operand_size, 1)->name[0] != '\0');
    EXPECT(PTXRT_AT(ptxrt_attribute_spec, spec->attributes, spec->attribute_size, 1)->type ==
           PTXRT_ATTRIBUTE_INT_LIST);
}

static void call_a_released_plugin(void)
{
    float elements[6] = {0};
    double facts[ECHO_FACTS] = {0};
    int64_t shape[] = {2, 3}, fact_count = ECHO_FACTS;
    DLTensor x = {elements, {kDLCPU, 0}, 2, ptxrt_dtype_to_dlpack(PTXRT_F32), shape, NULL, 0};
    DLTensor y = {facts, {kDLCPU, 0}, 1, ptxrt_dtype_to_dlpack(PTXRT_F64), &fact_count, NULL, 0};
    ptxrt_arg args[] = {ptxrt_tensor("x", &x), ptxrt_tensor("y", &y), ptxrt_int("list", 9),
                        ptxrt_bool("truth", true), ptxrt_word("choice", "third")};
    ptxrt_report *report;

    EXPECT_OK(ptxrt_run(device, "echo", args, 5, SIZED(ptxrt_run_options)));
    EXPECT_OK(ptxrt_synchronize(device, NULL));
    EXPECT(facts[ECHO_COUNT] == 6 && facts[ECHO_CHOICE] == 2 && facts[ECHO_SM] == 90);
    EXPECT_OK(ptxrt_explain(device, "echo", args, 5, &report));
    EXPECT(report->least_bytes == ECHO_LEAST_BYTES && report->launch_count == 2);
    EXPECT(strcmp(report->launches[1]->launch->label, "from scratch") == 0);
    EXPECT(report->launches[1]->cache == PTXRT_CACHE_MEMORY);
    ptxrt_report_free(report);
}

static void count_a_built_in_kernel(void)
{
    float row[4] = {7, 7, 7, 7};
    int64_t length = 4;
    DLTensor x = {row, {kDLCPU, 0}, 1, ptxrt_dtype_to_dlpack(PTXRT_F32), &length, NULL, 0};
    ptxrt_arg args[] = {ptxrt_tensor("x", &x), ptxrt_tensor("y", &x)};
    ptxrt_emulator_counts *counts = SIZED(ptxrt_emulator_counts);

    EXPECT_OK(ptxrt_emulate(device, "softmax", args, 2, SIZED(ptxrt_emulator_options), counts));
    EXPECT(row[3] > 0.2499 && row[3] < 0.2501);
    EXPECT(counts->size == sizeof *counts && counts->total.written_bytes == sizeof row);
}

static void count_entry(void *count, const ptxrt_cache_entry *entry)
{
    *(int *)count += entry->label && entry->sm == 90 && entry->place == PTXRT_CACHE_USER;
}

int main(int argc, char **argv)
{
    ptxrt_open_options *options = SIZED(ptxrt_open_options);
    int entries = 0;

    EXPECT(argc == 2);
    options->plugin_file = argv[1];
    EXPECT_OK(ptxrt_open(options, &runtime));
    EXPECT_OK(ptxrt_device_open(runtime, "emulator:sm_90", &device));
    read_listings();
    call_a_released_plugin();
    count_a_built_in_kernel();
    EXPECT_OK(ptxrt_cache_list(runtime, count_entry, &entries));
    EXPECT(entries >= 2);
    ptxrt_close(runtime);
    return EXIT_SUCCESS;
}
