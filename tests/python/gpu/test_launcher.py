"""Unchanged scripts under the launcher."""

import pytest

TRAINING = """
import copy, os
os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
import torch
import torch.distributed as distributed

torch.use_deterministic_algorithms(True)
torch.manual_seed(0)
distributed.init_process_group(os.environ["BACKEND"])
model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(8))).cuda()
twin = copy.deepcopy(model)
parallel = torch.nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)

for step in range(5):
    batches = torch.randn(distributed.get_world_size(), 64, 512, device="cuda")
    for each, batch in ((parallel, batches[distributed.get_rank()]), (twin, batches.flatten(0, 1))):
        each.zero_grad()
        each(batch).square().mean().backward()
    for ours, expected in zip(model.parameters(), twin.parameters()):
        torch.testing.assert_close(ours.grad, expected.grad)
print("trained with", torch.cuda.get_allocator_backend())
distributed.destroy_process_group()
"""


# NCCL refuses two ranks on one GPU.
@pytest.mark.parametrize(("backend", "ranks"), [("nccl", 1), ("gloo", 2)])
def test_distributed_training_under_torchrun(run_python, tmp_path, backend, ranks):
    script = tmp_path / "train.py"
    script.write_text(TRAINING)
    torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1"]
    port = f"--master-port={29610 + ranks}"
    result = run_python("-m", "memyard.torch", *torchrun, port, script, BACKEND=backend)
    assert result.stdout.count("memyard") == ranks


def test_enabling_leaves_cuda_unstarted(run_python):
    script = """
        import os, torch
        assert torch.cuda.get_allocator_backend() == "memyard"
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        assert not torch.cuda.is_available()
    """
    run_python("-m", "memyard.torch", "-c", script)


def test_enabling_too_late_is_refused(run_python):
    script = "import torch, memyard; tensor = torch.empty(1, device='cuda'); memyard.torch.enable()"
    assert "before the first CUDA tensor" in run_python("-c", script, status=1).stderr
