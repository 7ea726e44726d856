/* An event stands for its latest record, and each record leaves a mark that waits can hold on to.
 */
#pragma once

#include "daemon/broker/catalog/object.h"
#include "daemon/broker/failure.h"

typedef struct {
    size_t references;
    Context *context;
    enum {
        MARK_QUEUED,
        MARK_SUBMITTED,
        MARK_ENDED
    } state;
    WaitStep place; /* once submitted */
    bool lost;      /* its worker died before it was seen to end */
    Failure *failure;
    Waiters waiters; /* until then */
} Mark;

extern const ObjectClass event_class;

typedef struct {
    Object object;
    Mark *latest;
} Event;

/* Becomes the event's latest; the reference returned is the caller's. NULL without memory. */
Mark *event_new_mark(Event *event, Context *context);

/* Both take NULL. */
Mark *mark_ref(Mark *mark);
void mark_unref(Mark **mark);

void mark_submit(Mark *mark, uint64_t slot, uint64_t sequence);
void mark_end(Mark *mark, Failure *failure);
