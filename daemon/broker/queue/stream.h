/*
 * An in-order queue of work on one device. The front of it, the window, is in the worker; the rest
 * is still the broker's to hold back, cancel or skip.
 */
#pragma once

#include "daemon/broker/device/context.h"
#include "daemon/broker/queue/work.h"

extern const ObjectClass stream_class;

struct Stream {
    Object object;
    ListNode in_client, runnable, tenancy;
    Client *client;
    Context *context;
    uint16_t priority;
    WorkspacePool pool;
    uint64_t latest_recording;

    List queue;
    Waiter waiter;    /* on behalf of the queue's first work */
    Failure *failure; /* of fire-and-forget work, until a sync reports it */

    List window;
    size_t window_count, window_bytes;
    uint64_t ended; /* the sequence up to which the device is known to be done */
    Slot *slot;     /* while the window is not empty */
};

Stream *stream_new(Client *client, Context *context, uint16_t priority, Error *error);

/* Has it move its work along at the end of this turn. */
void stream_schedule(Stream *stream);
void streams_advance(Broker *broker);

/* Withdraws its queued work, or only the request `id` if that is not NULL. Says how much. */
uint64_t stream_cancel(Stream *stream, const uint32_t *id, Failure *failure);
