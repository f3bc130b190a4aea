"""Workers die as they start, and are replaced for ever."""

from __future__ import annotations

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.deaths import crashed_workers
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.findings.hangs import at, finding, place
from hangdoctor.findings.rule import Rule
from hangdoctor.findings.wording import error, fate
from hangdoctor.model.report import Finding, Fix
from hangdoctor.model.waits import Role

_POOL_FIX = Fix("use a pool that fails instead of retrying:", "concurrent.futures.ProcessPoolExecutor(...)")
_LIMIT_FIX = Fix("limit the restarts, and raise when they run out.")


def match(graph: WaitGraph) -> Finding | None:
    for node in graph.chain:
        # At a standstill nothing is being replaced: each death only took a task with it.
        if node.gone or not (dead := crashed_workers(graph, node)) or node in graph.deadlocked:
            continue
        last = next((other for other in reversed(dead) if other.failure), dead[-1])
        failure = last.failure
        failed_at = place(graph, last)
        return finding(
            graph,
            RULE.name,
            node,
            "workers die as they start, and are replaced for ever.",
            basis=Basis.RECORDED,
            cause=f"waits for workers, of which at least {len(dead)} have died; the last {fate(graph, last)}",
            cause_at=failed_at,
            evidence=[error(failure) if failure else ""],
            fixes=[Fix(f"fix the error{at(failed_at)}."), _POOL_FIX if last.role is Role.POOL_WORKER else _LIMIT_FIX],
        )
    return None


RULE = Rule(
    name="worker-crash-loop",
    kind="hang",
    what="Workers die at start and are respawned for ever.",
    why="`multiprocessing.Pool` replaces every worker that exits. If its initializer raises, or the worker cannot "
    "import what it needs, each replacement dies the same way and no task ever runs.",
    recognised="Since the last progress, at least three workers of a waiting process have died abnormally, later ones "
    "were started after earlier ones died, and the deaths go on.",
    references=(("CPython: an error in Pool's initializer", "https://github.com/python/cpython/issues/87472"),),
    match=match,
)
