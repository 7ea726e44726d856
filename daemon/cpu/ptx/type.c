/* The table of types, and rounding to any floating-point format in any direction. The rounding is
 * done in integers, so it does not depend on the host's rounding mode or its half-precision. */
#include "daemon/cpu/ptx/type.h"

static const struct {
    const char *name;
    Type type;
} types[] = {
    {"b32", {BITS, 32, 1, 0, 0}},
    {"b64", {BITS, 64, 1, 0, 0}},
    {"b16", {BITS, 16, 1, 0, 0}},
    {"b8", {BITS, 8, 1, 0, 0}},
    {"u32", {UNSIGNED, 32, 1, 0, 0}},
    {"u64", {UNSIGNED, 64, 1, 0, 0}},
    {"u16", {UNSIGNED, 16, 1, 0, 0}},
    {"u8", {UNSIGNED, 8, 1, 0, 0}},
    {"s32", {SIGNED, 32, 1, 0, 0}},
    {"s64", {SIGNED, 64, 1, 0, 0}},
    {"s16", {SIGNED, 16, 1, 0, 0}},
    {"s8", {SIGNED, 8, 1, 0, 0}},
    {"pred", {PREDICATE, 1, 1, 0, 0}},
    {"f32", {SINGLE, 32, 1, 8, 23}},
    {"f64", {DOUBLE, 64, 1, 11, 52}},
    {"f16", {HALF, 16, 1, 5, 10}},
    {"f16x2", {HALF, 16, 2, 5, 10}},
    {"bf16", {HALF, 16, 1, 8, 7}},
    {"bf16x2", {HALF, 16, 2, 8, 7}},
    {"tf32", {STORAGE, 32, 1, 8, 10}},
    {"e4m3x2", {STORAGE, 8, 2, 4, 3}},
    {"e5m2x2", {STORAGE, 8, 2, 5, 2}},
    {"u16x2", {SHORTS | UNSIGNED, 16, 2, 0, 0}},
    {"s16x2", {SHORTS | SIGNED, 16, 2, 0, 0}},
    {"b128", {OPAQUE, 64, 2, 0, 0}},
    {"texref", {OPAQUE, 64, 1, 0, 0}},
    {"samplerref", {OPAQUE, 64, 1, 0, 0}},
    {"surfref", {OPAQUE, 64, 1, 0, 0}},
};

bool type_named(Span name, Type *type) {
    for (size_t i = 0; i < LENGTH(types); i++) {
        if (*types[i].name == *name.start && span_is(name, types[i].name)) {
            *type = types[i].type;
            return true;
        }
    }
    return false;
}

static int bias(Type type) {
    return (1 << (type.exponent_bits - 1)) - 1;
}

/* e4m3 has no infinity: its top exponent holds numbers, and one NaN. */
static bool has_infinity(Type type) {
    return type.exponent_bits > 4;
}

/* The first magnitude that is not a finite number. */
static uint64_t first_special(Type type) {
    return has_infinity(type) ? low_mask(type.exponent_bits) << type.fraction_bits
                              : low_mask(type.bits - 1U);
}

/* tf32 leaves the low bits of its word unused. */
static unsigned padding(Type type) {
    return type.bits - 1U - type.exponent_bits - type.fraction_bits;
}

double float_value(Type type, uint64_t bits) {
    if (type.bits == 64)
        return double_of(bits);
    if (type.exponent_bits == 8)
        return single_of(bits << (32 - type.bits));
    uint64_t magnitude = bits & low_mask(type.bits - 1U);
    uint64_t fraction = magnitude & low_mask(type.fraction_bits);
    int exponent = (int)(magnitude >> type.fraction_bits);
    double value;
    if (magnitude >= first_special(type)) {
        value = fraction ? NAN : INFINITY;
    } else {
        uint64_t significand = fraction | (uint64_t)(exponent != 0) << type.fraction_bits;
        int scale = MAX(exponent, 1) - bias(type) - type.fraction_bits;
        value = (double)significand * double_of((uint64_t)(1023 + scale) << 52);
    }
    return bits >> (type.bits - 1) & 1 ? -value : value;
}

double float_largest(Type type) {
    return float_value(type, (first_special(type) - 1) << padding(type));
}

uint64_t float_flush(Type type, uint64_t bits) {
    bool subnormal = !(bits >> type.fraction_bits & low_mask(type.exponent_bits));
    return subnormal ? bits & ~low_mask(type.fraction_bits) : bits;
}

/* `dropped` is what rounding discards, as a fraction of the last place in units of 2^-64. */
static bool rounds_outward(Rounding rounding, bool negative, bool odd, uint64_t dropped) {
    const uint64_t half = UINT64_C(1) << 63;
    switch (rounding) {
    case ROUND_NEAREST:
        return dropped > half || (dropped == half && odd);
    case ROUND_AWAY:
        return dropped >= half;
    case ROUND_ZERO:
        return false;
    default:
        return dropped && negative == (rounding == ROUND_DOWN);
    }
}

static uint64_t with_sign(Type type, bool negative, uint64_t magnitude) {
    return (uint64_t)negative << (type.bits - 1) | magnitude << padding(type);
}

/* Rounds significand * 2^scale. */
static uint64_t compose(Type type, bool negative, uint64_t significand, int scale,
                        Rounding rounding) {
    if (!significand)
        return with_sign(type, negative, 0);
    int leading = __builtin_clzll(significand);
    significand <<= leading;
    int exponent = scale + 63 - leading + bias(type);
    int shift = 63 - type.fraction_bits + MAX(1 - exponent, 0);
    uint64_t kept = shift < 64 ? significand >> shift : 0;
    uint64_t dropped = shift <= 64 ? significand << (64 - shift) : 1;
    kept += rounds_outward(rounding, negative, kept & 1, dropped);

    /* The leading one is added into the exponent, and so is a carry out of the fraction. */
    uint64_t magnitude = ((uint64_t)MAX(exponent - 1, 0) << type.fraction_bits) + kept;
    if (magnitude >= first_special(type))
        magnitude = first_special(type) - !rounds_outward(rounding, negative, true, UINT64_MAX);
    return with_sign(type, negative, magnitude);
}

uint64_t float_from_integer(Type type, bool negative, uint64_t magnitude, Rounding rounding) {
    return compose(type, negative, magnitude, 0, rounding);
}

uint64_t float_bits(Type type, double value, Rounding rounding) {
    uint64_t bits = double_bits(value);
    if (type.bits == 64)
        return bits;
    if (isnan(value))
        return low_mask(type.bits - 1U) & ~low_mask(padding(type));
    if (isinf(value))
        return with_sign(type, value < 0, first_special(type));
    int exponent = (int)(bits >> 52 & 0x7ff);
    uint64_t significand = (bits & low_mask(52)) | (uint64_t)(exponent != 0) << 52;
    return compose(type, bits >> 63, significand, MAX(exponent, 1) - 1075, rounding);
}
