/*
 * Slow things that a worker does on request: making memory, compiling, loading. A chore lies inside
 * its subject, so starting one cannot fail, and a subject has one at a time.
 *
 * A chore *waits* in its lane, is *sent*, and is then *done*: answered, failed, or aborted because
 * the worker died. Whoever waited for an aborted chore simply tries again.
 *
 * Chores of the idle lane need a moment at which the worker has no work, and keep work out while
 * they run. One that has waited `drain_wait` in vain makes such a moment, by *draining*: new work
 * is held back until what is running has ended.
 */
#pragma once

#include "daemon/broker/workers/worker.h"

typedef enum {
    LANE_QUICK,
    LANE_COMPILER,
    LANE_IDLE, /* the driver would wait for every running kernel, and hold up launches meanwhile */
    LANE_COUNT,
} Lane;

typedef struct {
    bool aborted;
    Failure *failure; /* what the waiters are told; `done` may set it */
    Text answer;
    int descriptor; /* `done` may take it */
} ChoreOutcome;

typedef struct Chore Chore;

/* May free the chore, or start it again. */
typedef void ChoreDone(Chore *chore, ChoreOutcome *outcome);

/* The tail and the descriptors are borrowed until the chore is done. */
typedef struct {
    RecordType type;
    union {
        ChoreHeader header;
        RangeChore range;
        ImageChore image;
        OccupancyChore occupancy;
    };
    Text tail;
    size_t descriptor_count;
    int descriptors[2];
    ChoreDone *done;
    bool patient; /* nobody has asked for it, so it is not worth draining for */
    bool risky;   /* its input may be what kills or hangs the worker, and then it fails for good */
} ChoreOrder;

struct Chore {
    ListNode node;
    Waiters waiters;
    ChoreOrder order;
    uint64_t since; /* when it was started, and later when it was sent */
    bool sent;
};

/* All the chores of one seat. */
typedef struct {
    Clock *clock;
    Worker *worker; /* NULL while there is none that takes commands */
    List waiting[LANE_COUNT], sent;
    size_t sent_count[LANE_COUNT];
    uint64_t tickets;

    bool has_work;     /* the worker has; see chores_note_work */
    Waiters held_work; /* streams that chores_hold_work keeps out */
    /* Both are woken when the work has ended, in this order. Only the second is drained for. */
    Waiters idle, needs_idle;
    uint64_t idle_needed_since;
    bool draining;
    uint64_t batch_began, yielded_at; /* of the idle lane */
} Chores;

void chores_init(Chores *chores, Clock *clock);

/* Sends the chore as soon as its lane allows. */
void chores_add(Chores *chores, Chore *chore, const ChoreOrder *order);

static inline bool chore_is_pending(const Chore *chore) {
    return list_is_linked(&chore->node);
}

static inline bool chore_succeeded(const ChoreOutcome *outcome) {
    return !outcome->aborted && !outcome->failure;
}

/* Aborts it, unless the worker has it already. */
void chore_withdraw(Chore *chore);

/* Call it when the worker gets its first work, and when its last has ended. */
void chores_note_work(Chores *chores, bool has_work);

/* As wait_for, until the worker's work has ended. */
bool chores_wait_for_idle(Chores *chores, Setback *setback);

/* Whether work must stay out of the worker for the sake of a chore. */
static inline bool chores_hold_work(const Chores *chores) {
    return chores->draining || chores->sent_count[LANE_IDLE];
}

/* Takes in an answer from `worker`. False if it makes no sense. */
bool chores_answer(Chores *chores, Worker *worker, const Answer *answer);

bool chores_are_pending(const Chores *chores);

/* Whether any request waits for one of them. */
bool chores_are_awaited(const Chores *chores);

/* Starts draining for a chore that has waited `drain_wait`; if `hurried`, for any unpinning. */
void chores_review(Chores *chores, uint64_t drain_wait, bool hurried);

/* Whether the worker has spent `limit` or longer on a risky chore. */
bool chores_are_stuck(const Chores *chores, uint64_t limit);

/* The worker is gone. If it may have died of a risky chore, `why` says how; otherwise NULL. */
void chores_abort(Chores *chores, const Error *why);
