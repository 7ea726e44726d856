"""Aliases, and the checks of plain values, that the whole package uses."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, SupportsIndex, TypeAlias, TypeVar

import numpy as np

Dims: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Number: TypeAlias = int | float | np.generic
Reply: TypeAlias = dict[str, Any]
# Work or a kernel argument as the extension reads it: its kind and its fields.
Pair: TypeAlias = tuple[int, Any]

T = TypeVar("T")


def choose(name: str, value: Any, choices: Mapping[Any, T]) -> T:
    try:
        return choices[value]
    except (KeyError, TypeError):
        known = ", ".join(map(repr, choices))
        raise ValueError(f"{name} is {value!r}, and must be one of {known}") from None


def nanoseconds(name: str, seconds: float) -> int:
    """Saturates, so that infinity is a time too."""
    if not seconds >= 0:
        raise ValueError(f"{name} is {seconds!r} seconds, and must be 0 or more")
    return math.ceil(min(float(seconds) * 1e9, 2**62))


def type_name(value: object) -> str:
    kind = type(value)
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
