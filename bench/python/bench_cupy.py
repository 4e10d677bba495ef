"""CuPy's arrays from memyard's pool beside its own, and copies beside its `set` and `get`."""

import numpy as np
from harness import KIB, MIB, PAR, Row, Step, require, size_text

import memyard

require("cupy", gpu=True)

import cupy  # noqa: E402


def compare_allocation(size: int, where: str = "") -> None:
    def arrays_from(allocator: object) -> Step:
        def step() -> None:
            cupy.cuda.set_allocator(allocator)
            for _ in range(100):
                cupy.empty(size, cupy.uint8)

        return step

    memyard.cupy.enable()
    Row(f"cupy 100 empty of {size_text(size)}{where}", "CuPy's pool", PAR).compare(
        arrays_from(cupy.cuda.get_allocator()), arrays_from(cupy.get_default_memory_pool().malloc)
    )


def compare_copies(size: int) -> None:
    on_host, on_device = np.ones(size, np.uint8), cupy.empty(size, cupy.uint8)
    stream = cupy.cuda.get_current_stream()
    Row(f"cupy copy {size_text(size)} up", "ndarray.set", PAR, size).compare(
        lambda: memyard.copy(on_device, on_host), lambda: (on_device.set(on_host), stream.synchronize())
    )
    Row(f"cupy copy {size_text(size)} down", "ndarray.get", PAR, size).compare(
        lambda: memyard.copy(on_host, on_device), lambda: on_device.get(out=on_host)
    )


if __name__ == "__main__":
    for each in (4 * KIB, 64 * MIB):
        compare_allocation(each)
        compare_copies(each)
    with cupy.cuda.Stream(non_blocking=True):
        compare_allocation(4 * KIB, ", on a side stream")
