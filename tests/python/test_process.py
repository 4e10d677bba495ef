"""Importing, threads, fork and shutdown."""

import importlib.metadata
import itertools

import pytest

import memyard


def test_the_package_and_the_library_have_one_version():
    assert memyard.__version__ == importlib.metadata.version("memyard")


def test_importing_loads_no_framework(run_python):
    script = """
        import sys
        before = set(sys.modules)
        import memyard, memyard.torch
        memyard.plan([0], [1], [1])
        assert not (set(sys.modules) - before) & {"numpy", "torch", "cupy", "onnx", "typing"}
    """
    run_python("-c", script)


def test_objects_may_die_in_any_order():
    for order in itertools.permutations(range(4)):
        queue, buffer = memyard.Queue("cpu"), memyard.empty(1 << 16, device="cpu")
        objects = [queue, buffer, queue.fill(buffer, b"\1"), memyard.from_dlpack(buffer)]
        del queue, buffer
        for index in order:
            if index == 3:
                assert bytes(objects[index]) == b"\1" * (1 << 16)
            objects[index] = None


def test_the_interpreter_may_exit_with_work_pending(run_python):
    script = """
        import memyard, threading
        queue, buffer = memyard.Queue("cpu"), memyard.empty(1 << 24, device="cpu")
        cycle = [queue, buffer, buffer.__dlpack__(), memoryview(buffer), memyard.from_dlpack(buffer)]
        cycle.append(cycle)

        def copy_for_ever(target=bytearray(1 << 24)):
            while True:
                memyard.copy(target, buffer)

        threading.Thread(target=copy_for_ever, daemon=True).start()
        events = [queue.fill(buffer, b"a") for _ in range(20)]
    """
    assert run_python("-c", script).stderr == ""


def test_closing_races_with_use(run_python):
    script = """
        import contextlib, memyard, threading

        def use(queue, buffer):
            with contextlib.suppress(ValueError):
                while True:
                    queue.fill(buffer, b"a")
                    queue.copy(bytearray(buffer.nbytes), buffer)

        for _ in range(50):
            objects = memyard.Queue("cpu"), memyard.empty(1 << 18, device="cpu")
            threads = [threading.Thread(target=use, args=objects) for _ in range(3)]
            for thread in threads:
                thread.start()
            for each in objects:
                each.close()
            for thread in threads:
                thread.join()
        assert memyard.Pool("cpu").statistics().live == 0
    """
    assert run_python("-c", script).stderr == ""


def test_a_forked_child_refuses_its_parents_objects_and_makes_its_own(run_python):
    script = """
        import memyard, os, sys
        queue, buffer = memyard.Queue("cpu"), memyard.empty(1 << 22, device="cpu")
        event = queue.fill(buffer, b"a")
        memyard.copy(bytearray(1), b"a")
        if os.fork() != 0:
            sys.exit(os.wait()[1] != 0 or bytes(buffer) != b"a" * buffer.nbytes)
        for use in (queue.wait, event.wait, lambda: bytes(buffer)):
            try:
                use()
            except RuntimeError as error:
                print(error)
        own = memyard.empty(2, device="cpu")
        memyard.copy(own, b"ok")
        assert bytes(own) == b"ok"
    """
    assert run_python("-c", script).stdout.count("forked from") == 3


def test_a_forked_child_inherits_views_and_copies_of_a_buffer(run_python):
    script = """
        import memyard, numpy, os, sys
        buffer = memyard.empty(3, device="cpu")
        memyard.fill(buffer, b"a")
        copy, view = numpy.from_dlpack(buffer, copy=True), numpy.from_dlpack(buffer)
        sys.exit(os.wait()[1] != 0 if os.fork() else copy.tobytes() + view.tobytes() != b"aaaaaa")
    """
    run_python("-c", script)


def test_a_long_chain_of_views_unwinds():
    view = memyard.empty(1, device="cpu")
    first = view.pointer
    for _ in range(100_000):
        view = memyard.from_dlpack(view)
    assert view.pointer == first


@pytest.mark.parametrize("kind", [memyard.Buffer, memyard.Event])
def test_objects_without_memory_cannot_be_made(kind):
    with pytest.raises(TypeError):
        kind()
    with pytest.raises(TypeError):
        object.__new__(kind)


def test_the_launcher_passes_arguments_and_status_through(run_python):
    script = "import os, sys; print(os.environ['MEMYARD_TORCH'], *sys.argv[1:], *sys._xoptions); sys.exit(3)"
    assert run_python("-m", "memyard.torch", "-c", script, "--lr", status=3).stdout == "1 --lr faulthandler\n"
    assert "usage" in run_python("-m", "memyard.torch", status=2).stderr


def test_a_lack_of_addresses_is_not_blamed_on_the_limit(run_python):
    script = """
        import resource, memyard
        memyard.Pool("cpu")
        with open("/proc/self/statm") as sizes:
            room = int(sizes.read().split()[0]) * resource.getpagesize() + (32 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (room, room))
        memyard.empty(64 << 20, device="cpu")
    """
    assert "no more can be had" in run_python("-c", script, status=1).stderr
