"""A thread that keeps the GIL is told from one that hands it over by how often it sleeps."""

import pytest
from msgspec.structs import replace

from hangdoctor.report.diagnosis import diagnose
from tests.support.recordings import PROGRAMS, recorded


@pytest.mark.parametrize(("wakeups", "is_named"), [(0, True), (3, True), (300, False)])
def test_a_few_wakeups_of_the_holder_are_no_handover(wakeups, is_named):
    def changed(thread):
        count = wakeups if thread.holds_gil else 300 if thread.syscall and thread.syscall.futex == "gil" else 0
        return replace(thread, activity=replace(thread.activity, wakeups=count))

    snapshot = recorded(PROGRAMS / "pydll-call-keeps-gil")
    processes = tuple(replace(process, threads=tuple(map(changed, process.threads))) for process in snapshot.processes)

    findings = diagnose(replace(snapshot, processes=processes)).findings

    assert ("gil-held" in [finding.rule for finding in findings]) == is_named
