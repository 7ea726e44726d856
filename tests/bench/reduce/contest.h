/* One workload on both sides, taking turns. Results that differ end the program with a message. */
#pragma once

#include "tests/bench/reduce/workload.h"
#include "tests/rig.h"

typedef struct {
    double p50, p99;
} Nanoseconds;

typedef struct {
    Nanoseconds gantry, cub;
} Score;

typedef enum {
    GPU_TIME,  /* between two events, with the results left on the device */
    ROUND_TRIP /* from the call until the result is in the caller's memory */
} Clock;

/* `generator` is the module built from generate.cu. */
Score contest(gantry_connection *gpu, gantry_handle generator, const Workload *workload,
              Clock clock);
