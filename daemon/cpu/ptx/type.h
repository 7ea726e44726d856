/* PTX's types and state spaces, and how numbers of each type lie in 64 bits. */
#pragma once

#include <math.h>

#include "daemon/cpu/base.h"

/* One bit each, so that an opcode can list those it takes. */
enum {
    UNTYPED = 1 << 0,
    PREDICATE = 1 << 1,
    BITS = 1 << 2,
    UNSIGNED = 1 << 3,
    SIGNED = 1 << 4,
    SINGLE = 1 << 5,
    DOUBLE = 1 << 6,
    HALF = 1 << 7,    /* f16 and bf16, alone or in pairs */
    STORAGE = 1 << 8, /* floats that are only converted: tf32 and pairs of 8 bits */
    SHORTS = 1 << 9,  /* u16x2 and s16x2, with UNSIGNED or SIGNED beside it */
    OPAQUE = 1 << 10, /* may be declared, but no instruction here takes it */
    INTEGER = UNSIGNED | SIGNED,
    FLOAT = SINGLE | DOUBLE | HALF,
    SCALAR = BITS | INTEGER | FLOAT,
};

typedef struct {
    uint16_t kind;
    uint8_t bits;     /* of one element */
    uint8_t elements; /* packed side by side, the first lowest */
    uint8_t exponent_bits, fraction_bits;
} Type;

typedef enum {
    SPACE_GENERIC,
    SPACE_GLOBAL,
    SPACE_CONST,
    SPACE_SHARED,
    SPACE_CLUSTER, /* the shared memory of any block of the cluster */
    SPACE_LOCAL,
    SPACE_PARAM,
    SPACE_REGISTER,
} Space;

typedef enum {
    ROUND_NEAREST,
    ROUND_ZERO,
    ROUND_DOWN,
    ROUND_UP,
    ROUND_AWAY, /* to nearest, ties away from zero */
} Rounding;

bool type_named(Span name, Type *type);

static inline uint32_t type_bytes(Type type) {
    return (type.bits * type.elements + 7U) / 8;
}

/* The low bits of `value`, extended as the type's sign demands. */
static inline uint64_t extend(Type type, uint64_t value) {
    unsigned spare = 64U - type.bits;
    value <<= spare;
    return type.kind & SIGNED ? (uint64_t)((int64_t)value >> spare) : value >> spare;
}

static inline float single_of(uint64_t bits) {
    return ((union {
               uint32_t bits;
               float value;
           }){.bits = (uint32_t)bits})
        .value;
}

static inline double double_of(uint64_t bits) {
    return ((union {
               uint64_t bits;
               double value;
           }){.bits = bits})
        .value;
}

/* NVIDIA's arithmetic has one NaN in single precision. */
static inline uint64_t single_bits(float value) {
    return isnan(value) ? INT32_MAX
                        : ((union {
                              float value;
                              uint32_t bits;
                          }){.value = value})
                              .bits;
}

static inline uint64_t double_bits(double value) {
    return ((union {
               double value;
               uint64_t bits;
           }){.value = value})
        .bits;
}

/* The element of a packed value that lies at `index`, in the low bits. */
static inline uint64_t element_of(Type type, uint64_t bits, unsigned index) {
    return bits >> (index * type.bits) & low_mask(type.bits);
}

/* These take one element. Every float of every type is exactly a double. */
double float_value(Type type, uint64_t bits);
uint64_t float_bits(Type type, double value, Rounding rounding);
uint64_t float_from_integer(Type type, bool negative, uint64_t magnitude, Rounding rounding);
uint64_t float_flush(Type type, uint64_t bits);
double float_largest(Type type);
