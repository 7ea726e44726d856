/* Global memory: the ranges of this process that kernels may reach, each at its host address. */
#pragma once

#include "daemon/cpu/base.h"

typedef enum {
    REGION_CLOSED, /* mapped, but not yet given access */
    REGION_CONSTANT,
    REGION_READ_ONLY,
    REGION_WRITABLE,
} RegionKind;

typedef struct {
    uint64_t start, size;
    RegionKind kind;
} Region;

/* These wait until no other thread holds the regions. */
CUresult regions_add(Region region);
CUresult regions_change(uint64_t start, RegionKind kind);
CUresult regions_remove(uint64_t start);

/* While a thread holds the regions, none that it finds goes away. */
void regions_hold(void);
void regions_release(void);
const Region *regions_find(uint64_t address);
