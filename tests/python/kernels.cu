/* Kernels that report what Python gave them. */
#include <gantry/kernel.cuh>

__device__ unsigned tally;
__constant__ float weights[3];

extern "C" __global__ void bump(unsigned by) {
    atomicAdd(&tally, by);
}

extern "C" __global__ void weigh(float *values) {
    values[threadIdx.x] *= weights[threadIdx.x];
}

extern "C" __global__ void echo(double *seen, bool flag, short small, int medium, long long large,
                                float single, double wide, const int *maybe) {
    const double all[] = {double(flag), double(small), double(medium),       double(large),
                          single,       wide,          maybe ? *maybe : -1.0};
    for (double value : all)
        *seen++ = value;
}

struct Particle {
    char tag;
    double mass;
    float2 place;
};

extern "C" __global__ void unpack(double *seen, Particle particle) {
    seen[0] = particle.tag, seen[1] = particle.mass;
    seen[2] = particle.place.x, seen[3] = particle.place.y;
}

struct Target {
    short value;
    int *where;
};

extern "C" __global__ void deliver(Target target) {
    *target.where = target.value;
}

extern "C" __global__ void bits(unsigned short *seen, ushort1 half) {
    *seen = half.x;
}

extern "C" __global__ void survey(gantry::view<const int> x, gantry::reducer<int> first,
                                  gantry::reducer<int, GANTRY_ARGMAX> second) {
    gantry::accumulator any(first);
    gantry::accumulator largest(second);
    gantry::loop<gantry::striding<gantry::grid>>(x.size(), [&](long long i) {
        any.add(x[i]);
        largest.add(x[i], i);
    });
}

struct Census {
    using type = int2;
    static __device__ type identity() {
        return {0, 0};
    }
    static __device__ type combine(type a, type b) {
        return {a.x + b.x, a.y + b.y};
    }
};

extern "C" __global__ void census(gantry::hierarchy launch, gantry::custom_reducer<Census> result) {
    gantry::accumulator both(result);
    both.add(int2{1, int(launch.rank())});
}

/* flags[0] opens it. flags[1] is 1 while it waits, then 2 if it was opened or 3 if it gave up. */
extern "C" __global__ void hold(volatile int *flags) {
    auto now = [] {
        unsigned long long time;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
        return time;
    };
    flags[1] = 1;
    __threadfence_system();
    for (auto limit = now() + 10'000'000'000; !flags[0] && now() < limit;)
        __nanosleep(200'000);
    flags[1] = flags[0] ? 2 : 3;
}

extern "C" __global__ void fall(int *) {
    __trap();
}

extern "C" __global__ void greet(int number) {
    printf("h\xc3\xa9llo %d\n", number);
}

namespace shapes {
template <typename T> __global__ void twice(T *x) {
    x[threadIdx.x] *= 2;
}
template __global__ void twice<int>(int *);
template __global__ void twice<float>(float *);

__global__ void lone(int *x) {
    *x = 7;
}
} // namespace shapes
