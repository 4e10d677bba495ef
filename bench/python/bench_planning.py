"""What Python adds to starting, planning, checking and drawing, and the reading of ONNX models."""

import ctypes
import importlib.util
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
from harness import PAR, Row, Step

import memyard

LIBRARY = ctypes.CDLL(str(next(Path(memyard.__file__).parent.glob("lib/libmemyard.so.*"))))


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compare_start() -> None:
    def run(script: str) -> Step:
        return lambda: subprocess.run([sys.executable, "-c", script], check=True)

    row = Row("import memyard", "starting Python", must=0.5, samples=21, clock=children_seconds)
    row.compare(run("import memyard"), run("pass"))


def in_c(function: str, *arguments: object) -> Step:
    """Calls a function that makes a plan."""

    def step() -> None:
        plan = ctypes.c_void_p()
        assert getattr(LIBRARY, function)(*arguments, None, ctypes.byref(plan)) == 0
        LIBRARY.yard_plan_destroy(plan)

    return step


def structure(*first_fields: int) -> ctypes.Array[ctypes.c_size_t]:
    """Zero is the default for the other fields."""
    return (ctypes.c_size_t * 64)(*first_fields)


def compare_planning(count: int, *, longest_life: int, must: float = 0) -> None:
    def row(action: str, peer: str = "the C call", must: float = 0) -> Row:
        return Row(f"{action}, {count} buffers", peer, must, samples=3, clock=time.process_time)

    generator, lower = np.random.default_rng(1), np.arange(count)
    upper = lower + generator.integers(1, longest_life, count)
    arrays = lower, upper, 64 * generator.integers(1, 1025, count)
    lists = [array.tolist() for array in arrays]
    c_problem = structure(count, *(array.ctypes.data for array in arrays))
    plan_in_c = in_c("yard_plan_create", c_problem)
    row("plan on arrays", must=must).compare(lambda: memyard.plan(*arrays), plan_in_c)
    row("plan on lists").compare(lambda: memyard.plan(*lists), plan_in_c)

    checking, drawing = row("check"), row("draw", peer="")
    if checking.is_wanted or drawing.is_wanted:
        problem = memyard.Problem(*arrays)
        plan = problem.plan(strategy="greedy")
        check_in_c = in_c("yard_plan_check", c_problem, structure(plan.offsets.ctypes.data))
        checking.compare(lambda: problem.check(plan.offsets), check_in_c)
        drawing.compare(plan.svg)


def exported_model(blocks: int) -> onnx.ModelProto:
    """As exporters write them: each block works out a new shape from the shape of its input."""
    nodes = "".join(
        f"""shape{i} = Shape<end = 2>(x{i})  split{i} = Concat<axis = 0>(shape{i}, heads)
            a{i} = Reshape(x{i}, split{i})   b{i} = Softmax(a{i})
            whole{i} = Shape(x{i})           same{i} = Div(whole{i}, one)
            c{i} = Reshape(b{i}, same{i})    x{i + 1} = Relu(c{i})
        """
        for i in range(blocks)
    )
    return onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["" : 18]>
        blocks (float[2, 128, 512] x0) => (x{blocks}) <int64[2] heads = {{8, 64}}, int64 one = {{1}}>
        {{ {nodes} }}""")


def infer_with_onnxruntime(model: onnx.ModelProto) -> Step | None:
    """It too follows shapes that are computed, which ONNX's own inference does not."""
    if not all(map(importlib.util.find_spec, ("onnxruntime", "sympy"))):
        return None
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

    return lambda: SymbolicShapeInference.infer_shapes(model)


def compare_onnx(blocks: int) -> None:
    model = exported_model(blocks)
    row = Row(f"onnx lifetimes, {len(model.graph.node)} nodes", "onnxruntime's shapes", PAR, samples=3)
    row.compare(lambda: memyard.onnx.lifetimes(model), infer_with_onnxruntime(model))


if __name__ == "__main__":
    compare_start()
    compare_planning(10, longest_life=4)
    compare_planning(1_000_000, longest_life=201, must=PAR)
    compare_onnx(100)
    compare_onnx(1000)
