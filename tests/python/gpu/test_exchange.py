"""Arrays that pass between memyard, PyTorch, CuPy and NumPy."""

import copy
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import memyard

MIB = 1 << 20


@pytest.fixture
def cupy():
    module = pytest.importorskip("cupy")
    memyard.cupy.enable()
    return module


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64", "bool", "complex64"])
def test_dlpack_keeps_dtype_shape_strides_and_address(torch, dtype):
    tensor = torch.empty(6, 8, dtype=getattr(torch, dtype), device="cuda")[1:, ::2].T
    buffer = memyard.from_dlpack(tensor)
    back = torch.from_dlpack(buffer)
    assert (buffer.dtype, buffer.device.id) == (dtype, "cuda:0")
    assert (back.dtype, back.shape, back.stride()) == (tensor.dtype, tensor.shape, tensor.stride())
    assert back.data_ptr() == tensor.data_ptr()


def copy_in_a_queue(target, source):
    with memyard.Queue("cuda") as queue:
        queue.copy(target, source)


def copy_through_a_view(target, source):
    memyard.copy(target, memyard.from_dlpack(source))


@pytest.mark.parametrize("count", [1000, 4 * MIB])
@pytest.mark.parametrize("is_default", [False, True])
@pytest.mark.parametrize("make_array", [np.zeros, memyard.numpy.zeros], ids=["pageable", "pinned"])
@pytest.mark.parametrize("copier", [memyard.copy, copy_in_a_queue, copy_through_a_view])
def test_a_copy_follows_the_work_on_the_producers_stream(torch, delay, count, is_default, make_array, copier):
    result = make_array(count, np.float32)
    with torch.cuda.stream(torch.cuda.default_stream() if is_default else torch.cuda.Stream()):
        tensor = torch.zeros(count, device="cuda").add_(3)
        delay()
        copier(result, tensor.add_(4))
    assert (result == 7).all()


def test_a_copy_into_a_tensor_follows_its_readers(torch, delay):
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor, earlier = torch.ones(MIB, device="cuda"), torch.zeros(MIB, device="cuda")
        source = memyard.numpy.zeros(MIB, np.float32)
        delay()
        earlier.copy_(tensor)
        memyard.copy(tensor, source)
        assert earlier.all()
        assert not tensor.any()


def test_a_copy_into_a_tensor_follows_the_work_queued_on_its_source(torch, delay):
    tensor, buffer = torch.zeros(1000, dtype=torch.uint8, device="cuda"), memyard.empty(1000, device="cuda")
    memyard.fill(buffer, b"\1")
    with memyard.Queue("cuda") as queue:
        with torch.cuda.stream(torch.cuda.ExternalStream(queue.native)):
            delay()
        queue.fill(buffer, b"\5")
        memyard.copy(tensor, buffer)
        assert (tensor == 5).all()


def test_a_small_copy_works_on_a_thread_that_has_not_used_cuda(torch):
    tensor, result = torch.arange(1000, device="cuda"), np.zeros(1000, np.int64)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(memyard.copy, result, tensor).result()
    assert np.array_equal(result, np.arange(1000))


def test_a_view_does_not_wait_for_the_producer(torch, delay):
    tensor = torch.zeros(MIB, device="cuda")
    memyard.from_dlpack(tensor)
    delay()
    memyard.from_dlpack(tensor)
    assert not torch.cuda.current_stream().query()


def test_a_consumer_follows_queued_work(torch, delay):
    buffer = memyard.empty(MIB, device="cuda")
    with memyard.Queue("cuda") as queue:
        with torch.cuda.stream(torch.cuda.ExternalStream(queue.native)):
            delay()
        queue.fill(buffer, b"\5")
        assert (torch.from_dlpack(buffer) == 5).all()


def test_memory_is_not_reused_under_a_consumer(torch, delay):
    buffer = memyard.empty(16 * MIB, device="cuda")
    memyard.fill(buffer, b"\1")
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.from_dlpack(buffer)
        delay()
        result = tensor.clone()
    del tensor, buffer
    memyard.fill(memyard.empty(16 * MIB, device="cuda"), b"\2")
    torch.cuda.synchronize()
    assert (result == 1).all()


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T, lambda x: x[3::2, 5:900], lambda x: x[:, ::3]])
def test_copies_go_both_ways_in_any_layout(torch, view):
    array = np.random.default_rng(0).random((3000, 1000), np.float32)
    tensor, back = torch.zeros(3000, 1000, device="cuda"), np.zeros_like(array)
    memyard.copy(view(tensor), view(array))
    memyard.copy(view(back), view(tensor))
    assert np.array_equal(view(tensor).cpu().numpy(), view(array))
    assert np.array_equal(back, tensor.cpu().numpy())


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x[0, 0, 0],
        lambda x: x.bfloat16(),
        lambda x: x.permute(0, 2, 3, 1),
        lambda x: x[:, ::2, 1:].transpose(0, 3),
        lambda x: x[:1].expand(8, -1, -1, -1),
    ],
)
def test_to_gives_what_pytorch_gives(torch, view):
    original = torch.randn(8, 16, 128, 128)
    for source, target in ((view(original), "cuda"), (view(original.cuda()), "cpu")):
        moved, expected = memyard.torch.to(source, target), source.to(target)
        assert (moved.device, moved.stride()) == (expected.device, expected.stride())
        assert torch.equal(moved, expected)


def test_gradients_flow_back_through_to(torch):
    leaf = torch.randn(MIB, requires_grad=True)
    (memyard.torch.to(leaf, "cuda") * 3).sum().backward()
    assert torch.equal(leaf.grad, torch.full((MIB,), 3.0))


def test_to_moves_a_module_in_place(torch):
    model = torch.nn.Sequential(torch.nn.Linear(1024, 1024), torch.nn.BatchNorm1d(1024))
    expected, weight = copy.deepcopy(model).cuda(), model[0].weight
    assert memyard.torch.to(model, "cuda") is model
    assert model[0].weight is weight
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_pinned_arrays_are_pinned_for_pytorch_too(torch):
    assert torch.from_numpy(memyard.numpy.zeros(1000, device="cuda")).is_pinned()


def test_cupy_and_pytorch_reuse_each_others_memory(torch, cupy, pool):
    torch.ones(128 * MIB, device="cuda")
    torch.cuda.synchronize()
    before = pool.statistics()
    array = cupy.ones(128 * MIB, cupy.float32)
    assert pool.statistics().live == before.live + array.nbytes
    assert pool.statistics().held <= before.held + 64 * MIB
    assert torch.from_dlpack(array)[-1] == 1


def test_cupy_streams_come_and_go(cupy, pool):
    before = pool.statistics().live
    for value in range(100):
        with cupy.cuda.Stream(non_blocking=True):
            assert int((cupy.full(MIB, value) + 1).sum()) == (value + 1) * MIB
    gc.collect()
    assert pool.statistics().live == before
    assert len(memyard.cupy._queues) < 10


def test_cupy_raises_its_own_error(cupy):
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        cupy.empty(1 << 40, cupy.uint8)


def test_cupy_captures_a_graph(cupy):
    source = cupy.arange(1000) * 1 + 0
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        result = source * 2 + 1
        stream.end_capture().launch()
        stream.synchronize()
    assert np.array_equal(result.get(), np.arange(1000) * 2 + 1)


def test_cupy_leaves_the_pool_for_as_long_as_its_stream_captures(cupy, pool):
    def is_from_the_pool():
        before = pool.statistics().allocations
        cupy.empty(1000)
        return pool.statistics().allocations > before

    with cupy.cuda.Stream(non_blocking=True) as stream:
        assert is_from_the_pool()
        stream.begin_capture()
        was_from_the_pool = is_from_the_pool()
        stream.end_capture()
        assert not was_from_the_pool
        assert is_from_the_pool()


def test_a_copy_between_two_libraries_follows_the_streams_of_both(torch, cupy, delay):
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        tensor, array = torch.zeros(1000, device="cuda").add_(3), cupy.zeros(1000, cupy.float32)
        delay()
        memyard.copy(array, tensor.add_(4))
        assert (array.get() == 7).all()


def test_copy_takes_cupy_arrays(cupy):
    result = np.zeros(1000, np.int64)
    memyard.copy(result, cupy.arange(2000)[::-2])
    assert np.array_equal(result, np.arange(2000)[::-2])
    assert cupy.from_dlpack(memyard.empty((2, 3), "int16", device="cuda")).shape == (2, 3)


class OnlyDLPack:
    """Says nothing of its stream, but orders the consumer's after it."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("is_default", [False, True])
@pytest.mark.parametrize("wrap", [lambda array: array, OnlyDLPack], ids=["itself", "only DLPack"])
@pytest.mark.parametrize("copier", [memyard.copy, copy_in_a_queue, copy_through_a_view])
def test_a_copy_follows_the_work_on_cupys_stream(torch, cupy, delay, is_default, wrap, copier):
    result = memyard.numpy.zeros(MIB, np.float32)
    with cupy.cuda.Stream.null if is_default else cupy.cuda.Stream(non_blocking=True) as stream:
        array = cupy.zeros(MIB, cupy.float32)
        array += 3
        same = torch.cuda.default_stream() if is_default else torch.cuda.ExternalStream(stream.ptr)
        with torch.cuda.stream(same):
            delay()
        array += 4
        copier(result, wrap(array))
    assert (result == 7).all()
