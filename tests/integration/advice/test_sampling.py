"""The supervisor's side: when it samples, when it speaks, and how many cores it finds."""

import json
import os
import sys

import pytest

from hangdoctor.collect.probe_reader.counter_file import Meter
from hangdoctor.collect.stacks import pyspy
from hangdoctor.collect.system import cpu
from hangdoctor.monitor.measurements import Measurements
from hangdoctor.store import BLACK_BOX
from tests.support.jobs import until


class Ticking:
    """A channel with one loader, on a fake clock."""

    def __init__(self):
        self.now, self.meter, self.dumps = 1.0, Meter(0, 0, 0, 0, 1, 0, 0, 0), 0
        self.watch = Measurements(list, self, clock=lambda: self.now)

    def pids(self):
        return []

    def rendezvous_count(self, fresh):
        return 0

    def trainers(self):
        return {}

    def meters(self):
        return {os.getpid(): (self.meter,)}

    def records(self, pid):
        return self

    def run(self, seconds, share, batches_per_tick=1):
        for _ in range(2 * seconds):
            self.now += 0.5
            meter = self.meter
            self.meter = meter._replace(batches=meter.batches + batches_per_tick, waited_s=meter.waited_s + share / 2)
            self.watch.tick()

    def dump(self, pid, deadline_s):
        self.dumps += 1
        return []


@pytest.fixture
def job(monkeypatch):
    ticking = Ticking()
    monkeypatch.setattr(pyspy, "dump", ticking.dump)
    monkeypatch.setattr(
        "hangdoctor.collect.dataloader.timing.fetching_threads", lambda *_: [(os.getpid(), os.getpid())]
    )
    return ticking


def test_fed_job_and_job_with_trivial_batches_are_never_sampled(job):
    job.run(600, share=0.2)
    job.run(600, share=0.9, batches_per_tick=5000)

    assert job.dumps == 0


def test_starved_job_is_sampled_eagerly_then_rarely_and_not_once_it_is_fed(job):
    job.run(10, share=0.9)
    early = job.dumps
    job.run(600, share=0.9)
    later = job.dumps
    job.run(600, share=0.1)

    assert 15 <= early <= 20
    assert later == job.dumps == 40 + 19


def test_advice_is_due_only_now_and_then(job):
    due = []
    for _ in range(25):
        job.run(60, share=0.0)
        due.append(job.watch.advice_is_due())

    assert [minute for minute, is_due in enumerate(due, 1) if is_due] == [2, 12, 22]


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/pod/job", {"pod/cpu.max": "50000 100000", "pod/job/cpu.max": "max 100000"}, 0.5),
        ("0::/not/mounted/here", {"cpu.max": "25000 100000"}, 0.25),
        ("3:cpu,cpuacct:/job", {"cpu/job/cpu.cfs_quota_us": "75000", "cpu/job/cpu.cfs_period_us": "100000"}, 0.75),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_cores_are_the_tightest_of_affinity_and_quotas(tmp_path, membership, files, quota):
    for name, text in {f"{os.getpid()}/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")

    assert cpu.usable_cores(os.getpid(), tmp_path, tmp_path) == (quota or len(os.sched_getaffinity(0)))


HOLDS_OPTIMIZER = """
import torch
class Samples(list): pass
dataset = Samples(range(4))
dataset.optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], lr=1)
list(torch.utils.data.DataLoader(dataset, num_workers=1, multiprocessing_context="fork"))
"""


def test_advice_comes_once_during_a_long_run_and_again_at_its_end(jobs):
    impatient = "import hangdoctor.cli, hangdoctor.monitor.measurements as it"
    impatient += "; it._FIRST_ADVICE_S = it._ADVICE_EVERY_S = 0"
    script = jobs.script(HOLDS_OPTIMIZER + "work_until(); ready(); work_until('later')")
    run = jobs.start(sys.executable, "-c", f"{impatient}; hangdoctor.cli.main()", "run", script)

    until(lambda: "dataset-holds-model (advice)" in run.err)
    jobs.touch()
    jobs.ready()
    printed = len(run.out.splitlines())
    until(lambda: len(run.out.splitlines()) > printed + 25)
    jobs.touch("later")

    assert run.finish() == 0
    assert (run.err.count("still running"), run.err.count("dataset-holds-model (advice)")) == (1, 2)


def test_ignored_advice_is_not_printed_but_the_timing_is_still_saved(jobs):
    run = jobs.supervise(HOLDS_OPTIMIZER, env={"HANGDOCTOR_IGNORE": "dataset-holds-model"})

    assert (run.finish(), run.err) == (0, "")
    assert jobs.report()["findings"] == []
    assert [(loader["dataset"], loader["batches"]) for loader in jobs.report()["loaders"]] == [("Samples", 4)]


def test_black_box_has_the_loaders(jobs):
    impatient = "import hangdoctor.cli, hangdoctor.run.blackbox as it; it._LOADERS_EVERY_S = 0"
    script = jobs.script("import torch; list(torch.utils.data.DataLoader(range(3))); work_until()")
    jobs.start(sys.executable, "-c", f"{impatient}; hangdoctor.cli.main()", "run", "--report-dir", "reports", script)

    def batches():
        boxes = [json.loads(path.read_text()) for path in jobs.folder.glob(f"reports/*/{BLACK_BOX}")]
        return [loader.get("batches") for box in boxes for loader in box.get("loaders", ())]

    assert until(lambda: batches() == [3])
