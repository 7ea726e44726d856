/*
 * Submits work and sees it end. Each slot has a word in pinned memory, to which the device writes
 * the sequence number of a piece of work once it is done: a marker. Polling that word costs no
 * driver call, and other slots can wait on it.
 */
#pragma once

#include <stdatomic.h>

#include "daemon/worker/command.h"
#include "daemon/worker/driver.h"

typedef struct Worker Worker;

/* Brackets a piece of work that is timed or prints. */
typedef struct {
    CUevent start, stop;
    uint64_t sequence; /* the broker can reuse a place in the window before the worker has looked */
    uint32_t flags;
} Bracket;

typedef struct {
    CUstream streams[MAX_PRIORITY + 1]; /* made on first use */
    CUstream stream;                    /* the present tenant's */
    _Atomic uint64_t *word;
    CUdeviceptr word_on_device;
    uint64_t submitted, marked, ended;
    uint64_t spoiled_from; /* 0, or the fire-and-forget work that failed */
    Bracket brackets[SLOT_WINDOW];
} Slot;

typedef struct {
    Slot all[SLOT_COUNT];
    Slot *busy[SLOT_COUNT];
    size_t busy_count;
    CUfunction marking_kernel; /* NULL while the streams write the markers themselves */
} Slots;

bool slots_init(Worker *worker, Error *error);

/*
 * Under MPS, a failed assertion ends all of this worker's kernels and starts no more, but its
 * streams still write their words, and before the driver knows of the fault. So from now on a
 * kernel writes the markers there. The device must be idle.
 */
void slots_expect_assertions(Worker *worker);

/* Runs the driver's code for a launch and a marker, so that the CPU's caches have it. */
void slots_warm_up(Worker *worker);

void slots_submit(Worker *worker, const WorkCommand *work);

/* Marks the latest work of every slot. Call it when no more commands are waiting. */
void slots_mark(Worker *worker);

/* Reports the work that has ended, and says whether there was any. */
bool slots_report(Worker *worker);

/* A fault writes no marker, so a worker that waits must also ask. */
void slots_check_health(Worker *worker);

bool slots_wait(Slots *slots, const WaitStep *step, CUstream stream, Error *error);
