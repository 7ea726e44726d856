/*
 * Takes a client's input apart into messages, and bounds what that holds.
 *
 * A frame announces the size of each long value before its bytes. Room for all of that is charged
 * to the client's account before they are read, so a frame that has been let in can arrive whole.
 * While there is no room the inbox is *stalled*, and the client is not read. It is dropped after
 * `grace`, unless its account has work that will free room. So is a client that stops in the middle
 * of a large frame while room is scarce.
 */
#pragma once

#include "daemon/broker/base/link.h"
#include "daemon/broker/base/room.h"
#include "protocol/frame.h"

typedef struct {
    Link *link;
    Framer *framer;
    size_t frame_length;    /* of the first frame; 0 until that is whole */
    uint64_t stalled_since; /* 0 unless it is stalled */
    uint64_t let_in_at;     /* 0 unless a large frame is arriving */

    /* A long message that has to wait stays decoded, in a zone of its own. */
    msgpack_zone *zone;
    Message message;
    Charge zone_charge;
} Inbox;

bool inbox_init(Inbox *inbox, Link *link, const Config *config, Error *error);
void inbox_deinit(Inbox *inbox);

/* Sets `frame_length` once a frame is whole. False if the connection cannot go on. */
bool inbox_measure(Inbox *inbox, Account *account, Error *error);

static inline bool inbox_needs_reviews(const Inbox *inbox) {
    return inbox->stalled_since || inbox->let_in_at;
}

/* For a large frame that is arriving. False if its client has stopped, and the room is needed. */
bool inbox_check_progress(const Inbox *inbox, const Account *account, Error *error);

/* Whether nothing has been made of the input yet, not even of a part of its first frame. */
static inline bool inbox_is_untouched(const Inbox *inbox) {
    return inbox->frame_length == 0 && framer_announced(inbox->framer) == 0;
}

/* The first frame, once it is whole. */
static inline Text inbox_frame(const Inbox *inbox) {
    return (Text){bytes_data(&inbox->link->channel.input), inbox->frame_length};
}

/* The first message, decoded in `zone` unless it has been kept. NULL if it is not msgpack-rpc. */
const Message *inbox_decode(Inbox *inbox, msgpack_zone *zone, Error *error);

/* The message will be tried again. If it is worth keeping, `*zone` is swapped for a new one. */
void inbox_keep(Inbox *inbox, msgpack_zone **zone, Account *account);

/* The message has been dealt with. */
void inbox_consume(Inbox *inbox);
