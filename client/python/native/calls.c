#include "client/python/native/calls.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "client/python/native/handle.h"
#include "client/python/native/work.h"

/* (handle, reply) of a call that makes something. Steals `reply`. */
static PyObject *made(Link *link, const char *kind, const gantry_handle *handle, PyObject *reply) {
    if (reply)
        return Py_BuildValue("NN", handle_new(link, kind, *handle), reply);
    if (*handle)
        link_drop(link, *handle);
    return NULL;
}

/* A name, or a handle. */
static bool read_ref(const Link *link, PyObject *object, gantry_ref *ref) {
    *ref = (gantry_ref){0};
    return PyUnicode_Check(object) ? PyArg_Parse(object, "s", &ref->name)
                                   : read_handle(link, object, &ref->handle);
}

/* The daemon */

static PyObject *link_devices(Link *link, UNUSED PyObject *unused) {
    return CALL(link, gantry_devices(link->gpu, NULL));
}

static PyObject *link_status(Link *link, UNUSED PyObject *unused) {
    return CALL(link, gantry_status(link->gpu, NULL));
}

static PyObject *link_list(Link *link, PyObject *object) {
    const char *domain;
    if (!PyArg_Parse(object, "z", &domain))
        return NULL;
    return CALL(link, domain ? gantry_list_domain(link->gpu, domain, NULL)
                             : gantry_list(link->gpu, NULL));
}

static PyObject *link_kill(Link *link, PyObject *object) {
    uint64_t client;
    return read_u64("client", object, &client) ? CALL(link, gantry_kill(link->gpu, client)) : NULL;
}

static bool read_quota(UNUSED Scope *scope, PyObject *pair, void *item) {
    gantry_quota *quota = item;
    return PyArg_ParseTuple(pair, "sz", &quota->name, &quota->value);
}

static PyObject *link_limit(Link *link, PyObject *args) {
    SCOPE(scope, link);
    const char *domain;
    PyObject *tuple;
    size_t count;
    if (!PyArg_ParseTuple(args, "zO", &domain, &tuple))
        return NULL;
    const gantry_quota *changes = read_tuple(&scope, tuple, read_quota, sizeof *changes, &count);
    return changes ? CALL(link, gantry_limit(link->gpu, domain, changes, count)) : NULL;
}

static PyObject *link_suspend(Link *link, PyObject *args) {
    const char *domain;
    int suspended;
    if (!PyArg_ParseTuple(args, "zp", &domain, &suspended))
        return NULL;
    return CALL(link, (suspended ? gantry_suspend : gantry_resume)(link->gpu, domain));
}

/* Buffers and modules */

static bool read_device(UNUSED Scope *scope, PyObject *object, void *item) {
    return read_u32("each of devices", object, item);
}

/* Its member is the whole of a gantry_buffer_options. */
static bool as_devices(Scope *scope, UNUSED const char *name, PyObject *object, void *member) {
    gantry_buffer_options *options = member;
    options->devices =
        read_tuple(scope, object, read_device, sizeof *options->devices, &options->device_count);
    return options->devices;
}

/* `contents` is None for zeros, a memfd to attach, or the bytes to put. */
static PyObject *link_buffer(Link *link, PyObject *args, PyObject *keywords) {
    static const Field form[] = {
        FIELD(gantry_buffer_options, flags, as_u32),
        FIELD(gantry_buffer_options, name, as_text),
        FIELD(gantry_buffer_options, dtype, as_u32),
        FIELD(gantry_buffer_options, shape, as_shape),
        FIELD(gantry_buffer_options, device, as_number),
        {"devices", as_devices, 0},
        {0},
    };
    SCOPE(scope, link);
    gantry_buffer_options options = GANTRY_INIT(gantry_buffer_options, .flags = 0);
    gantry_handle buffer = 0;
    PyObject *contents, *reply = NULL;
    Py_buffer *data = &scope.data;
    int memfd;
    if (!PyArg_ParseTuple(args, "O", &contents) || !read_fields(&scope, keywords, form, &options))
        return NULL;
    if (contents == Py_None)
        reply = CALL(link, gantry_alloc(link->gpu, &options, &buffer));
    else if (PyLong_Check(contents) && PyArg_Parse(contents, "i", &memfd))
        reply = CALL(link, gantry_attach(link->gpu, &options, memfd, &buffer));
    else if (PyArg_Parse(contents, "y*", data))
        reply = CALL(link, gantry_put(link->gpu, &options, data->buf, (size_t)data->len, &buffer));
    return made(link, "buffer", &buffer, reply);
}

static PyObject *link_load(Link *link, PyObject *args, PyObject *keywords) {
    static const Field form[] = {
        FIELD(gantry_module_options, flags, as_u32),
        FIELD(gantry_module_options, name, as_text),
        FIELD(gantry_module_options, device, as_number),
        {0},
    };
    SCOPE(scope, link);
    gantry_module_options options = GANTRY_INIT(gantry_module_options, .flags = 0);
    gantry_handle module = 0;
    Py_buffer *image = &scope.data;
    if (!PyArg_ParseTuple(args, "y*", image) || !read_fields(&scope, keywords, form, &options))
        return NULL;
    return made(
        link, "module", &module,
        CALL(link, gantry_load(link->gpu, &options, image->buf, (size_t)image->len, &module)));
}

static PyObject *link_open(Link *link, PyObject *object) {
    gantry_handle handle = 0;
    const char *name;
    if (!PyArg_Parse(object, "s", &name))
        return NULL;
    return made(link, "buffer or module", &handle,
                CALL(link, gantry_open(link->gpu, name, &handle)));
}

static PyObject *link_show(Link *link, PyObject *object) {
    gantry_ref ref;
    return read_ref(link, object, &ref) ? CALL(link, gantry_show(link->gpu, ref, NULL)) : NULL;
}

static PyObject *link_show_kernel(Link *link, PyObject *args) {
    PyObject *module;
    gantry_ref ref;
    const char *kernel;
    if (!PyArg_ParseTuple(args, "Os", &module, &kernel) || !read_ref(link, module, &ref))
        return NULL;
    return CALL(link, gantry_show_kernel(link->gpu, ref, kernel, NULL));
}

static PyObject *link_clear(Link *link, PyObject *object) {
    gantry_ref ref;
    return read_ref(link, object, &ref) ? CALL(link, gantry_clear(link->gpu, ref)) : NULL;
}

static PyObject *link_remove(Link *link, PyObject *object) {
    const char *name;
    return PyArg_Parse(object, "s", &name) ? CALL(link, gantry_remove(link->gpu, name)) : NULL;
}

/* An object, and a name or a domain for it. */
typedef struct {
    gantry_ref object;
    const char *text;
    uint32_t flags;
} Label;

static bool read_label(const Link *link, PyObject *args, Label *label) {
    PyObject *object;
    return PyArg_ParseTuple(args, "Os|I", &object, &label->text, &label->flags) &&
           read_ref(link, object, &label->object);
}

static PyObject *link_name(Link *link, PyObject *args) {
    Label name = {0};
    if (!read_label(link, args, &name))
        return NULL;
    return CALL(link, gantry_name(link->gpu, name.object.handle, name.text, name.flags));
}

static PyObject *link_share(Link *link, PyObject *args) {
    Label grant = {0};
    if (!read_label(link, args, &grant))
        return NULL;
    return CALL(link, gantry_share(link->gpu, grant.object, grant.text, grant.flags));
}

static PyObject *link_revoke(Link *link, PyObject *args) {
    Label grant = {0};
    if (!read_label(link, args, &grant))
        return NULL;
    return CALL(link, gantry_revoke(link->gpu, grant.object, grant.text));
}

/*
 * Python is given descriptors only as file objects, which close themselves. A bare number would be
 * lost to a KeyboardInterrupt that came before the `try` that was to close it.
 */
static PyObject *own_descriptor(int descriptor) {
    PyObject *file = PyFile_FromFd(descriptor, NULL, "rb", 0, NULL, NULL, NULL, true);
    if (!file)
        close(descriptor);
    return file;
}

PyObject *host_memfd(UNUSED PyObject *module, UNUSED PyObject *unused) {
    int descriptor = memfd_create("gantry-host", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (descriptor < 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    /* The daemon refuses one on which this has failed. */
    fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK);
    return own_descriptor(descriptor);
}

static PyObject *link_export(Link *link, PyObject *object) {
    gantry_ref ref;
    int descriptor = -1;
    CLEANUP(unref)
    PyObject *reply = read_ref(link, object, &ref)
                          ? CALL(link, gantry_export(link->gpu, ref, &descriptor))
                          : NULL;
    if (reply)
        return Py_BuildValue("NO", own_descriptor(descriptor), reply);
    if (descriptor >= 0)
        close(descriptor);
    return NULL;
}

/* CUDA source */

static bool read_string(UNUSED Scope *scope, PyObject *bytes, void *item) {
    return PyArg_Parse(bytes, "y", item);
}

static bool as_strings(Scope *scope, UNUSED const char *name, PyObject *tuple, void *member) {
    const char **strings = read_tuple(scope, tuple, read_string, sizeof *strings, NULL);
    *(const char ***)member = strings;
    return strings;
}

static PyObject *link_compile(Link *link, PyObject *args, PyObject *keywords) {
    static const Field form[] = {
        FIELD(gantry_compile_options, flags, as_u32),
        FIELD(gantry_compile_options, path, as_path),
        FIELD(gantry_compile_options, arch, as_text),
        FIELD(gantry_compile_options, device, as_number),
        FIELD(gantry_compile_options, defines, as_strings),
        FIELD(gantry_compile_options, include_folders, as_strings),
        FIELD(gantry_compile_options, instances, as_strings),
        FIELD(gantry_compile_options, compiler, as_u32),
        FIELD(gantry_compile_options, compiler_options, as_strings),
        {0},
    };
    SCOPE(scope, link);
    gantry_compile_options options = GANTRY_INIT(gantry_compile_options, .flags = 0);
    const gantry_compiled *compiled = NULL;
    const char *source;
    size_t size;
    if (!PyArg_ParseTuple(args, "y#", &source, &size) ||
        !read_fields(&scope, keywords, form, &options) || !turn_begin(link))
        return NULL;
    CLEANUP(unref)
    PyObject *reply = CALL(link, gantry_compile(link->gpu, &options, source, size, &compiled));
    PyObject *outcome = reply && compiled ? Py_BuildValue("y#y", compiled->image,
                                                          (Py_ssize_t)compiled->size, compiled->log)
                                          : NULL;
    turn_end(link);
    return outcome;
}

/* Streams, events and graphs */

static PyObject *link_stream(Link *link, UNUSED PyObject *args, PyObject *keywords) {
    static const Field form[] = {
        FIELD(gantry_stream_options, device, as_number),
        FIELD(gantry_stream_options, priority, as_i64),
        {0},
    };
    SCOPE(scope, link);
    gantry_stream_options options = GANTRY_INIT(gantry_stream_options, .flags = 0);
    gantry_handle stream = 0;
    if (!read_fields(&scope, keywords, form, &options))
        return NULL;
    return made(link, "stream", &stream, CALL(link, gantry_stream(link->gpu, &options, &stream)));
}

static PyObject *link_event(Link *link, UNUSED PyObject *unused) {
    gantry_handle event = 0;
    return made(link, "event", &event, CALL(link, gantry_event(link->gpu, &event)));
}

static PyObject *link_graph(Link *link, PyObject *args) {
    SCOPE(scope, link);
    gantry_graph_options options = GANTRY_INIT(gantry_graph_options, .flags = 0);
    gantry_handle graph = 0;
    PyObject *device, *steps;
    if (!PyArg_ParseTuple(args, "OO", &device, &steps) ||
        !read_number("device", device, &options.device))
        return NULL;
    options.steps = read_tuple(&scope, steps, read_step, sizeof(gantry_step), &options.step_count);
    if (!options.steps)
        return NULL;
    return made(link, "graph", &graph, CALL(link, gantry_graph(link->gpu, &options, &graph)));
}

/* Work and its tickets */

static PyObject *send_work(Link *link, PyObject *args, gantry_ticket *ticket) {
    SCOPE(scope, link);
    gantry_work how = GANTRY_INIT(gantry_work, .ticket = ticket);
    PyObject *pair, *stream, *timeout_ns;
    if (!PyArg_ParseTuple(args, "OOO|I", &pair, &stream, &timeout_ns, &how.flags) ||
        !read_handle(link, stream, &how.stream) ||
        !read_u64("timeout", timeout_ns, &how.timeout_ns))
        return NULL;
    return work_send(&scope, pair, &how);
}

/* Into a new buffer. */
static PyObject *link_transform(Link *link, PyObject *args) {
    SCOPE(scope, link);
    gantry_work how = GANTRY_INIT(gantry_work, .flags = 0);
    gantry_handle buffer = 0;
    PyObject *fields, *stream;
    if (!PyArg_ParseTuple(args, "OO", &fields, &stream) || !read_handle(link, stream, &how.stream))
        return NULL;
    const gantry_transform_options *options = read_transform(&scope, fields);
    PyObject *reply =
        options ? CALL(link, gantry_transform(link->gpu, options, &how, &buffer)) : NULL;
    return made(link, "buffer", &buffer, reply);
}

static PyObject *link_send(Link *link, PyObject *args) {
    return send_work(link, args, NULL);
}

static PyObject *link_submit(Link *link, PyObject *args) {
    gantry_ticket ticket = 0;
    CLEANUP(unref) PyObject *sent = send_work(link, args, &ticket);
    return sent ? PyLong_FromUnsignedLongLong(ticket) : NULL;
}

static PyObject *link_wait(Link *link, PyObject *args) {
    gantry_ticket ticket;
    int64_t timeout_ns;
    if (!PyArg_ParseTuple(args, "KL", &ticket, &timeout_ns))
        return NULL;
    CLEANUP(unref)
    PyObject *waited = CALL_QUIETLY(link, ticket = gantry_wait(link->gpu, ticket, timeout_ns));
    return waited ? PyLong_FromUnsignedLongLong(ticket) : NULL;
}

static PyObject *link_finish(Link *link, PyObject *object) {
    gantry_ticket ticket;
    return PyArg_Parse(object, "K", &ticket) ? CALL(link, gantry_finish(link->gpu, ticket)) : NULL;
}

static PyObject *link_abandon(Link *link, PyObject *object) {
    gantry_ticket ticket;
    if (!PyArg_Parse(object, "K", &ticket))
        return NULL;
    return CALL_QUIETLY(link, gantry_abandon(link->gpu, ticket));
}

static PyObject *link_cancel(Link *link, PyObject *args) {
    PyObject *handle;
    gantry_handle stream;
    gantry_ticket ticket;
    if (!PyArg_ParseTuple(args, "OK", &handle, &ticket) || !read_handle(link, handle, &stream))
        return NULL;
    return CALL(link, gantry_cancel(link->gpu, stream, ticket, NULL));
}

static PyObject *link_descriptor(Link *link, UNUSED PyObject *unused) {
    int descriptor = -1;
    CLEANUP(unref) PyObject *reply = CALL(link, gantry_descriptor(link->gpu, &descriptor));
    return reply ? PyLong_FromLong(descriptor) : NULL;
}

/* `with link:` is a turn. */

static PyObject *link_enter(Link *link, UNUSED PyObject *unused) {
    return turn_begin(link) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *link_exit(Link *link, UNUSED PyObject *exception) {
    turn_end(link);
    Py_RETURN_NONE;
}

#define METHOD(name, convention) \
    { #name, (PyCFunction)link_##name, METH_##convention, NULL }

#define WITH_KEYWORDS(name) \
    { #name, (PyCFunction)(void (*)(void))link_##name, METH_VARARGS | METH_KEYWORDS, NULL }

PyMethodDef link_methods[] = {
    WITH_KEYWORDS(connect),
    METHOD(close, NOARGS),
    METHOD(info, NOARGS),
    METHOD(devices, NOARGS),
    METHOD(status, NOARGS),
    METHOD(list, O),
    METHOD(kill, O),
    METHOD(limit, VARARGS),
    METHOD(suspend, VARARGS),
    WITH_KEYWORDS(buffer),
    WITH_KEYWORDS(load),
    METHOD(open, O),
    METHOD(show, O),
    METHOD(show_kernel, VARARGS),
    METHOD(clear, O),
    METHOD(remove, O),
    METHOD(name, VARARGS),
    METHOD(share, VARARGS),
    METHOD(revoke, VARARGS),
    METHOD(export, O),
    WITH_KEYWORDS(compile),
    WITH_KEYWORDS(stream),
    METHOD(event, NOARGS),
    METHOD(graph, VARARGS),
    METHOD(transform, VARARGS),
    METHOD(send, VARARGS),
    METHOD(submit, VARARGS),
    METHOD(wait, VARARGS),
    METHOD(finish, O),
    METHOD(abandon, O),
    METHOD(cancel, VARARGS),
    METHOD(descriptor, NOARGS),
    {"__enter__", (PyCFunction)link_enter, METH_NOARGS, NULL},
    {"__exit__", (PyCFunction)link_exit, METH_VARARGS, NULL},
    {0},
};
