/* Python's images as Kiln's, without a copy where they are arrays of dense RGB bytes. */
#pragma once

#include "call.h"

typedef struct image_list {
    int count;
    kiln_image *items;
    Py_buffer *views;
} image_list;

/* `handle` is the session's, for images on its GPU. False means that an exception is set. The
 * caller releases the list either way. */
bool images_borrow(PyObject *handle, PyObject *tuple, image_list *out);
void images_release(image_list *list);
