"""Narrows down who may end a wait, so that thousands of waiting threads are not each compared with all the others."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from hangdoctor.analyze.edges.uses import Access, last_name
from hangdoctor.analyze.nodes import Node
from hangdoctor.model.waits import ResourceId

# Threads that rest at one line in one wait lead to the same roots, and edges among all of them would be N * N.
_MAX_IN_SAME_WAIT = 16


class Candidates:
    """Some threads, each filed under the keys by which a waiter may look for it."""

    def __init__(self, nodes: Iterable[Node], keys_of: Callable[[Node], Iterable[Hashable]]) -> None:
        self._nodes = list(nodes)
        self._positions: dict[Hashable, list[int]] = defaultdict(list)
        in_same_wait: Counter[Hashable] = Counter()
        for position, node in enumerate(self._nodes):
            wait = _wait_of(node)
            for key in set(keys_of(node)):
                in_same_wait[key, wait] += 1
                if in_same_wait[key, wait] <= _MAX_IN_SAME_WAIT:
                    self._positions[key].append(position)

    def under(self, keys: Iterable[Hashable]) -> list[Node]:
        """Return the threads that have any of some keys, in the order in which they were given."""
        positions = {position for key in keys for position in self._positions.get(key, ())}
        return [self._nodes[position] for position in sorted(positions)]


def access_keys(accesses: Iterable[Access]) -> Iterator[Hashable]:
    """Yield the keys of a thread that makes some calls."""
    for access in accesses:
        name = last_name(access.call.receiver)
        yield access.resource or ("unread", name)
        yield "named", name


def wait_keys(waiter: Node, awaited: ResourceId | None) -> list[Hashable]:
    """Return the keys of every call that `is_about` can tie to a wait."""
    name = last_name(waiter.resource.label)
    return [awaited, ("unread", name)] if awaited else [("named", name)]


def _wait_of(node: Node) -> Hashable:
    """Return what is equal for threads that can stand for each other. One that has woken may have done work."""
    resource, activity = node.resource.id, node.thread.activity
    if not resource or not node.wait.untimed or (activity and (activity.wakeups or activity.cpu_s)):
        return node
    lines = tuple((frame.file, frame.line) for frame in node.frames)
    return node.op, lines, resource, resource.is_shared or node.process.pid
