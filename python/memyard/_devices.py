"""Devices, their pools, and the pools' statistics."""

from __future__ import annotations

from types import SimpleNamespace

from memyard import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from memyard._native import Kind


class Statistics(SimpleNamespace):
    """A pool at one moment. Sizes are in bytes."""

    live: int
    peak_live: int
    held: int
    peak_held: int
    limit: int
    allocations: int
    frees: int
    driver_calls: int


class Pool:
    """The source of one kind of a device's memory. Buffers, PyTorch and CuPy all share it."""

    def __init__(self, device: object = None, kind: Kind = "device") -> None:
        self._key = (Device(device).id, kind)
        self.statistics()

    def statistics(self) -> Statistics:
        return Statistics(**_native.pool_measure(self._key))

    def reset_peaks(self) -> None:
        """Starts the peaks again from the present values."""
        _native.pool_reset_peaks(self._key)

    def trim(self, keep: int = 0) -> None:
        """Gives idle memory back until the pool holds at most `keep` bytes."""
        _native.pool_trim(self._key, keep)

    @property
    def limit(self) -> int | None:
        """The most that the pool may hold. Setting it below what is live raises MemoryError."""
        return self.statistics().limit or None

    @limit.setter
    def limit(self, limit: int | None) -> None:
        if limit == 0:
            raise ValueError("a limit must be positive, or None for no limit")
        _native.pool_set_limit(self._key, 0 if limit is None else limit)

    def __repr__(self) -> str:
        return f"memyard.Pool{self._key}"


class Device:
    """A device, found by an id such as "cpu" or "cuda:1". The default is the first GPU, else the CPU."""

    id: str
    backend: str
    index: int
    type: str
    name: str
    vendor: str
    architecture: str
    driver_version: str
    memory_size: int
    compute_units: int
    alignment: int

    def __init__(self, id: object = None) -> None:
        vars(self).update(_native.describe_device(id))

    def pool(self, kind: Kind = "device") -> Pool:
        return Pool(self, kind)

    def __eq__(self, other: object) -> bool:
        return self.id == other.id if isinstance(other, Device) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.id)

    def __str__(self) -> str:
        return self.id

    def __repr__(self) -> str:
        return f"memyard.Device({self.id!r})"


def devices() -> list[Device]:
    """Starts every backend and lists the devices. The CPU comes last."""
    return [Device(id) for id in _native.device_ids()]
