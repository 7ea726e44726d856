/* Kernels that lean on one feature of the language each. */

__device__ __noinline__ uint32_t descend(uint32_t word, uint32_t depth) {
    if (depth == 0)
        return word;
    volatile uint32_t kept[2] = {word, ~word};
    uint32_t left = descend(mix(word, 1), depth - 1);
    return mix(left + kept[left & 1], word & 4 ? descend(word / 3, depth - 1) : 7);
}

KERNEL(recursion) {
    out[item()] = descend(in[item()], in[item()] % 6);
}

__device__ uint32_t doubled(uint32_t word) {
    return 2 * word;
}

__device__ uint32_t inverted(uint32_t word) {
    return ~word;
}

__device__ uint32_t mixed(uint32_t word) {
    return mix(word, 0);
}

__device__ uint32_t (*operations[])(uint32_t) = {doubled, inverted, mixed};

KERNEL(function_pointers) {
    uint32_t word = in[item()];
    out[item()] = operations[word / 3 % 3](operations[word % 3](word));
}

struct Record {
    int8_t small;
    double large;
    uint16_t halves[3];
};

__device__ __noinline__ Record advanced(Record record, int16_t step) {
    record.halves[step & 1] += step;
    return {(int8_t)-record.small, record.large * step, {record.halves[1], record.halves[0], 9}};
}

KERNEL(structs_by_value) {
    uint32_t word = in[item()];
    Record record = advanced({(int8_t)word, unit(word), {1, 2, 3}}, (int16_t)(word >> 16));
    out[item()] = record.small + (int32_t)record.large + record.halves[0] + 3 * record.halves[1];
}

KERNEL(local_arrays) {
    uint8_t counts[BINS] = {};
#pragma unroll 1
    for (uint32_t i = 0; i < 100; i++)
        counts[in[item() + i] % BINS]++;
    uint32_t digest = 0;
#pragma unroll 1
    for (uint32_t i = 0; i < BINS; i++)
        digest = mix(digest, counts[i]);
    out[item()] = digest;
}

KERNEL(branch_table) {
    uint32_t word = in[item()];
    asm("{ table: .branchtargets add, flip, done;\n"
        "  brx.idx %1, table;\n"
        "  add: add.u32 %0, %0, 5;\n"
        "  flip: not.b32 %0, %0;\n"
        "  done: }"
        : "+r"(word)
        : "r"(word % 3));
    out[item()] = word;
}

__device__ __noinline__ uint32_t increase(uint32_t *word) {
    *word += 1 * __isGlobal(word) + 2 * __isShared(word) + 3 * __isLocal(word);
    return *word;
}

KERNEL(generic_pointers) {
    __shared__ uint32_t shared[BLOCK];
    uint32_t local = in[item()];
    uint32_t *places[] = {&out[ITEMS + item()], &shared[threadIdx.x], &local};
    uint32_t *place = places[local % 3];
    *place = local;
    out[item()] = increase(place);
}

__constant__ int16_t primes[] = {2, -3, 5, -7, 11};
__device__ double weights[] = {0.5, 1.25, -3};
__device__ const char *words[] = {"gantry", "crane"};
__device__ double *last_weight = &weights[2];

KERNEL(module_variables) {
    uint32_t word = in[item()];
    out[item()] = (int32_t)(primes[word % 5] * weights[word % 3] * *last_weight * 4) +
                  words[word % 2][word % 5];
}

KERNEL(vector_accesses) {
    uint4 four = __ldg((const uint4 *)in + item());
    char4 bytes = ((const char4 *)in)[item()];
    short2 halves = ((const short2 *)in)[item()];
    ((uint4 *)out)[item()] = make_uint4(four.w, four.z + bytes.y, four.y + halves.y, four.x);
}

KERNEL(wide_integers) {
    const uint64_t *pair = (const uint64_t *)in + 2 * item();
    unsigned __int128 product = (unsigned __int128)pair[0] * pair[1];
    ((unsigned __int128 *)out)[item()] = (product + (product << 37)) / (pair[1] | 1);
}

KERNEL(heap) {
    uint32_t count = 1 + in[item()] % 40, digest = 0;
    volatile uint32_t *copy = (uint32_t *)malloc(count * sizeof *copy);
#pragma unroll 1
    for (uint32_t i = 0; i < count; i++)
        copy[i] = in[item() + i];
    __syncthreads();
#pragma unroll 1
    while (count--)
        digest = mix(digest, copy[count]);
    free((void *)copy);
    out[item()] = digest;
}

/* Blocks of 5x3x3 threads, so that the second warp is not full. */
KERNEL(coordinates) {
    uint32_t lane, rank = cg::this_grid().thread_rank();
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    out[rank] = threadIdx.x | threadIdx.y << 4 | threadIdx.z << 8 | blockIdx.x << 12 |
                blockIdx.y << 16 | blockIdx.z << 20 | lane << 24;
}

extern "C" __global__ void prints() {
    assert(threadIdx.x == 0);
    printf(PRINTED);
}
