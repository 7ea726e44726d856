/*
 * One request on a stream. It is *planned* by its method, *accepted* into its stream's queue,
 * *submitted* to the window, and *finished*, which answers it. Work that fails before it is
 * submitted is finished from the queue, but still in its turn.
 *
 * It holds all that it needs but buffers, whose memory the heap keeps for it.
 */
#pragma once

#include "daemon/broker/queue/event.h"
#include "daemon/broker/queue/graph.h"
#include "daemon/broker/queue/stream.h"

/* How one kind of work differs from the others; see kinds.h. All but `conclude` may be NULL. */
typedef struct {
    /* It keeps the device busy, rather than only waiting, so the `timeout` quota applies. */
    bool runs_steps;
    /* Its end must show at once, even if nobody waits for a reply. */
    bool is_always_awaited;
    /* It reports its stream's failure, and has none of its own. */
    bool answers_for_stream;

    /* Changes what later requests see. Planning must not, since it may yet be refused. */
    void (*accept)(Work *work);
    /* Whether it can be finished as soon as the window is empty, without going to the worker. */
    bool (*is_moot)(const Work *work);
    /* Whether it can go to the worker now; if not, sees to that. */
    bool (*ready)(Work *work, Setback *setback);
    /* Called just before it is sent to the worker. */
    void (*submit)(Work *work);
    /* Whether, in the window, it waits for work on another stream that has not been finished. */
    bool (*is_blocked)(const Work *work);
    /* Settles its `failure`, just before it is answered. */
    void (*conclude)(Work *work);
    void (*pack)(const Work *work, Container *reply);
    /* Called when accepted work goes, whether or not it was answered. */
    void (*leave)(Work *work);
} WorkKind;

struct Work {
    Task task; /* first: the rest is zeroed for each use */
    ListNode in_stream, in_scheduler;
    Stream *stream;
    const WorkKind *kind;

    /* From its request. */
    const char *method;
    uint32_t id;
    bool wants_reply, wants_time;
    uint32_t flags;   /* for the worker: WORK_TIMED and so on */
    uint64_t timeout; /* 0 for none */
    uint64_t reply_bytes;

    /* Of some kinds. */
    Graph *graph;
    Script *script;
    bool is_unrolled; /* see graph.h */
    Event *event;     /* borrowed, until the work is accepted */
    Milestone *milestone;

    /* Of work that has branches, and of a branch; see fan.h. */
    Fan *fan;
    Work *whole;
    ListNode in_fan;
    uint32_t stage;

    uint64_t serial; /* in its context's heap */
    Charge charge;
    uint64_t weight;     /* towards max_queued_bytes */
    uint64_t sequence;   /* in its slot; 0 until it is submitted */
    uint64_t started_at; /* when it came to the front of the window */
    uint64_t traced_at;  /* when it was accepted, if a trace covers it; else 0 */
    uint64_t time_ns;
    bool blamed; /* its worker is being stopped on its account */
    Failure *failure;
    UT_hash_handle hh; /* see work_find_queued */
};

Work *work_new(Stream *stream, const WorkKind *kind, Error *error);

/* Only for work that has not been accepted. */
void work_free(Work *work);

void agenda_deinit(Agenda *agenda);

/* What it and its branches take of the daemon's memory until it is answered, or its reply then. */
uint64_t work_footprint(const Work *work);

/* Puts it at the end of its stream's queue. */
void work_accept(Work *work);

/* It can no longer be found by its id, and so not be cancelled. */
void work_unindex(Work *work);

/* Moves it from its stream's queue to the end of the window. */
void work_enter_window(Work *work);

/* Takes over a reference to `failure`, in place of any that the work had. */
static inline void work_fail(Work *work, Failure *failure) {
    failure_unref(&work->failure);
    work->failure = failure;
}

/* Answers it, or else lets its failure spoil its stream; then frees it. A branch tells its whole.
 */
void work_finish(Work *work);

/* Frees accepted work without answering it. */
void work_drop(Work *work);

/*
 * Finds a request with this id that is still in one of the client's queues.
 *
 * Few clients ever cancel, so a client's requests are indexed only from its first search until it
 * next has no work.
 */
bool work_find_queued(Submitter *submitter, uint32_t id, Work **found, Error *error);

static inline bool work_is_blocked(const Work *work) {
    return work->kind->is_blocked && work->kind->is_blocked(work);
}

/* For messages. */
const char *work_label(const Work *work);

static inline const Bytes *work_uses(const Work *work) {
    return work->script ? &work->script->uses : &work->task.uses;
}
