"""Makes memyard's pool CuPy's allocator."""

from typing import Any, NoReturn

import cupy
from cupy.cuda import ExternalStream, MemoryPointer, UnownedMemory, get_current_stream
from cupy.cuda.runtime import getDevice

import memyard
from memyard import _native

__all__ = ["enable"]

_NULL_STREAM = 0
_PER_THREAD_STREAM = 2

# Each queue keeps its stream alive, so a stream's address is not reused while it is in here.
_queues: dict[tuple[int, int], tuple[memyard.Queue, Any]] = {}


def enable() -> None:
    """From now on CuPy allocates from the pool that PyTorch and buffers use. Earlier arrays stay valid."""
    memyard.Device("cuda")
    cupy.cuda.set_allocator(_allocate)
    cupy.get_default_memory_pool().free_all_blocks()


def _queue_for(device: int, stream: Any) -> memyard.Queue | None:
    if stream.ptr != _NULL_STREAM and _needs_cupy_pool(stream):
        return None
    if (entry := _queues.get((device, stream.ptr))) is None:
        _drop_idle_queues(device)
        queue = memyard.Queue._adopt(f"cuda:{device}", stream.ptr, stream)
        entry = _queues[device, stream.ptr] = queue, stream
    return entry[0]


def _needs_cupy_pool(stream: Any) -> bool:
    """A graph uses memory after its free, and the other two handles may not mean the same stream later."""
    return bool(
        stream.ptr == _PER_THREAD_STREAM or isinstance(stream, ExternalStream) or stream.is_capturing()
    )


def _drop_idle_queues(device: int) -> None:
    for key, (queue, stream) in list(_queues.items()):
        is_unused = key[0] == device and stream.ptr != _NULL_STREAM and queue._holds == 0
        if is_unused and not stream.is_capturing() and stream.done:
            _queues.pop(key, None)


def _refuse(device: int, size: int) -> NoReturn:
    pool = memyard.Pool(f"cuda:{device}").statistics()
    raise cupy.cuda.memory.OutOfMemoryError(size, pool.held, pool.limit)


_allocate = _native.cupy_allocator(
    getDevice,
    get_current_stream,
    UnownedMemory,
    MemoryPointer,
    _queue_for,
    cupy.get_default_memory_pool().malloc,
    _refuse,
)
