#include "session.h"

#define SESSION_HANDLE "kiln.session"

struct discarded {
    kiln_tensor *tensor;
    discarded *next;
};

static int births;

static void count_birth(void)
{
    births++;
}

bool sessions_watch_forks(void)
{
    return pthread_atfork(nullptr, nullptr, count_birth) == 0;
}

static void free_session(PyObject *handle)
{
    session *s = PyCapsule_GetPointer(handle, SESSION_HANDLE);
    if (s->births != births) return;
    kiln_network_free(s->network);
    kiln_classifier_free(s->classifier);
    kiln_detector_free(s->detector);
    kiln_model_free(s->model);
    kiln_stream_free(s->inbox);
    kiln_device_free(s->host);
    kiln_device_free(s->device);
    pthread_mutex_destroy(&s->turn);
    free(s);
}

PyObject *session_create(session **out)
{
    *out = malloc(sizeof **out);
    if (!*out) return PyErr_NoMemory();
    **out = (session){.births = births};
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_ERRORCHECK);
    pthread_mutex_init(&(*out)->turn, &kind);
    pthread_mutexattr_destroy(&kind);
    PyObject *handle = PyCapsule_New(*out, SESSION_HANDLE, free_session);
    if (!handle) free(*out);
    return handle;
}

int to_session(PyObject *handle, void *out)
{
    return (*(session **)out = PyCapsule_GetPointer(handle, SESSION_HANDLE)) != nullptr;
}

bool session_enter(session *s, call *c)
{
    if (s->births != births) {
        raise_status(KILN_INVALID,
                     "a model does not survive fork(); load it in the process that uses it");
        return false;
    }
    s->users++;
    call_begin(c);
    if (pthread_mutex_lock(&s->turn) == 0) return true;
    call_end(c, KILN_OK);
    s->users--;
    raise_status(KILN_INVALID, "a model cannot be used by a handler that interrupts it");
    return false;
}

PyObject *session_leave(session *s, PyObject *result)
{
    for (discarded *first; (first = s->to_free); free(first)) {
        s->to_free = first->next;
        kiln_tensor_free(first->tensor);
    }
    s->users--;
    pthread_mutex_unlock(&s->turn);
    return result;
}

void session_discard(session *s, kiln_tensor *tensor)
{
    if (s->births != births) return;
    if (!s->users) {
        kiln_tensor_free(tensor);
        return;
    }
    discarded *entry = malloc(sizeof *entry);
    if (!entry) return;
    *entry = (discarded){tensor, s->to_free};
    s->to_free = entry;
}
