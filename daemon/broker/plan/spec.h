/* The text of a hierarchy spec, such as `par(block=4320) con(thread=256, mem=4K)`. */
#pragma once

#include <gantry/abi.h>

#include "protocol/base.h"
#include "protocol/error.h"

typedef struct {
    bool present;
    bool concurrent;
    bool automatic; /* its width is for the planner to choose */
    uint64_t width; /* 1 if the level is not present */
    uint64_t mem;
} SpecLevel;

typedef struct {
    SpecLevel levels[GANTRY_LEVEL_COUNT];
} Spec;

/* Takes any bytes. Checks all that does not depend on the device or the kernel. */
bool spec_parse(Text text, Spec *spec, Error *error);

const char *level_name(gantry_level level);
