/* The quick form of ptxrt._arrays.PyTorch's check, which has the words for each fault. */
#include "native.h"

enum { REQUIRES_GRAD, IS_NEG, STORAGE_OFFSET, UNTYPED_STORAGE, NBYTES, NAME_COUNT };

static PyObject *names[NAME_COUNT];
static PyObject *is_grad_enabled;

static bool is_prepared(void)
{
    static const char *const texts[NAME_COUNT] = {"requires_grad", "is_neg", "storage_offset",
                                                  "untyped_storage", "nbytes"};

    if (is_grad_enabled)
        return true;
    for (int i = 0; i < NAME_COUNT; i++) {
        names[i] = PyUnicode_InternFromString(texts[i]);
        if (!names[i])
            return false;
    }
    PyObject *torch = PyImport_ImportModule("torch");
    is_grad_enabled = torch ? PyObject_GetAttrString(torch, "is_grad_enabled") : NULL;
    Py_XDECREF(torch);
    return is_grad_enabled != NULL;
}

static PyObject *call_method(PyObject *object, int name)
{
    return object ? PyObject_CallMethodObjArgs(object, names[name], NULL) : NULL;
}

/* These two take over a call's result, which may be NULL. */
static bool is_false(PyObject *answer)
{
    bool matches = answer == Py_False;

    Py_XDECREF(answer);
    return matches;
}

static int64_t count_or_negative(PyObject *answer)
{
    int64_t count = answer ? PyLong_AsLongLong(answer) : -1;

    Py_XDECREF(answer);
    return count;
}

/* A view of a storage with no memory has its own offset for an address. */
static bool fits_storage(PyObject *array, const DLTensor *tensor)
{
    int64_t offset = count_or_negative(call_method(array, STORAGE_OFFSET));
    PyObject *storage = offset < 0 ? NULL : call_method(array, UNTYPED_STORAGE);
    int64_t bytes = count_or_negative(call_method(storage, NBYTES));
    uint64_t element = tensor->dtype.bits / 8, last = (uint64_t)offset;

    Py_XDECREF(storage);
    if (bytes < 0 || (tensor->ndim && !tensor->strides))
        return false;
    for (int i = 0; i < tensor->ndim; i++) {
        if (!tensor->shape[i])
            return true;
        last += (uint64_t)(tensor->shape[i] - 1) * (uint64_t)tensor->strides[i];
    }
    return (uintptr_t)tensor->data + tensor->byte_offset > (uint64_t)offset * element &&
           (last + 1) * element <= (uint64_t)bytes;
}

static bool needs_no_gradient(PyObject *array)
{
    return is_false(PyObject_GetAttr(array, names[REQUIRES_GRAD])) ||
           (!PyErr_Occurred() && is_false(PyObject_CallNoArgs(is_grad_enabled)));
}

bool is_ordinary_tensor(PyObject *array, const DLTensor *tensor)
{
    if (is_prepared() && needs_no_gradient(array) && is_false(call_method(array, IS_NEG)) &&
        fits_storage(array, tensor))
        return true;
    PyErr_Clear();
    return false;
}
