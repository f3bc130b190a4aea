"""A parent waits for a child that has survived its SIGTERM."""

from __future__ import annotations

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.edges.uses import own_calls
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.findings.hangs import alike, at, finding
from hangdoctor.findings.rule import Rule
from hangdoctor.findings.wording import who
from hangdoctor.libraries.frames import find
from hangdoctor.libraries.spec import Place
from hangdoctor.model.report import Finding, Fix, Location
from hangdoctor.model.waits import Op, Role

_RESET = "os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))"


def match(graph: WaitGraph) -> Finding | None:
    for node in graph.waiting(Op.PROCESS):
        for child in graph.blockers(node):
            if _survives_sigterm(child) and (sent := _sent(graph, node, child)):
                return _finding(graph, node, child, *sent)
    return None


def _survives_sigterm(child: Node) -> bool:
    """One that has begun to exit, or cannot write its last output, has taken the signal and is held up otherwise."""
    process = child.process
    if child.gone or process.exiting or child.op is Op.PUT or child.role is Role.LOADER_WORKER:
        return False
    if process.ignores_sigterm:
        return True
    # A handler that exits has run, and the child is stuck in its clean-up. One that could not be read may have.
    reach = process.handlers.get("SIGTERM")
    has_obeyed = not {"exit", "raise"}.isdisjoint(reach.effects) if reach else child.op is Op.IO
    return "SIGTERM" in process.caught_signals and not has_obeyed


def _sent(graph: WaitGraph, parent: Node, child: Node) -> tuple[Location | None, Basis] | None:
    """Return the user's line that had SIGTERM sent to a child, and how that is known."""
    if call := child.process.terminated:
        return graph.user_location(call.frames), Basis.RECORDED
    if find(parent.frames, Place.TERMINATES_CHILDREN):
        return graph.user_location(parent.frames), Basis.OWNER
    for frame in () if parent.process.probed else parent.user_frames[:1]:
        for made in own_calls(graph.snapshot, frame):
            if made.method == "terminate" and made.line <= frame.line:
                return graph.location_of(frame.file, made.line, frame.function), Basis.SOURCE
    return None


def _finding(graph: WaitGraph, node: Node, child: Node, sent_at: Location | None, basis: Basis) -> Finding:
    process = child.process
    in_parent = node.process.ignores_sigterm or "SIGTERM" in node.process.caught_signals
    is_inherited = graph.index.is_forked(process) and in_parent and not process.sigterm_set_from
    setters = (process, *graph.index.ancestors(process)) if is_inherited else (process,)
    set_at = next((graph.user_location(one.sigterm_set_from) for one in setters if one.sigterm_set_from), None)
    children = alike(graph, child)
    how = "ignores or blocks it" if process.ignores_sigterm else "has a handler for it"
    fixes = [
        Fix("wait with a timeout after terminate(), and then use the signal that nothing can catch:", "child.kill()")
    ]
    if is_inherited:
        where = f"next to where it is set{at(set_at)}" if set_at else "before the first is started"
        how += ", inherited through the fork"
        fixes.insert(0, Fix(f"give forked children the default back, {where}:", _RESET))
        fixes.append(Fix("set the handler only after the children have been started."))
    elif process.python and not set_at:
        restore = "signal.signal(signal.SIGTERM, signal.SIG_DFL)"
        fixes.insert(
            0, Fix("restore the default in the child, after it has started the library that changes it:", restore)
        )
    elif process.python and not process.ignores_sigterm:
        fixes.insert(
            0, Fix(f"have the child's handler{at(set_at)} end it, as a flag cannot while it waits:", "sys.exit(143)")
        )
    if node.library:
        # The join() is a library's.
        fixes = [fix for fix in fixes if fix.code != "child.kill()"] or fixes
    return finding(
        graph,
        RULE.name,
        node,
        f"terminate(){at(sent_at)} did not end {who(graph, children)}, and the parent waits for that.",
        basis=min(basis, graph.basis(node, child)),
        cause=f"waits for {who(graph, [child])}, which was sent SIGTERM and {how}",
        cause_at=set_at,
        also=[sent_at, graph.user_location(child.frames)],
        fixes=fixes,
    )


RULE = Rule(
    name="terminate-ignored",
    kind="hang",
    what="A parent joins a child that survived SIGTERM, most often through an inherited handler.",
    why="`terminate()` only sends SIGTERM, and a `Pool` calls it when its `with` block ends. A handler that saves a "
    "checkpoint or sets a flag on pre-emption is copied into every forked child, where it runs and returns. The child "
    "lives on, and `join()` never does.",
    recognised="A thread waits for a child that catches, ignores or blocks SIGTERM and has not begun to exit. The "
    "probe records each `terminate()`, and where the handler was set.",
    references=(
        (
            "Commander Spellbook: pool workers inherit a SIGTERM handler",
            "https://github.com/SpaceCowMedia/commander-spellbook-backend/pull/1204",
        ),
    ),
    match=match,
)
