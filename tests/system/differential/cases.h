/* Each test kernel with its launch shape and a plain C reference. */
#pragma once

#include <gantry.h>

#include "tests/system/differential/kernels/common.h"

typedef union {
    uint32_t words[WORDS];
    float singles[WORDS];
    double doubles[WORDS / 2];
    uint64_t longs[WORDS / 2];
} Data;

typedef struct {
    void (*reference)(const uint32_t *in, Data *out);
    gantry_launch_options launch;
    double tolerance; /* relative, for floats from approximate instructions; 0 for the same bits */
} Case;

/* The kernel has the name of its reference. */
#define NAMED(name) .reference = name, .launch.kernel = #name
#define SHAPED(blocks, threads) \
    .launch.grid = GANTRY_SHAPE blocks, .launch.block = GANTRY_SHAPE threads
#define ONE_PER_ITEM SHAPED((BLOCKS), (BLOCK))

/* Each ends with an empty case. */
extern const Case algorithm_cases[], cooperation_cases[], language_cases[];
