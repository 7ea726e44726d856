#include "client/cli/formats/writer.h"

#include "client/cli/formats/npy.h"
#include "client/cli/formats/number.h"

void print_json_values(FILE *out, gantry_dtype dtype, const void *data, size_t count) {
    for (size_t i = 0; i < count; i++) {
        fputs(i ? ", " : "", out);
        number_print_json(out, dtype, (const char *)data + i * gantry_dtype_size(dtype));
    }
}

void print_json_shape(FILE *out, const gantry_shape *shape) {
    fputs("\"shape\": [", out);
    print_json_values(out, GANTRY_U64, shape->extents, shape->rank);
    fputc(']', out);
}

void writer_begin(Writer *writer) {
    if (writer->format == FORMAT_NPY) {
        npy_write_header(writer->out, writer->dtype, &writer->shape);
    } else if (writer->format == FORMAT_JSON) {
        fprintf(writer->out, "{\"dtype\": \"%s\", ", gantry_dtype_name(writer->dtype));
        print_json_shape(writer->out, &writer->shape);
        fputs(", \"values\": [", writer->out);
    }
}

static void add_text(const Writer *writer, const char *data, size_t count) {
    const gantry_shape *shape = &writer->shape;
    uint64_t row = shape->rank > 1 ? shape->extents[shape->rank - 1] : 1;
    for (size_t i = 0; i < count; i++, data += gantry_dtype_size(writer->dtype)) {
        fputs(number_format(writer->dtype, data).text, writer->out);
        fputc((writer->written + i + 1) % row == 0 ? '\n' : writer->delimiter ?: ' ', writer->out);
    }
}

void writer_add(Writer *writer, const void *data, size_t count) {
    if (count == 0)
        return;
    if (writer->format == FORMAT_TEXT) {
        add_text(writer, data, count);
    } else if (writer->format == FORMAT_JSON) {
        fputs(writer->written ? ", " : "", writer->out);
        print_json_values(writer->out, writer->dtype, data, count);
    } else {
        fwrite(data, gantry_dtype_size(writer->dtype), count, writer->out);
    }
    writer->written += count;
}

void writer_end(Writer *writer) {
    if (writer->format == FORMAT_JSON)
        fputs("]}", writer->out);
}
