import gc
import importlib.metadata
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from private_daemon import private_daemon

import gantry

REPOSITORY = Path(__file__).parents[2]


def test_the_wheel_is_typed_and_needs_only_the_c_library():
    package = Path(gantry.__file__).parent
    assert (package / "py.typed").exists()
    assert gantry.__version__ == importlib.metadata.version("gantry-client")
    needed = subprocess.check_output(["ldd", package / "_native.abi3.so"], text=True)
    assert "libgantry" in needed
    assert not re.search("msgpack|libcuda|not found", needed)


def test_importing_loads_neither_asyncio_nor_the_driver(python):
    program = """
        import sys, gantry
        gantry.connect().put([1]).sum()
        print({"asyncio", "ml_dtypes", "gantry._cuda"} & set(sys.modules))
    """
    assert python(program) == "set()\n"


def test_every_code_has_its_exception():
    header = (REPOSITORY / "protocol/include/gantry/codes.h").read_text()
    codes = set(re.findall(r"^ +X\(\w+, (\w+)\)", header, re.MULTILINE))
    public = (getattr(gantry, name) for name in gantry.__all__ if name.endswith("Error"))
    assert {kind.code for kind in public} == codes


def test_errors_survive_pickling(gpu, tmp_path):
    for fail in (lambda: gantry.connect(tmp_path / "s"), lambda: gpu.load(b"x")):
        with pytest.raises(gantry.Error) as caught:
            fail()
        error, copy = caught.value, pickle.loads(pickle.dumps(caught.value))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_no_daemon(tmp_path):
    with pytest.raises(gantry.NoDaemonError, match="start one with") as caught:
        gantry.connect(tmp_path / "s")
    assert isinstance(caught.value, ConnectionError)


def test_options(daemon):
    with gantry.connect(Path(daemon.socket), domain="dev", ring=False, spin=0) as gpu:
        assert (gpu.socket, gpu.device, gpu.put([2, 3]).prod()) == (daemon.socket, 0, 6)
        assert gpu.domain.endswith(".dev")
    with pytest.raises(gantry.DisconnectedError, match="has been closed"):
        gpu.status()
    with pytest.raises(gantry.NotFoundError):
        gantry.connect(device=99)


def test_a_daemon_that_dies_fails_calls_and_futures():
    with private_daemon() as daemon, gantry.connect(daemon.socket) as gpu:
        x = gpu.zeros(1)
        gpu.suspend()
        future = gpu.submit(gantry.Read(x))
        daemon.process.kill()
        for call in (future.result, x.get):
            with pytest.raises(gantry.DisconnectedError, match="lost the connection"):
                call()


def test_kill(gpu):
    with gantry.connect() as victim:
        gpu.kill(victim.client)
        with pytest.raises(gantry.Error, match="was killed by"):
            victim.zeros(1)


@pytest.mark.parametrize(("time", "ns"), [(5, 5 * 10**9), (1e-5, 10**4), ("1.5m", 90 * 10**9)])
def test_a_time_limit_is_in_seconds_unless_it_has_a_unit(gpu, time, ns):
    try:
        assert gpu.limit(timeout=time)["limits"]["timeout"] == ns
    finally:
        gpu.limit(timeout=None)


def test_limit(gpu):
    try:
        assert gpu.limit(client_host_memory="1M")["limits"]["client_host_memory"] == 1 << 20
        with pytest.raises(gantry.OverQuotaError):
            gpu.zeros(1 << 20, host=True)
    finally:
        assert gpu.limit(client_host_memory=None)["limits"]["client_host_memory"] is None


def test_share_and_revoke(gpu):
    x = gpu.put([1, 2], name="x", shareable=True)
    with gantry.connect(domain="guest") as guest:
        x.share(guest.domain)
        borrowed = guest.buffer(f"{gpu.domain}/x")
        assert borrowed.sum() == 3
        assert len(gpu.list(guest.domain)) == 1
        with pytest.raises(gantry.DeniedError):
            borrowed.fill(0)
        with pytest.raises(BufferError, match="owns"):
            borrowed.__dlpack__()
        x.revoke(guest.domain)
        with pytest.raises(gantry.DeniedError):
            borrowed.sum()
        x.share(guest.domain, write=True)
        guest.buffer(f"{gpu.domain}/x").fill(5)
        x.revoke(guest.domain)
    assert x.sum() == 10


@contextmanager
def beside(function):
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(function)
        yield
        future.result()


@pytest.mark.parametrize("wait", ["run", "result"])
def test_other_threads_run_while_one_waits(gpu, gate, wait):
    with beside(lambda: (gate.wait_for_kernel(), gate.open())):
        gpu.run(gate.launch) if wait == "run" else gpu.submit(gate.launch).result()
    assert gate.was_opened


def test_threads_can_share_a_connection(gpu, handles):
    def count(start):
        sums = (gpu.put([start, i]).sum() for i in range(100))
        futures = (gpu.submit(gantry.Reduce(gpu.put([total]), "max")) for total in sums)
        return [future.result() for future in futures]

    with ThreadPoolExecutor(4) as pool:
        for start, totals in enumerate(pool.map(count, range(4))):
            assert totals == list(range(start, start + 100))
    assert handles() == 0


def test_a_buffer_dropped_during_another_threads_call_is_released_after_it(gpu, gate, handles):
    x = gpu.zeros(1)
    before = handles()
    with beside(lambda: gpu.run(gate.launch)):
        gate.wait_for_kernel()
        del x
        gate.open()
    assert (gate.was_opened, handles()) == (True, before - 1)


@pytest.mark.parametrize("wait", ["run", "result"])
def test_ctrl_c_ends_the_wait_and_leaves_the_connection(gpu, gate, wait):
    def interrupt():
        gate.wait_for_kernel()
        os.kill(os.getpid(), signal.SIGINT)

    with beside(interrupt), pytest.raises(KeyboardInterrupt):
        gpu.run(gate.launch) if wait == "run" else gpu.submit(gate.launch).result()
    assert gate.is_holding
    gate.open()
    assert gpu.put([1, 2]).sum() == 3


def test_ctrl_c_ends_the_wait_for_a_turn(gpu, gate):
    with beside(lambda: gpu.run(gate.launch)):
        gate.wait_for_kernel()
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            gpu.status()
        gate.open()
    assert gate.was_opened


@pytest.mark.parametrize("busy", [False, True], ids=["idle", "held by a thread"])
def test_a_forked_child_is_refused_and_does_the_parent_no_harm(python, busy):
    program = f"""
        import os, threading, time, gantry
        gpu, admin = gantry.connect(), gantry.connect()
        x = gpu.put([1, 2, 3])
        admin.suspend()
        if {busy}:
            threading.Thread(target=x.sum).start()
            while not any(client["queued"] for client in admin.status()["clients"]):
                time.sleep(0.001)
        if os.fork() == 0:
            try:
                x.sum()
            except gantry.DisconnectedError as error:
                print(error)
            del x
            print(len(gantry.connect().devices()) > 0, flush=True)
            os._exit(0)
        os.wait()
        admin.resume()
        print(x.sum())
    """
    assert python(program).splitlines() == [
        "the connection was inherited through fork; connect again in this process",
        "True",
        "6",
    ]


def test_calls_leak_no_objects(gpu, saxpy, kernels):
    def calls():
        x = gpu.put([1, 2], "f4")
        saxpy(2, 1.0, x, x, grid=1, block=2)
        kernels.deliver(gantry.Struct(np.int16(1), x), grid=(1, 1), block=1)
        gpu.submit(gantry.Reduce(x, ["sum", "argmax"])).result()
        x.get(), gpu.status(), gpu.zeros(1, host=True).__dlpack__()
        for refused in (lambda: gpu.buffer("absent"), lambda: x.sum(initial="one")):
            with suppress(gantry.NotFoundError, TypeError):
                refused()

    def blocks_after(count):
        for _ in range(count):
            calls()
        gc.collect()
        # Python's cache of methods keeps the names that C code has looked up.
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        return sys.getallocatedblocks()

    warm = blocks_after(100)
    assert blocks_after(200) - warm < 150
