"""The ranks of a job, and the edges between them: a collective waits for the members that have not entered it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.edges.operations import (
    answers,
    contradicting,
    is_point_to_point,
    same_operation,
    same_turn,
    size_of,
)
from hangdoctor.analyze.edges.types import Edge, edges_to
from hangdoctor.analyze.index import ThreadIndex, process_id
from hangdoctor.analyze.nodes import Node, has_ended
from hangdoctor.analyze.waits.autograd import hook_threads
from hangdoctor.analyze.waits.collectives import operation_family
from hangdoctor.analyze.waits.rpc import serving_threads
from hangdoctor.analyze.waits.traits import Trait, has
from hangdoctor.model.snapshot import Process
from hangdoctor.model.waits import Op, ResourceType, Role

# Of ranks that wait alike, one has an edge to every absentee and the others to this many, so edges stay linear.
_SHARED_EDGES = 4
_LARGEST_WORLD = 1 << 20


class CollectiveGroup(NamedTuple):
    """One collective or rendezvous: who waits in it, who is elsewhere, and the ranks that the snapshot lacks."""

    waiters: list[Node]
    absent: list[Node]
    unseen: list[int]


class Ranks:
    def __init__(self, index: ThreadIndex) -> None:
        self._index = index
        self._groups: dict[Hashable, CollectiveGroup] = {}

    @cached_property
    def waiters(self) -> list[Node]:
        """Return the threads that wait for other ranks, by rank."""
        waiting = (node for node in self._index.live if has(node.op, Trait.ON_RANKS))
        return sorted(waiting, key=lambda node: node.process.rank or 0)

    @cached_property
    def members(self) -> list[Process]:
        """Return the ranks of the present attempt, with those that have ended. A restart replaces every rank."""
        known = [process for process in self._index.snapshot.processes if process.rank is not None]
        live = [process for process in known if not has_ended(process)]
        taken = {process.rank for process in live}
        ended = {p.rank: p for p in sorted(known, key=lambda p: p.started_at or 0) if p.rank not in taken}
        size = max((process.world_size or 0 for process in live), default=0) or _LARGEST_WORLD
        found = [*live, *(p for p in ended.values() if (p.rank or 0) < size and not self._is_replaced(p))]
        return sorted(found, key=lambda process: process.rank or 0) + list(self._unnumbered())

    @cached_property
    def standing(self) -> list[Node]:
        """Return the threads that stand for the ranks, by rank."""
        return [node for process in self.members for node in self.standing_for(process)]

    def standing_for(self, process: Process) -> list[Node]:
        """Return the threads that issue a rank's collectives: its training threads, or else its main thread."""
        threads = self._index.threads(process)
        own = [node for node in threads if node.trains and not node.idle] or self._index.leaders(process)
        return [n for node in own for n in (hook_threads(self._index, node) if node.op is Op.BACKWARD else [node])]

    def edges(self, node: Node) -> list[Edge]:
        return edges_to(node, self.blockers(node), Basis.SOURCE if node.process.rank is None else Basis.RECORDED)

    def blockers(self, node: Node) -> list[Node]:
        group = self.group(node)
        return group.absent if node is group.waiters[0] else group.absent[:_SHARED_EDGES]

    def group(self, node: Node) -> CollectiveGroup:
        """Return the collective or rendezvous that a thread waits in."""
        key = self._key(node)
        if key not in self._groups:
            self._groups[key] = self._gather(self._alike[key])
        return self._groups[key]

    def waits_outside(self, node: Node) -> bool:
        """Return whether a thread waits only for ranks, or for machines, that the snapshot does not cover."""
        if not has(node.op, Trait.ON_RANKS):
            return False
        group = self.group(node)
        return node.role is Role.LAUNCHER or (bool(group.unseen) and not group.absent)

    def clashes(self, node: Node) -> bool:
        """Return whether the recorder shows another member in a different operation under the same number."""
        own = node.wait.collective
        if own is None or own.sequence is None:
            return False
        return any(contradicting(own, other.process.collectives) for other in self.blockers(node)[:_SHARED_EDGES])

    def _key(self, node: Node) -> Hashable:
        entry = node.wait.collective
        if entry is None:
            return node.resource.type, node.role is Role.LAUNCHER
        place = [(frame.file, frame.line) for frame in node.user_frames[:1] if entry.sequence is None]
        # Each rank has its own sends and receives under way.
        poster = process_id(node.process) if entry.backend and is_point_to_point(entry) else None
        operation = entry.operation, entry.members, size_of(entry), poster
        return self._world(node.process), entry.group, entry.sequence, *operation, *place

    @cached_property
    def _alike(self) -> dict[Hashable, list[Node]]:
        alike: dict[Hashable, list[Node]] = defaultdict(list)
        for node in self.waiters:
            alike[self._key(node)].append(node)
        return alike

    def _world(self, process: Process) -> str:
        """Tell apart the groups of a command that runs several jobs. Machines may spell one address differently."""
        return process.rendezvous.address if process.rendezvous and self._has_twins else ""

    @cached_property
    def _has_twins(self) -> bool:
        return any(len(processes) > 1 for rank, processes in self._by_rank.items() if rank is not None)

    @cached_property
    def _by_rank(self) -> dict[int | None, list[Process]]:
        by_rank: dict[int | None, list[Process]] = defaultdict(list)
        for process in self.members:
            by_rank[process.rank].append(process)
        return dict(by_rank)

    def _is_replaced(self, process: Process) -> bool:
        """Return whether a rank had ended before its launcher started any of those that live now."""
        ended_at = process.ending.at if process.ending else None
        siblings = self._index.children(parent) if (parent := self._index.parent(process)) else []
        starts = [other.started_at or 0 for other in siblings if other.rank is not None and not has_ended(other)]
        return bool(ended_at and starts and ended_at < min(starts))

    def _unnumbered(self) -> Iterator[Process]:
        """Yield the ranks that have no number: those of a dump, and those that never reached `init_process_group`."""
        index = self._index
        waiting = [node.process for node in self.waiters if node.role is not Role.LAUNCHER]
        programs = {(p.node, p.parent, p.target, _script(p)) for p in waiting if p.rank is None or p.target}
        born = min((process.started_at or 0 for process in waiting), default=0)
        for process in index.snapshot.processes if programs else ():
            if process.rank is None and (process.node, process.parent, process.target, _script(process)) in programs:
                current = not (process.ending and process.ending.at and process.ending.at < born - 1)
                if current and any(node.role is Role.MAIN for node in index.threads(process)[:1]):
                    yield process

    def _gather(self, waiters: list[Node]) -> CollectiveGroup:
        first = waiters[0]
        if first.role is Role.LAUNCHER or first.resource.type is ResourceType.EXIT_BARRIER:
            return CollectiveGroup(waiters, [], [])
        entry, world = first.wait.collective, self._world(first.process)
        if entry and entry.backend and entry.members and is_point_to_point(entry):
            return self._exchange(first)
        numbers = (
            entry.members if entry and entry.members else range(min(first.process.world_size or 0, _LARGEST_WORLD))
        )
        unseen = [rank for rank in numbers if rank not in self._by_rank]
        if entry and entry.members:
            others = [p for rank in (*entry.members, None) for p in self._by_rank.get(rank, ())]
        else:
            # A rank with no number yet is one of the unseen only while some are.
            others = [p for p in self.members if p.rank is not None or unseen or not numbers]
        inside = {process_id(node.process) for node in waiters if not (entry and is_point_to_point(entry))}
        others = [p for p in others if process_id(p) not in inside and p is not first.process]
        others = [p for p in others if entry is None or self._world(p) == world]
        absent = [p for p in others if not self._has_entered(p, first)]
        if (
            entry
            and entry.sequence is None
            and not absent
            and not unseen
            and operation_family(entry.operation) != "barrier"
        ):
            # The same operation at another line may be for another group, or for another tensor.
            absent = [process for process in others if not process.recorded]
        nodes = [node for process in absent for node in self.standing_for(process)]
        if first.resource.type is ResourceType.RPC:
            nodes = [*(node for node in serving_threads(self._index) if node not in waiters), *nodes]
        unseen = unseen[sum(process.rank is None for process in others) :]
        return CollectiveGroup(waiters, sorted(nodes, key=lambda node: has(node.op, Trait.ON_RANKS)), unseen)

    def _exchange(self, waiter: Node) -> CollectiveGroup:
        """Return whom a rank's recorded sends and receives wait for: the peers that have not posted the other half."""
        own = [e for e in waiter.process.collectives if not e.finished and e.members and is_point_to_point(e)]
        peers = [(entry, peer) for entry in own for peer in self._by_rank.get(entry.members[0], ())]
        late = (p for entry, p in peers if not any(answers(entry, waiter.process.rank, e) for e in p.collectives))
        unseen = sorted({entry.members[0] for entry in own} - self._by_rank.keys())
        return CollectiveGroup([waiter], list(dict.fromkeys(n for p in late for n in self.standing_for(p))), unseen)

    def _has_entered(self, process: Process, waiter: Node) -> bool:
        own = waiter.wait.collective
        waits = [node for node in self._index.threads(process) if has(node.op, Trait.ON_RANKS)]
        if own is None:
            # With NCCL, a rank gets through `init_process_group` before the others have come.
            return bool(waits)
        if is_point_to_point(own) or own.operation in ("store", "rpc"):
            return False
        if own.sequence is not None and process.recorded:
            if turn := same_turn(own, process.collectives):
                return any(same_operation(own, entry) for entry in turn)
            pending = (entry for entry in process.collectives if entry.group == own.group and not entry.finished)
            return any((entry.sequence or 0) > own.sequence for entry in islice(pending, 1))
        entries = filter(None, (node.wait.collective for node in waits))
        return any(same_operation(own, entry) for entry in entries)


def _script(process: Process) -> str:
    return "" if process.target else next((word for word in process.command if word.endswith(".py")), "")
