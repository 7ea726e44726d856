/*
 * Slow driver calls run in lanes, each a thread that takes its chores in order, so that a compiler
 * at work holds up no allocation and neither holds up a launch.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "daemon/worker/command.h"
#include "protocol/error.h"

typedef struct Worker Worker;

typedef struct Job {
    STAILQ_ENTRY(Job) queued;
    int descriptors[2];
    /* The outcome: an error and perhaps a log in `answer`, or else the answer itself. */
    Error error;
    Bytes answer;
    int answer_descriptor;
    _Alignas(RECORD_ALIGNMENT) char chore[];
} Job;

typedef bool ChoreFunction(Worker *worker, Job *job);

/* Jobs on their way from one thread to another. `bell` is an eventfd. */
typedef struct {
    pthread_mutex_t lock;
    STAILQ_HEAD(, Job) jobs;
    atomic_size_t length;
    int bell;
} JobQueue;

typedef struct {
    Worker *worker;
    JobQueue queue;
} Lane;

enum {
    LANE_MEMORY,
    LANE_COMPILER,
    LANE_LOADER, /* for calls that wait for every running kernel */
    LANE_COUNT,
};

typedef struct {
    Lane lanes[LANE_COUNT];
    JobQueue finished;
    uint64_t spin_budget;
} Chores;

bool chores_start(Worker *worker, uint64_t spin_budget, Error *error);
void chores_begin(Worker *worker, const ChoreHeader *chore);

/* Answers the chores that have finished, and says whether there were any. */
bool chores_answer(Worker *worker);
