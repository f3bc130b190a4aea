"""Runs inside the job: progress counters, and the history that stacks cannot show.

In a job this package is `sys.modules["_hangdoctor_probe"]`, so its modules import each other relatively. It must not
change the job: it owns no signal or descriptor, wraps no lock, and imports only modules written in C. Its one thread,
the responder, runs only where nothing else works.
Importing it does nothing; `install` starts it.
"""

from __future__ import annotations

import os
import sys

from . import protocol
from .runtime import event_log, lifecycle
from .runtime.counters import begin_phase, end_phase, mark

__all__ = ["begin_phase", "end_phase", "install", "install_from_environment", "journal", "mark", "uninstall"]

# `hangdoctor.watch` looks for this name, and the job may have another release of hangdoctor than its supervisor.
journal = event_log

_NAME = "_hangdoctor_probe"
# What `install` replaced, for `uninstall` to put back.
_previous: list[dict[str, str | None]] = []


def install_from_environment() -> None:
    """Start reporting to the supervisor that the environment names, if it runs on this machine."""
    supervisor, machine, folder = os.environ.get(protocol.VARIABLE, "0||").split("|", 2)
    if folder and machine == protocol.machine():
        _watch()
        lifecycle.begin(folder, int(supervisor))
    else:
        lifecycle.stop()


def install(folder: str | os.PathLike[str], supervisor_pid: int) -> None:
    """Make this running process, and those that it starts from now on, report to a channel's folder."""
    running = sys.modules.setdefault(_NAME, sys.modules[__name__])
    if running is not sys.modules[__name__]:
        running.install(folder, supervisor_pid)
        return
    variables = protocol.injection(os.fspath(folder), supervisor_pid, os.environ.get("PYTHONPATH", ""))
    _previous.append({name: os.environ.get(name) for name in variables})
    os.environ.update(variables)
    install_from_environment()


def uninstall() -> None:
    """Undo the latest `install`. The patches stay, and record only if an outer supervisor listens."""
    running = sys.modules.get(_NAME, sys.modules[__name__])
    if running is not sys.modules[__name__]:
        running.uninstall()
    elif _previous:
        for name, value in _previous.pop().items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        install_from_environment()


def _watch() -> None:
    # All are imported now: a later import could be cut in two by a fork, and leave its lock taken in the child.
    from .dataloader import timing, worker_state
    from .hooks import creations, forks, optimizer, pools, processes, queues, ranks, signals, sockets, threads
    from .runtime import import_hook
    from .server import live_stacks, server_thread  # noqa: F401

    # Each has PATCHES: by the name of a module, what to do once the job has imported it.
    watchers = (creations, forks, lifecycle, timing, processes, queues, ranks, optimizer, pools, threads, worker_state)
    import_hook.watch([watcher.PATCHES for watcher in (*watchers, signals, sockets, server_thread)])
