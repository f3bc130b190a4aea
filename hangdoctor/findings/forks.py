"""What the rules on forks share: the parent's lines, and a way to start the child without fork that works here."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.roles import is_executor_worker
from hangdoctor.findings.hangs import at, started_at
from hangdoctor.libraries.frames import is_at, is_third_party, package_of
from hangdoctor.libraries.packages import entry_of
from hangdoctor.libraries.spec import Place
from hangdoctor.model.frames import Frame
from hangdoctor.model.history import SpawnCheck, SpawnObstacle
from hangdoctor.model.report import Fix, Location
from hangdoctor.model.waits import Role

_SET_START_METHOD = 'multiprocessing.set_start_method("spawn")'


def forked_at(graph: WaitGraph, node: Node) -> Location | None:
    return started_at(graph, graph.index.threads(node.process)[0])


def used_at(graph: WaitGraph, node: Node, packages: Sequence[str]) -> Location | None:
    """Return the line at which the parent had used any of some packages before it forked."""
    siblings = graph.index.children(parent) if (parent := graph.index.parent(node.process)) else []
    uses = (process.used_before_fork for process in (node.process, *siblings))
    return next((graph.location(used[package]) for used in uses for package in packages if package in used), None)


def with_spawn(graph: WaitGraph, node: Node, others: Sequence[Fix]) -> list[Fix]:
    """Return some fixes and spawn: first if nothing stands in its way, and else last, with what it needs."""
    child = graph.index.threads(node.process)[0]
    if is_bare_fork(graph, node):
        return list(others)
    check = child.process.spawn_check or _from_stack(_forked_from(child))
    subject, code = "workers" if child.role is not Role.MAIN else "children", _spawn_code(graph, child, check)
    if check.obstacles:
        needs = "; ".join(dict.fromkeys(_need(graph, obstacle) for obstacle in check.obstacles[:3]))
        return [*others, Fix(f"{needs}; then start the {subject} without fork:", code)]
    sent = "the dataset" if child.role is Role.LOADER_WORKER else "what they are given"
    guard = "the script has a main guard, and" if _script(_forked_from(child)) else "it needs a main guard, and"
    condition = f"{guard} {sent} {'can be pickled' if check.complete else 'must be picklable'}"
    return [Fix(f"start the {subject} without fork ({condition}):", code), *others]


def is_bare_fork(graph: WaitGraph, node: Node) -> bool:
    """Return whether a child came of `os.fork()`, which has no start method to change."""
    return node.process.probed and not node.process.target and not graph.index.threads(node.process)[0].inherited


def unpicklable_part(node: Node) -> str:
    """Return the attribute of a child's dataset that holds something which only the parent could make."""
    obstacles = node.process.spawn_check.obstacles if node.process.spawn_check else ()
    return next((o.name for o in obstacles if o.kind == "pickle" and o.type.startswith("of type")), "")


def _forked_from(child: Node) -> tuple[Frame, ...]:
    return child.process.fork.frames if child.process.fork else child.inherited or child.process.started_from


def _script(frames: Sequence[Frame]) -> Frame | None:
    """Return the script's own frame, if its text was read."""
    return next((f for f in reversed(frames) if f.user and f.function == "<module>" and f.function_line == 0), None)


def _from_stack(frames: Sequence[Frame]) -> SpawnCheck:
    script = _script(frames)
    lacks_guard = script and not any("__name__" in guard.operands for guard in script.guards)
    return SpawnCheck((SpawnObstacle("guard", frame=script),) if lacks_guard else ())


def _need(graph: WaitGraph, obstacle: SpawnObstacle) -> str:
    place = at(graph.location(obstacle.frame)) if obstacle.frame else ""
    if obstacle.kind == "guard":
        return f'put the code{place} under `if __name__ == "__main__":`'
    if obstacle.kind == "script":
        return "move the workers' code into a file, since a spawned process cannot import a notebook"
    if obstacle.kind == "global":
        why = "each would make its own" if obstacle.type == "shared" else "they would not have its value"
        return f"pass {obstacle.name}{place} to them, since {why}"
    if obstacle.type.startswith("of type"):
        return f"make {obstacle.name} in the worker, since it is {obstacle.type} and cannot be pickled"
    if obstacle.type.endswith("made for fork"):
        return f'make {obstacle.name} with get_context("spawn"), since it is {obstacle.type}'
    return f"define {obstacle.name} at the top of a module, since it is {obstacle.type} and cannot be pickled"


def _spawn_code(graph: WaitGraph, child: Node, check: SpawnCheck) -> str:
    if child.role is Role.LOADER_WORKER:
        return 'DataLoader(..., multiprocessing_context="spawn")'
    callers = takewhile(lambda frame: not frame.user, _forked_from(child))
    packages = [package_of(frame) for frame in callers if is_third_party(frame)]
    for package in reversed(packages):
        if (entry := entry_of(package, graph.snapshot.entries)) and entry.without_fork:
            return entry.without_fork
    if check.argument:
        function, parameter = check.argument
        wants_name = parameter == "start_method"
        return f"{function}(..., {parameter}=" + ('"spawn")' if wants_name else 'multiprocessing.get_context("spawn"))')
    if packages:
        return _SET_START_METHOD
    if child.role is Role.POOL_WORKER and is_executor_worker(child.process):
        return 'ProcessPoolExecutor(..., mp_context=multiprocessing.get_context("spawn"))'
    if child.role is Role.POOL_WORKER:
        return 'multiprocessing.get_context("spawn").Pool(...)'
    # Its queues and locks must be made for spawn too.
    if sum(is_at(frame, Place.CHOOSES_START) for frame in _forked_from(child)) == 1:
        # The default context would have passed the call on to another.
        return 'multiprocessing.get_context("spawn")  # in place of "fork"'
    return f"{_SET_START_METHOD}  # first under the main guard"
