/* Tensors that are borrowed from other libraries or lent to them, and raw runs on those. */
#include "dlpack.h"
#include "functions.h"
#include "session.h"
#include "values.h"

#define TENSOR_HANDLE "kiln.tensor"

static const uint8_t dlpack_codes[] = {[KILN_F32] = DLPACK_FLOAT, [KILN_F64] = DLPACK_FLOAT,
                                       [KILN_F16] = DLPACK_FLOAT, [KILN_BF16] = DLPACK_BFLOAT,
                                       [KILN_I32] = DLPACK_INT,   [KILN_I64] = DLPACK_INT,
                                       [KILN_U8] = DLPACK_UINT};

typedef struct tensor {
    kiln_tensor *values;
    session *gpu_session; /* NULL if it is in the host's memory */
    PyObject *session_handle;
    Py_buffer array;       /* what it borrows from, if anything, */
    dlpack_tensor *lender; /* or else this */
} tensor;

static void free_tensor(PyObject *handle)
{
    tensor *t = PyCapsule_GetPointer(handle, TENSOR_HANDLE);
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback); /* a lender may run Python code */
    if (t->gpu_session)
        session_discard(t->gpu_session, t->values);
    else
        kiln_tensor_free(t->values);
    if (t->array.obj) PyBuffer_Release(&t->array);
    if (t->lender && t->lender->release) t->lender->release(t->lender);
    Py_XDECREF(t->session_handle);
    free(t);
    PyErr_Restore(type, value, traceback);
}

/* A handle that owns an empty tensor. One on a GPU keeps its session alive. */
static PyObject *create_tensor(PyObject *session_handle, bool on_gpu, tensor **out)
{
    *out = calloc(1, sizeof **out);
    if (!*out) {
        PyErr_NoMemory();
        return nullptr;
    }
    PyObject *handle = PyCapsule_New(*out, TENSOR_HANDLE, free_tensor);
    if (!handle)
        free(*out);
    else if (on_gpu && to_session(session_handle, &(*out)->gpu_session))
        (*out)->session_handle = Py_NewRef(session_handle);
    return handle;
}

static PyObject *keep_if(bool done, PyObject *handle)
{
    if (!done) Py_CLEAR(handle);
    return handle;
}

static int to_tensor(PyObject *handle, void *out)
{
    return (*(tensor **)out = PyCapsule_GetPointer(handle, TENSOR_HANDLE)) != nullptr;
}

static bool refuse(kiln_status status, const char *message)
{
    raise_status(status, message);
    return false;
}

static bool check_rank(int rank)
{
    return (rank >= 1 && rank <= KILN_MAX_RANK) ||
           refuse(KILN_INVALID, "a tensor must have from 1 to 6 axes");
}

static bool wrap_array(session *s, PyObject *array, int flags, tensor *t)
{
    if (PyObject_GetBuffer(array, &t->array, flags | PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) ||
        !check_rank(t->array.ndim))
        return false;
    if (strcmp(t->array.format, "f") != 0) return refuse(KILN_INVALID, "the array must be float32");
    kiln_shape shape = {t->array.ndim};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = t->array.shape[axis];
    kiln_error err;
    const kiln_status status =
        kiln_tensor_wrap(s->host, KILN_F32, shape, nullptr, t->array.buf, &t->values, &err);
    return !status || refuse(status, err.message);
}

FUNCTION(borrow_array)
{
    session *s;
    PyObject *array;
    int writable;
    if (!PyArg_ParseTuple(args, "O&Op", to_session, &s, &array, &writable)) return nullptr;
    tensor *t;
    PyObject *handle = create_tensor(nullptr, false, &t);
    return keep_if(handle && wrap_array(s, array, writable ? PyBUF_WRITABLE : 0, t), handle);
}

static bool find_dtype(const dlpack_tensor *from, kiln_dtype *dtype)
{
    for (*dtype = 0; (int)*dtype < LENGTH(dlpack_codes); ++*dtype)
        if (from->code == dlpack_codes[*dtype] && from->bits == 8 * kiln_dtype_size(*dtype) &&
            from->lanes == 1)
            return true;
    return refuse(KILN_UNSUPPORTED, "a tensor must hold f64, f32, f16, bf16, i64, i32 or u8");
}

static bool is_on_host(const dlpack_tensor *from)
{
    return from->device_kind == DLPACK_CPU || from->device_kind == DLPACK_CUDA_PINNED;
}

static bool check_device(const session *s, const dlpack_tensor *from)
{
    const bool cuda = from->device_kind == DLPACK_CUDA || from->device_kind == DLPACK_CUDA_MANAGED;
    return is_on_host(from) || (cuda && from->device_number == s->gpu) ||
           refuse(KILN_INVALID, "the tensor is neither on the model's device nor on the CPU");
}

static kiln_status await_inbox(session *s, kiln_error *err)
{
    kiln_status status = kiln_device_use(s->device, s->inbox, err);
    if (!status) status = kiln_device_wait(s->device, err);
    kiln_device_use(s->device, nullptr, nullptr);
    return status;
}

static bool wrap_lender(session *s, tensor *t)
{
    const dlpack_tensor *from = t->lender;
    kiln_dtype dtype;
    call c;
    if (!check_rank(from->rank) || !find_dtype(from, &dtype) || !check_device(s, from) ||
        !session_enter(s, &c))
        return false;
    kiln_shape shape = {from->rank};
    memcpy(shape.dims, from->dims, shape.rank * sizeof *shape.dims);
    char *data = from->data ? (char *)from->data + from->byte_offset : nullptr;
    kiln_status status = kiln_tensor_wrap(t->gpu_session ? s->device : s->host, dtype, shape,
                                          from->strides, data, &t->values, &c.err);
    if (!status && t->gpu_session) status = await_inbox(s, &c.err);
    const bool done = call_end(&c, status);
    session_leave(s, nullptr);
    return done;
}

FUNCTION(inbox_stream)
{
    session *s;
    if (!PyArg_ParseTuple(args, "O&", to_session, &s)) return nullptr;
    return s->inbox ? PyLong_FromVoidPtr(kiln_stream_handle(s->inbox)) : Py_NewRef(Py_None);
}

FUNCTION(borrow_dlpack)
{
    session *s;
    PyObject *capsule;
    if (!PyArg_ParseTuple(args, "O&O", to_session, &s, &capsule)) return nullptr;
    dlpack_tensor *from = PyCapsule_GetPointer(capsule, DLPACK_CAPSULE);
    tensor *t;
    PyObject *handle =
        from ? create_tensor(PyTuple_GetItem(args, 0), !is_on_host(from), &t) : nullptr;
    if (!handle) return nullptr;
    PyCapsule_SetName(capsule, DLPACK_USED_CAPSULE);
    t->lender = from;
    return keep_if(wrap_lender(s, t), handle);
}

typedef struct loan {
    dlpack_tensor lent;
    kiln_tensor_info info;
} loan;

/* A borrower may call this on any thread, and after Python has ended. */
static void end_loan(dlpack_tensor *lent)
{
    if (Py_IsInitialized()) {
        const PyGILState_STATE gil = PyGILState_Ensure();
        Py_DECREF((PyObject *)lent->context);
        PyGILState_Release(gil);
    }
    free(lent);
}

static void end_untaken_loan(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, DLPACK_CAPSULE))
        end_loan(PyCapsule_GetPointer(capsule, DLPACK_CAPSULE));
}

FUNCTION(lend)
{
    tensor *t;
    if (!PyArg_ParseTuple(args, "O&", to_tensor, &t)) return nullptr;
    loan *l = malloc(sizeof *l);
    if (!l) return PyErr_NoMemory();
    l->info = kiln_tensor_describe(t->values);
    l->lent = (dlpack_tensor){.data = l->info.data,
                              .device_kind = t->gpu_session ? DLPACK_CUDA : DLPACK_CPU,
                              .device_number = t->gpu_session ? t->gpu_session->gpu : 0,
                              .rank = l->info.shape.rank,
                              .code = dlpack_codes[l->info.dtype],
                              .bits = (uint8_t)(8 * kiln_dtype_size(l->info.dtype)),
                              .lanes = 1,
                              .dims = l->info.shape.dims,
                              .strides = l->info.strides,
                              .context = Py_NewRef(PyTuple_GetItem(args, 0)),
                              .release = end_loan};
    PyObject *capsule = PyCapsule_New(l, DLPACK_CAPSULE, end_untaken_loan);
    if (!capsule) end_loan(&l->lent);
    return capsule;
}

FUNCTION(describe_tensor)
{
    tensor *t;
    if (!PyArg_ParseTuple(args, "O&", to_tensor, &t)) return nullptr;
    const kiln_tensor_info info = kiln_tensor_describe(t->values);
    return Py_BuildValue("sNNNi", kiln_dtype_name(info.dtype),
                         from_dims(info.shape.dims, info.shape.rank),
                         from_dims(info.strides, info.shape.rank), PyLong_FromVoidPtr(info.data),
                         t->gpu_session ? t->gpu_session->gpu : -1);
}

FUNCTION(copy_to_host)
{
    tensor *from, *to;
    if (!PyArg_ParseTuple(args, "O&", to_tensor, &from)) return nullptr;
    session *s = from->gpu_session;
    if (!s) return Py_NewRef(PyTuple_GetItem(args, 0));
    call c;
    PyObject *handle = create_tensor(nullptr, false, &to);
    if (!handle || !session_enter(s, &c)) return keep_if(false, handle);
    const kiln_status status = kiln_tensor_cast(
        from->values, s->host, kiln_tensor_describe(from->values).dtype, &to->values, &c.err);
    return session_leave(s, keep_if(call_end(&c, status), handle));
}

static kiln_status compile_for(session *s, kiln_shape input, int layer, kiln_error *err)
{
    if (s->network && layer == s->network_layer && input.rank == s->network_input.rank &&
        memcmp(input.dims, s->network_input.dims, input.rank * sizeof *input.dims) == 0)
        return KILN_OK;
    kiln_network_free(s->network);
    s->network_input = input;
    s->network_layer = layer;
    return kiln_network_create(s->model, s->device, &s->options, input, layer, &s->network, err);
}

FUNCTION(run)
{
    session *s;
    tensor *input, *output;
    PyObject *given;
    int layer;
    if (!PyArg_ParseTuple(args, "O&O&Oi", to_session, &s, to_tensor, &input, &given, &layer))
        return nullptr;
    PyObject *handle = nullptr;
    if (given == Py_None)
        handle = create_tensor(PyTuple_GetItem(args, 0), input->gpu_session, &output);
    else if (to_tensor(given, &output))
        handle = Py_NewRef(given);
    call c;
    if (!handle || !session_enter(s, &c)) return keep_if(false, handle);
    kiln_status status = compile_for(s, kiln_tensor_describe(input->values).shape, layer, &c.err);
    if (!status && !output->values)
        status = kiln_tensor_create(output->gpu_session ? s->device : s->host, KILN_F32,
                                    kiln_network_output_shape(s->network), &output->values, &c.err);
    if (!status) status = kiln_network_run(s->network, input->values, output->values, &c.err);
    return session_leave(s, keep_if(call_end(&c, status), handle));
}

PyMethodDef tensor_functions[] = {
    {"borrow_array", borrow_array, METH_VARARGS},
    {"inbox_stream", inbox_stream, METH_VARARGS},
    {"borrow_dlpack", borrow_dlpack, METH_VARARGS},
    {"lend", lend, METH_VARARGS},
    {"describe_tensor", describe_tensor, METH_VARARGS},
    {"copy_to_host", copy_to_host, METH_VARARGS},
    {"run", run, METH_VARARGS},
    {nullptr},
};
