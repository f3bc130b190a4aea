"""Judges one sample: is the job progressing, deadlocked, held, busy or idle?"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.bystanders import computes, innermost_loop, is_bystander
from hangdoctor.analyze.deaths import crashed_workers
from hangdoctor.analyze.edges.types import Edge
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.index import process_id
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.outside import LONGEST_TIMED_WAIT_S, is_left_to_outside, is_parked
from hangdoctor.analyze.routines import is_repeated_by_library, keeps_house
from hangdoctor.analyze.signals import TIMER_SIGNALS, is_in_alarm_handler, may_have_alarm
from hangdoctor.analyze.waits.cuda import runs_kernel
from hangdoctor.analyze.waits.traits import TRAITS, Trait, has
from hangdoctor.analyze.waits.types import Timeout
from hangdoctor.libraries.known.torch_distributed import GLOO_TRANSPORT_PREFIX
from hangdoctor.model.cluster import is_local
from hangdoctor.model.snapshot import ChainState
from hangdoctor.model.waits import Op, ResourceType, Role

# A loop that sleeps less than this at a time is polling, whatever the stall timeout.
POLL_S = 2.5
_RESPAWNERS = (Role.POOL_HANDLER, Role.HELPER)


class Judgement(NamedTuple):
    state: ChainState
    # For `progressing`: what counted.
    sign: str = ""


def judge(graph: WaitGraph, *, prompts_are_held: bool, with_proofs: bool = True) -> Judgement:
    """Return the state of the best-off training thread, except that a proof outranks all."""
    if graph.starts and all(node.op is Op.STOPPED for node in graph.starts) and not _waits_for_stopped(graph):
        return Judgement("held")
    if with_proofs and is_deadlocked(graph):
        return Judgement("deadlocked")
    respawning = _respawning(graph)
    chain = [node for node in working_chain(graph) if not node.gone and node not in respawning]
    held = [node for node in (*chain, *graph.mains) if _is_held(node, prompts_are_held)]
    if any(not node.process.outside for node in held):
        return Judgement("held")
    off_chain = [node for node in _may_be_awaited(graph, chain) if node not in respawning]
    others = _without_bystanders(graph, off_chain)
    signs = [(node, _progress_on_chain(graph, node)) for node in chain]
    signs += [(node, _progress_off_chain(graph, node)) for node in others]
    signs += [(node, "item") for node in off_chain if _is_the_jobs_server(graph, node)]
    if sign := next((sign for node, sign in signs if sign and not node.process.outside), ""):
        return Judgement("progressing", sign)
    # A server outside the job may be getting on with other clients' requests.
    busy = (
        bool(held)
        or any(sign for _, sign in signs)
        or any(
            _is_working(graph, node) or _prints(graph, node, chain) or is_left_to_outside(graph, node) for node in chain
        )
    )
    return Judgement("busy" if busy or any(_does_real_work(graph, node) for node in others) else "idle")


def is_deadlocked(graph: WaitGraph) -> bool:
    """Return whether a training thread is proven stuck, in a way that is not just being parked until the job ends."""
    stuck = [node for node in graph.starts if node in graph.deadlocked]
    if stuck and all(node in graph.deadlocked or node.role is Role.LAUNCHER for node in graph.mains):
        # A main thread may wait for ever on purpose, while another does the work.
        others = [node for node in graph.index.live if node not in graph.deadlocked and not node.idle]
        works = any(_does_real_work(graph, node) for node in _without_bystanders(graph, others))
        if not works and not is_parked(graph):
            return True
    return any(node.op is Op.LOCK and node in graph.deadlocked for node in graph.reach(stuck))


def may_wait_for_machines(graph: WaitGraph, *, launched_apart: bool = False) -> bool:
    """Return whether the job waits for ranks that may be at work, or on their way, on another machine."""
    for node in graph.ranks.waiters:
        address = node.process.rendezvous.address if node.process.rendezvous else ""
        meets_here = node.resource.type is ResourceType.RENDEZVOUS and not launched_apart and is_local(address)
        if not meets_here and node in graph.chain and graph.ranks.waits_outside(node):
            return True
    return False


def may_be_only_slow(graph: WaitGraph) -> bool:
    """Return whether an idle job waits for something that time may yet bring: a timer, or the world outside."""
    for node in graph.chain:
        if node.gone or node.idle or not graph.is_root(node):
            continue
        stuck_in_handler = node.op is Op.LOCK and is_in_alarm_handler(graph.snapshot, node)
        if _waits_for_outside(graph, node) or (may_have_alarm(graph.snapshot, node.process) and not stuck_in_handler):
            return True
    return False


def awaits_silent_peer(graph: WaitGraph) -> bool:
    """Return whether a job only waits for I/O that does not come. A timeout, or a peer at work, makes it `busy`."""
    chain = [node for node in working_chain(graph) if is_the_jobs(node)]
    calls = [node for node in chain if node.op is Op.IO]
    return bool(calls) and not any(map(_gets_replies, calls)) and not any(computes(graph, node) for node in chain)


def is_the_jobs(node: Node) -> bool:
    """Return whether a thread is alive, part of the job, and no library's that waits for work."""
    return not (node.gone or node.idle or node.process.outside)


def _gets_replies(node: Node) -> bool:
    if not (activity := node.activity):
        return False
    silences = [file.silent_s for file in node.wait.files if file.silent_s is not None]
    # Only TCP tells when data last moved.
    has_traffic = min(silences) < activity.seconds if silences else activity.wakeups > 0
    return has_traffic or activity.moved or activity.written > 0


def is_polling(graph: WaitGraph, node: Node) -> bool:
    """Return whether a thread repeats a short timed wait in a loop that has no end of its own."""
    # A sleep that leaves no room for two turns within the stall timeout is waited out.
    longest_s = max(POLL_S, (graph.snapshot.watch.stall_timeout_s or 0) / 2)
    return (_remaining_s(node) <= longest_s or _polls_child(graph, node)) and (
        _loops_for_ever(node) or is_repeated_by_library(graph, node)
    )


def _waits_for_outside(graph: WaitGraph, node: Node) -> bool:
    alone = not graph.blockers(node)
    if node.op is Op.FILE_LOCK:
        return alone and any(lock.holder_pid for lock in node.process.file_locks)
    in_one_timed_wait = node.wait.timed and not node.wait.polling and not is_polling(graph, node)
    external = has(node.op, Trait.EXTERNAL) or node.op is Op.COLLECTIVE
    return in_one_timed_wait or (alone and external) or is_left_to_outside(graph, node)


def _remaining_s(node: Node) -> float:
    return (node.thread.syscall.remaining_s if node.thread.syscall else None) or 0.0


def _loops_for_ever(node: Node) -> bool:
    if node.op is Op.FILE_LOCK:
        return not (node.wait.timeout is Timeout.TIMED and node.wait.basis is Basis.SOURCE)
    if node.wait.polling:
        return True
    if not node.user_frames:
        in_library_thread = bool(node.frames) and not node.thread.main and not node.thread.runs_on
        return in_library_thread and node.op is not Op.SIGNAL
    loop = innermost_loop(node)
    return (node.op is Op.EVENT_LOOP and not node.thread.main) or bool(loop and loop.open_ended)


def _polls_child(graph: WaitGraph, node: Node) -> bool:
    """Return whether a thread keeps checking on live workers, whose state is then the one that counts."""
    return has(node.op, Trait.JOINS) and node.wait.timed and any(not other.gone for other in graph.blockers(node))


def _waits_for_stopped(graph: WaitGraph) -> bool:
    """Return whether the command's own Python process is awake, and so waits for a part that someone stopped."""
    return any(node.frames and node.op is not Op.STOPPED for node in graph.mains)


def _is_held(node: Node, prompts_are_held: bool) -> bool:
    if node.op is Op.INPUT:
        files = node.wait.files or tuple(file for fd, file in node.process.files.items() if fd == 0)
        return prompts_are_held and any(file.kind == "terminal" for file in files)
    return node.op is Op.OUTPUT


def _respawning(graph: WaitGraph) -> set[Node]:
    """Return the threads that only make the next try of a worker that keeps dying."""
    found: set[Node] = set()
    waiters = graph.waiting(Op.POOL, Op.GET, Op.FUTURE, Op.SLEEP, Op.PROCESS)
    for waiter in {process_id(node.process): node for node in waiters if not node.idle}.values():
        if dead := crashed_workers(graph, waiter):
            since = min(other.process.started_at or 0.0 for other in dead)
            for process in graph.index.family(waiter.process):
                reborn = process is not waiter.process and (process.started_at or 0.0) >= since
                found.update(node for node in graph.index.threads(process) if reborn or node.role in _RESPAWNERS)
    return found


def working_chain(graph: WaitGraph) -> Iterable[Node]:
    """Return the wait chain, less the bystanders that only a broad edge, such as to a whole process, leads to."""

    def counts(edge: Edge) -> bool:
        blocker = edge.blocker
        is_broad = edge.basis < Basis.REACHABLE and not blocker.thread.main and blocker.role is Role.THREAD
        return not (is_broad and not has(edge.waiter.op, Trait.OWNERLESS) and is_bystander(graph, blocker))

    return graph.reach(graph.starts, counts)


def _may_be_awaited(graph: WaitGraph, chain: list[Node]) -> list[Node]:
    """Return the threads off the chain whose work may yet be what it waits for."""
    ends_early = any(node.op is not Op.RUNNING and not graph.blockers(node) for node in chain)
    # Where ranks only wait for each other, another thread of theirs may yet answer the call or join the collective.
    among_ranks = any(
        node.op is Op.COLLECTIVE and graph.is_root(node) and not graph.ranks.clashes(node) for node in chain
    )
    if ends_early or among_ranks or any(has(node.op, Trait.UNTRACEABLE) for node in chain):
        candidates: Iterable[Node] = graph.index.live
    else:
        # Native threads do the work of the Python thread that called them.
        processes = {process_id(node.process): node.process for node in chain}.values()
        natives = (
            other for process in processes for other in graph.index.threads(process) if other.role is Role.NATIVE
        )
        candidates = dict.fromkeys((*graph.reach(graph.mains), *natives))
    on_chain = set(chain)
    return [node for node in candidates if node not in on_chain and not node.gone]


def _without_bystanders(graph: WaitGraph, nodes: list[Node]) -> list[Node]:
    bystanders = {node for node in nodes if node.role is not Role.NATIVE and is_bystander(graph, node)}
    # A monitor may run a program, such as nvidia-smi, at each turn.
    runners = [node for node in bystanders if node.op is Op.PROCESS and node.wait.untimed]
    programs = {child.process.pid for node in runners for child in graph.blockers(node)}
    return [node for node in nodes if node not in bystanders and node.process.pid not in programs]


def _progress_on_chain(graph: WaitGraph, node: Node) -> str:
    activity = node.activity
    if activity is None:
        return ""
    if activity.transferred > (activity.presumed if node in graph.spinning else 0):
        return "data read or written"
    if activity.counted.items or activity.answered or (node.op is Op.ACCEPT and activity.written and not node.idle):
        return "item"
    if activity.imported:
        return "import"
    if activity.new_lines:
        return "new line"
    return "output" if node in graph.starts and computes(graph, node) and activity.written else ""


def _progress_off_chain(graph: WaitGraph, node: Node) -> str:
    activity = node.activity
    if activity is None:
        return ""
    if node.role is Role.NATIVE:
        moves_data = activity.transferred and node.thread.os_name.startswith(GLOO_TRANSPORT_PREFIX)
        return "data read or written" if moves_data else ""
    if activity.transferred or activity.imported or computes(graph, node):
        return _progress_on_chain(graph, node)
    return ""


def _is_the_jobs_server(graph: WaitGraph, node: Node) -> bool:
    """In a job that trains, a thread that answers requests is a status page. In any other, it may be the job."""
    activity = node.activity
    answered = activity and (activity.answered or (node.op is Op.ACCEPT and activity.counted.items))
    return bool(answered and node.role is Role.THREAD and is_parked(graph))


def _is_working(graph: WaitGraph, node: Node) -> bool:
    activity = node.activity
    if computes(graph, node) or _waits_for_kernel(graph, node):
        return True
    if node.idle or node.role is Role.LAUNCHER or is_polling(graph, node):
        return False
    gets_replies = node.op is Op.IO or node.resource.type is ResourceType.RPC
    if activity and (activity.moved or (gets_replies and activity.wakeups and not node.wait.timed)):
        return True
    return node.op is Op.SLEEP or (node.wait.timed and _remaining_s(node) <= LONGEST_TIMED_WAIT_S)


def _waits_for_kernel(graph: WaitGraph, node: Node) -> bool:
    """Return whether a thread waits for a device that may be doing honest work, or may be computing itself."""
    if node.op is Op.COLLECTIVE and node.wait.collective and node.wait.collective.backend == "nccl":
        # Every rank may have enqueued it, and one still be at the kernels before it.
        group = graph.ranks.group(node)
        return node.wait.basis is Basis.GUESS or (not group.absent and not group.unseen and runs_kernel(node))
    if node.op is not Op.GPU or not runs_kernel(node):
        return False
    # Without the recorder this may be NCCL's wait for a rank that is stuck elsewhere. That rank's state then counts.
    on_nccl = node.process.group and "nccl" in node.process.group.backend and not node.process.recorded
    return not (on_nccl and graph.index.once("a rank is elsewhere", lambda: _has_rank_elsewhere(graph)))


def _has_rank_elsewhere(graph: WaitGraph) -> bool:
    standing = graph.ranks.standing
    return any(not node.gone and node.op is not Op.GPU and not has(node.op, Trait.ON_RANKS) for node in standing)


def _prints(graph: WaitGraph, node: Node, chain: list[Node]) -> bool:
    # Each call on a Manager's proxy is a write too.
    if not (node.activity and node.activity.written) or node.idle or node.resource.proxied:
        return False
    if node.thread.main and node.wait.untimed and not TIMER_SIGNALS.isdisjoint(node.process.handlers):
        # The handler of an interval timer runs on this thread, in the middle of its wait.
        return False
    loop = innermost_loop(node)
    if not (_polls_child(graph, node) and is_polling(graph, node) and loop):
        return True
    # What it prints is only that it still waits, unless the same loop gives its workers what they wait for.
    needed = {method for other in chain if other is not node for method in TRAITS[other.op].ended_by}
    return any(call.method in needed for call in loop.calls)


def _does_real_work(graph: WaitGraph, node: Node) -> bool:
    """Return whether a thread that is off the chain, and no bystander, works."""
    plumbing = node.role is Role.LAUNCHER or (node.role in (Role.MANAGER, Role.POOL_HANDLER) and not node.user_frames)
    parked = node.op is Op.SLEEP and _remaining_s(node) > LONGEST_TIMED_WAIT_S
    reports_for_watcher = node.wait.timed and node.activity is not None and bool(node.activity.written)
    if keeps_house(graph, node):
        return False
    return not plumbing and not parked and (reports_for_watcher or _is_working(graph, node))
