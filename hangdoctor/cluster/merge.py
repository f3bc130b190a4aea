"""Makes one snapshot of those that the machines of a job took."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from hangdoctor.analyze.nodes import revived
from hangdoctor.cluster.dedupe import decode_thinned
from hangdoctor.model.base import HangdoctorError
from hangdoctor.model.cluster import Machine, is_local, rank_list
from hangdoctor.model.frames import SourceFile
from hangdoctor.model.snapshot import Process, Snapshot
from hangdoctor.store import load_snapshot

_SEVERITY = ("ok", "unknown", "timeout", "failed", "hang")
# Snapshots of a hang are taken together, so a larger difference between their times is one between clocks.
_SKEW_S = 5.0
_MOMENTS = ("at", "started_at", "ended_at")
_NAMES_SHOWN = 4
_LOADED_WHOLE = 4
_LARGEST_WORLD = 1 << 20

Part = TypeVar("Part")


def load_latest_attempt(files: Sequence[Path]) -> tuple[Snapshot, list[Path], list[str]]:
    """Return the latest attempt at the latest job among some saved runs, its files, and the errors of damaged ones."""
    loaded: dict[Path, Snapshot] = {}
    errors = []
    for file in sorted(files, key=lambda file: file.stat().st_mtime)[::-1]:
        try:
            snapshot = load_share(file, len(files))
        except HangdoctorError as error:
            errors.append(error)
            continue
        if not loaded and not snapshot.machines:
            if errors:
                raise errors[0]
            return snapshot, [file], []
        if snapshot.machines:
            loaded[file] = snapshot
    if not loaded:
        raise errors[0]
    # Copying changes the files' times, so the snapshots' own decide.
    latest = max(loaded.values(), key=_start)
    kept = _same_attempt(latest, [s for s in loaded.values() if s.machines[0].job == latest.machines[0].job])
    chosen = {id(snapshot) for snapshot in kept}
    return merge(kept), [file for file, snapshot in loaded.items() if id(snapshot) in chosen], list(map(str, errors))


def load_share(file: Path, of: int) -> Snapshot:
    """Return one machine's snapshot, thinned if it is one `of` many, or raise HangdoctorError."""
    return load_snapshot(file, decode_thinned if of > _LOADED_WHOLE else None)


def merge(snapshots: Sequence[Snapshot]) -> Snapshot:
    """Return the whole job. Of the snapshots with the most severe verdict, the first gives the headline."""
    lead = _lead(snapshots)
    machines = _named(snapshots)
    processes = [
        replace(process, node=machine.name if machines[1:] else "")
        for snapshot, machine in zip(snapshots, machines, strict=True)
        for process in _processes(snapshot, lead)
    ]
    gaps = (*_missing(snapshots, machines), *(gap for snapshot in snapshots for gap in snapshot.gaps))
    survivors = tuple(
        replace(survivor, reason=f"on {machine.name}, {survivor.reason}") if machines[1:] else survivor
        for snapshot, machine in zip(snapshots, machines, strict=True)
        for survivor in snapshot.watch.survivors
    )
    return replace(
        lead,
        roots=tuple({pid for snapshot in snapshots for pid in snapshot.roots}),
        processes=tuple(processes),
        sources=_sources(snapshots),
        watch=replace(lead.watch, survivors=survivors),
        gaps=tuple(dict.fromkeys(gaps)),
        machines=tuple(machines),
        # These go by pid, which means something only on one machine.
        loaders=lead.loaders if lead.watch.verdict == "ok" and not machines[1:] else (),
    )


def _start(snapshot: Snapshot) -> float:
    return snapshot.watch.started_at or snapshot.taken_at or 0.0


def _same_attempt(latest: Snapshot, snapshots: list[Snapshot]) -> list[Snapshot]:
    """Leave out earlier runs under the same id, also those of a machine that did not report this time."""
    # Each machine's runs, the newest first. A restart may move ranks to another host, so the first rank names it.
    by_machine: dict[object, list[Snapshot]] = {}
    for snapshot in sorted(snapshots, key=_start, reverse=True):
        machine = snapshot.machines[0]
        by_machine.setdefault(machine.ranks[:1] or machine.name, []).append(snapshot)
    own_runs = next(runs for runs in by_machine.values() if runs[0] is latest)
    earlier_starts = [_start(snapshot) for snapshot in own_runs if _is_over(snapshot, latest)]
    kept = []
    for runs in by_machine.values():
        newest = runs[0]
        distance = abs(_start(newest) - _start(latest))
        is_nearest = all(distance <= abs(_start(newest) - start) for start in earlier_starts)
        # A run with no ranks may be of an attempt that failed before they started.
        got_as_far = bool(newest.machines[0].ranks) == bool(latest.machines[0].ranks)
        # A machine with as many runs has one of this attempt, whatever its clock says.
        matches_by_count = got_as_far and len(runs) >= len(own_runs)
        matches_by_time = is_nearest and (got_as_far or not _is_over(newest, latest))
        if matches_by_count or matches_by_time:
            kept += [snapshot for snapshot in runs if not _is_over(snapshot, newest)]
    return kept


def _is_over(snapshot: Snapshot, later: Snapshot) -> bool:
    """Return whether a run ended before another began. If they overlap, the report should show both."""
    return (snapshot.taken_at or 0) <= _start(later) and snapshot is not later


def _lead(snapshots: Sequence[Snapshot]) -> Snapshot:
    """Return the snapshot whose verdict stands for the whole job."""
    lead = max(snapshots, key=lambda snapshot: _SEVERITY.index(snapshot.watch.verdict))
    if lead.watch.verdict != "hang" or lead.watch.state == "deadlocked":
        return lead
    # A machine that only waited was not stuck, if another was still at work when the job was cut short.
    watches = ((snapshot, snapshot.watch) for snapshot in snapshots)
    cut_short = (s for s, watch in watches if watch.verdict in ("unknown", "timeout") and watch.ended_by != "outside")
    working = (snapshot for snapshot in cut_short if snapshot.watch.state in ("progressing", "busy"))
    return next(working, lead) if lead.watch.ended_by in ("signal", "max-time") else lead


def _named(snapshots: Sequence[Snapshot]) -> list[Machine]:
    """Give each snapshot's machine a name of its own: one machine may run several supervisors."""
    machines = [snapshot.machines[0] for snapshot in snapshots]
    counts = Counter(machine.name for machine in machines)
    numbers: Counter[str] = Counter()
    for position in sorted(range(len(machines)), key=lambda position: machines[position].ranks):
        name = machines[position].name
        numbers[name] += 1
        if counts[name] > 1:
            machines[position] = replace(machines[position], name=f"{name}#{numbers[name]}")
    return machines


def _processes(snapshot: Snapshot, lead: Snapshot) -> Iterator[Process]:
    is_hang = lead.watch.verdict == "hang"
    taken_together = is_hang and snapshot.watch.verdict == "hang"
    skew_s = (lead.taken_at or 0) - (snapshot.taken_at or 0) if taken_together else 0
    for process in snapshot.processes:
        if is_hang and snapshot.watch.verdict == "failed":
            # It failed when another machine was ended for the hang.
            process = revived(process)
        yield _shifted(process, skew_s) if abs(skew_s) > _SKEW_S else process


def _shifted(record: Part, seconds: float) -> Part:
    """Return a process, or a part of its history, with its times on another clock."""
    if isinstance(record, tuple):
        return tuple(_shifted(item, seconds) for item in record)  # type: ignore[return-value]
    if not isinstance(record, msgspec.Struct):
        return record
    changes = {name: at + seconds for name in _MOMENTS if (at := getattr(record, name, None))}
    for name in ("fork", "ending", "failures", "thread_records", "usages"):
        if part := getattr(record, name, None):
            changes[name] = _shifted(part, seconds)
    return replace(record, **changes)


def _sources(snapshots: Sequence[Snapshot]) -> dict[str, SourceFile]:
    sources: dict[str, SourceFile] = {}
    for snapshot in snapshots:
        for file, source in snapshot.sources.items():
            known = sources.get(file, source)
            sources[file] = replace(known, lines=source.lines | known.lines)
    return sources


def _missing(snapshots: Sequence[Snapshot], machines: Sequence[Machine]) -> Iterator[str]:
    """Yield a sentence on the machines that left no snapshot, and one on those that stopped reporting."""
    size = min(max(machine.world_size or 0 for machine in machines), _LARGEST_WORLD)
    count = max(machine.count or 0 for machine in machines)
    absent = set(range(size)) - {rank for machine in machines for rank in machine.ranks}
    several = f"{count - len(machines)} of {count} machines" if count > len(machines) else ""
    meetings = [process.rendezvous for process in snapshots[0].processes if process.rendezvous]
    if not machines[1:] and not count and meetings and all(is_local(meeting.address) for meeting in meetings):
        # Nothing says that the other ranks were meant to be on another machine.
        return
    if absent:
        yield f"No report from {f'{several}, with' if several else 'the machine of'} {rank_list(absent)}."
    elif several:
        yield f"No report from {several}."
    watches = (snapshot.watch for snapshot in snapshots)
    if lost := [machine for machine, watch in zip(machines, watches, strict=True) if watch.ended_by == "outside"]:
        names = ", ".join(machine.name for machine in lost[:_NAMES_SHOWN])
        if len(lost) > _NAMES_SHOWN:
            names += ", …"
        ranks = [rank for machine in lost for rank in machine.ranks]
        yield f"{names}{f' ({rank_list(ranks)})' if ranks else ''} stopped reporting: killed, down or cut off."
