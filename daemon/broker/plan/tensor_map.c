/* Messages number axes as the request does, outermost first; the map has them the other way. */
#include "daemon/broker/plan/tensor_map.h"

#include <inttypes.h>

enum {
    /* Of the address, the strides and a row of the box, in bytes. */
    TENSOR_ALIGNMENT = 16,
    MAX_BOX_EXTENT = 256,
    MAX_STEP = 8,
};

#define MAX_EXTENT (UINT64_C(1) << 32)
#define MAX_STRIDE_BYTES ((UINT64_C(1) << 40) - TENSOR_ALIGNMENT)

static bool check_dims(const char *name, TensorDims dims, size_t rank, uint64_t least,
                       uint64_t most, Error *error) {
    if (dims.values && dims.rank != rank)
        return refuse(error, INVALID,
                      "the tensor map's shape has %zu dimensions and its %s %zu; give one number "
                      "for each",
                      rank, name, dims.rank);
    for (size_t axis = 0; dims.values && axis < rank; axis++)
        if (dims.values[axis] < least || dims.values[axis] > most)
            return refuse(error, INVALID,
                          "the tensor map's %s[%zu] is %" PRIu64 "; use from %" PRIu64
                          " to %" PRIu64,
                          name, axis, dims.values[axis], least, most);
    return true;
}

static bool check_ranges(const TensorMapRequest *request, Error *error) {
    size_t rank = request->shape.rank;
    if (!request->shape.values || rank == 0 || rank > TENSOR_MAX_RANK)
        return refuse(error, INVALID, "a tensor map's shape has from 1 to %d dimensions, not %zu",
                      TENSOR_MAX_RANK, rank);
    if (!request->box.values)
        return refuse(error, INVALID, "the tensor map has no box; give the shape of one copy");
    uint64_t max_stride = MAX_STRIDE_BYTES / dtype_size(request->from.dtype);
    if (!check_dims("shape", request->shape, rank, 1, MAX_EXTENT, error) ||
        !check_dims("strides", request->strides, rank, 0, max_stride, error) ||
        !check_dims("box", request->box, rank, 1, MAX_BOX_EXTENT, error) ||
        !check_dims("steps", request->steps, rank, 1, MAX_STEP, error))
        return false;
    if ((request->strides.values && request->strides.values[rank - 1] != 1) ||
        (request->steps.values && request->steps.values[rank - 1] != 1))
        return refuse(error, INVALID,
                      "a tensor map's rows are contiguous; make its last stride and step 1");
    return true;
}

/* None, or one of three sizes that double. */
static bool check_choice(const char *name, uint64_t bytes, uint64_t least, Error *error) {
    if (bytes == 0 || bytes == least || bytes == 2 * least || bytes == 4 * least)
        return true;
    return refuse(error, INVALID,
                  "the tensor map's %s is %" PRIu64 " bytes; use 0, %" PRIu64 ", %" PRIu64
                  " or %" PRIu64,
                  name, bytes, least, 2 * least, 4 * least);
}

static bool check_source(const TensorMapRequest *request, Error *error) {
    const View *from = &request->from;
    if (from->stride != 1)
        return refuse(error, INVALID,
                      "a tensor map needs a view of stride 1, not %" PRId64
                      "; describe gaps by its strides",
                      from->stride);
    if (from->address % TENSOR_ALIGNMENT)
        return refuse(error, INVALID,
                      "a tensor map must start at a multiple of %d bytes; use an offset that is a "
                      "multiple of %zu elements",
                      TENSOR_ALIGNMENT, TENSOR_ALIGNMENT / dtype_size(from->dtype));
    if (request->nan_fill && dtype_kind(from->dtype) != GANTRY_FLOATING)
        return refuse(error, INVALID, "nan_fill needs a floating dtype, not %s; leave it out",
                      dtype_name(from->dtype));
    return true;
}

/* Fills in the dimensions, keeping the last element that they reach inside the view. */
static bool lay_out(const TensorMapRequest *request, TensorMap *map, Error *error) {
    uint64_t size = dtype_size(map->dtype), reach = 1;
    for (size_t i = 0; i < map->rank; i++) {
        size_t axis = map->rank - 1 - i;
        uint64_t extent = request->shape.values[axis], beyond;
        uint64_t stride = request->strides.values ? request->strides.values[axis] : reach;
        if (i > 0 && stride * size % TENSOR_ALIGNMENT)
            return refuse(error, INVALID,
                          "the tensor map's strides[%zu] is %" PRIu64 " elements, or %" PRIu64
                          " bytes; pad it to a multiple of %d bytes",
                          axis, stride, stride * size, TENSOR_ALIGNMENT);
        if (__builtin_mul_overflow(extent - 1, stride, &beyond) ||
            __builtin_add_overflow(reach, beyond, &reach) || reach > request->from.count)
            return refuse(error, INVALID,
                          "the tensor map's shape[%zu] of %" PRIu64 " at stride %" PRIu64
                          " runs past the %" PRIu64 " elements of its view; use a smaller shape",
                          axis, extent, stride, request->from.count);
        map->extents[i] = extent;
        map->strides[i] = stride * size;
        map->box[i] = (uint32_t)request->box.values[axis];
        map->steps[i] = request->steps.values ? (uint32_t)request->steps.values[axis] : 1;
    }
    return true;
}

static bool check_box(const TensorMap *map, const DeviceFacts *device, Error *error) {
    uint64_t row = map->box[0] * dtype_size(map->dtype), bytes = row;
    if (row % TENSOR_ALIGNMENT)
        return refuse(error, INVALID,
                      "a row of the tensor map's box is %u elements, or %" PRIu64
                      " bytes; use a multiple of %d bytes",
                      map->box[0], row, TENSOR_ALIGNMENT);
    if (map->swizzle && row > map->swizzle)
        return refuse(error, INVALID,
                      "a row of the tensor map's box is %" PRIu64
                      " bytes, over its swizzle of %u; use a narrower box",
                      row, map->swizzle);
    for (size_t i = 1; i < map->rank; i++)
        bytes *= divide_up(map->box[i], map->steps[i]);
    if (bytes > device->max_shared)
        return refuse(error, INVALID,
                      "the tensor map's box is %" PRIu64
                      " bytes, over a block's %u of shared memory; use a smaller box",
                      bytes, device->max_shared);
    return true;
}

bool tensor_map_plan(const TensorMapRequest *request, const DeviceFacts *device, TensorMap *map,
                     Error *error) {
    if (device->major < 9)
        return refuse(error, UNSUPPORTED,
                      "tensor maps need compute capability 9.0, and this device has %u.%u",
                      device->major, device->minor);
    if (!check_source(request, error) || !check_ranges(request, error) ||
        !check_choice("swizzle", request->swizzle, 32, error) ||
        !check_choice("l2_promotion", request->l2_promotion, 64, error))
        return false;
    *map = (TensorMap){.address = request->from.address,
                       .rank = (uint32_t)request->shape.rank,
                       .dtype = request->from.dtype,
                       .swizzle = (uint32_t)request->swizzle,
                       .l2_promotion = (uint32_t)request->l2_promotion,
                       .nan_fill = request->nan_fill};
    return lay_out(request, map, error) && check_box(map, device, error);
}
