/* kiln._core: Kiln's public calls for Python. It is private to the package, which adds the types.
 */
#include "functions.h"
#include "records.h"
#include "session.h"
#include "values.h"

enum { MOST_DEVICES = 65 };

static PyObject *list_devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    kiln_device_info found[MOST_DEVICES];
    call c;
    call_begin(&c);
    const int count = kiln_device_list(found, MOST_DEVICES, nullptr);
    call_end(&c, KILN_OK);
    PyObject *list = PyList_New(0);
    for (const kiln_device_info *d = found; list && d < found + count; d++)
        append(&list, Py_BuildValue("sssiKK", d->id, d->name, d->details, d->cores,
                                    (unsigned long long)d->total_bytes,
                                    (unsigned long long)d->free_bytes));
    return list;
}

static PyMethodDef own_functions[] = {{"list_devices", list_devices, METH_NOARGS}, {nullptr}};

static bool add_number(PyObject *module, const char *name, double value)
{
    PyObject *number = PyFloat_FromDouble(value);
    const bool added = PyModule_AddObjectRef(module, name, number) == 0;
    Py_XDECREF(number);
    return added;
}

static bool add_type(PyObject *module, PyType_Spec *spec)
{
    PyObject *type = PyType_FromSpec(spec);
    const bool added = type && PyModule_AddType(module, (PyTypeObject *)type) == 0;
    Py_XDECREF(type);
    return added;
}

PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "kiln._core", .m_size = -1,
                                     .m_methods = own_functions};
    if (!sessions_watch_forks()) return PyErr_NoMemory();
    PyObject *module = PyModule_Create(&definition);
    const kiln_detect_options defaults = kiln_detect_defaults();
    if (!module || PyModule_AddFunctions(module, model_functions) ||
        PyModule_AddFunctions(module, vision_functions) ||
        PyModule_AddFunctions(module, tensor_functions) ||
        PyModule_AddFunctions(module, train_functions) ||
        PyModule_AddStringConstant(module, "VERSION", kiln_version()) ||
        PyModule_AddIntConstant(module, "TOP", KILN_USUAL_TOP) ||
        !add_type(module, &records_type) || !add_type(module, &detector_type) ||
        !add_number(module, "THRESHOLD", defaults.threshold) ||
        !add_number(module, "OVERLAP", defaults.overlap))
        Py_CLEAR(module);
    return module;
}
