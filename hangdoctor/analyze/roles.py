"""What a thread is for. A library's thread at rest says nothing about a hang."""

from __future__ import annotations

import re
from enum import Enum

from hangdoctor.analyze.frames import function_of, loader_function, module_of, site
from hangdoctor.analyze.waits.types import Op, Wait
from hangdoctor.model.frames import Frame
from hangdoctor.model.snapshot import Process, Thread


class Role(Enum):
    """The value is the noun that reports use."""

    MAIN = "process"
    THREAD = "thread"
    NATIVE = "native thread"
    COROUTINE = "asyncio task"
    LOADER_WORKER = "DataLoader worker"
    POOL_WORKER = "pool worker"
    POOL_THREAD = "pool thread"
    POOL_HANDLER = "pool handler thread"
    REPLICA = "DataParallel replica"
    FEEDER = "queue feeder thread"
    PIN_MEMORY = "pin-memory thread"
    SHARER = "tensor-sharing thread"
    MANAGER = "Manager thread"
    LAUNCHER = "launcher"
    # Wakes on a timer or serves the job's plumbing, and ends none of the user's waits.
    HELPER = "helper"


_BY_SITE = {
    "multiprocessing.pool:worker": Role.POOL_WORKER,
    "concurrent.futures.process:_process_worker": Role.POOL_WORKER,
    "joblib.externals.loky.process_executor:_process_worker": Role.POOL_WORKER,
    "concurrent.futures.thread:_worker": Role.POOL_THREAD,
    "multiprocessing.pool:_handle_workers": Role.POOL_HANDLER,
    "multiprocessing.pool:_handle_tasks": Role.POOL_HANDLER,
    "multiprocessing.pool:_handle_results": Role.POOL_HANDLER,
    "concurrent.futures.process:run": Role.POOL_HANDLER,
    "concurrent.futures.process:_queue_management_worker": Role.POOL_HANDLER,
    "torch.nn.parallel.parallel_apply:_worker": Role.REPLICA,
    "multiprocessing.queues:_feed": Role.FEEDER,
    "multiprocessing.resource_sharer:_serve": Role.SHARER,
    "multiprocessing.managers:serve_client": Role.MANAGER,
    "multiprocessing.managers:accepter": Role.HELPER,
    "multiprocessing.managers:serve_forever": Role.HELPER,
    "multiprocessing.resource_tracker:main": Role.HELPER,
    "multiprocessing.semaphore_tracker:main": Role.HELPER,
    "tqdm._monitor:run": Role.HELPER,
    "rich.live:run": Role.HELPER,
    "torch.distributed.elastic.agent.server.api:_invoke_run": Role.LAUNCHER,
}
# These moved between modules (torch 1.0 split dataloader.py), and torchdata has copies.
_BY_FUNCTION = {
    "_worker_loop": Role.LOADER_WORKER,
    "_pin_memory_loop": Role.PIN_MEMORY,
    "_worker_manager_loop": Role.PIN_MEMORY,
}
_HOUSEKEEPING = re.compile(r"torch\._inductor\.compile_worker|torch\.distributed\.elastic|lightning.*\.launchers\.")
_HELPER_PROGRAM = re.compile(r"resource_tracker import main|torch_shm_manager|/compile_worker/")
_WORKER_NAME = re.compile(r"PoolWorker-|^LokyProcess-")
# The kinds in which a role waits for work.
_RESTING = {
    Role.LOADER_WORKER: {Op.GET},
    Role.POOL_WORKER: {Op.GET},
    Role.POOL_THREAD: {Op.GET},
    Role.POOL_HANDLER: {Op.GET, Op.POOL, Op.SLEEP},
    Role.FEEDER: {Op.SIGNAL},
    Role.PIN_MEMORY: {Op.GET},
    Role.SHARER: {Op.ACCEPT},
}


def role_of(process: Process, thread: Thread, frames: tuple[Frame, ...]) -> Role:
    """Return a thread's role, from its frames if it has any, else from what the probe knows of its process."""
    if thread.runs_on:
        return Role.COROUTINE
    if thread.main and any(map(_HELPER_PROGRAM.search, process.command)):
        return Role.HELPER
    for frame in reversed(frames):
        role = _BY_SITE.get(site(frame)) or _BY_FUNCTION.get(loader_function(frame))
        if role:
            # multiprocessing.pool.ThreadPool runs the same function in threads.
            in_thread = role is Role.POOL_WORKER and module_of(frames[-1]) == "threading"
            return Role.POOL_THREAD if in_thread else role
    if thread.main:
        return Role.HELPER if _is_fork_server(frames) else process_role(process)
    if not frames:
        return Role.NATIVE
    housekeeping = not any(f.user for f in frames) and any(_HOUSEKEEPING.match(module_of(f)) for f in frames)
    return Role.HELPER if housekeeping else Role.THREAD


def process_role(process: Process) -> Role:
    """Return the role of a process whose stack does not tell, because it has ended or is still starting."""
    target = process.target.rpartition(".")[2]
    if target == "_worker_loop" or any(thread.os_name == "pt_data_worker" for thread in process.threads[:1]):
        return Role.LOADER_WORKER
    return Role.POOL_WORKER if target == "_process_worker" or _WORKER_NAME.search(process.name) else Role.MAIN


def is_executor_worker(process: Process) -> bool:
    """Return whether a pool's worker is an executor's, and not a `multiprocessing.Pool`'s."""
    return process.target.endswith("_process_worker")


def is_idle(role: Role, wait: Wait, frames: tuple[Frame, ...]) -> bool:
    """Return whether this is a library's thread that waits for work."""
    if role in (Role.HELPER, Role.MANAGER, Role.NATIVE):
        return wait.kind not in (Op.RUNNING, Op.STOPPED) or role is Role.HELPER
    if wait.kind not in _RESTING.get(role, ()) or wait.noun in ("raw pipe", "socket"):
        return False
    for frame in frames:
        if site(frame) in _BY_SITE or loader_function(frame) in _BY_FUNCTION:
            return True
        # A spawned child has the user's frames only inside a task. `rebuild_*` fetches a tensor from its sender.
        if frame.user or function_of(frame).startswith("rebuild_"):
            return False
    return False


def _is_fork_server(frames: tuple[Frame, ...]) -> bool:
    sites = {site(frame) for frame in frames}
    return "multiprocessing.forkserver:main" in sites and "multiprocessing.forkserver:_serve_one" not in sites
