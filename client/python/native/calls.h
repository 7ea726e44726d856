/* The methods of Link. gantry/_native.pyi has their signatures. */
#pragma once

#include "client/python/native/base.h"

extern PyMethodDef link_methods[];

/* A file object of a memfd that can only grow. Python from conda cannot make or seal one. */
PyObject *host_memfd(PyObject *module, PyObject *unused);
