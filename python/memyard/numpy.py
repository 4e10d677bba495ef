"""NumPy arrays in pinned memory, which a GPU reads and writes at the full speed of its link."""

import math
import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

import memyard

__all__ = ["array", "empty", "zeros"]

Shape = SupportsIndex | Sequence[SupportsIndex]


def empty(shape: Shape, dtype: DTypeLike = float, *, device: object = None) -> NDArray[Any]:
    """Like `numpy.empty`, from the pool of host memory that is pinned for `device`."""
    element = np.dtype(dtype)
    if element.hasobject:
        raise TypeError("a pinned array cannot hold Python objects")
    extents = [shape] if isinstance(shape, int) else _extents(shape)
    if extents and min(extents) < 0:
        raise ValueError("negative dimensions are not allowed")
    memory = memyard.empty(math.prod(extents) * element.itemsize, device=device, kind="host")
    return np.ndarray(extents, element, memoryview(memory))


def zeros(shape: Shape, dtype: DTypeLike = float, *, device: object = None) -> NDArray[Any]:
    """Like `numpy.zeros`, in pinned memory."""
    result = empty(shape, dtype, device=device)
    result[...] = np.zeros((), result.dtype)
    return result


def array(values: ArrayLike, dtype: DTypeLike | None = None, *, device: object = None) -> NDArray[Any]:
    """Like `numpy.array`: a C-contiguous copy, in pinned memory."""
    source = np.asarray(values, dtype)
    result = empty(source.shape, source.dtype, device=device)
    result[...] = source
    return result


def _extents(shape: Any) -> list[int]:
    is_number = not hasattr(shape, "__len__") or getattr(shape, "ndim", 1) == 0
    return [operator.index(shape)] if is_number else list(map(operator.index, shape))
