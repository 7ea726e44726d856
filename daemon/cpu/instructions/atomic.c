/* Atomics. They are atomic on the host too, since other streams and processes share the memory. */
#include "daemon/cpu/instructions/execute.h"

enum {
    INCREMENT = FOLD_COUNT,
    DECREMENT,
    EXCHANGE,
    COMPARE_AND_SWAP
};

static uint64_t fold_floats(Fold fold, Type type, uint64_t a, uint64_t b) {
    uint64_t result = 0;
    for (unsigned i = 0; i < type.elements; i++) {
        double x = float_value(type, element_of(type, a, i));
        double y = float_value(type, element_of(type, b, i));
        double value = fold == FOLD_ADD   ? x + y
                       : fold == FOLD_MIN ? float_minimum(x, y)
                                          : float_maximum(x, y);
        result |= float_bits(type, value, ROUND_NEAREST) << (i * type.bits);
    }
    return result;
}

static uint64_t updated(const Instruction *in, Space space, uint64_t old, uint64_t b, uint64_t c) {
    Type type = in->type;
    switch (in->variant) {
    case INCREMENT:
        return old >= extend(type, b) ? 0 : old + 1;
    case DECREMENT:
        return old == 0 || old > extend(type, b) ? b : old - 1;
    case EXCHANGE:
        return b;
    case COMPARE_AND_SWAP:
        return old == extend(type, b) ? c : old;
    default:
        /* In global memory, single precision has no subnormals. */
        if (type.kind == SINGLE && space == SPACE_GLOBAL)
            return float_flush(
                type, fold_floats(in->variant, type, float_flush(type, old), float_flush(type, b)));
        return (type.kind & FLOAT ? fold_floats : fold_integers)(in->variant, type, old, b);
    }
}

static bool replace(void *place, size_t size, uint64_t old, uint64_t value) {
    switch (size) {
    case 1:
        return __sync_bool_compare_and_swap((uint8_t *)place, (uint8_t)old, (uint8_t)value);
    case 2:
        return __sync_bool_compare_and_swap((uint16_t *)place, (uint16_t)old, (uint16_t)value);
    case 4:
        return __sync_bool_compare_and_swap((uint32_t *)place, (uint32_t)old, (uint32_t)value);
    default:
        return __sync_bool_compare_and_swap((uint64_t *)place, old, value);
    }
}

/* `red` is `atom` without outputs. Each element of a vector is atomic by itself. */
static void update(Warp *warp, const Instruction *in, Lanes lanes) {
    size_t size = type_bytes(in->type);
    Access access = {warp, in, in->space, size * in->vector, .writes = true};
    uint64_t seen = 0;
    for_each_lane(lane, lanes) {
        uint64_t address = ROW(in->outputs)[lane] + in->offset;
        Space space = in->space == SPACE_GENERIC ? space_of(address) : in->space;
        if (space == SPACE_LOCAL)
            fault(warp, in, lane, CUDA_ERROR_INVALID_ADDRESS_SPACE, "an atomic on local memory");
        uint8_t *place = reach(&access, lane, address);
        for (unsigned i = 0; i < in->vector; i++, place += size) {
            uint64_t b = ROW(in->outputs + 1 + i)[lane], c = ROW(in->outputs + 2)[lane], old, value;
            do {
                old = load_bits(place, size);
                value = updated(in, space, old, b, c) & low_mask(size * 8);
            } while (!replace(place, size, old, value));
            if (in->outputs)
                ROW(i)[lane] = old;
            warp->grid->progressed |= value != old;
            seen += address + old;
        }
    }
    warp_poll(warp, in, seen);
}

const Opcode atomic_opcodes[] = {
    {"atom.add", "DmA?u", INTEGER | FLOAT, MEMORY | VECTOR, update, FOLD_ADD},
    {"atom.min", "DmA?u", INTEGER | HALF, MEMORY | VECTOR, update, FOLD_MIN},
    {"atom.max", "DmA?u", INTEGER | HALF, MEMORY | VECTOR, update, FOLD_MAX},
    {"atom.and", "dma?u", BITS, MEMORY, update, FOLD_AND},
    {"atom.or", "dma?u", BITS, MEMORY, update, FOLD_OR},
    {"atom.xor", "dma?u", BITS, MEMORY, update, FOLD_XOR},
    {"atom.inc", "dma?u", UNSIGNED, MEMORY, update, INCREMENT},
    {"atom.dec", "dma?u", UNSIGNED, MEMORY, update, DECREMENT},
    {"atom.exch", "dma?u", BITS, MEMORY, update, EXCHANGE},
    {"atom.cas", "dmaa", BITS, MEMORY, update, COMPARE_AND_SWAP},
    {"red.add", "mA?u", INTEGER | FLOAT, MEMORY | VECTOR, update, FOLD_ADD},
    {"red.min", "mA?u", INTEGER | HALF, MEMORY | VECTOR, update, FOLD_MIN},
    {"red.max", "mA?u", INTEGER | HALF, MEMORY | VECTOR, update, FOLD_MAX},
    {"red.and", "ma?u", BITS, MEMORY, update, FOLD_AND},
    {"red.or", "ma?u", BITS, MEMORY, update, FOLD_OR},
    {"red.xor", "ma?u", BITS, MEMORY, update, FOLD_XOR},
    {"red.inc", "ma?u", UNSIGNED, MEMORY, update, INCREMENT},
    {"red.dec", "ma?u", UNSIGNED, MEMORY, update, DECREMENT},
    {0},
};
