"""Plans, allocates and moves memory on CPUs and GPUs.

The submodules `torch`, `cupy`, `numpy` and `onnx` are imported at first use, and with them their frameworks.
"""

from memyard._devices import Device, Pool, Statistics, devices
from memyard._native import (
    Buffer,
    DeviceError,
    Event,
    InvalidPlanError,
    Queue,
    copy,
    copy_many,
    empty,
    fill,
    from_dlpack,
)
from memyard._native import version as __version__
from memyard._plan import Arena, Memory, Overload, Plan, Problem, plan

__all__ = [
    "Arena",
    "Buffer",
    "Device",
    "DeviceError",
    "Event",
    "InvalidPlanError",
    "Memory",
    "Overload",
    "Plan",
    "Pool",
    "Problem",
    "Queue",
    "Statistics",
    "__version__",
    "copy",
    "copy_many",
    "devices",
    "empty",
    "fill",
    "from_dlpack",
    "plan",
]

# Importing `typing` would take longer than all of this package.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from memyard import cupy as cupy
    from memyard import numpy as numpy
    from memyard import onnx as onnx
    from memyard import torch as torch
else:

    def __getattr__(name: str) -> object:
        if name not in ("cupy", "numpy", "onnx", "torch"):
            raise AttributeError(f"module 'memyard' has no attribute {name!r}")
        __import__(f"memyard.{name}")
        return globals()[name]
