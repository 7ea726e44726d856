/* The machine's devices, each with a warm spare worker for the next context that needs one. */
#pragma once

#include "daemon/broker/account.h"
#include "daemon/broker/device/arena.h"
#include "daemon/broker/device/process.h"

enum {
    MAX_DEVICES = 64
};

struct Device {
    Broker *broker;
    uint32_t index;
    DeviceFacts facts;
    Meter memory; /* allocations, and room for the context of every domain that has any */
    Process *spare;
    Process *corpse; /* a worker whose context is dead, and which has yet to be */
    uint64_t spare_due, spare_ready_at;
    Error problem; /* why its latest worker did not start, if it did not */
};

typedef struct {
    Device all[MAX_DEVICES];
    size_t count, described;
    uint32_t driver_version;
    bool on_cpu;
    int worker_program, cpu_library;
    size_t processes;
    Arena arenas[MEMORY_KINDS];
} Devices;

/* Starts the first worker. The search ends later, in broker_start_serving or broker_fail. */
bool devices_discover(Broker *broker, Error *error);

bool devices_check_index(const Devices *devices, uint64_t index, Error *error);

/* Replaces spares, or dismisses them if the broker is done. Returns the time until the next call.
 */
uint64_t devices_review(Broker *broker);

/* The spare, which may not be ready yet, or else a new worker. */
Process *device_take_worker(Device *device, const ProcessOwner *owner, Error *error);

/* Takes over a faulted worker, to kill it once the spare has had time to take its place. */
bool device_can_bury(const Device *device);
void device_bury(Device *device, Process *worker);

/* Whether `size` more bytes fit beside the spare, once `returning` bytes have been refunded. */
bool device_affords(const Device *device, uint64_t size, uint64_t returning, Error *error);
