/* Python's images as Kiln's, without a copy where they are arrays of dense RGB bytes. */
#pragma once

#include "call.h"

/* `handle` is the session's, for images on its GPU. False means that an exception is set. Otherwise
 * the caller releases `view`. */
bool image_borrow(PyObject *handle, PyObject *object, kiln_image *out, Py_buffer *view);

typedef struct image_list {
    int count;
    kiln_image *items;
    Py_buffer *views;
} image_list;

/* The same for several. The caller releases the list, also after a failure. */
bool images_borrow(PyObject *handle, PyObject *tuple, image_list *out);
void images_release(image_list *list);
