"""Makes memyard's pool CuPy's allocator."""

from typing import Any

import cupy
from cupy.cuda import ExternalStream, MemoryPointer, UnownedMemory, get_current_stream
from cupy.cuda.runtime import getDevice

import memyard
from memyard._native import Block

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


def _allocate(size: int) -> Any:
    device = getDevice()
    stream = get_current_stream(device)
    handle = stream.ptr
    if size == 0 or (handle != _NULL_STREAM and _needs_cupy_pool(stream)):
        return cupy.get_default_memory_pool().malloc(size)
    queue, _ = _queues.get((device, handle)) or _adopt(device, stream)
    try:
        block = Block(queue, size)
    except (MemoryError, OverflowError) as error:
        pool = queue.device.pool().statistics()
        raise cupy.cuda.memory.OutOfMemoryError(size, pool.held, pool.limit) from error
    return MemoryPointer(UnownedMemory(block.pointer, size, block, device), 0)


def _needs_cupy_pool(stream: Any) -> bool:
    """A graph uses memory after its free, and the other two handles may not mean the same stream later."""
    return bool(
        stream.ptr == _PER_THREAD_STREAM or isinstance(stream, ExternalStream) or stream.is_capturing()
    )


def _adopt(device: int, stream: Any) -> tuple[memyard.Queue, Any]:
    _drop_idle_queues(device)
    entry = _queues[device, stream.ptr] = memyard.Queue._adopt(f"cuda:{device}", stream.ptr, stream), stream
    return entry


def _drop_idle_queues(device: int) -> None:
    for key, (queue, stream) in list(_queues.items()):
        is_unused = key[0] == device and stream.ptr != _NULL_STREAM and queue._holds == 0
        if is_unused and not stream.is_capturing() and stream.done:
            _queues.pop(key, None)
