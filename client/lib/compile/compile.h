/* What a connection keeps of its latest gantry_compile. All zeros is nothing. */
#pragma once

#include <gantry.h>

#include "protocol/bytes.h"

typedef struct {
    /* The log and each symbol, all terminated, and then the image: the value that is cached. */
    Bytes parts;
    const char **symbols;
    gantry_compiled outcome;
} Compilation;

void compilation_deinit(Compilation *compilation);
