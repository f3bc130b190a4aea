"""Snapshot to Report."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from hangdoctor.analyze.before_timeout import before_timeout
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.findings import hangs
from hangdoctor.findings.loader_times import loader_times
from hangdoctor.findings.rule import Matcher
from hangdoctor.model.base import FORMAT
from hangdoctor.model.report import Excerpt, Finding, Report, Step
from hangdoctor.model.snapshot import Snapshot
from hangdoctor.report import missing_ranks
from hangdoctor.report.headline import headline, next_steps
from hangdoctor.report.stack_groups import merged_stacks
from hangdoctor.report.timeline import timeline
from hangdoctor.rules.catalog import CATALOG

_ASKED = {"hang": ("crash", "hang"), "failed": ("crash",)}


def diagnose(snapshot: Snapshot) -> Report:
    """Return the report on a snapshot. The verdict is the observer's; the rules name its cause."""
    graph, watch = WaitGraph(snapshot), snapshot.watch
    failures: list[str] = []
    cause = root_cause(graph, failures)
    advice = filter(None, (_ask(graph, rule.name, rule.match, failures) for rule in CATALOG if rule.kind == "advice"))
    # Programs read the first finding as the root cause, so advice never stands in for a missing one.
    # A job that the user interrupted has none to miss, and was often interrupted for being slow.
    needs_cause = watch.verdict == "hang" or (watch.verdict == "failed" and watch.ended_by != "signal")
    found = (cause, *advice) if cause else () if needs_cause else tuple(advice)
    return Report(
        FORMAT,
        watch.verdict,
        headline(graph, cause),
        found,
        origin=snapshot.origin,
        command=snapshot.command,
        cwd=snapshot.cwd,
        taken_at=snapshot.taken_at,
        exit_status=watch.exit_status,
        label=watch.label,
        chain=() if cause or watch.verdict == "ok" else missing_ranks.whereabouts(graph) or _whereabouts(graph),
        stacks=merged_stacks(graph, cause),
        gaps=(*snapshot.gaps, *dict.fromkeys(failures)),
        next_steps=(() if cause else missing_ranks.next_steps(graph)) or next_steps(graph, cause),
        survivors=watch.survivors,
        timeline=timeline(graph),
        progress=watch.progress,
        excerpts=tuple(_excerpts(graph, found)),
        loaders=loader_times(graph),
    )


def root_cause(graph: WaitGraph, failures: list[str] | None = None) -> Finding | None:
    """Return the finding of the first rule that matches. Each rule that raises adds a sentence to `failures`."""
    failures = [] if failures is None else failures
    for name, match in _matchers(graph, failures):
        if found := _ask(graph, name, match, failures):
            # The rule that failed may have known a deeper cause.
            return replace(found, confidence="likely") if failures and found.confidence == "proven" else found
    return None


def _matchers(graph: WaitGraph, failures: list[str]) -> Iterator[tuple[str, Matcher]]:
    verdict = graph.snapshot.watch.verdict
    yield from ((rule.name, rule.match) for rule in CATALOG if rule.kind in _ASKED.get(verdict, ()))
    if verdict == "hang":
        yield from ((rule.name, match) for rule in CATALOG for match in rule.after_hang)
    elif verdict == "failed":
        yield "a hang that a timeout cut short", lambda graph: _cause_before_timeout(graph, failures)
        yield from ((rule.name, match) for rule in CATALOG for match in rule.after_failure)


def _cause_before_timeout(graph: WaitGraph, failures: list[str]) -> Finding | None:
    """Ask the whole catalog again, about the job as it stood before."""
    stalled = before_timeout(graph)
    return root_cause(stalled, failures) if stalled else None


def _ask(graph: WaitGraph, name: str, match: Matcher, failures: list[str]) -> Finding | None:
    try:
        return match(graph)
    except Exception as error:
        failures.append(f"hangdoctor could not check for {name}: that rule has a bug ({type(error).__name__}).")
        return None


def _whereabouts(graph: WaitGraph) -> tuple[Step, ...]:
    """Return the chain to the most telling root, for a report that names no cause."""
    roots = [node for node in graph.chain if not node.gone and graph.is_root(node)]
    if not roots:
        return ()
    root = max(roots, key=lambda node: (not node.idle, bool(node.user_frames), graph.distance(node)))
    steps = hangs.chain(graph, graph.path_to(root))
    return (*steps, Step(len(steps), hangs.waits(graph, root)))


def _excerpts(graph: WaitGraph, found: tuple[Finding, ...]) -> Iterator[Excerpt]:
    for file, source in graph.snapshot.sources.items():
        shown = graph.location_of(file, 0).file
        lines = {place.line for finding in found for place in finding.locations[:3] if place.file == shown}
        numbers = sorted({near for line in lines for near in range(line - 3, line + 4)} & set(source.lines))
        for first in (number for number in numbers if number - 1 not in numbers):
            last = next(number for number in numbers if number >= first and number + 1 not in numbers)
            if lines & set(range(first, last + 1)):
                yield Excerpt(shown, first, tuple(source.lines[number] for number in range(first, last + 1)))
