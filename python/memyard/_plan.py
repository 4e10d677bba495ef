"""The static planner: problems, plans and their options."""

from __future__ import annotations

from types import SimpleNamespace

from memyard import _native
from memyard._columns import EMPTY, is_array, pack, pack_optional, resolve_names, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any, Literal, TypedDict, Unpack

    from memyard._columns import Column, Integers, References

    Strategy = Literal["default", "greedy", "no-reuse", "bins"] | Callable[["Problem"], Column]
    Progress = Callable[[int, int, float], object]

    class Arguments(TypedDict, total=False):
        names: Iterable[object] | None
        alignment: Column | int | None
        fixed_offset: Column | None
        hint: Column | None
        parent: References | None
        parent_offset: Column | None
        gaps: Iterable[Sequence[int]]
        memories: Iterable[Memory]
        memory: References | None
        weight: Column | None
        capacity: int | None
        max_arena_size: int | None
        bins: bool
        strategy: Strategy
        effort: int | None
        time_limit: float | None
        threads: int | None
        progress: Progress | None
        cancel: Callable[[], object] | None


class Memory(SimpleNamespace):
    """One of several places where buffers can go. A buffer here costs `cost` times its weight."""

    name: str
    capacity: int | None
    cost: int

    def __init__(self, name: str = "", capacity: int | None = None, cost: int = 0) -> None:
        super().__init__(name=name, capacity=capacity, cost=cost)


class Arena(SimpleNamespace):
    """One allocation that a plan needs."""

    size: int
    alignment: int
    memory: int


class Overload(SimpleNamespace):
    """A moment when more is live than a memory can hold. `memory` is None for all of them together."""

    time: int
    load: int
    capacity: int
    memory: int | None
    buffers: list[int]


class Plan:
    """Where the buffers are. Its columns are NumPy arrays if the problem's sizes were, else lists."""

    def __init__(self, result: dict[str, Any], *, as_arrays: bool) -> None:
        self._drawing = result["handle"]  # The library's plan or, once unpickled, its picture.
        self.offsets: Integers = unpack(result["offset"], "q", as_array=as_arrays)
        self.arena_indices: Integers = unpack(result["arena"], "i", as_array=as_arrays)
        self.memory_indices: Integers = unpack(result["memory"], "i", as_array=as_arrays)
        self.arenas = [Arena(size=s, alignment=a, memory=m) for s, a, m in result["arenas"]]
        self.arena_size: int = result["arena_size"]
        self.lower_bound: int = result["lower_bound"]
        self.max_load: int = result["max_load"]
        self.cost: int = result["cost"]
        self.optimal: bool = result["optimal"]
        self.cancelled: bool = result["cancelled"]
        self.verdict: Literal["fits", "does not fit", "undecided"] = result["verdict"]
        self.overload = None if result["overload"] is None else _overload(*result["overload"])

    @property
    def fits(self) -> bool:
        return self.verdict == "fits"

    def svg(self) -> str:
        """Draws the buffers over time and offset."""
        return self._drawing if isinstance(self._drawing, str) else _native.draw(self._drawing)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_drawing": self.svg()}

    def _repr_svg_(self) -> str:
        return self.svg()

    def __repr__(self) -> str:
        return (
            f"<memyard.Plan of {len(self.offsets)} buffers: arena_size={self.arena_size}, "
            f"lower_bound={self.lower_bound}, optimal={self.optimal}, verdict={self.verdict!r}>"
        )


class Problem:
    """Buffers to place, as columns. Buffer `i` lives from `lower[i]` up to, but not at, `upper[i]`.

    The columns are copied. In `fixed_offset`, `hint`, `parent` and `memory`, None or -1 is an empty cell.
    `parent` and `memory` take indices, or the names of buffers and memories.
    A gap is `(buffer, lower, upper)`, with `window_lower, window_upper` after it if some bytes stay held.
    """

    def __init__(
        self,
        lower: Column,
        upper: Column,
        size: Column,
        *,
        names: Iterable[object] | None = None,
        alignment: Column | int | None = None,
        fixed_offset: Column | None = None,
        hint: Column | None = None,
        parent: References | None = None,
        parent_offset: Column | None = None,
        gaps: Iterable[Sequence[int]] = (),
        memories: Iterable[Memory] = (),
        memory: References | None = None,
        weight: Column | None = None,
        capacity: int | None = None,
        max_arena_size: int | None = None,
        bins: bool = False,
    ) -> None:
        each_alignment: Any = alignment if hasattr(alignment, "__iter__") else None
        least_alignment: Any = alignment if each_alignment is None else None
        buffer_names = None if names is None else tuple(map(str, names))
        memory_rows = tuple(map(_memory_row, memories))
        parents = resolve_names("parent", parent, buffer_names or ())
        ties = resolve_names("memory", memory, [row[0] for row in memory_rows])
        starts = pack("lower", lower, least=None)
        columns = (
            starts,
            pack("upper", upper, least=None),
            pack("size", size),
            pack_optional("alignment", each_alignment),
            pack_optional("fixed_offset", fixed_offset, least=EMPTY),
            pack_optional("hint", hint, least=EMPTY),
            pack_optional("parent", parents, "i", least=EMPTY),
            pack_optional("parent_offset", parent_offset),
            pack_optional("memory", ties, "i", least=EMPTY),
            pack_optional("weight", weight),
        )
        self._count = len(starts) // 8
        self._as_arrays = is_array(size)
        self._arguments = (
            self._count,
            columns,
            buffer_names,
            pack("gaps", [value for gap in gaps for value in _whole_gap(gap)], least=None),
            memory_rows,
            _positive("capacity", capacity),
            _positive("alignment", least_alignment),
            _positive("max_arena_size", max_arena_size),
            bins,
        )
        self._handle = _native.problem(*self._arguments)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_handle": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._handle = _native.problem(*self._arguments)

    def __len__(self) -> int:
        return self._count

    def plan(
        self,
        *,
        strategy: Strategy = "default",
        effort: int | None = None,
        time_limit: float | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
        cancel: Callable[[], object] | None = None,
    ) -> Plan:
        """Gives each buffer an offset. It releases the GIL, and Ctrl-C stops it.

        `progress` gets the arena size so far, the lower bound, and the fraction of the budget that is spent.
        Once `cancel` returns true, the result is the best plan so far.
        """
        result = _native.plan(
            self._handle,
            "callback" if callable(strategy) else strategy,
            _positive("effort", effort),
            _positive("time_limit", time_limit),
            _positive("threads", threads),
            progress,
            cancel,
            (lambda: pack("offsets", strategy(self))) if callable(strategy) else None,
        )
        return Plan(result, as_arrays=self._as_arrays)

    def check(
        self, offsets: Column, *, arena_indices: Column | None = None, memory_indices: Column | None = None
    ) -> Plan:
        """Makes a plan of a placement from anywhere, or raises InvalidPlanError and names the buffers."""
        result = _native.check(
            self._handle,
            pack("offsets", offsets),
            pack_optional("arena_indices", arena_indices, "i"),
            pack_optional("memory_indices", memory_indices, "i"),
        )
        return Plan(result, as_arrays=self._as_arrays)

    def lower_bound(self) -> int:
        """A size that no plan can go below, found without planning."""
        return _native.lower_bound(self._handle)


_OPTIONS = frozenset(Problem.plan.__kwdefaults__ or ())


def plan(lower: Column, upper: Column, size: Column, **arguments: Unpack[Arguments]) -> Plan:
    """Gives each buffer an offset, so that buffers which live together never share a byte.

    It takes the arguments of `Problem` and of `Problem.plan`.
    """
    constraints: dict[str, Any] = dict(arguments)
    options = {name: constraints.pop(name) for name in arguments if name in _OPTIONS}
    return Problem(lower, upper, size, **constraints).plan(**options)


def _positive(name: str, value: float | None) -> float:
    """The library reads 0 as "not given", which in Python is None."""
    if value is None:
        return 0
    if not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a number or None, not {value!r}")
    if not value > 0:
        raise ValueError(f"{name} must be positive or None, not {value}")
    return value


def _memory_row(memory: Memory) -> tuple[str, float, int]:
    if not isinstance(memory, Memory):
        raise TypeError(f"memories must hold memyard.Memory(name, capacity, cost), not {memory!r}")
    return memory.name, _positive("capacity", memory.capacity), memory.cost


def _whole_gap(gap: Sequence[int]) -> Sequence[int]:
    if len(gap) not in (3, 5):
        raise ValueError(f"a gap is (buffer, lower, upper) and perhaps its window's two ends, not {gap}")
    return (*gap, 0, 0)[:5]


def _overload(time: int, load: int, capacity: int, memory: int, buffers: bytearray) -> Overload:
    return Overload(
        time=time,
        load=load,
        capacity=capacity,
        memory=None if memory == EMPTY else memory,
        buffers=unpack(buffers, "i", as_array=False),
    )
