"""A rank that waits for a key of the store, or for a remote call, while the others only wait too."""

from __future__ import annotations

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.rpc import SHUTDOWN, serving_threads
from hangdoctor.findings.hangs import alike, at, finding
from hangdoctor.findings.wording import doing, ranks, who
from hangdoctor.model.report import Finding, Fix, Location
from hangdoctor.model.waits import Op, ResourceType

_OTHERS_SHOWN = 2


def is_request(node: Node) -> bool:
    """Return whether a thread waits for a remote call, or for a key that the user's own line asks for."""
    kind = node.resource.type
    return kind is ResourceType.RPC or (kind is ResourceType.STORE and node.frames[0].user)


def key_finding(graph: WaitGraph, rule: str) -> Finding | None:
    node = next((node for node in _roots(graph, ResourceType.STORE) if node.process.world_size), None)
    if node is None or (graph.blockers(node) and not is_request(node)):
        return None
    keys = ", ".join(f"`{key}`" for key in node.frames[0].keys)
    set_at = _lines_setting_keys(graph, node)
    waiters = ranks([one.process for one in alike(graph, node)]) if graph.blockers(node) else "every rank"
    evidence = [*_whereabouts(graph, node), *(f"The nearest line that sets a key is{at(line)}." for line in set_at)]
    fix = Fix(
        "spell the key alike where it is set and where it is awaited, and set it before that rank's next collective."
    )
    summary = f"no rank sets the store's key{f' {keys}' if keys else ''}, which {waiters} must have."
    cause = doing(graph, node, len(alike(graph, node)))
    return finding(
        graph, rule, node, summary, basis=Basis.SOURCE, cause=cause, also=set_at, evidence=evidence, fixes=[fix]
    )


def rpc_finding(graph: WaitGraph, rule: str) -> Finding | None:
    waiters = _roots(graph, ResourceType.RPC)
    serving = [node for node in waiters if node in serving_threads(graph.index)]
    if not (node := next((node for node in (*serving, *waiters) if node.resource != SHUTDOWN), None)):
        return None
    if serving:
        summary = "functions that serve remote calls wait for further ones, and no thread is left to run those."
        fixes = [Fix("return the inner call's future and do not wait for it:", "@rpc.functions.async_execution")]
        fixes.append(
            Fix("have more threads than calls can nest:", "TensorPipeRpcBackendOptions(num_worker_threads=64)")
        )
    else:
        summary = "a remote call is never answered, and no worker is working on it."
        fixes = [Fix("if its function answers only once several workers have called, make each call it equally often.")]
        fixes.append(Fix("complete the future that an `async_execution` function returns on every path."))
    cause = doing(graph, node, len(alike(graph, node)))
    evidence = _whereabouts(graph, node)
    return finding(graph, rule, node, summary, basis=Basis.SOURCE, cause=cause, evidence=evidence, fixes=fixes)


def _roots(graph: WaitGraph, kind: ResourceType) -> list[Node]:
    waiters = (node for node in graph.waiting(Op.COLLECTIVE) if node.resource.type is kind and graph.is_root(node))
    return [node for node in waiters if not graph.ranks.group(node).unseen]


def _whereabouts(graph: WaitGraph, node: Node) -> list[str]:
    """Return where the ranks stand that could have answered, and that the chain does not show."""
    shown = set(graph.path_to(node))
    rest = {tuple(alike(graph, other)): other for other in graph.blockers(node)[:_OTHERS_SHOWN] if other not in shown}
    return [
        f"Meanwhile {who(graph, same)} {doing(graph, other, len(same))}{at(graph.user_location(other.frames))}."
        for same, other in rest.items()
    ]


def _lines_setting_keys(graph: WaitGraph, node: Node) -> list[Location]:
    frame = node.frames[0]
    stores = {call.receiver for call in frame.calls}
    calls = graph.snapshot.sources[frame.file].calls if frame.file in graph.snapshot.sources else ()
    setting = [call for call in calls if call.method == "set" and call.receiver in stores]
    nearest = sorted(setting, key=lambda call: abs(call.line - frame.line))[:1]
    return [graph.location_of(frame.file, call.line, call.function) for call in nearest]
