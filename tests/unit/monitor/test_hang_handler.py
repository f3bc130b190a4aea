"""The order of the reaction to a hang, and what the run's folder holds afterwards."""

import json

import pytest

from hangdoctor.model.base import FORMAT
from hangdoctor.model.snapshot import Snapshot, Watch
from hangdoctor.monitor.console import Console
from hangdoctor.monitor.hang_handler import HangHandler
from hangdoctor.monitor.reporter import Reporter
from hangdoctor.settings import Settings
from hangdoctor.store import RECOVERED, load_snapshot

HANG = Snapshot(FORMAT, "run", watch=Watch("hang", "idle"))


class Recorder:
    """A strategy that notes what had been done by the time it was applied."""

    def __init__(self, folder):
        self.folder, self.seen = folder, []

    def apply(self, handler, snapshot, report):
        handler.reporter.wait()
        self.seen.append((latest_verdict(self.folder), (self.folder / "notified").exists(), report.verdict))


def latest_verdict(folder):
    return json.loads((folder / "report.json").read_text())["verdict"]


@pytest.fixture
def strategy(tmp_path):
    return Recorder(tmp_path)


@pytest.fixture
def handler(tmp_path, strategy):
    settings = Settings(report_dir=str(tmp_path), notify=f'cp "$HANGDOCTOR_REPORT" "{tmp_path}/notified"')
    return HangHandler(Reporter(settings, Console()), strategy)


def test_the_report_is_saved_and_the_user_notified_before_the_strategy_may_end_anything(handler, strategy):
    handler.handle(HANG)

    assert strategy.seen == [("hang", True, "hang")]
    assert handler.has_reported_hang


def test_a_recovery_counts_once_and_only_after_a_hang(handler):
    before = handler.recover()
    handler.handle(HANG)

    assert (before, handler.recover(), handler.recover()) == (False, True, False)
    assert load_snapshot(handler.reporter.folder.path).watch.recovered


def test_the_next_verdict_sets_a_recovered_hang_aside(handler, tmp_path):
    handler.handle(HANG)

    handler.recover(healthy=Snapshot(FORMAT, "run", watch=Watch("ok")))

    assert latest_verdict(tmp_path) == "ok"
    assert latest_verdict(handler.reporter.folder.path / RECOVERED) == "hang"


@pytest.mark.parametrize(
    ("state", "spell", "words"),
    [
        ("idle", None, "raise --stall-timeout,"),
        ("busy", None, "raise --busy-timeout,"),
        ("idle", "--tool-{}".format, "raise --tool-stall-timeout,"),
        ("busy", "{} in a file".format, "raise busy-timeout in a file,"),
    ],
)
def test_advice_names_a_setting_as_the_front_end_spells_it(state, spell, words):
    reporter = Reporter(Settings(), Console(), spell=spell)

    report = reporter.diagnose(Snapshot(FORMAT, "run", watch=Watch("hang", state)))

    assert words in report.next_steps[-1]
