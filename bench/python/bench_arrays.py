"""Allocation, copies and fills on the CPU, beside NumPy's."""

import numpy as np
from harness import KIB, MIB, PAR, Row, size_text

import memyard

BYTE = np.dtype(np.uint8)


def compare_allocation(size: int) -> None:
    name, cpu = size_text(size), memyard.Device("cpu")
    Row(f"empty {name}", "numpy.empty").compare(
        lambda: memyard.empty(size, "uint8", device="cpu"), lambda: np.empty(size, "uint8")
    )
    Row(f"empty {name}, with dtype and device objects", "numpy.empty").compare(
        lambda: memyard.empty((size, 1), BYTE, device=cpu), lambda: np.empty((size, 1), BYTE)
    )
    Row(f"numpy.empty {name}, then written", "numpy.empty").compare(
        lambda: memyard.numpy.empty(size, BYTE, device="cpu").fill(1), lambda: np.empty(size, BYTE).fill(1)
    )


def compare_copies(size: int) -> None:
    name, side = size_text(size), int((size // 4) ** 0.5)
    source = np.arange(side * side, dtype=np.float32).reshape(side, side)
    target, pattern = np.zeros_like(source), np.float32(1.5)
    layouts = {
        "": (target, source),
        ", transposed": (target, source.T),
        ", every other column": (target[:, ::2], source[:, 1::2]),
    }
    for layout, (to, view) in layouts.items():
        Row(f"copy {name}{layout}", "numpy.copyto", PAR, view.nbytes).compare(
            lambda to=to, view=view: memyard.copy(to, view), lambda to=to, view=view: np.copyto(to, view)
        )
    Row(f"fill {name}", "numpy.copyto", PAR, size).compare(
        lambda: memyard.fill(target, pattern), lambda: np.copyto(target, pattern)
    )


def compare_many(count: int, size: int) -> None:
    pairs = [(np.zeros(size, BYTE), np.ones(size, BYTE)) for _ in range(count)]
    Row(f"copy_many {count} of {size_text(size)}", "numpy.copyto", PAR).compare(
        lambda: memyard.copy_many(pairs), lambda: [np.copyto(*pair) for pair in pairs]
    )


def compare_exchange() -> None:
    array, buffer = np.zeros(16), memyard.empty(16, "float64", device="cpu")
    Row("from_dlpack", "numpy.from_dlpack", PAR).compare(
        lambda: memyard.from_dlpack(array), lambda: np.from_dlpack(array)
    )
    Row("numpy.from_dlpack of a buffer", "of an array", PAR).compare(
        lambda: np.from_dlpack(buffer), lambda: np.from_dlpack(array)
    )
    Row("memoryview of a buffer", "of an array", PAR).compare(
        lambda: memoryview(buffer), lambda: memoryview(array)
    )
    with memyard.Queue("cpu") as queue:
        Row("Queue.copy 128 B, and its wait").compare(lambda: queue.copy(buffer, array).wait())
    Row("Pool.statistics").compare(memyard.Pool("cpu").statistics)


if __name__ == "__main__":
    for each in (64, 64 * KIB, 64 * MIB):
        compare_allocation(each)
        compare_copies(each)
    compare_many(1000, 256)
    compare_exchange()
