/* Between Python's values and those of Kiln's structures. */
#pragma once

#include "call.h"

/* Converters for the "O&" of PyArg_ParseTuple(), named after what they fill in. */
int to_path(PyObject *bytes_or_none, void *text);
int to_seed(PyObject *number, void *seed);
int to_precision(PyObject *name, void *precision);
int to_preprocess(PyObject *name_or_none, void *preprocess);
int to_tuning(PyObject *flag_or_none, void *tuning);
int to_split(PyObject *name, void *split);
int to_dataset(PyObject *handle, void *dataset);

#define DATASET_HANDLE "kiln.dataset"

PyObject *from_names(const char *const *names, int count);
PyObject *from_dims(const int64_t *dims, int count);

/* None unless it is `known`. */
PyObject *from_measure(double value, bool known);

/* The last step in destroying an instance of one of the module's types. */
void free_instance(PyObject *self);

/* Appends `item`, which it takes over. If either is NULL or that fails, *list becomes NULL. */
void append(PyObject **list, PyObject *item);
