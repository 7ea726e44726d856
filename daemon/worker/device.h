/* The one device and context that a worker owns. */
#pragma once

#include "daemon/worker/command.h"
#include "daemon/worker/driver.h"

typedef struct {
    CUdevice handle;
    CUcontext context;
    int lowest_priority, highest_priority;
    Ready ready;
} Device;

/* Makes its context the calling thread's, and reserves the arenas. */
bool device_open(Device *device, int ordinal, Error *error);

/* `priority` is from 0 to MAX_PRIORITY. */
bool device_new_stream(const Device *device, unsigned priority, CUstream *stream, Error *error);

/* Describes memory on this device that can be exported as a descriptor. */
CUmemAllocationProp device_memory_kind(const Device *device);
