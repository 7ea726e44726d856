"""What the things that a connection holds have in common."""

from __future__ import annotations

from typing import Any, NoReturn, Self

from . import _native
from ._dtypes import from_wire
from ._types import Reply


class Closing:
    """Can be used in `with`, and belongs to one connection in one process."""

    __slots__ = ("__weakref__",)

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"a {type(self).__name__} cannot be pickled or copied; another process must connect "
            "for itself, and can then open buffers and modules by name"
        )


class Resource(Closing):
    """Something in the daemon, which lasts until it is closed or nothing here refers to it."""

    __slots__ = ("_handle",)
    _handle: _native.Handle

    def close(self) -> None:
        """Lets go of it now. Work that was sent keeps what it uses, and a name its object."""
        self._handle.close()


def described(description: Reply) -> Reply:
    """An object's description, with NumPy's name for the dtype: "i8" would mislead in Python."""
    if "dtype" in description:
        description["dtype"] = from_wire(description["dtype"]).name
    return description


def naming_flags(if_absent: bool) -> int:
    return _native.IF_ABSENT if if_absent else 0
