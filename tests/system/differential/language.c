/* References for kernels/language.cuh. */
#include <string.h>

#include "tests/system/differential/cases.h"

static uint32_t descend(uint32_t word, uint32_t depth) {
    if (depth == 0)
        return word;
    uint32_t left = descend(mix(word, 1), depth - 1);
    return mix(left + (left & 1 ? ~word : word), word & 4 ? descend(word / 3, depth - 1) : 7);
}

static void recursion(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS; i++)
        out->words[i] = descend(in[i], in[i] % 6);
}

static uint32_t operate(uint32_t which, uint32_t word) {
    return which == 0 ? 2 * word : which == 1 ? ~word : mix(word, 0);
}

static void function_pointers(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS; i++)
        out->words[i] = operate(in[i] / 3 % 3, operate(in[i] % 3, in[i]));
}

static void structs_by_value(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS; i++) {
        int16_t step = (int16_t)(in[i] >> 16);
        uint16_t halves[] = {1, 2};
        halves[step & 1] += step;
        out->words[i] =
            (int8_t)-in[i] + (int32_t)((double)unit(in[i]) * step) + halves[1] + 3 * halves[0];
    }
}

static void local_arrays(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS; i++) {
        uint32_t counts[BINS] = {0};
        for (int j = 0; j < 100; j++)
            counts[in[i + j] % BINS]++;
        for (int bin = 0; bin < BINS; bin++)
            out->words[i] = mix(out->words[i], counts[bin]);
    }
}

static void branch_table(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS; i++)
        out->words[i] = (uint32_t[]){~(in[i] + 5), ~in[i], in[i]}[in[i] % 3];
}

static void generic_pointers(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS; i++) {
        out->words[i] = in[i] + 1 + in[i] % 3;
        out->words[ITEMS + i] = in[i] % 3 == 0 ? out->words[i] : 0;
    }
}

static void module_variables(const uint32_t *in, Data *out) {
    static const int primes[] = {2, -3, 5, -7, 11}, factors[] = {-6, -15, 36};
    for (int i = 0; i < ITEMS; i++)
        out->words[i] =
            primes[in[i] % 5] * factors[in[i] % 3] + (in[i] % 2 ? "crane" : "gantry")[in[i] % 5];
}

static void vector_accesses(const uint32_t *in, Data *out) {
    for (int i = 0; i < WORDS; i++)
        out->words[i] = in[i ^ 3];
    for (int i = 0; i < ITEMS; i++) {
        out->words[4 * i + 1] += (int8_t)(in[i] >> 8);
        out->words[4 * i + 2] += (int16_t)(in[i] >> 16);
    }
}

static void wide_integers(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS; i++) {
        uint64_t pair[2];
        memcpy(pair, in + 4 * i, sizeof pair);
        unsigned __int128 product = (unsigned __int128)pair[0] * pair[1];
        unsigned __int128 result = (product + (product << 37)) / (pair[1] | 1);
        memcpy(&out->longs[2 * i], &result, sizeof result);
    }
}

static void heap(const uint32_t *in, Data *out) {
    for (int i = 0; i < ITEMS; i++)
        for (uint32_t count = 1 + in[i] % 40; count--;)
            out->words[i] = mix(out->words[i], in[i + count]);
}

static void coordinates(const uint32_t *in, Data *out) {
    for (uint32_t i = 0; i < 24 * 45; i++) {
        uint32_t block = i / 45, thread = i % 45;
        out->words[i] = thread % 5 | thread / 5 % 3 << 4 | thread / 15 << 8 | block % 2 << 12 |
                        block / 2 % 3 << 16 | block / 6 << 20 | thread % 32 << 24;
    }
}

const Case language_cases[] = {
    {NAMED(recursion), ONE_PER_ITEM},
    {NAMED(function_pointers), ONE_PER_ITEM},
    {NAMED(structs_by_value), ONE_PER_ITEM},
    {NAMED(local_arrays), ONE_PER_ITEM},
    {NAMED(branch_table), ONE_PER_ITEM},
    {NAMED(generic_pointers), ONE_PER_ITEM},
    {NAMED(module_variables), ONE_PER_ITEM},
    {NAMED(vector_accesses), ONE_PER_ITEM},
    {NAMED(wide_integers), ONE_PER_ITEM},
    {NAMED(heap), ONE_PER_ITEM},
    {NAMED(coordinates), SHAPED((2, 3, 4), (5, 3, 3))},
    {0},
};
