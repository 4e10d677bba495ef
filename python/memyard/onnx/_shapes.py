"""Gives a model's tensors their shapes, without reading its weights."""

import math
import operator
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from memyard.onnx._folding import LARGEST_FOLDED, Folder
from memyard.onnx._graphs import all_graphs, is_known, shape_of, typed_values


def with_shapes(
    source: onnx.ModelProto | str | os.PathLike[str],
    dims: Mapping[str, int],
    shapes: Mapping[str, Sequence[int]],
) -> onnx.GraphProto:
    try:
        model = _load_without_weights(source)
        _set_dims(model.graph, dims)
        _set_shapes(model.graph, shapes)
        _check_inputs(model.graph)
        return _infer(model).graph
    except (DecodeError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise ValueError(str(error).strip().partition("\n")[0]) from error


def _load_without_weights(source: onnx.ModelProto | str | os.PathLike[str]) -> onnx.ModelProto:
    if isinstance(source, onnx.ModelProto):
        model, folder = onnx.ModelProto(), None
        model.CopyFrom(source)
    else:
        model, folder = onnx.load(source, load_external_data=False), Path(source).parent
    if not model.graph.output:
        raise ValueError("the model has no graph with outputs")
    for graph in all_graphs(model.graph):
        constants = (each.t for node in graph.node for each in node.attribute if each.HasField("t"))
        for tensor in (*graph.initializer, *constants):
            _keep_only_if_a_shape(tensor, folder)
    return onnx.inliner.inline_local_functions(model) if model.functions else model


def _keep_only_if_a_shape(tensor: onnx.TensorProto, folder: Path | None) -> None:
    """Small tensors may be shapes, axes or scales, which inference reads even if they are stored outside."""
    if math.prod(tensor.dims) > LARGEST_FOLDED:
        empty = onnx.TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type)
        empty.data_location = onnx.TensorProto.EXTERNAL
        tensor.CopyFrom(empty)
    elif tensor.data_location == onnx.TensorProto.EXTERNAL and folder is not None:
        location = onnx.external_data_helper.ExternalDataInfo(tensor).location
        if (folder / location).is_file():
            onnx.external_data_helper.load_external_data_for_tensor(tensor, str(folder))
            tensor.data_location = onnx.TensorProto.DEFAULT


def _extent(name: str, value: int) -> int:
    if not 0 <= operator.index(value) < 2**63:
        raise ValueError(f"{name!r} cannot have a dimension of {value}")
    return operator.index(value)


def _listed(names: set[str]) -> str:
    return " or ".join(map(repr, sorted(names)))


def _set_dims(graph: onnx.GraphProto, dims: Mapping[str, int]) -> None:
    values = (value for each in all_graphs(graph) for value in typed_values(each))
    symbolic = [each for value in values for each in value.type.tensor_type.shape.dim if each.dim_param]
    names = {dimension.dim_param for dimension in symbolic}
    if strangers := dims.keys() - names:
        raise ValueError(f"the model has no dimension {_listed(strangers)}; it has {sorted(names)[:20]}")
    for dimension in symbolic:
        if dimension.dim_param in dims:
            dimension.dim_value = _extent(dimension.dim_param, dims[dimension.dim_param])


def _set_shapes(graph: onnx.GraphProto, shapes: Mapping[str, Sequence[int]]) -> None:
    unused = set(shapes)
    for each in all_graphs(graph):
        produced = {name for node in each.node for name in node.output}
        for name in (produced & shapes.keys()) - {value.name for value in typed_values(each)}:
            each.value_info.add(name=name)
        for value in typed_values(each):
            if value.name in shapes:
                _set_shape(value, [_extent(value.name, extent) for extent in shapes[value.name]])
                unused.discard(value.name)
    if unused:
        raise ValueError(f"the model has no tensor {_listed(unused)}")


def _set_shape(value: onnx.ValueInfoProto, shape: list[int]) -> None:
    tensor_type = value.type.tensor_type
    declared = [each.dim_value if is_known(each) else None for each in tensor_type.shape.dim]
    agrees = len(declared) == len(shape) and all(a in (None, b) for a, b in zip(declared, shape, strict=True))
    if tensor_type.HasField("shape") and not agrees:
        raise ValueError(f"{value.name!r} has the shape {declared}, so it cannot have {shape}")
    value.type.CopyFrom(onnx.helper.make_tensor_type_proto(tensor_type.elem_type, shape))


def _check_inputs(graph: onnx.GraphProto) -> None:
    weights = {weight.name for weight in graph.initializer}
    vague = [value for value in graph.input if value.name not in weights and shape_of(value.type) is None]
    requests = []
    if names := {each.dim_param for value in vague for each in value.type.tensor_type.shape.dim} - {""}:
        requests.append(f"the symbolic dimensions {sorted(names)} (dims=, or --dim NAME=N)")
    if inputs := [value.name for value in vague if not _names_what_is_open(value.type)]:
        requests.append(f"the shapes of the inputs {inputs} (shapes=, or --shape NAME=N,N)")
    if requests:
        raise ValueError("set " + " and ".join(requests))


def _names_what_is_open(value_type: onnx.TypeProto) -> bool:
    dimensions = value_type.tensor_type.shape.dim
    return len(dimensions) > 0 and all(is_known(each) or each.dim_param for each in dimensions)


def _infer(model: onnx.ModelProto) -> onnx.ModelProto:
    """Exported models compute shapes from other shapes, so each round may reveal what the next one needs."""
    while True:
        model = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)
        if not Folder(model).reveal():
            return model
