#include "images.h"

static bool view_pixels(PyObject *object, Py_buffer *view)
{
    if (!PyObject_CheckBuffer(object) ||
        PyObject_GetBuffer(object, view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)) {
        PyErr_Clear();
        return false;
    }
    if (view->ndim == 3 && view->shape[2] == 3 && view->format && strcmp(view->format, "B") == 0)
        return true;
    PyBuffer_Release(view);
    return false;
}

static bool view_converted(PyObject *handle, PyObject *object, Py_buffer *view)
{
    PyObject *pixels = call_python("kiln._images", "as_pixels", PyTuple_Pack(2, handle, object));
    const bool viewed = pixels && view_pixels(pixels, view);
    if (pixels && !viewed) PyErr_BadArgument();
    Py_XDECREF(pixels);
    return viewed;
}

/* Kiln refuses a side of INT_MAX, as it would a longer one. */
static int side(Py_ssize_t length)
{
    return length < INT_MAX ? (int)length : INT_MAX;
}

bool image_borrow(PyObject *handle, PyObject *object, kiln_image *out, Py_buffer *view)
{
    if (!view_pixels(object, view) && !view_converted(handle, object, view)) return false;
    *out = (kiln_image){side(view->shape[1]), side(view->shape[0]), view->buf};
    return true;
}

bool images_borrow(PyObject *handle, PyObject *tuple, image_list *out)
{
    const Py_ssize_t count = PyTuple_Size(tuple);
    *out = (image_list){0, PyMem_Calloc(count, sizeof(kiln_image)),
                        PyMem_Calloc(count, sizeof(Py_buffer))};
    if (!out->items || !out->views) return PyErr_NoMemory();
    for (int i = 0; i < count; out->count = ++i)
        if (!image_borrow(handle, PyTuple_GetItem(tuple, i), &out->items[i], &out->views[i]))
            return false;
    return true;
}

void images_release(image_list *list)
{
    for (int i = 0; i < list->count; i++)
        PyBuffer_Release(&list->views[i]);
    PyMem_Free(list->items);
    PyMem_Free(list->views);
}
