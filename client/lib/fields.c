#include "client/lib/fields.h"

#include "client/lib/connection.h"
#include "protocol/dtype.h"

enum {
    /* Keeps a frame within msgpack-c's nesting, and ends a struct that holds itself. */
    MAX_STRUCT_DEPTH = 8
};

void field_number(Container *map, const char *key, gantry_number number, Error *error) {
    if (number.type == GANTRY_INT)
        pack_signed(pack_key(map, key), number.i);
    else if (number.type == GANTRY_UINT)
        pack_unsigned(pack_key(map, key), number.u);
    else if (number.type == GANTRY_FLOAT)
        pack_double(pack_key(map, key), number.f);
    else if (number.type != GANTRY_NIL)
        error_set(error, GANTRY_E_INVALID,
                  "%s is not a number; make it with gantry_int, gantry_uint or gantry_float", key);
}

static bool check_dtype(const char *key, gantry_dtype dtype, Error *error) {
    return gantry_dtype_size(dtype) ||
           refuse(error, INVALID, "%s is %d, which is none of%s", key, (int)dtype, dtype_names);
}

void field_dtype(Container *map, const char *key, gantry_dtype dtype, Error *error) {
    if (dtype && check_dtype(key, dtype, error))
        field_string(map, key, dtype_name(dtype));
}

/* An enumerator by its name, where names[0], the default, goes without saying. */
#define field_choice(map, key, value, error, ...)                     \
    choose(map, key, value, (const char *const[]){NULL, __VA_ARGS__}, \
           LENGTH(((const char *const[]){NULL, __VA_ARGS__})), error)

static void choose(Container *map, const char *key, unsigned value, const char *const *names,
                   size_t count, Error *error) {
    if (value < count)
        field_string(map, key, names[value]);
    else
        error_set(error, GANTRY_E_INVALID, "%s is %u, and must be below %zu", key, value, count);
}

static void pack_op(Bytes *out, gantry_op op, Error *error) {
    if (op == GANTRY_NO_OP || (unsigned)op >= OP_END)
        error_set(error, GANTRY_E_INVALID, "operator %d is none of%s", (int)op, op_names);
    pack_string(out, gantry_op_name(op));
}

void field_ref(Container *map, const char *key, gantry_ref ref, Error *error) {
    if (ref.handle && ref.name)
        error_set(error, GANTRY_E_INVALID, "%s has both a handle and a name; give one", key);
    field_unsigned(map, key, ref.handle);
    field_string(map, key, ref.name);
}

void field_view(Container *map, const char *key, const gantry_view *view, Error *error) {
    if (!view->variable && !view->dtype && !view->offset.type && !view->count.type &&
        !view->stride.type) {
        field_ref(map, key, view->object, error);
        return;
    }
    Container fields = pack_map(pack_key(map, key));
    field_ref(&fields, view->variable ? "module" : "buffer", view->object, error);
    field_string(&fields, "variable", view->variable);
    field_dtype(&fields, "dtype", view->dtype, error);
    field_number(&fields, "offset", view->offset, error);
    field_number(&fields, "count", view->count, error);
    field_number(&fields, "stride", view->stride, error);
}

static bool check_rank(const char *key, const gantry_shape *shape, Error *error) {
    return shape->rank <= LENGTH(shape->extents) ||
           refuse(error, INVALID, "%s has rank %zu, and the most is %zu", key, shape->rank,
                  LENGTH(shape->extents));
}

static void pack_extents(Container *map, const char *key, const gantry_shape *shape, Error *error) {
    if (shape->rank == 1) {
        pack_unsigned(pack_key(map, key), shape->extents[0]);
    } else if (check_rank(key, shape, error)) {
        Container extents = pack_array(pack_key(map, key));
        for (size_t i = 0; i < shape->rank; i++)
            pack_unsigned(pack_item(&extents), shape->extents[i]);
    }
}

void field_extents(Container *map, const char *key, const gantry_shape *shape, Error *error) {
    if (shape->rank)
        pack_extents(map, key, shape, error);
}

void field_bytes(Container *map, const char *key, const void *data, size_t size, Error *error) {
    if (size && !data)
        error_set(error, GANTRY_E_INVALID, "%s is NULL, but has %zu bytes", key, size);
    else if (size > UINT32_MAX)
        error_set(error, GANTRY_E_LIMIT, "%s has %zu bytes, more than a frame holds", key, size);
    else
        pack_binary(pack_key(map, key), data, size);
}

bool buffer_size(const gantry_buffer_options *options, size_t *size, Error *error) {
    const gantry_shape *shape = &options->shape;
    if (!check_dtype("dtype", options->dtype, error) || !check_rank("shape", shape, error))
        return false;
    /* Saturating, since a later extent of 0 still makes the buffer empty. */
    *size = dtype_size(options->dtype);
    for (size_t i = 0; i < shape->rank; i++)
        if (__builtin_mul_overflow(*size, shape->extents[i], size))
            *size = SIZE_MAX;
    return *size <= PTRDIFF_MAX || refuse(error, INVALID, "the shape comes to 2^63 bytes or more");
}

void fields_of_buffer(Container *map, const gantry_buffer_options *options, Error *error) {
    field_string(map, "name", options->name);
    field_dtype(map, "dtype", options->dtype, error);
    pack_extents(map, "shape", &options->shape, error);
    field_number(map, "device", options->device, error);
    field_flag(map, "shareable", options->flags & GANTRY_SHAREABLE);
}

static void pack_reducer(Bytes *out, const gantry_reducer *given, Error *error) {
    gantry_reducer reducer;
    if (!read_options(&reducer, given, 0, error))
        return;
    Container map = pack_map(out);
    if (reducer.op)
        pack_op(pack_key(&map, "op"), reducer.op, error);
    field_dtype(&map, "dtype", reducer.dtype, error);
    field_number(&map, "init", reducer.init, error);
    if (reducer.data || reducer.data_size)
        field_bytes(&map, "data", reducer.data, reducer.data_size, error);
    field_view(&map, "to", &reducer.to, error);
}

static void pack_tensor_map(Bytes *out, const gantry_tensor_map *given, Error *error) {
    gantry_tensor_map tensor;
    if (!read_options(&tensor, given, GANTRY_NAN_FILL, error))
        return;
    Container map = pack_map(out);
    field_view(&map, "from", &tensor.from, error);
    field_extents(&map, "box", &tensor.box, error);
    field_extents(&map, "shape", &tensor.shape, error);
    field_extents(&map, "strides", &tensor.strides, error);
    field_extents(&map, "steps", &tensor.steps, error);
    field_unsigned(&map, "swizzle", tensor.swizzle);
    field_unsigned(&map, "l2_promotion", tensor.l2_promotion);
    field_flag(&map, "nan_fill", tensor.flags & GANTRY_NAN_FILL);
}

static void pack_arguments(Bytes *out, const gantry_arg *args, size_t count, int depth,
                           Error *error);

static void pack_nested_argument(Bytes *out, const gantry_arg *arg, int depth, Error *error) {
    if (arg->kind == GANTRY_ARG_NULL) {
        pack_nil(out);
        return;
    }
    Container map = pack_map(out);
    switch (arg->kind) {
    case GANTRY_ARG_SCALAR:
        if (!arg->scalar.type)
            error_set(error, GANTRY_E_INVALID, "a scalar has no value");
        else if (check_dtype("a scalar's dtype", arg->dtype, error))
            field_number(&map, dtype_name(arg->dtype), arg->scalar, error);
        break;
    case GANTRY_ARG_POINTER:
    case GANTRY_ARG_VIEW:
        if (!arg->view.object.handle && !arg->view.object.name)
            error_set(error, GANTRY_E_INVALID, "its view has no buffer");
        field_view(&map, arg->kind == GANTRY_ARG_VIEW ? "view" : "pointer", &arg->view, error);
        break;
    case GANTRY_ARG_BYTES:
        field_bytes(&map, "bytes", arg->bytes, arg->count, error);
        break;
    case GANTRY_ARG_STRUCT:
        if (depth == MAX_STRUCT_DEPTH)
            error_set(error, GANTRY_E_LIMIT, "structs nest more than %d deep", MAX_STRUCT_DEPTH);
        else
            pack_arguments(pack_key(&map, "struct"), arg->members, arg->count, depth + 1, error);
        break;
    case GANTRY_ARG_HIERARCHY:
        field_flag(&map, "hierarchy", true);
        break;
    case GANTRY_ARG_REDUCER:
        pack_reducer(pack_key(&map, "reduce"), arg->reducer, error);
        break;
    case GANTRY_ARG_TENSOR_MAP:
        pack_tensor_map(pack_key(&map, "tensor_map"), arg->tensor_map, error);
        break;
    default:
        error_set(error, GANTRY_E_UNSUPPORTED, "libgantry %s has no argument of kind %d",
                  GANTRY_VERSION, (int)arg->kind);
    }
}

void pack_argument(Bytes *out, const gantry_arg *arg, Error *error) {
    pack_nested_argument(out, arg, 0, error);
}

static void pack_arguments(Bytes *out, const gantry_arg *args, size_t count, int depth,
                           Error *error) {
    Container array = pack_array(out);
    if (count && !require(args, error))
        return;
    for (size_t i = 0; i < count && !error->code; i++) {
        pack_nested_argument(pack_item(&array), &args[i], depth, error);
        if (error->code)
            error_prefix(error, "%s[%zu]: ", depth ? "members" : "args", i);
    }
}

void fields_of_launch(Container *map, const gantry_launch_options *options, Error *error) {
    gantry_launch_options launch;
    if (!read_options(&launch, options, GANTRY_COOPERATIVE | GANTRY_PORTABLE | GANTRY_ZYX, error))
        return;
    field_ref(map, "module", launch.module, error);
    field_string(map, "kernel", launch.kernel);
    field_extents(map, "grid", &launch.grid, error);
    field_extents(map, "block", &launch.block, error);
    field_extents(map, "cluster", &launch.cluster, error);
    field_string(map, "order", launch.flags & GANTRY_ZYX ? "zyx" : NULL);
    field_string(map, "spec", launch.spec);
    field_unsigned(map, "shared", launch.shared);
    field_flag(map, "cooperative", launch.flags & GANTRY_COOPERATIVE);
    field_flag(map, "portable", launch.flags & GANTRY_PORTABLE);
    field_choice(map, "cluster_policy", launch.cluster_policy, error, "spread", "load_balancing");
    if (launch.arg_count)
        pack_arguments(pack_key(map, "args"), launch.args, launch.arg_count, 0, error);
}

void fields_of_reduce(Container *map, const gantry_reduce_options *options, Error *error) {
    gantry_reduce_options reduce;
    if (!read_options(&reduce, options, GANTRY_SKIP_NAN, error))
        return;
    field_view(map, "from", &reduce.from, error);
    Container ops = pack_array(pack_key(map, "ops"));
    for (size_t i = 0; i < LENGTH(reduce.ops) && reduce.ops[i]; i++)
        pack_op(pack_item(&ops), reduce.ops[i], error);
    field_choice(map, "map", reduce.map, error, "abs", "square");
    field_dtype(map, "acc", reduce.acc, error);
    field_number(map, "init", reduce.init, error);
    field_flag(map, "skip_nan", reduce.flags & GANTRY_SKIP_NAN);
    field_view(map, "segments", &reduce.segments, error);
    field_number(map, "axis", reduce.axis, error);
    field_choice(map, "determinism", reduce.determinism, error, "not_guaranteed", "gpu_to_gpu");
    if (reduce.tune_block || reduce.tune_grid || reduce.tune_cluster) {
        Container tune = pack_map(pack_key(map, "tune"));
        field_unsigned(&tune, "block", reduce.tune_block);
        field_unsigned(&tune, "grid", reduce.tune_grid);
        field_unsigned(&tune, "cluster", reduce.tune_cluster);
    }
    field_view(map, "scratch", &reduce.scratch, error);
    field_view(map, "to", &reduce.to, error);
}
