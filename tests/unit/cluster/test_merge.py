"""`hangdoctor report DIR` on the saved runs of several machines."""

import msgspec
from msgspec.structs import replace

from hangdoctor.cluster.merge import load_latest_attempt, merge
from hangdoctor.model.cluster import rank_list
from hangdoctor.model.history import Ending
from hangdoctor.model.snapshot import Process
from hangdoctor.render.terminal import render
from hangdoctor.report.diagnosis import diagnose
from hangdoctor.store import find_snapshots
from tests.support.ranks import blocked, idle_worker, in_barrier, share


def save(folder, *snapshots):
    for number, snapshot in enumerate(snapshots):
        (folder / f"run{number}").mkdir()
        (folder / f"run{number}/snapshot.json").write_bytes(msgspec.json.encode(snapshot))


def merged(folder, *snapshots):
    save(folder, *snapshots)
    return load_latest_attempt(find_snapshots(folder))[0]


def names(snapshot):
    return sorted(machine.name for machine in snapshot.machines)


def test_ranks_are_told_as_ranges_of_bounded_length():
    assert rank_list([3]) == "rank 3"
    assert rank_list(set(range(64)) - {37}) == "ranks 0-36, 38-63"
    assert rank_list(range(0, 1024, 2)) == "ranks 0, 2, 4, 6, 8, 10 and 506 more"


def test_one_blocked_rank_of_64_is_blamed_and_every_worker_is_counted(tmp_path):
    def machine(number):
        ranks = [(blocked if n == 37 else in_barrier)(n, 64) for n in range(8 * number, 8 * number + 8)]
        return share(f"n{number}", *ranks, *(idle_worker(r.pid * 10 + w, r.pid) for r in ranks for w in range(4)))

    snapshot = merged(tmp_path, *map(machine, range(8)))
    report = diagnose(snapshot)

    assert (report.findings[0].rule, report.findings[0].locations[0].line) == ("blocked-io", 12)
    assert report.findings[0].chain[0].text == "ranks 0-36, 38-63"
    assert {stack.who for stack in report.stacks} == {
        "ranks 0-36, 38-63",
        "rank 37 (pid 137 on n4)",
        "256 DataLoader workers",
    }
    assert len(snapshot.processes) < 100
    assert len(render(report).splitlines()) <= 30


def test_machine_that_did_not_report_is_listed_and_no_cause_is_made_up(tmp_path):
    report = diagnose(merged(tmp_path, share("a", in_barrier(0, 3)), share("b", in_barrier(1, 3))))

    assert report.findings == ()
    assert report.gaps == ("No report from the machine of rank 2.",)


def test_other_job_in_the_same_folder_is_left_out(tmp_path):
    other = share("c", blocked(1, 2), job="another", at=990.0)

    assert names(merged(tmp_path, share("a", in_barrier(0, 2)), other)) == ["a"]


def test_earlier_run_under_the_same_id_does_not_stand_in_for_a_missing_machine(tmp_path):
    earlier = share("a", in_barrier(0, 2)), share("b", blocked(1, 2))

    assert names(merged(tmp_path, *earlier, share("a", in_barrier(0, 2), at=5000.0))) == ["a"]


def test_runs_pair_up_though_the_clocks_are_hours_apart(tmp_path):
    first = share("a", blocked(0, 2), at=20_000.0), share("b", in_barrier(1, 2), at=1000.0)
    second = share("a", in_barrier(0, 2), at=20_500.0), share("b", blocked(1, 2), at=1500.0)

    assert "for rank 1" in diagnose(merged(tmp_path, *first, *second)).findings[0].chain[1].text


def test_death_on_a_machine_with_a_skewed_clock_keeps_its_age():
    dead = Process(101, rank=1, world_size=2, ending=Ending(at=4970.0, signal="SIGKILL"))

    found = diagnose(merge([share("a", in_barrier(0, 2)), share("b", dead, at=5000.0)])).findings[0]

    assert found.rule == "zombie-worker"
    assert "SIGKILL 30 s ago" in found.summary


def test_time_limit_on_a_job_whose_other_machine_works_is_no_hang():
    waiting = share("a", in_barrier(0, 2), ended_by="signal")
    working = share("b", blocked(1, 2), verdict="unknown", state="busy", ended_by="signal")

    assert merge([waiting, working]).watch.verdict == "unknown"
    assert merge([waiting, replace(working, watch=waiting.watch)]).watch.verdict == "hang"


def test_damaged_snapshot_costs_only_its_machine(tmp_path):
    save(tmp_path, share("a", in_barrier(0, 3)), share("b", blocked(1, 3)), share("c", in_barrier(2, 3)))
    (tmp_path / "run2/snapshot.json").write_text('{"format": 1, "orig')

    snapshot, used, damaged = load_latest_attempt(find_snapshots(tmp_path))

    assert (names(snapshot), len(used)) == (["a", "b"], 2)
    assert "truncated or damaged" in damaged[0]
