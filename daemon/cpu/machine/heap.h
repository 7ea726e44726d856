/* The memory behind malloc and free in kernels. It lasts as long as the context. */
#pragma once

#include "daemon/cpu/base.h"

/* Makes the heap reachable. */
CUresult heap_open(void);

/* Zero if there is no room. */
uint64_t heap_allocate(uint64_t size);

/* False unless `address` came from heap_allocate and is still in use. */
bool heap_free(uint64_t address);
