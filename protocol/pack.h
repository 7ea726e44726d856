/*
 * Writes msgpack to the end of a byte queue; a lack of memory shows once, in the queue's `failed`.
 * Maps and arrays count their own entries:
 *
 *     Container map = pack_map(out);
 *     pack_unsigned(pack_key(&map, "count"), 3);
 */
#pragma once

#include <gantry/abi.h>

#include "protocol/bytes.h"

/* An open map or array. Nothing may be consumed from its queue while it is filled. */
typedef struct {
    Bytes *out;
    size_t count_end; /* where the last byte of its count lies */
} Container;

/* Holds at most 65,535 keys. */
Container pack_map(Bytes *out);
Container pack_array(Bytes *out);

/* Each adds an entry, whose value must be packed next into the queue returned. */
Bytes *pack_key(Container *map, const char *key);
Bytes *pack_item(Container *array);

/* The same as a map that gets no keys, but quicker to write and to read. */
void pack_empty_map(Bytes *out);
void pack_nil(Bytes *out);
void pack_bool(Bytes *out, bool value);
void pack_unsigned(Bytes *out, uint64_t value);
void pack_signed(Bytes *out, int64_t value);
void pack_double(Bytes *out, double value);
void pack_binary(Bytes *out, const void *data, size_t size);
/* A str, with '?' for each byte that is not UTF-8: strict decoders would drop the whole frame. */
void pack_text(Bytes *out, Text text);
void pack_string(Bytes *out, const char *string);
/* One element, given by its bits, as a number. */
void pack_element(Bytes *out, gantry_dtype dtype, uint64_t bits);

/* Each begins a message and returns its map of fields, or its result or error. */
Container pack_request(Bytes *out, uint32_t id, const char *method);
Container pack_notification(Bytes *out, const char *method);
Container pack_reply(Bytes *out, uint32_t id);
/* End this one with pack_nil, for its result. */
Container pack_error_reply(Bytes *out, uint32_t id);
