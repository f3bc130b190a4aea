"""The watchdog's costly sense: a sample of the whole job, and the analysis's word on it."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.progress import judge, may_wait_for_machines
from hangdoctor.cluster.identity import is_launched_apart
from hangdoctor.collect.collector import Collector, process_tree
from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.collect.system.backend import cpu_seconds
from hangdoctor.model.snapshot import ChainState, Counters, Process, Snapshot, Watch
from hangdoctor.monitor.progress import JobCounters
from hangdoctor.report.diagnosis import root_cause


class JudgedSample(NamedTuple):
    snapshot: Snapshot
    state: ChainState
    # For `progressing`: what counted.
    sign: str = ""
    # Whether it waits for ranks on other machines.
    waits_outside: bool = False


class Sampler:
    def __init__(
        self, roots: Callable[[], list[int]], channel: Channel | None, command: Sequence[str], cwd: str
    ) -> None:
        self._roots = roots
        # Adds evidence from elsewhere to each sample before it is judged.
        self.complete: Callable[[Snapshot], Snapshot] = lambda snapshot: snapshot
        self._collector = Collector(roots, channel, command, cwd)
        self._pids: list[int] | None = None
        self._since = 0.0
        self._earlier_counts: JobCounters = {}

    def forget(self) -> None:
        """Start a new stall."""
        self._collector.forget()
        self._pids = None

    def ignore_before(self, since: float, counts: JobCounters) -> None:
        """Leave out what an earlier test or cell did: its counts, its failures and its dead."""
        self._since, self._earlier_counts = since, counts

    def cpu_seconds(self) -> float:
        """Return the CPU time of the processes seen last. It is cheap, and only its changes mean anything."""
        if self._pids is None:
            self._pids = [member.pid for member in process_tree(self._roots())]
        return sum(map(cpu_seconds, self._pids))

    def examine(self, watch: Watch, *, prompts_are_held: bool) -> JudgedSample:
        snapshot = self.complete(self._in_scope(self._collector.sample()))
        self._pids = [process.pid for process in snapshot.processes if process.threads]
        graph = WaitGraph(replace(snapshot, watch=replace(watch, verdict="hang")))
        state, sign = judge(graph, prompts_are_held=prompts_are_held)
        # A proof cuts the wait short only when a rule can also say what it proves.
        if state == "deadlocked" and not ((cause := root_cause(graph)) and cause.confidence == "proven"):
            state, sign = judge(graph, prompts_are_held=prompts_are_held, with_proofs=False)
        outside = may_wait_for_machines(graph, launched_apart=is_launched_apart(os.environ))
        return JudgedSample(snapshot, state, sign, outside)

    def history(self) -> Snapshot:
        return self._in_scope(self._collector.history())

    def _in_scope(self, snapshot: Snapshot) -> Snapshot:
        if not self._since:
            return snapshot
        current = (p for p in snapshot.processes if not (p.ending and (p.ending.at or p.started_at or 0) < self._since))
        return replace(snapshot, processes=tuple(map(self._without_past, current)))

    def _without_past(self, process: Process) -> Process:
        earlier = self._earlier_counts.get(process.pid, {})
        return replace(
            process,
            threads=tuple(
                replace(thread, counters=Counters()) if earlier.get(thread.tid or 0) == thread.counters else thread
                for thread in process.threads
            ),
            failures=tuple(failure for failure in process.failures if (failure.at or self._since) >= self._since),
            thread_records=tuple(r for r in process.thread_records if (r.ended_at or self._since) >= self._since),
        )
