"""Copies, fills and queues, checked against NumPy."""

import array
import ctypes
import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import memyard


def read(buffer):
    result = np.empty(buffer.shape, buffer.dtype)
    memyard.copy(result, buffer)
    return result


def random_view(generator, shape):
    """Gives an array of zeros, and a view of it with shuffled dimensions, gaps and reversals."""
    order, steps = generator.permutation(len(shape)), generator.choice([1, 1, 2, -1, -3], len(shape))
    whole = np.zeros([shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)], np.int32)
    return whole, whole[(*(slice(None, None, step) for step in steps), ...)].transpose(np.argsort(order))


@pytest.mark.parametrize("kind", ["device", "host"])
def test_any_layout_goes_to_a_device_and_back(device, kind):
    generator = np.random.default_rng(0)
    for _ in range(100):
        shape = tuple(generator.integers(0, 6, generator.integers(0, 5)))
        (_, source), (whole, target) = random_view(generator, shape), random_view(generator, shape)
        source[...] = generator.integers(1, 1000, shape)
        buffer = memyard.empty(shape, "int32", device=device, kind=kind)
        memyard.copy(buffer, source)
        memyard.copy(target, buffer)
        assert np.array_equal(target, source)
        assert np.count_nonzero(whole) == source.size


def test_a_large_array_goes_to_a_device_and_back(device):
    source = np.arange(3_000_001)
    buffer = memyard.empty(source.shape, source.dtype, device=device)
    memyard.copy(buffer, source)
    assert np.array_equal(read(buffer), source)


@pytest.mark.parametrize(
    "views",
    [
        lambda x: (x[1:], x[:-1]),
        lambda x: (x[:-1], x[1:]),
        lambda x: (x, x.T),
        lambda x: (x, x[::-1]),
        lambda x: (x[::2], x[1::2]),
        lambda x: (x, np.broadcast_to(x[3], x.shape)),
    ],
)
def test_overlapping_arrays_copy_as_in_numpy(views):
    ours, expected = np.arange(10_000).reshape(100, 100), np.arange(10_000).reshape(100, 100)
    memyard.copy(*views(ours))
    np.copyto(*views(expected))
    assert np.array_equal(ours, expected)


def test_many_dimensions_are_joined_where_they_can_be():
    source = np.arange(2**13).reshape([2] * 13)[..., 0]
    target = np.empty_like(source)
    memyard.copy(target, source)
    assert np.array_equal(target, source)
    with pytest.raises(ValueError, match="at most 8 dimensions"):
        memyard.copy(target, source.T)


def test_pythons_own_buffers_are_arrays_too():
    text, numbers = bytearray(5), (ctypes.c_double * 2)()
    memyard.copy(text, b"hello")
    memyard.copy(numbers, array.array("d", [1.5, 2.5]))
    assert (text, list(numbers)) == (b"hello", [1.5, 2.5])


def test_a_field_of_records_is_copied_though_its_stride_is_no_whole_item(device):
    records = np.zeros(5, [("flag", "u1"), ("value", "f4")])
    records["value"] = range(5)
    buffer = memyard.empty(5, "float32", device=device)
    memyard.copy(buffer, records["value"])
    assert read(buffer).tolist() == [0, 1, 2, 3, 4]


def test_many_small_arrays_go_together(device):
    sources = [np.full(length, length, np.int16) for length in range(300)]
    buffers = [memyard.empty(source.shape, "int16", device=device) for source in sources]
    memyard.copy_many(zip(buffers, sources, strict=True))
    memyard.copy_many([])
    assert all(np.array_equal(read(buffer), source) for buffer, source in zip(buffers, sources, strict=True))


def test_long_batches_leave_no_references_behind():
    sources = np.arange(3000).reshape(-1, 1)
    before = sys.getrefcount(memyard.Buffer), sys.getrefcount(sources)
    for _ in range(2):
        targets = np.zeros_like(sources)
        memyard.copy_many(zip(targets, sources, strict=True))
        assert np.array_equal(targets, sources)
    assert (sys.getrefcount(memyard.Buffer), sys.getrefcount(sources)) == before


def test_one_bad_pair_stops_them_all():
    target = np.zeros(3)
    with pytest.raises(ValueError, match="shape"):
        memyard.copy_many([(target, np.ones(3)), (np.zeros(3), np.ones(4))])
    assert not target.any()


def test_fill_repeats_a_pattern(device):
    buffer = memyard.empty((3, 5), "float32", device=device)
    memyard.fill(buffer, np.float32(1.5))
    assert (read(buffer) == 1.5).all()
    with pytest.raises(TypeError, match="float32, but the source's is int32"):
        memyard.fill(buffer, np.int32(2))
    with pytest.raises(ValueError, match="does not tile"):
        memyard.fill(buffer, b"1234567")
    with pytest.raises(ValueError, match="not contiguous"):
        memyard.fill(np.zeros(10)[::2], b"\0")


@pytest.mark.parametrize(
    ("target", "source", "error", "message"),
    [
        (np.zeros(4, "float32"), np.zeros(4, "int32"), TypeError, "float32.*int32"),
        (np.zeros((2, 3)), np.zeros((3, 2)), ValueError, r"\(2, 3\).*\(3, 2\)"),
        (np.zeros(4), np.zeros((1, 4)), ValueError, "shape"),
        (b"abc", b"def", ValueError, "read-only"),
        (np.broadcast_to(0.0, 4), np.zeros(4), ValueError, "read-only"),
        (np.lib.stride_tricks.as_strided(np.zeros(1), (4,), (0,)), np.zeros(4), ValueError, "repeats"),
        ([0], [1], TypeError, "expected an array"),
        (np.zeros(1, object), np.zeros(1, object), BufferError, "DLPack"),
        (memoryview(np.zeros(1, object)), memoryview(np.zeros(1, object)), TypeError, "not numbers"),
        (np.zeros(1, "int32"), memoryview(np.zeros(1, ">i4")), TypeError, "byte order"),
    ],
)
def test_a_bad_copy_raises_what_python_users_expect(target, source, error, message):
    with pytest.raises(error, match=message):
        memyard.copy(target, source)


def test_work_on_a_buffer_stays_in_order_across_queues(device):
    first, second = memyard.Queue(device), memyard.Queue(device)
    source, target = (memyard.empty(4 << 20, device=device) for _ in range(2))
    for value in range(10):
        first.fill(source, bytes([value]))
        done = second.copy(target, source)
        assert (read(target) == value).all()
        assert done.done


def test_a_pageable_source_may_change_once_the_call_returns(device):
    source, buffer = np.ones(1 << 20, np.uint8), memyard.empty(1 << 20, device=device)
    with memyard.Queue(device) as queue:
        queue.fill(memyard.empty(32 << 20, device=device), b"\0")
        queue.copy(buffer, source)
        source[:] = 2
    assert (read(buffer) == 1).all()


def test_a_queue_keeps_arrays_alive_for_as_long_as_it_needs_them(device):
    source = memyard.numpy.array(np.arange(100_000), device=device)
    buffer = memyard.empty(source.shape, source.dtype, device=device)
    watcher = weakref.ref(source)
    queue = memyard.Queue(device)
    queue.copy_many([(buffer, source)])
    del source
    queue.wait()
    assert queue.done
    assert watcher() is None
    assert np.array_equal(read(buffer), np.arange(100_000))


def test_events_order_queues_and_measure_time(device):
    first, second = memyard.Queue(device), memyard.Queue(device)
    start = first.record(timed=True)
    first.fill(memyard.empty(16 << 20, device=device), b"\1")
    end = first.record(timed=True)
    second.wait_for(end)
    second.record().wait()
    assert end.done
    assert end.seconds_since(start) > 0
    with pytest.raises(ValueError, match="timed"):
        end.seconds_since(first.record())
    with pytest.raises(TypeError, match="Event"):
        second.wait_for(first)


def test_a_closed_queue_refuses_work():
    with memyard.Queue("cpu") as queue:
        event = queue.record()
    queue.close()
    assert queue.closed
    assert event.done
    for use in (queue.wait, queue.record, lambda: queue.copy(bytearray(1), b"a"), lambda: queue.native):
        with pytest.raises(ValueError, match="closed"):
            use()


def test_arguments_may_be_named():
    target = np.zeros(2, np.uint8)
    memyard.copy(src=b"ab", dst=target)
    assert target.tobytes() == b"ab"
    memyard.fill(target, pattern=b"c")
    assert target.tobytes() == b"cc"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda array: memyard.copy(array), "needs the argument 'src'"),
        (lambda array: memyard.copy(array, array, array), "at most 2 positional"),
        (lambda array: memyard.copy(array, dst=array), "two values for 'dst'"),
        (lambda array: memyard.fill(array, value=b"a"), "no argument 'value'"),
        (lambda array: memyard.empty(1, "uint8", "cpu"), "at most 2 positional"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(call, message):
    with pytest.raises(TypeError, match=message):
        call(np.zeros(1))


def test_arrays_of_many_types_are_told_apart():
    class OnlyDLPack:
        def __init__(self, values):
            array = np.array(values, np.uint8)
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    types = [type("Array", (base,), {}) for base in (bytearray, OnlyDLPack) * 10]
    target = np.zeros(1, np.uint8)
    for value, each in enumerate(types * 2):
        memyard.copy(target, each([value]))
        assert target[0] == value


def test_the_type_of_an_array_is_not_kept_alive():
    array_type = type("Array", (bytearray,), {})
    memyard.copy(array_type(1), b"a")
    watcher = weakref.ref(array_type)
    del array_type
    gc.collect()
    assert watcher() is None


def test_a_write_follows_the_reads_that_two_threads_queued_at_once():
    shared, late, backlog = (memyard.empty(size, device="cpu") for size in (4 << 20, 4 << 20, 32 << 20))
    pageable, start = np.zeros(4 << 20, np.uint8), threading.Barrier(2)

    # This call lasts as long as its copy, and the other begins and ends meanwhile.
    def read_at_once(queue):
        start.wait()
        queue.copy(pageable, shared)

    def read_late(queue):
        for _ in range(4):
            queue.fill(backlog, b"\0")
        start.wait()
        queue.copy(late, shared)

    with memyard.Queue("cpu") as one, memyard.Queue("cpu") as other, ThreadPoolExecutor(2) as threads:
        for _ in range(20):
            memyard.fill(shared, b"\1")
            for read in [threads.submit(read_late, other), threads.submit(read_at_once, one)]:
                read.result()
            memyard.fill(shared, b"\2")
            assert (np.asarray(late) == 1).all()
