/* Reads images, classifies and evaluates. */
#include "functions.h"
#include "images.h"
#include "session.h"
#include "values.h"

#define PIXELS_HANDLE "kiln.pixels"

/* kiln/_results.py reads these as NumPy records. */
static_assert(sizeof(kiln_detection) == 24 && offsetof(kiln_detection, score) == 16, "a box");
static_assert(sizeof(kiln_guess) == 8 && offsetof(kiln_guess, score) == 0, "a guess");

static void free_pixels(PyObject *handle)
{
    kiln_image_free(&(kiln_image){.pixels = PyCapsule_GetPointer(handle, PIXELS_HANDLE)});
}

FUNCTION(read_image)
{
    const char *path;
    if (!PyArg_ParseTuple(args, "y", &path)) return nullptr;
    kiln_image image;
    call c;
    call_begin(&c);
    if (!call_end(&c, kiln_image_read(path, &image, &c.err))) return nullptr;
    PyObject *owner = PyCapsule_New(image.pixels, PIXELS_HANDLE, free_pixels);
    if (owner)
        return Py_BuildValue("NNii", owner, PyLong_FromVoidPtr(image.pixels), image.height,
                             image.width);
    kiln_image_free(&image);
    return nullptr;
}

FUNCTION(prepare)
{
    session *s;
    int detects;
    call c;
    if (!PyArg_ParseTuple(args, "O&p", to_session, &s, &detects) || !session_enter(s, &c))
        return nullptr;
    const kiln_status status =
        detects ? kiln_detector_create(s->model, s->device, &s->options, &s->detector, &c.err)
                : kiln_classifier_create(s->model, s->device, &s->options, &s->classifier, &c.err);
    return session_leave(s, call_end(&c, status) ? Py_NewRef(Py_None) : nullptr);
}

static PyObject *classify_in(session *s, const image_list *images, int top, kiln_guess *guesses)
{
    call c;
    if (!guesses) return PyErr_NoMemory();
    if (!session_enter(s, &c)) return nullptr;
    const kiln_status status =
        kiln_classify(s->classifier, images->items, images->count, top, guesses, &c.err);
    PyObject *list = call_end(&c, status) ? PyList_New(0) : nullptr;
    for (int i = 0; list && i < images->count; i++)
        append(&list, PyBytes_FromStringAndSize((char *)(guesses + (size_t)i * top),
                                                top * (Py_ssize_t)sizeof *guesses));
    return session_leave(s, list);
}

FUNCTION(classify)
{
    session *s;
    PyObject *tuple, *result = nullptr;
    int top;
    if (!PyArg_ParseTuple(args, "O&O!i", to_session, &s, &PyTuple_Type, &tuple, &top))
        return nullptr;
    image_list images;
    if (images_borrow(PyTuple_GetItem(args, 0), tuple, &images)) {
        kiln_guess *guesses = PyMem_Calloc(images.count, (top > 0 ? top : 0) * sizeof *guesses);
        result = classify_in(s, &images, top, guesses);
        PyMem_Free(guesses);
    }
    images_release(&images);
    return result;
}

static PyObject *from_score(const kiln_score *score)
{
    PyObject *rows = PyList_New(0);
    for (const kiln_class_score *k = score->by_class; rows && k < score->by_class + score->classes;
         k++)
        append(&rows, Py_BuildValue("iNN", k->truths, from_measure(k->ap50, k->truths),
                                    from_measure(k->ap50_95, k->truths)));
    return Py_BuildValue("ddnN", score->map50, score->map50_95, (Py_ssize_t)score->images, rows);
}

FUNCTION(evaluate)
{
    session *s;
    kiln_dataset *dataset;
    kiln_split split;
    call c;
    if (!PyArg_ParseTuple(args, "O&O&O&", to_session, &s, to_dataset, &dataset, to_split, &split) ||
        !session_enter(s, &c))
        return nullptr;
    kiln_score score;
    kiln_device_watch(s->device, call_should_stop, &c);
    const kiln_status status = kiln_evaluate(s->detector, dataset, split, &score, &c.err);
    kiln_device_watch(s->device, nullptr, nullptr);
    PyObject *result = call_end(&c, status) ? from_score(&score) : nullptr;
    kiln_score_free(&score);
    return session_leave(s, result);
}

static PyObject *from_accuracy(const kiln_accuracy *all)
{
    PyObject *rows = PyList_New(0);
    for (const kiln_class_accuracy *k = all->by_class; rows && k < all->by_class + all->classes;
         k++)
        append(&rows, Py_BuildValue("nNN", (Py_ssize_t)k->images, from_measure(k->top1, k->images),
                                    from_measure(k->top_k, k->images)));
    return Py_BuildValue("ddinN", all->top1, all->top_k, all->k, (Py_ssize_t)all->images, rows);
}

FUNCTION(measure_accuracy)
{
    session *s;
    kiln_dataset *dataset;
    kiln_split split;
    int k;
    call c;
    if (!PyArg_ParseTuple(args, "O&O&O&i", to_session, &s, to_dataset, &dataset, to_split, &split,
                          &k) ||
        !session_enter(s, &c))
        return nullptr;
    kiln_accuracy accuracy;
    kiln_device_watch(s->device, call_should_stop, &c);
    const kiln_status status =
        kiln_measure_accuracy(s->classifier, dataset, split, k, &accuracy, &c.err);
    kiln_device_watch(s->device, nullptr, nullptr);
    PyObject *result = call_end(&c, status) ? from_accuracy(&accuracy) : nullptr;
    kiln_accuracy_free(&accuracy);
    return session_leave(s, result);
}

PyMethodDef vision_functions[] = {
    {"read_image", read_image, METH_VARARGS},
    {"prepare", prepare, METH_VARARGS},
    {"classify", classify, METH_VARARGS},
    {"evaluate", evaluate, METH_VARARGS},
    {"measure_accuracy", measure_accuracy, METH_VARARGS},
    {nullptr},
};
