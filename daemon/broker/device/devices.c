#include "daemon/broker/device/devices.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>

#include "daemon/broker/broker.h"
#include "daemon/broker/log.h"

/* Making or ending a context holds the driver's locks, so it waits until a recovery has had them.
 */
#define SPARE_DELAY (50 * MILLISECOND)
#define SPARE_RETRY (10 * SECOND)

static bool start_spare(Device *device, Error *error);

static bool is_discovering(const Devices *devices) {
    return devices->described < devices->count;
}

static bool describe(Device *device, const Ready *ready, Error *error) {
    Devices *devices = &device->broker->devices;
    device->facts = ready->device;
    device->facts.name[sizeof device->facts.name - 1] = '\0';
    devices->described++;
    log_event(LOG_INFO, "device %" PRIu32 " is %s", device->index, device->facts.name);
    if (device->index > 0)
        return true;

    devices->driver_version = ready->driver_version;
    devices->count = MIN(ready->device_count, MAX_DEVICES);
    for (size_t i = 1; i < devices->count; i++)
        if (!start_spare(&devices->all[i], error))
            return false;
    return true;
}

static void on_spare_ready(Process *spare, const Ready *ready) {
    Broker *broker = spare->device->broker;
    Error error;
    spare->device->problem.code = GANTRY_OK;
    spare->device->spare_ready_at = broker->links.now;
    broker_review_soon(broker);
    if (!is_discovering(&broker->devices) || broker->phase != BROKER_STARTING)
        return;
    if (!describe(spare->device, ready, &error))
        broker_fail(broker, &error);
    else if (!is_discovering(&broker->devices))
        broker_start_serving(broker);
}

static bool refuse_report(Process *process, const Record *report) {
    (void)process, (void)report;
    return false;
}

/* A spare has run nobody's kernel, so this can only be the driver or the loader complaining. */
static void on_spare_output(Process *spare, Text text) {
    log_event(LOG_WARNING, "a worker of device %" PRIu32 " says: %.*s", spare->device->index,
              (int)text.length, text.data);
}

static bool may_fall_back(const Broker *broker, const Error *why) {
    return broker->config.driver == DRIVER_AUTO && !broker->devices.on_cpu &&
           why->code == GANTRY_E_NOT_FOUND && access("/proc/driver/nvidia", F_OK) < 0;
}

static void on_discovery_failed(Device *device, const Error *why) {
    Broker *broker = device->broker;
    Error error = *why;
    if (may_fall_back(broker, why)) {
        log_event(LOG_NOTICE, "no NVIDIA driver is installed, so kernels run on the CPU device, "
                              "which is far slower");
        broker->devices.on_cpu = true;
        if (start_spare(device, &error))
            return;
    }
    error_prefix(&error, "cannot use device %" PRIu32 ": ", device->index);
    if (!broker->devices.on_cpu)
        error_append(&error, device->index ? "; CUDA_VISIBLE_DEVICES can leave it out"
                                           : "; --driver cpu runs without a GPU");
    broker_fail(broker, &error);
}

static void on_spare_ended(Process *spare, const Error *why) {
    Device *device = spare->device;
    Broker *broker = device->broker;
    device->spare = NULL;
    device->spare_due = broker->links.now + (spare->ready ? SPARE_DELAY : SPARE_RETRY);
    broker_review_soon(broker);
    if (broker->phase == BROKER_STARTING) {
        on_discovery_failed(device, why);
    } else if (broker->phase == BROKER_SERVING) {
        log_event(LOG_WARNING, "device %" PRIu32 " lost its spare: %s", device->index,
                  why->message);
        if (!spare->ready)
            device->problem = *why;
    }
}

static bool start_spare(Device *device, Error *error) {
    static const ProcessOwner owner = {on_spare_ready, refuse_report, .output = on_spare_output,
                                       .ended = on_spare_ended};
    device->spare = process_start(device, &owner, error);
    return device->spare;
}

/* In a build tree and in an installation alike, it lies in lib/gantry beside this program's bin. */
static bool open_part(const char *name, int *descriptor, Error *error) {
    char program[PATH_MAX], path[2 * PATH_MAX];
    int status = uv_exepath(program, &(size_t){sizeof program});
    if (status < 0)
        return refuse(error, NOT_FOUND, "cannot find this program: %s", uv_strerror(status));
    snprintf(path, sizeof path, "%s/lib/gantry/%s", dirname(dirname(program)), name);
    *descriptor = open(path, O_RDONLY | O_CLOEXEC);
    return *descriptor >= 0 || refuse(error, NOT_FOUND, "cannot open %s: %m", path);
}

bool devices_discover(Broker *broker, Error *error) {
    Devices *devices = &broker->devices;
    for (uint32_t i = 0; i < MAX_DEVICES; i++) {
        devices->all[i].broker = broker;
        devices->all[i].index = i;
        meter_init(&devices->all[i].memory);
    }
    arena_init(&devices->arenas[DEVICE_MEMORY], DEVICE_ARENA, ARENA_SIZE);
    arena_init(&devices->arenas[HOST_MEMORY], HOST_ARENA, ARENA_SIZE);
    devices->count = 1;
    devices->on_cpu = broker->config.driver == DRIVER_CPU;

    char cpu_devices[32];
    snprintf(cpu_devices, sizeof cpu_devices, "%" PRIu64, broker->config.cpu_devices);
    setenv("GANTRY_CPU_DEVICES", cpu_devices, true);
    /* A kernel that is loaded lazily waits, at its first launch, for all that are running. */
    setenv("CUDA_MODULE_LOADING", "EAGER", true);
    /* Streams beyond this many share hardware queues, and so wait for each other. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", false);
    return open_part("gantry-worker", &devices->worker_program, error) &&
           open_part("libgantry-cpu.so", &devices->cpu_library, error) &&
           start_spare(&devices->all[0], error);
}

bool devices_check_index(const Devices *devices, uint64_t index, Error *error) {
    return index < devices->count ||
           refuse(error, NOT_FOUND, "there is no device %" PRIu64 "; the last is device %zu", index,
                  devices->count - 1);
}

static uint64_t review_spare(Device *device) {
    const Broker *broker = device->broker;
    Process *spare = device->spare;
    uint64_t waited = broker->links.now - device->spare_ready_at, linger = broker->config.linger;
    if (broker->phase > BROKER_SERVING)
        process_kill(spare);
    else if (spare->ready && waited >= linger)
        process_pause(spare);
    else if (spare->ready)
        return MIN(linger - waited, 60 * SECOND);
    return UNLIMITED;
}

static uint64_t review(Device *device) {
    uint64_t now = device->broker->links.now;
    if (device->spare && !device->corpse)
        return review_spare(device);
    if (now < device->spare_due && device->broker->phase == BROKER_SERVING)
        return device->spare_due - now;
    if (device->corpse) {
        process_kill(device->corpse);
    } else if (device->broker->phase == BROKER_SERVING && !start_spare(device, &device->problem)) {
        device->spare_due = now + SPARE_RETRY;
        return SPARE_RETRY;
    }
    return UNLIMITED;
}

uint64_t devices_review(Broker *broker) {
    uint64_t next = UNLIMITED;
    for (size_t i = 0; i < broker->devices.count; i++) {
        uint64_t wanted = review(&broker->devices.all[i]);
        next = MIN(next, wanted);
    }
    return next;
}

Process *device_take_worker(Device *device, const ProcessOwner *owner, Error *error) {
    Process *worker = device->spare ?: process_start(device, owner, error);
    if (worker)
        worker->owner = owner;
    device->spare = NULL;
    device->spare_due = device->broker->links.now + SPARE_DELAY;
    broker_review_soon(device->broker);
    return worker;
}

static void ignore_output(Process *corpse, Text text) {
    (void)corpse, (void)text;
}

static void on_buried(Process *corpse, const Error *why) {
    (void)why;
    corpse->device->corpse = NULL;
    broker_review_soon(corpse->device->broker);
}

bool device_can_bury(const Device *device) {
    return device->spare && device->spare->ready && !device->corpse;
}

void device_bury(Device *device, Process *worker) {
    static const ProcessOwner owner = {
        .report = refuse_report, .output = ignore_output, .ended = on_buried};
    worker->owner = &owner;
    worker->context = NULL;
    device->corpse = worker;
    device->spare_due = device->broker->links.now + SPARE_DELAY;
    broker_review_soon(device->broker);
}

bool device_affords(const Device *device, uint64_t size, uint64_t returning, Error *error) {
    uint64_t total = device->facts.memory;
    uint64_t used = MIN(device->memory.used + device->broker->config.context_memory, total);
    return meter_has_room(used - MIN(returning, used), size, total) ||
           refuse(error, OUT_OF_MEMORY,
                  "out of device memory: %" PRIu64 " bytes are needed, and %" PRIu64 " of %" PRIu64
                  " on device %" PRIu32 " are free",
                  size, total - used, total, device->index);
}
