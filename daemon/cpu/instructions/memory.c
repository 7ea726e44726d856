/* Loads, stores and fences. Only other streams and the host can see the order of accesses. */
#include "daemon/cpu/instructions/execute.h"

static void fence(UNUSED Warp *warp, UNUSED const Instruction *in, UNUSED Lanes lanes) {
    atomic_thread_fence(memory_order_seq_cst);
}

/* Returns a digest of what it read, and where. */
ALWAYS_INLINE uint64_t load_elements(Warp *warp, const Instruction *restrict in, Lanes lanes,
                                     size_t size, unsigned count) {
    Type type = {in->type.kind, (uint8_t)(8 * size)};
    Access access = {warp, in, in->space, size * count};
    const uint64_t *base = ROW(count);
    uint64_t *first = ROW(0), seen = 0;
    for_each_lane(lane, lanes) {
        uint64_t address = base[lane] + in->offset;
        const uint8_t *from = reach(&access, lane, address);
        first[lane] = extend(type, load_bits(from, size));
        for (unsigned i = 1; i < count; i++)
            ROW(i)[lane] = extend(type, load_bits(from + i * size, size));
        seen += address + first[lane];
    }
    return seen;
}

/* The commonest shapes get loops of their own. */
static void load(Warp *warp, const Instruction *in, Lanes lanes) {
    size_t size = type_bytes(in->type);
    uint64_t seen = in->vector == 1 && size == 4 ? load_elements(warp, in, lanes, 4, 1)
                    : in->vector == 1 && size == 8
                        ? load_elements(warp, in, lanes, 8, 1)
                        : load_elements(warp, in, lanes, size, in->vector);
    if (in->modifiers & ORDERED) {
        atomic_thread_fence(memory_order_acquire);
        warp_poll(warp, in, seen);
    }
}

static void store(Warp *warp, const Instruction *restrict in, Lanes lanes) {
    size_t size = type_bytes(in->type);
    Access access = {warp, in, in->space, size * in->vector, .writes = true};
    const uint64_t *base = ROW(0), *first = ROW(1);
    if (in->modifiers & ORDERED)
        atomic_thread_fence(memory_order_release);
    for_each_lane(lane, lanes) {
        uint8_t *to = reach(&access, lane, base[lane] + in->offset);
        store_bits(to, size, first[lane]);
        for (unsigned i = 1; i < in->vector; i++)
            store_bits(to + i * size, size, ROW(1 + i)[lane]);
    }
}

enum {
    PLAIN = BITS | INTEGER | SINGLE | DOUBLE
};

const Opcode memory_opcodes[] = {
    {"ld", "Dm?u", PLAIN, MEMORY | VECTOR, load},
    {"ldu", "Dm", PLAIN, SPACED | VECTOR, load},
    {"st", "mA?u", PLAIN, MEMORY | VECTOR, store},
    {"membar", "", UNTYPED, HINTED, fence},
    {"fence", "", UNTYPED, ORDERED | HINTED, fence},
    {"fence.mbarrier_init", "", UNTYPED, ORDERED | HINTED, fence},
    {"fence.sync_restrict::shared::cta", "", UNTYPED, ORDERED | HINTED, fence},
    {"fence.sync_restrict::shared::cluster", "", UNTYPED, ORDERED | HINTED, fence},
    {"fence.proxy.alias", "", UNTYPED, 0, fence},
    {"fence.proxy.async", "", UNTYPED, SPACED, fence},
    {"prefetch", "m", UNTYPED, SPACED | HINTED, execute_nothing},
    {"prefetchu", "m", UNTYPED, HINTED, execute_nothing},
    {"applypriority", "mu", UNTYPED, SPACED | HINTED, execute_nothing},
    {"discard", "mu", UNTYPED, SPACED | HINTED, execute_nothing},
    {"createpolicy.fractional", "d?a", BITS, HINTED, execute_nothing},
    {"createpolicy.range", "dmuu", BITS, SPACED | HINTED, execute_nothing},
    {"createpolicy.cvt", "da", BITS, HINTED, execute_nothing},
    {0},
};
