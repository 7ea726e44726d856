/* The capsule that __dlpack__ returns. */
#pragma once

#include "client/python/native/base.h"

/* (owner, versioned, address, (device type, device), dtype, shape, strides) */
PyObject *dlpack_capsule(PyObject *module, PyObject *args);
