"""The program has ended, and something keeps its process from exiting."""

from __future__ import annotations

from hangdoctor.analyze.frames import is_timer
from hangdoctor.analyze.job import Job
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.roles import Role
from hangdoctor.analyze.wait import Kind
from hangdoctor.model.report import Finding, Fix
from hangdoctor.rules.base import Rule
from hangdoctor.rules.findings import at, finding, started_at, waits
from hangdoctor.rules.phrases import error, who

# The waits of something that serves until it is told to stop.
_SERVING = (Kind.GET, Kind.SIGNAL, Kind.ACCEPT, Kind.SLEEP, Kind.PAUSE, Kind.EVENT_LOOP, Kind.SEMAPHORE)


def match(job: Job) -> Finding | None:
    for main in job.chain:
        if main.gone or not job.is_exiting(main) or not _is_the_jobs_own_exit(job, main):
            continue
        reached = [node for node in job.reach([main]) if not node.gone]
        if any(node.kind is Kind.PUT or (node.trains and node.kind not in _SERVING) for node in reached[1:]):
            continue
        stayers = [node for node in job.parties(main) if not node.gone]
        if main.kind in (Kind.ALL_THREADS, Kind.THREAD, Kind.PROCESS) and stayers:
            if serving := [node for node in reached[1:] if _serves(node)]:
                return _finding(job, main, serving[0])
        elif main.kind in (*_SERVING, Kind.ALL_THREADS, Kind.THREAD, Kind.PROCESS, Kind.POOL) and not main.at_rest:
            return _finding(job, main, main)
    return None


def _is_the_jobs_own_exit(job: Job, main: Node) -> bool:
    """A child that has finished its function is exiting too, but counts only when its own threads keep it."""
    return not (main.process.target or main.inherited) or main.kind is Kind.ALL_THREADS


def _serves(node: Node) -> bool:
    endless = any(loop.open_ended for frame in node.user_frames for loop in frame.loops)
    return node.kind in _SERVING or (endless and node.kind in (Kind.RUNNING, Kind.IO, Kind.GIL, Kind.UNKNOWN))


def _finding(job: Job, main: Node, stayer: Node) -> Finding:
    name, begun = who(job, [stayer]), started_at(job, stayer) if stayer is not main else None
    crash = next((failure for failure in main.process.failures if failure.scope == "process"), None)
    if stayer is main:
        fixes = [Fix("give this wait a timeout, or finish what it waits for before the program ends.")]
    elif is_timer(stayer.frames):
        fixes = [Fix(f"cancel() the timer that was started{at(begun)} before the program ends, or make it a daemon.")]
    elif stayer.wait.noun == "raw pipe":
        fixes = [Fix("close the child's input before waiting for it:", "process.stdin.close()")]
    else:
        fixes = [Fix(f"tell {name} to stop, in a `finally:` at the end of the program.")]
        if stayer.role in (Role.THREAD, Role.MAIN) and not main.user_frames:
            fixes.append(Fix(f"if it has nothing to finish, start it{at(begun)} with", "daemon=True"))
    return finding(
        job,
        RULE.name,
        stayer,
        f"the program has {'failed' if crash else 'finished'}, but "
        + ("its exit waits for ever." if stayer is main else f"{name} was never told to stop."),
        cause=f"{waits(job, stayer)}" + ("; it was started here" if begun else ""),
        cause_at=begun,
        also=[job.user_location(main.frames)],
        evidence=[f"The main thread ended with {error(crash)}{at(job.user_location(crash.frames))}" if crash else ""],
        fixes=fixes,
    )


RULE = Rule(
    name="exit-hang",
    kind="hang",
    what="The work is done, but a thread, child or exit handler keeps the interpreter alive.",
    why="At exit Python waits for every thread and `multiprocessing` child that is not a daemon, and runs the `atexit` "
    "handlers. One that serves until it is told to stop, and is never told, keeps the job and its GPUs for ever.",
    recognised="The main thread has begun to exit, and waits for a thread or child that is idle or in an endless loop, "
    "or stands in an exit handler.",
    references=(("SPDL: stop pipelines at interpreter exit", "https://github.com/facebookresearch/spdl/pull/1591"),),
    match=match,
)
