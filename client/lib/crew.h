/* One thread copies memory several times slower than a GPU's link does, so a few share the job. */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "protocol/base.h"

typedef struct {
    pthread_t thread;
    sem_t start, done;
    void *to; /* NULL: go home */
    const void *from;
    size_t size;
} Hand;

/* All zeros is the calling thread alone. */
typedef struct {
    Hand hands[3];
    size_t count;
} Crew;

/* Starts as many threads as the machine has to spare, which may be none. */
void crew_hire(Crew *crew);
void crew_dismiss(Crew *crew);

void crew_copy(Crew *crew, void *to, const void *from, size_t size);
