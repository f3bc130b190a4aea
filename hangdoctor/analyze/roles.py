"""What a thread is for. A library's thread that is idle says nothing about a hang."""

from __future__ import annotations

from hangdoctor.analyze.waits.types import Wait
from hangdoctor.libraries.frames import Frames, find, is_at, role_at
from hangdoctor.libraries.known.futures import EXECUTOR_TARGET
from hangdoctor.libraries.registry import HELPER_PROGRAM, WORKERS
from hangdoctor.libraries.spec import Place
from hangdoctor.model.snapshot import Process, Thread
from hangdoctor.model.waits import Op, ResourceType, Role

# The operations in which each role waits for work.
_WAITS_FOR_WORK = {
    Role.LOADER_WORKER: {Op.GET},
    Role.POOL_WORKER: {Op.GET},
    Role.POOL_THREAD: {Op.GET},
    Role.POOL_HANDLER: {Op.GET, Op.POOL, Op.SLEEP},
    Role.FEEDER: {Op.SIGNAL},
    Role.PIN_MEMORY: {Op.GET},
    Role.SHARER: {Op.ACCEPT},
}


def role_of(process: Process, thread: Thread, frames: Frames) -> Role:
    """Return a thread's role, from its frames if it has any, else from what the probe knows of its process."""
    if thread.runs_on:
        return Role.COROUTINE
    if thread.main and any(map(HELPER_PROGRAM.search, process.command)):
        return Role.HELPER
    roles = [role for frame in reversed(frames) if (role := role_at(frame))]
    if role := next((role for role in roles if role is not Role.HELPER), None):
        # multiprocessing.pool.ThreadPool runs the same function in threads.
        return Role.POOL_THREAD if role is Role.POOL_WORKER and is_at(frames[-1], Place.STARTS_THREAD) else role
    if thread.main:
        return Role.HELPER if _is_helper_process(frames) else process_role(process)
    if not frames:
        return Role.NATIVE
    return Role.HELPER if roles and not any(frame.user for frame in frames) else Role.THREAD


def process_role(process: Process) -> Role:
    """Return the role of a process whose stack does not tell, because it has ended or is still starting."""
    names = [process.target.rpartition(".")[2], process.name, *(thread.os_name for thread in process.threads[:1])]
    return next((role for role, pattern in WORKERS.items() if any(map(pattern.match, names))), Role.MAIN)


def is_executor_worker(process: Process) -> bool:
    """Return whether a pool's worker is an executor's, and not a `multiprocessing.Pool`'s."""
    return process.target.endswith(EXECUTOR_TARGET)


def is_idle(role: Role, wait: Wait, frames: Frames) -> bool:
    """Return whether this is a library's thread that waits for work."""
    if role in (Role.HELPER, Role.MANAGER, Role.NATIVE):
        return wait.op not in (Op.RUNNING, Op.STOPPED) or role is Role.HELPER
    if wait.op not in _WAITS_FOR_WORK.get(role, ()) or wait.resource.type is ResourceType.PIPE:
        return False
    for frame in frames:
        if role_at(frame):
            return True
        # A spawned child has the user's frames only inside a task. To rebuild a tensor, it asks the sender.
        if frame.user or is_at(frame, Place.REBUILDS_TENSOR):
            return False
    return False


def _is_helper_process(frames: Frames) -> bool:
    serves_the_job = find(frames, Place.HELPER_PROCESS) and not find(frames, Place.FORK_SERVER_CHILD)
    return bool(serves_the_job or find(frames, Place.MANAGER_PROCESS))
