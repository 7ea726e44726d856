/* What docs/reduce.md says a reduction gives, worked out one element at a time. */
#pragma once

#include <gantry.h>

typedef struct {
    uint64_t bits;
    int64_t index; /* among the elements; -1 if all were skipped */
    /* Where the order of rounding may show, any value between these is right. */
    bool is_rounded;
    double lowest, highest;
} Expected;

gantry_dtype reference_dtype(const gantry_reduce_options *request, gantry_op op,
                             gantry_dtype dtype);

/* Of the request, only map, acc, init, determinism and the flags matter. */
Expected reference_reduce(const gantry_reduce_options *request, gantry_op op, gantry_dtype dtype,
                          const uint64_t *elements, uint64_t count);

bool reference_allows(const Expected *expected, gantry_dtype result_dtype, uint64_t bits);
