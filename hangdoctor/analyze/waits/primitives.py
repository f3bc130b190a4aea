"""The library functions that wait. To teach hangdoctor a new primitive, add its frames here."""

from __future__ import annotations

from hangdoctor.analyze.frames import function_of, module_of
from hangdoctor.analyze.waits.types import Op
from hangdoctor.model.frames import Frame

# A wait is the unbroken run of these functions at the top of a stack, and the outermost one with a kind names it:
# `select < poll < get < _try_get_data` is a wait for a batch. None passes on what the frames inside it say.
_TABLE: dict[str, dict[Op | None, str]] = {
    "selectors": {None: "select _select"},
    "threading": {
        Op.SIGNAL: "wait wait_for _wait _enter",
        Op.SEMAPHORE: "acquire",
        Op.LOCK: "__enter__ _acquire_restore",
        Op.THREAD: "join _wait_for_tstate_lock",
        Op.ALL_THREADS: "_shutdown _exitfunc",
    },
    "queue": {Op.GET: "get", Op.PUT: "put", Op.TASKS: "join"},
    "Queue": {Op.GET: "get", Op.PUT: "put", Op.TASKS: "join"},
    "importlib._bootstrap": {Op.LOCK: "acquire"},
    "logging": {Op.LOCK: "acquire _acquireLock"},
    "socket": {Op.ACCEPT: "accept", Op.IO: "readinto create_connection getaddrinfo"},
    "socketserver": {Op.ACCEPT: "serve_forever"},
    "ssl": {Op.IO: "read recv recv_into send sendall do_handshake"},
    "asyncio.base_events": {Op.EVENT_LOOP: "_run_once"},
    "asyncio.queues": {Op.GET: "get", Op.PUT: "put", Op.TASKS: "join"},
    "asyncio.locks": {Op.LOCK: "acquire", Op.SIGNAL: "wait wait_for"},
    "asyncio.tasks": {Op.SLEEP: "sleep", Op.FUTURE: "_wait"},
    "asyncio.streams": {Op.IO: "_wait_for_data _drain_helper"},
    "asyncio.base_subprocess": {Op.PROCESS: "_wait"},
    "subprocess": {Op.PROCESS: "wait _wait _try_wait communicate _communicate"},
    "concurrent.futures._base": {Op.FUTURE: "result exception wait as_completed"},
    "concurrent.futures.thread": {Op.GET: "_worker"},
    "concurrent.futures.process": {Op.POOL: "wait_result_broken_or_wakeup _queue_management_worker"},
    "multiprocessing.connection": {
        Op.GET: "recv recv_bytes _recv_bytes _recv poll _poll wait _exhaustive_wait",
        Op.PUT: "send send_bytes _send_bytes _send",
        Op.ACCEPT: "accept",
    },
    "multiprocessing.synchronize": {Op.LOCK: "__enter__", Op.SIGNAL: "wait wait_for notify notify_all"},
    "multiprocessing.sharedctypes": {Op.LOCK: "__enter__"},
    "multiprocessing.queues": {
        Op.GET: "get",
        Op.PUT: "put _feed",
        Op.TASKS: "join",
        Op.THREAD: "_finalize_join",
    },
    "multiprocessing.managers": {None: "_callmethod"},
    "multiprocessing.popen_fork": {Op.PROCESS: "poll wait"},
    "multiprocessing.popen_forkserver": {Op.PROCESS: "poll"},
    "multiprocessing.popen_spawn_win32": {Op.PROCESS: "wait"},
    "multiprocessing.process": {Op.PROCESS: "join"},
    "multiprocessing.pool": {Op.POOL: "get wait next join"},
    "torch.multiprocessing.queue": {Op.GET: "recv", Op.PUT: "send"},
    "torch.multiprocessing.spawn": {Op.PROCESS: "join"},
    "torch.distributed.elastic.agent.server.api": {Op.PROCESS: "_invoke_run"},
    "torch.utils.data.dataloader": {Op.BATCH: "_try_get_data _get_data _try_get_batch _get_batch"},
    "torch.utils.file_baton": {Op.FILE_LOCK: "wait"},
    "torchdata.stateful_dataloader.stateful_dataloader": {Op.BATCH: "_try_get_data _get_data"},
    "filelock": {Op.FILE_LOCK: "acquire _poll_until_acquired"},
    "joblib.parallel": {Op.POOL: "_retrieve"},
    "getpass": {Op.INPUT: "_raw_input unix_getpass"},
    "cmd": {Op.INPUT: "cmdloop"},
}
_KINDS = {
    (module, function): kind
    for module, kinds in _TABLE.items()
    for kind, functions in kinds.items()
    for function in functions.split()
}

# A Manager proxy's method, by what it waits for in the Manager's process.
PROXY_METHODS = {"get": Op.GET, "put": Op.PUT, "join": Op.TASKS, "acquire": Op.LOCK, "wait": Op.SIGNAL}

# What the user's own call waits for, by the object's noun. A loop that only asks these questions is a wait too.
CALLS = {
    ("lock", "acquire"): Op.LOCK,
    ("lock", "__enter__"): Op.LOCK,
    ("condition", "acquire"): Op.LOCK,
    ("semaphore", "acquire"): Op.SEMAPHORE,
    ("queue", "get"): Op.GET,
}
POLLS = {
    "is_alive": Op.PROCESS,
    "poll": Op.PROCESS,
    "ready": Op.POOL,
    "done": Op.FUTURE,
    "is_set": Op.SIGNAL,
    "empty": Op.GET,
    "get_nowait": Op.GET,
    "full": Op.PUT,
    "put_nowait": Op.PUT,
    "acquire": Op.LOCK,
    "locked": Op.LOCK,
    "flock": Op.FILE_LOCK,
    "lockf": Op.FILE_LOCK,
}

# The calls by which another thread ends each kind of wait.
ENDED_BY = {
    Op.GET: {"put", "put_nowait", "send", "send_bytes"},
    Op.PUT: {"get", "get_nowait", "recv", "recv_bytes"},
    Op.TASKS: {"task_done"},
    Op.SIGNAL: {"set", "notify", "notify_all"},
    Op.FUTURE: {"set_result", "set_exception"},
    Op.SEMAPHORE: {"release"},
    Op.LOCK: {"release"},
}


def waiting_frames(frames: tuple[Frame, ...]) -> list[tuple[Frame, Op | None]]:
    """Return the run of waiting functions at the top of a stack, innermost first."""
    run = []
    for frame in frames:
        place = module_of(frame), function_of(frame)
        if place not in _KINDS:
            break
        run.append((frame, _KINDS[place]))
    return run
