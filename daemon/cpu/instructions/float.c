/*
 * Floating-point arithmetic. Every type is computed in double precision and then rounded: a double
 * has over twice the digits of the narrower types, so for all but fma that equals rounding once.
 * The approximate instructions are given the host's accuracy, which is within PTX's bounds.
 */
#include <fenv.h>

#include "daemon/cpu/instructions/execute.h"

typedef double Formula(const Instruction *in, double a, double b, double c);

static bool flushes(const Instruction *in, Type type) {
    /* In a conversion, .ftz is about single precision only. */
    return in->modifiers & FTZ && (type.kind == SINGLE || in->type.kind == in->source_type.kind);
}

double float_input(const Instruction *in, Type type, uint64_t bits) {
    return float_value(type, flushes(in, type) ? float_flush(type, bits) : bits);
}

/* Whether it is below the normal numbers once rounded to all their digits. Doubled, it has them. */
static bool underflows(Type type, double value, Rounding rounding) {
    uint64_t doubled = float_bits(type, 2 * value, rounding);
    return (doubled >> type.fraction_bits & low_mask(type.exponent_bits)) <= 1;
}

uint64_t float_output(const Instruction *in, Type type, double value) {
    if (in->modifiers & SAT)
        value = value > 0 ? MIN(value, 1) : 0;
    if (in->modifiers & RELU && value <= 0)
        value = 0;
    if (in->modifiers & SATFINITE && fabs(value) > float_largest(type))
        value = copysign(float_largest(type), value);
    if (flushes(in, type) && underflows(type, value, in->rounding))
        value = copysign(0, value);
    return float_bits(type, value, in->rounding);
}

static void apply_to_elements(Warp *warp, const Instruction *in, Lanes lanes, Formula *formula) {
    Type type = in->type;
    for_each_lane(lane, lanes) {
        uint64_t result = 0;
        for (unsigned i = 0; i < type.elements; i++) {
            double inputs[3];
            for (unsigned j = 0; j < LENGTH(inputs); j++)
                inputs[j] = float_input(in, type, element_of(type, ROW(j + 1)[lane], i));
            double value = formula(in, inputs[0], inputs[1], inputs[2]);
            result |= float_output(in, type, value) << (i * type.bits);
        }
        ROW(0)[lane] = result;
    }
}

ALWAYS_INLINE void apply(Warp *warp, const Instruction *in, Lanes lanes, Formula *formula) {
    static const int modes[] = {[ROUND_ZERO] = FE_TOWARDZERO,
                                [ROUND_DOWN] = FE_DOWNWARD,
                                [ROUND_UP] = FE_UPWARD,
                                [ROUND_AWAY] = FE_TONEAREST};
    uint64_t *out = ROW(0);
    const uint64_t *a = ROW(1), *b = ROW(2), *c = ROW(3);
    if (in->rounding != ROUND_NEAREST)
        fesetround(modes[in->rounding]);
    if (in->type.kind == HALF || in->modifiers & (FTZ | SAT | RELU)) {
        apply_to_elements(warp, in, lanes, formula);
    } else if (in->type.kind == SINGLE) {
        for_each_lane(i, lanes) {
            double value = formula(in, single_of(a[i]), single_of(b[i]), single_of(c[i]));
            out[i] = single_bits((float)value);
        }
    } else {
        for_each_lane(i, lanes) {
            out[i] = double_bits(formula(in, double_of(a[i]), double_of(b[i]), double_of(c[i])));
        }
    }
    if (in->rounding != ROUND_NEAREST)
        fesetround(FE_TONEAREST);
}

/* An inexact sum gets an odd last bit, so that rounding it again cannot mistake it for a tie. */
static double sum_rounded_to_odd(double a, double b) {
    double sum = a + b, b_part = sum - a;
    double error = (a - (sum - b_part)) + (b - b_part);
    if (!isfinite(sum) || error == 0 || double_bits(sum) & 1)
        return sum;
    return nextafter(sum, error > 0 ? INFINITY : -INFINITY);
}

/* Rounding twice in one direction does no harm. */
static double fused(const Instruction *in, double a, double b, double c) {
    if (in->type.kind == DOUBLE || in->rounding != ROUND_NEAREST)
        return fma(a, b, c);
    if (in->type.kind == SINGLE && !(in->modifiers & FTZ))
        return fmaf((float)a, (float)b, (float)c);
    return sum_rounded_to_odd(a * b, c);
}

double float_minimum(double a, double b) {
    return isnan(b) || a < b || (a == b && signbit(a)) ? a : b;
}

double float_maximum(double a, double b) {
    return isnan(b) || a > b || (a == b && signbit(b)) ? a : b;
}

static double extreme(const Instruction *in, double a, double b, double (*pick)(double, double)) {
    if (in->modifiers & KEEP_NAN && isunordered(a, b))
        return NAN;
    if (in->modifiers & XORSIGN)
        return copysign(pick(fabs(a), fabs(b)), !signbit(a) == !signbit(b) ? 1 : -1);
    return pick(a, b);
}

/* div.approx multiplies by a reciprocal, which is zero where it would be subnormal. */
static double fast_quotient(double a, double b) {
    return fabs(b) > 0x1p126 ? a * copysign(0, b) : a / b;
}

/* Defines an executor whose output is an expression of the inputs a, b and c. */
#define FORMULA(name, expression)                                                                \
    static inline double name##_formula(UNUSED const Instruction *in, double a, UNUSED double b, \
                                        UNUSED double c) {                                       \
        return expression;                                                                       \
    }                                                                                            \
    static void name(Warp *warp, const Instruction *in, Lanes lanes) {                           \
        apply(warp, in, lanes, name##_formula);                                                  \
    }                                                                                            \
    Execute name

FORMULA(add, a + b);
FORMULA(subtract, a - b);
FORMULA(multiply, (a * b));
FORMULA(multiply_add, fused(in, a, b, c));
FORMULA(divide, a / b);
FORMULA(divide_fast, fast_quotient(a, b));
FORMULA(negate, -a);
FORMULA(absolute, fabs(a));
FORMULA(minimum, extreme(in, a, b, float_minimum));
FORMULA(maximum, extreme(in, a, b, float_maximum));
FORMULA(reciprocal, 1 / a);
FORMULA(root, sqrt(a));
FORMULA(reciprocal_root, 1 / sqrt(a));
FORMULA(sine, sin(a));
FORMULA(cosine, cos(a));
FORMULA(logarithm, log2(a));
FORMULA(exponential, exp2(a));
FORMULA(hyperbolic_tangent, tanh(a));

LANEWISE(copy_sign, (a & ~low_mask(type.bits - 1U)) | (b & low_mask(type.bits - 1U)));

const Opcode float_opcodes[] = {
    {"add", "daa", FLOAT, ROUNDED | FTZ | SAT, add},
    {"sub", "daa", FLOAT, ROUNDED | FTZ | SAT, subtract},
    {"mul", "daa", FLOAT, ROUNDED | FTZ | SAT, multiply},
    {"fma", "daaa", FLOAT, ROUNDED | FTZ | SAT | RELU, multiply_add},
    {"mad", "daaa", SINGLE | DOUBLE, ROUNDED | FTZ | SAT, multiply_add},
    {"div", "daa", SINGLE | DOUBLE, ROUNDED | FTZ, divide},
    {"div.full", "daa", SINGLE, FTZ, divide},
    {"div.approx", "daa", SINGLE, FTZ, divide_fast},
    {"neg", "da", FLOAT, FTZ, negate},
    {"abs", "da", FLOAT, FTZ, absolute},
    {"min", "daa", FLOAT, FTZ | KEEP_NAN | XORSIGN, minimum},
    {"max", "daa", FLOAT, FTZ | KEEP_NAN | XORSIGN, maximum},
    {"copysign", "daa", SINGLE | DOUBLE, 0, copy_sign},
    {"rcp", "da", SINGLE | DOUBLE, ROUNDED | FTZ, reciprocal},
    {"rcp.approx", "da", SINGLE | DOUBLE, FTZ, reciprocal},
    {"sqrt", "da", SINGLE | DOUBLE, ROUNDED | FTZ, root},
    {"sqrt.approx", "da", SINGLE, FTZ, root},
    {"rsqrt.approx", "da", SINGLE | DOUBLE, FTZ, reciprocal_root},
    {"sin.approx", "da", SINGLE, FTZ, sine},
    {"cos.approx", "da", SINGLE, FTZ, cosine},
    {"lg2.approx", "da", SINGLE, FTZ, logarithm},
    {"ex2.approx", "da", SINGLE | HALF, FTZ, exponential},
    {"tanh.approx", "da", SINGLE | HALF, 0, hyperbolic_tangent},
    {0},
};
