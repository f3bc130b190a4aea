"""The nodes of the wait-for graph: live threads, and threads and processes that are gone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from dataclasses import replace as replace_node
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from hangdoctor.analyze.roles import is_idle, process_role, role_of
from hangdoctor.analyze.waits.classify import classify
from hangdoctor.analyze.waits.types import Resource, Wait
from hangdoctor.libraries.frames import split_inherited, user_frames
from hangdoctor.libraries.packages import LibraryCall, library_call
from hangdoctor.model.frames import Frame
from hangdoctor.model.history import Failure, ThreadRecord
from hangdoctor.model.snapshot import Activity, Process, Thread
from hangdoctor.model.waits import Op, ResourceType, Role

# A thread ends within this time of its exception.
_DYING_S = 2.0


@dataclass(frozen=True)
class Exit:
    """Why a thread or process is no longer there. A `task` is a pool's call that raised; its thread lives on."""

    what: Literal["process", "thread", "task", "left behind"]
    abnormal: bool = False
    at: float | None = None
    failure: Failure | None = None
    # The name of the function that it was started on, and the stack of the call that started it.
    target: str = ""
    started_from: tuple[Frame, ...] = ()


@dataclass(frozen=True, eq=False)
class Node:
    process: Process
    thread: Thread
    # Its own Python frames, innermost first. For one that is gone, its last known ones.
    frames: tuple[Frame, ...]
    role: Role
    wait: Wait
    # In a forked child: where the parent's thread stood when it forked.
    inherited: tuple[Frame, ...] = ()
    # A library's thread that waits for work.
    idle: bool = False
    gone: Exit | None = None
    # An entry says that it only serves its library. Since a team may be wrong about that, no proof rests on it.
    is_plumbing: bool = False

    @property
    def op(self) -> Op:
        return self.wait.op

    @property
    def resource(self) -> Resource:
        return self.wait.resource

    @property
    def polls_store(self) -> bool:
        return self.op is Op.RENDEZVOUS or self.resource.type is ResourceType.STORE

    @property
    def activity(self) -> Activity | None:
        """Return what it did since the previous sample. A store is asked again and again, which is doing nothing."""
        activity = self.thread.activity
        return Activity(activity.seconds) if activity and self.polls_store else activity

    @property
    def died(self) -> bool:
        """Return whether it is gone by an exception, a signal or an error status."""
        return bool(self.gone and self.gone.abnormal)

    @property
    def is_left_behind(self) -> bool:
        """Return whether it is a thread of the parent, which the fork did not copy."""
        return bool(self.gone and self.gone.what == "left behind")

    @property
    def failure(self) -> Failure | None:
        """Return the exception that ended it."""
        return self.gone.failure if self.gone else None

    @cached_property
    def user_frames(self) -> list[Frame]:
        return user_frames(self.frames)

    @cached_property
    def library(self) -> LibraryCall | None:
        """Return the third-party code that it is inside of."""
        return library_call(
            self.frames, (*self.thread.native, *(frame for frame in self.thread.frames if frame.native))
        )

    @property
    def catches(self) -> set[str]:
        """Return the exceptions that the user's code would catch, were one to end its wait."""
        return {name for frame in self.user_frames for name in frame.catches}

    @property
    def trains(self) -> bool:
        return self.thread.counters.show_training


def with_wait(node: Node, wait: Wait) -> Node:
    return replace_node(node, wait=wait, idle=is_idle(node.role, wait, node.frames))


def has_ended(process: Process) -> bool:
    return process.state in ("zombie", "gone") or (process.ending is not None and not process.threads)


def revived(process: Process) -> Process:
    """Return a process that has ended since its threads were last seen, as it was then."""
    if not process.threads:
        return process
    failures = tuple(failure for failure in process.failures if failure.scope != "process")
    return replace(process, state="unknown", ending=None, exiting=False, failures=failures)


def live_nodes(process: Process) -> list[Node]:
    """Return a node for each thread of a live process, the main one first."""
    nodes = []
    for thread in sorted(process.threads, key=lambda thread: not thread.main):
        frames, inherited = split_inherited(thread.frames)
        wait, role = classify(process, thread, frames), role_of(process, thread, frames)
        nodes.append(Node(process, thread, frames, role, wait, inherited, is_idle(role, wait, frames)))
    return nodes


def ended_process(process: Process) -> Node:
    ending = process.ending
    failure = next((failure for failure in process.failures if failure.scope == "process"), None)
    # The probe marks every orderly exit, so a worker that lacks the mark was killed or called os._exit().
    vanished = process.probed and bool(process.target) and not process.exiting
    abnormal = bool(failure or vanished or (ending and (ending.status or ending.signal)))
    at = ending.at if ending else None
    exit_record = Exit("process", abnormal, at, failure, process.target, process.started_from)
    frames = split_inherited(failure.frames)[0] if failure else ()
    return Node(process, Thread(main=True), frames, process_role(process), Wait(Op.GONE), gone=exit_record)


def ended_threads(process: Process) -> Iterator[Node]:
    """Yield a live process's ended threads and failed tasks, latest first."""
    failures = [failure for failure in process.failures if failure.scope in ("thread", "task")]
    for record in reversed(process.thread_records):
        if record.ended_at is not None:
            # Idents are reused, so the time must fit too.
            own = (f for f in failures if f.scope == "thread" and f.thread_ident == record.ident)
            failure = next((f for f in own if f.at is None or 0 <= record.ended_at - f.at < _DYING_S), None)
            failures = [other for other in failures if other is not failure]
            exit_record = Exit("thread", bool(failure), record.ended_at, failure, record.target, record.started_from)
            # All that is kept of a thread that ended well is the first line of its target.
            target = tuple(replace(frame, function_line=frame.line, holds=(), loops=()) for frame in record.frames)
            yield _absent(process, record, failure.frames if failure else target, exit_record)
    for failure in reversed(failures):
        is_thread = failure.scope == "thread"
        exit_record = Exit("thread" if is_thread else "task", is_thread, failure.at, failure)
        yield _absent(
            process, ThreadRecord(failure.thread_ident or 0, failure.thread_name), failure.frames, exit_record
        )


def left_behind(process: Process, record: ThreadRecord) -> Node:
    """Return the node, in a forked child, for a thread of the parent that the fork did not copy."""
    at = process.fork.at if process.fork else None
    exit_record = Exit("left behind", at=at, target=record.target, started_from=record.started_from)
    return _absent(process, record, record.frames, exit_record)


def native_left_behind(process: Process, record: ThreadRecord) -> Node:
    """Return the node, in a forked child, for a native thread of the parent."""
    thread = Thread(tid=record.tid, os_name=record.name, native=record.native)
    exit_record = Exit("left behind", at=process.fork.at if process.fork else None)
    return Node(process, thread, (), Role.NATIVE, Wait(Op.GONE), gone=exit_record)


def _absent(process: Process, record: ThreadRecord, frames: tuple[Frame, ...], exit_record: Exit) -> Node:
    frames = split_inherited(frames)[0]
    thread = Thread(frames, record.name, record.tid, record.ident)
    role = role_of(process, thread, frames) if frames else Role.THREAD
    return Node(process, thread, frames, role, Wait(Op.GONE), gone=exit_record)
