#include "daemon/broker/clients/precedent.h"

#include "daemon/broker/queue/kinds.h"

/* Loans, mirrors and the parts of spread buffers come and go while their names stay. */
static bool uses_only_own_buffers(const Task *task) {
    bytes_for_each (const Use, use, &task->uses) {
        const Buffer *buffer = object_as(use->object, &buffer_class);
        if (!buffer || buffer->spread || use->block->slab->heap != task->heap)
            return false;
    }
    return true;
}

/* Whether it is a launch with nothing of its own but its steps. */
static bool is_plain_launch(const Work *work) {
    const Task *task = &work->task;
    if (task->kind != TASK_LAUNCH || task->launches != 1 || work->fan || work->wants_time)
        return false;
    return !task->staging && !task->workspace && !task->copies && !task_has_results(task);
}

void precedent_set(Precedent *precedent, Text frame, const Work *work) {
    const Task *task = &work->task;
    Text request = frame_after_id(frame, MESSAGE_REQUEST, &(uint32_t){0});
    Text steps = bytes_text(&task->steps), uses = bytes_text(&task->uses);
    if (!request.data || !steps.data || !is_plain_launch(work) || !uses_only_own_buffers(task))
        return;
    if (request.length > sizeof precedent->request || steps.length > sizeof precedent->steps ||
        uses.length > sizeof precedent->uses)
        return;

    precedent->request_size = request.length;
    memcpy(precedent->request, request.data, request.length);
    precedent->catalog = work->stream->object.catalog;
    precedent->removals = precedent->catalog->removals;
    precedent->multiprocessors = task->heap->seat->facts.multiprocessors;
    precedent->stream = work->stream;
    precedent->program = task->program;
    precedent->kernel = task->kernel;
    precedent->timeout = work->timeout;
    precedent->steps_size = steps.length;
    memcpy(precedent->steps, steps.data, steps.length);
    precedent->uses_size = uses.length;
    if (uses.data)
        memcpy(precedent->uses, uses.data, uses.length);
}

static bool still_holds(const Precedent *precedent) {
    if (precedent->removals != precedent->catalog->removals)
        return false;
    const Seat *seat = precedent->stream->scheduler->seat;
    if (seat->device->devices->phase != PHASE_SERVING)
        return false;
    return precedent->multiprocessors == seat->facts.multiprocessors;
}

static bool accept_again(const Precedent *precedent, uint32_t id) {
    Error ignored;
    Work *work = work_new(precedent->stream, &task_kind, &ignored);
    if (!work)
        return false;
    Task *task = &work->task;
    task->kind = TASK_LAUNCH;
    task->launches = 1;
    task->program = program_ref(precedent->program);
    task->prints = program_prints(task->program);
    task->kernel = precedent->kernel;
    bytes_append(&task->steps, precedent->steps, precedent->steps_size);
    bytes_append(&task->uses, precedent->uses, precedent->uses_size);
    if (!task_check_whole(task, &ignored)) {
        work_free(work);
        return false;
    }
    work->method = "launch";
    work->id = id;
    work->wants_reply = true;
    work->timeout = precedent->timeout;
    work->reply_bytes = task_reply_bytes(task);
    work_accept(work);
    return true;
}

size_t precedent_follow(const Precedent *precedent, Text input) {
    uint32_t id;
    Text rest = frame_after_id(input, MESSAGE_REQUEST, &id);
    size_t size = precedent->request_size;
    if (size == 0 || rest.length < size || memcmp(rest.data, precedent->request, size) != 0)
        return 0;
    if (!still_holds(precedent) || !accept_again(precedent, id))
        return 0;
    return input.length - rest.length + size;
}
