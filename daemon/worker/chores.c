#include "daemon/worker/chores.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "daemon/worker/kernels.h"
#include "daemon/worker/memory.h"
#include "daemon/worker/worker.h"
#include "protocol/spin.h"

enum {
    AT_ONCE = LANE_COUNT
};

static const struct {
    ChoreFunction *run;
    int lane;
} kinds[CHORE_END] = {
    [CHORE_CREATE] = {memory_create, LANE_MEMORY},
    [CHORE_IMPORT] = {memory_import, LANE_MEMORY},
    [CHORE_UNMAP] = {memory_unmap, LANE_MEMORY},
    [CHORE_FILL] = {memory_fill, LANE_MEMORY},
    [CHORE_PIN] = {memory_pin, LANE_MEMORY},
    [CHORE_UNPIN] = {memory_unpin, LANE_LOADER},
    [CHORE_COMPILE] = {modules_compile, LANE_COMPILER},
    [CHORE_LOAD] = {modules_load, LANE_LOADER},
    [CHORE_UNLOAD] = {modules_unload, LANE_LOADER},
    [CHORE_OCCUPANCY] = {kernel_occupancy, AT_ONCE},
};

static bool queue_init(ChoreQueue *queue, int flags) {
    pthread_mutex_init(&queue->lock, NULL);
    list_init(&queue->chores);
    queue->bell = eventfd(0, EFD_CLOEXEC | flags);
    return queue->bell >= 0;
}

static void queue_push(ChoreQueue *queue, Chore *chore) {
    pthread_mutex_lock(&queue->lock);
    list_append(&queue->chores, &chore->queued);
    pthread_mutex_unlock(&queue->lock);
    queue->length++;
    eventfd_write(queue->bell, 1);
}

static Chore *queue_pop(ChoreQueue *queue) {
    if (queue->length == 0)
        return NULL;
    pthread_mutex_lock(&queue->lock);
    Chore *chore = list_first(Chore, &queue->chores, queued);
    list_remove(&chore->queued);
    pthread_mutex_unlock(&queue->lock);
    queue->length--;
    return chore;
}

static void run(Worker *worker, Chore *chore) {
    const ChoreHeader *order = (const void *)chore->order;
    if (kinds[order->record.type].run(worker, chore))
        chore->error.code = GANTRY_OK;
    for (size_t i = 0; i < LENGTH(chore->descriptors); i++)
        close_descriptor(&chore->descriptors[i]);
    queue_push(&worker->chores.finished, chore);
}

static void *run_lane(void *argument) {
    Lane *lane = argument;
    cu.CtxSetCurrent(lane->worker->device.context);
    Spin spin = spin_new(lane->worker->chores.spin_budget);
    for (;;) {
        Chore *chore = queue_pop(&lane->queue);
        if (chore) {
            run(lane->worker, chore);
            spin_renew(&spin);
        } else if (!spin_again(&spin)) {
            eventfd_read(lane->queue.bell, &(eventfd_t){0});
        }
    }
    return NULL;
}

bool chores_start(Worker *worker, uint64_t spin_budget, Error *error) {
    Chores *chores = &worker->chores;
    /* Long enough to catch the next allocation of a loop, which is all that is in a hurry. */
    chores->spin_budget = MIN(spin_budget, 50 * MICROSECOND);
    bool started = queue_init(&chores->finished, EFD_NONBLOCK);
    for (Lane *lane = chores->lanes; started && lane < chores->lanes + LANE_COUNT; lane++) {
        pthread_t thread;
        lane->worker = worker;
        started = queue_init(&lane->queue, 0) &&
                  (errno = pthread_create(&thread, NULL, run_lane, lane)) == 0;
    }
    return started || refuse(error, OUT_OF_MEMORY, "cannot start a worker's threads: %m");
}

void chores_begin(Worker *worker, const ChoreHeader *order) {
    Chore *chore = malloc(sizeof *chore + order->record.size);
    if (!chore)
        worker_die(worker, &(Error){GANTRY_E_OUT_OF_MEMORY, .message = "out of host memory"});
    *chore = (Chore){.descriptors = {-1, -1}, .answer_descriptor = -1};
    memcpy(chore->order, order, order->record.size);
    for (size_t i = 0; i < order->descriptors; i++)
        chore->descriptors[i] = channel_take_descriptor(&worker->channel);

    worker->chores.unanswered++;
    int lane = kinds[order->record.type].lane;
    if (lane == AT_ONCE)
        run(worker, chore);
    else
        queue_push(&worker->chores.lanes[lane].queue, chore);
}

static void answer(Worker *worker, Chore *chore) {
    Error *error = &chore->error;
    if (error->code == GANTRY_E_FAULT)
        worker_die(worker, error);
    if (!error->code && chore->answer.failed)
        (void)refuse_no_memory(error);

    Answer head = {.ticket = ((const ChoreHeader *)chore->order)->ticket};
    if (!error->code && chore->answer_descriptor >= 0)
        head.descriptors =
            channel_send_descriptor(&worker->channel, chore->answer_descriptor, error);
    head.code = error->code;

    Bytes *out = &worker->channel.output;
    size_t start = RECORD_BEGIN(out, REPORT_ANSWER, &head);
    if (error->code)
        bytes_append(out, error->message, strlen(error->message) + 1);
    bytes_append(out, bytes_data(&chore->answer), bytes_length(&chore->answer));
    record_end(out, start);
}

bool chores_answer(Worker *worker) {
    Chore *chore = queue_pop(&worker->chores.finished);
    if (!chore)
        return false;
    worker->chores.unanswered--;
    answer(worker, chore);
    close_descriptor(&chore->answer_descriptor);
    bytes_deinit(&chore->answer);
    free(chore);
    return true;
}
