from __future__ import annotations

from hangdoctor.analyze.job import Job
from hangdoctor.analyze.wait import Kind
from hangdoctor.model.report import Finding, Fix
from hangdoctor.rules.base import Rule
from hangdoctor.rules.findings import at, finding, lines_calling
from hangdoctor.rules.open_waits import deepest_open_wait, failures, lacks_history, whereabouts
from hangdoctor.rules.phrases import resource


def match(job: Job) -> Finding | None:
    node = deepest_open_wait(job)
    if node is None or node.kind is not Kind.GET:
        return None
    name, parties = node.wait.name or "queue", job.parties(node)
    cause, cause_at = whereabouts(job, node, "producer")
    fed_at = lines_calling(job, node.wait.name, "put", "put_nowait", "send")
    sentinel_at = next((line for line in reversed(fed_at) if "None" in line.source), None)
    last_fed = fed_at[-1] if fed_at else None
    put = "send" if node.wait.noun == "pipe" else "put"
    if node.wait.noun == "raw pipe":
        fixes = [Fix("close every write end of the pipe when done, inherited copies too, and flush after each write.")]
    elif any(other.kind in (Kind.PROCESS, Kind.THREAD, Kind.ALL_THREADS, Kind.POOL, Kind.FUTURE) for other in parties):
        one_each = f"for _ in workers:\n    {name}.{put}(None)"
        fixes = [Fix(f"send one sentinel per consumer{at(sentinel_at)}, before waiting for them:", one_each)]
    elif any(not other.gone and other.kind is Kind.GET for other in parties):
        fixes = [
            Fix(f"each side waits for the other: pass on or give back every item{at(last_fed)}, skipped ones too.")
        ]
    else:
        always = f"try:\n    ...\nfinally:\n    {name}.{put}(None)"
        fixes = [Fix("have each producer send its sentinel on every path, and read until all have come:", always)]
    return finding(
        job,
        RULE.name,
        node,
        f"{resource(node)} is empty, and nobody is left to feed it."
        if all(other.gone for other in parties)
        else f"{resource(node)} is empty, and whoever should feed it is waiting too.",
        cause=cause,
        cause_at=cause_at,
        also=[sentinel_at, *reversed(fed_at)],
        evidence=failures(job, node),
        fixes=fixes,
        guessed=lacks_history(node),
    )


RULE = Rule(
    name="queue-starvation",
    kind="hang",
    what="Consumers wait on an empty queue or pipe that nobody can feed.",
    why="A queue has no end-of-input. A consumer waits for ever if its sentinel was never sent or was taken by another "
    "consumer, if it expects more items than were made, or if stages wait for each other in a ring.",
    recognised="The wait chain ends at a `get()` or `recv()`, and everyone who has fed that queue, or has the code to, "
    "has ended normally or waits for the consumer.",
    references=(
        ("tensorQTL: a background generator's error", "https://github.com/broadinstitute/tensorqtl/issues/139"),
    ),
    match=match,
)
