/*
 * Slow things that a context's worker does on request. A chore lies inside its subject, so starting
 * one cannot fail, and a subject has one at a time. If the worker dies, its chores are aborted and
 * whoever waited for them tries again.
 */
#pragma once

#include "daemon/broker/failure.h"
#include "daemon/broker/types.h"
#include "daemon/worker/command.h"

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
    bool patient; /* never worth draining the context for */
    bool risky;   /* its input may be what kills or hangs the worker, and then it fails for good */
} ChoreOrder;

struct Chore {
    ListNode node;
    Waiters waiters;
    ChoreOrder order;
    uint64_t since;
    bool sent;
};

typedef struct {
    List waiting[LANE_COUNT], sent;
    size_t sent_count[LANE_COUNT];
    uint64_t tickets;
    uint64_t batch_began, yielded_at; /* of the idle lane */
    bool draining;
} Chores;

void chores_init(Chores *chores);

/* The context must have a worker that has been ready. */
void chore_start(Chore *chore, Context *context, const ChoreOrder *order);

static inline bool chore_is_pending(const Chore *chore) {
    return list_is_linked(&chore->node);
}

static inline bool chore_succeeded(const ChoreOutcome *outcome) {
    return !outcome->aborted && !outcome->failure;
}

/* Aborts it, unless the worker has it already. */
void chore_withdraw(Chore *chore);

/* Sends what can go now. Call it when the context falls idle. */
void chores_send(Context *context);

bool chores_answer(Context *context, const Answer *answer);

bool chores_are_pending(const Chores *chores);

/* Whether work must stay out of the worker for the sake of a chore. */
static inline bool chores_hold_work(const Chores *chores) {
    return chores->draining || chores->sent_count[LANE_IDLE];
}

/* Starts draining for a chore that has waited too long, and stops a worker that hangs in one. */
void chores_review(Context *context);

/* The worker is gone. If it may have died of a risky chore, `why` says how; otherwise NULL. */
void chores_abort(Context *context, const Error *why);
