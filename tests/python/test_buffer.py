"""Devices, pools, buffers, and the two protocols that share them."""

import gc
import hashlib
import pickle
import weakref

import numpy as np
import pytest

import memyard

MIB = 1 << 20
DTYPES = ["bool", "int8", "int64", "uint16", "uint64", "float16", "float32", "complex128"]


@pytest.fixture
def pool():
    gc.collect()
    return memyard.Pool("cpu")


def test_devices_are_values_found_by_id():
    cpu = memyard.Device("cpu")
    assert memyard.devices()[-1] == cpu == memyard.Device(cpu) == pickle.loads(pickle.dumps(cpu))
    assert (str(cpu), cpu.type) == ("cpu", "cpu")
    assert memyard.empty(1, device=cpu).device == cpu
    with pytest.raises(LookupError, match="abacus"):
        memyard.Device("abacus:0")


def test_statistics_follow_buffers(pool):
    pool.reset_peaks()
    before = pool.statistics()
    with memyard.empty(20 * MIB, device="cpu"):
        assert pool.statistics().live == before.live + 20 * MIB
    after = pool.statistics()
    assert (after.live, after.peak_live) == (before.live, before.live + 20 * MIB)
    assert (after.allocations, after.frees) == (before.allocations + 1, before.frees + 1)
    pool.trim()
    assert pool.statistics().held < after.held


def test_a_limit_raises_memory_error_until_it_is_lifted(pool):
    pool.trim()
    pool.limit = pool.statistics().held + 16 * MIB
    try:
        with pytest.raises(MemoryError, match="limit"):
            memyard.empty(pool.limit + 1, device="cpu")
    finally:
        pool.limit = None
    assert memyard.empty(64 * MIB, device="cpu").nbytes == 64 * MIB


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"shape": -1}, ValueError),
        ({"shape": (2, 1.5)}, TypeError),
        ({"shape": (1,) * 33}, ValueError),
        ({"shape": (2**40, 2**40)}, OverflowError),
        ({"shape": 2**60}, MemoryError),
        ({"shape": 1, "dtype": "float31"}, TypeError),
        ({"shape": 1, "dtype": np.dtype(">f4")}, TypeError),
        ({"shape": 1, "kind": "ordinary"}, ValueError),
    ],
)
def test_a_bad_request_raises_what_python_users_expect(arguments, error):
    with pytest.raises(error):
        memyard.empty(**arguments, device="cpu")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("view", [np.from_dlpack, np.asarray])
def test_numpy_views_a_buffer_in_place(dtype, view):
    buffer = memyard.empty((2, 3), np.dtype(dtype).type, device="cpu")
    array = view(buffer)
    assert (array.dtype, array.shape, array.strides) == (dtype, buffer.shape, buffer.strides)
    assert array.ctypes.data == buffer.pointer


@pytest.mark.parametrize(
    "view", [lambda x: x.T, lambda x: x[1::2, ::-1], lambda x: x[2, 3, ...], lambda x: x[:0]]
)
def test_dlpack_keeps_the_layout_both_ways(view):
    original = view(np.arange(24.0).reshape(4, 6))
    buffer = memyard.from_dlpack(original)
    for back in (np.from_dlpack(buffer), np.asarray(buffer)):
        assert np.array_equal(back, original)
        assert original.size == 0 or (back.strides, back.ctypes.data) == (
            original.strides,
            original.ctypes.data,
        )


def test_read_only_stays_read_only():
    buffer = memyard.from_dlpack(np.frombuffer(b"abcd", np.uint8))
    assert buffer.readonly
    assert memoryview(buffer).readonly
    assert not np.from_dlpack(buffer).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        buffer.__dlpack__()


def test_the_plain_form_of_dlpack_works_both_ways():
    class Plain:
        def __init__(self, array):
            self.__dlpack__ = lambda stream: array.__dlpack__(stream=stream)
            self.__dlpack_device__ = array.__dlpack_device__

    buffer = memyard.from_dlpack(Plain(memyard.from_dlpack(Plain(np.arange(3)))))
    assert np.asarray(buffer).tolist() == [0, 1, 2]


def test_dlpack_copies_only_when_asked(device):
    buffer = memyard.empty(3, device=device)
    memyard.fill(buffer, b"\7")
    copy = np.from_dlpack(buffer, device="cpu", copy=True)
    memyard.fill(buffer, b"\0")
    assert copy.tolist() == [7, 7, 7]
    with pytest.raises(BufferError, match="without a copy"):
        buffer.__dlpack__(dl_device=(2, 9), copy=False)
    with pytest.raises(ValueError, match="not a stream"):
        buffer.__dlpack__(stream=0)


def test_a_capsule_is_consumed_once():
    class Repeater:
        capsule = np.arange(3).__dlpack__()

        def __dlpack__(self, **_):
            return self.capsule

        def __dlpack_device__(self):
            return 1, 0

    memyard.from_dlpack(Repeater())
    with pytest.raises(TypeError, match="unused"):
        memyard.from_dlpack(Repeater())


def test_a_view_keeps_its_lender_until_it_is_closed():
    array = np.arange(3)
    watcher, buffer = weakref.ref(array), memyard.from_dlpack(array)
    del array
    assert watcher() is not None
    buffer.close()
    assert watcher() is None


@pytest.mark.parametrize(
    "view", [np.from_dlpack, memoryview, lambda x: x.__dlpack__(), lambda x: np.ndarray(MIB, "u1", x)]
)
def test_memory_lasts_as_long_as_a_view_of_it(pool, view):
    before = pool.statistics().live
    with memyard.empty(MIB, device="cpu") as buffer:
        viewer = view(buffer)
    del buffer
    assert pool.statistics().live == before + MIB
    del viewer
    assert pool.statistics().live == before


def test_a_closed_buffer_refuses_every_use():
    with memyard.empty(4, device="cpu") as buffer:
        pass
    for use in (memoryview, np.from_dlpack, lambda x: x.pointer, lambda x: memyard.copy(x, b"abcd")):
        with pytest.raises(ValueError, match="closed"):
            use(buffer)


def test_numpy_is_refused_where_the_buffer_protocol_is():
    with pytest.raises(BufferError, match="dtype"):
        np.asarray(memyard.empty(4, "bfloat16", device="cpu"))
    with memyard.empty(4, device="cpu") as buffer:
        assert buffer.__array__().ctypes.data == buffer.pointer != buffer.__array__(copy=True).ctypes.data
    with pytest.raises(ValueError, match="closed"):
        np.asarray(buffer)


def test_the_buffer_protocol_refuses_what_it_cannot_describe():
    with pytest.raises(BufferError, match="not contiguous"):
        hashlib.sha256(memyard.from_dlpack(np.arange(4)[::2]))
    with pytest.raises(BufferError, match="dtype"):
        memoryview(memyard.empty(4, "bfloat16", device="cpu"))


@pytest.mark.parametrize("view", [np.from_dlpack, np.asarray])
def test_a_view_shows_the_work_that_was_queued(device, view):
    buffer = memyard.empty(16 * MIB, device=device, kind="host")
    queue = memyard.Queue(device)
    queue.fill(buffer, b"\x09")
    assert view(buffer)[-1] == 9


def test_pinned_arrays_take_any_plain_dtype(device):
    host = device.pool("host")
    gc.collect()
    before = host.statistics().live
    records = memyard.numpy.zeros((10, 2), [("when", "M8[s]"), ("name", "U2")], device=device)
    assert np.array_equal(records, np.zeros((10, 2), records.dtype))
    assert host.statistics().live == before + records.nbytes
    assert memyard.numpy.array([[1, 2]], device=device).tolist() == [[1, 2]]
    assert memyard.numpy.empty(np.array([2, 3]), device=device).shape == (2, 3)
    assert memyard.numpy.empty((), device=device).shape == ()
    with pytest.raises(TypeError, match="Python objects"):
        memyard.numpy.empty(1, object, device=device)
