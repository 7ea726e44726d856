#include "client/python/native/reply.h"

static PyObject *text_new(const char *text, size_t length) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)length, "backslashreplace");
}

static bool holds_binary(const char *key) {
    return !strcmp(key, "data") || !strcmp(key, "indices") || !strcmp(key, "device_uuid");
}

static PyObject *bytes_new(const gantry_node *node) {
    return PyBytes_FromStringAndSize(gantry_node_string(node),
                                     (Py_ssize_t)gantry_node_length(node));
}

static PyObject *dict_new(const gantry_node *map) {
    CLEANUP(unref) PyObject *dict = PyDict_New();
    for (size_t i = 0; dict && i < gantry_node_length(map); i++) {
        const char *key = gantry_node_key(map, i);
        const gantry_node *node = gantry_node_at(map, i);
        CLEANUP(unref) PyObject *value = holds_binary(key) ? bytes_new(node) : reply_new(node);
        /* PyDict_SetItemString would intern the key, which takes longer than all the rest. */
        CLEANUP(unref) PyObject *name = value ? text_new(key, strlen(key)) : NULL;
        if (!name || PyDict_SetItem(dict, name, value) < 0)
            return NULL;
    }
    return Py_XNewRef(dict);
}

static PyObject *list_new(const gantry_node *array) {
    CLEANUP(unref) PyObject *list = PyList_New((Py_ssize_t)gantry_node_length(array));
    for (size_t i = 0; list && i < gantry_node_length(array); i++) {
        PyObject *item = reply_new(gantry_node_at(array, i));
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0)
            return NULL;
    }
    return Py_XNewRef(list);
}

PyObject *reply_new(const gantry_node *node) {
    switch (gantry_node_type(node)) {
    case GANTRY_INT:
        return PyLong_FromLongLong(gantry_node_number(node).i);
    case GANTRY_UINT:
        return PyLong_FromUnsignedLongLong(gantry_node_number(node).u);
    case GANTRY_FLOAT:
        return PyFloat_FromDouble(gantry_node_number(node).f);
    case GANTRY_BOOL:
        return PyBool_FromLong(gantry_node_number(node).i);
    case GANTRY_STRING:
        return text_new(gantry_node_string(node), gantry_node_length(node));
    case GANTRY_ARRAY:
        return list_new(node);
    case GANTRY_MAP:
        return dict_new(node);
    default:
        Py_RETURN_NONE;
    }
}

bool raise_error(const gantry_error *error) {
    CLEANUP(unref) PyObject *errors = PyImport_ImportModule("gantry._errors");
    if (!errors)
        return false;
    CLEANUP(unref)
    PyObject *exception =
        PyObject_CallMethod(errors, "from_code", "sNiNN", gantry_code_name(error->code),
                            text_new(error->message, strlen(error->message)), (int)error->ran,
                            text_new(error->log, strlen(error->log)), reply_new(error->details));
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    return false;
}

bool raise_disconnected(const char *message) {
    return raise_error(
        &(gantry_error){.code = GANTRY_E_DISCONNECTED, .message = message, .log = ""});
}
