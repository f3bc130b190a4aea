import json
import os

import msgspec
import pytest

from hangdoctor import store
from hangdoctor.model.base import FORMAT, HangdoctorError
from hangdoctor.model.report import Report
from hangdoctor.model.snapshot import Process, Snapshot, Watch
from hangdoctor.run import blackbox

SNAPSHOT = Snapshot(FORMAT, "run", command=("train.py",), processes=(Process(7),), watch=Watch("hang"))
REPORT = Report(FORMAT, "hang", "train.py is stuck")
DATA = msgspec.json.encode(SNAPSHOT)


def test_each_attempt_keeps_its_folder_and_the_top_has_the_latest(tmp_path):
    first = store.save_run(SNAPSHOT, REPORT, tmp_path)
    os.utime(first / "snapshot.json", (1, 1))
    second = store.save_run(SNAPSHOT, Report(FORMAT, "ok", "fine"), tmp_path)
    assert store.find_snapshots(tmp_path) == [first / "snapshot.json", second / "snapshot.json"]
    assert json.loads((tmp_path / "report.json").read_text())["verdict"] == "ok"
    assert store.load_snapshot(first) == SNAPSHOT
    assert {path.name for path in first.iterdir()} == {"snapshot.json", "report.json", "report.html"}
    assert [path for path in tmp_path.rglob("*") if path.stat().st_mode & 0o077] == []


def test_the_default_folder_hides_from_git_and_has_the_latest_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert store.latest_run(tmp_path) is None
    folder = store.save_run(SNAPSHOT, REPORT, None)
    assert store.latest_run(tmp_path) == folder.absolute()
    assert (tmp_path / ".hangdoctor/.gitignore").read_text() == "*\n"


@pytest.mark.parametrize(
    "data, words",
    [
        (DATA[:-9], "truncated"),
        (b'{"format": 99, "origin": "satellite"}', "upgrade hangdoctor"),
        (b'{"format": 1, "origin": "run", "processes": 5}', "damaged"),
        (b'{"format": 1, "origin": "run", "x": ' + b"[" * 100_000, "damaged"),
        (msgspec.json.encode(REPORT), "finished report"),
    ],
    ids=["truncated", "newer", "wrong type", "deep", "report"],
)
def test_a_file_that_cannot_be_used_is_one_clear_error(tmp_path, data, words):
    path = tmp_path / "copied.json"
    path.write_bytes(data)
    assert store.is_saved_run(path)
    with pytest.raises(HangdoctorError, match=rf"copied\.json.*{words}"):
        store.load_snapshot(path)


def test_an_oversized_snapshot_is_refused_unread(tmp_path):
    with open(tmp_path / "snapshot.json", "wb") as file:
        file.truncate(store.SIZE_LIMIT + 1)
    with pytest.raises(HangdoctorError, match="the limit"):
        store.load_snapshot(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_snapshot_that_an_editor_or_powershell_saved_again_still_opens(tmp_path, encoding):
    path = tmp_path / "copied.txt"
    path.write_text(json.dumps(json.loads(DATA), indent=2), encoding, newline="\r\n")
    assert store.is_saved_run(path)
    assert store.load_snapshot(path) == SNAPSHOT


def test_other_json_is_no_saved_run(tmp_path):
    (tmp_path / "dump.json").write_text('[{"pid": 1, "frames": []}]')
    assert not store.is_saved_run(tmp_path / "dump.json")
    assert not store.is_saved_run(tmp_path)


def test_the_black_box_of_a_living_supervisor_does_not_say_that_it_was_killed(tmp_path):
    folder = store.RunFolder(tmp_path)
    folder.write({store.BLACK_BOX: blackbox.encode(SNAPSHOT, None)})
    os.utime(folder.path / store.BLACK_BOX, (2e9, 2e9))
    assert store.load_snapshot(folder.path).watch.ended_by == ""
    # Written before this process began, it is from another one that had the same pid.
    os.utime(folder.path / store.BLACK_BOX, (1, 1))
    assert store.load_snapshot(folder.path).watch.ended_by == "outside"


def test_the_black_box_is_bounded_and_claims_no_hang_from_part_of_a_job():
    crowd = tuple(Process(pid, name="x" * 100_000) for pid in range(200))
    data = blackbox.encode(Snapshot(FORMAT, "run"), msgspec.structs.replace(SNAPSHOT, processes=crowd))
    kept = msgspec.json.decode(data, type=Snapshot)
    assert len(data) <= blackbox.SIZE_LIMIT
    assert (kept.watch.verdict, kept.processes[0].pid, len(kept.gaps)) == ("unknown", 0, 1)
