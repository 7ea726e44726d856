#include "protocol/dtype.h"

#include <math.h>

#define DTYPE_ROW(constant, name, numpy_name, size, kind) \
    [GANTRY_##constant] = {#name, #numpy_name, size, GANTRY_##kind},
static const struct {
    const char *name;
    const char *numpy_name;
    size_t size;
    gantry_kind kind;
} dtypes[] = {[GANTRY_NO_DTYPE] = {"none", "none", 0, GANTRY_UNSIGNED}, GANTRY_DTYPES(DTYPE_ROW)};

#define OP_ROW(constant, name) [GANTRY_##constant] = #name,
static const char *const ops[] = {[GANTRY_NO_OP] = "none", GANTRY_OPS(OP_ROW)};

#define SPACED_NAME(constant, name, ...) " " #name
const char dtype_names[] = GANTRY_DTYPES(SPACED_NAME);
const char op_names[] = GANTRY_OPS(SPACED_NAME);

const char *dtype_name(gantry_dtype dtype) {
    return dtypes[dtype].name;
}

size_t dtype_size(gantry_dtype dtype) {
    return dtypes[dtype].size;
}

gantry_kind dtype_kind(gantry_dtype dtype) {
    return dtypes[dtype].kind;
}

gantry_dtype dtype_from_name(Text name) {
    for (size_t dtype = 1; dtype < LENGTH(dtypes); dtype++)
        if (text_is(name, dtypes[dtype].name) || text_is(name, dtypes[dtype].numpy_name))
            return (gantry_dtype)dtype;
    return GANTRY_NO_DTYPE;
}

const char *op_name(gantry_op op) {
    return ops[op];
}

gantry_op op_from_name(Text name) {
    for (size_t op = 1; op < LENGTH(ops); op++)
        if (text_is(name, ops[op]))
            return (gantry_op)op;
    return GANTRY_NO_OP;
}

/* f16 and bf16 differ only in where they split their 15 bits. */
typedef struct {
    int fraction_bits;
    int min_exponent;
    uint64_t infinity;
} Half;

static Half half_of(gantry_dtype dtype) {
    return dtype == GANTRY_F16 ? (Half){10, -14, 0x7c00} : (Half){7, -126, 0x7f80};
}

static uint64_t half_from_double(Half half, double value) {
    uint64_t sign = signbit(value) ? 0x8000 : 0;
    if (isnan(value))
        return sign | half.infinity | UINT64_C(1) << (half.fraction_bits - 1);
    if (isinf(value))
        return sign | half.infinity;
    int exponent = value == 0 ? half.min_exponent : MAX(ilogb(value), half.min_exponent);
    /* The leading one, and any carry out of the rounding, land in the exponent's field. */
    uint64_t significand = (uint64_t)nearbyint(ldexp(fabs(value), half.fraction_bits - exponent));
    uint64_t bits = ((uint64_t)(exponent - half.min_exponent) << half.fraction_bits) + significand;
    return sign | MIN(bits, half.infinity);
}

static double half_to_double(Half half, uint64_t bits) {
    uint64_t magnitude = bits & 0x7fff;
    int above_subnormal = MAX((int)(magnitude >> half.fraction_bits) - 1, 0);
    uint64_t significand = magnitude - ((uint64_t)above_subnormal << half.fraction_bits);
    double value =
        ldexp((double)significand, half.min_exponent + above_subnormal - half.fraction_bits);
    if (magnitude >= half.infinity)
        value = magnitude == half.infinity ? INFINITY : NAN;
    return bits & 0x8000 ? -value : value;
}

typedef union {
    uint64_t bits;
    float f32;
    double f64;
} Pun;

uint64_t bits_from_double(gantry_dtype dtype, double value) {
    if (dtype == GANTRY_F64)
        return (Pun){.f64 = value}.bits;
    if (dtype != GANTRY_F32)
        return half_from_double(half_of(dtype), value);
    Pun pun = {0};
    pun.f32 = (float)value;
    return pun.bits & UINT32_MAX;
}

double double_from_integer(gantry_dtype dtype, __int128 integer) {
    const uint64_t spare = 0x7ff;
    uint64_t magnitude = (uint64_t)(integer < 0 ? -integer : integer);
    /* Folds the bits that a double would lose into one, so that a second rounding is still right.
     */
    if (dtype != GANTRY_F64 && magnitude >> 53 && magnitude & spare)
        magnitude = (magnitude & ~spare) | (spare + 1);
    return integer < 0 ? -(double)magnitude : (double)magnitude;
}

double bits_to_double(gantry_dtype dtype, uint64_t bits) {
    if (dtype == GANTRY_F64)
        return (Pun){bits}.f64;
    return dtype == GANTRY_F32 ? (Pun){bits}.f32 : half_to_double(half_of(dtype), bits);
}

int64_t bits_to_signed(gantry_dtype dtype, uint64_t bits) {
    size_t spare = 64 - 8 * dtype_size(dtype);
    return (int64_t)(bits << spare) >> spare;
}
