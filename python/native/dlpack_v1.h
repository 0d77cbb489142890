/* The parts of DLPack 1 that the binding reads. The project builds against 0.6, which lacks them,
 * so they have names of their own here and cannot clash with a newer header. */
#ifndef PYTHON_DLPACK_V1_H
#define PYTHON_DLPACK_V1_H

#include <dlpack/dlpack.h>

enum { DLPACK_KNOWN_MAJOR = 1, DLPACK_READ_ONLY = 1, DLPACK_IS_COPIED = 2 };

/* The `stream` of __dlpack__(), where it is not a handle. */
enum { DLPACK_NO_SYNC = -1, DLPACK_DEFAULT_STREAM = 1 };

/* DLManagedTensorVersioned. Only the version may be read until its major is known. */
typedef struct versioned_tensor {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(struct versioned_tensor *self);
    uint64_t flags;
    DLTensor tensor;
} versioned_tensor;

/* DLPackExchangeAPI. Its functions give 0, or -1 with a Python exception set. */
typedef struct exchange_api {
    uint32_t major, minor;
    const struct exchange_api *older;
    void *allocate, *export_owned, *import_owned;
    int (*view)(void *array, DLTensor *tensor); /* may be NULL */
    int (*current_stream)(DLDeviceType type, int32_t id, void **stream);
} exchange_api;

#endif
