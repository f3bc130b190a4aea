"""The signals and alarms that might end a process's waits."""

from __future__ import annotations

from hangdoctor.analyze.edges.uses import own_calls
from hangdoctor.analyze.nodes import Node
from hangdoctor.libraries.calls import SETS_TIMER
from hangdoctor.libraries.known.torch_data import WORKER_SIGNALS
from hangdoctor.model.frames import MAX_CALLS, SourceFile
from hangdoctor.model.reach import Reach
from hangdoctor.model.snapshot import Process, Snapshot
from hangdoctor.model.waits import Role

ASKS_TO_END = frozenset({"SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT"})
TIMER_SIGNALS = frozenset({"SIGALRM", "SIGVTALRM", "SIGPROF"})
# Handlers that are not Python functions and resume no work: Python's own for Ctrl-C, readline's, and those for crashes.
_ROUTINE = frozenset({"SIGINT", "SIGWINCH", "SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT", "SIGTRAP", "SIGSYS"})


def handlers_of(process: Process, role: Role) -> dict[str, Reach | None]:
    """Return the signals whose handlers may run while the whole job stands still, each with its reach if known."""
    routine = _ROUTINE | (WORKER_SIGNALS if role is Role.LOADER_WORKER else frozenset())
    if not process.python:
        routine |= ASKS_TO_END
    # A loader's worker replaces the handler that it inherits.
    in_python = set(process.handlers) - (WORKER_SIGNALS if role is Role.LOADER_WORKER else frozenset())
    # SIGCHLD comes only once a child has moved.
    caught = (name for name in process.caught_signals if name != "SIGCHLD")
    return {name: process.handlers.get(name) for name in caught if name in in_python or name not in routine}


def may_have_alarm(snapshot: Snapshot, process: Process) -> bool:
    """Return whether a timer may be pending. With no handler it ends the process, which its parent may be expecting."""
    if process.alarm or process.has_timers or not TIMER_SIGNALS.isdisjoint(process.caught_signals):
        return True
    frames = [frame for thread in process.threads for frame in thread.frames if frame.user]
    if process.alarm is not None:
        # The probe sees those that are set through `signal`, and not one that is set through ctypes.
        calls = (call for frame in frames for call in own_calls(snapshot, frame) if call.line < frame.line)
        return any(call.method in SETS_TIMER and call.receiver not in ("", "signal") for call in calls)
    if process.python and not process.probed and snapshot.origin == "run":
        return True
    # Under attach, which ends nothing, and in older snapshots: source that was read whole can say that none was set.
    files = {frame.file for frame in frames}
    sources = [snapshot.sources.get(file, SourceFile()) for file in files]
    return any(
        not _was_read_whole(source) or any(call.method in SETS_TIMER for call in source.calls) for source in sources
    )


def is_in_alarm_handler(snapshot: Snapshot, node: Node) -> bool:
    """Return whether a thread is stuck in a function that sets the next alarm only further down."""
    return any(
        call.method == "alarm" and call.line > frame.line and call.function != "<module>" and not frame.loops
        for frame in node.user_frames
        for call in own_calls(snapshot, frame)
    )


def _was_read_whole(source: SourceFile) -> bool:
    # Older snapshots do not say. They have no calls of a file that could not be parsed, and cut a long list short.
    return source.complete or 0 < len(source.calls) < MAX_CALLS
