/* Logic, shifts, bit fields and byte permutations. */
#include "daemon/cpu/instructions/execute.h"

enum {
    WRAPS,
    CLAMPS
};

enum {
    FORWARD,
    BACKWARD,
    REPLICATE_BYTE,
    CLAMP_LEFT,
    CLAMP_RIGHT,
    REPLICATE_HALF
};

static uint64_t shifted_right(Type type, uint64_t a, uint32_t count) {
    if (type.kind & SIGNED)
        return (uint64_t)((int64_t)extend(type, a) >> MIN(count, 63));
    return count < 64 ? extend(type, a) >> count : 0;
}

static uint32_t bit_count(const Instruction *in, uint64_t count) {
    return in->variant == CLAMPS ? MIN((uint32_t)count, 32) : count & 31;
}

static uint64_t joined(uint64_t low, uint64_t high) {
    return high << 32 | (uint32_t)low;
}

static unsigned significant_bits(uint64_t value) {
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

static uint64_t reversed(uint64_t value) {
    static const uint64_t alternating[] = {0x5555555555555555, 0x3333333333333333,
                                           0x0f0f0f0f0f0f0f0f};
    for (unsigned i = 0; i < LENGTH(alternating); i++)
        value = (value & alternating[i]) << (1 << i) | (value >> (1 << i) & alternating[i]);
    return __builtin_bswap64(value);
}

/* The highest bit that differs from the sign, or the shift that brings it to the top. */
static uint64_t highest_bit(const Instruction *in, uint64_t a) {
    unsigned bits = significant_bits(extend(in->type, integer_less(in->type, a, 0) ? ~a : a));
    if (bits == 0)
        return UINT32_MAX;
    return in->variant ? in->type.bits - bits : bits - 1;
}

static uint64_t nth_set_bit(uint32_t mask, uint32_t base, int32_t offset) {
    if (offset == 0)
        return base < 32 && mask >> base & 1 ? base : UINT32_MAX;
    int step = offset > 0 ? 1 : -1;
    for (uint32_t at = base; at < 32; at += (uint32_t)step)
        if (mask >> at & 1 && (offset -= step) == 0)
            return at;
    return UINT32_MAX;
}

static uint64_t lowest_bits(Type type, uint64_t a, uint32_t length) {
    return length ? extend((Type){type.kind, (uint8_t)MIN(length, 64)}, a) : 0;
}

static uint64_t inserted(uint64_t field, uint64_t base, uint8_t position, uint8_t length) {
    if (position >= 64)
        return base;
    uint64_t mask = low_mask(length) << position;
    return (base & ~mask) | (field << position & mask);
}

static uint64_t looked_up(uint64_t a, uint64_t b, uint64_t c, uint64_t table) {
    uint64_t result = 0;
    for (unsigned i = 0; i < 8; i++)
        if (table >> i & 1)
            result |= (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
    return result;
}

/* Each nibble of `selectors` picks a byte or, with its top bit, that byte's sign. */
static uint64_t permuted(uint64_t bytes, uint64_t selectors) {
    uint64_t result = 0;
    for (unsigned i = 0; i < 4; i++, selectors >>= 4) {
        uint64_t byte = bytes >> (selectors & 7) * 8 & 0xff;
        result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << i * 8;
    }
    return result;
}

static const uint16_t mode_selectors[][4] = {
    [FORWARD] = {0x3210, 0x4321, 0x5432, 0x6543},
    [BACKWARD] = {0x5670, 0x6701, 0x7012, 0x0123},
    [REPLICATE_BYTE] = {0x0000, 0x1111, 0x2222, 0x3333},
    [CLAMP_LEFT] = {0x3210, 0x3211, 0x3222, 0x3333},
    [CLAMP_RIGHT] = {0x0000, 0x1110, 0x2210, 0x3210},
    [REPLICATE_HALF] = {0x1010, 0x3232, 0x1010, 0x3232},
};

EXPORTED_LANEWISE(execute_not, ~a);
LANEWISE(bitwise_and, (a & b));
LANEWISE(bitwise_or, a | b);
LANEWISE(bitwise_xor, a ^ b);
LANEWISE(logical_not, !extend(type, a));
LANEWISE(look_up, looked_up(a, b, c, d));
LANEWISE(shift_left, (uint32_t)b < 64 ? a << (uint32_t)b : 0);
LANEWISE(shift_right, shifted_right(type, a, (uint32_t)b));
LANEWISE(funnel_left, joined(a, b) << bit_count(in, c) >> 32);
LANEWISE(funnel_right, joined(a, b) >> bit_count(in, c));
LANEWISE(count_ones, __builtin_popcountll(extend(type, a)));
LANEWISE(count_leading_zeros, type.bits - significant_bits(extend(type, a)));
LANEWISE(reverse, reversed(a) >> (64 - type.bits));
LANEWISE(find_highest, highest_bit(in, a));
LANEWISE(find_nth, nth_set_bit((uint32_t)a, (uint32_t)b, (int32_t)c));
LANEWISE(extract_field, lowest_bits(type, shifted_right(type, a, (uint8_t)b), (uint8_t)c));
LANEWISE(insert_field, inserted(a, b, (uint8_t)c, (uint8_t)d));
LANEWISE(extend_field, lowest_bits(type, a, bit_count(in, b)));
LANEWISE(make_mask, low_mask(bit_count(in, b)) << bit_count(in, a));
LANEWISE(permute, permuted(joined(a, b), c));
LANEWISE(permute_by_mode, permuted(joined(a, b), mode_selectors[in->variant][c & 3]));

const Opcode bit_opcodes[] = {
    {"and", "daa", BITS | PREDICATE, 0, bitwise_and},
    {"or", "daa", BITS | PREDICATE, 0, bitwise_or},
    {"xor", "daa", BITS | PREDICATE, 0, bitwise_xor},
    {"not", "da", BITS | PREDICATE, 0, execute_not},
    {"cnot", "da", BITS, 0, logical_not},
    {"lop3", "daaau", BITS, 0, look_up},
    {"shl", "dau", BITS, 0, shift_left},
    {"shr", "dau", BITS | INTEGER, 0, shift_right},
    {"shf.l.wrap", "daau", BITS, 0, funnel_left, WRAPS},
    {"shf.l.clamp", "daau", BITS, 0, funnel_left, CLAMPS},
    {"shf.r.wrap", "daau", BITS, 0, funnel_right, WRAPS},
    {"shf.r.clamp", "daau", BITS, 0, funnel_right, CLAMPS},
    {"popc", "da", BITS, 0, count_ones},
    {"clz", "da", BITS, 0, count_leading_zeros},
    {"brev", "da", BITS, 0, reverse},
    {"bfind", "da", INTEGER, 0, find_highest, false},
    {"bfind.shiftamt", "da", INTEGER, 0, find_highest, true},
    {"fns", "dauu", BITS, 0, find_nth},
    {"bfe", "dauu", INTEGER, 0, extract_field},
    {"bfi", "daauu", BITS, 0, insert_field},
    {"szext.wrap", "dau", INTEGER, 0, extend_field, WRAPS},
    {"szext.clamp", "dau", INTEGER, 0, extend_field, CLAMPS},
    {"bmsk.wrap", "duu", BITS, 0, make_mask, WRAPS},
    {"bmsk.clamp", "duu", BITS, 0, make_mask, CLAMPS},
    {"prmt", "daau", BITS, 0, permute},
    {"prmt.f4e", "daau", BITS, 0, permute_by_mode, FORWARD},
    {"prmt.b4e", "daau", BITS, 0, permute_by_mode, BACKWARD},
    {"prmt.rc8", "daau", BITS, 0, permute_by_mode, REPLICATE_BYTE},
    {"prmt.ecl", "daau", BITS, 0, permute_by_mode, CLAMP_LEFT},
    {"prmt.ecr", "daau", BITS, 0, permute_by_mode, CLAMP_RIGHT},
    {"prmt.rc16", "daau", BITS, 0, permute_by_mode, REPLICATE_HALF},
    {0},
};
