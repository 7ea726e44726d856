/* Next fit over runs of granules. The books are kept apart, where a stray write cannot reach. */
#include "daemon/cpu/machine/heap.h"

#include <pthread.h>

#include "daemon/cpu/machine/regions.h"

enum {
    HEAP_BYTES = 8 << 20,
    GRANULE = 16,
    GRANULES = HEAP_BYTES / GRANULE
};

/* At the first granule of each run; zero at the others. */
typedef struct {
    uint32_t length : 31, in_use : 1;
} Run;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Alignas(GRANULE) uint8_t heap[HEAP_BYTES];
static Run runs[GRANULES];
static uint32_t rover;

static void set_run(uint32_t at, uint32_t length, bool in_use) {
    runs[at] = (Run){length & INT32_MAX, in_use};
}

CUresult heap_open(void) {
    set_run(0, GRANULES, false);
    return regions_add((Region){(uintptr_t)heap, sizeof heap, REGION_WRITABLE});
}

static void absorb_free_runs(uint32_t at) {
    for (uint32_t next; (next = at + runs[at].length) < GRANULES && !runs[next].in_use;) {
        set_run(at, (uint32_t)(runs[at].length + runs[next].length), false);
        set_run(next, 0, false);
    }
}

/* Leaves the rover at the start of a run, or at the end. */
static uint64_t take_from(uint32_t start, uint32_t length) {
    for (rover = start; rover < GRANULES; rover += runs[rover].length) {
        uint32_t at = rover;
        if (runs[at].in_use)
            continue;
        absorb_free_runs(at);
        uint32_t room = runs[at].length;
        if (room < length)
            continue;
        if (room > length)
            set_run(at + length, room - length, false);
        set_run(at, length, true);
        rover += length;
        return (uintptr_t)&heap[at * GRANULE];
    }
    return 0;
}

uint64_t heap_allocate(uint64_t size) {
    if (size > HEAP_BYTES)
        return 0;
    uint32_t length = (uint32_t)MAX(howmany(size, GRANULE), 1);
    pthread_mutex_lock(&lock);
    uint64_t address = take_from(rover, length) ?: take_from(0, length);
    pthread_mutex_unlock(&lock);
    return address;
}

bool heap_free(uint64_t address) {
    uint64_t offset = address - (uintptr_t)heap;
    if (offset >= HEAP_BYTES || offset % GRANULE)
        return false;
    pthread_mutex_lock(&lock);
    bool was_in_use = runs[offset / GRANULE].in_use;
    runs[offset / GRANULE].in_use = false;
    pthread_mutex_unlock(&lock);
    return was_in_use;
}
