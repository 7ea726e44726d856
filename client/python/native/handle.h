/* A libgantry handle that knows its connection, and is released with its last reference. */
#pragma once

#include "client/python/native/link.h"

extern PyType_Spec handle_spec;
extern PyTypeObject *handle_type;

/* Owns `number`, even if it fails. `kind` is a static word for messages. */
PyObject *handle_new(Link *link, const char *kind, gantry_handle number);

/* None is 0. Refuses a handle that is closed, or would mean something else to `link`. */
bool read_handle(const Link *link, PyObject *object, gantry_handle *number);
