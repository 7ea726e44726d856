/*
 * An in-order queue of work on one device. The front of it, the *window*, is in the worker. The
 * rest, the *queue*, is still the broker's to hold back, cancel or skip.
 *
 * Failed fire-and-forget work *spoils* its stream: later work is skipped until a sync has reported
 * the failure.
 */
#pragma once

#include "daemon/broker/catalog/object.h"
#include "daemon/broker/memory/workspace.h"

typedef struct Stream Stream;
typedef struct Work Work;

/* One for the daemon: the streams that have something to do in this turn of the loop. */
typedef struct {
    List streams;
    List spare_work; /* kept, with its storage, so that a steady flow of work allocates nothing */
    size_t spare_count;
    List traces; /* that are on */
} Agenda;

/* A client, as the queues see it. It outlasts its streams. */
typedef struct {
    Link *link;      /* for replies */
    uint64_t client; /* these three say in a trace who it is */
    pid_t pid;
    const char *command;
    bool gone;
    uint64_t gone_at;
    List streams;
    Usage usage;

    uint64_t queued, queued_bytes, unanswered; /* of its unfinished work */
    Waiters room;                              /* woken when any of that ends */
    uint64_t in_flight, slots;                 /* of that in windows */
    Waiters slot_freed;

    bool is_indexed; /* see work_find_queued */
    Work *by_id;
} Submitter;

/* A stream of the driver's, which the worker lends to one of ours while that has a window. */
typedef struct {
    Stream *stream;
    uint64_t sequence; /* of its latest work */
} Slot;

/* One for each context: all its unfinished work, and the worker's slots. */
typedef struct {
    Agenda *agenda;
    Tenant *tenant;
    Seat *seat;
    Heap *heap;

    List works;  /* in the order in which they were accepted */
    List active; /* streams that have a slot */
    size_t active_count;
    Waiters slot_freed;
    Slot slots[SLOT_COUNT];
    bool has_blocked_work; /* it has ended on the device, but cannot be finished yet */
    bool has_news;         /* a marker has moved, and the worker may be napping */
    uint64_t sampled_at;
} Scheduler;

extern const ObjectClass stream_class;

struct Stream {
    Object object;
    ListNode in_submitter, in_agenda, in_active;
    Submitter *submitter;
    Scheduler *scheduler;
    uint64_t handle; /* 0 for its client's own */
    uint16_t priority;
    WorkspacePool pool;

    /* A client's stream owns those on which its branches run, one for each device; see fan.h. */
    List sides;
    ListNode in_trunk;
    Stream *trunk; /* of a side stream, which is not among its submitter's streams */

    List queue;
    Waiter waiter;    /* on behalf of the queue's first work */
    Failure *verdict; /* on that work, from what it waited for */
    Failure *failure; /* that has spoilt it */

    List window;
    size_t window_count, window_bytes;
    uint64_t ended;    /* the sequence up to which the device is known to be done */
    Slot *slot;        /* while the window is not empty */
    uint64_t wired_in; /* the generation of the worker whose doorbell its client rings */
};

void agenda_init(Agenda *agenda);
void submitter_init(Submitter *submitter, Link *link);
void scheduler_init(Scheduler *scheduler, Agenda *agenda, Heap *heap);

Stream *stream_new(Catalog *catalog, Scheduler *scheduler, Submitter *submitter, uint16_t priority,
                   Error *error);

/* Its side stream in that context, which is made if need be. */
Stream *stream_side(Stream *trunk, Scheduler *scheduler, Error *error);

/* Has it move its work along at the end of this turn. */
static inline void stream_schedule(Stream *stream) {
    Agenda *agenda = stream->scheduler->agenda;
    if (!list_is_linked(&stream->in_agenda))
        list_append(&agenda->streams, &stream->in_agenda);
}

/* It must have a slot. */
static inline uint16_t stream_slot_index(const Stream *stream) {
    return (uint16_t)(stream->slot - stream->scheduler->slots);
}
