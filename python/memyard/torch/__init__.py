"""memyard as PyTorch's CUDA allocator, and a fast `.to()`.

PyTorch imports this module at the end of its own import, so it does next to nothing until it is asked.
"""

import os

__all__ = ["enable", "to"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from memyard.torch._move import to
else:

    def __getattr__(name: str) -> object:
        if name != "to":
            raise AttributeError(f"module 'memyard.torch' has no attribute {name!r}")
        from memyard.torch._move import to

        globals()["to"] = to
        return to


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
