#include "daemon/broker/queue/event.h"

static void event_deinit(Object *object) {
    mark_unref(&((Event *)object)->latest);
}

const ObjectClass event_class = {"event", sizeof(Event), .deinit = event_deinit};

Mark *event_new_mark(Event *event, Context *context) {
    Mark *mark = malloc(sizeof *mark);
    if (!mark)
        return NULL;
    *mark = (Mark){.references = 1, .context = context};
    list_init(&mark->waiters);
    mark_unref(&event->latest);
    event->latest = mark_ref(mark);
    return mark;
}

Mark *mark_ref(Mark *mark) {
    if (mark)
        mark->references++;
    return mark;
}

void mark_unref(Mark **mark) {
    if (*mark && --(*mark)->references == 0) {
        failure_unref(&(*mark)->failure);
        free(*mark);
    }
    *mark = NULL;
}

void mark_submit(Mark *mark, uint64_t slot, uint64_t sequence) {
    mark->state = MARK_SUBMITTED;
    mark->place = (WaitStep){.slot = slot, .sequence = sequence};
    waiters_wake(&mark->waiters, NULL);
}

void mark_end(Mark *mark, Failure *failure) {
    mark->state = MARK_ENDED;
    mark->failure = failure_ref(failure);
    waiters_wake(&mark->waiters, NULL);
}
