"""Runs real jobs under memyard and under PyTorch's own allocators, and compares memory, time and results.

Each allocator has a process of its own. They start together, and run one at a time.
"""

import argparse
import gc
import multiprocessing
import os
import random
import statistics
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any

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
    peak_live: int = 0
    peak_held: int = 0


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
        peak_live=after["requested_bytes.all.peak"],
        peak_held=after["reserved_bytes.all.peak"],
    )


def run_in(worker: ProcessPoolExecutor, job: str) -> Result:
    try:
        return worker.submit(run_job, job).result()
    finally:
        worker.submit(release_memory).result()


def compare(job: str, workers: dict[str, ProcessPoolExecutor], repeats: int) -> dict[str, Result]:
    # The allocators take turns, because a job that waits for the host drifts by a third with the machine.
    rounds = [{name: run_in(worker, job) for name, worker in workers.items()} for _ in range(repeats)]
    results = {
        name: min((each[name] for each in rounds), key=lambda result: result.seconds_per_step)
        for name in workers
    }
    for allocator, result in results.items():
        print_row(job, allocator, result, next(iter(results.values())))
    return results


def print_row(job: str, allocator: str, result: Result, baseline: Result) -> None:
    print(
        f"{job:<22} {allocator:<11} {result.peak_live / 2**20:>9.0f}",
        f"{result.peak_held / result.peak_live:>10.3f} {result.seconds_per_step * 1e3:>9.2f}",
        f"{result.seconds_per_step / baseline.seconds_per_step:>10.3f} {result.driver_calls_per_step:>11.1f}",
        " same" if result.outputs == baseline.outputs else " DIFFERENT",
        flush=True,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help="run only the jobs whose names contain one of these")
    parser.add_argument("--allocators", nargs="+", choices=ENVIRONMENTS, default=list(ENVIRONMENTS))
    parser.add_argument(
        "--repeats", type=int, default=3, help="runs of each job, of which the fastest counts"
    )
    arguments = parser.parse_args()

    spawn = multiprocessing.get_context("spawn")
    workers = {name: ProcessPoolExecutor(1, spawn, start_worker, (name,)) for name in arguments.allocators}
    started = wait([worker.submit(job_names) for worker in workers.values()]).done
    known = started.pop().result()
    chosen = [name for name in known if any(word in name for word in arguments.jobs or [""])]
    if not chosen:
        parser.error(f"the jobs are {', '.join(known)}")

    print(f"{'job':<22} {'allocator':<11}  live MiB  held/live   ms/step   vs first  calls/step  losses")
    finished = []
    for job in chosen:
        try:
            finished.append(compare(job, workers, arguments.repeats))
        except Exception:
            traceback.print_exc()
    if len(finished) < len(chosen):
        return 1
    for allocator in workers:
        ratio = statistics.geometric_mean(
            job[allocator].peak_held / job[allocator].peak_live for job in finished
        )
        print(f"{'geometric mean':<22} {allocator:<11} {ratio:>20.3f}")
    return 0 if all(len({tuple(each.outputs) for each in job.values()}) == 1 for job in finished) else 1


if __name__ == "__main__":
    sys.exit(main())
