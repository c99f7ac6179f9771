/* Loads models and writes them. */
#include "functions.h"
#include "session.h"
#include "values.h"

static kiln_status open_devices(session *s, const char *id, int threads, kiln_error *err)
{
    kiln_status status = kiln_device_open(id, threads, &s->device, err);
    if (!status) status = kiln_device_open("cpu", 1, &s->host, err);
    if (status) return status;
    const kiln_device_info info = kiln_device_describe(s->device);
    const char *colon = strchr(info.id, ':');
    s->gpu = colon ? (int)strtol(colon + 1, nullptr, 10) : -1;
    return colon ? kiln_stream_create(s->device, &s->inbox, err) : KILN_OK;
}

FUNCTION(load)
{
    const char *source, *device;
    int threads;
    kiln_model_options options = {};
    kiln_run_options run = {};
    if (!PyArg_ParseTuple(args, "yO&O&(ii)O&siiO&O&", &source, to_path, &options.weights, to_path,
                          &options.names, &options.width, &options.height, to_preprocess,
                          &options.preprocess, &device, &threads, &run.batch, to_precision,
                          &run.precision, to_tuning, &run.tuning))
        return nullptr;
    session *s;
    PyObject *handle = session_create(&s);
    if (!handle) return nullptr;
    s->options = run;
    call c;
    call_begin(&c);
    options.notices = call_notices(&c);
    kiln_status status = kiln_model_load(source, &options, &s->model, &c.err);
    if (!status) status = open_devices(s, device, threads, &c.err);
    if (!call_end(&c, status)) {
        Py_DECREF(handle);
        return nullptr;
    }
    const kiln_model_info info = kiln_model_describe(s->model);
    return Py_BuildValue("NsN(ii)i", handle, kiln_device_describe(s->device).id,
                         from_names(info.names, info.classes), info.width, info.height,
                         info.channels);
}

FUNCTION(save)
{
    session *s;
    const char *folder;
    call c;
    if (!PyArg_ParseTuple(args, "O&y", to_session, &s, &folder) || !session_enter(s, &c))
        return nullptr;
    const bool saved = call_end(&c, kiln_model_save(s->model, folder, &c.err));
    return session_leave(s, saved ? Py_NewRef(Py_None) : nullptr);
}

FUNCTION(export_onnx)
{
    session *s;
    const char *path;
    int f16, nms;
    kiln_detect_options settings = kiln_detect_defaults();
    call c;
    if (!PyArg_ParseTuple(args, "O&yppffi", to_session, &s, &path, &f16, &nms, &settings.threshold,
                          &settings.overlap, &settings.limit) ||
        !session_enter(s, &c))
        return nullptr;
    const kiln_export_options options = {f16, nms ? &settings : nullptr, call_notices(&c)};
    const bool written = call_end(&c, kiln_model_export(s->model, path, &options, &c.err));
    return session_leave(s, written ? Py_NewRef(Py_None) : nullptr);
}

PyMethodDef model_functions[] = {
    {"load", load, METH_VARARGS},
    {"save", save, METH_VARARGS},
    {"export_onnx", export_onnx, METH_VARARGS},
    {nullptr},
};
