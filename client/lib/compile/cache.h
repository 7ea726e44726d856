/*
 * Compiled images on disk, in $XDG_CACHE_HOME/gantry/nvrtc. An entry holds its whole key, so two
 * keys of one hash cannot be confused, and a checksum, so a damaged one is only a miss. The cache
 * is a convenience: whatever goes wrong with it is passed over.
 */
#pragma once

#include "protocol/bytes.h"

/* `value` must be empty, and stays so after a miss. */
bool cache_find(const Bytes *key, Bytes *value);

/* Then removes the entries that were used longest ago, if the cache has grown too large. */
void cache_store(const Bytes *key, const Bytes *value);
