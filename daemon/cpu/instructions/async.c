/* Asynchronous copies, which here end at once, and the barriers that live in shared memory. */
#include "daemon/cpu/instructions/execute.h"

enum {
    HAS_POLICY = 1
};

enum {
    DROPS = 1,
    EXPECTS_BYTES = 2
};

enum {
    TO_SHARED,
    TO_GLOBAL
};

enum {
    BY_STATE,
    BY_PARITY
};

/* The 64 bits of an mbarrier, and of the state that an arrival returns. */
typedef union {
    uint64_t bits;
    struct {
        int64_t expected : 21, pending : 21, bytes : 21;
        uint64_t phase : 1;
    };
} Mbarrier;

/* A fourth input says how many bytes to copy, or whether to copy none; the rest are zeros. */
static void copy_async(Warp *warp, const Instruction *in, Lanes lanes) {
    for_each_lane(lane, lanes) {
        uint32_t size = (uint32_t)ROW(2)[lane], limit = (uint32_t)ROW(3)[lane], copied = size;
        if (in->count - in->variant > 3)
            copied = in->source_type.kind == PREDICATE ? (limit & 1 ? 0 : size) : limit;
        if ((size != 4 && size != 8 && size != 16) || copied > size)
            fault(warp, in, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "cp.async of %u bytes into %u; it fills 4, 8 or 16", copied, size);

        uint8_t *to = reach(&(Access){warp, in, SPACE_SHARED, size, true}, lane, ROW(0)[lane]);
        Access source = {warp, in, SPACE_GLOBAL, copied == size ? size : 1};
        memset(to, 0, size);
        for (uint64_t at = 0; at < copied; at += source.size)
            memcpy(to + at, reach(&source, lane, ROW(1)[lane] + at), source.size);
    }
}

static Mbarrier *mbarrier_of(Warp *warp, const Instruction *in, unsigned lane) {
    Access access = {warp, in, in->space, sizeof(Mbarrier), .writes = true};
    return reach(&access, lane, ROW(in->outputs)[lane] + in->offset);
}

/* The counts wrap at the width of their fields, as a GPU's do. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"
static void adjust(Mbarrier *barrier, int64_t expected, int64_t pending, int64_t bytes) {
    barrier->expected += expected;
    barrier->pending += pending;
    barrier->bytes += bytes;
    if (barrier->pending == 0 && barrier->bytes == 0) {
        barrier->phase = !barrier->phase;
        barrier->pending = barrier->expected;
    }
}
#pragma GCC diagnostic pop

static void initialize(Warp *warp, const Instruction *in, Lanes lanes) {
    for_each_lane(lane, lanes) {
        Mbarrier *barrier = mbarrier_of(warp, in, lane);
        barrier->bits = 0;
        adjust(barrier, (uint32_t)ROW(1)[lane], (uint32_t)ROW(1)[lane], 0);
    }
}

static void arrive(Warp *warp, const Instruction *in, Lanes lanes) {
    for_each_lane(lane, lanes) {
        Mbarrier *barrier = mbarrier_of(warp, in, lane);
        int64_t given = in->count > 2 ? (uint32_t)ROW(2)[lane] : 1;
        int64_t count = in->variant & EXPECTS_BYTES ? 1 : given;
        if (in->outputs)
            ROW(0)[lane] = barrier->bits;
        adjust(barrier, in->variant & DROPS ? -count : 0, -count,
               in->variant & EXPECTS_BYTES ? given : 0);
    }
}

static void count_bytes(Warp *warp, const Instruction *in, Lanes lanes) {
    for_each_lane(lane, lanes) {
        int64_t bytes = (uint32_t)ROW(1)[lane];
        adjust(mbarrier_of(warp, in, lane), 0, 0, in->variant & EXPECTS_BYTES ? bytes : -bytes);
    }
}

/* cuda::memcpy_async makes these of aligned copies. One into shared memory reports to an mbarrier.
 */
static void copy_bulk(Warp *warp, const Instruction *in, Lanes lanes) {
    enum {
        PIECE = 16
    };
    bool is_inward = in->variant == TO_SHARED;
    Access to = {warp, in, is_inward ? in->space : SPACE_GLOBAL, PIECE, .writes = true};
    Access from = {warp, in, is_inward ? SPACE_GLOBAL : in->space, PIECE};
    Access barrier = {warp, in, in->space, sizeof(Mbarrier), .writes = true};
    for_each_lane(lane, lanes) {
        uint32_t size = (uint32_t)ROW(2)[lane];
        for (uint64_t at = 0; at < size; at += PIECE)
            memmove(reach(&to, lane, ROW(0)[lane] + at), reach(&from, lane, ROW(1)[lane] + at),
                    PIECE);
        if (is_inward)
            adjust(reach(&barrier, lane, ROW(3)[lane]), 0, 0, -(int64_t)size);
    }
}

static void test_phase(Warp *warp, const Instruction *in, Lanes lanes) {
    for_each_lane(lane, lanes) {
        Mbarrier state = {ROW(2)[lane]};
        bool phase = in->variant == BY_PARITY ? state.bits & 1 : state.phase;
        bool is_over = mbarrier_of(warp, in, lane)->phase != phase;
        ROW(0)[lane] = is_over;
        if (!is_over)
            warp_poll(warp, in, 0);
    }
}

LANEWISE(pending_count, (Mbarrier){a}.pending);

const Opcode async_opcodes[] = {
    {"cp.async.global.L2::cache_hint", "nnuv?u", UNTYPED, SPACED | HINTED, copy_async, HAS_POLICY},
    {"cp.async.global", "nnu?v", UNTYPED, SPACED | HINTED, copy_async},
    {"cp.async.commit_group", "", UNTYPED, 0, execute_nothing},
    {"cp.async.wait_group", "u", UNTYPED, 0, execute_nothing},
    {"cp.async.wait_all", "", UNTYPED, 0, execute_nothing},
    {"cp.async.mbarrier.arrive", "m", BITS, SPACED, execute_nothing},
    {"cp.async.mbarrier.arrive.noinc", "m", BITS, SPACED, arrive},
    {"cp.async.bulk.global.mbarrier::complete_tx::bytes", "nnun?u", UNTYPED, SPACED | HINTED,
     copy_bulk, TO_SHARED},
    {"cp.async.bulk.global.bulk_group", "nnu?u", UNTYPED, SPACED | HINTED, copy_bulk, TO_GLOBAL},
    {"cp.async.bulk.commit_group", "", UNTYPED, 0, execute_nothing},
    {"cp.async.bulk.wait_group", "u", UNTYPED, 0, execute_nothing},
    {"cp.async.bulk.wait_group.read", "u", UNTYPED, 0, execute_nothing},
    {"mbarrier.init", "mu", BITS, SPACED, initialize},
    {"mbarrier.inval", "m", BITS, SPACED, execute_nothing},
    {"mbarrier.arrive", "dm?u", BITS, MEMORY, arrive},
    {"mbarrier.arrive.noComplete", "dmu", BITS, MEMORY, arrive},
    {"mbarrier.arrive.expect_tx", "dmu", BITS, MEMORY, arrive, EXPECTS_BYTES},
    {"mbarrier.arrive_drop", "dm?u", BITS, MEMORY, arrive, DROPS},
    {"mbarrier.arrive_drop.noComplete", "dmu", BITS, MEMORY, arrive, DROPS},
    {"mbarrier.arrive_drop.expect_tx", "dmu", BITS, MEMORY, arrive, DROPS | EXPECTS_BYTES},
    {"mbarrier.expect_tx", "mu", BITS, MEMORY, count_bytes, EXPECTS_BYTES},
    {"mbarrier.complete_tx", "mu", BITS, MEMORY, count_bytes},
    {"mbarrier.test_wait", "dmu", BITS, MEMORY, test_phase, BY_STATE},
    {"mbarrier.test_wait.parity", "dmu", BITS, MEMORY, test_phase, BY_PARITY},
    {"mbarrier.try_wait", "dmu?u", BITS, MEMORY, test_phase, BY_STATE},
    {"mbarrier.try_wait.parity", "dmu?u", BITS, MEMORY, test_phase, BY_PARITY},
    {"mbarrier.pending_count", "du", BITS, 0, pending_count},
    {0},
};
