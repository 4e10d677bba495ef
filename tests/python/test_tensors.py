"""Tensors on the CPU, from libraries that have DLPack's table of C functions."""

import gc
import weakref

import numpy as np
import pytest

import memyard


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_a_table_is_used_in_place_of_the_methods():
    tvm_ffi = pytest.importorskip("tvm_ffi")

    class WithoutMethods(tvm_ffi.core.DLTensorTestWrapper):
        __dlpack__ = __dlpack_device__ = None

    source = np.arange(6.0).reshape(2, 3).T
    watcher = weakref.ref(source)
    tensor = WithoutMethods(tvm_ffi.from_dlpack(source))
    view = memyard.from_dlpack(tensor)
    del source, tensor
    assert np.asarray(view).tolist() == [[0, 3], [1, 4], [2, 5]]
    del view
    gc.collect()
    assert watcher() is None


def test_tensors_are_copied_in_any_layout(torch):
    source, target = torch.arange(24).bfloat16().reshape(4, 6)[1:, ::2].T, torch.zeros(3, 3).bfloat16()
    memyard.copy(target, source)
    assert torch.equal(target, source)


def test_a_tensor_that_requires_a_gradient_is_read_but_not_written_or_viewed(torch):
    weight, result = torch.nn.Parameter(torch.ones(3)), np.zeros(3, np.float32)
    memyard.copy(result, weight)
    assert result.all()
    for use in (lambda: memyard.copy(weight, result), lambda: memyard.from_dlpack(weight)):
        with pytest.raises(BufferError, match="detach"):
            use()


def test_a_tensor_whose_sign_is_not_in_its_memory_is_refused(torch):
    conjugate = torch.tensor([1 + 2j]).conj()
    for lazy in (conjugate, conjugate.imag):
        with pytest.raises(BufferError, match="resolve_neg"):
            memyard.copy(torch.empty(1, dtype=lazy.dtype), lazy)


def test_a_sparse_tensor_is_refused(torch):
    with pytest.raises(BufferError, match="layout"):
        memyard.from_dlpack(torch.eye(3).to_sparse())


def test_to_leaves_to_pytorch_what_stays_on_the_cpu(torch):
    tensor, module = torch.zeros(1 << 20), torch.nn.Linear(2, 2)
    assert memyard.torch.to(tensor, memyard.Device("cpu")) is tensor
    assert memyard.torch.to(module, "meta").weight.is_meta
    with pytest.raises(TypeError, match="a tensor or a module"):
        memyard.torch.to(np.zeros(1), "cpu")
