#include "daemon/worker/slots.h"

#include <stdio.h>

#include "daemon/worker/steps.h"
#include "daemon/worker/worker.h"
#include "protocol/memfd.h"

enum {
    /* A marker costs about half a launch, so work that nobody awaits shares one. */
    MARKER_INTERVAL = SLOT_WINDOW / 2,
};

bool slots_init(Worker *worker, Error *error) {
    Marker *markers = memfd_map(WORKER_MARKERS, MARKERS_SIZE, error);
    if (!markers)
        return false;
    CUdeviceptr on_device = 0;
    CUresult result = cu.MemHostRegister(markers, MARKERS_SIZE, CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result == CUDA_SUCCESS)
        result = cu.MemHostGetDevicePointer(&on_device, markers, 0);
    if (!driver_check(result, "pinning the markers", error))
        return false;

    Slot *slots = worker->slots.all;
    for (size_t i = 0; i < SLOT_COUNT; i++) {
        slots[i].word = &markers[i].ended;
        slots[i].word_on_device = on_device + i * sizeof *markers;
    }
    return device_new_stream(&worker->device, 0, &slots[0].streams[0], error);
}

static void insist(Worker *worker, CUresult result, const char *doing) {
    Error error;
    if (!driver_check(result, doing, &error))
        worker_die(worker, &error);
}

void slots_expect_assertions(Worker *worker) {
    if (worker->device.ready.device.is_under_mps)
        worker->slots.marking_kernel =
            modules_find(&worker->modules, BUILTIN_MODULE)->kernels[BUILTIN_MARK];
}

static CUresult write_marker(const Slots *slots, const Slot *slot) {
    MarkParams params = {slot->word_on_device, slot->marked};
    if (!slots->marking_kernel)
        return cu.StreamWriteValue64(slot->stream, params.word, params.value, 0);
    CUlaunchConfig config = {1, 1, 1, 1, 1, 1, .hStream = slot->stream};
    return cu.LaunchKernelEx(&config, slots->marking_kernel, (void *[]){&params}, NULL);
}

static void mark(Worker *worker, Slot *slot) {
    if (slot->marked == slot->submitted)
        return;
    slot->marked = slot->submitted;
    insist(worker, write_marker(&worker->slots, slot), "marking the end of work");
}

void slots_warm_up(Worker *worker) {
    /* The first slot is the one that is lent next. */
    const Slot *slot = &worker->slots.all[0];
    if (!slot->stream)
        return;
    shuttles_warm_up(&worker->shuttles, slot->stream);
    CUdeviceptr unread = slot->word_on_device + offsetof(Marker, unread);
    insist(worker, cu.StreamWriteValue64(slot->stream, unread, 0, 0), "warming up");
}

void slots_mark(Worker *worker) {
    for (size_t i = 0; i < worker->slots.busy_count; i++)
        mark(worker, worker->slots.busy[i]);
}

bool slots_wait(Slots *slots, const WaitStep *step, CUstream stream, Error *error) {
    const Slot *other = &slots->all[step->slot];
    if (other->spoiled_from && other->spoiled_from < step->sequence)
        return refuse(error, SKIPPED, "the event's record was skipped");
    return driver_check(cu.StreamWaitValue64(stream, other->word_on_device, step->sequence,
                                             CU_STREAM_WAIT_VALUE_GEQ),
                        "waiting for an event", error);
}

static bool record_event(CUevent *event, CUstream stream, Error *error) {
    const char *doing = "recording an event";
    return (*event || driver_check(cu.EventCreate(event, CU_EVENT_DEFAULT), doing, error)) &&
           driver_check(cu.EventRecord(*event, stream), doing, error);
}

static bool run(Worker *worker, Slot *slot, const WorkCommand *work, Error *error) {
    if (slot->spoiled_from)
        return refuse(error, SKIPPED, "earlier work failed");

    Bracket *bracket = &slot->brackets[work->sequence % SLOT_WINDOW];
    uint32_t flags = work->flags & (WORK_TIMED | WORK_PRINTS);
    if ((flags & WORK_TIMED && !record_event(&bracket->start, slot->stream, error)) ||
        !steps_run(worker, RECORD_TAIL(work), work->slot, slot->stream, error) ||
        (flags && !record_event(&bracket->stop, slot->stream, error)))
        return false;
    bracket->flags = flags;
    bracket->sequence = work->sequence;
    return true;
}

static void report_failure(Worker *worker, const WorkCommand *work, const Error *error) {
    if (error->code == GANTRY_E_FAULT)
        worker_die(worker, error);
    WorkReport report = {.slot = work->slot, .sequence = work->sequence, .code = error->code};
    Bytes *out = &worker->channel.output;
    size_t start = RECORD_BEGIN(out, REPORT_FAILURE, &report);
    bytes_append(out, error->message, strlen(error->message));
    record_end(out, start);
    worker_flush(worker);
}

void slots_submit(Worker *worker, const WorkCommand *work) {
    Slots *slots = &worker->slots;
    Slot *slot = &slots->all[work->slot];
    Error error;
    if (work->flags & WORK_FRESH) {
        CUstream *stream = &slot->streams[work->priority];
        if (!*stream && !device_new_stream(&worker->device, work->priority, stream, &error))
            worker_die(worker, &error);
        slot->stream = *stream;
        slot->spoiled_from = 0;
    }
    if (slot->ended == slot->submitted)
        slots->busy[slots->busy_count++] = slot;
    if (work->flags & WORK_LIMITED)
        mark(worker, slot);

    if (!run(worker, slot, work, &error)) {
        report_failure(worker, work, &error);
        if (work->flags & WORK_SPOILS && !slot->spoiled_from)
            slot->spoiled_from = work->sequence;
    }
    slot->submitted = work->sequence;
    if (work->flags & (WORK_AWAITED | WORK_LIMITED) ||
        slot->submitted - slot->marked >= MARKER_INTERVAL)
        mark(worker, slot);
}

/* Neither call waits, since the work has ended; both fail only after a fault, which shows soon. */
static void close_bracket(Worker *worker, Bracket *bracket, WorkReport report) {
    if (bracket->sequence != report.sequence)
        return;
    /* This is what makes the driver print; the broker reads the text before it replies. */
    if (bracket->flags & WORK_PRINTS) {
        cu.EventSynchronize(bracket->stop);
        fflush(stdout);
    }
    float milliseconds;
    if (bracket->flags & WORK_TIMED &&
        cu.EventElapsedTime(&milliseconds, bracket->start, bracket->stop) == CUDA_SUCCESS) {
        report.nanoseconds = (uint64_t)((double)milliseconds * MILLISECOND);
        RECORD_APPEND(&worker->channel.output, REPORT_TIME, &report);
    }
}

static bool report_slot(Worker *worker, Slot *slot) {
    /* A stray kernel can write the word too. */
    uint64_t ended = *slot->word;
    if (ended <= slot->ended || ended > slot->marked)
        return false;

    WorkReport report = {.slot = (uint32_t)(slot - worker->slots.all)};
    while (slot->ended < ended) {
        report.sequence = ++slot->ended;
        close_bracket(worker, &slot->brackets[slot->ended % SLOT_WINDOW], report);
    }
    RECORD_APPEND(&worker->channel.output, REPORT_PROGRESS, &report);
    return true;
}

bool slots_report(Worker *worker) {
    Slots *slots = &worker->slots;
    bool any = false;
    for (size_t i = slots->busy_count; i--;) {
        Slot *slot = slots->busy[i];
        any |= report_slot(worker, slot);
        if (slot->ended == slot->submitted)
            slots->busy[i] = slots->busy[--slots->busy_count];
    }
    return any;
}

void slots_check_health(Worker *worker) {
    if (worker->slots.busy_count == 0)
        return;
    CUresult result = cu.StreamQuery(worker->slots.busy[0]->stream);
    if (result != CUDA_ERROR_NOT_READY)
        insist(worker, result, "waiting for work");
}
