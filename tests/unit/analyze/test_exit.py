"""Whether a main thread has begun to shut the interpreter down."""

import pytest

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.model.base import FORMAT
from hangdoctor.model.frames import Frame
from hangdoctor.model.snapshot import Process, Snapshot, Thread


@pytest.mark.parametrize(("file", "exiting"), [("threading.py", True), ("site-packages/pipeline/nodes.py", False)])
def test_a_library_s_own_shutdown_is_not_the_end_of_the_program(file, exiting):
    main = Thread((Frame("_shutdown", f"/usr/lib/python3.12/{file}", 1),), main=True)
    job = WaitGraph(Snapshot(FORMAT, "text", processes=(Process(1, threads=(main,)),)))

    assert job.is_exiting(job.mains[0]) == exiting
