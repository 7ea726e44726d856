/*
 * Linked into a copy of gantryd, to fail one of its allocations. The file "countdown" in its folder
 * says how many are to succeed first, or 0 for all.
 */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

static atomic_int *countdown;

__attribute__((constructor)) static void map_countdown(void) {
    int file = open("countdown", O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, sizeof *countdown) == 0)
        countdown = mmap(NULL, sizeof *countdown, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
}

static bool fails(void) {
    return *countdown > 0 && --*countdown == 0;
}

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size);

void *__wrap_malloc(size_t size) {
    return fails() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    return fails() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *old, size_t size) {
    return fails() ? NULL : __real_realloc(old, size);
}
