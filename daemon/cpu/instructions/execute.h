/* What the families of instructions share. */
#pragma once

#include "daemon/cpu/instructions/opcode.h"
#include "daemon/cpu/machine/memory.h"

#define ROW(index) row_of(warp, in->operands[index])

/* Defines an executor whose one output is an expression of `type` and the inputs a, b, c and d. */
#define EXPORTED_LANEWISE(name, expression)                                         \
    void name(Warp *warp, const Instruction *restrict in, Lanes lanes) {            \
        UNUSED const Type type = in->type;                                          \
        uint64_t *out = ROW(0);                                                     \
        const uint64_t *as = ROW(1), *bs = ROW(2), *cs = ROW(3), *ds = ROW(4);      \
        for_each_lane(lane, lanes) {                                                \
            UNUSED uint64_t a = as[lane], b = bs[lane], c = cs[lane], d = ds[lane]; \
            out[lane] = (uint64_t)(expression);                                     \
        }                                                                           \
    }                                                                               \
    Execute name
#define LANEWISE(name, expression) static EXPORTED_LANEWISE(name, expression)

/* Holds any integer of any type, signed or not. */
typedef __int128 Wide;

static inline Wide wide(Type type, uint64_t bits) {
    return type.kind & SIGNED ? (Wide)(int64_t)extend(type, bits) : (Wide)extend(type, bits);
}

static inline uint64_t saturate(Type type, Wide value) {
    Wide highest = low_mask(type.kind & SIGNED ? type.bits - 1U : type.bits);
    Wide lowest = type.kind & SIGNED ? -highest - 1 : 0;
    return (uint64_t)MAX(MIN(value, highest), lowest);
}

static inline bool integer_less(Type type, uint64_t a, uint64_t b) {
    a = extend(type, a);
    b = extend(type, b);
    return type.kind & SIGNED ? (int64_t)a < (int64_t)b : a < b;
}

/* The operations that atomics and warp reductions have in common. */
typedef enum {
    FOLD_ADD,
    FOLD_MIN,
    FOLD_MAX,
    FOLD_AND,
    FOLD_OR,
    FOLD_XOR,
    FOLD_COUNT
} Fold;

uint64_t fold_integers(Fold fold, Type type, uint64_t a, uint64_t b);

/* One element, read or written as the instruction's .ftz, .sat, .relu and rounding demand. */
double float_input(const Instruction *in, Type type, uint64_t bits);
uint64_t float_output(const Instruction *in, Type type, double value);

/* These pass over a NaN, and put -0 below +0. */
double float_minimum(double a, double b);
double float_maximum(double a, double b);

/* For instructions that only tune a GPU. */
Execute execute_nothing;

/* Threads that have exited are no longer waited for. */
void collectives_settle(Warp *warp);
void barriers_leave(Warp *warp, Lanes exited);

/* The bytes of an argument or a result. */
void *slot_bytes(const Warp *warp, Frame frame, unsigned lane, Slot slot);
