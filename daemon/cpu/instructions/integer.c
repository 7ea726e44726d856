/* Integer arithmetic. Bits above the type's width mean nothing, so most of it ignores the type. */
#include "daemon/cpu/instructions/execute.h"

enum {
    SUBTRACTS = 1,
    CARRY_IN = 2,
    LOW_PRODUCT = 4,
    HIGH_PRODUCT = 8
};

uint64_t fold_integers(Fold fold, Type type, uint64_t a, uint64_t b) {
    switch (fold) {
    case FOLD_ADD:
        return a + b;
    case FOLD_MIN:
        return integer_less(type, a, b) ? a : b;
    case FOLD_MAX:
        return integer_less(type, a, b) ? b : a;
    case FOLD_AND:
        return a & b;
    case FOLD_OR:
        return a | b;
    default:
        return a ^ b;
    }
}

static uint64_t fold_elements(const Instruction *in, uint64_t a, uint64_t b) {
    Type type = in->type;
    uint64_t result = 0;
    for (unsigned i = 0; i < type.elements; i++) {
        uint64_t value =
            fold_integers(in->variant, type, element_of(type, a, i), element_of(type, b, i));
        if (!(in->modifiers & RELU) || wide(type, value) > 0)
            result |= element_of(type, value, 0) << (i * type.bits);
    }
    return result;
}

static uint64_t high_product(Type type, uint64_t a, uint64_t b) {
    return (uint64_t)((unsigned __int128)wide(type, a) * (unsigned __int128)wide(type, b) >>
                      type.bits);
}

/* The variant is how many low bits of the 48 to drop. */
static uint64_t product24(const Instruction *in, uint64_t a, uint64_t b) {
    Type narrow = {in->type.kind, 24};
    return extend(narrow, a) * extend(narrow, b) >> in->variant;
}

static uint64_t accumulate(const Instruction *in, uint64_t product, uint64_t c) {
    Type type = in->type;
    return in->modifiers & SAT ? saturate(type, wide(type, product) + wide(type, c)) : product + c;
}

/* PTX leaves division by zero to the machine; NVIDIA's give all ones. */
static uint64_t divided(Type type, uint64_t a, uint64_t b, bool wants_remainder) {
    a = extend(type, a);
    b = extend(type, b);
    if (b == 0)
        return UINT64_MAX;
    uint64_t quotient = !(type.kind & SIGNED) ? a / b
                        : b == UINT64_MAX     ? -a
                                              : (uint64_t)((int64_t)a / (int64_t)b);
    return wants_remainder ? a - quotient * b : quotient;
}

/* The elements of `a`, `count` to the word, times as many bytes of `b`. */
static uint64_t dot(const Instruction *in, uint64_t a, uint64_t b, unsigned count) {
    Type left = {in->type.kind, (uint8_t)(32 / count)}, right = {in->source_type.kind, 8};
    uint64_t sum = 0;
    for (unsigned i = 0; i < count; i++)
        sum += extend(left, element_of(left, a, i)) * extend(right, element_of(right, b, i));
    return sum;
}

/* The distances between unsigned elements of `width` bits, side by side or added up. */
static uint64_t distances(uint64_t a, uint64_t b, unsigned width, bool adds) {
    uint64_t result = 0;
    for (unsigned at = 0; at < 32; at += width) {
        uint64_t x = a >> at & low_mask(width), y = b >> at & low_mask(width);
        result += (MAX(x, y) - MIN(x, y)) << (adds ? 0 : at);
    }
    return result;
}

EXPORTED_LANEWISE(execute_add, a + b);
LANEWISE(subtract, a - b);
LANEWISE(add_saturating, saturate(type, wide(type, a) + wide(type, b)));
LANEWISE(subtract_saturating, saturate(type, wide(type, a) - wide(type, b)));
LANEWISE(multiply_low, (a * b) + c);
LANEWISE(multiply_wide, (extend(type, a) * extend(type, b)) + c);
LANEWISE(multiply_high, accumulate(in, high_product(type, a, b), c));
LANEWISE(multiply24, accumulate(in, product24(in, a, b), c));
LANEWISE(divide, divided(type, a, b, false));
LANEWISE(take_remainder, divided(type, a, b, true));
LANEWISE(negate, -a);
LANEWISE(absolute, integer_less(type, a, 0) ? -a : a);
LANEWISE(add_distance, (integer_less(type, a, b) ? b - a : a - b) + c);
LANEWISE(packed_distances, distances(a, b, in->variant, false));
LANEWISE(add_distances, distances(a, b, in->variant, true) + c);
LANEWISE(minimum, integer_less(type, a, b) ? a : b);
LANEWISE(maximum, integer_less(type, a, b) ? b : a);
LANEWISE(fold_packed, fold_elements(in, a, b));
LANEWISE(dot4, dot(in, a, b, 4) + c);
LANEWISE(dot2, dot(in, a, b >> in->variant, 2) + c);

/* A subtraction adds the complement, so it sets the flag when it does not borrow. PTX's manual says
 * the opposite, but nvcc's 128-bit division follows subc with addc and counts on this. */
static void add_with_carry(Warp *warp, const Instruction *in, Lanes lanes) {
    uint64_t mask = low_mask(in->type.bits);
    for_each_lane(lane, lanes) {
        uint64_t a = ROW(1)[lane], b = ROW(2)[lane];
        if (in->variant & (LOW_PRODUCT | HIGH_PRODUCT)) {
            a = in->variant & LOW_PRODUCT ? a * b : high_product(in->type, a, b);
            b = ROW(3)[lane];
        }
        bool subtracts = in->variant & SUBTRACTS;
        bool carry = in->variant & CARRY_IN ? warp->carry >> lane & 1 : subtracts;
        Wide sum = (Wide)(a & mask) + ((subtracts ? ~b : b) & mask) + carry;
        ROW(0)[lane] = (uint64_t)sum;
        if (in->modifiers & CARRY_OUT)
            warp->carry = (warp->carry & ~(1U << lane)) | (Lanes)(sum > mask) << lane;
    }
}

const Opcode integer_opcodes[] = {
    {"add", "daa", INTEGER, 0, execute_add},
    {"add", "daa", INTEGER, CARRY_OUT, add_with_carry},
    {"add", "daa", INTEGER | SHORTS, 0, fold_packed, FOLD_ADD},
    {"add.sat", "daa", SIGNED, 0, add_saturating},
    {"addc", "daa", INTEGER, CARRY_OUT, add_with_carry, CARRY_IN},
    {"sub", "daa", INTEGER, 0, subtract},
    {"sub", "daa", INTEGER, CARRY_OUT, add_with_carry, SUBTRACTS},
    {"sub.sat", "daa", SIGNED, 0, subtract_saturating},
    {"subc", "daa", INTEGER, CARRY_OUT, add_with_carry, SUBTRACTS | CARRY_IN},
    {"mul.lo", "daa", INTEGER, 0, multiply_low},
    {"mul.hi", "daa", INTEGER, 0, multiply_high},
    {"mul.wide", "daa", INTEGER, 0, multiply_wide},
    {"mad.lo", "daaa", INTEGER, 0, multiply_low},
    {"mad.hi", "daaa", INTEGER, SAT, multiply_high},
    {"mad.wide", "daaa", INTEGER, 0, multiply_wide},
    {"mad.lo", "daaa", INTEGER, CARRY_OUT, add_with_carry, LOW_PRODUCT},
    {"mad.hi", "daaa", INTEGER, CARRY_OUT, add_with_carry, HIGH_PRODUCT},
    {"madc.lo", "daaa", INTEGER, CARRY_OUT, add_with_carry, LOW_PRODUCT | CARRY_IN},
    {"madc.hi", "daaa", INTEGER, CARRY_OUT, add_with_carry, HIGH_PRODUCT | CARRY_IN},
    {"mul24.lo", "daa", INTEGER, 0, multiply24, 0},
    {"mul24.hi", "daa", INTEGER, 0, multiply24, 16},
    {"mad24.lo", "daaa", INTEGER, 0, multiply24, 0},
    {"mad24.hi", "daaa", INTEGER, SAT, multiply24, 16},
    {"div", "daa", INTEGER, 0, divide},
    {"rem", "daa", INTEGER, 0, take_remainder},
    {"neg", "da", SIGNED, 0, negate},
    {"abs", "da", SIGNED, 0, absolute},
    {"sad", "daaa", INTEGER, 0, add_distance},
    {"min", "daa", INTEGER, 0, minimum},
    {"max", "daa", INTEGER, 0, maximum},
    {"min", "daa", INTEGER | SHORTS, RELU, fold_packed, FOLD_MIN},
    {"max", "daa", INTEGER | SHORTS, RELU, fold_packed, FOLD_MAX},
    {"dp4a", "daaa", INTEGER, 0, dot4},
    {"dp2a.lo", "daaa", INTEGER, 0, dot2, 0},
    {"dp2a.hi", "daaa", INTEGER, 0, dot2, 16},
    /* The only video instructions that CUDA's intrinsics still use. */
    {"vabsdiff2.u32.u32.u32", "duuu", UNTYPED, 0, packed_distances, 16},
    {"vabsdiff4.u32.u32.u32", "duuu", UNTYPED, 0, packed_distances, 8},
    {"vabsdiff2.u32.u32.u32.add", "duuu", UNTYPED, 0, add_distances, 16},
    {"vabsdiff4.u32.u32.u32.add", "duuu", UNTYPED, 0, add_distances, 8},
    {0},
};
