/* Sealed memory files, the way bulk data passes between processes. */
#pragma once

#include "protocol/base.h"
#include "protocol/error.h"

/* A zeroed memfd whose size can no longer change, or -1. */
int memfd_new(const char *label, size_t size, Error *error);

/* The same, holding a copy of `data` and then a NUL, which the driver's PTX loaders need. */
int memfd_from(const char *label, const void *data, size_t size, Error *error);

/*
 * Whether another process's descriptor is a memfd that will always hold `size` writable bytes. It
 * can take no more seals afterwards.
 */
bool memfd_check(int descriptor, size_t size, Error *error);

/* A shared, writable mapping, or NULL. */
void *memfd_map(int descriptor, size_t size, Error *error);
