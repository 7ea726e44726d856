/* Comparison, classification and selection. */
#include "daemon/cpu/instructions/execute.h"

enum {
    IS_ZERO = 1,
    IS_SUBNORMAL = 2,
    IS_NORMAL = 4,
    IS_INFINITE = 8,
    IS_NAN = 16
};

static unsigned float_outcome(const Instruction *in, uint64_t a, uint64_t b) {
    double x = float_input(in, in->source_type, a), y = float_input(in, in->source_type, b);
    return x < y ? LESS : x > y ? GREATER : x == y ? EQUAL : UNORDERED;
}

ALWAYS_INLINE bool holds(const Instruction *in, uint64_t a, uint64_t b) {
    Type type = in->source_type;
    if (type.kind & FLOAT)
        return in->comparison & float_outcome(in, a, b);
    bool less = integer_less(type, a, b), greater = integer_less(type, b, a);
    return in->comparison & EQUAL << greater >> less;
}

static bool element_holds(const Instruction *in, uint64_t a, uint64_t b, unsigned index) {
    return holds(in, element_of(in->source_type, a, index), element_of(in->source_type, b, index));
}

static bool combined(const Instruction *in, bool truth, uint64_t c) {
    if (!(in->modifiers & COMBINED))
        return truth;
    bool other = c & 1;
    return in->combination == COMBINE_AND  ? truth && other
           : in->combination == COMBINE_OR ? truth || other
                                           : truth != other;
}

static void set_predicates(Warp *warp, const Instruction *restrict in, Lanes lanes) {
    uint64_t *p = ROW(0), *q = ROW(1);
    const uint64_t *a = ROW(2), *b = ROW(3), *c = ROW(4);
    if (in->operands[1] == ROW_DISCARD && !(in->modifiers & COMBINED)) {
        for_each_lane(lane, lanes) {
            p[lane] = holds(in, a[lane], b[lane]);
        }
        return;
    }
    for_each_lane(lane, lanes) {
        bool first = element_holds(in, a[lane], b[lane], 0);
        bool second = in->type.elements > 1 ? element_holds(in, a[lane], b[lane], 1) : !first;
        uint64_t other = c[lane];
        p[lane] = combined(in, first, other);
        q[lane] = combined(in, second, other);
    }
}

/* For each element that passes, 1.0 or all ones. */
static uint64_t truth_values(const Instruction *in, uint64_t a, uint64_t b, uint64_t c) {
    unsigned elements = in->source_type.elements, width = elements > 1 ? 16 : in->type.bits;
    uint64_t yes = in->type.kind & FLOAT ? float_bits(in->type, 1, ROUND_NEAREST) : low_mask(width);
    uint64_t result = 0;
    for (unsigned i = 0; i < elements; i++)
        if (combined(in, element_holds(in, a, b, i), c))
            result |= yes << (i * width);
    return result;
}

static bool is_at_least_zero(const Instruction *in, uint64_t c) {
    Type type = in->source_type;
    return type.kind & FLOAT ? float_input(in, type, c) >= 0 : !integer_less(type, c, 0);
}

static unsigned class_of(Type type, uint64_t bits) {
    double value = float_value(type, bits);
    if (!isfinite(value))
        return isnan(value) ? IS_NAN : IS_INFINITE;
    return value == 0 ? IS_ZERO : float_flush(type, bits) == bits ? IS_NORMAL : IS_SUBNORMAL;
}

LANEWISE(set_value, truth_values(in, a, b, c));
LANEWISE(select_by_predicate, (c & 1) ? a : b);
LANEWISE(select_by_sign, is_at_least_zero(in, c) ? a : b);
LANEWISE(test_class, (class_of(type, a) & in->variant) != 0);

const Opcode compare_opcodes[] = {
    {"setp", "d|ss?u", SCALAR, COMPARED | COMBINED | FTZ, set_predicates},
    {"set", "dss?u", SCALAR, COMPARED | COMBINED | FTZ, set_value},
    {"selp", "daau", SCALAR, 0, select_by_predicate},
    {"slct", "daas", SCALAR, FTZ, select_by_sign},
    {"testp.finite", "da", SINGLE | DOUBLE, 0, test_class, IS_ZERO | IS_SUBNORMAL | IS_NORMAL},
    {"testp.infinite", "da", SINGLE | DOUBLE, 0, test_class, IS_INFINITE},
    {"testp.number", "da", SINGLE | DOUBLE, 0, test_class, IS_NAN - 1},
    {"testp.notanumber", "da", SINGLE | DOUBLE, 0, test_class, IS_NAN},
    {"testp.normal", "da", SINGLE | DOUBLE, 0, test_class, IS_ZERO | IS_NORMAL},
    {"testp.subnormal", "da", SINGLE | DOUBLE, 0, test_class, IS_SUBNORMAL},
    {0},
};
