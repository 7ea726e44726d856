#include "daemon/broker/queue/kinds.h"

/* Whether it did not run, or may not have, although nothing was wrong with it. */
static bool was_passed_over(const Work *work) {
    /* The worker skips what follows a failure that it has seen itself. */
    if (work->failure)
        return work->failure->error.code == GANTRY_E_SKIPPED;
    return work->sequence == 0;
}

static void blame_stream(Work *work) {
    work_fail(work, failure_skipped(work->stream->failure, "earlier work on its stream failed, and "
                                                           "no sync has reported that yet"));
}

/* Says whether it ran to its end. If it did not, it has a failure now. */
static bool settle(Work *work) {
    if (work->stream->failure && was_passed_over(work))
        blame_stream(work);
    return !work->failure;
}

/* Tasks */

static bool task_work_ready(Work *work, Setback *setback) {
    return work->task.program ? program_ready(work->task.program, setback) : true;
}

static void submit_task(Work *work) {
    const Task *task = &work->task;
    if (task->kernel)
        task->kernel->usage.launches += task->launches;
}

static void conclude_task(Work *work) {
    Error complaint;
    if (!settle(work))
        return;
    if (!task_conclude(&work->task, &complaint))
        work->failure = failure_new(&complaint);
}

static void pack_task(const Work *work, Container *reply) {
    task_pack(&work->task, reply);
}

const WorkKind task_kind = {.runs_steps = true,
                            .ready = task_work_ready,
                            .submit = submit_task,
                            .conclude = conclude_task,
                            .pack = pack_task};

/* Replays */

/* Its changes hold for later replays too, even if it is then skipped or cancelled. */
static void accept_replay(Work *work) {
    Graph *graph = work->graph;
    if (work->script == graph->latest)
        return;
    work->weight += work->script->charge.amount;
    script_unref(&graph->latest);
    graph->latest = script_ref(work->script);
}

static bool replay_ready(Work *work, Setback *setback) {
    return graph_ready(work->graph, work->stream, setback);
}

static void submit_replay(Work *work) {
    const Stream *stream = work->stream;
    bool is_alone = stream->scheduler->active_count == 1 && stream->window_count == 0;
    work->is_unrolled = !graph_begin_replay(work->graph, work->script, stream, is_alone);
    /* Later work waits for the end of these, so that must not be put off. */
    if (work->graph->staged || work->is_unrolled)
        work->flags |= WORK_AWAITED;
}

static void conclude_replay(Work *work) {
    Error complaint;
    if (!settle(work))
        return;
    if (!graph_conclude(work->graph, &complaint))
        work->failure = failure_new(&complaint);
}

static void pack_replay(const Work *work, Container *reply) {
    graph_pack(work->graph, reply);
}

static void leave_replay(Work *work) {
    if (work->sequence)
        graph_end_replay(work->graph);
}

const WorkKind replay_kind = {.runs_steps = true,
                              .accept = accept_replay,
                              .ready = replay_ready,
                              .submit = submit_replay,
                              .conclude = conclude_replay,
                              .pack = pack_replay,
                              .leave = leave_replay};

/* Records */

static void accept_record(Work *work) {
    milestone_unref(&work->event->latest);
    work->event->latest = milestone_ref(work->milestone);
    work->event = NULL;
}

static void submit_record(Work *work) {
    milestone_submit(work->milestone, stream_slot_index(work->stream), work->sequence);
}

/* It stands for all the work before it, so it fails with that even if the device got past it. */
static void conclude_record(Work *work) {
    if (settle(work) && work->stream->failure)
        blame_stream(work);
}

static void leave_record(Work *work) {
    milestone_end(work->milestone, work->failure);
}

const WorkKind record_kind = {.is_always_awaited = true,
                              .accept = accept_record,
                              .submit = submit_record,
                              .conclude = conclude_record,
                              .leave = leave_record};

/* Waits */

static bool awaits(const Work *work, MilestoneState state) {
    return work->milestone && work->milestone->state == state;
}

static bool record_has_failed(const Work *work) {
    return awaits(work, MILESTONE_ENDED) && work->milestone->failure;
}

/* A device sees only its own markers, so for another's the broker does the waiting. */
static bool is_running_elsewhere(const Work *work) {
    return awaits(work, MILESTONE_SUBMITTED) && work->milestone->device != work->task.device;
}

static bool wait_ready(Work *work, Setback *setback) {
    if (awaits(work, MILESTONE_QUEUED) || is_running_elsewhere(work))
        return wait_for(setback, &work->milestone->waiters);
    /* So that submitting it cannot fail. */
    if (!bytes_reserve(&work->task.steps, sizeof(WaitStep)))
        return refuse_no_memory(&setback->error);
    return true;
}

static void submit_wait(Work *work) {
    if (awaits(work, MILESTONE_SUBMITTED))
        RECORD_APPEND(&work->task.steps, STEP_WAIT, &work->milestone->place);
}

static bool wait_is_blocked(const Work *work) {
    return awaits(work, MILESTONE_SUBMITTED);
}

static void conclude_wait(Work *work) {
    bool passed_over = was_passed_over(work);
    if (passed_over && work->stream->failure)
        blame_stream(work);
    else if (record_has_failed(work) && (passed_over || !work->failure))
        work_fail(work, failure_skipped(work->milestone->failure, "the event's record failed"));
}

const WorkKind wait_kind = {.is_moot = record_has_failed,
                            .ready = wait_ready,
                            .submit = submit_wait,
                            .is_blocked = wait_is_blocked,
                            .conclude = conclude_wait};

/* Syncs */

static bool sync_is_moot(const Work *work) {
    return work->stream->window_count == 0;
}

static bool was_withdrawn(const Work *work) {
    return failure_is(work->failure, GANTRY_E_CANCELLED) ||
           failure_is(work->failure, GANTRY_E_DISCONNECTED);
}

static void conclude_sync(Work *work) {
    Stream *stream = work->stream;
    /* Without a reply it can report nothing, and so leaves the stream spoilt. */
    if (!work->wants_reply) {
        failure_unref(&work->failure);
    } else if (!was_withdrawn(work)) {
        work_fail(work, stream->failure);
        stream->failure = NULL;
    }
}

const WorkKind sync_kind = {.is_always_awaited = true,
                            .answers_for_stream = true,
                            .is_moot = sync_is_moot,
                            .conclude = conclude_sync};
