/* Eight processes that each launch and wait: through the daemon, with own contexts, and under MPS.
 */
#include <pthread.h>
#include <stdio.h>

#include "tests/bench/speed/bench.h"

enum {
    CLIENTS = 8,
    SLICES = 100,
    SLICE = 10 * MILLISECOND,
};

static const uint64_t durations[] = {10 * MICROSECOND, 100 * MICROSECOND};

typedef struct {
    pthread_barrier_t start;
    uint64_t began;
    _Atomic uint64_t launches[LENGTH(durations)][SLICES];
} Crowd;

static void take_part(Crowd *crowd, const Daemon *daemon) {
    Served served = daemon ? served_open(daemon, NULL) : (Served){0};
    Direct direct = daemon ? (Direct){0} : direct_open();
    uint64_t total = 0;
    for (size_t i = 0; i < LENGTH(durations); i++) {
        uint64_t counts[SLICES] = {0};
        if (pthread_barrier_wait(&crowd->start))
            crowd->began = now_ns() + 10 * SLICE;
        pthread_barrier_wait(&crowd->start);
        for (uint64_t began = crowd->began, now = 0; now < began + SLICES * SLICE; total++) {
            if (now >= began)
                counts[(now - began) / SLICE]++;
            if (daemon) {
                served_work(&served, 1, durations[i], NULL);
            } else {
                direct_work(&direct, durations[i]);
                CU(cuStreamSynchronize(direct.stream));
            }
            now = now_ns();
        }
        for (size_t slice = 0; slice < SLICES; slice++)
            crowd->launches[i][slice] += counts[slice];
    }
    if (daemon)
        served_expect_launches(&served, total);
    else
        direct_expect_launches(&direct, total);
}

/* A sample is the time in which the crowd got through a thousand launches, over one slice. */
static void time_crowd(const Daemon *daemon, Samples *samples[LENGTH(durations)]) {
    Crowd *crowd = shared_zeros(sizeof *crowd);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&crowd->start, &shared, CLIENTS);
    pid_t children[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++)
        IN_CHILD (children[i]) {
            alarm(60);
            take_part(crowd, daemon);
        }
    for (size_t i = 0; i < CLIENTS; i++)
        await_child(children[i]);
    for (size_t i = 0; i < LENGTH(durations); i++) {
        samples[i] = samples_new();
        for (size_t slice = 0; slice < SLICES; slice++)
            samples_add(samples[i], 1000 * (uint64_t)SLICE / MAX(crowd->launches[i][slice], 1));
    }
}

static void stop_mps(void) {
    if (getenv("CUDA_MPS_PIPE_DIRECTORY") && system("echo quit | nvidia-cuda-mps-control"))
        warnx("cannot stop MPS");
    unsetenv("CUDA_MPS_PIPE_DIRECTORY");
}

void measure_crowds(const Daemon *daemon) {
    Samples *gantry[LENGTH(durations)], *own[LENGTH(durations)], *mps[LENGTH(durations)];
    time_crowd(daemon, gantry);
    time_crowd(NULL, own);

    setenv("CUDA_MPS_PIPE_DIRECTORY", daemon->folder, true);
    setenv("CUDA_MPS_LOG_DIRECTORY", daemon->folder, true);
    if (system("nvidia-cuda-mps-control -d >&2"))
        errx(EXIT_FAILURE, "cannot start MPS");
    atexit(stop_mps);
    time_crowd(NULL, mps);
    stop_mps();

    const char *small = "8 clients, 10 µs kernels, a launch";
    report((Measure){small, "own contexts", .min_speed_ratio = 28, .per = 1000}, gantry[0], own[0]);
    report((Measure){small, "MPS", .min_speed_ratio = 0.5, .per = 1000}, gantry[0], mps[0]);
    report((Measure){"8 clients, 100 µs kernels, a launch", "MPS", .min_speed_ratio = 0.97,
                     .per = 1000},
           gantry[1], mps[1]);
}
