/*
 * A worker owns one context and does what the broker tells it. Its main thread talks to the broker
 * and submits work, and never waits for the device; chores run on threads of their own.
 *
 * Nothing here outlives the process or needs to: a worker ends by exiting, without tidying up.
 */
#pragma once

#include "daemon/worker/chores.h"
#include "daemon/worker/device.h"
#include "daemon/worker/graphs.h"
#include "daemon/worker/modules.h"
#include "daemon/worker/shuttles.h"
#include "daemon/worker/slots.h"
#include "protocol/channel.h"

struct Worker {
    Channel channel;
    Device device;
    Modules modules;
    Graphs graphs;
    Shuttles shuttles;
    Slots slots;
    Chores chores;
    CUstream chore_stream;
};

/* Waits until all that it has to say is in the ring. */
void worker_flush(Worker *worker);

/* Reports the work that has ended, then the error, and waits to be killed. */
_Noreturn void worker_die(Worker *worker, const Error *error);
