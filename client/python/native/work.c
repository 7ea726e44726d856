#include "client/python/native/work.h"

#include "client/python/native/handle.h"

/* Kernel arguments, which are pairs too */

static bool read_argument(Scope *scope, PyObject *pair, void *item);

static bool read_scalar(PyObject *fields, gantry_arg *arg) {
    PyObject *value;
    return PyArg_ParseTuple(fields, "IO", &arg->dtype, &value) &&
           read_number("a scalar", value, &arg->scalar);
}

static bool read_struct(Scope *scope, PyObject *members, gantry_arg *arg) {
    if (Py_EnterRecursiveCall(" in a Struct"))
        return false;
    arg->members = read_tuple(scope, members, read_argument, sizeof *arg, &arg->count);
    Py_LeaveRecursiveCall();
    return arg->members;
}

static const gantry_reducer *read_reducer(Scope *scope, PyObject *fields) {
    gantry_reducer *reducer = scope_allocate(scope, 1, sizeof *reducer);
    PyObject *init, *to;
    if (!reducer ||
        !PyArg_ParseTuple(fields, "IIOz#O", &reducer->op, &reducer->dtype, &init, &reducer->data,
                          &reducer->data_size, &to) ||
        !read_number("initial", init, &reducer->init) || !read_view(scope, to, &reducer->to))
        return NULL;
    reducer->size = sizeof *reducer;
    return reducer;
}

static const gantry_tensor_map *read_tensor_map(Scope *scope, PyObject *fields) {
    gantry_tensor_map *map = scope_allocate(scope, 1, sizeof *map);
    PyObject *from, *box, *shape, *strides, *steps, *swizzle, *promotion;
    if (!map ||
        !PyArg_ParseTuple(fields, "IOOOOOOO", &map->flags, &from, &box, &shape, &strides, &steps,
                          &swizzle, &promotion) ||
        !read_view(scope, from, &map->from) || !read_shape("box", box, &map->box) ||
        !read_shape("shape", shape, &map->shape) ||
        !read_shape("strides", strides, &map->strides) ||
        !read_shape("steps", steps, &map->steps) || !read_u32("swizzle", swizzle, &map->swizzle) ||
        !read_u32("l2_promotion", promotion, &map->l2_promotion))
        return NULL;
    map->size = sizeof *map;
    return map;
}

static bool read_argument(Scope *scope, PyObject *pair, void *item) {
    gantry_arg *arg = item;
    PyObject *value;
    if (!PyArg_ParseTuple(pair, "IO", &arg->kind, &value))
        return false;
    switch (arg->kind) {
    case GANTRY_ARG_SCALAR:
        return read_scalar(value, arg);
    case GANTRY_ARG_POINTER:
    case GANTRY_ARG_VIEW:
        return read_view(scope, value, &arg->view);
    case GANTRY_ARG_BYTES:
        return PyArg_Parse(value, "y#", &arg->bytes, &arg->count);
    case GANTRY_ARG_STRUCT:
        return read_struct(scope, value, arg);
    case GANTRY_ARG_REDUCER:
        return (arg->reducer = read_reducer(scope, value));
    case GANTRY_ARG_TENSOR_MAP:
        return (arg->tensor_map = read_tensor_map(scope, value));
    default:
        return true;
    }
}

/* Work that a graph can hold */

static const gantry_launch_options *read_launch(Scope *scope, PyObject *fields) {
    gantry_launch_options *launch = scope_allocate(scope, 1, sizeof *launch);
    PyObject *module, *grid, *block, *cluster, *shared, *args;
    if (!launch ||
        !PyArg_ParseTuple(fields, "IOsOOOzOIO", &launch->flags, &module, &launch->kernel, &grid,
                          &block, &cluster, &launch->spec, &shared, &launch->cluster_policy,
                          &args) ||
        !read_handle(scope->link, module, &launch->module.handle) ||
        !read_shape("grid", grid, &launch->grid) || !read_shape("block", block, &launch->block) ||
        !read_shape("cluster", cluster, &launch->cluster) ||
        !read_u64("shared", shared, &launch->shared))
        return NULL;
    launch->size = sizeof *launch;
    launch->args = read_tuple(scope, args, read_argument, sizeof(gantry_arg), &launch->arg_count);
    return launch->args ? launch : NULL;
}

/* A byte for each operator. */
static bool read_ops(PyObject *object, gantry_reduce_options *reduce) {
    const unsigned char *ops;
    size_t count;
    if (!PyArg_Parse(object, "y#", &ops, &count))
        return false;
    if (count == 0 || count > LENGTH(reduce->ops))
        return refuse(ValueError, "a reduction takes 1 to %zu operators, not %zu",
                      LENGTH(reduce->ops), count);
    for (size_t i = 0; i < count; i++)
        reduce->ops[i] = ops[i];
    return true;
}

static const gantry_reduce_options *read_reduce(Scope *scope, PyObject *fields) {
    gantry_reduce_options *reduce = scope_allocate(scope, 1, sizeof *reduce);
    PyObject *from, *ops, *init, *segments, *axis, *block, *grid, *cluster, *scratch, *to;
    if (!reduce ||
        !PyArg_ParseTuple(fields, "IOOIIOOOI(OOO)OO", &reduce->flags, &from, &ops, &reduce->map,
                          &reduce->acc, &init, &segments, &axis, &reduce->determinism, &block,
                          &grid, &cluster, &scratch, &to) ||
        !read_view(scope, from, &reduce->from) || !read_ops(ops, reduce) ||
        !read_number("initial", init, &reduce->init) ||
        !read_view(scope, segments, &reduce->segments) ||
        !read_number("axis", axis, &reduce->axis) ||
        !read_u32("block", block, &reduce->tune_block) ||
        !read_u32("grid", grid, &reduce->tune_grid) ||
        !read_u32("cluster", cluster, &reduce->tune_cluster) ||
        !read_view(scope, scratch, &reduce->scratch) || !read_view(scope, to, &reduce->to))
        return NULL;
    reduce->size = sizeof *reduce;
    return reduce;
}

bool read_step(Scope *scope, PyObject *pair, void *item) {
    gantry_step *step = item;
    PyObject *fields, *to, *source;
    if (!PyArg_ParseTuple(pair, "IO", &step->kind, &fields))
        return false;
    switch (step->kind) {
    case GANTRY_STEP_LAUNCH:
        return (step->launch = read_launch(scope, fields));
    case GANTRY_STEP_REDUCE:
        return (step->reduce = read_reduce(scope, fields));
    default:
        return PyArg_ParseTuple(fields, "OO", &to, &source) && read_view(scope, to, &step->to) &&
               (step->kind == GANTRY_STEP_COPY ? read_view(scope, source, &step->from)
                                               : read_number("a fill", source, &step->value));
    }
}

/* Sending */

static gantry_code run_step(gantry_connection *gpu, const gantry_step *step,
                            const gantry_work *how) {
    switch (step->kind) {
    case GANTRY_STEP_LAUNCH:
        return gantry_launch(gpu, step->launch, how);
    case GANTRY_STEP_REDUCE:
        return gantry_reduce(gpu, step->reduce, how);
    case GANTRY_STEP_COPY:
        return gantry_copy(gpu, step->to, step->from, how);
    default:
        return gantry_fill(gpu, step->to, step->value, how);
    }
}

static PyObject *send_transfer(Scope *scope, bool reading, PyObject *fields,
                               const gantry_work *how) {
    Link *link = scope->link;
    Py_buffer *data = &scope->data;
    PyObject *place;
    gantry_view view = {0};
    if (!PyArg_ParseTuple(fields, reading ? "Ow*" : "Oy*", &place, data) ||
        !read_view(scope, place, &view))
        return NULL;
    return CALL(link, reading ? gantry_read(link->gpu, view, data->buf, (size_t)data->len, how)
                              : gantry_write(link->gpu, view, data->buf, (size_t)data->len, how));
}

static bool read_change(Scope *scope, PyObject *fields, void *item) {
    gantry_change *change = item;
    PyObject *value;
    return PyArg_ParseTuple(fields, "nnO", &change->step, &change->arg, &value) &&
           read_argument(scope, value, &change->value);
}

static PyObject *send_replay(Scope *scope, PyObject *fields, const gantry_work *how) {
    Link *link = scope->link;
    PyObject *handle, *tuple;
    gantry_handle graph;
    size_t count;
    if (!PyArg_ParseTuple(fields, "OO", &handle, &tuple) || !read_handle(link, handle, &graph))
        return NULL;
    const gantry_change *changes = read_tuple(scope, tuple, read_change, sizeof *changes, &count);
    return changes ? CALL(link, gantry_replay(link->gpu, graph, changes, count, how)) : NULL;
}

PyObject *work_send(Scope *scope, PyObject *pair, const gantry_work *how) {
    Link *link = scope->link;
    WorkKind kind;
    PyObject *fields;
    gantry_handle event;
    gantry_step step = {0};
    if (!PyArg_ParseTuple(pair, "IO", &kind, &fields))
        return NULL;
    switch (kind) {
    case WORK_READ:
    case WORK_WRITE:
        return send_transfer(scope, kind == WORK_READ, fields, how);
    case WORK_REPLAY:
        return send_replay(scope, fields, how);
    case WORK_RECORD:
    case WORK_WAIT:
        if (!read_handle(link, fields, &event))
            return NULL;
        return CALL(link, kind == WORK_RECORD ? gantry_record(link->gpu, event, how)
                                              : gantry_wait_event(link->gpu, event, how));
    case WORK_SYNC:
        return CALL(link, gantry_sync(link->gpu, how));
    default:
        return read_step(scope, pair, &step) ? CALL(link, run_step(link->gpu, &step, how)) : NULL;
    }
}
