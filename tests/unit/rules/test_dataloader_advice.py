"""When a measured loss earns timing advice, and what it then says."""

import pytest
from msgspec.structs import replace

from hangdoctor.model.base import FORMAT
from hangdoctor.model.dataloader import Heaviest, Loader, Sample, Starvation, WorkerStart
from hangdoctor.model.frames import Frame
from hangdoctor.model.snapshot import Snapshot, Watch
from hangdoctor.report.diagnosis import diagnose

MADE = Frame("main", "/job/train.py", 30, True)
GETITEM = Frame("Clips.__getitem__", "/job/train.py", 12, True)
DECODE = Frame("decode", "/job/audio.py", 5, True)
SUBSET = Frame("Subset.__getitems__", "/env/site-packages/torch/utils/data/dataset.py", 400)
BUSY = Starvation(80, (Sample((DECODE, GETITEM, SUBSET), 18, 18), Sample((), 2)), 150, 2, 160, cores=8)
SLOW = Loader(1, "Clips", 100, (MADE,), workers=2, epochs=1, batches=400, waited_s=80, longest_s=1, starvation=BUSY)
START = WorkerStart(10, imports_s=4, sending_s=6, sent_bytes=300_000_000)
RESPAWNING = Loader(
    1, "Clips", 100, (MADE,), workers=2, start_method="spawn", epochs=5, repeats=4, batches=50, waited_s=60,
    opening_s=55, closing_s=5, start=START, heaviest=Heaviest(".paths", 280_000_000),
)  # fmt: skip


def advice(loader, **watch):
    snapshot = Snapshot(FORMAT, "run", loaders=(loader,), watch=Watch(**{"verdict": "ok"} | watch))
    return [finding for finding in diagnose(snapshot).findings if finding.advice]


def starved(**changes):
    return replace(SLOW, starvation=replace(BUSY, **changes))


def test_slow_dataset_points_at_the_datasets_line_then_inside_it():
    (finding,) = advice(SLOW)

    assert finding.rule == "slow-dataset"
    assert [location.line for location in finding.locations] == [12, 5, 30]
    assert "80% of its run" in finding.summary


@pytest.mark.parametrize(
    ("loader", "words", "code"),
    [
        (SLOW, "it computes. More workers could help: the job may use 8 cores", "num_workers=8"),
        (starved(cores=1.5), "More workers cannot help: the job may use 1.5 cores", ""),
        (starved(cpu_s=80, queued_s=70), "were already busy", ""),
        (starved(cores=2, samples=(Sample((GETITEM,), 9, 1),)), "since waiting takes no core", "num_workers=4"),
        (starved(samples=()), "The line is not known", "num_workers=8"),
    ],
)
def test_slow_dataset_says_whether_more_workers_could_help(loader, words, code):
    (finding,) = advice(loader)

    assert words in finding.summary
    assert finding.fixes[0].code == (code and f"DataLoader(..., {code})")


def test_more_workers_come_with_a_warning_for_an_iterable_dataset():
    (plain,), (iterable,) = advice(SLOW), advice(replace(SLOW, iterable=True))

    assert "get_worker_info" in iterable.fixes[0].text
    assert "get_worker_info" not in plain.fixes[0].text


def test_respawn_gives_the_split_the_heavy_attribute_and_the_saving():
    (finding,) = advice(RESPAWNING)

    assert finding.rule == "worker-respawn"
    assert "4 s for the interpreter and imports, 6 s for sending the dataset" in finding.summary
    assert "(300.0 MB pickled; mostly dataset.paths)" in finding.summary
    assert "saved about 44 s" in finding.summary


NEAR_MISSES = {
    "well fed": replace(SLOW, run_s=1000),
    "a few seconds": replace(SLOW, run_s=5, waited_s=4.5),
    "only the first batch": replace(SLOW, opening_s=79),
    "one long wait": replace(SLOW, longest_s=70),
    "very many quick batches": replace(SLOW, batches=1_000_000),
    "a prefetching thread": replace(SLOW, background=True),
    "suspended with the supervisor": starved(seconds=2),
    "idle workers": starved(samples=(Sample((), 18), Sample((GETITEM,), 4))),
    "short job on a loaded machine": replace(starved(queued_s=130), run_s=25, waited_s=15),
    "one epoch": replace(RESPAWNING, epochs=1, repeats=0),
    "long epochs": replace(RESPAWNING, run_s=3600),
    "slow first batch, quick start": replace(RESPAWNING, closing_s=0.1, start=WorkerStart(0.05)),
    "starts slowed by load": replace(RESPAWNING, run_s=30, start=WorkerStart(4, queued_share=0.85)),
}


@pytest.mark.parametrize("case", NEAR_MISSES)
def test_near_miss_gets_no_timing_advice(case):
    assert advice(NEAR_MISSES[case]) == []


def test_a_crash_or_a_hang_gets_no_timing_advice_but_an_interrupted_job_does():
    assert advice(SLOW, verdict="failed", exit_status=1) == advice(SLOW, verdict="hang") == []
    assert advice(SLOW, verdict="failed", exit_status=130, ended_by="signal")
