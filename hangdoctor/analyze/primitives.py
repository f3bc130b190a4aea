"""The library functions that wait. To teach hangdoctor a new primitive, add its frames here."""

from __future__ import annotations

from hangdoctor.analyze.frames import function_of, module_of
from hangdoctor.analyze.wait import Kind
from hangdoctor.model.code import Frame

# A wait is the unbroken run of these functions at the top of a stack, and the outermost one with a kind names it:
# `select < poll < get < _try_get_data` is a wait for a batch. None passes on what the frames inside it say.
_TABLE: dict[str, dict[Kind | None, str]] = {
    "selectors": {None: "select _select"},
    "threading": {
        Kind.SIGNAL: "wait wait_for _wait _enter",
        Kind.SEMAPHORE: "acquire",
        Kind.LOCK: "__enter__ _acquire_restore",
        Kind.THREAD: "join _wait_for_tstate_lock",
        Kind.ALL_THREADS: "_shutdown _exitfunc",
    },
    "queue": {Kind.GET: "get", Kind.PUT: "put", Kind.TASKS: "join"},
    "Queue": {Kind.GET: "get", Kind.PUT: "put", Kind.TASKS: "join"},
    "importlib._bootstrap": {Kind.LOCK: "acquire"},
    "logging": {Kind.LOCK: "acquire _acquireLock"},
    "socket": {Kind.ACCEPT: "accept", Kind.IO: "readinto create_connection getaddrinfo"},
    "socketserver": {Kind.ACCEPT: "serve_forever"},
    "ssl": {Kind.IO: "read recv recv_into send sendall do_handshake"},
    "asyncio.base_events": {Kind.EVENT_LOOP: "_run_once"},
    "asyncio.queues": {Kind.GET: "get", Kind.PUT: "put", Kind.TASKS: "join"},
    "asyncio.locks": {Kind.LOCK: "acquire", Kind.SIGNAL: "wait wait_for"},
    "asyncio.tasks": {Kind.SLEEP: "sleep", Kind.FUTURE: "_wait"},
    "asyncio.streams": {Kind.IO: "_wait_for_data _drain_helper"},
    "asyncio.base_subprocess": {Kind.PROCESS: "_wait"},
    "subprocess": {Kind.PROCESS: "wait _wait _try_wait communicate _communicate"},
    "concurrent.futures._base": {Kind.FUTURE: "result exception wait as_completed"},
    "concurrent.futures.thread": {Kind.GET: "_worker"},
    "concurrent.futures.process": {Kind.POOL: "wait_result_broken_or_wakeup _queue_management_worker"},
    "multiprocessing.connection": {
        Kind.GET: "recv recv_bytes _recv_bytes _recv poll _poll wait _exhaustive_wait",
        Kind.PUT: "send send_bytes _send_bytes _send",
        Kind.ACCEPT: "accept",
    },
    "multiprocessing.synchronize": {Kind.LOCK: "__enter__", Kind.SIGNAL: "wait wait_for notify notify_all"},
    "multiprocessing.sharedctypes": {Kind.LOCK: "__enter__"},
    "multiprocessing.queues": {
        Kind.GET: "get",
        Kind.PUT: "put _feed",
        Kind.TASKS: "join",
        Kind.THREAD: "_finalize_join",
    },
    "multiprocessing.managers": {None: "_callmethod"},
    "multiprocessing.popen_fork": {Kind.PROCESS: "poll wait"},
    "multiprocessing.popen_forkserver": {Kind.PROCESS: "poll"},
    "multiprocessing.popen_spawn_win32": {Kind.PROCESS: "wait"},
    "multiprocessing.process": {Kind.PROCESS: "join"},
    "multiprocessing.pool": {Kind.POOL: "get wait next join"},
    "torch.multiprocessing.queue": {Kind.GET: "recv", Kind.PUT: "send"},
    "torch.multiprocessing.spawn": {Kind.PROCESS: "join"},
    "torch.distributed.elastic.agent.server.api": {Kind.PROCESS: "_invoke_run"},
    "torch.utils.data.dataloader": {Kind.BATCH: "_try_get_data _get_data _try_get_batch _get_batch"},
    "torch.utils.file_baton": {Kind.FILE_LOCK: "wait"},
    "torchdata.stateful_dataloader.stateful_dataloader": {Kind.BATCH: "_try_get_data _get_data"},
    "filelock": {Kind.FILE_LOCK: "acquire _poll_until_acquired"},
    "joblib.parallel": {Kind.POOL: "_retrieve"},
    "getpass": {Kind.INPUT: "_raw_input unix_getpass"},
    "cmd": {Kind.INPUT: "cmdloop"},
}
_KINDS = {
    (module, function): kind
    for module, kinds in _TABLE.items()
    for kind, functions in kinds.items()
    for function in functions.split()
}

# A Manager proxy's method, by what it waits for in the Manager's process.
PROXY_METHODS = {"get": Kind.GET, "put": Kind.PUT, "join": Kind.TASKS, "acquire": Kind.LOCK, "wait": Kind.SIGNAL}

# What the user's own call waits for, by the object's noun. A loop that only asks these questions is a wait too.
CALLS = {
    ("lock", "acquire"): Kind.LOCK,
    ("lock", "__enter__"): Kind.LOCK,
    ("condition", "acquire"): Kind.LOCK,
    ("semaphore", "acquire"): Kind.SEMAPHORE,
    ("queue", "get"): Kind.GET,
}
POLLS = {
    "is_alive": Kind.PROCESS,
    "poll": Kind.PROCESS,
    "ready": Kind.POOL,
    "done": Kind.FUTURE,
    "is_set": Kind.SIGNAL,
    "empty": Kind.GET,
    "get_nowait": Kind.GET,
    "full": Kind.PUT,
    "put_nowait": Kind.PUT,
    "acquire": Kind.LOCK,
    "locked": Kind.LOCK,
    "flock": Kind.FILE_LOCK,
    "lockf": Kind.FILE_LOCK,
}

# The calls by which another thread ends each kind of wait.
ENDED_BY = {
    Kind.GET: {"put", "put_nowait", "send", "send_bytes"},
    Kind.PUT: {"get", "get_nowait", "recv", "recv_bytes"},
    Kind.TASKS: {"task_done"},
    Kind.SIGNAL: {"set", "notify", "notify_all"},
    Kind.FUTURE: {"set_result", "set_exception"},
    Kind.SEMAPHORE: {"release"},
    Kind.LOCK: {"release"},
}


def waiting_frames(frames: tuple[Frame, ...]) -> list[tuple[Frame, Kind | None]]:
    """Return the run of waiting functions at the top of a stack, innermost first."""
    run = []
    for frame in frames:
        place = module_of(frame), function_of(frame)
        if place not in _KINDS:
            break
        run.append((frame, _KINDS[place]))
    return run
