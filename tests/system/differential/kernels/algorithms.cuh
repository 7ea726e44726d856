/* Kernels of the kind that people write. */

KERNEL(saxpy) {
    uint32_t i = item();
    if (i < ITEMS - 3)
        ((float *)out)[i] = fmaf(2.5f, unit(in[i]), unit(in[ITEMS + i]));
}

KERNEL(bitonic_sort) {
    __shared__ uint32_t keys[BLOCK];
    uint32_t self = threadIdx.x;
    keys[self] = in[item()];
#pragma unroll 1
    for (uint32_t run = 2; run <= BLOCK; run *= 2) {
        for (uint32_t gap = run / 2; gap > 0; gap /= 2) {
            __syncthreads();
            uint32_t other = self ^ gap, mine = keys[self], theirs = keys[other];
            __syncthreads();
            keys[self] = (self < other) == !(self & run) ? min(mine, theirs) : max(mine, theirs);
        }
    }
    out[item()] = keys[self];
}

__device__ uint32_t scan_block(uint32_t value) {
    __shared__ uint32_t totals[32];
    uint32_t lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    for (uint32_t gap = 1; gap < 32; gap *= 2) {
        uint32_t earlier = __shfl_up_sync(WHOLE_WARP, value, gap);
        value += lane >= gap ? earlier : 0;
    }
    if (lane == 31)
        totals[warp] = value;
    __syncthreads();
    return value + __reduce_add_sync(WHOLE_WARP, lane < warp ? totals[lane] : 0);
}

/* Each block waits for the total of those before it. */
KERNEL(chained_scan) {
    __shared__ uint32_t before;
    volatile uint32_t *totals = out + ITEMS, *ready = totals + BLOCKS;
    uint32_t sum = scan_block(in[item()]), block = blockIdx.x;
    if (threadIdx.x == BLOCK - 1) {
        spin_until([&] { return block == 0 || ready[block - 1]; });
        __threadfence();
        before = block ? totals[block - 1] : 0;
        totals[block] = before + sum;
        __threadfence();
        ready[block] = 1;
    }
    __syncthreads();
    out[item()] = before + sum;
}

KERNEL(compact) {
    uint32_t word = in[item()], lane = threadIdx.x % 32;
    uint32_t kept = __ballot_sync(WHOLE_WARP, word % 3 == 0);
    if (kept >> lane & 1)
        out[item() - lane + __popc(kept & ((1u << lane) - 1))] = word;
}

KERNEL(matrix_product) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    uint32_t x = threadIdx.x, y = threadIdx.y;
    uint32_t column = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;
    float sum = 0;
#pragma unroll 1
    for (uint32_t start = 0; start < SIDE; start += TILE) {
        left[y][x] = unit(in[row * SIDE + start + x]);
        right[y][x] = unit(in[ITEMS + (start + y) * SIDE + column]);
        __syncthreads();
        for (uint32_t k = 0; k < TILE; k++)
            sum = fmaf(left[y][k], right[k][x], sum);
        __syncthreads();
    }
    ((float *)out)[row * SIDE + column] = sum;
}

KERNEL(stencil) {
    constexpr uint32_t WIDE = TILE + 2;
    __shared__ float tile[WIDE][WIDE];
    uint32_t left = blockIdx.x * TILE, top = blockIdx.y * TILE;
    for (uint32_t i = threadIdx.y * TILE + threadIdx.x; i < WIDE * WIDE; i += TILE * TILE) {
        uint32_t row = (top + i / WIDE - 1) % SIDE, column = (left + i % WIDE - 1) % SIDE;
        tile[i / WIDE][i % WIDE] = unit(in[row * SIDE + column]);
    }
    __syncthreads();
    uint32_t x = threadIdx.x + 1, y = threadIdx.y + 1;
    float around = tile[y - 1][x] + tile[y + 1][x] + tile[y][x - 1] + tile[y][x + 1];
    ((float *)out)[(top + y - 1) * SIDE + left + x - 1] = (around + tile[y][x]) / 5;
}

KERNEL(transpose) {
    extern __shared__ uint32_t padded[];
    padded[threadIdx.y * (TILE + 1) + threadIdx.x] =
        in[(blockIdx.y * TILE + threadIdx.y) * SIDE + blockIdx.x * TILE + threadIdx.x];
    __syncthreads();
    out[(blockIdx.x * TILE + threadIdx.y) * SIDE + blockIdx.y * TILE + threadIdx.x] =
        padded[threadIdx.x * (TILE + 1) + threadIdx.y];
}

/* A row to a warp. */
KERNEL(softmax) {
    float value = 4 * unit(in[item()]), largest = value;
    for (uint32_t gap = 16; gap > 0; gap /= 2)
        largest = fmaxf(largest, __shfl_xor_sync(WHOLE_WARP, largest, gap));
    float weight = __expf(value - largest), total = weight;
    for (uint32_t gap = 16; gap > 0; gap /= 2)
        total += __shfl_xor_sync(WHOLE_WARP, total, gap);
    ((float *)out)[item()] = __fdividef(weight, total);
}

KERNEL(histogram) {
    __shared__ uint32_t bins[BINS];
    if (threadIdx.x < BINS)
        bins[threadIdx.x] = 0;
    __syncthreads();
    for (uint32_t i = item(); i < 4 * WORDS; i += ITEMS)
        atomicAdd(&bins[((const uint8_t *)in)[i] % BINS], 1);
    __syncthreads();
    if (threadIdx.x < BINS)
        atomicAdd(&out[threadIdx.x], bins[threadIdx.x]);
}

KERNEL(gravity) {
    double x = unit(in[item()]), y = unit(in[ITEMS + item()]), pull = 0;
#pragma unroll 2
    for (uint32_t j = 0; j < SIDE; j++) {
        double dx = unit(in[j]) - x, dy = unit(in[ITEMS + j]) - y;
        double square = dx * dx + dy * dy + 0.01;
        pull += dx / (square * sqrt(square));
    }
    ((double *)out)[item()] = pull;
}

KERNEL(mandelbrot) {
    float real = 1.5f * unit(in[item()]) - 0.5f, imaginary = unit(in[ITEMS + item()]), x = 0, y = 0;
    uint32_t steps = 0;
    for (; steps < 200 && x * x + y * y < 4; steps++) {
        float next = x * x - y * y + real;
        y = 2 * x * y + imaginary;
        x = next;
    }
    out[item()] = steps;
}

KERNEL(modular_power) {
    uint64_t base = in[item()], modulus = in[ITEMS + item()] | 1, result = 1;
    for (uint32_t exponent = in [2 * ITEMS + item()]; exponent; exponent /= 2) {
        if (exponent & 1)
            result = result * base % modulus;
        base = base * base % modulus;
    }
    out[item()] = (uint32_t)result;
}

/* The larger angles take the slow path of the maths library, which has tables and local arrays. */
KERNEL(maths_library) {
    float x = unit(in[item()]), *results = (float *)out + 4 * item();
    results[0] = 2 + sinf(x * 1e6f);
    results[1] = powf(x + 2, 2.5f);
    results[2] = 2 + erff(x);
    results[3] = (float)(2 + cos(x * 1e12) + log(x + 3.0));
}
