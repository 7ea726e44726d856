/* NumPy's .npy format, versions 1 to 3. NumPy has no bf16, which is stored as two opaque bytes. */
#pragma once

#include "client/cli/formats/array.h"

bool npy_has_magic(const char *bytes, size_t size);

/* `expected`, unless it is 0, must be the file's dtype. */
bool npy_read(const char *bytes, size_t size, gantry_dtype expected, Array *array,
              Problem *problem);

void npy_write_header(FILE *out, gantry_dtype dtype, const gantry_shape *shape);
