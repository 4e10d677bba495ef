"""Timing beside a peer, and rows of results in the table of bench/harness.c.

Every figure is a cost, so the ratio is the peer's over ours and higher is better. A program's arguments are
words, and it measures the rows whose names contain one of them.
"""

import importlib.util
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import memyard

KIB, MIB = 1 << 10, 1 << 20

# The bar for "never over 1.1 times the peer's time".
PAR = 1 / 1.1

ROW_SECONDS = 0.15
SAMPLE_SECONDS = 200e-6  # Long enough that reading the clock does not count.
SKIPPED = 77

Step = Callable[[], object]


@dataclass
class Row:
    name: str
    peer: str = ""
    must: float = 0  # The least ratio.
    size: int = 0  # The bytes of one step, if the row is to show our rate.
    samples: int = 7  # The least number.
    clock: Callable[[], float] = time.perf_counter

    def __post_init__(self) -> None:
        self.name = f"python {self.name}"

    @property
    def is_wanted(self) -> bool:
        return any(word in self.name for word in sys.argv[1:] or [""])

    def compare(self, ours: Step, peer: Step | None = None) -> None:
        """If the row is wanted, times the sides in turn and prints their medians."""
        if not self.is_wanted:
            return
        sides = [_sampler(step, self.clock) for step in (ours, peer) if step is not None]
        rounds: list[list[float]] = []
        end = time.perf_counter() + ROW_SECONDS
        while len(rounds) < self.samples or time.perf_counter() < end:
            rounds.append([sample() for sample in sides])
        self.report("s", *map(statistics.median, zip(*rounds, strict=True)))

    def report(self, unit: str, ours: float, peer: float | None = None) -> None:
        """Prints figures that the caller measured. The unit "s" is scaled."""
        rate = f"{self.size / ours / 1e9:.1f} GB/s" if self.size else ""
        name = theirs = ratio = must = ""
        if peer is not None:
            name, theirs, ratio = self.peer, _show(peer, unit), f"{peer / ours:.3f}x"
            must = f"must {self.must:.3g}{'' if peer >= ours * self.must else ' MISSED'}" if self.must else ""
        columns = f"{_show(ours, unit):>11} {rate:>11}", f"{theirs:>11} {name:<20}", f"{ratio:>9}", must
        print(f"{self.name:<54}", *columns, sep=" | ", flush=True)


def size_text(size: int) -> str:
    return f"{size // MIB} MiB" if size >= MIB else f"{size // KIB} KiB" if size >= KIB else f"{size} B"


def require(*modules: str, gpu: bool = False) -> None:
    """Ends the program as skipped unless this machine has all that it needs."""
    if gpu and not any(device.backend == "cuda" for device in memyard.devices()):
        _skip("there is no CUDA device")
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        _skip(f"{sys.executable} lacks {', '.join(missing)}")


def _skip(reason: str) -> NoReturn:
    print(f"# skipped: {reason}")
    sys.exit(SKIPPED)


def _sampler(step: Step, clock: Callable[[], float]) -> Callable[[], float]:
    """The first step pays for what happens once, such as starting threads."""
    timer, repeats = timeit.Timer(step, timer=clock), 1
    if timer.timeit(1) < ROW_SECONDS:
        while timer.timeit(repeats) < SAMPLE_SECONDS:
            repeats *= 2
    return lambda: timer.timeit(repeats) / repeats


def _show(value: float, unit: str) -> str:
    if unit != "s":
        return f"{value:.4g} {unit}"
    scales = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
    unit = next((name for name, scale in scales.items() if value >= scale), "ns")
    value /= scales[unit]
    return f"{value:.{2 if value < 10 else 1}f} {unit}"
