/* References for kernels/algorithms.cuh. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/system/differential/cases.h"

static void saxpy(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS - 3; i++)
        out->singles[i] = fmaf(2.5F, unit(in[i]), unit(in[ITEMS + i]));
}

static int ascending(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static void bitonic_sort(const uint32_t *in, Data *out) {
    memcpy(out, in, ITEMS * sizeof *in);
    for (int start = 0; start < ITEMS; start += BLOCK)
        qsort(out->words + start, BLOCK, sizeof *in, ascending);
}

static void chained_scan(const uint32_t *in, Data *out) {
    uint32_t sum = 0;
    for (int i = 0; i < ITEMS; i++) {
        out->words[i] = out->words[ITEMS + i / BLOCK] = sum += in[i];
        out->words[ITEMS + BLOCKS + i / BLOCK] = 1;
    }
}

static void compact(const uint32_t *in, Data *out) {
    for (int i = 0, next = 0; i < ITEMS; i++) {
        if (i % 32 == 0)
            next = i;
        if (in[i] % 3 == 0)
            out->words[next++] = in[i];
    }
}

static void matrix_product(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS; i++)
        for (int k = 0; k < SIDE; k++)
            out->singles[i] = fmaf(unit(in[i / SIDE * SIDE + k]),
                                   unit(in[ITEMS + k * SIDE + i % SIDE]), out->singles[i]);
}

static float wrapped(const uint32_t *in, unsigned row, unsigned column) {
    return unit(in[row % SIDE * SIDE + column % SIDE]);
}

static void stencil(const uint32_t *in, Data *out) {
    for (unsigned i = 0; i < ITEMS; i++) {
        unsigned y = i / SIDE, x = i % SIDE;
        float around = wrapped(in, y - 1, x) + wrapped(in, y + 1, x) + wrapped(in, y, x - 1) +
                       wrapped(in, y, x + 1);
        out->singles[i] = (around + unit(in[i])) / 5;
    }
}

static void transpose(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS; i++)
        out->words[i % SIDE * SIDE + i / SIDE] = in[i];
}

static void softmax(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS; i++) {
        double total = 0;
        for (int j = 0; j < 32; j++)
            total += exp(4.0 * unit(in[i / 32 * 32 + j]));
        out->singles[i] = (float)(exp(4.0 * unit(in[i])) / total);
    }
}

static void histogram(const uint32_t *in, Data *out) {
    for (int i = 0; i < 4 * WORDS; i++)
        out->words[((const uint8_t *)in)[i] % BINS]++;
}

static void gravity(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS; i++) {
        for (int j = 0; j < SIDE; j++) {
            double dx = (double)unit(in[j]) - unit(in[i]);
            double dy = (double)unit(in[ITEMS + j]) - unit(in[ITEMS + i]);
            double square = dx * dx + dy * dy + 0.01;
            out->doubles[i] += dx / (square * sqrt(square));
        }
    }
}

static void mandelbrot(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS; i++) {
        for (float x = 0, y = 0; out->words[i] < 200 && x * x + y * y < 4; out->words[i]++) {
            float next = x * x - y * y + (1.5F * unit(in[i]) - 0.5F);
            y = 2 * x * y + unit(in[ITEMS + i]);
            x = next;
        }
    }
}

static void modular_power(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS; i++) {
        uint64_t modulus = in[ITEMS + i] | 1, result = 1;
        for (int bit = 31; bit >= 0; bit--)
            result =
                result * result % modulus * (in[2 * ITEMS + i] >> bit & 1 ? in[i] : 1) % modulus;
        out->words[i] = (uint32_t)result;
    }
}

static void maths_library(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS; i++) {
        float x = unit(in[i]), *results = out->singles + 4 * i;
        results[0] = 2 + sinf(x * 1e6F);
        results[1] = powf(x + 2, 2.5F);
        results[2] = 2 + erff(x);
        results[3] = (float)(2 + cos(x * 1e12) + log(x + 3.0));
    }
}

#define ONE_PER_TILE SHAPED((SIDE / TILE, SIDE / TILE), (TILE, TILE))

const Case algorithm_cases[] = {
    {NAMED(saxpy), ONE_PER_ITEM},
    {NAMED(bitonic_sort), ONE_PER_ITEM},
    {NAMED(chained_scan), ONE_PER_ITEM},
    {NAMED(compact), ONE_PER_ITEM},
    {NAMED(matrix_product), ONE_PER_TILE},
    {NAMED(stencil), ONE_PER_TILE},
    {NAMED(transpose), ONE_PER_TILE, .launch.shared = sizeof(uint32_t[TILE][TILE + 1])},
    {NAMED(softmax), ONE_PER_ITEM, .tolerance = 0x1p-19},
    {NAMED(histogram), ONE_PER_ITEM},
    {NAMED(gravity), ONE_PER_ITEM},
    {NAMED(mandelbrot), ONE_PER_ITEM},
    {NAMED(modular_power), ONE_PER_ITEM},
    {NAMED(maths_library), ONE_PER_ITEM, .tolerance = 0x1p-21},
    {0},
};
