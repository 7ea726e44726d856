#include "tests/system/differential/samples.h"

#include <string.h>
#include <sys/param.h>

#include "tests/system/differential/devices.h"

static const Format formats[] = {
    {"int", 64, 0}, {"f16", 16, 10}, {"bf16", 16, 7}, {"f32", 32, 23}, {"f64", 64, 52},
};

const Format *format_named(const char *name) {
    for (size_t i = 0; name && i < LENGTH(formats); i++)
        if (strcmp(formats[i].name, name) == 0)
            return &formats[i];
    fail_msg("a line names an unknown format");
    return formats;
}

static uint64_t ones(unsigned count) {
    return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

#define ONE_OF(seed, choices) choices[random_next(seed) % LENGTH(choices)]

static uint64_t awkward_integer(uint64_t *seed) {
    uint64_t any = random_next(seed), shift = random_next(seed) % 64;
    uint64_t limit = ones((8 << any % 4) - 1) + shift % 2;
    uint64_t choices[] = {any,      any,     any >> shift, any << shift, any % 70,
                          any % 34, any % 3, limit,        ones(shift),  ones(shift) + 1};
    uint64_t value = ONE_OF(seed, choices);
    return random_next(seed) % 4 ? value : -value;
}

/* Fractions that end in zeros make ties, and some exponents are at the ends of narrower types. */
static uint64_t awkward_float(uint64_t *seed, const Format *format) {
    unsigned width = format->fraction_bits;
    int64_t top = (int64_t)ones(format->bits - 1 - width), one = top / 2;
    int64_t step = (int64_t)(random_next(seed) % 32);
    uint64_t any = random_next(seed), shift = random_next(seed) % width;
    int64_t exponents[] = {0,
                           step % 3,
                           top,
                           top - 1,
                           one,
                           one - step % 3,
                           one + step % 4,
                           one + step,
                           one - step,
                           one + 32 + step % 2 * 31 - step % 3,
                           one - 122 - step,
                           one + 127,
                           (int64_t)(any >> 53) & top};
    uint64_t fractions[] = {0, 0, 1, UINT64_MAX, any, any, any << shift, any << shift};
    int64_t exponent = ONE_OF(seed, exponents);
    uint64_t fraction = ONE_OF(seed, fractions) & ones(width);
    return (random_next(seed) & 1) << (format->bits - 1) |
           (uint64_t)MAX(MIN(exponent, top), 0) << width | fraction;
}

static uint64_t awkward_word(uint64_t *seed, const Format *format) {
    if (format->fraction_bits == 0)
        return awkward_integer(seed);
    uint64_t word = 0;
    for (unsigned at = 0; at < 64; at += format->bits)
        word |= awkward_float(seed, format) << at;
    return word;
}

void samples_fill(Sample samples[SAMPLES], const Format *format) {
    uint64_t seed = 1;
    for (size_t i = 0; i < SAMPLES; i++) {
        Sample *sample = &samples[i];
        sample->x = awkward_word(&seed, format);
        sample->y = awkward_word(&seed, format);
        sample->z = awkward_word(&seed, format);
        if (i % 13 == 0)
            sample->y = sample->x ^ (i & 1) << (format->bits - 1);
    }
}

void unify_nans(uint64_t results[SAMPLES], const Format *format) {
    uint64_t magnitude = ones(format->bits - 1),
             infinity = magnitude & ~ones(format->fraction_bits);
    for (size_t i = 0; i < SAMPLES; i++)
        for (unsigned at = 0; at < 64; at += format->bits)
            if ((results[i] >> at & magnitude) > infinity)
                results[i] |= ones(format->bits) << at;
}
