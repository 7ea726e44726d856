#include "daemon/broker/queue/work.h"

#include "daemon/broker/base/reply.h"
#include "daemon/broker/queue/fan.h"
#include "daemon/broker/queue/trace.h"

enum {
    MAX_SPARE_WORK = 512,
    MAX_SPARE_QUEUE_BYTES = 4096,
};

/* Making and freeing */

static Work *take_spare(Agenda *agenda) {
    Work *work = list_last(Work, &agenda->spare_work, in_stream);
    if (!work)
        return NULL;
    list_remove(&work->in_stream);
    agenda->spare_count--;
    memset(&work->in_stream, 0, sizeof *work - offsetof(Work, in_stream));
    return work;
}

Work *work_new(Stream *stream, const WorkKind *kind, Error *error) {
    Scheduler *scheduler = stream->scheduler;
    Work *work = take_spare(scheduler->agenda);
    if (!work)
        work = allocate(sizeof *work, error);
    if (!work)
        return NULL;
    work->stream = object_ref(stream);
    work->kind = kind;
    task_begin(&work->task, scheduler->heap, &stream->pool);
    return work;
}

static void destroy(Work *work) {
    task_deinit(&work->task);
    free(work);
}

static void free_fan(Fan *fan) {
    list_for_each (Work, branch, &fan->branches, in_fan)
        work_free(branch);
    bytes_deinit(&fan->notes);
    free(fan);
}

void work_free(Work *work) {
    const Scheduler *scheduler = work->stream->scheduler;
    Agenda *agenda = scheduler->agenda;
    Task *task = &work->task;
    if (work->fan)
        free_fan(work->fan);
    list_remove(&work->in_fan);
    task_release(task);
    script_unref(&work->script);
    object_unref(work->graph);
    milestone_unref(&work->milestone);
    failure_unref(&work->failure);
    object_unref(work->stream);

    bool is_small = task->steps.capacity + task->uses.capacity <= MAX_SPARE_QUEUE_BYTES;
    if (!is_small || agenda->spare_count == MAX_SPARE_WORK) {
        destroy(work);
        return;
    }
    list_append(&agenda->spare_work, &work->in_stream);
    agenda->spare_count++;
}

void agenda_deinit(Agenda *agenda) {
    list_for_each (Work, work, &agenda->spare_work, in_stream)
        destroy(work);
}

/* The index by id. Work is in it if its `hh` has a table. */

static void forget_index(Submitter *submitter) {
    Work *first = submitter->by_id;
    HASH_CLEAR(hh, submitter->by_id);
    for (Work *work = first; work; work = work->hh.next)
        work->hh.tbl = NULL;
    submitter->is_indexed = false;
}

static void add_to_index(Submitter *submitter, Work *work) {
    if (!submitter->is_indexed || !work->wants_reply || work_has_begun(work))
        return;
    HASH_ADD(hh, submitter->by_id, id, sizeof work->id, work);
    /* Without memory the index is given up, and the next search builds it again. */
    if (!work->hh.tbl)
        forget_index(submitter);
}

void work_unindex(Work *work) {
    if (!work->hh.tbl)
        return;
    Submitter *submitter = work->stream->submitter;
    HASH_DEL(submitter->by_id, work);
    work->hh.tbl = NULL;
}

static void build_index(Submitter *submitter) {
    submitter->is_indexed = true;
    list_for_each (Stream, stream, &submitter->streams, in_submitter)
        list_for_each (Work, work, &stream->queue, in_stream)
            add_to_index(submitter, work);
}

bool work_find_queued(Submitter *submitter, uint32_t id, Work **found, Error *error) {
    if (!submitter->is_indexed)
        build_index(submitter);
    if (!submitter->is_indexed)
        return refuse_no_memory(error);
    HASH_FIND(hh, submitter->by_id, &id, sizeof id, *found);
    return true;
}

/* Coming and going */

static uint64_t own_footprint(const Work *work) {
    const Task *task = &work->task;
    /* A reply is copied out of the staging just before that is freed. */
    uint64_t staging = task->staging ? block_bytes(task->staging) : 0;
    return sizeof *work + task_footprint(task) + MAX(staging, work->reply_bytes) +
           (work->failure ? sizeof *work->failure : 0);
}

uint64_t work_footprint(const Work *work) {
    const Fan *fan = work->fan;
    if (!fan)
        return own_footprint(work);
    uint64_t footprint = own_footprint(work) + sizeof *fan + fan->notes.capacity;
    list_for_each (Work, branch, &fan->branches, in_fan)
        footprint += own_footprint(branch);
    return footprint;
}

/* `sign` is 1 or -1. */
static void count(const Work *work, uint64_t sign) {
    const Stream *stream = work->stream;
    Submitter *submitter = stream->submitter;
    Tenant *tenant = stream->scheduler->tenant;
    submitter->queued += sign;
    submitter->queued_bytes += sign * work->weight;
    submitter->unanswered += sign * work->wants_reply;
    tenant->queued += sign;
    tenant->account->queued += sign;
    tenant->account->unanswered += sign * work->wants_reply;
}

/* Only the first writer of a block and the last cost more than a count. */
static void count_writes(const Work *work, bool has_begun) {
    bytes_for_each (const Use, use, work_uses(work)) {
        if (!use->written)
            continue;
        size_t others = has_begun ? use->block->writers++ : --use->block->writers;
        if (others == 0)
            storage_note_writing(use->block, has_begun);
    }
}

/* What a branch needs as much as any other work. Its whole is counted and charged for it. */
static void enter_context(Work *work) {
    Scheduler *scheduler = work->stream->scheduler;
    if (work->kind->accept)
        work->kind->accept(work);
    traces_begin_work(work);
    count_writes(work, true);
    work->serial = heap_note_work(scheduler->heap);
    list_append(&scheduler->works, &work->in_scheduler);
    seat_touch(scheduler->seat);
}

/* Frees it. */
static void leave_context(Work *work) {
    Scheduler *scheduler = work->stream->scheduler;
    if (work->kind->leave)
        work->kind->leave(work);
    count_writes(work, false);
    list_remove(&work->in_stream);
    list_remove(&work->in_scheduler);
    work_free(work);

    Heap *heap = scheduler->heap;
    const Work *oldest = list_first(Work, &scheduler->works, in_scheduler);
    heap_reclaim(heap, oldest ? oldest->serial - 1 : heap->accepted);
    scheduler->seat->touched_at = seat_now(scheduler->seat);
}

void work_accept(Work *work) {
    Stream *stream = work->stream;
    Scheduler *scheduler = stream->scheduler;
    uint64_t footprint = work_footprint(work);
    tenant_charge(scheduler->tenant, &work->charge, DAEMON_MEMORY, footprint);
    work->weight = footprint;
    enter_context(work);
    if (work->fan)
        list_for_each (Work, branch, &work->fan->branches, in_fan)
            enter_context(branch);
    count(work, 1);

    list_append(&stream->queue, &work->in_stream);
    add_to_index(stream->submitter, work);
    if (!waiter_is_waiting(&stream->waiter))
        stream_schedule(stream);
}

void work_enter_window(Work *work) {
    work_unindex(work);
    list_append(&work->stream->window, &work->in_stream);
}

void work_drop(Work *work) {
    Submitter *submitter = work->stream->submitter;
    Scheduler *scheduler = work->stream->scheduler;
    count(work, (uint64_t)-1);
    charge_refund(&work->charge);
    work_unindex(work);
    if (submitter->queued == 0)
        submitter->is_indexed = false;
    waiters_wake(&submitter->room, NULL);
    waiters_wake(&scheduler->tenant->account->work_ended, NULL);
    if (work->fan)
        list_for_each (Work, branch, &work->fan->branches, in_fan)
            leave_context(branch);
    leave_context(work);
}

static void reply(const Work *work, Link *link) {
    if (work->failure) {
        reply_with_failure(link, work->id, work->failure);
        return;
    }
    Reply reply = reply_begin(link, work->id);
    const Work *speaker = work->fan && work->fan->deputy ? work->fan->deputy : work;
    if (speaker->kind->pack)
        speaker->kind->pack(speaker, &reply.map);
    if (work->wants_time)
        pack_unsigned(pack_key(&reply.map, "time_ns"), work->time_ns);
    reply_end(&reply);
}

void work_finish(Work *work) {
    Stream *stream = work->stream;
    const Submitter *submitter = stream->submitter;
    work->kind->conclude(work);
    if (work->traced_at)
        traces_note_work(work);
    if (work->whole) {
        fan_end_branch(work);
        return;
    }
    if (work->fan)
        fan_conclude(work);
    bool is_answered = work->wants_reply && !submitter->gone;
    if (is_answered)
        reply(work, submitter->link);
    /* Only the first failure is kept: what came after it was skipped or lost because of it. */
    if (!work->wants_reply && !stream->failure)
        stream->failure = failure_ref(work->failure);
    work_drop(work);
    /* A client that has no more to hear need not wait for the rest of this turn. */
    if (is_answered && submitter->queued == 0)
        link_send(submitter->link);
}

const char *work_label(const Work *work) {
    if (work->graph)
        return "the graph";
    return work->task.kernel ? work->task.kernel->name : "the request";
}
