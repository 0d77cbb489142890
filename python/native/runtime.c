/* The runtime, its devices, and how its errors and warnings reach Python. */
#include "native.h"

enum { CACHED_GPUS = 64, WARNING_BYTES = 4096 };

static ptxrt_runtime *runtime;
static PyObject *devices; /* their addresses, by name */
static ptxrt_device *gpus[CACHED_GPUS];
static uint32_t flags;

/* The log's callback may run without the GIL, so its lines wait here. */
static _Thread_local char unsaid[WARNING_BYTES];

PyObject *call_support(const char *function, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *module = arguments ? PyImport_ImportModule("ptxrt._support") : NULL;
    PyObject *callable = module ? PyObject_GetAttrString(module, function) : NULL;
    PyObject *result = callable ? PyObject_CallObject(callable, arguments) : NULL;
    Py_XDECREF(callable);
    Py_XDECREF(module);
    Py_XDECREF(arguments);
    return result;
}

static void keep_line(void *user, ptxrt_log_level level, const char *message)
{
    size_t used = strlen(unsaid);

    (void)user;
    if (level != PTXRT_LOG_DEBUG)
        snprintf(unsaid + used, sizeof unsaid - used, "%s%s", used ? "\n" : "", message);
}

/* Messages quote paths, which need not be UTF-8. */
static PyObject *decode(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

static bool say_warnings(void)
{
    PyObject *lines = decode(unsaid);

    unsaid[0] = '\0';
    bool ok = lines && PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "ptxrt: %U", lines) == 0;
    Py_XDECREF(lines);
    return ok;
}

/* Takes over the message. */
static bool raise_error(ptxrt_status status, PyObject *message)
{
    Py_XDECREF(call_support("fail", "(sN)", ptxrt_status_name(status), message));
    return false;
}

bool succeeded(ptxrt_status status)
{
    if (status == PTXRT_OK)
        return !unsaid[0] || say_warnings();

    PyObject *message = decode(ptxrt_last_error());
    if (message && (!unsaid[0] || say_warnings()))
        return raise_error(status, message);
    Py_XDECREF(message);
    return false;
}

bool refuse(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    PyObject *message = PyUnicode_FromFormatV(format, values);
    va_end(values);
    return raise_error(PTXRT_INVALID, message);
}

const char *text_of(PyObject *string)
{
    Py_ssize_t bytes = 0;
    const char *text = PyUnicode_AsUTF8AndSize(string, &bytes);

    if (!text || strlen(text) == (size_t)bytes)
        return text;
    refuse("%R holds a NUL", string);
    return NULL;
}

/* Takes a list of bytes. */
static bool open_runtime(PyObject *plugin_files)
{
    size_t count = (size_t)PyList_Size(plugin_files);
    const char **paths = PyMem_Calloc(count + 1, sizeof *paths);

    if (!paths)
        return PyErr_NoMemory();
    for (size_t i = 0; i < count; i++)
        paths[i] = PyBytes_AsString(PyList_GetItem(plugin_files, (Py_ssize_t)i));
    ptxrt_open_options options = {
        .size = sizeof options, .log = keep_line, .more_plugin_files = paths};
    ptxrt_status status = ptxrt_open(&options, &runtime);
    PyMem_Free(paths);
    return succeeded(status);
}

ptxrt_runtime *the_runtime(void)
{
    if (runtime)
        return runtime;
    if (!devices)
        devices = PyDict_New();
    PyObject *plugin_files = devices ? call_support("more_plugin_files", "()") : NULL;
    /* Another thread, or a package that offers a plugin, may have opened it meanwhile. */
    bool ok = plugin_files && (runtime || open_runtime(plugin_files));
    Py_XDECREF(plugin_files);
    return ok ? runtime : NULL;
}

static ptxrt_device *open_device(PyObject *name)
{
    const char *text = text_of(name);
    ptxrt_device *device = NULL;

    if (!text)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    ptxrt_status status = ptxrt_device_open(runtime, text, &device);
    PyEval_RestoreThread(thread);

    PyObject *rival = PyDict_GetItem(devices, name);
    if (rival) { /* another thread opened it meanwhile */
        ptxrt_device_close(device);
        return PyLong_AsVoidPtr(rival);
    }
    if (status == PTXRT_OK) {
        PyObject *address = PyLong_FromVoidPtr(device);
        bool is_kept = address && PyDict_SetItem(devices, name, address) == 0;
        Py_XDECREF(address);
        if (!is_kept) {
            ptxrt_device_close(device);
            return NULL;
        }
    }
    return succeeded(status) ? device : NULL;
}

ptxrt_device *device_named(PyObject *name)
{
    PyObject *string = PyObject_Str(name); /* a torch.device prints as our name for it */

    if (!string)
        return NULL;
    PyObject *address = PyDict_GetItem(devices, string);
    ptxrt_device *device = address ? PyLong_AsVoidPtr(address) : open_device(string);
    Py_DECREF(string);
    return device;
}

ptxrt_device *gpu_numbered(int ordinal)
{
    bool is_cached = ordinal >= 0 && ordinal < CACHED_GPUS;

    if (is_cached && gpus[ordinal])
        return gpus[ordinal];
    PyObject *name = PyUnicode_FromFormat("cuda:%d", ordinal);
    ptxrt_device *device = name ? device_named(name) : NULL;
    Py_XDECREF(name);
    if (is_cached && device)
        gpus[ordinal] = device;
    return device;
}

PyObject *set_never_compile(PyObject *module, PyObject *is_on)
{
    (void)module;
    flags = is_on == Py_True ? PTXRT_RUN_NEVER_COMPILE : 0;
    Py_RETURN_NONE;
}

uint32_t run_flags(void)
{
    return flags;
}

/* Even a warm launch blocks when the stream's queue is full, so each call releases the GIL. */
bool launch(ptxrt_device *device, const char *name, const ptxrt_arg *args, size_t arg_count,
            const ptxrt_run_options *options, bool waits)
{
    bool is_emulated = ptxrt_device_describe(device)->kind == PTXRT_DEVICE_EMULATOR;
    PyThreadState *thread = PyEval_SaveThread();

    ptxrt_status status = ptxrt_run(device, name, args, arg_count, options);
    if (status == PTXRT_OK && (waits || is_emulated))
        status = ptxrt_synchronize(device, options->stream);
    PyEval_RestoreThread(thread);
    return succeeded(status);
}
