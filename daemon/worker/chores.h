/*
 * Slow driver calls run in lanes, each a thread that takes its chores in order, so that a compiler
 * at work holds up no allocation and neither holds up a launch.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "daemon/worker/command.h"
#include "protocol/error.h"
#include "protocol/list.h"

typedef struct Worker Worker;

typedef struct Chore {
    ListNode queued;
    int descriptors[2];
    /* The outcome: an error and perhaps a log in `answer`, or else the answer itself. */
    Error error;
    Bytes answer;
    int answer_descriptor;
    _Alignas(RECORD_ALIGNMENT) char order[]; /* a ChoreHeader, and what follows it */
} Chore;

typedef bool ChoreFunction(Worker *worker, Chore *chore);

/* Chores on their way from one thread to another. `bell` is an eventfd. */
typedef struct {
    pthread_mutex_t lock;
    List chores;
    atomic_size_t length;
    int bell;
} ChoreQueue;

typedef struct {
    Worker *worker;
    ChoreQueue queue;
} Lane;

enum {
    LANE_MEMORY,
    LANE_COMPILER,
    LANE_LOADER, /* for calls that wait for every running kernel */
    LANE_COUNT,
};

typedef struct {
    Lane lanes[LANE_COUNT];
    ChoreQueue finished;
    size_t unanswered;
    uint64_t spin_budget;
} Chores;

bool chores_start(Worker *worker, uint64_t spin_budget, Error *error);
void chores_begin(Worker *worker, const ChoreHeader *order);

/* Answers the chores that have finished, and says whether there were any. */
bool chores_answer(Worker *worker);
