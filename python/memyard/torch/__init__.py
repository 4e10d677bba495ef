"""memyard as PyTorch's CUDA allocator, and a fast `.to()`.

PyTorch imports this module at the end of its own import, so it does next to nothing until it is asked.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    Movable = TypeVar("Movable")

__all__ = ["enable", "to"]


def enable() -> None:
    """Makes memyard's pool PyTorch's CUDA allocator. Call it before the first CUDA tensor is made.

    The first call with a given PyTorch compiles a small adapter, which takes a few seconds.
    """
    from memyard.torch._adapter import install

    install()


def enable_if_asked() -> None:
    """PyTorch's entry point, through which MEMYARD_TORCH=1 reaches an unchanged script."""
    if os.environ.get("MEMYARD_TORCH") == "1":
        enable()


def to(tensor_or_module: Movable, device: object) -> Movable:
    """Does what `.to(device)` does, but moves data between the CPU and a GPU several times faster."""
    from memyard.torch._move import move

    moved: Movable = move(tensor_or_module, device)
    return moved
