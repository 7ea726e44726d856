#include "client/cli/formats/array.h"

#include "client/cli/formats/npy.h"
#include "client/cli/formats/text.h"

static bool raw_read(const char *bytes, size_t size, gantry_dtype dtype, Array *array,
                     Problem *problem) {
    size_t element = gantry_dtype_size(dtype);
    if (size % element)
        return complain(problem, "its %zu bytes are not a whole number of %s, which has %zu", size,
                        gantry_dtype_name(dtype), element);
    *array =
        (Array){.dtype = dtype, .shape = GANTRY_SHAPE(size / element), .data = bytes, .size = size};
    return true;
}

bool array_read(const char *bytes, size_t size, const ReadOptions *options, Array *array,
                Problem *problem) {
    *array = (Array){0};
    if (options->format == FORMAT_RAW)
        return raw_read(bytes, size, options->dtype ?: GANTRY_U8, array, problem);
    bool read = options->format == FORMAT_NPY
                    ? npy_read(bytes, size, options->dtype, array, problem)
                    : text_read(bytes, size, options, array, problem);
    if (!read)
        array_deinit(array);
    return read;
}

void array_deinit(Array *array) {
    free(array->storage);
    *array = (Array){0};
}

uint64_t shape_count(const gantry_shape *shape) {
    uint64_t count = 1;
    for (size_t i = 0; i < shape->rank; i++)
        if (__builtin_mul_overflow(count, shape->extents[i], &count))
            count = UINT64_MAX;
    return count;
}
