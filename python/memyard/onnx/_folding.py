"""Tells shape inference what it cannot work out alone: values computed from shapes, and loops' states."""

import contextlib
import math
from collections import ChainMap
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.numpy_helper import from_array, to_array
from onnx.reference import ReferenceEvaluator

from memyard.onnx._graphs import Shape, all_graphs, is_standard, shape_of, subgraphs, typed_values, types_in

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
        self._results: dict[object, list[Any]] = {}
        self._has_news = False

    def reveal(self) -> bool:
        """Returns whether inference has more to go on than before."""
        if not all(map(_is_settled, all_graphs(self._graph))):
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
            self._infer_node(node, values, types)
            self._fold_node(node, own, values, types)

    def _infer_node(self, node: onnx.NodeProto, values: Values, types: Types) -> None:
        """Lets this round go on past a shape that it has revealed, or each layer would need a round."""
        if all(shape_of(types.get(name)) is not None for name in node.output if name) or any(subgraphs(node)):
            return
        names = [name for name in node.input if name]
        # What fails here is left to the inference of the whole model, which reports it.
        with contextlib.suppress(Exception):
            schema = onnx.defs.get_schema(node.op_type, self._opsets[node.domain], node.domain)
            inputs = {name: types[name.removesuffix(KNOWN)] for name in names}
            known = {name: from_array(value) for name in names if (value := values.get(name)) is not None}
            for name, found in onnx.shape_inference.infer_node_outputs(schema, node, inputs, known).items():
                if shape_of(types.get(name)) is None and shape_of(found) is not None:
                    types[name] = found

    def _fold_node(self, node: onnx.NodeProto, own: dict[str, Any], values: Values, types: Types) -> None:
        earlier = [own.get(name + KNOWN) for name in node.output]
        was_folded = all(value is not None for value in earlier)
        results = earlier if was_folded else self._evaluate(node, values, types)
        values.update(zip(node.output, results or [None] * len(node.output), strict=False))
        values.pop("", None)

    def _evaluate(self, node: onnx.NodeProto, values: Values, types: Types) -> list[Any] | None:
        if is_standard(node, "Shape", "Size") and (shape := shape_of(types.get(node.input[0]))) is not None:
            return [_measure(node, shape)]
        inputs = {name: values.get(name) for name in node.input if name}
        if any(value is None for value in inputs.values()):
            return None
        shapes = [shape_of(types.get(name)) for name in node.output]
        is_small = all(shape is not None and math.prod(shape) <= LARGEST_FOLDED for shape in shapes)
        if is_small and not node.op_type.startswith(UNPREDICTABLE) and not any(subgraphs(node)):
            # What the evaluator cannot do stays unknown, and is reported if a size depends on it.
            with contextlib.suppress(Exception), np.errstate(all="ignore"):
                results = self._run(node, inputs)
                # A shape that the user has set may be only a bound.
                return results if [result.shape for result in results] == shapes else None
        return None

    def _run(self, node: onnx.NodeProto, inputs: dict[str, Any]) -> list[Any]:
        """An evaluator is slow to make, and a model's layers repeat the same sums."""
        operands = [inputs[name] if name else np.empty(0, object) for name in node.input]
        key = (
            (node.domain, node.op_type, len(node.output)),
            *(attribute.SerializeToString() for attribute in node.attribute),
            *((each.dtype, each.shape, each.tobytes()) for each in operands),
        )
        if key not in self._results:
            # Given a bare node, the evaluator would take the newest version of its operator.
            outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output]
            evaluator = ReferenceEvaluator(
                onnx.helper.make_graph([node], "", [], outputs), opsets=self._opsets
            )
            self._results[key] = list(map(np.asarray, evaluator.run(None, inputs)))
        return self._results[key]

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

    def _fill_in(self, graph: onnx.GraphProto, name: str, like: onnx.TypeProto, shape: Shape | None) -> None:
        for value in typed_values(graph):
            if value.name == name and shape is not None and shape_of(value.type) is None:
                value.type.CopyFrom(onnx.helper.make_tensor_type_proto(like.tensor_type.elem_type, shape))
                self._has_news = True


def _is_settled(graph: onnx.GraphProto) -> bool:
    """A loop never is, because its state may still turn out to change shape."""
    known = {value.name for value in typed_values(graph) if shape_of(value.type) is not None} | {""}
    return all(known.issuperset(node.output) and not is_standard(node, "Loop") for node in graph.node)


def _measure(node: onnx.NodeProto, shape: Shape) -> NDArray[np.int64]:
    ends = {attribute.name: attribute.i for attribute in node.attribute}
    result = math.prod(shape) if node.op_type == "Size" else shape[ends.get("start") : ends.get("end")]
    return np.array(result, np.int64)


def _value_of(tensor: onnx.TensorProto) -> NDArray[Any] | None:
    return None if tensor.data_location == onnx.TensorProto.EXTERNAL else to_array(tensor)


def _add_known(
    graph: onnx.GraphProto, own: dict[str, Any], name: str, value: NDArray[Any], values: Values
) -> str:
    known = name + KNOWN
    if known not in own:
        graph.initializer.append(from_array(value, known))
        own[known] = values[known] = value
    return known
