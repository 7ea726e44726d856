"""What one call from Python costs, through Gantry and through CuPy and PyTorch in this process.

It uses the daemon that `gantry.connect()` finds, prints a table, and writes the figures as JSON.
"""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import cupy
import numpy as np
import torch

import gantry

SOURCE = """
extern "C" __global__ void nothing() {}

extern "C" __global__ void add(int n, float a, const float *x, float *y) {
    if (threadIdx.x < n)
        y[threadIdx.x] += a * x[threadIdx.x];
}

static __device__ unsigned long long now() {
    unsigned long long time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

extern "C" __global__ void last(unsigned long long nanoseconds) {
    for (unsigned long long start = now(); now() - start < nanoseconds;)
        continue;
}
"""
THREADS = 256
SUMMED = 1 << 16
ROUNDS, CALLS, WARMUP = 9, 1000, 200
STARTS = 3

FIRST_SUM = {
    "gantry": "import gantry; print(int(gantry.connect().put([1.0, 2.0], 'f4').sum()))",
    "cupy": "import cupy; print(int(cupy.array([1.0, 2.0], 'f4').sum()))",
    "torch": "import torch; print(int(torch.tensor([1.0, 2.0], device='cuda').sum()))",
}

TICKER = """
import time
for _ in range(100):
    time.sleep(0.005)
    print(time.monotonic_ns(), flush=True)
"""

Figures = dict[str, dict[str, float]]


def check(what: str, seen: object, expected: object) -> None:
    if not np.array_equal(seen, expected):
        sys.exit(f"{what}: got {seen}, and expected {expected}")


def summarise(nanoseconds: list[int]) -> dict[str, float]:
    low, median, high = np.percentile(nanoseconds, [10, 50, 90]) / 1000
    return {"median_us": median, "p10_us": low, "p90_us": high}


def contest(calls: dict[str, Callable[[], object]]) -> Figures:
    """Rounds alternate. Each warms up afresh, since the GPU switches between the two contexts."""
    samples: dict[str, list[int]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            for _ in range(WARMUP):
                call()
            for _ in range(CALLS):
                start = time.perf_counter_ns()
                call()
                samples[name].append(time.perf_counter_ns() - start)
    return {name: summarise(times) for name, times in samples.items()}


def launch_without_arguments(gpu: gantry.Connection) -> Figures:
    ours, theirs = gpu.compile(SOURCE).nothing, cupy.RawKernel(SOURCE, "nothing")
    synchronize = cupy.cuda.get_current_stream().synchronize

    def with_cupy() -> None:
        theirs((1,), (THREADS,), ())
        synchronize()

    return contest({"gantry": lambda: ours(grid=1, block=THREADS), "cupy": with_cupy})


def launch_with_arguments(gpu: gantry.Connection) -> Figures:
    n, a, values = np.int32(THREADS), np.float32(2), np.arange(THREADS, dtype="f4")
    ours, theirs = gpu.compile(SOURCE).add, cupy.RawKernel(SOURCE, "add")
    x, y, prepared_y = gpu.put(values), gpu.zeros_like(values), gpu.zeros_like(values)
    their_x, their_y = cupy.asarray(values), cupy.zeros(THREADS, "f4")
    prepared = gantry.Launch(ours, n, a, x, prepared_y, grid=1, block=THREADS)
    synchronize = cupy.cuda.get_current_stream().synchronize

    def with_cupy() -> None:
        theirs((1,), (THREADS,), (n, a, their_x, their_y))
        synchronize()

    figures = contest(
        {
            "gantry": lambda: ours(n, a, x, y, grid=1, block=THREADS),
            "gantry, prepared": lambda: gpu.run(prepared),
            "cupy": with_cupy,
        }
    )
    for result in (y, prepared_y, their_y):
        check("the launches' total", result.get(), values * a * ROUNDS * (WARMUP + CALLS))
    return figures


def long_kernel(gpu: gantry.Connection, milliseconds: float) -> Figures:
    """The time beyond the kernel's own length, awaited under asyncio."""
    length = np.uint64(milliseconds * 1e6)
    ours = gantry.Launch(gpu.compile(SOURCE).last, length, grid=1, block=1)
    theirs = cupy.RawKernel(SOURCE, "last")
    samples: dict[str, list[int]] = {"gantry": [], "cupy": []}

    async def launch(side: str) -> None:
        if side == "gantry":
            await gpu.submit(ours)
        else:
            theirs((1,), (1,), (length,))
            cupy.cuda.get_current_stream().synchronize()

    async def take_turn(side: str) -> None:
        await launch(side)
        for _ in range(30):
            start = time.perf_counter_ns()
            await launch(side)
            samples[side].append(time.perf_counter_ns() - start - int(length))

    for side in [*samples] * 2:
        asyncio.run(take_turn(side))
    return {side: summarise(times) for side, times in samples.items()}


async def wake_up() -> dict[str, float]:
    """From another process's write until the task that has awaited it for 5 ms runs."""
    ticker = await asyncio.create_subprocess_exec(
        sys.executable, "-c", TICKER, stdout=subprocess.PIPE
    )
    assert ticker.stdout
    delays = [time.monotonic_ns() - int(line) async for line in ticker.stdout]
    await ticker.wait()
    return summarise(delays)


def small_sum(gpu: gantry.Connection) -> Figures:
    # Small integers, so that every order of adding gives the same float.
    values = np.random.default_rng().integers(-100, 100, SUMMED).astype("f4")
    ours, in_cupy, in_torch = gpu.put(values), cupy.asarray(values), torch.tensor(values).cuda()
    prepared = gantry.Reduce(ours, "sum")
    calls: dict[str, Callable[[], object]] = {
        "gantry": ours.sum,
        "gantry, prepared": lambda: gpu.run(prepared),
        "cupy": lambda: in_cupy.sum().item(),
        "torch": lambda: in_torch.sum().item(),
    }
    figures = contest(calls)
    for name, call in calls.items():
        check(f"the sum by {name}", call(), values.sum(dtype="f8"))
    return figures


def new_process() -> Figures:
    """The median passes over a first start that has caches to fill."""

    def start(program: str) -> int:
        began = time.perf_counter_ns()
        check(program, subprocess.check_output([sys.executable, "-c", program]), b"3\n")
        return time.perf_counter_ns() - began

    return {
        name: {"median_us": statistics.median(start(program) for _ in range(STARTS)) / 1000}
        for name, program in FIRST_SUM.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the JSON file to write")
    output = parser.parse_args().output

    with gantry.connect() as gpu:
        if gpu.driver != "cuda":
            sys.exit("the daemon has only the CPU device, whose times mean nothing here")
        device = gpu.devices()[gpu.device]["name"]
        versions = {module.__name__: module.__version__ for module in (gantry, np, cupy, torch)}
        results: dict[str, Figures] = {}
        report = {"device": device, "python": sys.version, "versions": versions, "results": results}
        report["asyncio_wake_up"] = asyncio.run(wake_up())
        tasks: dict[str, Callable[[], Figures]] = {
            "launch and wait, no arguments": lambda: launch_without_arguments(gpu),
            "launch and wait, four arguments": lambda: launch_with_arguments(gpu),
            "asyncio, beyond a kernel of 0.3 ms": lambda: long_kernel(gpu, 0.3),
            "asyncio, beyond a kernel of 3 ms": lambda: long_kernel(gpu, 3),
            "asyncio, beyond a kernel of 20 ms": lambda: long_kernel(gpu, 20),
            "sum of 64 Ki floats": lambda: small_sum(gpu),
            "a new process, to its first sum and exit": new_process,
        }
        print(device, flush=True)
        for task, measure in tasks.items():
            results[task] = measure()
            # After each task, so that a run which is cut short keeps what it has.
            output.write_text(json.dumps(report, indent=2) + "\n")
            print(task)
            for name, figure in results[task].items():
                print(f"  {name:18}{figure['median_us']:12.1f} µs", flush=True)


if __name__ == "__main__":
    main()
