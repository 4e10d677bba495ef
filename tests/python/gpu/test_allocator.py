"""PyTorch's eager mode on memyard's pool."""

import random

import pytest

import memyard

MIB = 1 << 20


def allocate(torch, size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def test_tensors_are_aligned_and_come_from_the_pool(torch, pool):
    before = pool.statistics().live
    sizes = [1, 255, 256, 700, 5000, MIB + 1, 30 * MIB]
    tensors = [allocate(torch, size) for size in sizes]
    assert torch.cuda.get_allocator_backend() == "memyard"
    assert pool.statistics().live == before + sum(sizes)
    assert all(tensor.data_ptr() % 512 == 0 for tensor in tensors)
    assert allocate(torch, 0).data_ptr() == 0


def test_statistics_follow_allocations(torch):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()
    kept = allocate(torch, 1000)
    allocate(torch, 64 * MIB)
    after = torch.cuda.memory_stats()

    def change(name):
        return after[name] - before[name]

    assert change("requested_bytes.all.current") == kept.nbytes
    assert change("allocated_bytes.small_pool.current") == 1024
    assert change("allocated_bytes.all.peak") == 1024 + 64 * MIB
    assert change("allocation.all.allocated") == 2
    assert torch.cuda.max_memory_reserved() >= torch.cuda.max_memory_allocated()
    assert torch.accelerator.memory_allocated() == torch.cuda.memory_allocated()
    assert "Allocated memory" in torch.cuda.memory_summary()
    assert kept.data_ptr() in [segment["address"] for segment in torch.cuda.memory_snapshot()]


def test_empty_cache_gives_memory_back(torch):
    before = torch.cuda.memory_reserved()
    allocate(torch, 512 * MIB)
    assert torch.cuda.memory_reserved() >= 512 * MIB
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= before


@pytest.mark.parametrize("size", [1 << 40, 1 << 62])
def test_an_impossible_request_raises_out_of_memory(torch, size):
    failures = torch.cuda.memory_stats()["num_ooms"]
    with pytest.raises(torch.OutOfMemoryError, match=r"CUDA out of memory\."):
        allocate(torch, size)
    assert torch.cuda.memory_stats()["num_ooms"] == failures + 1
    assert allocate(torch, MIB).fill_(1).sum() == MIB


def test_a_script_recovers_from_reaching_its_limit(torch):
    limit = torch.cuda.memory_reserved() + 256 * MIB
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    tensors = []
    try:
        with pytest.raises(torch.OutOfMemoryError):
            for _ in range(100):
                tensors.append(allocate(torch, 32 * MIB))
        assert len(tensors) >= 7
        assert torch.cuda.memory_reserved() <= limit
        del tensors[::2]
        assert allocate(torch, 96 * MIB).fill_(3)[-1] == 3
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_no_live_tensor_changes_under_churn_on_three_streams(torch, delay):
    generator = random.Random(1)
    streams = [torch.cuda.current_stream(), torch.cuda.Stream(), torch.cuda.Stream()]
    live, verdicts = [], []
    for step in range(3000):
        with torch.cuda.stream(generator.choice(streams)):
            if step % 300 == 0:
                delay()
            size = int(2 ** generator.uniform(4, 24))
            live.append((torch.full((size,), step, device="cuda"), step, torch.cuda.current_stream()))
        if len(live) > 40:
            tensor, value, stream = live.pop(generator.randrange(len(live)))
            with torch.cuda.stream(stream):
                verdicts.append((tensor == value).all())
    torch.cuda.synchronize()
    assert torch.stack(verdicts).all()


@pytest.mark.parametrize("in_private_pool", [False, True])
@pytest.mark.parametrize("is_external", [False, True])
def test_record_stream_delays_reuse(torch, delay, is_external, in_private_pool):
    private = torch.cuda.MemPool()
    queue = memyard.Queue("cuda")
    side = torch.cuda.ExternalStream(queue.native) if is_external else torch.cuda.Stream()

    def full(value):
        if not in_private_pool:
            return torch.full((8 * MIB,), value, device="cuda")
        with torch.cuda.use_mem_pool(private):
            return torch.full((8 * MIB,), value, device="cuda")

    source, result = full(1), full(0)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        delay()
        result.copy_(source)
    source.record_stream(side)
    del source
    for _ in range(4):
        full(2)
    torch.cuda.synchronize()
    assert (result == 1).all()


def test_a_stream_may_be_destroyed_before_its_tensors(torch):
    before = torch.cuda.memory_reserved()
    with memyard.Queue("cuda") as queue, torch.cuda.stream(torch.cuda.ExternalStream(queue.native)):
        tensor = allocate(torch, 64 * MIB)
    del tensor
    allocate(torch, 256 * MIB)
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= before


def test_a_mem_pool_keeps_its_memory_until_it_is_dropped(torch):
    before = torch.cuda.memory_reserved()
    private = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(private):
        address = allocate(torch, 64 * MIB).data_ptr()
    torch.cuda.empty_cache()
    assert allocate(torch, 64 * MIB).data_ptr() != address
    assert [segment["address"] for segment in private.snapshot()] == [address]
    del private
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= before


def test_a_checkpoint_brings_blocks_back_at_their_addresses(torch):
    private = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(private):
        addresses = [torch.cuda.caching_allocator_alloc(size) for size in (1000, 3000, 5 * MIB)]
    torch.cuda.caching_allocator_delete(addresses.pop(0))
    state = torch._C._cuda_getCheckpointState(0, private.id)
    for address in addresses:
        torch.cuda.caching_allocator_delete(address)
    assert torch._C._cuda_checkPoolLiveAllocations(0, private.id, set())
    torch._C._cuda_setCheckpointPoolState(0, state, [], [])
    assert torch._C._cuda_checkPoolLiveAllocations(0, private.id, set(addresses))
    for address in addresses:
        torch.cuda.caching_allocator_delete(address)


def test_cudnn_benchmark_mode_finds_a_correct_algorithm(torch):
    convolution = torch.nn.Conv2d(16, 32, 3)
    images = torch.randn(8, 16, 64, 64)
    expected = convolution(images)
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
        actual = convolution.cuda()(images.cuda())
        actual.sum().backward()
    torch.testing.assert_close(actual.cpu(), expected, rtol=1e-3, atol=1e-3)


def test_forked_loader_workers_feed_pinned_batches(torch):
    rows = torch.arange(4096.0).reshape(256, 16)
    total = torch.zeros((), device="cuda")
    loader = torch.utils.data.DataLoader(rows, batch_size=32, num_workers=2, pin_memory=True)
    for batch in loader:
        assert batch.is_pinned()
        total += batch.cuda(non_blocking=True).sum()
    assert total == rows.sum()


def test_the_profiler_sees_allocations(torch):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as run:
        tensor = allocate(torch, MIB)
    assert tensor.nbytes in [event.device_memory_usage for event in run.events()]


@pytest.mark.parametrize(
    "attempt",
    [
        lambda torch: allocate(torch, 8).untyped_storage()._share_cuda_(),
        lambda torch: torch.cuda.memory._record_memory_history(),
        lambda torch: torch.cuda.caching_allocator_enable(False),
        lambda torch: torch.cuda.MemPool(use_on_oom=True),
        lambda torch: torch.cuda.MemPool(no_split=True),
    ],
)
def test_what_is_not_supported_says_so(torch, attempt):
    with pytest.raises(RuntimeError, match="memyard's allocator does not support"):
        attempt(torch)
