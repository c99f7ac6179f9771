/* Opens data sets and trains on them. */
#include "functions.h"
#include "values.h"

static void free_dataset(PyObject *handle)
{
    kiln_dataset_free(PyCapsule_GetPointer(handle, DATASET_HANDLE));
}

FUNCTION(open_dataset)
{
    const char *path;
    int checked;
    if (!PyArg_ParseTuple(args, "yp", &path, &checked)) return nullptr;
    kiln_dataset *dataset = nullptr;
    call c;
    call_begin(&c);
    const kiln_notices notices = call_notices(&c);
    const kiln_status status =
        (checked ? kiln_dataset_open_checked : kiln_dataset_open)(path, &notices, &dataset, &c.err);
    PyObject *handle =
        call_end(&c, status) ? PyCapsule_New(dataset, DATASET_HANDLE, free_dataset) : nullptr;
    if (handle)
        return Py_BuildValue(
            "NN", handle, from_names(kiln_dataset_names(dataset), kiln_dataset_classes(dataset)));
    kiln_dataset_free(dataset);
    return nullptr;
}

static PyObject *from_progress(const kiln_progress *p)
{
    const bool has_map = p->validated && !p->classifies,
               has_accuracy = p->validated && p->classifies;
    return Py_BuildValue("iidddNNNNNN", p->step, p->steps, p->loss, p->rate, p->seconds,
                         from_measure(p->map50, has_map), from_measure(p->map50_95, has_map),
                         from_measure(p->top1, has_accuracy), from_measure(p->top5, has_accuracy),
                         p->best_step ? PyLong_FromLong(p->best_step) : Py_NewRef(Py_None),
                         from_measure(p->best_score, p->best_step));
}

typedef struct training {
    call call;
    PyObject *listener; /* or None */
} training;

static bool report_progress(void *context, const kiln_progress *progress)
{
    training *t = context;
    if (call_should_stop(&t->call)) return false;
    if (t->listener == Py_None) return true;
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *answer = PyObject_CallFunction(t->listener, "(N)", from_progress(progress));
    const bool goes_on = answer == Py_True;
    Py_XDECREF(answer);
    call_keep_exception(&t->call);
    PyGILState_Release(gil);
    return goes_on;
}

FUNCTION(train)
{
    kiln_dataset *dataset;
    const char *id;
    int threads, resume, stream;
    training t;
    kiln_train_options o = {.on_progress = report_progress, .context = &t};
    if (!PyArg_ParseTuple(args, "O&yO&O&ii(ii)O&siO&O&ppO", to_dataset, &dataset, &o.folder,
                          to_path, &o.model, to_path, &o.weights, &o.steps, &o.batch, &o.width,
                          &o.height, to_seed, &o.seed, &id, &threads, to_precision, &o.precision,
                          to_tuning, &o.tuning, &resume, &stream, &t.listener))
        return nullptr;
    o.resume = resume;
    o.stream = stream;
    o.notices = call_notices(&t.call);
    kiln_device *device;
    kiln_progress last = {};
    call_begin(&t.call);
    kiln_status status = kiln_device_open(id, threads, &device, &t.call.err);
    if (!status) {
        kiln_device_watch(device, call_should_stop, &t.call);
        status = kiln_train(dataset, device, &o, &last, &t.call.err);
    }
    kiln_device_free(device);
    return call_end(&t.call, status) ? from_progress(&last) : nullptr;
}

PyMethodDef train_functions[] = {
    {"open_dataset", open_dataset, METH_VARARGS},
    {"train", train, METH_VARARGS},
    {nullptr},
};
