"""The job waits for a lock file."""

from __future__ import annotations

import shlex

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.findings.hangs import finding
from hangdoctor.findings.libraries import library_function, polling_in_library
from hangdoctor.findings.rule import Rule
from hangdoctor.findings.wording import who
from hangdoctor.libraries.packages import is_named_like_file_lock
from hangdoctor.model.report import Finding, Fix
from hangdoctor.model.waits import Op


def match(graph: WaitGraph) -> Finding | None:
    for node in graph.waiting(Op.FILE_LOCK):
        # A holder that is itself blocked on something else is the deeper cause.
        if any(other.op in (Op.IO, Op.INPUT) and not other.process.outside for other in graph.blockers(node)):
            continue
        lock = next(iter(node.process.file_locks), None)
        path = lock.path if lock else str(node.resource.value.fields.get("path", "")) if node.resource.value else ""
        path = graph.location_of(path, 0).file
        named = f"the lock file {path}" if path else "a lock file"
        basis = Basis.OWNER if lock and lock.holder_pid else Basis.SOURCE
        heirs = _heirs(graph, node)
        holder_at = None
        if node.wait.owner and (owners := graph.blockers(node)):
            holder_at = graph.user_location(owners[0].frames)
            cause = "held by this same thread" if owners[0] is node else f"held by {who(graph, owners[:1])}"
            fixes = [
                Fix("end the transaction or block that holds it before waiting for, or starting, another that does.")
            ]
        elif lock and lock.holder_pid == node.process.pid and heirs:
            cause = f"held through {who(graph, heirs)}, which inherited the open file at a fork"
            fixes = [
                Fix("unlock it explicitly, or start that child outside the lock:", "fcntl.flock(file, fcntl.LOCK_UN)")
            ]
        elif lock and lock.holder_pid == node.process.pid:
            cause = "held by this same process, through another open file"
            fixes = [Fix("share one lock object instead of opening the file again; a second one waits for the first.")]
        elif lock and lock.holder_pid:
            cause = f"held by pid {lock.holder_pid}" + (f" ({lock.holder_command})" if lock.holder_command else "")
            if (holder := graph.index.process(node.process, lock.holder_pid)) and holder.threads:
                cause = f"held by {who(graph, graph.index.threads(holder)[:1])}"
                holder_at = graph.user_location(graph.index.threads(holder)[0].frames) if lock.contended else None
                fixes = [Fix("release the lock before starting, or waiting for, the processes that need it.")]
            elif lock.holder_command:
                fixes = [Fix(f"wait for pid {lock.holder_pid} or end it, or give this job a lock file of its own.")]
            else:
                cause += ", which has ended; a child that it forked keeps the file open"
                fixes = [
                    Fix("release the lock explicitly, not only by closing the file, and end the child that has it.")
                ]
        else:
            if lock and lock.exists is False:
                continue
            state = "the file exists, and no holder shows" if lock and lock.exists else "no holder shows"
            cause = f"{state}: it may be left over from a run that was killed"
            fixes = [Fix("if no other job uses it, delete it.", f"rm -- {shlex.quote(path)}" if path else "")]
            fixes.append(Fix("use a lock that the kernel releases when its holder dies:", "filelock.FileLock(path)"))
        return finding(
            graph,
            RULE.name,
            node,
            f"the job waits for {named}.",
            basis=basis,
            cause=cause,
            cause_at=holder_at,
            fixes=fixes,
        )
    return None


def match_polled(graph: WaitGraph) -> Finding | None:
    """Match a package that keeps trying for a lock file, whose path could not be read."""
    for node, call in polling_in_library(graph):
        if any(map(is_named_like_file_lock, call.frames)):
            summary = f"{call.name} keeps trying for a lock file."
            fix = Fix("if no other job uses that file, delete it: it may be left over from a run that was killed.")
            return finding(
                graph, RULE.name, node, summary, basis=Basis.GUESS, evidence=[library_function(node)], fixes=[fix]
            )
    return None


def _heirs(graph: WaitGraph, node: Node) -> list[Node]:
    """Return the children that have the awaited file open, if the waiter itself has it open only once."""
    targets = {file.target for file in node.wait.files}
    if sum(file.target in targets for file in node.process.files.values()) != 1:
        return []
    children = [c for c in graph.index.children(node.process) if any(f.target in targets for f in c.files.values())]
    return [graph.index.threads(child)[0] for child in children if child.threads]


RULE = Rule(
    name="file-lock",
    kind="hang",
    what="The job waits for a file lock, or for a stale lock file to vanish.",
    why="Caches, downloads and torch's extension builds guard themselves with lock files. The holder may be another "
    "job, a parent that waits for this child, or a run that was killed and left its marker file behind.",
    recognised="A thread is in `flock` or `lockf`, in `filelock` or torch's `FileBaton`, or polls for as long as some "
    "file exists. The kernel's lock table names the holder. So it does where a library such as SQLite sleeps between "
    "tries with a locked file open, and a mutex inside a mapped file, as LMDB has, names its owner itself.",
    references=(
        ("filelock: a thread that deadlocks itself", "https://github.com/tox-dev/filelock/pull/481"),
        ("filelock: stale locks", "https://github.com/tox-dev/filelock/pull/476"),
    ),
    match=match,
    after_hang=(match_polled,),
)
