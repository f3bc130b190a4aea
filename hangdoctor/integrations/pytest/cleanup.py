"""Ends the processes of a hung test, from inside pytest, so that their deaths cannot fail the next test."""

from __future__ import annotations

import gc
import os
import signal
import sys
import threading
from typing import Any

from hangdoctor.integrations.sidecar import descendants
from hangdoctor.integrations.sidecar.client import SidecarClient

# The `multiprocess` package is a copy of multiprocessing.
_PACKAGES = ("multiprocessing", "multiprocess")
_POOL_S = 2.0


class Leftovers:
    """The clean-up after one hang: `expect_deaths`, then `end`."""

    def __init__(self, client: SidecarClient) -> None:
        self._client = client
        self._child_handler: Any = None

    def expect_deaths(self) -> None:
        """Mute torch's SIGCHLD handler, which raises wherever the main thread stands when a worker is killed."""
        number = getattr(signal, "SIGCHLD", None)
        if number and callable(signal.getsignal(number)) and threading.current_thread() is threading.main_thread():
            self._child_handler = signal.signal(number, signal.SIG_DFL)

    def end(self, since: descendants.Mark) -> None:
        """End what was started after a mark."""
        from hangdoctor.monitor.teardown import tear_down

        def tops() -> list[int]:
            known = descendants.probed(self._client.channel.start_times())
            return descendants.started_since(since, os.getpid(), known, self._client.variable)

        self.expect_deaths()
        try:
            _stop_pools(set(tops()))
            tear_down(tops, self._client.settings.grace)
            for package in filter(None, map(sys.modules.get, _PACKAGES)):
                # This reaps them. torch would raise for a zombie worker at the next SIGCHLD.
                package.active_children()
        finally:
            if self._child_handler:
                signal.signal(signal.SIGCHLD, self._child_handler)
                self._child_handler = None


def _stop_pools(to_end: set[int]) -> None:
    """Terminate the pools of these workers. A pool would replace them as fast as they end, and then hang at exit."""
    kinds = tuple(module.Pool for name in _PACKAGES if (module := sys.modules.get(f"{name}.pool")))
    for pool in gc.get_objects() if kinds and to_end else ():
        # `isinstance` would run the `__class__` of every proxy object in the process.
        workers = getattr(pool, "_pool", ()) if issubclass(type(pool), kinds) else ()
        if workers and all(getattr(worker, "pid", None) in to_end for worker in workers):
            # It blocks for ever if a worker died holding its lock, but has stopped replacing workers by then.
            stopping = threading.Thread(target=pool.terminate, name="hangdoctor", daemon=True)
            stopping.start()
            stopping.join(_POOL_S)
