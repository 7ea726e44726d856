import asyncio
import gc
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gantry


def descriptors():
    gc.collect()
    return len(os.listdir("/proc/self/fd"))  # noqa: PTH208


def test_futures_end_in_any_order(gpu):
    x = gpu.zeros(3, "i4")
    futures = []
    for value in range(50):
        gpu.post(gantry.Fill(x, value))
        futures.append(gpu.submit(gantry.Reduce(x, "sum")))
    assert [future.result() for future in reversed(futures)] == list(range(147, -1, -3))


@pytest.mark.parametrize("count", [3, 1 << 17], ids=["inline", "in pieces"])
def test_reads_and_writes_can_be_submitted(gpu, count):
    x, values = gpu.zeros(count), np.arange(count)
    written, read = gpu.submit(gantry.Write(x, values)), gpu.submit(gantry.Read(x))
    assert_array_equal(read.result(), values)
    assert written.done()


def test_a_future_can_be_polled_and_waited_for_again(gpu, gate):
    future = gpu.submit(gate.launch)
    assert not future.done()
    with pytest.raises(TimeoutError):
        future.result(timeout=0.01)
    gate.open()
    assert future.result(timeout=float("inf")) is None
    assert future.done()
    assert gate.was_opened


def test_a_future_keeps_its_error(gpu):
    future = gpu.submit(gantry.Fill(gpu.zeros(1, "u1"), -1))
    for _ in range(2):
        with pytest.raises(gantry.InvalidError):
            future.result()


def test_dropped_futures_do_not_pile_up(gpu, handles):
    for _ in range(1100):
        gpu.submit(gantry.Read(gpu.zeros(1)))
    assert handles() < 200


def test_queued_work_can_be_cancelled(gpu):
    x = gpu.zeros(1)
    gpu.suspend()
    try:
        first, second, third = (gpu.submit(gantry.Fill(x, value)) for value in (1, 2, 3))
        assert second.cancel()
        assert gpu.cancel() == 2
    finally:
        gpu.resume()
    for future in (first, second, third):
        with pytest.raises(gantry.CancelledError):
            future.result()
    assert (second.cancel(), x[0]) == (False, 0)


def test_a_failed_post_skips_later_work_until_a_sync(gpu):
    x = gpu.zeros(1, "u1")
    gpu.post(gantry.Fill(x, 256))
    with pytest.raises(gantry.SkippedError) as caught:
        x.get()
    assert caught.value.cause == "invalid"
    with pytest.raises(gantry.InvalidError, match="256"):
        gpu.sync()
    assert x[0] == 0


def test_leaving_a_with_block_waits_for_what_was_posted(gpu):
    x = gpu.zeros(1, "u1", name="x")
    with gantry.connect() as other:
        other.post(gantry.Fill(other.buffer("x"), 9))
    assert x[0] == 9
    with pytest.raises(gantry.InvalidError), gpu.stream() as stream:
        stream.post(gantry.Fill(x, 256))
    with pytest.raises(ValueError, match="stream has been closed"):
        stream.sync()


def test_an_event_orders_two_streams(gpu, gate):
    x, event, other = gpu.zeros(1), gpu.event(), gpu.stream(priority=1)
    gpu.post(gate.launch)
    gpu.post(gantry.Fill(x, 4))
    gpu.record(event)
    other.wait_event(event)
    read = other.submit(gantry.Read(x))
    gate.wait_for_kernel()
    assert not read.done()
    gate.open()
    assert read.result() == [4]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda gpu: gpu.run(print), "work is something like"),
        (lambda gpu: gpu.post(gantry.Read(gpu.zeros(1))), "submit it"),
        (lambda gpu: gpu.record(gpu), r"gpu.event\(\)"),
        (lambda gpu: gpu.plan(gantry.Sync()), "can be planned"),
    ],
)
def test_what_is_not_work_is_refused(gpu, call, words):
    with pytest.raises(TypeError, match=words):
        call(gpu)


def test_the_event_loop_runs_while_work_is_awaited(gpu, gate):
    x = gpu.put([1, 2, 3])

    async def open_gate():
        while not gate.is_holding:
            await asyncio.sleep(0.001)
        gpu.status()
        gate.open()

    async def main():
        futures = [gpu.submit(work) for work in (gate.launch, gantry.Reduce(x, "sum"))]
        return await asyncio.gather(*futures, open_gate())

    assert asyncio.run(main()) == [None, 6, None]
    assert gate.was_opened


def test_a_cancelled_task_leaves_the_future_and_no_descriptor(gpu, gate):
    future = gpu.submit(gate.launch)

    async def give_up():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(future, 0.01)

    async def finish():
        asyncio.get_running_loop().call_later(0.01, gate.open)
        await future

    asyncio.run(give_up())
    before = descriptors()
    asyncio.run(finish())
    assert (gate.was_opened, descriptors()) == (True, before)


def test_a_blocking_call_that_takes_the_reply_still_wakes_the_task(gpu, gate):
    def open_and_block():
        gate.open()
        gpu.sync()

    async def main():
        asyncio.get_running_loop().call_soon(open_and_block)
        await gpu.submit(gate.launch)

    asyncio.run(main())
    assert gate.was_opened


def test_closing_ends_the_futures_and_frees_the_descriptors(gpu, gate):
    async def main():
        asyncio.get_running_loop().call_soon(gpu.close)
        await gpu.submit(gate.launch)

    before = descriptors()
    with pytest.raises(gantry.DisconnectedError, match="closed before") as caught:
        asyncio.run(main())
    assert (caught.value.ran, descriptors()) == ("maybe", before - 1)


def test_leaving_a_connection_finishes_what_was_posted_on_its_other_streams(gpu):
    with gpu.zeros(1, "i4", name="last") as last:
        with gantry.connect(gpu.socket, domain=gpu.domain) as other:
            stream, theirs = other.stream(), other.buffer("last")
            for value in range(2000):
                stream.post(gantry.Fill(theirs, value))
        assert last.item() == 1999
    gpu.remove("last")

    with pytest.raises(gantry.InvalidError), gantry.connect(gpu.socket) as other:  # noqa: PT012
        x = other.zeros(2)
        other.stream().post(gantry.Copy(x, x))


def test_a_sync_lets_go_of_futures_that_nobody_kept(gpu):
    def buffers():
        return sum(domain["buffers"] for domain in gpu.status()["domains"])

    before = buffers()
    gpu.submit(gantry.Reduce(gpu.zeros(8), "sum"))
    gpu.sync()
    assert buffers() <= before


def test_a_future_outlives_its_stream(gpu):
    stream = gpu.stream()
    future = stream.submit(gantry.Reduce(gpu.zeros(8), "sum"))
    stream.close()
    assert future.cancel() or future.result() == 0
