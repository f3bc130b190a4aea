import io

import pytest
from msgspec.structs import replace

from hangdoctor.analyze.index import ThreadIndex
from hangdoctor.cluster.identity import JOB_VARIABLE, machine_of
from hangdoctor.ingest.reader import read_text
from hangdoctor.libraries.registry import HELPER_PROGRAM
from hangdoctor.model.cluster import Rendezvous
from hangdoctor.model.snapshot import Process, Snapshot
from hangdoctor.redact.commands import command_id, short_command
from hangdoctor.report.diagnosis import diagnose
from tests.support.recordings import RECORDED, recorded


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("cat", "cat"),
        ("aws|s3|cp|private|.", "aws|..."),
        ("/venv/bin/python|train.py|private|other.py", "/venv/bin/python|train.py|..."),
        ("python|-u|-X|private|train.py", "python|...|train.py"),
        ("python3.11|-m|loader.serve|private", "python3.11|-m|loader.serve|..."),
        ("python|/bin/torchrun|--rdzv-id|private|train.py|private", "python|/bin/torchrun|...|train.py|..."),
        ("python|-c|connect('private')|private.py", "python|-c|..."),
        ("python|-Bcconnect('private')", "python|-c"),
        (
            "python|-c|from multiprocessing.spawn import spawn_main; f(7)",
            "python|-c|from multiprocessing.spawn import spawn_main",
        ),
        ("sh|-c|curl private; true|name|private", "sh|-c|curl ...|..."),
        ("bash|-l|-ec|A=private run", "bash|...|-c|..."),
        ("bash|fetch|private", "bash|fetch|..."),
        ("curl|https://private/get.sh|--out=private.py", "curl|..."),
        ("worker private --name private||", "worker|..."),
        ("/opt/My Tools/convert|private", "/opt/My Tools/convert|..."),
        ("C:\\Program Files\\Python\\python.exe|train.py", "C:\\Program Files\\Python\\python.exe|train.py"),
        ("", ""),
    ],
)
def test_only_the_words_that_name_a_program_are_kept(given, kept):
    assert "|".join(short_command(given.split("|"))) == kept


@pytest.mark.parametrize(
    "command",
    [
        "python|-B|-c|from multiprocessing.resource_tracker import main;main(5)",
        "python|-c|from joblib.externals.loky.backend.resource_tracker import main; main(5, False)",
        "python|/venv/torch/_inductor/compile_worker/__main__.py|--workers=8",
        "/venv/torch/bin/torch_shm_manager",
    ],
)
def test_a_librarys_helper_is_still_known(command):
    assert any(map(HELPER_PROGRAM.search, short_command(command.split("|"))))


def process(pid, *words, **fields):
    return Process(pid, command=short_command(words), command_id=command_id(words), **fields)


@pytest.mark.parametrize(("role", "is_forked"), [("learner", True), ("actor", False)])
def test_a_child_with_other_arguments_is_not_taken_for_a_fork(role, is_forked):
    parent, child = process(1, "python", "train.py", "learner"), process(2, "python", "train.py", role, parent=1)

    assert ThreadIndex(Snapshot(1, "attach", processes=(parent, child))).is_forked(child) == is_forked


def test_recorded_hangs_have_the_same_cause_with_short_commands():
    def causes(snapshot):
        return [(finding.rule, finding.confidence) for finding in diagnose(snapshot).findings]

    for snapshot in map(recorded, RECORDED):
        processes = tuple(replace(p, command=short_command(p.command)) for p in snapshot.processes)
        if processes != snapshot.processes:
            assert causes(replace(snapshot, processes=processes)) == causes(snapshot)


def test_a_pasted_dump_keeps_only_the_jobs_own_command():
    stack = 'Python v3.11.7 (/bin/python)\n\nThread {0} (idle): "MainThread"\n    main (train.py:3)\n\n'
    text = "Process 10: python train.py --lr 0.1 -H X-Api-Key: sunflower\n" + stack.format(10)
    text += "Process 11: python fetch.py private\n" + stack.format(11)

    snapshot = read_text(io.BytesIO(text.encode()), "dump")

    assert " ".join(snapshot.command) == "python train.py --lr 0.1 -H X-Api-Key: ***"
    assert [p.command for p in snapshot.processes] == [("python", "train.py", "..."), ("python", "fetch.py", "...")]


def test_jobs_whose_random_ids_are_masked_stay_apart():
    ranks = [Process(1, rank=0, world_size=2, rendezvous=Rendezvous("head:29500"))]
    ids = ("Zk4tVw9QpL2xRn7c", "Hm3xKd8WbY5sNq1v")

    first, second = (machine_of(ranks, {JOB_VARIABLE: name}).job for name in ids)

    assert first != second
    assert ids[0] not in first
