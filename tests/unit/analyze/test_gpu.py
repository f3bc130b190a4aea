"""GPUs, without one: a stand-in for NVML, made-up snapshots, and torch's source for the frames."""

import ast
import importlib.util
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.progress import judge
from hangdoctor.collect.gpu.driver import Driver, uses_cuda
from hangdoctor.libraries.registry import DEVICE_CALLS
from hangdoctor.model.cluster import Gpu
from hangdoctor.model.history import Collective, Fork
from hangdoctor.model.snapshot import Counters, Process
from hangdoctor.report.diagnosis import diagnose
from tests.support.ranks import asleep, blocked, of_torch, own, rank, snapshot, spinning

NVML = """
from types import SimpleNamespace as Answer
class NVMLError(Exception): pass
def nvmlInit(): {init}
def nvmlDeviceGetCount(): return 2
def nvmlDeviceGetHandleByIndex(index): return index
def nvmlDeviceGetUtilizationRates(handle):
    if handle == 0: raise NVMLError
    return Answer(gpu=97)
def nvmlDeviceGetComputeRunningProcesses(handle): return [Answer(pid=70 + handle, usedGpuMemory=(handle + 1) << 30)]
"""
ITEM = own(20, "loss.item()")
LOADER = of_torch("utils/data/dataloader.py", "_try_get_data"), own(9, "for x in loader:")


@pytest.fixture
def nvml(tmp_path, monkeypatch):
    def install(init="pass"):
        (tmp_path / "pynvml.py").write_text(NVML.format(init=init))
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    return install


def trainer(*threads, utilisation=100):
    return Process(7, threads=threads, python="3.11", cuda=True, gpus=(Gpu(0, utilisation, 1 << 30),))


def state(*processes):
    return judge(WaitGraph(snapshot(*processes)), prompts_are_held=True, with_proofs=False).state


def cause(*processes):
    return diagnose(snapshot(*processes)).findings[0]


def under_nccl(number, operation, frame=ITEM):
    pending = (Collective(operation, 41, "0", backend="nccl"),)
    proxy = spinning(main=False)
    return rank(
        number, 2, spinning(frame), proxy, cuda=True, gpus=(Gpu(number, 100),), collectives=pending, recorded=True
    )


def test_each_process_gets_its_own_device(nvml):
    nvml()
    driver = Driver(60)

    processes = driver.added_to([Process(71, cuda=True), Process(72, cuda=True), Process(70)])

    assert [process.gpus for process in processes] == [(Gpu(1, 97, 2 << 30),), (), ()]
    assert driver.holdings([70, 99]) == {70: "GPU 0 (1024 MiB)"}


def test_in_a_pid_namespace_any_device_may_be_the_one(nvml):
    nvml()

    assert Driver(60).added_to([Process(1, cuda=True)])[0].gpus == (Gpu(0, assumed=True), Gpu(1, 97, assumed=True))


def test_driver_that_hangs_costs_a_deadline_and_leaves_a_gap(nvml):
    nvml("import time; time.sleep(600)")
    driver, began = Driver(0.5), time.monotonic()

    assert driver.added_to([Process(71, cuda=True)])[0].gpus == ()
    assert time.monotonic() - began < 60
    assert "no answer" in driver.gap


def test_missing_driver_is_a_gap_only_for_a_job_that_uses_cuda(nvml):
    nvml("raise NVMLError")
    driver = Driver(60)

    driver.added_to([Process(71, cuda=True)])
    assert "nvidia-smi" in driver.gap
    driver.added_to([Process(71)])
    assert not driver.gap
    assert uses_cuda(["/dev/null", "/dev/nvidia-uvm"]) and not uses_cuda(["/dev/nvidiactl"])


@pytest.mark.parametrize("site", DEVICE_CALLS)
def test_frame_exists_in_torchs_source(site):
    module, function = site.split(":")
    path = Path(importlib.util.find_spec("torch").origin).parents[1].joinpath(*module.split("."))
    tree = ast.parse((path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text(encoding="utf-8"))

    assert function in {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}


def test_running_kernel_is_work_and_the_spinning_of_its_caller_is_not():
    assert state(trainer(spinning(ITEM), utilisation=100)) == "busy"
    assert state(trainer(spinning(ITEM), utilisation=None)) == "busy"
    assert state(trainer(spinning(ITEM), utilisation=0)) == "idle"


def test_stalled_call_is_named_with_its_device():
    found = cause(trainer(spinning(ITEM)))

    assert (found.rule, found.locations[0].line) == ("gpu-stall", 20)
    assert found.evidence == ("GPU 0 is 100% busy (1.0 GiB held by this process).",)


def test_same_line_without_cuda_is_no_gpu_stall():
    report = diagnose(snapshot(Process(7, threads=(spinning(ITEM),), python="3.11")))

    assert "gpu-stall" not in [finding.rule for finding in report.findings]


def test_data_parallel_gets_the_peer_to_peer_checks():
    copying = trainer(spinning(of_torch("nn/parallel/comm.py", "broadcast_coalesced"), own(15, "model(x)")))

    assert state(copying) == "idle"
    assert [fix.code for fix in cause(copying).fixes][:2] == ["NCCL_P2P_DISABLE=1", "sudo lspci -vvv | grep ACSCtl"]


def test_pin_memory_thread_is_followed():
    pinning = (of_torch("utils/data/_utils/pin_memory.py", name) for name in ("pin_memory", "_pin_memory_loop"))

    found = cause(trainer(asleep(*LOADER, counters=Counters(asked=1)), asleep(*pinning, main=False)))

    assert found.rule == "gpu-stall"
    assert "pin_memory=False" in found.fixes[0].code


def test_cuda_in_a_forked_worker_is_told_as_that():
    frames = own(5, "return rows.cuda()"), of_torch("utils/data/_utils/worker.py", "_worker_loop")
    worker = Process(8, 7, threads=(asleep(*frames),), python="3.11", cuda=True, fork=Fork(1.0))

    found = cause(trainer(asleep(*LOADER, counters=Counters(asked=1))), worker)

    assert (found.rule, found.locations[0].line) == ("gpu-stall", 5)
    assert "forked" in found.evidence[0]


def test_rank_that_spins_behind_nccl_waits_for_the_blocked_rank():
    ranks = under_nccl(0, "allreduce"), blocked(1, 2)

    assert state(*ranks) == "idle"
    assert cause(*ranks).rule == "blocked-io"
    assert "all_reduce #41 for rank 1" in cause(*ranks).chain[1].text


def test_rank_whose_kernel_runs_keeps_those_behind_nccl_busy():
    evaluating = rank(1, 2, spinning(ITEM), cuda=True, gpus=(Gpu(1, 100),), recorded=True)

    assert state(under_nccl(0, "allreduce"), evaluating) == "busy"


def test_recorder_tells_nccl_collectives_apart_behind_one_line():
    assert cause(under_nccl(0, "allreduce"), under_nccl(1, "broadcast")).rule == "collective-mismatch"
    assert cause(under_nccl(0, "allreduce"), under_nccl(1, "allreduce")).rule == "gpu-stall"


def test_background_gloo_collective_does_not_hide_nccls():
    waiting = under_nccl(0, "allreduce")
    on_gloo = Collective("allgather", 3, "1", backend="gloo")

    assert state(replace(waiting, collectives=(on_gloo, *waiting.collectives)), blocked(1, 2)) == "idle"


def test_backward_that_computes_on_the_cpu_beside_an_idle_device_is_work():
    caller = asleep(of_torch("autograd/graph.py", "_engine_run_backward"), own(15, "loss.backward()"))

    assert state(trainer(caller, spinning(main=False, os_name="pt_autograd_0"), utilisation=0)) == "busy"
    assert state(trainer(caller, utilisation=0)) == "idle"


def test_forked_worker_in_a_container_does_not_wait_for_a_gpu_that_it_only_inherited():
    frames = own(5, "return image.to(torch.float32)"), of_torch("utils/data/_utils/worker.py", "_worker_loop")
    devices = (Gpu(0, 100, assumed=True),)
    worker = Process(8, 7, threads=(asleep(*frames),), python="3.11", cuda=True, gpus=devices, fork=Fork(1.0))
    job = trainer(asleep(*LOADER, counters=Counters(asked=1))), worker

    assert state(*job) == "idle"
    assert "gpu-stall" not in [found.rule for found in diagnose(snapshot(*job)).findings]
