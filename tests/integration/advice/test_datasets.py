"""worker-state-lost and dataset-holds-model on real workers: each kind that must fire, beside its near misses."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from hangdoctor.collect.dataloader.sampler import LoaderSampler
from hangdoctor.model.base import FORMAT
from hangdoctor.model.snapshot import Snapshot, Watch
from hangdoctor.report.diagnosis import diagnose
from tests.support.jobs import Jobs
from tests.support.probed import Probed


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with Jobs(tmp_path_factory.mktemp("datasets")) as jobs:
        probed = Probed(jobs)
        probed.run(Path(__file__).with_name("datasets_job.py").read_text(), prelude="")
        snapshot = Snapshot(FORMAT, "run", watch=Watch(verdict="ok"))
        return LoaderSampler(probed.channel).fill(snapshot), probed.job.out


def advice(finished, dataset):
    snapshot, _ = finished
    (loader,) = [loader for loader in snapshot.loaders if loader.dataset == dataset]
    return diagnose(replace(snapshot, loaders=(loader,))).findings


@pytest.mark.parametrize(
    ("dataset", "line", "words"),
    [
        ("Cache", "Cache", "adds to dataset.cache"),
        ("Preallocated", "Preallocated", "adds to dataset.rows"),
        ("Subset", "HelperObject", "dataset.dataset.vocabulary.ids"),
        ("Curriculum", "Curriculum", "thrown away after each of 2 epochs"),
        ("ReadByMain", "ReadByMain", "never sees the changes"),
    ],
)
def test_lost_state_is_named_with_its_line(finished, dataset, line, words):
    (finding,) = advice(finished, dataset)

    assert (finding.rule, finding.advice) == ("worker-state-lost", True)
    assert finding.locations[0].source.endswith(f"# {line}")
    assert words in finding.summary


@pytest.mark.parametrize(
    ("dataset", "path"),
    [
        ("Model", "dataset.config.parts['net'] (Linear)"),
        ("Closure", "dataset.config.args[0].<closure net> (Linear)"),
        ("Optimizer", "dataset.config[0] (SGD)"),
    ],
)
def test_held_model_is_named_with_its_chain(finished, dataset, path):
    (finding,) = advice(finished, dataset)

    assert finding.rule == "dataset-holds-model"
    assert path in finding.summary
    assert "Under fork" in finding.summary


@pytest.mark.parametrize(
    "dataset",
    [
        *("PersistentCache", "OneEpochCache", "Handles", "Housekeeping", "Randomness", "Bounded", "ShuffleBuffer"),
        *("SharedCounts", "Extractor", "SharedOnPurpose", "DroppedByGetstate", "Traps"),
    ],
)
def test_healthy_dataset_gets_no_advice(finished, dataset):
    assert advice(finished, dataset) == ()


def test_none_of_the_jobs_code_is_run(finished):
    _, printed = finished

    assert printed == ""


def test_every_loader_is_timed_in_the_report(finished):
    snapshot, _ = finished

    timed = {loader.dataset: loader for loader in diagnose(snapshot).loaders}

    cache = timed["Cache"]
    assert len(timed) == 20
    assert [loader.dataset for loader in snapshot.loaders if loader.iterable] == ["ShuffleBuffer"]
    assert (cache.epochs, cache.batches, [epoch for epoch, _ in cache.first_batches]) == (2, 16, [1, 2])
    assert 0 < sum(seconds for _, seconds in cache.first_batches) < cache.waited_s
    assert 0 < sum(loader.share for loader in timed.values()) <= 1
    assert "DataLoader(" in cache.location.source
