/* A model's parameters: one flat array on the host, with a copy on each device that uses
 * them. Plans share those copies, and renew what they derive from them when `version` changes. */
#pragma once

#include "base/list.h"
#include "runtime/device.h"

#include <pthread.h>

typedef enum kiln_param_role {
    KILN_PARAM_WEIGHT,    /* learnt, with weight decay */
    KILN_PARAM_OFFSET,    /* learnt without decay: a bias, beta or gamma */
    KILN_PARAM_STATISTIC, /* a running mean or variance */
    KILN_PARAM_CONSTANT,  /* part of the network's definition */
} kiln_param_role;

typedef struct kiln_param {
    char name[48]; /* "12.filters" */
    kiln_shape shape;
    kiln_param_role role;
    int layer;
    float rate;       /* multiplies the learning rate */
    int frozen_until; /* the first step that changes it; INT_MAX for never */
    bool loaded;      /* from a file, not initialised at random */
    size_t offset;    /* in floats; set by kiln_params_add() */
} kiln_param;

/* Every parameter starts at a multiple of this many values. */
enum { KILN_PARAM_BLOCK = 64 };

typedef struct kiln_param_copy {
    kiln_buffer buffer;
    uint64_t version;
} kiln_param_copy;

typedef struct kiln_params {
    KILN_LIST(kiln_param) list;
    kiln_dtype
        dtype; /* f32, unless set to f64 before any is added: a value then spans two floats */
    size_t floats;
    float *host;
    uint64_t version, host_version;
    KILN_LIST(kiln_param_copy) copies;
    pthread_mutex_t lock;
} kiln_params;

void kiln_params_init(kiln_params *params);
void kiln_params_release(kiln_params *params);

/* Returns the parameter's index, or -1 if memory ran out. */
int kiln_params_add(kiln_params *params, const kiln_param *param);

/* Gives all the parameters added their host memory, zeroed. */
kiln_status kiln_params_allocate(kiln_params *params, kiln_error *err);

/* A parameter within `base`, which is `host` or a device's copy. Filters are channels last, so use
 * kiln_view_copy() to exchange them with a file. */
kiln_view kiln_params_view(const kiln_params *params, float *base, int index);

/* Brings `host` up to date, as training leaves the newest values on its device. */
kiln_status kiln_params_fetch(kiln_params *params, kiln_error *err);

/* Whether all the values in `host` are. */
bool kiln_params_finite(const kiln_params *params);

/* Brings the device's copy up to date and gives its address, which never changes. */
kiln_status kiln_params_send(kiln_params *params, kiln_device *device, float **base,
                             kiln_error *err);

/* Says that the values on `device`, or on the host if it is NULL, have been changed. */
void kiln_params_changed(kiln_params *params, const kiln_device *device);
