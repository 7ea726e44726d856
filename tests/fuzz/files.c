/*
 * The CLI's file readers. Whatever they read must come back the same once it is written again. An
 * input is five choices (the format, dtype, delimiter, rows to skip and columns) and then the file.
 */
#include <math.h>

#include "client/cli/formats/writer.h"
#include "tests/fuzz/fuzz.h"

static ReadOptions choose_options(Input *input) {
    static const ColumnRange columns[] = {{0, 1}, {-1, -1}, {2, 2}, {INT32_MIN, INT32_MIN}};
    ReadOptions options = {0};
    options.format = CHOOSE_AMONG(input, FORMAT_TEXT, FORMAT_NPY, FORMAT_RAW);
    options.dtype = choose(input, GANTRY_F64 + 1);
    options.delimiter = CHOOSE_AMONG(input, '\0', ',', '\t', '"', 'e');
    options.skip_rows = choose(input, 3);
    options.column_ranges = choose(input, LENGTH(columns) + 1);
    memcpy(options.columns, columns, sizeof columns);
    return options;
}

static bool is_nan(gantry_dtype dtype, const char *element) {
    return gantry_dtype_kind(dtype) == GANTRY_FLOATING && isnan(gantry_decode(dtype, element).f);
}

static void check_round_trip(const Array *array, Format format) {
    CLEANUP(free_string) char *file = NULL;
    size_t size, element = gantry_dtype_size(array->dtype);
    Writer writer = {open_memstream(&file, &size), format, array->dtype, .shape = array->shape};
    writer_begin(&writer);
    writer_add(&writer, array->data, array->size / element);
    writer_end(&writer);
    fclose(writer.out);

    CLEANUP(array_deinit) Array again;
    ReadOptions options = {.format = format, .dtype = array->dtype};
    bool read = array_read(file, size, &options, &again, &(Problem){0});
    assert(read && again.size == array->size);
    if (format == FORMAT_NPY)
        assert(again.shape.rank == array->shape.rank &&
               memcmp(again.shape.extents, array->shape.extents,
                      array->shape.rank * sizeof *array->shape.extents) == 0);
    /* Text has only one NaN. */
    for (size_t at = 0; at < array->size; at += element)
        assert(memcmp(array->data + at, again.data + at, element) == 0 ||
               (format == FORMAT_TEXT && is_nan(array->dtype, array->data + at) &&
                is_nan(array->dtype, again.data + at)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Input input = {(const char *)data, size};
    ReadOptions options = choose_options(&input);
    CLEANUP(array_deinit) Array array;
    Problem problem = {0};
    if (!array_read(input.data, input.size, &options, &array, &problem)) {
        assert(*problem.message);
        return 0;
    }
    size_t element = gantry_dtype_size(array.dtype);
    assert(!options.dtype || array.dtype == options.dtype);
    assert(array.size % element == 0 && array.size / element == shape_count(&array.shape));
    check_round_trip(&array, FORMAT_NPY);
    check_round_trip(&array, FORMAT_TEXT);
    return 0;
}
