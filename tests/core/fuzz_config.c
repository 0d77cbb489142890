/* A libFuzzer target for the configuration's lines and values. `make fuzz-config` runs it. */
#include "config/config.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void expect_place(const char *message)
{
    if (strncmp(message, "/fuzz.conf:", strlen("/fuzz.conf:")) != 0)
        abort();
}

static void check_log(void *user, ptxrt_log_level level, const char *message)
{
    (void)user, (void)level;
    expect_place(message);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const logger log = {check_log, NULL};
    arena memory = {0};
    config settings = {.memory = &memory, .log = &log};
    FILE *file = size ? fmemopen((void *)data, size, "r") : NULL;

    if (!file)
        return 0;
    if (config_set_defaults(&settings) != PTXRT_OK)
        abort();
    if (config_apply_file(&settings, file, "/fuzz.conf") != PTXRT_OK)
        expect_place(ptxrt_last_error());
    config_last_match(&settings.kernel_rules, "log_softmax", "softmax/log_softmax");
    fclose(file);
    arena_free(&memory);
    return 0;
}
