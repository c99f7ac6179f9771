/* kiln._core.Records: an image's results as Kiln gave them, with the names of the classes. */
#pragma once

#include "call.h"

extern PyType_Spec records_type;

/* An instance of `type`, which is that type or a subclass, with a copy of the bytes. */
PyObject *records_create(PyTypeObject *type, PyObject *classes, const void *bytes, Py_ssize_t size);
