/* What libgantry answers, as Python objects. */
#pragma once

#include "client/python/native/base.h"

/* Dicts, lists, numbers, strings and None; bytes under the keys that hold binary data. */
PyObject *reply_new(const gantry_node *node);

/* These raise the package's exception for the code, and are false. */
bool raise_error(const gantry_error *error);
bool raise_disconnected(const char *message);
