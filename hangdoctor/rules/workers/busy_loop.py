"""A loop spins or retries without getting anywhere."""

from __future__ import annotations

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.bystanders import computes
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.retries import fails_again_and_again, swallowed_by
from hangdoctor.findings.hangs import at, finding
from hangdoctor.findings.libraries import advice, library_function, polling_in_library, users_call
from hangdoctor.findings.rule import Rule
from hangdoctor.findings.wording import plural
from hangdoctor.libraries.frames import is_third_party, matches_regex, package_of
from hangdoctor.model.frames import Frame
from hangdoctor.model.history import Swallowed
from hangdoctor.model.report import Finding, Fix, Location
from hangdoctor.model.units import duration
from hangdoctor.model.waits import Op
from hangdoctor.rules.locks.gil_held import REGEX_FIX

# Up to this many exceptions in one look, a loop's wake-ups give the better count.
_FEW = 3


def match(graph: WaitGraph) -> Finding | None:
    # One look cannot tell a loop that spins from one that works.
    if graph.snapshot.origin == "text":
        return None
    for node in graph.chain:
        spinning = node.op in (Op.RUNNING, Op.GIL) or (node.wait.polling and computes(graph, node))
        looping = spinning or (node.op is Op.SLEEP and not node.resource.awaited) or fails_again_and_again(graph, node)
        polls_for_another = node.wait.polling and not graph.is_root(node)
        if looping and not polls_for_another and (found := _finding(graph, node, spinning)):
            return found
    return None


def match_in_library(graph: WaitGraph) -> Finding | None:
    """Match a package's loop that sleeps and asks again, with no exception to show for it."""
    for node, call in polling_in_library(graph):
        summary = f"{users_call(node)} sleeps and asks again inside {call.name}, without getting anywhere."
        fix = Fix(f"give {call.name} a timeout or a number of attempts, and check on whatever it waits for.")
        return finding(
            graph, RULE.name, node, summary, basis=Basis.GUESS, evidence=[library_function(node)], fixes=[fix]
        )
    return None


def _finding(graph: WaitGraph, node: Node, spinning: bool) -> Finding | None:
    loops = [(frame, loop) for frame in node.frames for loop in frame.loops if frame.user or not node.user_frames]
    swallowed = swallowed_by(graph, node)
    # A library that retries for the user has its loop below the user's line.
    retries = [(f, loop) for f in node.frames for loop in f.loops if loop.catches and is_third_party(f) and swallowed]
    endless = next(((frame, loop) for frame, loop in (*retries, *loops) if loop.open_ended), None)
    endless = next((pair for pair in loops if pair[1].open_ended and pair[1].catches), endless)
    if spinning and matches_regex(node.thread.frames) and node.thread.activity and not node.thread.activity.moved:
        return finding(
            graph,
            RULE.name,
            node,
            "one regular expression has been matching all along.",
            basis=Basis.SOURCE,
            fixes=[REGEX_FIX],
        )
    moving = bool(node.thread.activity and node.thread.activity.moved)
    may_be_in_loop = computes(graph, node) and node.user_frames and (loops or moving)
    if not endless and not may_be_in_loop and not fails_again_and_again(graph, node):
        return None
    frame, loop = endless or (loops[0] if loops else (None, None))
    head = graph.location_of(frame.file, loop.line, frame.function) if frame and loop else None
    if swallowed:
        return _swallowed_finding(graph, node, swallowed, frame, head, Basis.SOURCE if endless else Basis.GUESS)
    handled = " or ".join(loop.catches[:3]) if loop else ""
    return finding(
        graph,
        RULE.name,
        node,
        f"a loop {'spins' if spinning else 'sleeps and retries'} without making progress.",
        cause="goes round this loop" if head else "",
        cause_at=head,
        also=[graph.location(frame) if frame else None],
        evidence=[f"The loop catches {handled} and goes on, though it was not seen doing so." if handled else ""],
        fixes=[
            Fix(
                "bound the loop, and raise when it runs out, to see why it never succeeds:",
                "for attempt in range(100):",
            ),
            Fix("if this is honest work that takes this long, raise --busy-timeout or call hangdoctor.progress()."),
        ],
        basis=Basis.SOURCE if endless else Basis.GUESS,
    )


def _swallowed_finding(
    graph: WaitGraph, node: Node, swallowed: Swallowed, frame: Frame | None, head: Location | None, basis: Basis
) -> Finding:
    package = package_of(frame) if frame and is_third_party(frame) else ""
    raised_at = graph.user_location(swallowed.frames)
    remove = Fix(f"remove what causes the {swallowed.type}{at(raised_at)}: trying again does not.")
    if package:
        bound = Fix(f"tell {package} to give up after some attempts, so that the error is raised.")
    else:
        bound = Fix("bound the loop, and raise the error when it runs out:", "for attempt in range(100):")
    return finding(
        graph,
        RULE.name,
        node,
        f"{package or 'a loop'} keeps catching {swallowed.type} and trying again.",
        cause=f"catches the {swallowed.type} that comes from here" if raised_at else "goes round this loop",
        cause_at=raised_at or (None if package else head),
        also=[None if package else head],
        evidence=[f"{swallowed.type}: {swallowed.message}" if swallowed.message else "", _how_often(node, swallowed)],
        fixes=[] if advice(graph, RULE.name, [node]) else [remove, bound],
        basis=basis,
    )


def _how_often(node: Node, swallowed: Swallowed) -> str:
    if swallowed.times > _FEW:
        return f"It was caught at least {swallowed.times:,} times in {duration(swallowed.seconds)}."
    if node.activity and node.activity.in_stall:
        wakeups, seconds = node.activity.in_stall
        return f"The loop has woken {plural(wakeups, 'time')} in the last {duration(seconds)}, to try again."
    return ""


RULE = Rule(
    name="busy-loop",
    kind="hang",
    what="A loop spins or retries for ever without progress.",
    why="A retry that can never succeed, rejection sampling with no valid sample, or cycling over an empty loader "
    "keeps a core busy or sleeps on, and looks alive from outside.",
    recognised="The thread at the end of the wait chain keeps to the same lines inside a loop with no bound. An "
    "endless loop cannot be told from a long one, so a loop that computes is reported only after the busy timeout, "
    "and never as proven. Then the thread is read from outside for a second, for the exception that it handles or "
    "keeps in a variable.",
    references=(
        ("RecBole: negative sampling loops for ever", "https://github.com/RUCAIBox/RecBole/issues/2193"),
        ("Villa: a patch retry hangs workers", "https://github.com/ScrollPrize/villa/issues/1482"),
    ),
    match=match,
    after_hang=(match_in_library,),
)
