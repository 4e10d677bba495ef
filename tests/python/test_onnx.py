"""Lifetimes from ONNX models."""

import csv
import re
from unittest import mock

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import memyard


def model_of(text):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18, "local" : 1]> {text}')


def rows_of(model, **settings):
    found = memyard.onnx.lifetimes(model, **settings)
    return dict(zip(found.names, zip(found.lower, found.upper, found.size, strict=True), strict=True))


CHAIN = model_of("""
    chain (float[batch, 6] x) => (float[batch, 6] y) <float[6] bias = {1, 2, 3, 4, 5, 6}> {
        a = Add(x, bias)
        b = Cast<to = 10>(a)
        c = Cast<to = 1>(b)
        y = Mul(a, c)
    }""")


def test_a_tensor_lives_from_its_writer_to_its_last_reader():
    expected = {"x": (0, 1, 48), "a": (0, 4, 48), "b": (1, 3, 24), "c": (2, 4, 48), "y": (3, 4, 48)}
    assert rows_of(CHAIN, dims={"batch": 2}) == expected
    assert memyard.onnx.lifetimes(CHAIN, {"batch": 2}).plan().arena_size == 144
    assert CHAIN.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, r"symbolic dimensions \['batch'\]"),
        ({"dims": {"bacth": 1}}, "no dimension 'bacth'.*batch"),
        ({"dims": {"batch": -1}}, "cannot have a dimension of -1"),
        ({"shapes": {"x": (1, 7)}}, r"'x' has the shape \[None, 6\]"),
        ({"shapes": {"z": (1,)}}, "no tensor 'z'"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        memyard.onnx.lifetimes(CHAIN, **settings)


def test_a_reshape_keeps_its_source_alive_and_takes_no_memory():
    model = model_of("""
        views (float[2, 6] x) => (float[12] y) <int64[1] flat = {-1}> {
            a = Relu(x)
            b = Reshape(a, flat)
            c = Identity(b)
            y = Neg(c)
        }""")
    assert rows_of(model) == {"x": (0, 1, 48), "a": (0, 4, 48), "y": (3, 4, 48)}
    assert memyard.onnx.lifetimes(model).aliases == {"b": "a", "c": "a"}


def test_sizes_computed_from_shapes_match_a_real_run():
    model = model_of("""
        computed (float[n, 8] x) => (y) <int64[2] divisor = {1, 2}, int64 zero = {0}, int64 one = {1}> {
            shape = Shape(x)
            halved = Div(shape, divisor)
            same = Equal(shape, halved)
            picked = Where(same, divisor, halved)
            block = ConstantOfShape(picked)
            count = Size(block)
            y = Range(zero, count, one)
        }""")
    values = ReferenceEvaluator(model).run(None, {"x": np.zeros((5, 8), np.float32)}, intermediate=True)
    rows = rows_of(model, dims={"n": 5})
    assert len(rows) == 8
    assert {name: row[2] for name, row in rows.items()} == {name: values[name].nbytes for name in rows}


def test_the_rounds_of_inference_do_not_grow_with_the_models_depth(monkeypatch):
    layers = "".join(f"s{i} = Shape(x{i}) t{i} = Abs(s{i}) x{i + 1} = Expand(one, t{i})\n" for i in range(30))
    model = model_of(f"deep (float[3, 100] x0) => (x30) <float one = {{1}}> {{ {layers} }}")
    infer = mock.Mock(wraps=onnx.shape_inference.infer_shapes)
    monkeypatch.setattr(onnx.shape_inference, "infer_shapes", infer)
    assert rows_of(model)["x30"][2] == 1200
    assert infer.call_count <= 3


def test_shapes_are_computed_by_the_models_version_of_an_operator():
    model = onnx.parser.parse_model("""
        <ir_version: 6, opset_import: ["" : 11]>
        old (float[n] x) => (y) <int64[1] start = {1}> {
            count = Size(x)
            end = Unsqueeze<axes = [0]>(count)
            y = Slice(x, start, end)
        }""")
    assert rows_of(model, dims={"n": 5})["y"][2] == 16


def test_a_size_that_depends_on_data_is_named_and_can_be_set():
    model = model_of("sparse (float[9] x) => (y) { found = NonZero(x) y = Neg(found) }")
    with pytest.raises(ValueError, match="'found', the output of NonZero"):
        memyard.onnx.lifetimes(model)
    assert rows_of(model, shapes={"found": (1, 9)})["y"] == (1, 2, 72)


def test_one_error_names_every_shape_that_must_be_set_and_none_that_follows():
    model = model_of("""
        sparse (float[9] x) => (y, z) <float[?] custom> {
            first = NonZero(x)
            shape = Shape(first)
            block = ConstantOfShape(shape)
            second = NonZero(block)
            y = Neg(second)
            custom = local.Mystery(block)
            z = Relu(custom)
        }""")
    with pytest.raises(ValueError, match="set these shapes") as error:
        memyard.onnx.lifetimes(model)
    assert re.findall(r"'(\w+)', the output", str(error.value)) == ["first", "second", "custom"]
    rows = rows_of(model, shapes={"first": (1, 9), "second": (2, 9), "custom": (5,)})
    assert (rows["y"][2], rows["z"][2]) == (144, 20)


def test_one_error_names_every_open_input():
    model = model_of("open (float[n] a, float[?] b, float[m, ?] c) => (y) { y = Sum(a, b, c) }")
    with pytest.raises(ValueError, match=r"dimensions \['m', 'n'\].* inputs \['b', 'c'\]"):
        memyard.onnx.lifetimes(model)


def test_a_tensor_in_a_branch_is_named_as_it_must_be_set():
    model = model_of("""
        choice (bool flag, float[4] x) => (float[4] y) {
            y = If(flag) <
                then_branch = a () => (float[4] t) { found = NonZero(x) size = Size(found) t = Neg(x) },
                else_branch = b () => (float[4] e) { e = Abs(x) }>
        }""")
    with pytest.raises(ValueError, match=" 'found', "):
        memyard.onnx.lifetimes(model)
    assert rows_of(model, shapes={"found": (1, 4)})["If@0/then_branch/found"][2] == 32


def test_branches_take_turns_and_the_larger_sizes_the_result():
    model = model_of("""
        choice (bool flag, float[4] x) => (y) {
            a = Relu(x)
            y = If(flag) <
                then_branch = once () => (t) { t = Neg(a) },
                else_branch = twice () => (t) { t = Concat<axis = 0>(a, a) }>
        }""")
    rows = rows_of(model)
    assert rows["If@1/then_branch/t"] == (1, 2, 16)
    assert rows["If@1/else_branch/t"] == (2, 3, 32)
    assert rows["a"] == (0, 3, 16)
    assert rows["y"] == (1, 4, 32)


def loop_of(update):
    return model_of(f"""
        rounds (float[4] x) => (last, all) <int64 trips = {{3}}, bool yes = {{1}}> {{
            step = Relu(x)
            last, all = Loop(trips, yes, x) <body = round (i, going, state) => (still, next, seen) {{
                moved = Add(state, step)
                next = {update}
                seen = Abs(moved)
                still = Identity(going)
            }}>
        }}""")


def test_what_a_loop_reads_or_carries_lasts_through_every_round():
    rows = rows_of(loop_of("Neg(moved)"))
    end = rows["last"][1]
    assert [rows[name][1] for name in ("step", "Loop@1/body/state", "Loop@1/body/next")] == [end] * 3
    assert rows["Loop@1/body/moved"] == (1, 4, 16)
    assert rows["all"][2] == 3 * 16


def test_a_loop_whose_state_grows_is_refused():
    with pytest.raises(ValueError, match="'last' changes shape"):
        memyard.onnx.lifetimes(loop_of("Concat<axis = 0>(moved, moved)"))


def test_the_tensors_inside_a_function_count():
    model = model_of("""
        caller (float[4] x) => (float[4] y) { y = local.Twice(x) }
        <domain: "local", opset_import: ["" : 18]> Twice (p) => (q) { t = Neg(p) q = Neg(t) }""")
    assert sorted(rows_of(model).values()) == [(0, 1, 16), (0, 2, 16), (1, 2, 16)]


def test_external_weights_need_not_be_there(tmp_path):
    model = model_of("layer (float[3, 100] x) => (y) { y = MatMul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((100, 50), np.float32), "w"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    (tmp_path / "weights").unlink()
    assert rows_of(tmp_path / "model.onnx") == {"x": (0, 1, 1200), "y": (0, 1, 600)}


def test_a_shape_that_is_stored_outside_is_read(tmp_path):
    model = model_of("spread (float[1] x) => (y) { y = Expand(x, shape) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([5, 7]), "shape"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    assert rows_of(tmp_path / "model.onnx")["y"] == (0, 1, 140)


def test_the_command_writes_csv_in_which_names_stay_whole(run_python, tmp_path):
    model = onnx.compose.add_prefix(CHAIN, 'a,"b"\n')
    onnx.save(model, tmp_path / "model.onnx")
    output = run_python("-m", "memyard.onnx", tmp_path / "model.onnx", "--dim", "batch=1").stdout
    rows = list(csv.reader(output.splitlines(keepends=True)))
    assert rows[:2] == [["id", "lower", "upper", "size"], ['a,"b"\nx', "0", "1", "24"]]


@pytest.mark.parametrize("contents", [None, b"", b"not a model"])
def test_the_command_refuses_a_bad_file_in_one_line(run_python, tmp_path, contents):
    if contents is not None:
        (tmp_path / "model.onnx").write_bytes(contents)
    result = run_python("-m", "memyard.onnx", tmp_path / "model.onnx", status=2)
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
