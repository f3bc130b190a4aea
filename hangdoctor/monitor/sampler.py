"""Takes a snapshot of the whole job and classifies it. This is the costly part of watching."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.group_timeouts import TimedWait, timed_waits
from hangdoctor.analyze.outside import peers_out_of_sight
from hangdoctor.analyze.progress import awaits_silent_peer, judge, may_wait_for_machines
from hangdoctor.analyze.suspects import forked_suspects, looping_suspects
from hangdoctor.analyze.unreported import may_progress_unseen, unreported_processes
from hangdoctor.cluster.identity import is_launched_apart
from hangdoctor.collect.collector import Collector, process_tree
from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.collect.system.backend import cpu_seconds
from hangdoctor.entries.installed import InstalledEntries
from hangdoctor.entries.parse import decode
from hangdoctor.libraries.paths import installed_at
from hangdoctor.model.snapshot import ChainState, Counters, Process, Snapshot, Watch
from hangdoctor.monitor.progress import JobCounters
from hangdoctor.report.causes import root_cause

# A process that is newly followed is missing from one sample, and has new activity and new lines in the next two.
_SETTLING_SAMPLES = 3


class JudgedSample(NamedTuple):
    snapshot: Snapshot
    state: ChainState
    # For `progressing`: what counted.
    sign: str = ""
    # Whether it waits for ranks on other machines.
    waits_outside: bool = False
    # The Python processes on the wait chain that have no probe, and whether one of them may be making progress.
    unreported: tuple[Process, ...] = ()
    may_progress_unseen: bool = False
    timed_waits: tuple[TimedWait, ...] = ()
    # For `busy`: whether all that it does is wait for I/O.
    awaits_peer: bool = False
    # The user's lines on the training threads' stacks.
    place: frozenset[tuple[str, int]] = frozenset()
    # False while it is not known yet whether a process at the other end of a connection is at work.
    is_settled: bool = True


class Sampler:
    """The options are what the front ends differ in.

    `libraries` is that setting. `complete` adds evidence from elsewhere to each sample before it is judged. A job for
    which `awaits_a_person` is true is held, unless it progresses. `discount_endless_loops` is for a short watch: in its
    first seconds every line of a spinning loop is new, so new lines there count as work and not as progress.
    """

    def __init__(
        self,
        roots: Callable[[], list[int]],
        channel: Channel | None,
        command: Sequence[str],
        cwd: str,
        *,
        user_packages: Sequence[str] = (),
        libraries: str = "",
        complete: Callable[[Snapshot], Snapshot] = lambda snapshot: snapshot,
        awaits_a_person: Callable[[Snapshot], bool] | None = None,
        discount_endless_loops: bool = False,
    ) -> None:
        self._roots, self._complete = roots, complete
        self._awaits_a_person, self._discount_endless_loops = awaits_a_person, discount_endless_loops
        self._declared, self._installed = decode(libraries), InstalledEntries()
        self._installed.search(sys.path)
        described = [*(entry.package for entry in self._declared), *self._installed.entries]
        self._collector = Collector(roots, channel, command, cwd, user_packages, described)
        self._pids: list[int] | None = None
        self._unsettled = 0
        self._since = 0.0
        self._earlier_counts: JobCounters = {}

    def forget(self) -> None:
        """Make the next sample the first of a new stall."""
        self._collector.forget()
        self._pids = None

    def ignore_before(self, since: float, counts: JobCounters) -> None:
        """Leave out what an earlier test or cell did: its counts, its failures and the processes that ended."""
        self._since, self._earlier_counts = since, counts

    def cpu_seconds(self) -> float:
        """Return the CPU time of the processes seen last. It is cheap, and only its changes mean anything."""
        if self._pids is None:
            self._pids = [member.pid for member in process_tree(self._roots())]
        return sum(map(cpu_seconds, self._pids))

    def glance(self) -> Snapshot:
        """Return only the stacks of the job's processes."""
        return self._collector.glance()

    def examine(self, watch: Watch, *, prompts_are_held: bool) -> JudgedSample:
        """Return a new sample. With `prompts_are_held`, a job that reads from a terminal is held."""
        snapshot = self._with_entries(self._complete(self._in_scope(self._collector.sample())))
        self._pids = [process.pid for process in snapshot.processes if process.threads]
        graph = WaitGraph(replace(snapshot, watch=replace(watch, verdict="hang")))
        state, sign = judge(graph, prompts_are_held=prompts_are_held)
        # A proof cuts the wait short only when a rule can also say what it proves.
        if state == "deadlocked" and not ((cause := root_cause(graph)) and cause.confidence == "proven"):
            state, sign = judge(graph, prompts_are_held=prompts_are_held, with_proofs=False)
        self._unsettled = max(self._unsettled - 1, 0)
        if state in ("idle", "busy") and self._collector.follow(*peers_out_of_sight(graph), snapshot):
            # Whoever is at the other end has not been looked at yet, and may be at work.
            state, self._unsettled = "busy", _SETTLING_SAMPLES
        outside = may_wait_for_machines(graph, launched_apart=is_launched_apart(os.environ))
        unreported = tuple(unreported_processes(graph))
        unseen = any(may_progress_unseen(graph, process) for process in unreported)
        waits = tuple(timed_waits(graph))
        awaits_peer = state == "busy" and awaits_silent_peer(graph)
        place = frozenset((frame.file, frame.line) for node in graph.starts for frame in node.user_frames)
        sample = JudgedSample(
            snapshot, state, sign, outside, unreported, unseen, waits, awaits_peer, place, not self._unsettled
        )
        return self._with_options(sample)

    def history(self) -> Snapshot:
        """Return what the probe recorded, for a job that has ended."""
        return self._with_entries(self._in_scope(self._collector.history()))

    def look_closer(self, snapshot: Snapshot) -> Snapshot:
        """Return a sample of a hung or failed job with the evidence that only its report needs."""
        try:
            graph = WaitGraph(snapshot)
            return self._collector.look_closer(snapshot, forked_suspects(graph), looping_suspects(graph))
        except Exception as error:
            gap = f"Caught exceptions, and whether spawn would work: that look failed ({type(error).__name__})."
            return replace(snapshot, gaps=(*snapshot.gaps, gap))

    def _with_entries(self, snapshot: Snapshot) -> Snapshot:
        files = {frame.file for process in snapshot.processes for thread in process.threads for frame in thread.frames}
        self._installed.search(found.folder for found in map(installed_at, files) if found)
        known = self._installed.entries | {entry.package: entry for entry in self._declared}
        return replace(
            snapshot, entries=tuple(known.values()), gaps=(*snapshot.gaps, *self._installed.problems.values())
        )

    def _with_options(self, sample: JudgedSample) -> JudgedSample:
        if self._discount_endless_loops and sample.sign == "new line" and _only_loops_advance(sample.snapshot):
            sample = sample._replace(state="busy", sign="")
        if sample.state != "progressing" and self._awaits_a_person and self._awaits_a_person(sample.snapshot):
            sample = sample._replace(state="held")
        return sample

    def _in_scope(self, snapshot: Snapshot) -> Snapshot:
        if not self._since:
            return snapshot
        current = (process for process in snapshot.processes if not self._ended_earlier(process))
        return replace(snapshot, processes=tuple(map(self._without_past, current)))

    def _ended_earlier(self, process: Process) -> bool:
        if not process.ending:
            return False
        ended_at = process.ending.at or process.started_at or 0
        return ended_at < self._since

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


def _only_loops_advance(snapshot: Snapshot) -> bool:
    """Return whether every thread that reached a new line is inside an endless loop in the user's code."""
    threads = (thread for process in snapshot.processes for thread in process.threads)
    advancing = (thread for thread in threads if thread.activity and thread.activity.new_lines)
    return all(any(f.user and loop.open_ended for f in thread.frames for loop in f.loops) for thread in advancing)
