#include "values.h"

int to_path(PyObject *bytes_or_none, void *text)
{
    *(char **)text = nullptr;
    return bytes_or_none == Py_None || PyBytes_AsStringAndSize(bytes_or_none, text, nullptr) == 0;
}

int to_seed(PyObject *number, void *seed)
{
    PyObject *whole = PyNumber_Index(number);
    if (whole) *(uint64_t *)seed = PyLong_AsUnsignedLongLong(whole);
    Py_XDECREF(whole);
    return !PyErr_Occurred();
}

static int to_choice(PyObject *name, const char *const *names, int count, const char *complaint,
                     int *choice)
{
    for (*choice = 0; PyUnicode_Check(name) && *choice < count; ++*choice)
        if (PyUnicode_CompareWithASCIIString(name, names[*choice]) == 0) return true;
    raise_status(KILN_INVALID, complaint);
    return false;
}

int to_precision(PyObject *name, void *precision)
{
    static const char *const names[] = {[KILN_PRECISION_AUTO] = "auto",
                                        [KILN_PRECISION_F32] = "f32",
                                        [KILN_PRECISION_F16] = "f16",
                                        [KILN_PRECISION_BF16] = "bf16"};
    return to_choice(name, names, LENGTH(names), "the precision must be auto, f32, f16 or bf16",
                     precision);
}

int to_preprocess(PyObject *name_or_none, void *preprocess)
{
    static const char *const names[] = {[KILN_PREPROCESS_STATED] = "",
                                        [KILN_PREPROCESS_IMAGENET] = "imagenet",
                                        [KILN_PREPROCESS_YOLO] = "yolo"};
    *(kiln_preprocess *)preprocess = KILN_PREPROCESS_STATED;
    return name_or_none == Py_None || to_choice(name_or_none, names, LENGTH(names),
                                                "preprocess must be imagenet or yolo", preprocess);
}

int to_split(PyObject *name, void *split)
{
    const char *names[KILN_SPLITS];
    for (int i = 0; i < KILN_SPLITS; i++)
        names[i] = kiln_split_name(i);
    return to_choice(name, names, KILN_SPLITS, "the split must be train, valid or test", split);
}

int to_tuning(PyObject *flag_or_none, void *tuning)
{
    const int now = PyObject_IsTrue(flag_or_none);
    *(kiln_tuning *)tuning = flag_or_none == Py_None ? KILN_TUNE_CACHED
                             : now                   ? KILN_TUNE_NOW
                                                     : KILN_TUNE_NEVER;
    return now >= 0;
}

int to_dataset(PyObject *handle, void *dataset)
{
    return (*(kiln_dataset **)dataset = PyCapsule_GetPointer(handle, DATASET_HANDLE)) != nullptr;
}

void free_instance(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF((PyObject *)type);
}

void append(PyObject **list, PyObject *item)
{
    if (*list && (!item || PyList_Append(*list, item))) Py_CLEAR(*list);
    Py_XDECREF(item);
}

PyObject *from_names(const char *const *names, int count)
{
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < count; i++)
        append(&list, PyUnicode_DecodeUTF8(names[i], (Py_ssize_t)strlen(names[i]), "replace"));
    return list;
}

PyObject *from_dims(const int64_t *dims, int count)
{
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < count; i++)
        append(&list, PyLong_FromLongLong(dims[i]));
    return list;
}

PyObject *from_measure(double value, bool known)
{
    return known ? PyFloat_FromDouble(value) : Py_NewRef(Py_None);
}
