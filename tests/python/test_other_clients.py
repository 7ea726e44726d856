"""The protocol is standard: clients that share no code with libgantry can do real work."""

import struct
from contextlib import closing

import pytest
from plain_client import PlainClient, RefusedError
from private_daemon import EXAMPLES
from pynvim.msgpack_rpc import socket_session


def pynvim_client(path):
    session = socket_session(path)
    session.error_wrapper = RefusedError
    return session


@pytest.fixture(params=[PlainClient, pynvim_client])
def client(request, daemon):
    with closing(request.param(daemon.socket)) as client:
        yield client


def test_load_launch_and_reduce(client):
    n = 1000
    module = client.request("load", {"image": (EXAMPLES / "saxpy.ptx").read_bytes()})["handle"]
    x = client.request("put", {"dtype": "f32", "data": struct.pack(f"<{n}f", *range(n))})["handle"]
    y = client.request("alloc", {"dtype": "f32", "shape": n})["handle"]
    args = [{"i32": n}, {"f32": 2.5}, {"pointer": x}, {"pointer": y}]
    launch = {"module": module, "kernel": "saxpy", "grid": 4, "block": 256, "args": args}
    client.request("launch", launch)
    view = {"buffer": y, "stride": 2}
    total, largest = client.request("reduce", {"from": view, "ops": ["sum", "argmax"]})["results"]
    assert total["value"] == 2.5 * sum(range(0, n, 2))
    assert (largest["index"], largest["value"]) == (499, 2.5 * 998)


def test_a_refusal_has_a_code_and_harms_nothing(client):
    with pytest.raises(RefusedError) as caught:
        client.request("open", {"name": "absent"})
    assert caught.value.args[0]["code"] == "not_found"
    assert client.request("hello", {})["protocol"] == 1
