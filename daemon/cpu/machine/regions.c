/* A sorted array under a lock. Warps hold it for a turn at a time, and writers go first. */
#include "daemon/cpu/machine/regions.h"

#include <pthread.h>

static pthread_rwlock_t lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static Region *regions;
static size_t count, capacity;

void regions_hold(void) {
    pthread_rwlock_rdlock(&lock);
}

void regions_release(void) {
    pthread_rwlock_unlock(&lock);
}

static size_t first_ending_after(uint64_t address) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (regions[middle].start + regions[middle].size > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

const Region *regions_find(uint64_t address) {
    size_t at = first_ending_after(address);
    return at < count && regions[at].start <= address ? &regions[at] : NULL;
}

static CUresult insert(Region region) {
    size_t at = first_ending_after(region.start);
    if (region.size == 0 || (at < count && regions[at].start < region.start + region.size))
        return CUDA_ERROR_INVALID_VALUE;
    if (count == capacity) {
        Region *grown = reallocarray(regions, 2 * capacity + 1, sizeof *regions);
        if (!grown)
            return CUDA_ERROR_OUT_OF_MEMORY;
        regions = grown;
        capacity = 2 * capacity + 1;
    }
    memmove(&regions[at + 1], &regions[at], (count++ - at) * sizeof *regions);
    regions[at] = region;
    return CUDA_SUCCESS;
}

CUresult regions_add(Region region) {
    pthread_rwlock_wrlock(&lock);
    CUresult result = insert(region);
    pthread_rwlock_unlock(&lock);
    return result;
}

static Region *starting_at(uint64_t start) {
    size_t at = first_ending_after(start);
    return at < count && regions[at].start == start ? &regions[at] : NULL;
}

CUresult regions_change(uint64_t start, RegionKind kind) {
    pthread_rwlock_wrlock(&lock);
    Region *region = starting_at(start);
    if (region)
        region->kind = kind;
    pthread_rwlock_unlock(&lock);
    return region ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult regions_remove(uint64_t start) {
    pthread_rwlock_wrlock(&lock);
    Region *region = starting_at(start);
    if (region)
        memmove(region, region + 1, (size_t)(regions + --count - region) * sizeof *region);
    pthread_rwlock_unlock(&lock);
    return region ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
