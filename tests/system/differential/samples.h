/* Inputs that favour the edges of a number format. Changing them changes every recorded digest. */
#pragma once

#include <stdint.h>

enum {
    SAMPLES = 8192
};

typedef struct {
    const char *name;
    unsigned bits, fraction_bits; /* no fraction for integers */
} Format;

/* Each word is filled with as many numbers as fit. */
typedef struct {
    uint64_t x, y, z;
} Sample;

const Format *format_named(const char *name);
void samples_fill(Sample samples[SAMPLES], const Format *format);

/* Makes all NaNs the same, since PTX leaves their sign and payload open. */
void unify_nans(uint64_t results[SAMPLES], const Format *format);
