"""A connection, and everything that is made through it."""

from __future__ import annotations

import builtins
import codecs
import math
import mmap
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sized
from pathlib import Path
from typing import Any, SupportsIndex, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._buffer import Buffer, Storage
from ._dtypes import as_elements, code_of, dtype_of, kind_of
from ._errors import InvalidError, OutOfMemoryError
from ._expression import Map, Operand, expression_fields, shape_of
from ._future import Tickets
from ._graph import Graph, Step
from ._layout import Shape, as_shape
from ._module import Module
from ._resource import described, naming_flags
from ._stream import Event, LastingStream, Stream
from ._types import Choices, Devices, Dims, Reply, nanoseconds, type_name

StrPath = str | os.PathLike[str]

_COMPILERS = Choices("compiler", {None: 0, "nvrtc": _native.NVRTC, "nvcc": _native.NVCC})


class SourceOptions(TypedDict, total=False):
    """The keywords of Connection.compile that Connection.load takes for a .cu file."""

    defines: Mapping[str, object]
    include: Iterable[StrPath]
    instances: Iterable[str]
    arch: str | None
    cache: bool
    compiler: str | None
    options: Iterable[str]


def _to_stderr(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)


def connect(
    socket: StrPath | None = None,
    *,
    domain: str | None = None,
    device: int | None = None,
    on_output: Callable[[str], object] | None = _to_stderr,
    ring: bool = True,
    spin: float | None = None,
    reconnect: bool = False,
) -> Connection:
    """Connects to the daemon.

    socket: by default $GANTRY_SOCKET, else $XDG_RUNTIME_DIR/gantry.sock if it exists, else
        /run/gantry/gantry.sock.
    domain: by default $GANTRY_DOMAIN, else the user's own.
    device: the default for all that the connection makes, and the device of its own stream.
    on_output: receives what the domain's kernels print. It must not use the connection.
    ring: whether to move from the socket to shared memory where that is possible.
    spin: for how many seconds at most a call polls before it sleeps.
    reconnect: whether to go on with the next daemon after a restart. Named buffers and modules
        then keep working; all else is lost, and work in flight fails.
    """
    link = _native.Link(None if on_output is None else _decoding(on_output))
    path, hello = link.connect(
        socket=None if socket is None else os.fsencode(socket),
        domain=domain,
        device=device,
        spin=None if spin is None else nanoseconds("spin", spin),
        flags=(0 if ring else _native.NO_RING) | (_native.RECONNECT if reconnect else 0),
    )
    return Connection(link, os.fsdecode(path), hello, reconnect)


def _decoding(on_output: Callable[[str], object]) -> Callable[[bytes, int], None]:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def receive(text: bytes, dropped: int) -> None:
        gap = f"[{dropped} bytes of output were dropped]\n" if dropped else ""
        on_output(gap + decoder.decode(text))

    return receive


def _memory_flags(shareable: bool, devices: Devices | None) -> int:
    is_all = isinstance(devices, str)
    return (_native.SHAREABLE if shareable else 0) | (_native.ALL_DEVICES if is_all else 0)


def _listed(devices: Devices | None) -> tuple[SupportsIndex, ...] | None:
    if devices is None or (isinstance(devices, str) and devices == "all"):
        return None
    if isinstance(devices, str) or not isinstance(devices, Sized) or len(devices) == 0:
        raise ValueError(f"devices is {devices!r}, and must be 'all' or a list of their numbers")
    return tuple(devices)


def _warn_of_move(facts: Reply) -> None:
    if "moved_from" not in facts:
        return
    places = facts.pop("moved_from"), facts.get("devices", [facts["device"]])
    old, new = (f"device{'s' * (len(p) > 1)} {','.join(map(str, p))}" for p in places)
    warnings.warn(f"{facts['name']} has moved from {old} to {new}", stacklevel=3)


class Connection(Stream):
    """A client of the daemon, and also that client's own stream. `connect` makes one.

    Threads may share it, and then take turns: while one waits for its work, so do the others.
    """

    __slots__ = ("_driver", "_hello", "_reconnect", "_socket")

    def __init__(self, link: _native.Link, socket: str, hello: Reply, reconnect: bool) -> None:
        super().__init__(Tickets(link), set(), None, hello["device"])
        self._socket = socket
        self._hello = hello
        self._reconnect = reconnect
        self._driver: str | None = None

    def __repr__(self) -> str:
        return f"<gantry.Connection to {self.socket}, domain {self.domain}, device {self.device}>"

    def close(self) -> None:
        """Does not wait. The daemon drops work that is still queued, and all that has no name."""
        self._unsynced.clear()
        self._tickets.close()

    @property
    def socket(self) -> str:
        return self._socket

    @property
    def domain(self) -> str:
        return str(self._hello["domain"])

    @property
    def client(self) -> int:
        """Its number in `status`."""
        hello = self._link.info()[1] if self._reconnect else self._hello
        return int(hello["client"])

    @property
    def reconnects(self) -> int:
        """How often it has connected again, and so lost what had no name."""
        return self._link.info()[0] if self._reconnect else 0

    @property
    def driver(self) -> str:
        """Either "cuda", or "cpu" where the daemon interprets PTX."""
        if self._driver is None:
            self._driver = str(self._link.devices()["driver"])
        return self._driver

    # Buffers

    def put(
        self,
        values: ArrayLike,
        /,
        dtype: DTypeLike | None = None,
        *,
        name: str | None = None,
        if_absent: bool = False,
        shareable: bool = False,
        device: int | None = None,
        devices: Devices | None = None,
    ) -> Buffer:
        """A buffer with a copy of the values. It takes over `name` only once it is complete.

        With `devices`, "all" or a list, it is spread over those in equal consecutive parts.
        """
        array = as_elements(values, dtype)
        flags = naming_flags(if_absent) | _memory_flags(shareable, devices)
        made = self._link.buffer(
            array,
            flags=flags,
            name=name,
            dtype=code_of(array.dtype),
            shape=array.shape,
            device=device,
            devices=_listed(devices),
        )
        _warn_of_move(made[1])
        return Storage(self, *made, None).whole()

    def zeros(
        self,
        shape: Dims,
        /,
        dtype: DTypeLike = np.float64,
        *,
        name: str | None = None,
        shareable: bool = False,
        host: bool = False,
        device: int | None = None,
        devices: Devices | None = None,
    ) -> Buffer:
        """A new buffer; `name` must be free.

        With `host` it is pinned memory that kernels reach, and np.asarray gives that very memory.
        """
        code, extents = code_of(dtype), as_shape(shape)
        if host and shareable:
            raise ValueError("a host buffer cannot be shareable; choose one")
        if host and devices is not None:
            raise ValueError("a host buffer serves every device; leave devices out")
        if host:
            return self._host_zeros(extents, code, name, device)
        flags = _memory_flags(shareable, devices)
        made = self._link.buffer(
            None,
            flags=flags,
            name=name,
            dtype=code,
            shape=extents,
            device=device,
            devices=_listed(devices),
        )
        return Storage(self, *made, None).whole()

    def zeros_like(
        self,
        model: Buffer | NDArray[Any],
        /,
        dtype: DTypeLike | None = None,
        *,
        name: str | None = None,
        shareable: bool = False,
        host: bool = False,
        device: int | None = None,
        devices: Devices | None = None,
    ) -> Buffer:
        """`zeros` with the shape of `model`, and by default its dtype and a Buffer's devices."""
        if device is None and devices is None and isinstance(model, Buffer):
            if len(model.devices) > 1 and not (host or shareable):
                devices = model.devices
            else:
                device = model.device
        dtype = model.dtype if dtype is None else dtype
        return self.zeros(
            model.shape,
            dtype,
            name=name,
            shareable=shareable,
            host=host,
            device=device,
            devices=devices,
        )

    def map(
        self,
        expression: str,
        /,
        *,
        out: Buffer | None = None,
        dtype: DTypeLike | None = None,
        **operands: Operand,
    ) -> Buffer:
        """Computes CUDA C for each element, as in map("a*x + y", a=2, x=x, y=y), and waits.

        The result is `out`, or a new buffer of `dtype`, by default that of the expression.
        """
        if out is not None and dtype is not None:
            raise TypeError("the results take the dtype of out; leave dtype out")
        if out is not None:
            return out._storage.stream.run(Map(out, expression, **operands))
        if kind_of(dtype) == "b":
            expression = f"({expression}) != 0"  # as uint8, 0.5 and 256 would both be 0
        shape = shape_of(operands)
        buffers = (value for value in operands.values() if isinstance(value, Buffer))
        source = next((buffer for buffer in buffers if buffer.shape == shape), None)
        if source is not None and source.size == 1 and "@" in expression:
            source = None  # a named buffer may be longer
        return self._transform(source, expression_fields(shape, operands, map=expression), dtype)

    def _transform(
        self, source: Buffer | None, expression: dict[str, Any] | None, dtype: DTypeLike | None
    ) -> Buffer:
        """Into a new buffer. Without a source, the expression names its buffers itself."""
        fields: dict[str, object] = {
            "expression": expression,
            "dtype": None if dtype is None else code_of(dtype),
        }
        if source is not None:
            fields |= {"from": source._view, "shape": source.shape or None}
        stream = self if source is None else source._storage.stream._in_order(fields)
        handle, _ = self._link.transform(fields, stream._handle)
        result = Storage(self, handle, self._link.show(handle), None).whole()
        return result if source is None else result.reshape(source.shape)

    def _host_zeros(self, shape: Shape, code: int, name: str | None, device: int | None) -> Buffer:
        """Mapped here, not by libgantry, so that arrays can outlive the connection."""
        size = max(math.prod(shape) * dtype_of(code).itemsize, 1)
        if size > sys.maxsize:
            raise OutOfMemoryError(f"the shape {shape} comes to 2^63 bytes or more")
        with _native.host_memfd() as file:
            memfd = file.fileno()
            os.ftruncate(memfd, size)
            made = self._link.buffer(memfd, name=name, dtype=code, shape=shape, device=device)
            return Storage(self, *made, mmap.mmap(memfd, size)).whole()

    # Modules

    def load(
        self,
        code: StrPath | bytes,
        /,
        *,
        name: str | None = None,
        if_absent: bool = False,
        device: int | None = None,
        **source_options: Unpack[SourceOptions],
    ) -> Module:
        """Loads PTX, a cubin or a fatbin, from a path or from bytes. Compiles a .cu file."""
        if isinstance(code, str) and "\n" in code:
            raise ValueError(
                "a str is a path; write load(ptx.encode()) for PTX, or compile(source) for CUDA C++"
            )
        if isinstance(code, str | os.PathLike):
            path, code = Path(code), Path(code).read_bytes()
            if path.suffix in (".cu", ".cuh"):
                return self.compile(
                    code, path=path, name=name, if_absent=if_absent, device=device, **source_options
                )
        if source_options:
            raise TypeError(f"load takes {', '.join(source_options)} for no file but a .cu one")
        made = self._link.load(code, flags=naming_flags(if_absent), name=name, device=device)
        return Module(self, *made, "")

    def compile(
        self,
        source: str | bytes,
        /,
        *,
        path: StrPath = "source.cu",
        defines: Mapping[str, object] | None = None,
        include: Iterable[StrPath] = (),
        instances: Iterable[str] = (),
        arch: str | None = None,
        cache: bool = True,
        compiler: str | None = None,
        options: Iterable[str] = (),
        name: str | None = None,
        if_absent: bool = False,
        device: int | None = None,
    ) -> Module:
        """Compiles CUDA C++ here, and loads it.

        path: names the source in messages, and its folder is searched for headers.
        defines: macros and their values; None defines one without a value.
        instances: the kernel templates to instantiate, such as "scale<float>".
        arch: "compute_90" for PTX, "sm_90" for a cubin; by default what suits the device.
        compiler: "nvrtc" or "nvcc"; by default NVRTC where it can compile the source, else nvcc.
        options: passed on to the compiler, such as "--use_fast_math".
        """
        macros = (_definition(macro, value) for macro, value in (defines or {}).items())
        image, log = self._link.compile(
            source.encode() if isinstance(source, str) else source,
            flags=0 if cache else _native.NO_CACHE,
            path=os.fsencode(path),
            arch=arch,
            device=device,
            defines=_encoded("defines", macros),
            include_folders=_encoded("include", include),
            instances=_encoded("instances", instances),
            compiler=_COMPILERS[compiler],
            compiler_options=_encoded("options", options),
        )
        made = self._link.load(image, flags=naming_flags(if_absent), name=name, device=device)
        return Module(self, *made, log.decode(errors="replace"))

    # Names

    def buffer(self, name: str, /) -> Buffer:
        """Opens a named buffer, or "DOMAIN/NAME" for one that another domain shares."""
        return Storage(self, *self._open(name, "buffer"), None).whole()

    def module(self, name: str, /) -> Module:
        """Opens a named module."""
        return Module(self, *self._open(name, "module"), "")

    def _open(self, name: str, kind: str) -> tuple[_native.Handle, Reply]:
        handle, facts = self._link.open(name)
        if facts["kind"] != kind:
            handle.close()
            other = facts["kind"]
            raise InvalidError(f"{name} is a {other}, not a {kind}; write gpu.{other}({name!r})")
        return handle, facts

    def list(self, domain: str | None = None) -> builtins.list[Reply]:
        """Describes the named buffers and modules of this domain, or of one that it manages."""
        return [described(each) for each in self._link.list(domain)["objects"]]

    def remove(self, name: str, /) -> None:
        """The name goes at once, and its object once nothing holds or uses it."""
        self._link.remove(name)

    # Streams, events and graphs

    def stream(self, *, priority: int = 0, device: int | None = None) -> Stream:
        """Another stream, whose work overlaps the others'. Priorities run from 0 up to 5."""
        handle, _ = self._link.stream(device=device, priority=priority)
        return Stream(
            self._tickets, self._unsynced, handle, self.device if device is None else device
        )

    def _stream_for(self, handle: _native.Handle, device: int) -> Stream:
        """Where the methods of a new object on that device run."""
        if device == self.device:
            return self
        handle.is_elsewhere = True
        if device not in self._other_devices:
            self._other_devices[device] = LastingStream(self, device)
        return self._other_devices[device]

    def event(self) -> Event:
        return Event(self._link.event()[0])

    def graph(self, steps: Iterable[Step], /, *, device: int | None = None) -> Graph:
        return Graph(self, steps, device)

    # The daemon

    def devices(self) -> builtins.list[Reply]:
        return builtins.list(self._link.devices()["devices"])

    def status(self) -> Reply:
        """Whether it is `serving`, and its domains, clients, busiest kernels and latest faults."""
        return self._link.status()

    def kill(self, client: int, /) -> None:
        """Disconnects another client, and stops its running work."""
        self._link.kill(client)

    def limit(self, domain: str | None = None, /, **quotas: float | str | None) -> Reply:
        """A domain's `limits` and what it has `used`, after an administrator's changes.

        A quota is a number (of seconds, for a time), text as in the config file ("8G", "2s"), or
        None for no limit.
        """
        changes = tuple((key, None if to is None else str(to)) for key, to in quotas.items())
        return self._link.limit(domain, changes)

    def suspend(self, domain: str | None = None, /) -> None:
        """For administrators: the domain's work waits in its queues until `resume`."""
        self._link.suspend(domain, True)

    def resume(self, domain: str | None = None, /) -> None:
        self._link.suspend(domain, False)


def _definition(macro: str, value: object) -> str:
    if value is None:
        return macro
    return f"{macro}={int(value) if isinstance(value, bool) else value}"


def _encoded(name: str, items: Iterable[StrPath]) -> tuple[bytes, ...]:
    if isinstance(items, str | os.PathLike):
        raise TypeError(f"{name} takes a list, not a single {type_name(items)}")
    return tuple(map(os.fsencode, items))
