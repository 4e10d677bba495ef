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
    extents = [operator.index(extent) for extent in np.atleast_1d(np.asarray(shape))]
    if any(extent < 0 for extent in extents):
        raise ValueError("negative dimensions are not allowed")
    memory = memyard.empty(math.prod(extents) * element.itemsize, device=device, kind="host")
    return np.ndarray(extents, element, buffer=memoryview(memory))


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
