"""Strongly connected components, without recursion: a chain can be thousands of threads long."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def components(nodes: Iterable[T], successors: Callable[[T], list[T]]) -> Iterator[set[T]]:
    """Yield the components that are reachable from some nodes (Gabow's path-based algorithm)."""
    position: dict[T, int] = {}
    done: set[T] = set()
    path: list[T] = []
    boundaries: list[int] = []
    pending: list[tuple[T, bool]] = [(node, False) for node in nodes]
    while pending:
        node, leaving = pending.pop()
        if leaving:
            if boundaries[-1] == position[node]:
                component = set(path[boundaries.pop() :])
                del path[position[node] :]
                done |= component
                yield component
        elif node not in position:
            position[node] = len(path)
            boundaries.append(len(path))
            path.append(node)
            pending.append((node, True))
            pending += [(successor, False) for successor in successors(node)]
        elif node not in done:
            while boundaries[-1] > position[node]:
                boundaries.pop()


def sink_components(nodes: Iterable[T], successors: Callable[[T], list[T]]) -> Iterator[set[T]]:
    """Yield the components that no edge leaves."""
    for component in components(nodes, successors):
        if all(successor in component for node in component for successor in successors(node)):
            yield component
