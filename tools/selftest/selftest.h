/* ptxrt selftest: check's trials, on one device and with the host's own plugins. */
#ifndef TOOLS_SELFTEST_H
#define TOOLS_SELFTEST_H

#include "check/trial.h"

enum { MAX_SIZED_CALLS = 12 };

typedef struct selftest {
    checker check; /* first, so that a task can find the rest */
    const char *device_name;
    const char *config_file; /* or NULL */
    size_t kernel_count;
    const ptxrt_kernel_info **kernels; /* those that are on, plugin by plugin */
    /* Each child opens these anew. */
    ptxrt_device *device;
    ptxrt_device *reference; /* an emulator */
} selftest;

static inline bool is_gpu(const ptxrt_device *device)
{
    return ptxrt_device_describe(device)->kind == PTXRT_DEVICE_CUDA;
}

static inline bool is_first_of_its_plugin(const selftest *self, size_t kernel)
{
    return kernel == 0 || self->kernels[kernel - 1]->plugin != self->kernels[kernel]->plugin;
}

/* Opens both devices, unless this process has. A failure is a finding. */
bool open_devices(selftest *self);

/* The stages. */
void test_plugins(selftest *self);
void test_device(selftest *self);
void test_cache(selftest *self);
void test_graphs(selftest *self);
void test_speed(selftest *self);

void test_kernel(selftest *self, const ptxrt_kernel_info *kernel);

/* What the device would launch for the call, which the caller frees; NULL if it refuses it. */
ptxrt_report *plan_on(ptxrt_device *device, const example *sample);

/* The first example that the device takes, shaped. False if there is none. Free it either way. */
bool first_example(selftest *self, const ptxrt_kernel_info *kernel, example *found);

/* Visits the examples that the device takes, and then resized ones that make it launch something
 * new, until one gives false. */
typedef bool call_visitor(selftest *self, const example *sample, const ptxrt_report *plan);
void visit_sizes(selftest *self, const ptxrt_kernel_info *kernel, call_visitor *visit);

/* Derives the call whose lead has `shape`. A size of another input that equals one of the lead's
 * follows it. Otherwise as example_derive(). */
bool example_resize(checker *self, const example *model, const int64_t *shape, example *made);

#endif
