/* One call into Kiln: the GIL, the exceptions, and what calls back meanwhile. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <kiln/kiln.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

typedef struct call {
    PyThreadState *thread;
    struct {
        PyObject *type, *value, *traceback;
    } raised; /* by a callback or a signal's handler; it outranks Kiln's status */
    double next_poll;
    kiln_error err;
} call;

/* Lets go of the GIL. */
void call_begin(call *c);

/* Takes the GIL back. False means that an exception is set. */
bool call_end(call *c, kiln_status status);

/* Sets the exception for a failed status, and returns NULL. */
PyObject *raise_status(kiln_status status, const char *message);

/* These are for use between call_begin() and call_end(). */
kiln_notices call_notices(call *c);
bool call_should_stop(void *call_in_progress);

/* With the GIL: keeps the exception that is set, if any, for call_end(). */
void call_keep_exception(call *c);

/* Calls a function of the package with a tuple, which it takes over and which may be NULL. */
PyObject *call_python(const char *module, const char *function, PyObject *arguments);
