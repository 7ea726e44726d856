/*
 * From a kernel's addresses to host memory, with every access checked.
 *
 * Global and constant addresses are host addresses. The other spaces have 32-bit addresses, and a
 * window each among generic ones. A shared address carries its block's rank in the cluster.
 */
#pragma once

#include "daemon/cpu/machine/machine.h"
#include "daemon/cpu/machine/regions.h"

enum {
    RANK_SHIFT = 24,
    RANK_MASK = 0xff
};

/* A run of addresses that has been checked. */
typedef struct {
    uint64_t start, size;
    uint8_t *bytes;
    size_t lane_stride; /* zero unless each thread has its own */
} Extent;

/* The accesses of one instruction, whose threads mostly fall in the same extent. */
typedef struct {
    Warp *warp;
    const Instruction *in;
    Space space;
    uint64_t size; /* a power of two */
    bool writes;
    Extent recent;
} Access;

static inline bool has_window(Space space) {
    return space >= SPACE_SHARED && space <= SPACE_PARAM;
}

/* The generic address of a space's address 0. No host address is that high. */
static inline uint64_t window_of(Space space) {
    uint64_t number = space == SPACE_CLUSTER ? SPACE_SHARED : space;
    return has_window(space) ? (0x7f000000 + number) << 32 : 0;
}

/* The space of a generic address; constants count as global. */
Space space_of(uint64_t address);

static inline uint64_t shared_address(const Block *block, uint64_t offset) {
    return (uint64_t)block->rank << RANK_SHIFT | offset;
}

static inline uint32_t shared_bytes(const Launch *launch) {
    return launch->program->shared_bytes + launch->dynamic_shared;
}

static inline uint32_t shared_end(const Launch *launch) {
    return RESERVED_SHARED_BYTES + shared_bytes(launch);
}

/* Faults unless the thread may make the access at `address`. */
Extent find_extent(Access access, unsigned lane, uint64_t address);

ALWAYS_INLINE void *reach(Access *access, unsigned lane, uint64_t address) {
    Extent *extent = &access->recent;
    if (has_window(access->space))
        address = (uint32_t)address;
    uint64_t offset = address - extent->start;
    if (offset >= extent->size || extent->size - offset < access->size ||
        address & (access->size - 1)) {
        *extent = find_extent(*access, lane, address);
        offset = address - extent->start;
    }
    return extent->bytes + lane * extent->lane_stride + offset;
}

/* Whole and aligned, so that another stream never sees half of a value. */
ALWAYS_INLINE uint64_t load_bits(const void *from, size_t size) {
    switch (size) {
    case 1:
        return __atomic_load_n((const uint8_t *)from, __ATOMIC_RELAXED);
    case 2:
        return __atomic_load_n((const uint16_t *)from, __ATOMIC_RELAXED);
    case 4:
        return __atomic_load_n((const uint32_t *)from, __ATOMIC_RELAXED);
    default:
        return __atomic_load_n((const uint64_t *)from, __ATOMIC_RELAXED);
    }
}

ALWAYS_INLINE void store_bits(void *to, size_t size, uint64_t bits) {
    switch (size) {
    case 1:
        __atomic_store_n((uint8_t *)to, (uint8_t)bits, __ATOMIC_RELAXED);
        break;
    case 2:
        __atomic_store_n((uint16_t *)to, (uint16_t)bits, __ATOMIC_RELAXED);
        break;
    case 4:
        __atomic_store_n((uint32_t *)to, (uint32_t)bits, __ATOMIC_RELAXED);
        break;
    default:
        __atomic_store_n((uint64_t *)to, bits, __ATOMIC_RELAXED);
    }
}
