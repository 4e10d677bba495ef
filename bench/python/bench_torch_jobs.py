"""Runs real jobs under memyard and under PyTorch's own allocators, and compares memory, time and results.

Each allocator has a process of its own. They start together, and run one at a time.
MEMYARD_BENCH_REPEATS sets the runs of each job, of which the fastest counts.
"""

import gc
import multiprocessing
import os
import random
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from harness import Row, require

REPEATS = int(os.environ.get("MEMYARD_BENCH_REPEATS", "3"))

ENVIRONMENTS = {
    "default": {},
    "expandable": {"PYTORCH_ALLOC_CONF": "expandable_segments:True"},
    "memyard": {"MEMYARD_TORCH": "1"},
}


@dataclass
class Result:
    outputs: list[float] = field(default_factory=list)
    seconds_per_step: float = 0
    driver_calls_per_step: float = 0
    held_over_live: float = 0


def start_worker(allocator: str) -> None:
    os.environ.update(ENVIRONMENTS[allocator], CUBLAS_WORKSPACE_CONFIG=":4096:8")
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    assert (torch.cuda.get_allocator_backend() == "memyard") == (allocator == "memyard")
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False
    # cuDNN's attention plans anew for each shape, which would be all that a job of varying shapes measures.
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.cuda.init()


def job_names() -> list[str]:
    from jobs import JOBS

    return list(JOBS)


def release_memory() -> None:
    import torch

    gc.collect()
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


def count_driver_calls(counters: dict[str, Any]) -> int:
    return counters["num_device_alloc"] + counters["num_device_free"]


def run_job(name: str) -> Result:
    import torch
    from jobs import JOBS

    job = JOBS[name]
    random.seed(1)
    torch.manual_seed(1)
    with torch.device("cuda"):
        step = job.build()
    outputs = [step() for _ in range(job.warm_up_steps)]
    torch.cuda.synchronize()
    before = torch.cuda.memory_stats()
    gc.collect()
    gc.disable()
    start = time.perf_counter()
    outputs += [step() for _ in range(job.timed_steps)]
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    gc.enable()
    after = torch.cuda.memory_stats()
    return Result(
        outputs=[output.item() for output in outputs],
        seconds_per_step=seconds / job.timed_steps,
        driver_calls_per_step=(count_driver_calls(after) - count_driver_calls(before)) / job.timed_steps,
        held_over_live=after["reserved_bytes.all.peak"] / after["requested_bytes.all.peak"],
    )


def run_in(worker: ProcessPoolExecutor, job: str) -> Result:
    try:
        return worker.submit(run_job, job).result()
    finally:
        worker.submit(release_memory).result()


def measure(job: str, workers: dict[str, ProcessPoolExecutor]) -> dict[str, Result]:
    # The allocators take turns, because a job that waits for the host drifts by a third with the machine.
    rounds = [{name: run_in(worker, job) for name, worker in workers.items()} for _ in range(REPEATS)]
    return {
        name: min((each[name] for each in rounds), key=lambda result: result.seconds_per_step)
        for name in workers
    }


def report_memory(name: str, jobs: list[dict[str, Result]]) -> None:
    def mean(allocator: str) -> float:
        return statistics.geometric_mean(job[allocator].held_over_live for job in jobs)

    for peer in ("default", "expandable"):
        Row(f"torch {name}, held over live", f"PyTorch {peer}").report("x", mean("memyard"), mean(peer))


def report(job: str, results: dict[str, Result]) -> bool:
    """Returns whether all allocators gave the same losses."""
    ours, peer = results["memyard"], results["default"]
    step = Row(f"torch {job}, step", "PyTorch default", must=1 / 1.02)
    step.report("s", ours.seconds_per_step, peer.seconds_per_step)
    report_memory(job, [results])
    agree = all(result.outputs == ours.outputs for result in results.values())
    print(
        f"# {ours.driver_calls_per_step:.1f} driver calls a step;", "same losses" if agree else "OTHER LOSSES"
    )
    return agree


def main() -> int:
    require("torch", "torchvision", "transformers", gpu=True)
    spawn = multiprocessing.get_context("spawn")
    workers = {name: ProcessPoolExecutor(1, spawn, start_worker, (name,)) for name in ENVIRONMENTS}
    starts = [worker.submit(job_names) for worker in workers.values()]
    known, *_ = (start.result() for start in starts)
    finished, all_agree = [], True
    for job in known:
        if Row(f"torch {job}").is_wanted:
            finished.append(measure(job, workers))
            all_agree &= report(job, finished[-1])
    if len(finished) > 1:
        report_memory(f"geometric mean of {len(finished)}", finished)
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
