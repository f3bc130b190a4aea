"""A snapshot as a wait-for graph, followed from the training threads to its roots."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from functools import cached_property

from hangdoctor.analyze import deadlock
from hangdoctor.analyze.edges import blockers
from hangdoctor.analyze.edges.ranks import RANK_WAITS, Ranks
from hangdoctor.analyze.frames import find, function_of, user_frames
from hangdoctor.analyze.index import ThreadIndex
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.roles import Role
from hangdoctor.analyze.scc import sink_components
from hangdoctor.analyze.waits import collectives, cuda, refine
from hangdoctor.analyze.waits.types import Op
from hangdoctor.model.frames import Frame
from hangdoctor.model.report import Location
from hangdoctor.model.snapshot import Snapshot

# Waits that no particular thread owes an end to.
OPEN_KINDS = (Op.GET, Op.PUT, Op.TASKS, Op.SIGNAL, Op.FUTURE, Op.SEMAPHORE, Op.EVENT_LOOP)
_EXIT_SITES = (
    "threading:_shutdown",
    "threading:_exitfunc",
    "weakref:_exitfunc",
    "multiprocessing.util:_exit_function",
    "concurrent.futures.thread:_python_exit",
    "concurrent.futures.process:_python_exit",
    "joblib.externals.loky.process_executor:_python_exit",
)


class WaitGraph:
    """Everything is worked out on first use, and only for the threads that are asked about."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._blockers: dict[Node, list[Node]] = {}

    @cached_property
    def index(self) -> ThreadIndex:
        index = ThreadIndex(self.snapshot)
        refine.settle(index)
        collectives.settle(index)
        cuda.settle(index)
        return index

    @cached_property
    def ranks(self) -> Ranks:
        return Ranks(self.index)

    def blockers(self, node: Node) -> list[Node]:
        """Return whom a thread waits for, on evidence."""
        if node not in self._blockers:
            for_ranks = node.kind in RANK_WAITS
            self._blockers[node] = self.ranks.blockers(node) if for_ranks else blockers.blockers(self.index, node)
        return self._blockers[node]

    @cached_property
    def mains(self) -> list[Node]:
        """Return the main threads of the processes that the command started as."""
        processes = self.snapshot.processes
        tops = [process for process in processes if not self.index.parent(process)]
        roots = [process for process in tops if process.pid in self.snapshot.roots] or tops
        return [node for process in roots for node in self.index.leaders(process) if not node.gone]

    @cached_property
    def starts(self) -> list[Node]:
        """Return the training threads, or the main threads while there are none. Every rank counts as training."""
        training = [node for node in self.index.live if node.trains and not node.idle]
        ranks = (node for process in self.ranks.members for node in self.ranks.standing_for(process) if node.frames)
        return list(dict.fromkeys((*(training or self.mains), *(node for node in ranks if not node.gone))))

    @cached_property
    def chain(self) -> dict[Node, Node | None]:
        """Return every node that the job waits for, nearest first, each with the one that waits for it."""
        # A rank that others wait for is reached through them, so that a report tells of both.
        waiters = [node for node in self.starts if node.kind in RANK_WAITS]
        awaited = {other for node in waiters for other in self.blockers(node)}
        chain: dict[Node, Node | None] = {}
        for starts in ([node for node in waiters if node not in awaited], waiters, self.starts):
            chain |= {node: waiter for node, waiter in self.reach(starts).items() if node not in chain}
        # What the main thread waits for matters too, but is blamed last.
        return chain | {node: waiter for node, waiter in self.reach(self.mains).items() if node not in chain}

    @cached_property
    def suspects(self) -> dict[Node, Node | None]:
        """Return the chain, and then those who might be who an open wait is for where the evidence names nobody."""
        found = dict(self.chain)
        for waiter in self.chain:
            if (waiter.kind in OPEN_KINDS or waiter.wait.polling) and not waiter.idle and not self.blockers(waiter):
                guesses = [o for o in blockers.in_reach(self.index, waiter) if not o.idle and o not in found]
                found |= {node: via or waiter for node, via in self.reach(guesses).items() if node not in found}
        return found

    def reach(self, starts: Iterable[Node]) -> dict[Node, Node | None]:
        found: dict[Node, Node | None] = dict.fromkeys(starts)
        pending = deque(found)
        while pending:
            waiter = pending.popleft()
            for node in self.blockers(waiter):
                if node not in found:
                    found[node] = waiter
                    pending.append(node)
        return found

    def path_to(self, node: Node) -> list[Node]:
        """Return the shortest way from a training thread to a node."""
        path = [node]
        while (waiter := self.suspects.get(path[-1])) and waiter not in path:
            path.append(waiter)
        return path[::-1]

    def waiting(self, *kinds: Op) -> Iterator[Node]:
        """Yield the nodes of the chain that are in some kinds of wait."""
        return (node for node in self.chain if node.kind in kinds)

    def is_root(self, node: Node) -> bool:
        """Return whether a wait is no victim of another: every live thread that it waits for waits for it in turn."""
        return node in self._roots

    @cached_property
    def _roots(self) -> set[Node]:
        def live_blockers(node: Node) -> list[Node]:
            return [other for other in self.blockers(node) if not other.gone and not other.idle]

        return {node for component in sink_components(self.chain, live_blockers) for node in component}

    @cached_property
    def deadlocked(self) -> set[Node]:
        """Return the threads of which it is proven that they can never move again."""
        return deadlock.deadlocked(self.index, self.blockers, self.ranks.clashes)

    @cached_property
    def orphan(self) -> Node | None:
        """Return the main thread of a worker that was attached to after its parent had gone."""
        mains = self.mains if self.snapshot.origin == "attach" else ()
        return next((node for node in mains if find(node.frames, "multiprocessing.process:_bootstrap")), None)

    def is_exiting(self, node: Node) -> bool:
        """Return whether a thread is a process's main thread, and has begun to shut the interpreter down."""
        if not node.thread.main or node.role is Role.NATIVE:
            return False
        if node.process.exiting or find(node.frames, *_EXIT_SITES):
            return True
        # An exit handler runs with no module frame below it. A running thread's stack may just have been cut short.
        whole_stack = bool(node.frames) and not node.inherited and self.snapshot.origin != "text"
        whole_stack = whole_stack and node.thread.state != "running"
        return whole_stack and not any(function_of(f) in ("<module>", "_run_module_as_main") for f in node.frames)

    def location(self, frame: Frame) -> Location:
        return self.location_of(frame.file, frame.line, frame.function, frame.source)

    def location_of(self, file: str, line: int, function: str = "", source: str = "") -> Location:
        """Return a line of a file, with its text if the snapshot has it."""
        if not source and file in self.snapshot.sources:
            source = self.snapshot.sources[file].lines.get(line, "").strip()
        folder = self.snapshot.cwd.replace("\\", "/").rstrip("/")
        return Location(file.removeprefix(f"{folder}/") if folder else file, line, function, source)

    def user_location(self, frames: Iterable[Frame]) -> Location | None:
        """Return the innermost line of the user's own code."""
        return next((self.location(frame) for frame in user_frames(frames)), None)
