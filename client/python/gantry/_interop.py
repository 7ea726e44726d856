"""A buffer's memory in this process, for PyTorch, CuPy and NumPy to use without a copy."""

from __future__ import annotations

import mmap
import os
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _native

if TYPE_CHECKING:
    from ._buffer import Buffer, Storage

# DLPack's device types.
_CPU, _CUDA = 1, 2


class Import(NamedTuple):
    address: int
    device: tuple[int, int]  # as DLPack names it
    mapping: object  # keeps the address valid

    @classmethod
    def of(cls, storage: Storage) -> Import:
        if storage.memory is not None:
            return cls._on_host(storage.memory)
        if not storage.facts["shareable"]:
            raise BufferError(_why_not(storage))
        on_cpu = storage.gpu.driver == "cpu"
        descriptor, facts = storage.gpu._link.export(storage.handle)
        try:
            if on_cpu:
                return cls._on_host(mmap.mmap(descriptor, facts["allocation_bytes"]))
            from ._cuda import Mapping  # not at the top, since it loads the driver

            mapping = Mapping(descriptor, facts["allocation_bytes"], facts["device_uuid"])
            return cls(mapping.address, (_CUDA, mapping.ordinal), mapping)
        finally:
            os.close(descriptor)

    @classmethod
    def _on_host(cls, memory: mmap.mmap) -> Import:
        array = np.frombuffer(memory, np.uint8)
        return cls(array.__array_interface__["data"][0], (_CPU, 0), array)


def _why_not(storage: Storage) -> str:
    if storage.facts["host"]:
        return "only the process that made a host buffer has its memory; use get()"
    if "read_only" in storage.facts:
        return "only the domain that owns a buffer can export it; export buffer.copy()"
    return "another library can use only a buffer that was made with shareable=True"


def _hand_over(buffer: Buffer) -> int:
    """The address of the first element, once the work that this connection sent has ended."""
    if buffer._layout.stride < 0:
        raise BufferError("PyTorch cannot take a negative stride; reverse the view afterwards")
    address = buffer._import().address + buffer._layout.offset * buffer.itemsize
    buffer._storage.stream.sync()
    return address


def dlpack_capsule(buffer: Buffer, versioned: bool) -> object:
    address, device = _hand_over(buffer), buffer._import().device
    return _native.dlpack_capsule(
        buffer, versioned, address, device, buffer._code, buffer.shape, buffer._layout.strides
    )


def array_interface(buffer: Buffer) -> dict[str, Any]:
    # Consumers ask with hasattr, and go on to treat these as the host memory that they are.
    if buffer.host or buffer._storage.gpu.driver == "cpu":
        raise AttributeError("only a buffer in a GPU's memory has __cuda_array_interface__")
    address = _hand_over(buffer)
    return {
        "version": 3,
        "data": (address if buffer.size else 0, False),
        "typestr": buffer.dtype.str,
        "shape": buffer.shape,
        "strides": None if buffer._layout.stride == 1 else buffer.strides,
        "stream": None,
    }
