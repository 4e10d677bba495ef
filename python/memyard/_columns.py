"""Turns sequences and arrays of integers into the bytes that the planner takes, and back."""

from __future__ import annotations

from memyard import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any, Literal, SupportsIndex

    import numpy as np
    from numpy.typing import NDArray

    Column = Iterable[SupportsIndex | None]
    References = Iterable[SupportsIndex | str | None]
    Integers = list[int] | NDArray[np.signedinteger[Any]]
    Code = Literal["q", "i"]

EMPTY = -1

# Up to this length, making a list costs less than one of NumPy's reductions.
SHORT_ARRAY = 64


def is_array(values: object) -> bool:
    return hasattr(values, "__array__")


def pack(name: str, values: Column, code: Code = "q", *, least: int | None = 0) -> bytes:
    """Packs signed integers of 64 bits ("q") or 32 ("i"). With `least=EMPTY`, None is an empty cell."""
    try:
        if isinstance(values, set | frozenset | dict):
            raise TypeError(f"a {type(values).__name__} is not in the order of the buffers")
        if is_array(values):
            packed, smallest = _pack_array(values, code)
        else:
            packed, smallest = _native.pack_integers(values, code == "q", least == EMPTY)
    except TypeError as error:
        raise TypeError(f"{name} must be a sequence of integers: {error}") from None
    except OverflowError:
        raise OverflowError(f"{name} has a value that needs over {63 if code == 'q' else 31} bits") from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    if least is not None and smallest < least:
        raise ValueError(f"{name} has the negative value {smallest}")
    return packed


def pack_optional(name: str, values: Column | None, code: Code = "q", *, least: int = 0) -> bytes | None:
    return None if values is None else pack(name, values, code, least=least)


def resolve_names(column: str, values: References | None, names: Sequence[str]) -> Any:
    """Replaces each name in a column by its index, as lifetimes files give parents and memories by name."""
    if values is None or not names or getattr(getattr(values, "dtype", None), "kind", "") in ("i", "u"):
        return values
    indices: dict[str, int | None] = {}
    for index, name in enumerate(names):
        indices[name] = None if name in indices else index

    def index_of(name: str) -> int:
        index = indices.get(name)
        if index is None:
            raise ValueError(f"{column} has the name {name!r}, which is unknown or not unique")
        return index

    return [index_of(value) if isinstance(value, str) else value for value in values]


def unpack(packed: bytearray, code: Code, *, as_array: bool) -> Integers:
    if not as_array:
        return memoryview(packed).cast(code).tolist()
    import numpy as np

    return np.frombuffer(packed, code)


def _pack_array(values: Column, code: Code) -> tuple[bytes, int]:
    import numpy as np

    array = np.asarray(values)
    if array.ndim != 1:
        raise ValueError(f"expected one dimension, not the shape {array.shape}")
    if array.size == 0:
        return b"", 0
    if array.dtype.kind not in "iu":
        raise TypeError(f"its dtype is {array.dtype}")
    if array.size <= SHORT_ARRAY:
        return _native.pack_integers(array.tolist(), code == "q", False)
    if not np.can_cast(array.dtype, code) and int(array.max()) > np.iinfo(code).max:
        raise OverflowError
    return array.astype(code, copy=False).tobytes(), int(array.min())
