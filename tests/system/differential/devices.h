/*
 * The devices under test: the harness's and, where that is a GPU, a CPU device beside it in a
 * daemon of its own, so that one run compares the two.
 */
#pragma once

#include "tests/system/harness.h"

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

enum {
    MAX_DEVICES = 2
};

typedef struct {
    const char *name;
    gantry_connection *connection;
    gantry_handle module;
} Device;

typedef struct {
    Device all[MAX_DEVICES];
    size_t count;
    Daemon *second;
} Devices;

/* Loads the PTX on each. */
Devices devices_open(const char *ptx);
void devices_close(Devices *devices);

/* Launches kernel(in, out) in the given shape. `out` starts as zeros. */
void device_run(const Device *device, gantry_launch_options launch, const void *in, size_t in_size,
                void *out, size_t out_size);
