"""The user's lines that act on the resource which a thread waits on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.edges.queues import far_end
from hangdoctor.analyze.edges.uses import Access, accesses, are_spelled_alike, is_about
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.model.frames import Call
from hangdoctor.model.report import Location


class CallSite(NamedTuple):
    location: Location
    call: Call
    basis: Basis


def call_sites(graph: WaitGraph, waiter: Node, *methods: str) -> list[CallSite]:
    """Return the calls of some methods on what a thread waits on, in the order of the source."""
    found: dict[tuple[str, int, str], CallSite] = {}
    on_other_objects = set()
    for access, basis in _in_threads(graph, waiter, methods):
        key = access.file, access.call.line, access.call.method
        if basis and access.file in graph.snapshot.sources and (key not in found or basis > found[key].basis):
            found[key] = _site(graph, access.file, access.call, basis)
        elif access.resource:
            on_other_objects.add(key)
    if not any(site.basis >= Basis.REACHABLE for site in found.values()):
        # Code that no thread runs now was not traced, and only its names can be compared.
        for file, source in graph.snapshot.sources.items():
            for call in source.calls:
                key = file, call.line, call.method
                fits = call.method in methods and are_spelled_alike(waiter.resource.label, call.receiver)
                if fits and key not in on_other_objects:
                    basis = Basis.SOURCE if call.receiver == waiter.resource.label else Basis.GUESS
                    found.setdefault(key, _site(graph, file, call, basis))
    return [found[key] for key in sorted(found)]


def lines_calling(graph: WaitGraph, waiter: Node, *methods: str) -> list[Location]:
    return [site.location for site in call_sites(graph, waiter, *methods)]


def sentinel_line(graph: WaitGraph, waiter: Node) -> Location | None:
    """Return the last line that sends None on the queue which a thread reads."""
    sites = call_sites(graph, waiter, "put", "put_nowait", "send")
    return next((site.location for site in reversed(sites) if site.call.passes_none), None)


def _in_threads(graph: WaitGraph, waiter: Node, methods: tuple[str, ...]) -> Iterator[tuple[Access, Basis | None]]:
    index = graph.index
    for node in (waiter, *index.sharers(waiter), *index.left_behind(waiter.process)):
        for access in accesses(graph.snapshot, node, methods):
            yield access, is_about(waiter, far_end(waiter), node, access)


def _site(graph: WaitGraph, file: str, call: Call, basis: Basis) -> CallSite:
    return CallSite(graph.location_of(file, call.line, call.function), call, basis)
