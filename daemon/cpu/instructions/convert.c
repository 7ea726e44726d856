/* Moves and conversions. An integer result is extended, since its register may be wider. */
#include "daemon/cpu/instructions/execute.h"

static double whole_number(double value, Rounding rounding) {
    switch (rounding) {
    case ROUND_ZERO:
        return trunc(value);
    case ROUND_DOWN:
        return floor(value);
    case ROUND_UP:
        return ceil(value);
    default:
        return nearbyint(value);
    }
}

static uint64_t integer_from_float(const Instruction *in, double value) {
    Type type = in->type;
    if (isnan(value))
        return type.bits == 64 || in->source_type.bits == 64
                   ? extend(type, UINT64_C(1) << (type.bits - 1))
                   : 0;
    return saturate(type, (Wide)MAX(MIN(whole_number(value, in->rounding), 0x1p64), -0x1p64));
}

static uint64_t converted_element(const Instruction *in, uint64_t bits) {
    Type to = in->type, from = in->source_type;
    if (from.kind & INTEGER) {
        Wide value = wide(from, bits);
        if (to.kind & INTEGER)
            return saturate(to, value);
        if (in->modifiers & SAT)
            value = value > 0;
        return float_from_integer(to, value < 0, (uint64_t)(value < 0 ? -value : value),
                                  in->rounding);
    }
    double value = float_input(in, from, bits);
    if (to.kind & INTEGER)
        return integer_from_float(in, value);
    /* An H100's cvt.rna only cuts a NaN short, which may leave an infinity. */
    if (in->rounding == ROUND_AWAY && isnan(value))
        return bits & ~low_mask((uint64_t)(from.fraction_bits - to.fraction_bits));
    return float_output(in, to,
                        in->modifiers & INTEGRAL ? whole_number(value, in->rounding) : value);
}

/* A pair is made from another pair, or from two inputs of which the first goes on top. */
static uint64_t converted(const Instruction *in, uint64_t a, uint64_t b) {
    Type from = in->source_type;
    if (in->type.elements == 1)
        return converted_element(in, a);
    uint64_t high = from.elements > 1 ? element_of(from, a, 1) : a;
    uint64_t low = from.elements > 1 ? element_of(from, a, 0) : b;
    unsigned width = in->type.bits == 8 ? 8 : 16;
    return converted_element(in, high) << width | converted_element(in, low);
}

static uint64_t packed_saturated(Type type, uint64_t a, uint64_t b, uint64_t rest) {
    unsigned width = MIN(type.bits, 16);
    uint64_t high = saturate(type, (int32_t)a), low = saturate(type, (int32_t)b);
    return (rest << width | (high & low_mask(width))) << width | (low & low_mask(width));
}

LANEWISE(copy_lanes, a);
LANEWISE(resize, extend(type, extend(in->source_type, a)));
LANEWISE(convert, converted(in, a, b));
LANEWISE(pack_saturating, packed_saturated(type, a, b, c));

/* Either side may be a vector of narrower registers. */
static void regroup(Warp *warp, const Instruction *in, Lanes lanes) {
    unsigned inputs = in->count - in->outputs;
    unsigned input_bits = in->type.bits / inputs, output_bits = in->type.bits / in->outputs;
    for_each_lane(lane, lanes) {
        uint64_t whole = 0;
        for (unsigned i = 0; i < inputs; i++)
            whole |= (ROW(in->outputs + i)[lane] & low_mask(input_bits)) << (i * input_bits);
        for (unsigned i = 0; i < in->outputs; i++)
            ROW(i)[lane] = whole >> (i * output_bits);
    }
}

static void move(Warp *warp, const Instruction *in, Lanes lanes) {
    if (in->count > 2)
        regroup(warp, in, lanes);
    else if (lanes == ALL_LANES)
        memmove(ROW(0), ROW(1), sizeof(Row));
    else
        copy_lanes(warp, in, lanes);
}

const Opcode convert_opcodes[] = {
    {"mov", "XY", SCALAR | PREDICATE, 0, move},
    {"cvt", "ds", INTEGER, 0, resize},
    {"cvt", "ds?s", INTEGER | FLOAT | STORAGE, ROUNDED | INTEGRAL | FTZ | SAT | SATFINITE | RELU,
     convert},
    {"cvt.pack.sat.s32", "duu", INTEGER, 0, pack_saturating},
    {"cvt.pack.sat.s32.b32", "duuu", INTEGER, 0, pack_saturating},
    {0},
};
