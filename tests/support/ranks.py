"""Made-up ranks, for what two cores and no GPU cannot run."""

from msgspec.structs import replace

from hangdoctor.model.base import FORMAT
from hangdoctor.model.cluster import Machine
from hangdoctor.model.frames import Frame
from hangdoctor.model.snapshot import Activity, Counters, Process, Snapshot, Syscall, Thread, Watch
from hangdoctor.source.ast_facts import calls_in_line
from tests.support.texts import LIB, TORCH


def own(line, source, function="train"):
    return Frame(function, "/srv/job/fit.py", line, True, source=source, calls=tuple(calls_in_line(source, line)))


def of_torch(file, function):
    return Frame(function, f"{TORCH}/{file}", 100)


def asleep(*frames, call="futex", **fields):
    fields = {"main": True, "activity": Activity(2.0), "syscall": Syscall(call)} | fields
    return Thread(frames, state="sleeping", **fields)


def spinning(*frames, **fields):
    return Thread(frames, state="running", **{"main": True, "activity": Activity(2.0, cpu_s=2.0)} | fields)


def rank(number, size, *threads, **fields):
    threads = (replace(threads[0], counters=Counters(steps=5)), *threads[1:])
    return Process(100 + number, threads=threads, rank=number, world_size=size, python="3.11", **fields)


def in_barrier(number, size):
    barrier = of_torch("distributed/distributed_c10d.py", "barrier")
    return rank(number, size, asleep(barrier, own(30, "dist.barrier()")))


def blocked(number, size):
    return rank(number, size, asleep(own(12, "open(path)"), call="open"))


def idle_worker(pid, parent):
    frames = (
        Frame("get", f"{LIB}/multiprocessing/queues.py", 113),
        of_torch("utils/data/_utils/worker.py", "_worker_loop"),
    )
    return Process(pid, parent, threads=(asleep(*frames, call="poll"),), target="_worker_loop", python="3.11")


def snapshot(*processes, at=1000.0, **watch):
    watch = Watch(**{"verdict": "hang", "state": "idle", "started_at": at - 100} | watch)
    return Snapshot(FORMAT, "run", at, ("python", "fit.py"), "/srv/job", processes=processes, watch=watch)


def share(name, *processes, job="j", **options):
    ranks = tuple(process.rank for process in processes if process.rank is not None)
    machine = Machine(name, job, ranks, processes[0].world_size)
    return replace(snapshot(*processes, **options), machines=(machine,))
