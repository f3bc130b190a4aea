"""What only a real GPU can show. Run them with `pytest -m gpu`; those of NCCL need two devices."""

import shutil
import subprocess
import sys

import pytest

from hangdoctor.cli.scenario import SCENARIOS


def count_gpus():
    if not shutil.which("nvidia-smi"):
        return 0
    return subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=60).stdout.count("GPU ")


GPUS = count_gpus()
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not GPUS, reason="no NVIDIA GPU")]
two_gpus = pytest.mark.skipif(GPUS < 2, reason="needs two GPUs")

NCCL = """
import torch, torch.distributed as dist
rank = int(os.environ["RANK"])
torch.cuda.set_device(rank)
dist.init_process_group("nccl")
loss = torch.ones(8, device="cuda")
dist.all_reduce(loss)
loss.sum().item()
"""


def watch(jobs, *command, busy_s=600):
    timeouts = ("--stall-timeout", 4, "--busy-timeout", busy_s)
    run = jobs.hangdoctor("run", "--on-hang", "kill", "--report-dir", "reports", *timeouts, "--", *command)
    return run.finish(240), jobs.report(), run.err


def two_ranks(jobs, code):
    launcher = ("-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", 2)
    return watch(jobs, sys.executable, *launcher, jobs.script(NCCL + code))


def test_endless_kernel_is_a_gpu_stall_with_its_device(jobs):
    status, report, printed = watch(jobs, sys.executable, SCENARIOS / "gpu-stall/hangs.py", busy_s=40)

    cause = report["findings"][0]
    assert (status, cause["rule"]) == (124, "gpu-stall"), printed
    assert "loss.item()" in cause["locations"][0]["source"]
    assert "% busy" in " ".join(cause["evidence"])


@pytest.mark.parametrize("program", ["fixed.py", "healthy.py"])
def test_kernel_that_ends_outlasts_the_stall_timeout(jobs, program):
    status, report, printed = watch(jobs, sys.executable, SCENARIOS / "gpu-stall" / program)

    assert (status, report["findings"]) == (0, []), printed


def test_idle_pin_memory_thread_is_not_blamed_for_a_blocked_worker(jobs):
    code = """
        import torch
        os.mkfifo("fifo")
        class Rows(torch.utils.data.Dataset):
            def __len__(self): return 8
            def __getitem__(self, index): return open("fifo").read() if index == 5 else torch.ones(4)
        for row in torch.utils.data.DataLoader(Rows(), num_workers=1, pin_memory=True): row.cuda()
    """
    status, report, printed = watch(jobs, sys.executable, jobs.script(code))

    assert (status, report["findings"][0]["rule"]) == (124, "blocked-io"), printed


@two_gpus
def test_spinning_nccl_kernels_are_no_work_and_the_recorder_names_the_mismatch(jobs):
    status, report, printed = two_ranks(jobs, "dist.broadcast(loss, 0) if rank else dist.all_reduce(loss); loss.cpu()")

    assert (status, report["findings"][0]["rule"]) == (124, "collective-mismatch"), printed
    assert "all_reduce #2" in printed


@two_gpus
def test_rank_that_waits_in_item_is_a_victim_of_the_blocked_one(jobs):
    code = "if rank: os.mkfifo('fifo'); open('fifo')\ndist.all_reduce(loss)\nloss.sum().item()"
    status, report, printed = two_ranks(jobs, code)

    assert (status, report["findings"][0]["rule"]) == (124, "blocked-io"), printed


@two_gpus
def test_rank_that_evaluates_on_its_gpu_keeps_the_job_alive(jobs):
    status, report, printed = two_ranks(jobs, "if rank: torch.cuda._sleep(3 * 10**10); loss.cpu()\ndist.barrier()")

    assert (status, report["findings"]) == (0, []), printed
