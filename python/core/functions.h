/* The module's functions, by the file that has them. kiln/_core.pyi gives their signatures. */
#pragma once

#include "call.h"

extern PyMethodDef model_functions[], vision_functions[], tensor_functions[], train_functions[];
extern PyType_Spec detector_type;

#define FUNCTION(name) static PyObject *name(PyObject *Py_UNUSED(module), PyObject *args)
