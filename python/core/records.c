#include "records.h"

#include "values.h"

#include <structmember.h>

typedef struct records {
    PyVarObject head;
    PyObject *classes; /* a tuple of strings, so there is no cycle to collect */
    char bytes[];
} records;

PyObject *records_create(PyTypeObject *type, PyObject *classes, const void *bytes, Py_ssize_t size)
{
    records *self = (records *)PyType_GenericAlloc(type, size);
    if (!self) return nullptr;
    self->classes = Py_NewRef(classes);
    if (size) memcpy(self->bytes, bytes, size);
    return (PyObject *)self;
}

static PyObject *construct(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    const char *bytes;
    Py_ssize_t size;
    PyObject *classes;
    if (!PyArg_ParseTuple(args, "y#O!", &bytes, &size, &PyTuple_Type, &classes)) return nullptr;
    return records_create(type, classes, bytes, size);
}

static void destroy(PyObject *self)
{
    Py_DECREF(((records *)self)->classes);
    free_instance(self);
}

static int get_buffer(PyObject *self, Py_buffer *view, int flags)
{
    return PyBuffer_FillInfo(view, self, ((records *)self)->bytes, Py_SIZE(self), false, flags);
}

static PyMemberDef members[] = {
    {"_classes", T_OBJECT_EX, offsetof(records, classes), READONLY},
    {nullptr},
};

static PyType_Slot slots[] = {
    {Py_tp_new, construct},
    {Py_tp_dealloc, destroy},
    {Py_tp_members, members},
    {Py_bf_getbuffer, get_buffer},
    {},
};

PyType_Spec records_type = {"kiln._core.Records", sizeof(records), 1,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
