/* What a Python model holds: a model, a device of its own, and what was compiled for the two.
 * Kiln allows a device one thread at a time, so Python's threads take turns here. */
#pragma once

#include "call.h"

#include <pthread.h>

typedef struct discarded discarded;

typedef struct session {
    kiln_model *model;
    kiln_device *device;
    kiln_device *host;  /* for tensors in the host's memory */
    int gpu;            /* the device's number; -1 for the CPU */
    kiln_stream *inbox; /* on a GPU, where other libraries announce that a tensor is ready */
    kiln_run_options options;
    kiln_detector *detector;
    kiln_classifier *classifier;
    kiln_network *network; /* for the latest raw input */
    kiln_shape network_input;
    int network_layer;

    pthread_mutex_t turn;
    int births; /* the process's count when it was made */
    /* The GIL guards these two. */
    int users; /* threads that have the turn or wait for it */
    discarded *to_free;
} session;

/* Has fork() counted, which leaves a child without the threads and the GPU of older sessions. */
bool sessions_watch_forks(void);

/* A handle that owns a new, empty session. */
PyObject *session_create(session **out);

/* A converter for "O&". */
int to_session(PyObject *handle, void *out);

/* Waits for the turn, within call_begin(). False means that an exception is set. */
bool session_enter(session *s, call *c);

/* After call_end(), gives up the turn. Returns `result`. */
PyObject *session_leave(session *s, PyObject *result);

/* Frees a tensor of the session's device as soon as no thread uses that. It never waits. */
void session_discard(session *s, kiln_tensor *tensor);
