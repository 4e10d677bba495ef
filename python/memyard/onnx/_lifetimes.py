"""Walks a graph whose shapes are known, and notes when each tensor is first written and last read."""

import csv
import functools
import math
import re
from collections import ChainMap
from dataclasses import dataclass, field
from typing import Any, TextIO

import onnx

import memyard
from memyard.onnx._folding import KNOWN
from memyard.onnx._graphs import all_graphs, is_standard, shape_of, subgraphs, types_in

VIEWS = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
SIZED_BY_DATA = ("Compress", "NonMaxSuppression", "NonZero", "Unique")

# The buffer of each name that is in scope, or None for a weight.
Scope = ChainMap[str, int | None]


@dataclass
class Lifetimes:
    """A model's buffers, as columns. Time counts nodes."""

    names: list[str] = field(default_factory=list, repr=False)
    lower: list[int] = field(default_factory=list, repr=False)
    upper: list[int] = field(default_factory=list, repr=False)
    size: list[int] = field(default_factory=list, repr=False)
    aliases: dict[str, str] = field(default_factory=dict, repr=False)
    """For each reshaped tensor, the name of the buffer that it shares."""

    def __len__(self) -> int:
        return len(self.names)

    def plan(self, **options: Any) -> memyard.Plan:
        """Takes the options of `memyard.plan`."""
        return memyard.plan(self.lower, self.upper, self.size, names=self.names, **options)

    def write_csv(self, file: TextIO) -> None:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["id", "lower", "upper", "size"])
        writer.writerows(zip(self.names, self.lower, self.upper, self.size, strict=True))


def trace(graph: onnx.GraphProto) -> Lifetimes:
    tracer = _Tracer(graph)
    tracer.run_graph(graph, ChainMap(), "")
    if tracer.unknown:
        request = "set these shapes, or the largest that they can be (shapes=, or --shape NAME=N,N):"
        raise ValueError("\n  ".join([request, *tracer.unknown]))
    return tracer.lifetimes


class _Tracer:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.lifetimes = Lifetimes()
        self.unknown: list[str] = []
        # Those tensors and all that are computed from them, whose sizes may follow once theirs are set.
        self._undecided: set[str] = set()
        self._now = 0
        graphs = list(all_graphs(graph))
        self._read = {name for each in graphs for node in each.node for name in _inputs(node)}
        self._read |= {output.name for each in graphs for output in each.output}

    def run_graph(self, graph: onnx.GraphProto, outer: Scope, prefix: str) -> list[int | None]:
        """Returns the buffers of the graph's inputs and outputs."""
        types = types_in(graph)
        weights = [*graph.initializer, *(each.values for each in graph.sparse_initializer)]
        scope = outer.new_child(dict.fromkeys(weight.name for weight in weights))
        for value in graph.input:
            if value.name not in scope.maps[0]:
                scope[value.name] = self._add_buffer(prefix, value.name, types[value.name], None)
        for node in graph.node:
            self._run_node(node, scope, types, prefix)
        outputs = [_look_up(scope, value.name) for value in graph.output]
        self._keep_until_now(outputs)
        return outputs + [scope[value.name] for value in graph.input]

    def _run_node(
        self, node: onnx.NodeProto, scope: Scope, types: dict[str, onnx.TypeProto], prefix: str
    ) -> None:
        used = [_look_up(scope, name) for name in _inputs(node)]
        if self._undecided and not self._undecided.isdisjoint(_all_inputs(node)):
            self._undecided.update(filter(None, node.output))
            self._undecided.update(value.name for _, graph in subgraphs(node) for value in graph.input)
        if is_standard(node, "Constant"):
            scope[node.output[0]] = None
            return
        if is_standard(node, *VIEWS):
            viewed = scope[node.output[0]] = used[0]
            if viewed is not None:
                self.lifetimes.aliases[prefix + node.output[0]] = self.lifetimes.names[viewed]
        else:
            used += self._add_outputs(node, scope, types, prefix)
        used += self._run_subgraphs(node, scope, prefix)
        self._now += 1
        self._keep_until_now(used)

    def _add_outputs(
        self, node: onnx.NodeProto, scope: Scope, types: dict[str, onnx.TypeProto], prefix: str
    ) -> list[int | None]:
        buffers: list[int | None] = []
        for position, name in enumerate(node.output):
            value_type = types.get(name)
            if is_standard(node, "If") and shape_of(value_type) is None:
                value_type = _larger_branch_type(node, position)
            # Inference gives no shape to some optional outputs, and a runtime skips those that nothing reads.
            if name and (name in self._read or shape_of(value_type) is not None):
                scope[name] = self._add_buffer(prefix, name, value_type, node)
                buffers.append(scope[name])
        return buffers

    def _run_subgraphs(self, node: onnx.NodeProto, scope: Scope, prefix: str) -> list[int | None]:
        """Returns what must last to the end of the node, because another round of a loop will need it."""
        first_inside, start = len(self.lifetimes), self._now
        carried: list[int | None] = []
        for attribute, graph in subgraphs(node):
            ends = self.run_graph(graph, scope, f"{prefix}{node.op_type}@{start}/{attribute}/")
            if not is_standard(node, "If"):
                read_since = (i for i in range(first_inside) if self.lifetimes.upper[i] > start)
                carried += [*ends, *read_since]
        return carried

    def _add_buffer(
        self, prefix: str, name: str, value_type: onnx.TypeProto | None, writer: onnx.NodeProto | None
    ) -> int:
        size = _size_of(value_type)
        if size is None and (name not in self._undecided or (writer and _defeats_inference(writer))):
            role = f"the output of {writer.op_type}" if writer else "an input"
            self.unknown.append(f"{name!r}, {role}, {_what_is_known(value_type)}")
            self._undecided.add(name)
        self.lifetimes.names.append(prefix + name)
        self.lifetimes.lower.append(self._now)
        self.lifetimes.upper.append(self._now + 1)
        self.lifetimes.size.append(size or 0)
        return len(self.lifetimes) - 1

    def _keep_until_now(self, buffers: list[int | None]) -> None:
        for index in buffers:
            if index is not None:
                self.lifetimes.upper[index] = max(self.lifetimes.upper[index], self._now)


def _inputs(node: onnx.NodeProto) -> list[str]:
    return [name.removesuffix(KNOWN) for name in node.input if name]


def _all_inputs(node: onnx.NodeProto) -> list[str]:
    """With those that its subgraphs read."""
    inner = (each for _, graph in subgraphs(node) for each in graph.node)
    return [*_inputs(node), *(name for each in inner for name in _all_inputs(each))]


def _defeats_inference(node: onnx.NodeProto) -> bool:
    """Even if the shapes of its inputs are known."""
    domain = "" if node.domain == "ai.onnx" else node.domain
    return is_standard(node, *SIZED_BY_DATA) or not onnx.defs.has(node.op_type, domain)


def _look_up(scope: Scope, name: str) -> int | None:
    if name not in scope:
        raise ValueError(f"{name!r} is read before any node writes it")
    return scope[name]


def _larger_branch_type(node: onnx.NodeProto, position: int) -> onnx.TypeProto:
    """Gives an unknown one if there is one."""
    candidates = [graph.output[position].type for _, graph in subgraphs(node)]
    larger: onnx.TypeProto = max(candidates, key=lambda each: (_size_of(each) is None, _size_of(each) or 0))
    return larger


def _size_of(value_type: onnx.TypeProto | None) -> int | None:
    shape = shape_of(value_type)
    if value_type is None or shape is None or not _has_fixed_width(value_type):
        return None
    return (math.prod(shape) * _bits_of(value_type.tensor_type.elem_type) + 7) // 8


@functools.cache
def _bits_of(element: int) -> int:
    packed = re.search(r"(?:INT|FLOAT)([246])(?!\d)", onnx.TensorProto.DataType.Name(element))
    return int(packed[1]) if packed else 8 * onnx.helper.tensor_dtype_to_np_dtype(element).itemsize


def _has_fixed_width(value_type: onnx.TypeProto) -> bool:
    return value_type.tensor_type.elem_type not in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING)


def _what_is_known(value_type: onnx.TypeProto | None) -> str:
    if value_type is None or not value_type.WhichOneof("value"):
        return "has a type that ONNX cannot infer, which the model must declare"
    if not _has_fixed_width(value_type):
        return "is not a tensor of numbers of a known type"
    return f"is [{onnx.helper.printable_type(value_type)}]"
