/* ptxrt check runs each stage in a child process, so that a plugin's crash or hang is a finding
 * like any other. A stage writes to a journal, which the parent shares. */
#ifndef TOOLS_CHECK_H
#define TOOLS_CHECK_H

#include "commands/command.h"

enum { MAX_FINDINGS = 32, MAX_NOTES = 64, PLACE_BYTES = 1024, MAX_TARGETS = 32 };

#define SEE_THE_PTX "'ptxrt emit' prints the PTX, with the plugin's folder in PTXRT_PLUGIN_PATH."

typedef struct finding {
    char place[PLACE_BYTES];
    char problem[4096];
    char remedy[512];
} finding;

typedef struct journal {
    char place[PLACE_BYTES]; /* what the stage is doing */
    char skipped[1024];      /* why it did nothing, or "" */
    long long steps;
    bool finished;
    size_t finding_count;
    finding findings[MAX_FINDINGS];
    size_t note_count;
    char notes[MAX_NOTES][2 * PLACE_BYTES];
} journal;

typedef struct checker {
    const char *path;
    const char *config_file;
    unsigned timeout_seconds;
    journal *log;
    size_t earlier_findings; /* of the stages before this one */
    /* The rest is set only in a child. */
    ptxrt_runtime *runtime;
    const ptxrt_plugin *plugin;
    ptxrt_device *devices[PTXRT_DEVICE_TARGET + 1][MAX_TARGETS];
} checker;

typedef void stage_fn(checker *self);

/* Clears the journal and fills it. False if the plugin did not load, crashed or hung. */
bool run_stage(checker *self, stage_fn *stage);

/* Names what comes next, for any finding there, and gives it a fresh time limit. */
PRINTF_LIKE(2) void check_doing(checker *self, const char *format, ...);

/* Records a finding at that place, and gives false. */
PRINTF_LIKE(3) bool check_finding(checker *self, const char *remedy, const char *format, ...);

/* Records the library's latest failure as a finding, with the remedy for its status. */
bool check_failure(checker *self, ptxrt_status status);

/* Adds a sentence to the latest finding's remedy. */
void check_add_remedy(checker *self, const char *sentence);

/* Records what is worth knowing, and no fault. */
PRINTF_LIKE(2) void check_note(checker *self, const char *format, ...);

PRINTF_LIKE(2) void check_skip(checker *self, const char *format, ...);

/* The emulator or the nominal target of that SM. NULL, and the stage is skipped, on failure. */
ptxrt_device *check_device(checker *self, ptxrt_device_kind kind, uint32_t sm);

typedef struct example {
    const ptxrt_kernel_info *kernel;
    const char *text;
    call *request; /* shaped */
} example;

/* The example's call, or NULL if it is faulty, which the load stage reports. */
call *example_call(const checker *self, const ptxrt_kernel_info *kernel, const char *text);

/* Visits each kernel's examples until one gives false. */
void check_each_example(checker *self, bool (*visit)(checker *self, const example *sample));

/* `preferred` if the example can be planned there, else the lowest SM where it can, else 0. */
uint32_t example_target(checker *self, const example *sample, ptxrt_device_kind kind,
                        uint32_t preferred);

/* Whether ptxas is there, and assembles all of the call's PTX for that device. */
bool ptxas_accepts(const call *request, ptxrt_device *device);

stage_fn check_schemas, check_purity, check_examples, check_refusals, check_ptxas, check_gpu;

#endif
