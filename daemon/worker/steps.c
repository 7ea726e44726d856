#include "daemon/worker/steps.h"

#include <assert.h>

#include "daemon/worker/kernels.h"
#include "daemon/worker/worker.h"

static_assert(sizeof(CUtensorMap) == TENSOR_MAP_SIZE, "the broker leaves this much room");

static CUtensorMapDataType tensor_type(gantry_dtype dtype) {
    static const CUtensorMapDataType types[] = {
        [GANTRY_I8] = CU_TENSOR_MAP_DATA_TYPE_UINT8,
        [GANTRY_I16] = CU_TENSOR_MAP_DATA_TYPE_UINT16,
        [GANTRY_I32] = CU_TENSOR_MAP_DATA_TYPE_INT32,
        [GANTRY_I64] = CU_TENSOR_MAP_DATA_TYPE_INT64,
        [GANTRY_U8] = CU_TENSOR_MAP_DATA_TYPE_UINT8,
        [GANTRY_U16] = CU_TENSOR_MAP_DATA_TYPE_UINT16,
        [GANTRY_U32] = CU_TENSOR_MAP_DATA_TYPE_UINT32,
        [GANTRY_U64] = CU_TENSOR_MAP_DATA_TYPE_UINT64,
        [GANTRY_F16] = CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
        [GANTRY_BF16] = CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
        [GANTRY_F32] = CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
        [GANTRY_F64] = CU_TENSOR_MAP_DATA_TYPE_FLOAT64,
    };
    return types[dtype];
}

static bool encode_tensor_map(const TensorMap *map, char *parameters, Error *error) {
    if (!cu.TensorMapEncodeTiled)
        return refuse(error, UNSUPPORTED, "this device has no tensor maps");
    /* Both enumerations count doublings: swizzles from 32 bytes, promotions from 64. */
    CUtensorMapSwizzle swizzle = (CUtensorMapSwizzle)__builtin_ffs((int)map->swizzle / 32);
    CUtensorMapL2promotion promotion =
        (CUtensorMapL2promotion)__builtin_ffs((int)map->l2_promotion / 64);
    CUtensorMap encoded;
    if (!driver_check(cu.TensorMapEncodeTiled(
                          &encoded, tensor_type(map->dtype), map->rank, (void *)map->address,
                          map->extents, map->strides + 1, map->box, map->steps,
                          CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, promotion,
                          map->nan_fill ? CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA
                                        : CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
                      "encoding a tensor map", error))
        return false;
    memcpy(parameters + map->parameter_offset, &encoded, sizeof encoded);
    return true;
}

/* The broker knows pinned memory by its address in this process, and the device by another. */
static bool translate(uint64_t *address, Error *error) {
    if (*address < HOST_ARENA)
        return true;
    CUdeviceptr on_device = 0;
    CUresult result = cu.MemHostGetDevicePointer(&on_device, (void *)*address, 0);
    /* An empty view may begin just past the end of its buffer. */
    if (result == CUDA_ERROR_INVALID_VALUE) {
        driver_forget_log();
        result = cu.MemHostGetDevicePointer(&on_device, (void *)(*address - 1), 0);
        on_device++;
    }
    *address = on_device;
    return driver_check(result, "finding host memory on the device", error);
}

static bool translate_parameters(char *parameters, const bool *is_address, size_t size,
                                 Error *error) {
    for (size_t at = 0; at < size; at++) {
        if (!is_address[at])
            continue;
        uint64_t address;
        memcpy(&address, parameters + at, sizeof address);
        if (!translate(&address, error))
            return false;
        memcpy(parameters + at, &address, sizeof address);
    }
    return true;
}

/* The step lies in this process's own copy of the command, so it can be filled in. */
static bool complete_parameters(const DeviceFacts *device, const LaunchStep *step, Error *error) {
    Text tail = RECORD_TAIL(step);
    char *parameters = (char *)tail.data, *end = parameters + tail.length;
    size_t padded = round_up(step->parameter_bytes, RECORD_ALIGNMENT);
    char *next = parameters + padded;
    if (device->moves_host_memory) {
        if (!translate_parameters(parameters, (const bool *)next, step->parameter_bytes, error))
            return false;
        next += padded;
    }
    for (; next < end; next += sizeof(TensorMap)) {
        TensorMap *map = (void *)next;
        if (device->moves_host_memory && !translate(&map->address, error))
            return false;
        if (!encode_tensor_map(map, parameters, error))
            return false;
    }
    return true;
}

/* The driver's structs for a launch and for a graph's node spell these alike. */
#define DIMENSIONS(shape)                                                                        \
    .gridDimX = (shape)->grid.x, .gridDimY = (shape)->grid.y, .gridDimZ = (shape)->grid.z,       \
    .blockDimX = (shape)->block.x, .blockDimY = (shape)->block.y, .blockDimZ = (shape)->block.z, \
    .sharedMemBytes = (shape)->shared

static CUresult launch_by_itself(const LaunchShape *shape, const CUDA_KERNEL_NODE_PARAMS *launch,
                                 CUstream stream) {
    CUlaunchAttribute attributes[MAX_LAUNCH_ATTRIBUTES];
    CUlaunchConfig config = {
        DIMENSIONS(shape),
        .hStream = stream,
        .attrs = attributes,
        .numAttrs = kernel_list_attributes(shape, attributes),
    };
    return cu.LaunchKernelEx(&config, launch->func, launch->kernelParams, launch->extra);
}

/* Points at each parameter. There are at most as many as they have bytes. */
static bool split_parameters(CUfunction kernel, char *parameters, size_t size, void ***each,
                             Error *error) {
    *each = calloc(size + 1, sizeof(void *));
    if (!*each)
        return refuse_no_memory(error);
    size_t offset = 0, length = 0;
    for (size_t i = 0; i < size && offset + length < size; i++) {
        if (!driver_check(cu.FuncGetParamInfo(kernel, i, &offset, &length), "launching", error))
            return false;
        (*each)[i] = parameters + offset;
    }
    return true;
}

static bool launch(Worker *worker, const LaunchStep *step, size_t slot, CUstream stream,
                   Error *error) {
    if (!complete_parameters(&worker->device.ready.device, step, error))
        return false;

    const LaunchShape *shape = &step->shape;
    CUfunction kernel = modules_find(&worker->modules, step->module)->kernels[step->kernel];
    char *parameters = (char *)RECORD_TAIL(step).data;
    size_t size = step->parameter_bytes;
    void *whole[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, parameters, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     CU_LAUNCH_PARAM_END};
    /* In a graph, the driver takes a cooperative kernel's parameters only one by one. */
    CLEANUP(free_pointer) void **each = NULL;
    if (shape->cooperative && !split_parameters(kernel, parameters, size, &each, error))
        return false;

    CUDA_KERNEL_NODE_PARAMS node = {
        .func = kernel,
        DIMENSIONS(shape),
        .kernelParams = each,
        .extra = size && !each ? whole : NULL,
    };
    bool is_capturing = slot == SLOT_COUNT;
    if (!is_capturing && shuttles_ride(&worker->shuttles, &worker->slots, slot, shape, &node,
                                       (Text){parameters, size}))
        return true;
    return driver_check(launch_by_itself(shape, &node, stream), "launching", error);
}

static bool copy_variable(Worker *worker, const VariableStep *step, CUstream stream, Error *error) {
    CUdeviceptr variable =
        modules_find(&worker->modules, step->module)->variables[step->variable] + step->offset;
    CUresult result = step->record.type == STEP_WRITE_VARIABLE
                          ? cu.MemcpyAsync(variable, step->staging, step->size, stream)
                          : cu.MemcpyAsync(step->staging, variable, step->size, stream);
    return driver_check(result, "copying a variable", error);
}

static bool run(Worker *worker, const void *step, size_t slot, CUstream stream, Error *error) {
    const CopyStep *copy = step;
    switch (((const Record *)step)->type) {
    case STEP_LAUNCH:
        return launch(worker, step, slot, stream, error);
    case STEP_COPY:
        return driver_check(cu.MemcpyAsync(copy->to, copy->from, copy->size, stream), "copying",
                            error);
    case STEP_ZERO:
        return driver_check(cu.MemsetD8Async(copy->to, 0, copy->size, stream), "zeroing", error);
    case STEP_READ_VARIABLE:
    case STEP_WRITE_VARIABLE:
        return copy_variable(worker, step, stream, error);
    case STEP_WAIT:
        return slots_wait(&worker->slots, step, stream, error);
    case STEP_GRAPH:
        return graphs_launch(&worker->graphs, step, stream, error);
    default:
        abort();
    }
}

bool steps_run(Worker *worker, Text steps, size_t slot, CUstream stream, Error *error) {
    for (const Record *step; (step = record_next(&steps));)
        if (!run(worker, step, slot, stream, error))
            return false;
    return true;
}
