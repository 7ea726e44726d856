/*
 * What the daemon, its clients and their kernels agree on. Plain C that also compiles under nvcc
 * and NVRTC. Everything here is compiled into users' programs, so lists only grow at their ends and
 * structs never change.
 */
#ifndef GANTRY_ABI_H
#define GANTRY_ABI_H

/* X(CONSTANT, name, NumPy's name, size in bytes, kind) */
#define GANTRY_DTYPES(X)                 \
    X(I8, i8, int8, 1, SIGNED)           \
    X(I16, i16, int16, 2, SIGNED)        \
    X(I32, i32, int32, 4, SIGNED)        \
    X(I64, i64, int64, 8, SIGNED)        \
    X(U8, u8, uint8, 1, UNSIGNED)        \
    X(U16, u16, uint16, 2, UNSIGNED)     \
    X(U32, u32, uint32, 4, UNSIGNED)     \
    X(U64, u64, uint64, 8, UNSIGNED)     \
    X(F16, f16, float16, 2, FLOATING)    \
    X(BF16, bf16, bfloat16, 2, FLOATING) \
    X(F32, f32, float32, 4, FLOATING)    \
    X(F64, f64, float64, 8, FLOATING)

/* X(CONSTANT, name) */
#define GANTRY_OPS(X) \
    X(SUM, sum)       \
    X(PROD, prod)     \
    X(MIN, min)       \
    X(MAX, max)       \
    X(ARGMIN, argmin) \
    X(ARGMAX, argmax) \
    X(AND, and)       \
    X(OR, or)         \
    X(XOR, xor)

#define GANTRY_ENUMERATOR(constant, ...) GANTRY_##constant,

/* Zero is "not given", so that a zeroed struct asks for the default. */
typedef enum gantry_dtype {
    GANTRY_NO_DTYPE,
    GANTRY_DTYPES(GANTRY_ENUMERATOR)
} gantry_dtype;

typedef enum gantry_op {
    GANTRY_NO_OP,
    GANTRY_OPS(GANTRY_ENUMERATOR)
} gantry_op;

typedef enum gantry_kind {
    GANTRY_SIGNED,
    GANTRY_UNSIGNED,
    GANTRY_FLOATING
} gantry_kind;

/* A `view` argument as its kernel receives it: element i is at address + i * stride * its size. */
typedef struct gantry_view_arg {
    unsigned long long address;
    long long count;
    long long stride;
} gantry_view_arg;

#endif
