/* Writes an array in any format, a part at a time, so that it need not fit in memory. */
#pragma once

#include "client/cli/formats/array.h"

typedef struct {
    FILE *out;
    Format format;
    gantry_dtype dtype;
    gantry_shape shape;
    char delimiter; /* of text; default: a space */
    uint64_t written;
} Writer;

/* Errors show in ferror(out). JSON is one object, with no line end. */
void writer_begin(Writer *writer);
void writer_add(Writer *writer, const void *data, size_t count);
void writer_end(Writer *writer);

void print_json_shape(FILE *out, const gantry_shape *shape);
/* Without the brackets. */
void print_json_values(FILE *out, gantry_dtype dtype, const void *data, size_t count);
