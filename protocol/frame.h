/*
 * Finds msgpack-rpc messages in a stream of bytes. msgpack-c's decoder allocates by the counts that
 * a frame announces, so a frame is first measured, which allocates nothing, and is decoded only
 * once it is whole and within the limits.
 */
#pragma once

#include <msgpack.h>

#include "protocol/bytes.h"
#include "protocol/error.h"

enum {
    PROTOCOL_VERSION = 1
};

typedef enum {
    MESSAGE_REQUEST,
    MESSAGE_REPLY,
    MESSAGE_NOTIFICATION,
} MessageKind;

/* Points into the frame's bytes and the zone that it was decoded with. */
typedef struct {
    MessageKind kind;
    uint32_t id;
    Text method;
    const msgpack_object *params;
    const msgpack_object *error, *result;
} Message;

typedef struct Framer Framer;

typedef enum {
    FRAME_PARTIAL,
    FRAME_WHOLE,
    FRAME_BAD,
} FrameStatus;

Framer *framer_new(size_t max_bytes, size_t max_items);
void framer_free(Framer *framer);

/*
 * Measures the frame at the front of `input`, going on from where the last call left off. After
 * FRAME_WHOLE it starts afresh, so consume `length` bytes before the next frame.
 */
FrameStatus framer_measure(Framer *framer, const Bytes *input, size_t *length, Error *error);

/* While a frame is partial: the least that it will come to, from what it has announced so far. */
size_t framer_announced(const Framer *framer);

/* Of the frame that was last whole: its array items, keys and values. */
size_t framer_items(const Framer *framer);

/* Decodes a whole frame. It clears the zone, which voids the message decoded with it before. */
bool frame_decode(const char *frame, size_t length, msgpack_zone *zone, Message *message,
                  Error *error);

/*
 * Reads the id of a request or a reply without decoding the rest, and gives what follows. That is
 * empty if the frame is of another kind, or does not begin in the usual, short form.
 */
Text frame_after_id(Text frame, MessageKind kind, uint32_t *id);

/* The first parameter of a request or a notification, which should be its fields; or NULL. */
static inline const msgpack_object *message_fields(const Message *message) {
    const msgpack_object *params = message->params;
    if (!params || params->type != MSGPACK_OBJECT_ARRAY)
        return NULL;
    return params->via.array.size ? params->via.array.ptr : NULL;
}

/* str and bin stand for each other. */
static inline bool value_is_text(const msgpack_object *value) {
    return value->type == MSGPACK_OBJECT_STR || value->type == MSGPACK_OBJECT_BIN;
}

static inline Text value_text(const msgpack_object *value) {
    return (Text){value->via.str.ptr, value->via.str.size};
}

static inline bool value_is_unsigned(const msgpack_object *value) {
    return value->type == MSGPACK_OBJECT_POSITIVE_INTEGER;
}

static inline bool value_is_float(const msgpack_object *value) {
    return value->type == MSGPACK_OBJECT_FLOAT32 || value->type == MSGPACK_OBJECT_FLOAT64;
}

/* NULL if `map` is NULL or no map, or if the key is absent or nil. */
const msgpack_object *value_find(const msgpack_object *map, const char *key);
