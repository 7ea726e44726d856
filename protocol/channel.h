/*
 * A two-way stream of bytes and descriptors that never blocks: between a client and the broker, and
 * between the broker and a worker. Bytes travel on a Unix socket or, once a ring is attached, in
 * shared memory, which leaves the socket to descriptors, wake-ups and the hang-up.
 *
 * To send, append to `output` and flush. To receive, call channel_receive and consume from `input`.
 */
#pragma once

#include "protocol/bytes.h"
#include "protocol/error.h"
#include "protocol/ring.h"

enum {
    /* Received but not yet taken. A peer that sends more has broken the protocol. */
    CHANNEL_MAX_DESCRIPTORS = 64,
    /* A read takes as much as `input` holds already, up to this. */
    CHANNEL_LARGEST_READ = 1 << 20,
};

typedef struct {
    int socket;
    Ring ring;
    Bytes input, output;
    Bytes incoming_descriptors, outgoing_descriptors; /* queues of int */
    /* 0 while open; then ECONNRESET for a hang-up, EPROTO, ENOMEM, EMFILE... */
    int ended;
    bool unwritable; /* unlike a hang-up that only ends the input */
} Channel;

/* Takes over the socket, whether or not it is in blocking mode. */
void channel_init(Channel *channel, int socket);
void channel_deinit(Channel *channel);

/* Moves the bytes to a ring in `memfd`, which stays the caller's. Input not yet consumed is lost.
 */
bool channel_attach_ring(Channel *channel, int memfd, RingSide side, Error *error);

static inline bool channel_has_ring(const Channel *channel) {
    return channel->ring.mapping;
}

/*
 * Adds what has arrived to `input`, and says whether anything had. With a ring it makes no system
 * call unless `socket_ready`, so a spinning caller passes false.
 */
bool channel_receive(Channel *channel, bool socket_ready);

/* With a ring: empties the socket of some wake-ups, but leaves the ring unread. Says how many. */
size_t channel_read_wakeups(Channel *channel);

/* The oldest descriptor received, now the caller's; -1 if none has arrived. */
int channel_take_descriptor(Channel *channel);

/* Queues a copy of `descriptor`, to arrive no later than the bytes appended after this call. */
bool channel_send_descriptor(Channel *channel, int descriptor, Error *error);

/* Sends as much of `output` as can go now. */
void channel_flush(Channel *channel);

/* Whether the caller's poll should include POLLOUT. */
bool channel_wants_writable(const Channel *channel);

/*
 * Call before sleeping on the socket: asks the peer for a wake-up when there is input (if
 * `reading`) or room for pending output. False means that there already is, so do not sleep.
 */
bool channel_doze(Channel *channel, bool reading);

/* With a ring: wakes the peer if it sleeps for want of input, although there is none. */
void channel_rouse(Channel *channel);

/* Call after sleeping, to spare the peer its wake-ups. */
void channel_wake(Channel *channel);
