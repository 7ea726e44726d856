/* References for kernels/cooperation.cuh. */
#include <string.h>
#include <sys/param.h>

#include "tests/system/differential/cases.h"

enum {
    CONTENDING_BLOCKS = 4,
    CONTENDING_BLOCK = 64,
    CONTENDERS = CONTENDING_BLOCKS * CONTENDING_BLOCK
};

static void atomics(const uint32_t *in, Data *out) {
    uint32_t *words = out->words;
    for (int i = 0; i < ITEMS; i++) {
        words[0] += in[i];
        words[1] = MIN((int32_t)words[1], (int32_t)in[i]);
        words[2] = MAX(words[2], in[i]);
        words[3] ^= in[i];
        words[4] |= in[i] & in[i] << 9 & 0xf0f0f000;
        out->singles[7] += (float)(in[i] % 100);
        out->doubles[4] += in[i];
        out->longs[5] += in[i];
        words[BINS + i] = 1;
    }
    words[5] = ITEMS % 100;
    words[6] = 100 - ITEMS % 100;
    words[12] = ITEMS;
}

static void spin_lock(const uint32_t *in, Data *out) {
    for (int i = 0; i < CONTENDERS; i++)
        out->words[1] += in[i];
}

static void relay(const uint32_t *in, Data *out) {
    for (int i = CONTENDERS; i--;)
        out->words[i] = mix(out->words[i + 1], in[i]) | 1;
}

static uint32_t shuffled(const uint32_t *in, int i) {
    return in[i ^ (in[i] & 1 ? 1 : 2)];
}

static void divergent_shuffles(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS; i++) {
        uint32_t own = shuffled(in, i), largest = 0, alike = 0;
        for (int lane = 0, j = i / 32 * 32; lane < 32; lane++, j++) {
            if (in[j] & 1)
                largest = MAX(largest, shuffled(in, j));
            else
                alike |= (uint32_t)(shuffled(in, j) % 4 == own % 4) << lane;
        }
        out->words[i] = in[i] & 1 ? own + largest : own ^ alike;
    }
}

static void named_barriers(const uint32_t *in, Data *out) {
    for (int i = 0; i < ROUNDS * 32; i++)
        out->words[i % 32] = mix(out->words[i % 32], in[i ^ 31]);
}

static void counting_barriers(const uint32_t *in, Data *out) {
    for (int start = 0; start < ITEMS; start += BLOCK) {
        uint32_t count = 0, all = 1, any = 0;
        for (int i = start; i < start + BLOCK - 64; i++) {
            count += in[i] & 1;
            all &= in[i] % 300 != 0;
            any |= in[i] % 300 == 1;
        }
        for (int i = start; i < start + BLOCK - 64; i++)
            out->words[i] = count << 2 | all << 1 | any;
    }
}

static void tiles(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS; i++) {
        out->words[i] = in[i / 64 * 64 + 42 + 3];
        for (int j = 0; j < 8; j++)
            out->words[i] += (in[i / 8 * 8 + j] & 1) << j;
    }
}

/* Mixes into each word the one `step` further round its ring. */
static void pass_round(uint32_t *words, uint32_t *board, int ring, int step) {
    memcpy(board, words, ITEMS * sizeof *words);
    for (int i = 0; i < ITEMS; i++)
        words[i] = mix(words[i], board[i / ring * ring + (i + step) % ring]);
}

static void grid_barrier(const uint32_t *in, Data *out) {
    uint32_t *words = memcpy(out->words + 2 * ITEMS, in, ITEMS * sizeof *in);
    for (int round = 0; round < ROUNDS; round++)
        pass_round(words, out->words + round % 2 * ITEMS, ITEMS, 1000);
}

static void cluster_ring(const uint32_t *in, Data *out) {
    uint32_t board[ITEMS];
    memcpy(out, in, sizeof board);
    for (int round = 0; round < ROUNDS; round++)
        pass_round(out->words, board, 4 * BLOCK, BLOCK);
}

static void cluster_histogram(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS; i++)
        out->words[in[i] % ITEMS]++;
}

static void cluster_coordinates(const uint32_t *in, Data *out) {
    for (uint32_t i = 0; i < 6 * 2 * 4; i++) {
        uint32_t x = i % 6, y = i / 6 % 2, z = i / 12;
        out->words[i] = x % 3 | z % 2 << 8 | x / 3 << 12 | y << 16 | z / 2 << 20 |
                        (z % 2 * 3 + x % 3) << 24 | 6U << 28;
    }
}

static void asynchronous_copies(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS; i++) {
        int source = i ^ (BLOCK - 1);
        memcpy(out->words + 4 * i, in + 4 * source, source % 2 ? 8 : 16);
    }
}

static void bulk_copies(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS; i++)
        out->words[i ^ (ITEMS - BLOCK)] = in[i];
}

const Case cooperation_cases[] = {
    {NAMED(atomics), ONE_PER_ITEM},
    {NAMED(spin_lock), SHAPED((CONTENDING_BLOCKS), (CONTENDING_BLOCK))},
    {NAMED(relay), SHAPED((CONTENDING_BLOCKS), (CONTENDING_BLOCK))},
    {NAMED(divergent_shuffles), ONE_PER_ITEM},
    {NAMED(named_barriers), SHAPED((1), (64))},
    {NAMED(counting_barriers), ONE_PER_ITEM},
    {NAMED(tiles), ONE_PER_ITEM},
    {NAMED(grid_barrier), ONE_PER_ITEM, .launch.flags = GANTRY_COOPERATIVE},
    {NAMED(cluster_ring), ONE_PER_ITEM},
    {NAMED(cluster_histogram), ONE_PER_ITEM, .launch.cluster = GANTRY_SHAPE(BLOCKS)},
    {NAMED(cluster_coordinates), SHAPED((6, 2, 4), (1)), .launch.cluster = GANTRY_SHAPE(3, 1, 2)},
    {NAMED(asynchronous_copies), ONE_PER_ITEM},
    {NAMED(bulk_copies), ONE_PER_ITEM},
    {0},
};
