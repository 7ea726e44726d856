/*
 * What the test kernels and their references agree on. Each kernel reads WORDS random words, and
 * writes to as many that start as zeros.
 */
#pragma once

#include <stdint.h>

#ifdef __CUDACC__
#define COMMON __device__ inline
#define KERNEL(name, ...) \
    extern "C" __global__ void __VA_ARGS__ name(const uint32_t *in, uint32_t *out)
#else
#define COMMON static inline
#endif

enum {
    SIDE = 64,
    WORDS = 4 * SIDE * SIDE,
    ITEMS = SIDE * SIDE, /* most kernels have a thread for each */
    BLOCK = 256,
    BLOCKS = ITEMS / BLOCK,
    TILE = 16,
    BINS = 64,
    ROUNDS = 5,
};

/* From -1 up to 1, exactly. */
COMMON float unit(uint32_t word) {
    return (float)((int32_t)word >> 8) / (1 << 23);
}

COMMON uint32_t mix(uint32_t state, uint32_t word) {
    return (state ^ state >> 15) * 0x2c1b3c6d + word;
}

/* Arguments for printf. */
#define PRINTED                                                                                  \
    "%d %+5i|%-6u|%#x %04X %o %hd %lld %lu %c %s|%6.2s|%f %.3e %g %*d 100%%\n", -1, 2, 3U, 255U, \
        171U, 8U, (short)-7, -(1LL << 40), 1UL << 63, 'z', "gantry", "crane", 1.5, 12345.678,    \
        0.0001, 4, 9
