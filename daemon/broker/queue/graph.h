/*
 * Tasks that are planned once and replayed as one. Changing an argument makes a new recording, so
 * that replays which are already queued keep the one they were sent with.
 */
#pragma once

#include "daemon/broker/queue/task.h"

enum {
    MAX_GRAPH_STEPS = 4096
};

/* The steps of all the tasks, end to end. It holds the buffers that they use. */
typedef struct {
    size_t references;
    uint64_t id;
    Bytes steps, uses;
} Recording;

typedef struct {
    Task task;
    size_t steps_at;
} GraphStep;

extern const ObjectClass graph_class;

struct Graph {
    Object object;
    Context *context;
    uint64_t id;
    WorkspacePool pool;
    GraphStep *steps;
    size_t step_count, launch_count;
    bool prints, staged;
    uint64_t weight; /* in objects, besides itself */
    Recording *latest;

    uint64_t defined_in, defined_recording; /* the generation of the worker that has which */
    size_t in_flight;
    const Stream *replaying_on;
    Waiters waiters;
};

Graph *graph_new(Context *context, size_t step_count, Error *error);

/* Call it once every task has been planned. */
bool graph_record(Graph *graph, Error *error);

/* The copy is the caller's to change, until it shares it. */
Recording *recording_copy(const Graph *graph, const Recording *original, Error *error);
Recording *recording_ref(Recording *recording);
void recording_unref(Recording **recording);

/* Makes one argument hold these buffers in place of those that it had. */
bool recording_set_uses(Recording *recording, uint32_t step, uint32_t argument, const Bytes *uses,
                        Error *error);

/* Whether a replay can go to this stream's worker now; if not, sees to that. */
bool graph_ready(Graph *graph, const Stream *stream, Setback *setback);

/* Appends the command that a replay of this recording needs ahead of it, if any. */
void graph_begin_replay(Graph *graph, const Recording *recording, const Stream *stream, Bytes *out);
void graph_end_replay(Graph *graph);

bool graph_conclude(Graph *graph, Error *error);
void graph_pack(const Graph *graph, Container *reply);
