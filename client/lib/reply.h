/* A reply that the library keeps for its caller: the frame, and everything that points into it. */
#pragma once

#include "client/lib/node.h"

typedef struct {
    Bytes frame;
    msgpack_zone zone;
    /* A loop's replies are often all alike, and then one decoding serves. */
    Bytes body; /* what followed the id, before decoding wrote on it; empty after an error */
    gantry_result result;
} Reply;

/* False for want of memory. All zeros can be deinitialised too. */
bool reply_init(Reply *reply);
void reply_deinit(Reply *reply);
void reply_swap(Reply *a, Reply *b);

/*
 * Takes a reply's frame, which has a spare byte after it, and leaves its own old storage in that
 * queue for reuse. Fills in `result`; or sets `error`, and `details` if the daemon gave it.
 */
bool reply_decode(Reply *reply, Bytes *frame, gantry_result *result, const gantry_node **details,
                  Error *error);
