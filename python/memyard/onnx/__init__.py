"""The lifetimes of an ONNX model's tensors, for the planner."""

import os
from collections.abc import Mapping, Sequence

import onnx

from memyard.onnx._lifetimes import Lifetimes, trace
from memyard.onnx._shapes import with_shapes

__all__ = ["Lifetimes", "lifetimes"]


def lifetimes(
    model: onnx.ModelProto | str | os.PathLike[str],
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> Lifetimes:
    """Runs through the nodes in their order, and gives a buffer to each tensor that is not a weight.

    `dims` sets symbolic dimensions by name. `shapes` sets whole tensors, for dimensions that have no name or
    depend on data. Raises ValueError, naming all that must be set, if a size is still unknown.
    """
    return trace(with_shapes(model, dims or {}, shapes or {}))
