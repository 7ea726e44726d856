/*
 * What the loop does between two turns. With no hot link it naps or sleeps. Otherwise it spins, and
 * looks at sockets and timers now and then.
 *
 * Nothing wakes anyone when a kernel ends, so the broker also stays awake to watch the markers of
 * work that a client waits for. The client and the worker nap meanwhile, and the broker leaves them
 * part of its own time, so that the three together use about one CPU.
 */
#pragma once

#include "daemon/broker/base/link.h"

typedef struct {
    const Links *links;
    uint64_t active_at, patience, nap_patience; /* as in a Spin; it spins for the device alone */
    uint64_t polled_at, gave_way_at;
} Pace;

void pace_init(Pace *pace, const Links *links);

/* Ends a turn. It `is_active` if any link had something to do. */
void pace_turn(Pace *pace, bool is_active);
