/* Quantities as people read them. */
#pragma once

#include "client/cli/base.h"

typedef struct {
    char text[200];
} Phrase;

Phrase size_text(uint64_t bytes);             /* 1.5 MiB */
Phrase duration_text(uint64_t ns);            /* 12.3 us */
Phrase shape_text(const gantry_shape *shape); /* 64x64 */
