/*
 * The extension gantry._native: libgantry's calls, one for one. The package decides what to send
 * and what a reply means. Whatever fails here sets a Python exception, and is false or NULL.
 */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <gantry.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define UNUSED __attribute__((unused))

/* Raises PyExc_<type>, and is false. */
#define refuse(type, ...) (PyErr_Format(PyExc_##type, __VA_ARGS__), false)

/* For CLEANUP. */
static inline void unref(PyObject **object) {
    Py_XDECREF(*object);
}

/* The end of a destructor: an instance holds a reference to its type. */
static inline void instance_free(PyObject *instance) {
    PyTypeObject *type = Py_TYPE(instance);
    PyObject_Free(instance);
    Py_DECREF(type);
}
