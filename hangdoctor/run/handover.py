"""Ends torchrun's ranks, and finds out whether it starts new ones."""

from __future__ import annotations

import contextlib
import time

import psutil

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.libraries.known.torch_distributed import RESTART_VARIABLES
from hangdoctor.model.snapshot import Process, Snapshot
from hangdoctor.monitor.teardown import Teardown, still_running, tear_down
from hangdoctor.monitor.torchrun import agents
from hangdoctor.run.state import Run

# An elastic rendezvous stays open for 30 s, and an agent gives its ranks as long to go.
_PATIENCE_S = 90.0
_POLL_S = 0.1
# Once the agent has gone, the rest of a pipeline gets this long to write out its error.
_PIPELINE_S = 1.0


class Handover:
    """From the ranks of a hang to those that replace them. The agents are never signalled."""

    def __init__(self, run: Run, hang: Snapshot) -> None:
        self._run, self._hang, self._agents = run, hang, agents(hang)

    @property
    def is_possible(self) -> bool:
        """Whether there are agents, and each of them only waits for its ranks and would start new ones."""
        return bool(self._agents) and all(agent.ranks and _has_restarts_left(agent.ranks[0]) for agent in self._agents)

    def end_ranks(self) -> Teardown:
        """End the ranks and their descendants, also those that a dead rank has left to hangdoctor."""
        run, index = self._run, WaitGraph(self._hang).index
        doomed = [rank for agent in self._agents for rank in agent.ranks]
        for parent in doomed:
            doomed += index.children(parent)
        # If all ranks left with status 0, so would torchrun, and a script around it would go on as if it had finished.
        for pid in still_running(agent.ranks[-1] for agent in self._agents if index.parent(agent.process)):
            with contextlib.suppress(psutil.Error):
                psutil.Process(pid).kill()
        return tear_down(lambda: still_running(doomed), run.settings.grace, run.watch_for_interruption())

    def wait(self) -> bool:
        """Return whether every agent has started new ranks. It may exit instead, with any status."""
        run, waiting = self._run, [agent.process for agent in self._agents]
        deadline = time.monotonic() + _PATIENCE_S
        while not run.must_stop() and time.monotonic() < deadline:
            # Asked first, since new ranks may come and finish between two looks.
            living = still_running(waiting)
            waiting = [agent for agent in waiting if not self._has_new_child(agent.pid)]
            if not waiting:
                return True
            if any(agent.pid not in living for agent in waiting):
                run.job.ended.wait(_PIPELINE_S)
                return False
            time.sleep(_POLL_S)
        return False

    def _has_new_child(self, agent: int) -> bool:
        histories = self._run.channel.histories().values() if self._run.channel else ()
        children = {process.pid for process in histories if process.parent == agent}
        with contextlib.suppress(psutil.Error):
            children |= {child.pid for child in psutil.Process(agent).children()}
        return bool(children - {process.pid for process in self._hang.processes})


def _has_restarts_left(rank: Process) -> bool:
    # A rank that a timeout has ended cannot be asked, and its agent has decided already.
    with contextlib.suppress(psutil.Error, KeyError, ValueError):
        used, allowed = (int(psutil.Process(rank.pid).environ()[name]) for name in RESTART_VARIABLES)
        return used < allowed
    return True
