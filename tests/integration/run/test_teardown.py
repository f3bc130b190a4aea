"""Which processes a teardown takes for the job's."""

from types import SimpleNamespace

import psutil

from hangdoctor.monitor import teardown


class Listed(SimpleNamespace):
    __hash__ = object.__hash__

    def ppid(self):
        return self.parent

    def create_time(self):
        return self.born


def test_on_windows_the_orphan_of_an_earlier_owner_of_the_job_s_pid_is_not_the_job_s(monkeypatch):
    job = Listed(pid=8, parent=4, born=50)
    worker, stranger = Listed(pid=12, parent=8, born=60), Listed(pid=16, parent=8, born=10)
    table = {process.pid: process for process in (job, worker, stranger)}
    windows = SimpleNamespace(WINDOWS=True, Error=psutil.Error, pids=table.keys, Process=table.get)
    monkeypatch.setattr(teardown, "psutil", windows)
    monkeypatch.setattr(teardown, "_alive", bool)

    assert teardown.members(lambda: [job.pid]) == [job, worker]
