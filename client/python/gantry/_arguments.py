"""What a kernel receives for each Python value."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._buffer import Buffer
from ._dtypes import code_of, dtype_of, find_code
from ._reduce import Op, column_outcome
from ._types import Dims, Number, Pair, Reply, choose, type_name
from ._work import optional_view, view_of

_SCALAR_CODES = {
    dtype_of(code).type: code for name, code in _native.DTYPES.items() if name != "bfloat16"
}
_FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}

# Makes a reducer's result out of its part of a launch's reply.
Decoder = Callable[[Reply], Any]


class Parameter(NamedTuple):
    """As a module describes it. `kind` is "integer" (pointers too), "float" or "unknown"."""

    size: int
    kind: str


class Argument:
    """The base of the kernel arguments that no plain Python or NumPy value stands for."""

    __slots__ = ("_decoders", "_pair")

    def __init__(self, kind: int, fields: object, decoders: tuple[Decoder, ...] = ()) -> None:
        self._pair: Pair = (kind, fields)
        self._decoders = decoders


class View(Argument):
    """Fills a `gantry::view<T>`: the address, count and stride of any slice."""

    __slots__ = ()

    def __init__(self, buffer: Buffer, /) -> None:
        super().__init__(_native.ARG_VIEW, view_of("a View's buffer", buffer))


class Hierarchy(Argument):
    """Fills a `gantry::hierarchy` with the launch's own levels."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(_native.ARG_HIERARCHY, None)


class Struct(Argument):
    """Arguments as the members of one struct, by value and with C's alignment."""

    __slots__ = ()

    def __init__(self, *members: object) -> None:
        pairs = []
        for index, member in enumerate(members):
            try:
                pairs.append(lower(member, None))
            except TypeError as error:
                raise TypeError(f"member {index} of the Struct: {error}") from None
        super().__init__(_native.ARG_STRUCT, tuple(pairs), decoders_of(members))


class TensorMap(Argument):
    """Fills a `CUtensorMap`. Shapes are row-major, and strides count elements."""

    __slots__ = ()

    def __init__(
        self,
        buffer: Buffer,
        /,
        box: Dims,
        *,
        shape: Dims | None = None,
        strides: Dims | None = None,
        steps: Dims | None = None,
        swizzle: int = 0,
        l2_promotion: int = 0,
        nan_fill: bool = False,
    ) -> None:
        view = view_of("a TensorMap's buffer", buffer)
        flags = _native.NAN_FILL if nan_fill else 0
        shape = buffer.shape if shape is None else shape
        fields = (flags, view, box, shape, strides, steps, swizzle, l2_promotion)
        super().__init__(_native.ARG_TENSOR_MAP, fields)


class Reducer(Argument):
    """Fills a `gantry::reducer<T>`. The launch returns its result, unless that goes to `out`."""

    __slots__ = ()

    def __init__(
        self,
        op: Op,
        dtype: DTypeLike,
        /,
        *,
        initial: Number | None = None,
        out: Buffer | None = None,
    ) -> None:
        code = choose("the operator", op, _native.OPS)
        fields = (code, code_of(dtype), initial, None, optional_view("out", out))
        super().__init__(_native.ARG_REDUCER, fields, (column_outcome,) if out is None else ())


class CustomReducer(Argument):
    """Fills a `gantry::custom_reducer<Op>`. Its result has the dtype and shape of `initial`."""

    __slots__ = ()

    def __init__(self, initial: np.generic | NDArray[Any], /, *, out: Buffer | None = None) -> None:
        if not isinstance(initial, np.generic | np.ndarray):
            raise TypeError(f"initial must be a NumPy scalar or array, not {type_name(initial)}")
        dtype, shape = initial.dtype, initial.shape

        def decode(column: Reply) -> Any:
            return np.frombuffer(column["data"], dtype).reshape(shape).copy()[()]

        fields = (0, 0, None, _raw_bytes(initial), optional_view("out", out))
        super().__init__(_native.ARG_REDUCER, fields, (decode,) if out is None else ())


def decoders_of(values: Iterable[object]) -> tuple[Decoder, ...]:
    arguments = (value for value in values if isinstance(value, Argument))
    return tuple(decoder for argument in arguments for decoder in argument._decoders)


def lower(value: Any, parameter: Parameter | None) -> Pair:
    """The argument as the extension reads it, or a TypeError that says what to write."""
    kind = type(value)
    if kind is Buffer:
        if value._layout.stride != 1:
            raise TypeError(
                f"a pointer cannot tell the kernel of this view's stride, {value._layout.stride}; "
                "pass gantry.View(view), or a contiguous slice that starts at the same element"
            )
        return _native.ARG_POINTER, value._view
    if code := _SCALAR_CODES.get(kind):
        return _native.ARG_SCALAR, (code, value)
    if isinstance(value, int | float):
        return _native.ARG_SCALAR, (_code_for(value, parameter), value)
    if isinstance(value, Argument):
        return value._pair
    if value is None:
        return _native.ARG_NULL, None
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim == 0):
        if code := find_code(value.dtype):
            return _native.ARG_SCALAR, (code, value.item())
        return _native.ARG_BYTES, _raw_bytes(value)
    if isinstance(value, bytes | bytearray):
        return _native.ARG_BYTES, bytes(value)
    raise TypeError(
        f"a kernel cannot take {type_name(value)}; write gpu.put(array) for a pointer, "
        "np.float32(x) or the like for a scalar, or gantry.Struct(...) for a struct"
    )


def _raw_bytes(value: np.generic | NDArray[Any]) -> bytes:
    dtype = value.dtype
    if dtype.hasobject or not dtype.isnative or dtype.kind in "SUmM":
        raise TypeError(f"a kernel cannot read {dtype}; use numbers in this machine's byte order")
    return value.tobytes()


def _code_for(number: int | float, parameter: Parameter | None) -> int:
    """The dtype that a plain number travels as."""
    if parameter is None or parameter.kind not in ("integer", "float"):
        raise TypeError(f"nothing tells the type of {number!r}; write {_guess(number, parameter)}")
    bits = 8 * parameter.size
    if parameter.kind == "float":
        if _fits_float(number, parameter.size):
            return _native.DTYPES[f"float{bits}"]
        raise TypeError(
            f"{number!r} does not fit float{bits}; write np.float{bits}({number!r}) to round it"
        )
    if isinstance(number, float):
        raise TypeError(
            f"it is an integer or a pointer of {bits} bits, not a float like {number!r}; "
            f"write np.int{bits}({number!r}) to drop the fraction, or pass a Buffer"
        )
    # PTX calls every integer unsigned, so a larger value might reach the kernel as a negative one.
    if -(1 << bits - 1) <= number < 1 << bits - 1:
        return _native.DTYPES[f"int{bits}"]
    advice = f"write np.uint{bits}({number}) if it is unsigned"
    if not 0 <= number < 1 << bits:
        advice = "give the kernel a wider parameter"
    raise TypeError(f"{number} does not fit int{bits}; {advice}")


def _fits_float(number: int | float, size: int) -> bool:
    """A float may be rounded, but not to infinity. An integer must be exact."""
    form = _FLOAT_FORMATS[size]
    try:
        (stored,) = struct.unpack(form, struct.pack(form, number))
    except (OverflowError, struct.error):
        return False
    return isinstance(number, float) or (stored == number and -(2**63) <= number < 2**64)


def _guess(number: int | float, parameter: Parameter | None) -> str:
    size = parameter.size if parameter else 4
    name = f"{'float' if isinstance(number, float) else 'int'}{8 * size}"
    if name in _native.DTYPES:
        return f"np.{name}({number!r}), or whichever NumPy type the kernel takes"
    return f"a NumPy scalar or a gantry.Struct of {size} bytes"
