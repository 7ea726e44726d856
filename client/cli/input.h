/* Input files: their bytes, and the arrays in them. Whatever cannot be read ends the program. */
#pragma once

#include "client/cli/formats/array.h"

typedef struct {
    char *bytes;
    size_t size;
    bool mapped;
    Format format; /* of `array` */
    Array array;
} Input;

/* "-" is stdin. */
Input input_read(const char *path);

/* The format is raw if the options say so; otherwise the suffix, or NumPy's magic, tells it. */
Input input_read_array(const char *path, const ReadOptions *options);

void input_deinit(Input *input);

/* Stores the array as a new buffer, with the name and flags of `options`, which may be NULL. */
gantry_handle input_put(gantry_connection *gpu, const Input *input,
                        const gantry_buffer_options *options);
