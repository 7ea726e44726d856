/* Element types and operators by name, and single values of any element type. */
#pragma once

#include <gantry/abi.h>

#include "protocol/base.h"

#define DTYPE_COUNT_ONE(...) +1
enum {
    DTYPE_END = 1 GANTRY_DTYPES(DTYPE_COUNT_ONE),
    OP_END = 1 GANTRY_OPS(DTYPE_COUNT_ONE),
};

/* Every name, each after a space, for messages. */
extern const char dtype_names[];
extern const char op_names[];

const char *dtype_name(gantry_dtype dtype);
size_t dtype_size(gantry_dtype dtype);
gantry_kind dtype_kind(gantry_dtype dtype);
/* Takes NumPy's names too. GANTRY_NO_DTYPE if there is none of that name. */
gantry_dtype dtype_from_name(Text name);

const char *op_name(gantry_op op);
gantry_op op_from_name(Text name);

/*
 * A single value travels as its bits in the low bytes of a uint64_t, the rest zero: on the
 * little-endian machines that CUDA runs on, that is also how it lies in memory.
 */

/* Rounds once, to nearest-even, into a floating dtype. */
uint64_t bits_from_double(gantry_dtype dtype, double value);
/* An integer as the double that bits_from_double will round rightly for that dtype. */
double double_from_integer(gantry_dtype dtype, __int128 integer);
/* Exact, from a floating dtype. */
double bits_to_double(gantry_dtype dtype, uint64_t bits);
/* From a signed dtype. */
int64_t bits_to_signed(gantry_dtype dtype, uint64_t bits);
