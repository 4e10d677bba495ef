"""The planner, from Python."""

import _thread
import functools
import itertools
import pickle
import signal
import threading
from xml.etree import ElementTree

import numpy as np
import pytest

import memyard

SMALL = {"lower": [0, 1, 2], "upper": [2, 3, 4], "size": [4096, 1024, 4096]}


def random_columns(count, longest=40):
    generator = np.random.default_rng(1)
    lower = np.arange(count)
    upper = lower + generator.integers(1, longest, count)
    return {"lower": lower, "upper": upper, "size": generator.integers(1, 1000, count)}


def clashes(lower, upper, size, offsets):
    return [
        (a, b)
        for a, b in itertools.combinations(range(len(size)), 2)
        if max(lower[a], lower[b]) < min(upper[a], upper[b])
        and max(offsets[a], offsets[b]) < min(offsets[a] + size[a], offsets[b] + size[b])
    ]


def test_lists_give_a_list():
    plan = memyard.plan(**SMALL)
    assert (plan.arena_size, plan.lower_bound, plan.optimal, plan.fits) == (5120, 5120, True, True)
    assert isinstance(plan.offsets, list)
    assert not clashes(**SMALL, offsets=plan.offsets)


def test_nothing_to_plan_takes_no_memory():
    plan = memyard.plan([], [], [])
    assert (plan.offsets, plan.arena_size) == ([], 0)


@pytest.mark.parametrize("strategy", ["default", "greedy", "no-reuse", "bins"])
def test_every_strategy_keeps_buffers_apart(strategy):
    columns = random_columns(100, longest=8)
    plan = memyard.plan(**columns, strategy=strategy, threads=1, effort=1)
    assert not clashes(**columns, offsets=plan.offsets)
    assert plan.arena_size == (plan.offsets + columns["size"]).max()


@pytest.mark.parametrize("dtype", ["int16", "uint32", "uint64", ">i8"])
def test_arrays_of_any_integers_and_strides_plan_like_lists(dtype):
    arrays = {name: np.array(values, dtype).repeat(2)[::2] for name, values in SMALL.items()}
    assert memyard.plan(**arrays).offsets.tolist() == memyard.plan(**SMALL).offsets


def test_alignment_and_fixed_offsets_hold():
    plan = memyard.plan(**SMALL, alignment=[1, 3000, 1], fixed_offset=[100, None, -1], hint=[None, 6000, 0])
    assert (plan.offsets[0], plan.offsets[1] % 3000) == (100, 0)
    assert all(offset % 5000 == 0 for offset in memyard.plan(**SMALL, alignment=5000).offsets)


def test_an_alias_lies_in_its_parent():
    plan = memyard.plan(**SMALL, parent=[None, 0, None], parent_offset=[0, 512, 0])
    assert plan.offsets[1] == plan.offsets[0] + 512


def test_a_gap_lends_its_bytes():
    columns = {"lower": [0, 2], "upper": [6, 4], "size": [100, 60]}
    assert memyard.plan(**columns, gaps=[(0, 2, 4)]).arena_size == 100
    assert memyard.plan(**columns, gaps=[(0, 2, 4, 0, 50)]).arena_size == 110


def test_weight_decides_who_gets_the_cheap_memory():
    memories = [memyard.Memory("sram", 100, cost=1), memyard.Memory("dram", cost=10)]
    columns = {"lower": [0, 0], "upper": [1, 1], "size": [100, 100], "memories": memories}
    assert memyard.plan(**columns, weight=[1, 5]).memory_indices == [1, 0]
    assert memyard.plan(**columns, weight=[1, 5], memory=[0, None]).memory_indices == [0, 1]


def test_parents_and_memories_can_be_named():
    memories = [memyard.Memory("sram", cost=1), memyard.Memory("dram", cost=10)]
    assert memyard.plan(**SMALL, memories=memories, memory=["dram", None, 1]).memory_indices == [1, 0, 1]
    aliased = {**SMALL, "parent": [None, "a", None], "parent_offset": [0, 64, 0]}
    offsets = memyard.plan(**aliased, names="abc").offsets
    assert offsets[1] == offsets[0] + 64
    for names in ("xyz", "aba"):
        with pytest.raises(ValueError, match="parent has the name 'a'"):
            memyard.plan(**aliased, names=names)


@pytest.mark.parametrize(
    "mistake",
    [{"size": {3, 2, 1}}, {"size": {1: 8, 2: 8, 3: 8}}, {"capacity": "64K"}, {"memories": [("a", 1)]}],
)
def test_an_argument_of_the_wrong_type_is_named(mistake):
    with pytest.raises(TypeError, match=f"{next(iter(mistake))} must"):
        memyard.plan(**SMALL | mistake)


def test_problems_and_plans_survive_pickling():
    problem = memyard.Problem(**SMALL, names="abc", capacity=100, alignment=memyard.Device("cpu").alignment)
    plan = problem.plan()
    for other in (pickle.loads(pickle.dumps(plan)), pickle.loads(pickle.dumps(problem)).plan()):
        assert (other.offsets, other.overload, other.svg()) == (plan.offsets, plan.overload, plan.svg())


def test_arenas_are_split_or_made_bins():
    assert max(arena.size for arena in memyard.plan(**SMALL, max_arena_size=4096).arenas) == 4096
    plan = memyard.plan(**SMALL, bins=True)
    assert plan.offsets == [0, 0, 0]
    assert plan.arena_indices[0] == plan.arena_indices[2] != plan.arena_indices[1]


def test_a_plan_that_does_not_fit_says_why():
    plan = memyard.plan(**SMALL, capacity=5000)
    assert (plan.fits, plan.verdict, plan.overload.load) == (False, "does not fit", 5120)
    assert 1 in plan.overload.buffers


def test_a_placement_from_elsewhere_is_checked():
    problem = memyard.Problem(**SMALL, names=["a", "b", "c"])
    assert problem.lower_bound() == problem.check([0, 4096, 0]).arena_size == 5120
    assert problem.plan(strategy=lambda _: [0, 8192, 0]).arena_size == 9216
    with pytest.raises(memyard.InvalidPlanError, match='"b"'):
        problem.check([0, 4095, 8192])
    with pytest.raises(ValueError, match="offsets has 2 values"):
        problem.plan(strategy=lambda _: [0, 8192])


def test_the_picture_is_svg_in_which_names_stay_text():
    picture = ElementTree.fromstring(memyard.plan(**SMALL, names=["<script>&", "b", "c"])._repr_svg_())
    assert picture.tag.endswith("svg")
    assert "<script>&" in "".join(picture.itertext())


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"size": [1, 2]}, ValueError, "size has 2 values"),
        ({"names": ["a"]}, ValueError, "names has 1 values"),
        ({"names": []}, ValueError, "names has 0 values"),
        ({"size": [1, -2, 3]}, ValueError, "size has the negative value -2"),
        ({"size": np.array([1, -2, 3])}, ValueError, "size has the negative value -2"),
        ({"size": [1, 2.5, 3]}, TypeError, "size must be"),
        ({"size": np.ones(3)}, TypeError, "float64"),
        ({"size": np.ones((3, 1), int)}, ValueError, "one dimension"),
        ({"size": None}, TypeError, "size must be"),
        ({"size": [1, 2**64, 3]}, OverflowError, "size"),
        ({"size": np.full(3, 2**63, np.uint64)}, OverflowError, "size"),
        ({"size": [2**62] * 3}, OverflowError, "2"),
        ({"upper": [2, 1, 4]}, ValueError, "upper"),
        ({"parent": [7, None, None]}, ValueError, "parent"),
        ({"parent": [2**32, None, None]}, OverflowError, "parent"),
        ({"size": [1, None, 3]}, TypeError, "size must be"),
        ({"gaps": [(0, 1)]}, ValueError, "a gap is"),
        ({"capacity": 0}, ValueError, "capacity must be positive"),
        ({"capacity": 1.5}, TypeError, "float"),
        ({"time_limit": float("nan")}, ValueError, "time_limit"),
        ({"strategy": "best"}, ValueError, "greedy"),
        ({"colour": "red"}, TypeError, "colour"),
    ],
)
def test_bad_input_raises_what_python_users_expect(change, error, message):
    with pytest.raises(error, match=message):
        memyard.plan(**(SMALL | change))


@pytest.fixture(scope="module")
def plan_for_long():
    return functools.partial(memyard.Problem(**random_columns(300_000, longest=200)).plan, time_limit=600)


def test_another_thread_runs_meanwhile_and_can_cancel(plan_for_long):
    stop = threading.Event()
    threading.Timer(0.05, stop.set).start()
    assert plan_for_long(cancel=stop.is_set).cancelled


def test_ctrl_c_stops_planning(plan_for_long):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        plan_for_long(cancel=_thread.interrupt_main)
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.parametrize("callback", ["progress", "cancel", "strategy"])
def test_a_callbacks_exception_reaches_the_caller(plan_for_long, callback):
    with pytest.raises(ZeroDivisionError):
        plan_for_long(**{callback: lambda *_: 1 / 0})
