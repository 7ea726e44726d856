/*
 * Tasks that are planned once and replayed as one. A graph is first a *draft*, whose tasks are
 * being planned, and then *finished*: it has a script, which keeps what the tasks use alive.
 *
 * To *build* it, the driver may wait for every running kernel and hold up all launches meanwhile.
 * So that is left for a moment when the worker has no work. Until then a replay is *unrolled*: the
 * worker launches its steps one by one. A graph that is too long for that waits.
 */
#pragma once

#include "daemon/broker/queue/script.h"

enum {
    MAX_GRAPH_STEPS = 4096,
    /* With more, the driver might block the worker until it has room for their launches. */
    MAX_UNROLLED_STEPS = 256,
};

typedef struct {
    Task task;
    size_t steps_at;       /* in the script */
    size_t first_argument; /* when all the graph's arguments are counted through */
} GraphStep;

extern const ObjectClass graph_class;

typedef struct {
    Object object;
    Heap *heap;
    Seat *seat;
    uint64_t id;
    WorkspacePool pool;
    GraphStep *steps;
    size_t step_count;
    size_t planned; /* how many steps of a draft are */

    /* Once it is finished. */
    Script *latest;
    uint64_t weight; /* in objects, besides itself */
    size_t argument_count;
    uint32_t launches;
    bool prints, staged, rewrites;
    uint64_t data_bytes, reply_bytes; /* as of a task */

    uint64_t defined_in, defined_script; /* the generation of the worker that has which */
    Waiter builder;
    size_t in_flight;
    const void *replaying_on; /* the stream of those replays */
    Waiters waiters;
} Graph;

Graph *graph_new(Catalog *catalog, Heap *heap, size_t step_count, Error *error);

/* A blank task for the first step that is not planned yet. */
Task *graph_next_task(Graph *graph);

/* That task has been planned. */
bool graph_keep_task(Graph *graph, Error *error);

/* Forgets all that has been planned, but keeps the workspaces. */
void graph_restart(Graph *graph);

/* Call it once every step has been planned, all in one attempt. */
bool graph_finish(Graph *graph, Error *error);

/* Whether a replay on this stream can go to the worker now; if not, sees to that. */
bool graph_ready(Graph *graph, const void *stream, Setback *setback);

/*
 * Counts the launches, and sends the worker the script unless it has it already. False if the
 * replay has to be unrolled, because it is not `alone` in the worker.
 */
bool graph_begin_replay(Graph *graph, const Script *script, const void *stream, bool is_alone);
void graph_end_replay(Graph *graph);

/* As for a task. */
bool graph_conclude(Graph *graph, Error *error);
void graph_pack(const Graph *graph, Container *reply);
