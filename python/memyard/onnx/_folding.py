"""Tells shape inference what it cannot work out alone: values computed from shapes, and loops' states."""

import contextlib
import math
from collections import ChainMap
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator

from memyard.onnx._graphs import is_standard, shape_of, subgraphs, typed_values, types_in

LARGEST_FOLDED = 64

# A node is made to read a known value from an initializer, which is the tensor's name and this.
KNOWN = "\0known"

UNPREDICTABLE = ("Bernoulli", "Dropout", "Multinomial", "Random")

Values = ChainMap[str, NDArray[Any] | None]
Types = ChainMap[str, onnx.TypeProto]


class Folder:
    """One round over a model that has just been through inference."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._graph = model.graph
        self._opsets = {opset.domain: opset.version for opset in model.opset_import}
        self._has_news = False

    def reveal(self) -> bool:
        """Returns whether inference has more to go on than before."""
        self._fold_graph(self._graph, ChainMap(), ChainMap())
        return self._has_news

    def _fold_graph(self, graph: onnx.GraphProto, outer_values: Values, outer_types: Types) -> None:
        own = {weight.name: _value_of(weight) for weight in graph.initializer}
        values = outer_values.new_child({value.name: None for value in graph.input} | own)
        types = outer_types.new_child(types_in(graph))
        for node in graph.node:
            for position, name in enumerate(node.input):
                if name not in own and (value := values.get(name)) is not None:
                    node.input[position] = _add_known(graph, own, name, value, values)
                    self._has_news = True
            if is_standard(node, "Loop"):
                self._carry_through_loop(graph, node, types, values)
            for _, subgraph in subgraphs(node):
                self._fold_graph(subgraph, values, types)
            self._fold_node(node, own, values, types)

    def _fold_node(self, node: onnx.NodeProto, own: dict[str, Any], values: Values, types: Types) -> None:
        earlier = [own.get(name + KNOWN) for name in node.output]
        was_folded = all(value is not None for value in earlier)
        results = earlier if was_folded else self._evaluate(node, values, types)
        values.update(zip(node.output, results or [None] * len(node.output), strict=False))
        values.pop("", None)

    def _evaluate(self, node: onnx.NodeProto, values: Values, types: Types) -> list[Any] | None:
        shapes = [shape_of(types.get(name)) for name in node.output]
        if any(shape is None or math.prod(shape) > LARGEST_FOLDED for shape in shapes):
            return None
        inputs = {name: values.get(name) for name in node.input if name}
        if is_standard(node, "Shape", "Size") and (shape := shape_of(types.get(node.input[0]))) is not None:
            inputs = {node.input[0]: np.broadcast_to(np.uint8(0), shape)}
        is_pure = not node.op_type.startswith(UNPREDICTABLE) and not any(subgraphs(node))
        if is_pure and all(value is not None for value in inputs.values()):
            # What the evaluator cannot do stays unknown, and is reported if a size depends on it.
            with contextlib.suppress(Exception), np.errstate(all="ignore"):
                return self._run(node, inputs)
        return None

    def _run(self, node: onnx.NodeProto, inputs: dict[str, Any]) -> list[Any]:
        # Given a bare node, the evaluator would take the newest version of its operator.
        outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output]
        graph = onnx.helper.make_graph([node], "folded", [], outputs)
        return list(map(np.asarray, ReferenceEvaluator(graph, opsets=self._opsets).run(None, inputs)))

    def _carry_through_loop(
        self, graph: onnx.GraphProto, loop: onnx.NodeProto, types: Types, values: Values
    ) -> None:
        """Inference allows a loop's state to change shape, so it leaves that shape open. A plan cannot."""
        body = dict(subgraphs(loop))["body"]
        body_types = types_in(body)
        for counter in body.input[:2]:
            self._fill_in(body, counter.name, counter.type, ())
        for initial, inside in zip(loop.input[2:], body.input[2:], strict=True):
            self._fill_in(body, inside.name, inside.type, shape_of(types.get(initial)))

        state_count = len(loop.input) - 2
        trips = values.get(loop.input[0])
        for position, (name, inside) in enumerate(zip(loop.output, body.output[1:], strict=True)):
            shape = shape_of(body_types.get(inside.name))
            if position >= state_count:
                shape = None if trips is None or shape is None else (max(trips.item(), 0), *shape)
            elif shape is not None and shape_of(body.input[2 + position].type) not in (None, shape):
                raise ValueError(f"{name!r} changes shape from one round of its loop to the next")
            self._fill_in(graph, name, inside.type, shape)

    def _fill_in(
        self, graph: onnx.GraphProto, name: str, like: onnx.TypeProto, shape: tuple[int, ...] | None
    ) -> None:
        for value in typed_values(graph):
            if value.name == name and shape is not None and shape_of(value.type) is None:
                value.type.CopyFrom(onnx.helper.make_tensor_type_proto(like.tensor_type.elem_type, shape))
                self._has_news = True


def _value_of(tensor: onnx.TensorProto) -> NDArray[Any] | None:
    return None if tensor.data_location == onnx.TensorProto.EXTERNAL else onnx.numpy_helper.to_array(tensor)


def _add_known(
    graph: onnx.GraphProto, own: dict[str, Any], name: str, value: NDArray[Any], values: Values
) -> str:
    known = name + KNOWN
    if known not in own:
        graph.initializer.append(onnx.numpy_helper.from_array(value, known))
        own[known] = values[known] = value
    return known
