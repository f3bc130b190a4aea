"""A forked child waits for a native thread pool that was not copied."""

from __future__ import annotations

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.findings.hangs import finding, started_at
from hangdoctor.findings.rule import Rule
from hangdoctor.libraries.known.torch import OPENMP
from hangdoctor.model.report import Finding, Fix
from hangdoctor.model.waits import Op, Role
from hangdoctor.rules.fork.fork_in_thread import spawn_fix


def match(graph: WaitGraph) -> Finding | None:
    for node in graph.suspects:
        if node.op is not Op.NATIVE or node.wait.timed or not graph.index.is_forked(node.process):
            continue
        is_openmp = bool(OPENMP.search(node.resource.label))
        if not node.frames or node.resource.shared or not _lacks_pool(graph, node, is_openmp):
            continue
        library = node.resource.label if is_openmp else "a native library"
        fixes = [spawn_fix(node)]
        if is_openmp:
            fixes.append(
                Fix("keep the child off the pool, as the first line of its function:", "torch.set_num_threads(1)")
            )
        else:
            fixes.append(Fix("do not use that library in the parent before the fork."))
        forked_at = started_at(graph, graph.index.threads(node.process)[0])
        return finding(
            graph,
            RULE.name,
            node,
            f"a forked child waits for the thread pool of {library}, whose threads stayed in the parent.",
            cause="needs pool threads that were not copied by the fork",
            cause_at=forked_at,
            fixes=fixes,
            basis=Basis.OWNER if is_openmp else Basis.SOURCE if node in graph.deadlocked else Basis.GUESS,
        )
    return None


def _lacks_pool(graph: WaitGraph, node: Node, is_openmp: bool) -> bool:
    natives = [other for other in graph.index.threads(node.process) if other.role is Role.NATIVE]
    if is_openmp:
        return not any(other.op is Op.RUNNING or OPENMP.search(other.resource.label) for other in natives)
    parent = graph.index.parent(node.process)
    return not natives and bool(parent and any(other.role is Role.NATIVE for other in graph.index.threads(parent)))


RULE = Rule(
    name="fork-thread-pool",
    kind="hang",
    what="A forked child waits for a native thread pool that the fork left behind.",
    why="Once the parent has run a parallel operation, OpenMP (or a Rust or C++ library) keeps a pool of threads. A "
    "fork copies the pool's bookkeeping but none of its threads, so the child's first parallel operation waits for "
    "threads that do not exist.",
    recognised="A forked child waits without a timeout inside the OpenMP runtime and has no pool threads. For other "
    "libraries: it waits in native code, and has no native thread while its parent has.",
    references=(
        ("PyTorch: fork after OpenMP has been initialised", "https://github.com/pytorch/pytorch/issues/41197"),
        ("PyTorch: a hang at tensor.float() in a child", "https://github.com/pytorch/pytorch/issues/89693"),
    ),
    match=match,
)
