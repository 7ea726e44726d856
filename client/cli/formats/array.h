/*
 * Turns the bytes of a file into an array. Any bytes at all give an array or a problem: the readers
 * touch no files, and never print or exit.
 */
#pragma once

#include "client/cli/base.h"

typedef enum {
    FORMAT_TEXT,
    FORMAT_NPY,
    FORMAT_RAW,
    FORMAT_JSON, /* only written */
} Format;

/* Of a text file. Negative columns count from the last. */
typedef struct {
    int64_t first, last;
} ColumnRange;

enum {
    MAX_COLUMN_RANGES = 64
};

/* All zeros is text as numpy.loadtxt reads it by default. */
typedef struct {
    Format format;
    gantry_dtype dtype; /* default: f64 for text, u8 for raw bytes, and a .npy file's own */
    char delimiter;     /* default: white space */
    uint64_t skip_rows;
    ColumnRange columns[MAX_COLUMN_RANGES]; /* default: all */
    size_t column_ranges;
} ReadOptions;

/* Little-endian and row-major. */
typedef struct {
    gantry_dtype dtype;
    gantry_shape shape;
    const char *data; /* in `storage`, or else in the bytes that were read */
    size_t size;
    char *storage;
} Array;

typedef struct {
    char message[400];
} Problem;

bool array_read(const char *bytes, size_t size, const ReadOptions *options, Array *array,
                Problem *problem);
void array_deinit(Array *array);

/* Saturates at UINT64_MAX. */
uint64_t shape_count(const gantry_shape *shape);

/* For the readers: sets the problem and is false. */
#define complain(problem, ...) \
    (snprintf((problem)->message, sizeof(problem)->message, __VA_ARGS__), false)
