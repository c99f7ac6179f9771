#include "call.h"

#include <time.h>

/* Taking the GIL from a busy thread costs milliseconds, so signals are looked at only so often. */
static const double seconds_between_polls = 0.05;

PyObject *call_python(const char *module, const char *function, PyObject *arguments)
{
    PyObject *imported = arguments ? PyImport_ImportModule(module) : nullptr;
    PyObject *callable = imported ? PyObject_GetAttrString(imported, function) : nullptr;
    PyObject *result = callable ? PyObject_CallObject(callable, arguments) : nullptr;
    Py_XDECREF(callable);
    Py_XDECREF(imported);
    Py_XDECREF(arguments);
    return result;
}

static const char *exception_name(kiln_status status)
{
    switch (status) {
    case KILN_INVALID: return "InvalidError";
    case KILN_BAD_FILE: return "BadFileError";
    case KILN_IO: return "FileError";
    case KILN_UNSUPPORTED: return "UnsupportedError";
    case KILN_NO_MEMORY: return "OutOfMemoryError";
    case KILN_NO_DEVICE: return "NoDeviceError";
    case KILN_DEVICE_ERROR: return "DeviceError";
    case KILN_NOT_FINITE: return "NotFiniteError";
    default: return "Error";
    }
}

/* Messages quote file names, which can hold any bytes. */
static PyObject *as_arguments(const char *message)
{
    return Py_BuildValue(
        "(N)", PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "backslashreplace"));
}

PyObject *raise_status(kiln_status status, const char *message)
{
    PyObject *error = call_python("kiln._errors", exception_name(status), as_arguments(message));
    if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return nullptr;
}

void call_begin(call *c)
{
    c->raised.type = nullptr;
    c->next_poll = 0;
    c->thread = PyEval_SaveThread();
}

bool call_end(call *c, kiln_status status)
{
    PyEval_RestoreThread(c->thread);
    if (c->raised.type)
        PyErr_Restore(c->raised.type, c->raised.value, c->raised.traceback);
    else if (status)
        raise_status(status, c->err.message);
    return !c->raised.type && !status;
}

void call_keep_exception(call *c)
{
    if (!c->raised.type) PyErr_Fetch(&c->raised.type, &c->raised.value, &c->raised.traceback);
    PyErr_Clear();
}

static void log_notice(void *context, const char *message)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    Py_XDECREF(call_python("kiln._errors", "log_notice", as_arguments(message)));
    call_keep_exception(context);
    PyGILState_Release(gil);
}

kiln_notices call_notices(call *c)
{
    return (kiln_notices){log_notice, c};
}

bool call_should_stop(void *call_in_progress)
{
    call *c = call_in_progress;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    const double now = (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
    if (!c->raised.type && now >= c->next_poll) {
        c->next_poll = now + seconds_between_polls;
        const PyGILState_STATE gil = PyGILState_Ensure();
        if (PyErr_CheckSignals()) call_keep_exception(c);
        PyGILState_Release(gil);
    }
    return c->raised.type;
}
