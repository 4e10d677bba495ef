"""Copies to and from CUDA tensors, beside PyTorch's own."""

import itertools

import numpy as np
from harness import KIB, MIB, PAR, Row, Step, require, size_text

import memyard

require("torch", gpu=True)

import torch  # noqa: E402


def compare_pageable(size: int, *, must_up: float = PAR, must_down: float = PAR) -> None:
    # The arrays take turns, so that no large one stays in the processor's cache.
    count = min(max(512 * MIB // size, 3), 256)
    arrays = itertools.cycle([torch.from_numpy(np.ones(size, np.uint8)) for _ in range(count)])
    tensor, name = torch.empty(size, dtype=torch.uint8, device="cuda"), size_text(size)
    Row(f"torch copy {name} up", "Tensor.copy_", must_up, size).compare(
        lambda: memyard.copy(tensor, next(arrays)), lambda: tensor.copy_(next(arrays))
    )
    Row(f"torch copy {name} down", "Tensor.copy_", must_down, size).compare(
        lambda: memyard.copy(next(arrays), tensor), lambda: next(arrays).copy_(tensor)
    )
    Row(f"torch to {name} up", "Tensor.to", PAR, size).compare(
        lambda: memyard.torch.to(next(arrays), "cuda"), lambda: next(arrays).to("cuda")
    )
    Row(f"torch to {name} down", "Tensor.to", PAR, size).compare(
        lambda: memyard.torch.to(tensor, "cpu"), lambda: tensor.to("cpu")
    )


def compare_pinned(size: int) -> None:
    tensor = torch.empty(size, dtype=torch.uint8, device="cuda")
    array = memyard.numpy.zeros(size, np.uint8)
    pinned = torch.zeros(size, dtype=torch.uint8).pin_memory()

    def compare(how: str, ours: Step, peer: Step) -> None:
        Row(f"torch copy {size_text(size)} pinned {how}", "Tensor.copy_", PAR, size).compare(ours, peer)

    compare("up", lambda: memyard.copy(tensor, array), lambda: tensor.copy_(pinned))
    compare("down", lambda: memyard.copy(array, tensor), lambda: pinned.copy_(tensor))
    compare(
        "down, after a kernel",
        lambda: memyard.copy(array, tensor.neg_()),
        lambda: pinned.copy_(tensor.neg_()),
    )
    with torch.cuda.stream(torch.cuda.Stream()):
        compare("up, on a side stream", lambda: memyard.copy(tensor, pinned), lambda: tensor.copy_(pinned))


def compare_module() -> None:
    model = torch.nn.Sequential(*(torch.nn.TransformerEncoderLayer(1024, 16, 4096) for _ in range(6)))
    originals = [(parameter, parameter.data) for parameter in model.parameters()]

    def on_cpu() -> torch.nn.Module:
        for parameter, original in originals:
            parameter.data = original
        return model

    size = sum(original.nbytes for _, original in originals)
    Row(f"torch to {size_text(size)} module up", "Module.to", PAR, size).compare(
        lambda: memyard.torch.to(on_cpu(), "cuda"), lambda: on_cpu().to("cuda")
    )


if __name__ == "__main__":
    for each in (4 * KIB, 2 * MIB, 16 * MIB):
        compare_pageable(each)
    compare_pageable(256 * MIB, must_up=4, must_down=2)
    for each in (4 * KIB, 2 * MIB, 256 * MIB):
        compare_pinned(each)
    compare_module()
