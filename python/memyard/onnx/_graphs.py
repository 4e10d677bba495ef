"""Reading ONNX's graphs and types."""

from collections.abc import Iterator

import onnx

Shape = tuple[int, ...]


def is_standard(node: onnx.NodeProto, *operators: str) -> bool:
    return node.op_type in operators and node.domain in ("", "ai.onnx")


def subgraphs(node: onnx.NodeProto) -> Iterator[tuple[str, onnx.GraphProto]]:
    for attribute in node.attribute:
        for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            yield attribute.name, graph


def all_graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for _, subgraph in subgraphs(node):
            yield from all_graphs(subgraph)


def typed_values(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    return [*graph.value_info, *graph.output, *graph.input]


def types_in(graph: onnx.GraphProto) -> dict[str, onnx.TypeProto]:
    """Where the graph lists a name twice, the type with a whole shape wins."""
    types: dict[str, onnx.TypeProto] = {}
    for value in typed_values(graph):
        if value.name not in types or shape_of(value.type) is not None:
            types[value.name] = value.type
    for weight in graph.initializer:
        types[weight.name] = onnx.helper.make_tensor_type_proto(weight.data_type, weight.dims)
    return types


def is_known(dimension: onnx.TensorShapeProto.Dimension) -> bool:
    return dimension.HasField("dim_value") and dimension.dim_value >= 0


def shape_of(value_type: onnx.TypeProto | None) -> Shape | None:
    """None unless it is a tensor of which every dimension is known."""
    if value_type is None or not value_type.tensor_type.HasField("shape"):
        return None
    dimensions = value_type.tensor_type.shape.dim
    shape = tuple([each.dim_value for each in dimensions])
    # An open dimension reads as 0.
    return shape if min(shape, default=1) > 0 or all(map(is_known, dimensions)) else None
