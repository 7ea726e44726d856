/*
 * One request on a stream, from when it is accepted until it is answered: first in its stream's
 * queue, then in its window. It holds all that it needs but buffers, whose memory the heap keeps.
 */
#pragma once

#include "daemon/broker/queue/event.h"
#include "daemon/broker/queue/graph.h"

typedef enum {
    KIND_TASK,
    KIND_REPLAY,
    KIND_RECORD,
    KIND_WAIT,
    KIND_SYNC,
} WorkKind;

struct Work {
    Task task; /* first: the rest is zeroed for each use */
    ListNode in_stream, in_context;
    Stream *stream;
    WorkKind kind;
    uint32_t flags;
    bool wants_reply;
    uint32_t id;
    uint64_t timeout; /* 0 for none */
    Graph *graph;
    Recording *recording;
    Mark *mark;

    uint64_t serial, weight;
    uint64_t sequence;   /* 0 until it is submitted */
    uint64_t started_at; /* when it came to the front of the window */
    uint64_t time_ns;
    bool blamed; /* its worker is being stopped on its account */
    Failure *failure;
};

/* NULL without memory. */
Work *work_new(Stream *stream);
/* Only for work that has not been accepted. */
void work_free(Work *work);
void work_pool_deinit(Broker *broker);

/* Puts it at the end of its stream's queue. */
void work_accept(Work *work);

/* Answers it, or else lets its failure spoil its stream; then frees it. */
void work_finish(Work *work);

/* Frees accepted work without a word to anyone, but the waits on it if it is a record. */
void work_drop(Work *work);

bool work_runs_user_code(const Work *work);
const char *work_label(const Work *work);
const Bytes *work_uses(const Work *work);
