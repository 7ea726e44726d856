/*
 * A client's last awaited launch, as it came and as it was planned. If the same bytes come again,
 * they need neither decoding nor planning, which are most of what a launch costs the broker.
 *
 * A plan follows from those bytes, the objects that they refer to, the device's facts and the
 * config. A precedent holds no references, so it lapses as soon as any name or handle of its domain
 * goes; and also when the domain's share or the config changes.
 */
#pragma once

#include "daemon/broker/queue/work.h"

typedef struct {
    size_t request_size; /* 0 if there is none */
    char request[512];   /* what follows the id in its frame */
    const Catalog *catalog;
    uint64_t removals; /* as the catalogue had counted them */
    uint32_t multiprocessors;

    Stream *stream;
    Program *program;
    Kernel *kernel;
    uint64_t timeout;
    size_t steps_size, uses_size;
    char steps[512], uses[16 * sizeof(Use)];
} Precedent;

/* `work` has been planned from `frame`, and is about to be accepted. Only some can be repeated. */
void precedent_set(Precedent *precedent, Text frame, const Work *work);

static inline void precedent_forget(Precedent *precedent) {
    precedent->request_size = 0;
}

/* If the input begins with the same request, accepts that and gives its length. Otherwise 0. */
size_t precedent_follow(const Precedent *precedent, Text input);
