/*
 * One domain on one device. The context holds all that matters, and its worker a copy that can be
 * made again: one is started when something needs it, and replaced when it dies.
 */
#pragma once

#include "daemon/broker/device/devices.h"
#include "daemon/broker/device/heap.h"

typedef enum {
    CONTEXT_DORMANT,
    CONTEXT_STARTING,
    CONTEXT_RESTORING,
    CONTEXT_SERVING,
    CONTEXT_ENDING,
} ContextState;

typedef struct {
    Stream *tenant;
    uint64_t sequence; /* of its latest work */
} Slot;

struct Context {
    Domain *domain;
    Device *device;
    ContextState state;
    Process *worker;
    uint64_t generation; /* goes up when a worker is lost, and with it all that it had */
    Waiters serving;
    Charge account_charge, device_charge;
    uint64_t touched_at, sampled_at;

    /* While it is ending: why the broker stopped the worker. Without a code, it was not needed. */
    Error stopped_for;
    bool was_serving;
    unsigned failed_starts; /* in a row */
    Failure *start_failure;
    uint64_t start_failed_at;

    Heap heap;
    Chores chores;
    List images, instances;

    List works; /* unfinished, by serial */
    uint64_t accepted;
    size_t in_flight;
    Waiters gate; /* streams that have work and may not submit it */
    bool has_held_waits;
    List tenants; /* streams that have a slot */
    Slot slots[SLOT_COUNT];
    size_t free_slot_count;
};

Context *context_new(Domain *domain, Device *device);
/* Only once its review has nothing left to wait for, and its domain no objects. */
void context_free(Context *context);

/* Whether a worker serves it; if not, sees to that. */
bool context_ready(Context *context, Setback *setback);

/* Whether its worker takes commands. */
static inline bool context_is_up(const Context *context) {
    return context->state == CONTEXT_RESTORING || context->state == CONTEXT_SERVING;
}

/* Kills the worker. What it was doing fails later, once it is dead. */
void context_stop(Context *context, const Error *why);
void context_give_back(Context *context);

/* Notes that it is in use, and has it reviewed. */
void context_touch(Context *context);

/* Does what is due. Returns the time until the next review, or UNLIMITED. */
uint64_t context_review(Context *context);

/* Why its last worker failed to start, if that still stands; or NULL. */
const char *context_problem(const Context *context);

uint64_t context_now(const Context *context);
const Config *context_config(const Context *context);
