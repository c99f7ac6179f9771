/* kiln._core.Detector, the base of kiln.Detector. A network run on the CPU leaves the caches cold,
 * and then each line of Python costs microseconds, so detecting in one image runs none. */
#include "functions.h"
#include "images.h"
#include "records.h"
#include "session.h"
#include "values.h"

typedef struct detector {
    PyObject head;
    session *session;
    PyObject *handle, *classes, *result_type;
} detector;

static PyObject *bind(PyObject *object, PyObject *args)
{
    detector *self = (detector *)object;
    PyObject *handle, *classes, *type;
    if (self->session) return raise_status(KILN_INVALID, "the detector is loaded already");
    if (!PyArg_ParseTuple(args, "OO!O!", &handle, &PyTuple_Type, &classes, &PyType_Type, &type) ||
        !to_session(handle, &self->session))
        return nullptr;
    self->handle = Py_NewRef(handle);
    self->classes = Py_NewRef(classes);
    self->result_type = Py_NewRef(type);
    return Py_NewRef(Py_None);
}

static void destroy(PyObject *object)
{
    const detector *self = (detector *)object;
    Py_XDECREF(self->handle);
    Py_XDECREF(self->classes);
    Py_XDECREF(self->result_type);
    free_instance(object);
}

static bool read_option(PyObject *name, PyObject *value, kiln_detect_options *options)
{
    if (PyUnicode_CompareWithASCIIString(name, "threshold") == 0)
        options->threshold = (float)PyFloat_AsDouble(value);
    else if (PyUnicode_CompareWithASCIIString(name, "overlap") == 0)
        options->overlap = (float)PyFloat_AsDouble(value);
    else if (PyUnicode_CompareWithASCIIString(name, "limit") == 0)
        return value == Py_None || PyArg_Parse(value, "i", &options->limit);
    else
        PyErr_Format(PyExc_TypeError, "unexpected keyword argument %R", name);
    return !PyErr_Occurred();
}

static bool read_arguments(const detector *self, PyObject *const *args, Py_ssize_t count,
                           PyObject *keywords, kiln_detect_options *options)
{
    if (count != 1 || !self->session) {
        PyErr_SetString(PyExc_TypeError, "a loaded detector takes one argument, and then keywords");
        return false;
    }
    *options = kiln_detect_defaults();
    for (Py_ssize_t i = 0; keywords && i < PyTuple_Size(keywords); i++)
        if (!read_option(PyTuple_GetItem(keywords, i), args[1 + i], options)) return false;
    return true;
}

static PyObject *from_detections(const detector *self, const kiln_detections *found)
{
    return records_create((PyTypeObject *)self->result_type, self->classes, found->items,
                          found->count * (Py_ssize_t)sizeof *found->items);
}

static PyObject *detect(PyObject *object, PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords)
{
    const detector *self = (detector *)object;
    kiln_detect_options options;
    kiln_image image;
    Py_buffer view;
    if (!read_arguments(self, args, count, keywords, &options) ||
        !image_borrow(self->handle, args[0], &image, &view))
        return nullptr;
    session *s = self->session;
    PyObject *result = nullptr;
    call c;
    if (session_enter(s, &c)) {
        kiln_detections found;
        const kiln_status status = kiln_detect(s->detector, &image, 1, &options, &found, &c.err);
        result = session_leave(s, call_end(&c, status) ? from_detections(self, &found) : nullptr);
    }
    PyBuffer_Release(&view);
    return result;
}

static PyObject *detect_in(const detector *self, const image_list *images,
                           const kiln_detect_options *options, kiln_detections *found)
{
    session *s = self->session;
    call c;
    if (!found) return PyErr_NoMemory();
    if (!session_enter(s, &c)) return nullptr;
    const kiln_status status =
        kiln_detect(s->detector, images->items, images->count, options, found, &c.err);
    PyObject *list = call_end(&c, status) ? PyList_New(0) : nullptr;
    for (int i = 0; list && i < images->count; i++)
        append(&list, from_detections(self, &found[i]));
    return session_leave(s, list);
}

static PyObject *detect_batch(PyObject *object, PyObject *const *args, Py_ssize_t count,
                              PyObject *keywords)
{
    const detector *self = (detector *)object;
    kiln_detect_options options;
    if (!read_arguments(self, args, count, keywords, &options)) return nullptr;
    PyObject *result = nullptr;
    image_list images;
    if (images_borrow(self->handle, args[0], &images)) {
        kiln_detections *found = PyMem_Calloc(images.count, sizeof *found);
        result = detect_in(self, &images, &options, found);
        PyMem_Free(found);
    }
    images_release(&images);
    return result;
}

static PyMethodDef methods[] = {
    {"_bind", bind, METH_VARARGS},
    {"detect", (PyCFunction)(void (*)(void))detect, METH_FASTCALL | METH_KEYWORDS,
     "detect($self, image, /, *, threshold=0.25, overlap=0.45, limit=None)\n--\n\n"
     "The boxes in an RGB image, or in the file at a path, that score above `threshold`."},
    {"_detect_batch", (PyCFunction)(void (*)(void))detect_batch, METH_FASTCALL | METH_KEYWORDS},
    {nullptr},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, destroy}, {Py_tp_methods, methods}, {}};

PyType_Spec detector_type = {"kiln._core.Detector", sizeof(detector), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
