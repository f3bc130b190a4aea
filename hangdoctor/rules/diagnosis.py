"""Snapshot to Report."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from hangdoctor.analyze.job import Job
from hangdoctor.model.base import FORMAT
from hangdoctor.model.report import Excerpt, Finding, Report, Step
from hangdoctor.model.snapshot import Snapshot
from hangdoctor.rules import findings, loader_failure, rank_failure
from hangdoctor.rules.catalog import CATALOG
from hangdoctor.rules.headline import headline, next_steps
from hangdoctor.rules.loading import loader_times
from hangdoctor.rules.stacks import merged_stacks
from hangdoctor.rules.timeline import timeline

_ASKED = {"hang": ("crash", "hang"), "failed": ("crash",)}
_Matcher = Callable[[Job], Finding | None]


def diagnose(snapshot: Snapshot) -> Report:
    """Return the report on a snapshot. The verdict is the observer's; the rules name its cause."""
    job, watch = Job(snapshot), snapshot.watch
    failures: list[str] = []
    cause = root_cause(job, failures)
    advice = filter(None, (_ask(job, rule.name, rule.match, failures) for rule in CATALOG if rule.kind == "advice"))
    # Programs read the first finding as the root cause, so advice never stands in for a missing one.
    # A job that the user interrupted has none to miss, and was often interrupted for being slow.
    needs_cause = watch.verdict == "hang" or (watch.verdict == "failed" and watch.ended_by != "signal")
    found = (cause, *advice) if cause else () if needs_cause else tuple(advice)
    return Report(
        FORMAT,
        watch.verdict,
        headline(job, cause),
        found,
        origin=snapshot.origin,
        command=snapshot.command,
        cwd=snapshot.cwd,
        taken_at=snapshot.taken_at,
        exit_status=watch.exit_status,
        label=watch.label,
        chain=() if cause or watch.verdict == "ok" else rank_failure.whereabouts(job) or _whereabouts(job),
        stacks=merged_stacks(job, cause),
        gaps=(*snapshot.gaps, *dict.fromkeys(failures)),
        next_steps=(() if cause else rank_failure.next_steps(job)) or next_steps(job, cause),
        survivors=watch.survivors,
        timeline=timeline(job),
        progress=watch.progress,
        excerpts=tuple(_excerpts(job, found)),
        loaders=loader_times(job),
    )


def root_cause(job: Job, failures: list[str] | None = None) -> Finding | None:
    """Return the finding of the first rule that matches. Each rule that raises adds a sentence to `failures`."""
    failures = [] if failures is None else failures
    for name, match in _matchers(job, failures):
        if found := _ask(job, name, match, failures):
            # The rule that failed may have known a deeper cause.
            return replace(found, confidence="likely") if failures and found.confidence == "proven" else found
    return None


def _matchers(job: Job, failures: list[str]) -> Iterator[tuple[str, _Matcher]]:
    verdict = job.snapshot.watch.verdict
    yield from ((rule.name, rule.match) for rule in CATALOG if rule.kind in _ASKED.get(verdict, ()))
    if verdict == "hang":
        yield "a failed rank", rank_failure.match_hang
    elif verdict == "failed":
        yield "a hang that a timeout cut short", lambda job: _cause_before_timeout(job, failures)
        yield "a DataLoader that gave up", loader_failure.match
        yield "a failed rank", rank_failure.match_crash


def _cause_before_timeout(job: Job, failures: list[str]) -> Finding | None:
    stalled = loader_failure.before_timeout(job) or rank_failure.before_timeout(job)
    return root_cause(stalled, failures) if stalled else None


def _ask(job: Job, name: str, match: _Matcher, failures: list[str]) -> Finding | None:
    try:
        return match(job)
    except Exception as error:
        failures.append(f"hangdoctor could not check for {name}: that rule has a bug ({type(error).__name__}).")
        return None


def _whereabouts(job: Job) -> tuple[Step, ...]:
    """Return the chain to the most telling root, for a report that names no cause."""
    roots = [node for node in job.chain if not node.gone and job.is_root(node)]
    if not roots:
        return ()
    root = max(roots, key=lambda node: (not node.at_rest, bool(node.user_frames), len(job.path_to(node))))
    steps = findings.chain(job, job.path_to(root))
    return (*steps, Step(len(steps), findings.waits(job, root)))


def _excerpts(job: Job, found: tuple[Finding, ...]) -> Iterator[Excerpt]:
    for file, source in job.snapshot.sources.items():
        shown = job.location_of(file, 0).file
        lines = {place.line for finding in found for place in finding.locations[:3] if place.file == shown}
        numbers = sorted({near for line in lines for near in range(line - 3, line + 4)} & set(source.lines))
        for first in (number for number in numbers if number - 1 not in numbers):
            last = next(number for number in numbers if number >= first and number + 1 not in numbers)
            if lines & set(range(first, last + 1)):
                yield Excerpt(shown, first, tuple(source.lines[number] for number in range(first, last + 1)))
