"""The tests in this folder need an NVIDIA GPU and PyTorch, and run with memyard as its allocator."""

import gc

import pytest

import memyard


@pytest.fixture(scope="session")
def enabled_torch():
    try:
        memyard.Device("cuda")
    except LookupError as absence:
        pytest.skip(str(absence))
    torch = pytest.importorskip("torch")
    memyard.torch.enable()
    torch.cuda.init()
    return torch


@pytest.fixture(autouse=True)
def torch(enabled_torch):
    gc.collect()
    enabled_torch.cuda.empty_cache()
    enabled_torch.manual_seed(0)
    yield enabled_torch
    enabled_torch.cuda.synchronize()


@pytest.fixture
def pool(torch):
    return memyard.Pool("cuda")


@pytest.fixture
def delay(torch):
    """Keeps the current stream busy for about 50 ms, so that the host runs ahead of it."""
    return lambda: torch.cuda._sleep(100_000_000)
