"""Samples every process of a job into a Snapshot. Whatever cannot be read becomes a gap, never an error."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace as replace_view

import psutil
from msgspec.structs import replace

from hangdoctor.collect.activity import ActivityMeter, run_state
from hangdoctor.collect.followed import Followed
from hangdoctor.collect.gaps import gaps
from hangdoctor.collect.gpu.driver import Driver, uses_cuda, uses_rocm
from hangdoctor.collect.gpu.flight_recorder import FlightRecorder
from hangdoctor.collect.launchers import with_ranks
from hangdoctor.collect.pollers import Pollers
from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.collect.probe_reader.history import assemble, without_library_creations
from hangdoctor.collect.process_reader import ProcessReader, Reading, values_of
from hangdoctor.collect.programs import read_clues
from hangdoctor.collect.ranks.abort_message import with_abort_reason
from hangdoctor.collect.stacks.unresponsive import LastSeen, with_gil
from hangdoctor.collect.system.backend import Descriptors, has_woken, shared_outside
from hangdoctor.collect.system.kernel import KernelView, Task
from hangdoctor.model.base import FORMAT
from hangdoctor.model.frames import Frame
from hangdoctor.model.snapshot import Activity, Counters, Process, Snapshot, Thread
from hangdoctor.model.waits import ResourceId, Space
from hangdoctor.redact import mask_arguments, printable
from hangdoctor.source.cache import Sources

_READS = 2
# A job with more processes, or more Python threads, takes too long to read twice.
_FEW_PROCESSES, _FEW_THREADS = 16, 500


class Collector:
    """Each sample after the first also says what every thread did since the one before."""

    def __init__(
        self,
        roots: Callable[[], list[int]],
        channel: Channel | None,
        command: Sequence[str],
        cwd: str,
        user_packages: Sequence[str] = (),
        libraries: Sequence[str] = (),
    ) -> None:
        self._roots = roots
        self._channel = channel
        self._blank = Snapshot(FORMAT, "run", command=mask_arguments(command), cwd=printable(cwd))
        self._sources = Sources(user_packages, libraries)
        self._meter = ActivityMeter()
        self._recorder = FlightRecorder(channel, self._sources)
        self._driver = Driver()
        self._reader = ProcessReader(channel, self._sources)
        self._last_seen, self._pollers = LastSeen(), Pollers()
        self._followed = Followed()

    def forget(self) -> None:
        """Make the next sample a first one."""
        self._meter.forget()
        self._reader.forget()
        self._followed = Followed()

    def follow(self, sockets: Collection[str], pids: Collection[int], snapshot: Snapshot) -> bool:
        """From now on, read some outside processes and those with some sockets. Return whether any is new."""
        return self._followed.follow(sockets, pids, {process.pid for process in snapshot.processes})

    def look_closer(self, snapshot: Snapshot, forked: Collection[int], looping: Collection[int]) -> Snapshot:
        """Return a sample with more evidence on its ranks, on some forked children and on some looping threads."""
        # A healthy job's supervisor never needs it.
        from hangdoctor.collect.closer_look import with_fork_evidence, with_swallowed
        from hangdoctor.collect.ranks.state import RankStates

        processes = []
        for process in RankStates(self._channel, self._sources, snapshot.cwd).added_to(snapshot.processes):
            if process.pid in forked:
                process = with_fork_evidence(process, self._sources, snapshot.cwd)
            threads = (
                with_swallowed(thread, process.pid, self._sources, snapshot.cwd) if thread.tid in looping else thread
                for thread in process.threads
            )
            processes.append(replace(process, threads=tuple(threads)))
        of_ranks = (frame for process in processes if process.rank_state for frame in _all_frames(process))
        sources = snapshot.sources | {
            file: replace(found, lines=found.lines | snapshot.sources.get(file, found).lines)
            for file, found in self._sources.excerpts(of_ranks).items()
        }
        return replace(snapshot, processes=tuple(processes), sources=sources)

    def sample(self) -> Snapshot:
        """Return the job as it stands, with its history."""
        self._meter.begin(time.monotonic())
        self._last_seen.begin()
        self._pollers.begin(time.monotonic())
        taken_at, roots = time.time(), self._roots()
        counters = self._channel.read_counters() if self._channel else {}
        readings, histories, outside = self._read_job(roots)
        descriptors = Descriptors()
        for reading in readings:
            self._pollers.correct(reading)
            reading.view = _with_connections(reading.view, descriptors)
        wanted = {target for reading in readings for target in _involved(reading)}
        wanted |= {descriptors.peer(target) for target in wanted}
        self._meter.note_offsets(
            (reading.view, *place)
            for reading in readings
            for place in (*reading.offsets, *descriptors.offsets(reading.view))
        )
        live = [self._process(reading, counters, descriptors, wanted) for reading in readings]
        followed = [replace(process, outside=True) for process in live if process.pid in outside]
        live = _with_outsiders([process for process in live if process.pid not in outside])
        for reading in readings:
            histories.pop(reading.view.pid, None)
        unseen = gaps((reading.visibility for reading in readings), supervised=self._channel is not None)
        live = self._driver.added_to(self._recorder.added_to(with_ranks(live)))
        unseen += tuple(reading.contents.gap for reading in readings if reading.contents.gap)[:1]
        unseen += (self._driver.gap,) if self._driver.gap else ()
        ended = [replace(history, state="gone") for history in histories.values() if history.ending]
        return self._snapshot(taken_at, roots, [*live, *followed, *ended], unseen)

    def glance(self) -> Snapshot:
        """Return where each Python process stands, and nothing that it would take to say why."""
        roots, counters = self._roots(), self._channel.read_counters() if self._channel else {}
        members = process_tree(roots)
        histories = self._histories(members)
        trainers = [pid for pid, counted in counters.items() if any(each.show_training for each in counted.values())]
        processes = []
        for pid, threads in self._reader.read_lines(members, trainers).items():
            counted = counters.get(pid, {})
            own = (
                replace(t, main=t.tid == pid or t.name == "MainThread", counters=counted.get(t.tid or 0, Counters()))
                for t in threads
            )
            if threads:
                processes.append(replace(histories.get(pid) or Process(pid), threads=tuple(own), ending=None))
        return replace(self._blank, taken_at=time.time(), roots=tuple(roots[:1]), processes=tuple(processes))

    def history(self) -> Snapshot:
        """Return only what the probe recorded, for a job that has ended."""
        processes = with_abort_reason([replace(history, state="gone") for history in self._histories([]).values()])
        return self._snapshot(time.time(), self._roots(), processes, ())

    def _snapshot(self, at: float, roots: list[int], processes: list[Process], gaps: tuple[str, ...]) -> Snapshot:
        sources = self._sources.excerpts(frame for process in processes for frame in _all_frames(process))
        return replace(
            self._blank, taken_at=at, roots=tuple(roots[:1]), processes=tuple(processes), sources=sources, gaps=gaps
        )

    def _histories(self, members: list[psutil.Process]) -> dict[int, Process]:
        all_records = self._channel.all_records() if self._channel else []
        if self._sources.learn(read_clues(members, all_records)):
            self._reader.forget()
        histories = assemble(all_records).items()
        return {pid: without_library_creations(self._sources.annotated(history)) for pid, history in histories}

    def _read_job(self, roots: list[int]) -> tuple[list[Reading], dict[int, Process], set[int]]:
        """Return the live processes, the history of all, and which are outside the job.

        It is read again if the history grew meanwhile.
        """
        for _ in range(_READS):
            version, members = self._history_version(), process_tree(roots)
            histories = self._histories(members)
            outside = self._followed.processes({member.pid for member in members})
            readings = self._reader.read_all(members + outside, histories)
            threads = sum(len(reading.contents.threads) for reading in readings)
            if len(readings) > _FEW_PROCESSES or threads > _FEW_THREADS or self._history_version() == version:
                break
        return readings, histories, {process.pid for process in outside}

    def _history_version(self) -> list[tuple[int, int, float | None]]:
        return [(r.pid, r.log.size, r.ended_at) for r in self._channel.all_records()] if self._channel else []

    def _process(
        self,
        reading: Reading,
        counters: dict[int, dict[int, Counters]],
        descriptors: Descriptors,
        wanted: set[str],
    ) -> Process:
        view, history = reading.view, reading.contents.history
        silent = reading.visibility.stacks.silent
        known = self._last_seen.stand_ins(view, history) if silent else reading.contents.threads
        if reading.visibility.stacks.responder_tid:
            self._last_seen.keep(view, known)
        by_tid = {thread.tid: thread for thread in known}
        threads = []
        for task in view.tasks:
            thread = by_tid.get(task.tid) or Thread()
            counted = counters.get(view.pid, {}).get(task.tid, Counters())
            activity = self._meter.measure(view, task, counted, thread.frames)
            if activity and _has_woken_since(view.pid, task, activity):
                activity = replace(activity, wakeups=1)
            # When a thread ends, the kernel may signal the processes that it started.
            thread = replace(thread, reach=None) if task.has_children else thread
            state = run_state(task, activity)
            thread = replace(thread, tid=task.tid, os_name=task.name, main=task is view.tasks[0], state=state)
            native = reading.native.get(task.tid, ())
            threads.append(replace(thread, syscall=task.syscall, counters=counted, activity=activity, native=native))
        threads = with_gil(threads) if silent else threads
        return replace(
            history,
            # A fork server's children belong to the process that asked for them.
            parent=history.parent or view.parent,
            command=view.command,
            command_id=view.command_id,
            python=history.python or reading.contents.python,
            state=view.state,
            started_at=view.started_at,
            threads=(*threads, *(thread for thread in reading.contents.threads if thread.tid is None)),
            files=descriptors.describe(view, wanted),
            file_locks=descriptors.file_locks(view, _lock_paths(reading)) or descriptors.contended_locks(view),
            semaphores=reading.contents.semaphores,
            caught_signals=view.caught_signals,
            has_time_limit=view.has_time_limit and not reading.contents.python,
            ignores_sigterm=view.ignores_sigterm,
            has_timers=view.has_timers,
            handlers=history.handlers | reading.contents.handlers,
            tracer=view.tracer,
            cuda=uses_cuda(view.targets.values()),
            rocm=uses_rocm(view.targets.values()),
            ending=view.ending and replace(view.ending, at=history.ending and history.ending.at),
        )


def process_tree(roots: Sequence[int]) -> list[psutil.Process]:
    """Return the roots and their descendants, less this process and its own children when it is one of them."""
    members: dict[int, psutil.Process] = {}
    for pid in roots:
        if pid not in members:
            with suppress(psutil.Error):
                root = psutil.Process(pid)
                members.update((member.pid, member) for member in (root, *root.children(recursive=True)))
    if own := members.get(os.getpid()):
        for member in (own, *own.children(recursive=True)):
            members.pop(member.pid, None)
    return list(members.values())


def _with_connections(view: KernelView, descriptors: Descriptors) -> KernelView:
    """Return a process with each epoll instance replaced by what it watches, and its accepted connections marked."""
    calls = [call and replace(call, fds=descriptors.polled(view, call.fds)) for call in (t.syscall for t in view.tasks)]
    tasks = [replace_view(task, syscall=call) for task, call in zip(view.tasks, calls, strict=True)]
    return replace_view(view, tasks=tasks, accepted=descriptors.accepted(view))


def _has_woken_since(pid: int, task: Task, activity: Activity) -> bool:
    """Threads are read one after another, so one that slept may have been woken by another that was read later."""
    return task.state == "sleeping" and not activity.wakeups and has_woken(pid, task)


def _with_outsiders(processes: list[Process]) -> list[Process]:
    """Note which pipes and semaphores are open outside the job. That is slow, and matters only at a standstill."""
    leaders = [thread for process in processes for thread in process.threads[:1]]
    if not all(thread.activity and thread.state != "running" for thread in leaders):
        return processes
    own = {process.pid: _shared_resources(process) for process in processes}
    outside = shared_outside(set().union(*own.values()), own)
    return [replace(p, shared_outside=tuple(sorted(map(str, own[p.pid] & outside)))) for p in processes]


def _shared_resources(process: Process) -> set[ResourceId]:
    files = [file for fd, file in process.files.items() if fd > 2 and file.kind in ("pipe", "socket")]
    ends = {end for file in files for end in (file.target, file.peer)}
    semaphores = {ResourceId(Space.SEMAPHORE, str(inode)) for inode in process.semaphores.values()}
    return semaphores | {ResourceId(Space.DESCRIPTOR, end) for end in ends if end}


def _involved(reading: Reading) -> set[str]:
    """Return the targets that a process's threads wait on or refer to."""
    view = reading.view
    fds: list[object] = [fd for task in view.tasks if task.syscall for fd in task.syscall.fds]
    fds += [value.fields.get("fd") for value in values_of(reading.contents.threads)]
    return {view.targets[fd] for fd in fds if isinstance(fd, int) and fd in view.targets}


def _lock_paths(reading: Reading) -> set[str]:
    view = reading.view
    calls = (task.syscall for task in view.tasks if task.syscall and task.syscall.name == "flock")
    paths = {view.targets.get(fd) for call in calls for fd in call.fds}
    frames = (frame for thread in reading.contents.threads for frame in thread.frames)
    paths |= {frame.values["lock_filename"].text for frame in frames if "lock_filename" in frame.values}
    for frame in (frame for thread in reading.contents.threads for frame in thread.frames):
        paths |= {frame.values[loop.path].text for loop in frame.loops if loop.path in frame.values}
    return {path for path in paths if path}


def _all_frames(process: Process) -> Iterator[Frame]:
    records = (*process.thread_records, *(process.fork.left_behind if process.fork else ()))
    for holders in (process.threads, process.failures, process.usages, process.creations, process.collectives, records):
        yield from (frame for holder in holders for frame in holder.frames)
    yield from (frame for deferred in process.deferred for frame in deferred.frames)
    yield from (frame for thread in process.threads if thread.handling for frame in thread.handling.frames)
    if state := process.rank_state:
        yield from (frame for site in state.sites for frame in site.frames)
        yield from filter(None, (one.frame for one in (*state.unused_parameters, *state.sharded_calls, *state.flags)))
    for stack in (
        process.started_from,
        process.sigterm_set_from,
        process.terminated.frames if process.terminated else (),
        process.fork.frames if process.fork else (),
        *(r.started_from for r in records),
    ):
        yield from stack
