"""CUDA graphs and torch.compile on memyard's pool."""

import copy

import pytest

MIB = 1 << 20


def churn(torch):
    """Overwrites all the memory that the pool is willing to hand out. Returns what stays allocated."""
    torch.cuda.empty_cache()
    return [torch.full((size,), -1.0, device="cuda") for size in (100, MIB, 4 * MIB, 16 * MIB) * 3]


def is_untouched(bystanders):
    return all((tensor == -1).all() for tensor in bystanders)


@pytest.fixture(autouse=True)
def forget_compiled_code(torch):
    yield
    torch.compiler.reset()


def make_model(torch):
    return torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.GELU(), torch.nn.Linear(256, 8)).cuda()


def test_a_graph_keeps_the_memory_that_it_freed(torch):
    source = torch.zeros(4 * MIB, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = ((source + 1) * 2 + 3) * 4
    bystanders = churn(torch)
    for value in range(3):
        source.fill_(value)
        graph.replay()
        assert (result == ((value + 1) * 2 + 3) * 4).all()
    assert is_untouched(bystanders)


def test_a_graphs_memory_comes_back_after_it(torch):
    before = torch.cuda.memory_reserved()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        torch.ones(128 * MIB, device="cuda")
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() >= 512 * MIB
    del graph
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= before + 64 * MIB


def test_capture_begins_with_frees_pending_and_spans_two_streams(torch):
    main, side = torch.cuda.Stream(), torch.cuda.Stream()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(main):
        source = torch.ones(4 * MIB, device="cuda")
        freed_in_capture = source * 2 + 1
        graph.capture_begin()
        del freed_in_capture
        shared = source + 1
        side.wait_stream(main)
        with torch.cuda.stream(side):
            from_side = shared * 2 * 3
        shared.record_stream(side)
        del shared
        from_main = source * 5
        main.wait_stream(side)
        result = from_main + from_side
        graph.capture_end()
    torch.cuda.synchronize()
    bystanders = churn(torch)
    graph.replay()
    assert (result == 17).all()
    assert is_untouched(bystanders)


def test_graphed_callables_share_a_pool_and_train_alike(torch):
    eager = make_model(torch)
    graphed = torch.cuda.make_graphed_callables(copy.deepcopy(eager), (torch.randn(32, 64, device="cuda"),))
    for _ in range(3):
        batch = torch.randn(32, 64, device="cuda")
        for model in (eager, graphed):
            model.zero_grad()
            model(batch).square().sum().backward()
            churn(torch)
        torch.testing.assert_close(graphed[0].weight.grad, eager[0].weight.grad)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_a_compiled_model_trains_alike(torch, mode):
    eager = make_model(torch)
    twin = copy.deepcopy(eager)
    compiled = torch.compile(twin, mode=mode)
    for _ in range(4):
        batch = torch.randn(32, 64, device="cuda")
        for model in (eager, compiled):
            model.zero_grad()
            model(batch).square().sum().backward()
        torch.testing.assert_close(twin[0].weight.grad, eager[0].weight.grad, rtol=1e-3, atol=1e-3)


def test_a_tree_of_graphs_branches_from_a_checkpoint(torch):
    from torch._inductor.cudagraph_trees import get_manager

    trunk = torch.compile(lambda x: (x * 2, x + 1), mode="reduce-overhead")
    left = torch.compile(lambda x: x * 3, mode="reduce-overhead")
    right = torch.compile(lambda x: x - 5, mode="reduce-overhead")
    with torch.no_grad():
        for step, (branch, expected) in enumerate(
            [(left, lambda v: v * 3)] * 3 + [(right, lambda v: v - 5)] * 3
        ):
            torch.compiler.cudagraph_mark_step_begin()
            doubled, next_up = trunk(torch.full((MIB,), float(step), device="cuda"))
            assert (branch(doubled) == expected(2 * step)).all()
            assert (next_up == step + 1).all()
            assert (doubled == 2 * step).all()
    assert get_manager(0).debug_checkpointing_counter > 0
