"""Times copies between NumPy arrays and CUDA tensors, beside PyTorch's own and beside pinned memory."""

import itertools
import statistics
import time
from collections.abc import Callable

import numpy as np
import torch

import memyard

ROUNDS = 9
Operation = Callable[[], object]


def seconds_for(operation: Operation) -> float:
    times = []
    for _ in range(ROUNDS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        operation()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def compare(name: str, size: int, ours: Operation, theirs: Operation) -> None:
    our_speed, their_speed = (size / seconds_for(operation) / 1e9 for operation in (ours, theirs))
    print(f"{name:<32} {our_speed:>12.1f} {their_speed:>12.1f} {our_speed / their_speed:>7.2f}x", flush=True)


def compare_arrays(size: int) -> None:
    # The arrays take turns, so that none stays in the processor's cache.
    arrays = itertools.cycle([np.ones(size, np.uint8) for _ in range(max(3, (512 << 20) // size))])
    tensor = torch.empty(size, dtype=torch.uint8, device="cuda")
    pinned = memyard.numpy.zeros(size, np.uint8)
    torch_pinned = torch.zeros(size, dtype=torch.uint8).pin_memory()

    def host_tensor() -> torch.Tensor:
        return torch.from_numpy(next(arrays))

    rows: dict[str, tuple[Operation, Operation]] = {
        "up": (lambda: memyard.copy(tensor, next(arrays)), lambda: tensor.copy_(host_tensor())),
        "down": (lambda: memyard.copy(next(arrays), tensor), lambda: host_tensor().copy_(tensor)),
        "up, pinned": (lambda: memyard.copy(tensor, pinned), lambda: tensor.copy_(torch_pinned)),
        "down, pinned": (lambda: memyard.copy(pinned, tensor), lambda: torch_pinned.copy_(tensor)),
        'to("cuda")': (lambda: memyard.torch.to(host_tensor(), "cuda"), lambda: host_tensor().to("cuda")),
        'to("cpu")': (lambda: memyard.torch.to(tensor, "cpu"), lambda: tensor.to("cpu")),
    }
    for name, (ours, theirs) in rows.items():
        compare(f"{size >> 20} MiB {name}", size, ours, theirs)


def compare_module() -> None:
    layers = (torch.nn.TransformerEncoderLayer(1024, 16, 4096) for _ in range(6))
    model = torch.nn.Sequential(*layers)
    originals = [parameter.data for parameter in model.parameters()]

    def on_cpu() -> torch.nn.Module:
        for parameter, original in zip(model.parameters(), originals, strict=True):
            parameter.data = original
        return model

    size = sum(original.nbytes for original in originals)
    name = f'{size >> 20} MiB module to("cuda")'
    compare(name, size, lambda: memyard.torch.to(on_cpu(), "cuda"), lambda: on_cpu().to("cuda"))


if __name__ == "__main__":
    print(f"{'':<32} memyard GB/s PyTorch GB/s")
    for mebibytes in (256, 16, 2):
        compare_arrays(mebibytes << 20)
    compare_module()
