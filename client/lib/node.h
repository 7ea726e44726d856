/* A gantry_node is a decoded msgpack value whose strings have been terminated where they lie. */
#pragma once

#include <gantry.h>

#include "protocol/frame.h"

/*
 * Writes a NUL after each string, over a byte of the frame that the decoder has done with. The
 * frame needs one spare byte at its end. NULL for nil.
 */
const gantry_node *node_adopt(const msgpack_object *value);

/* A map's entry, or 0 or "" without one. */
uint64_t node_unsigned(const gantry_node *map, const char *key);
const char *node_string(const gantry_node *map, const char *key);
