/*
 * The two ways in which the broker says no. A Setback is what an attempt comes back with: an error,
 * or something to wait for before trying again. A Failure is an error that is kept and shared.
 *
 * Nothing blocks and nothing is resumed halfway: whoever waited starts its attempt from the top.
 */
#pragma once

#include "daemon/broker/list.h"
#include "protocol/error.h"
#include "protocol/pack.h"

typedef struct {
    size_t references;
    Error error;
    gantry_code cause;
    Bytes log;
    Bytes suspects; /* a packed array */
} Failure;

#define STATIC_FAILURE(code, text)                                     \
    {                                                                  \
        .references = 1, .error = { GANTRY_E_##code, .message = text } \
    }

/* Never NULL: without memory, it is a failure that says so. */
Failure *failure_new(const Error *error);
Failure *failure_with_log(const Error *error, Text log);
/* Of work that did not run because `cause` failed before it; `why` says how they are related. */
Failure *failure_skipped(const Failure *cause, const char *why);
/* Takes over a packed array. */
void failure_set_suspects(Failure *failure, Bytes *suspects);

/* Both take NULL. */
Failure *failure_ref(Failure *failure);
void failure_unref(Failure **failure);

void failure_pack(const Failure *failure, Container *map);

typedef struct Waiter {
    ListNode node;
    /* Only arranges for another attempt, or for `failure`, if there is one, to take its place. */
    void (*wake)(struct Waiter *waiter, Failure *failure);
} Waiter;

typedef List Waiters;

void waiters_wake(Waiters *waiters, Failure *failure);

typedef struct {
    Waiters *awaited; /* if set, there is no error */
    Error error;
} Setback;

/* Is false, for `return wait_for(setback, ...)`. */
static inline bool wait_for(Setback *setback, Waiters *waiters) {
    setback->awaited = waiters;
    setback->error.message[0] = '\0';
    return false;
}
