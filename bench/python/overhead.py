"""Measures what Python adds: planning a million buffers beside the C call, and importing beside starting."""

import ctypes
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import memyard

COUNT = 1_000_000


def plan_in_c(*columns: np.ndarray) -> None:
    library = ctypes.CDLL(str(next(Path(memyard.__file__).parent.glob("lib/libmemyard.so.*"))))
    # A yard_problem begins with its count and these three columns, and zero is the default for the rest.
    problem = (ctypes.c_size_t * 64)(COUNT, *(column.ctypes.data for column in columns))
    plan = ctypes.c_void_p()
    assert library.yard_plan_create(problem, None, ctypes.byref(plan)) == 0
    library.yard_plan_destroy(plan)


def child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compare(name: str, clock: Callable[[], float], rounds: int, *sides: Callable[[], object]) -> None:
    best = [float("inf")] * 2
    for _ in range(rounds):
        for index, side in enumerate(sides):
            start = clock()
            side()
            best[index] = min(best[index], clock() - start)
    print(f"{name:<40} {best[0] * 1e3:>9.1f} {best[1] * 1e3:>9.1f} {best[0] / best[1]:>7.3f}x", flush=True)


def run(script: str) -> Callable[[], object]:
    return lambda: subprocess.run([sys.executable, "-c", script], check=True)


def main() -> None:
    generator = np.random.default_rng(1)
    lower = np.arange(COUNT)
    arrays = lower, lower + generator.integers(1, 201, COUNT), 64 * generator.integers(1, 1025, COUNT)
    lists = [array.tolist() for array in arrays]

    print(f"{'CPU milliseconds':<40} {'memyard':>9} {'without':>9}")
    compare("import memyard, beside starting Python", child_seconds, 30, run("import memyard"), run("pass"))
    for name, columns in (("arrays", arrays), ("lists", lists)):
        sides = (lambda columns=columns: memyard.plan(*columns), lambda: plan_in_c(*arrays))
        compare(f"plan on {name}, beside the C call", time.process_time, 2, *sides)


if __name__ == "__main__":
    main()
