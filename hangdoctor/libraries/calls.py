"""What the methods and functions of the standard library mean, where the job's own code calls them."""

from __future__ import annotations

import re

from hangdoctor.model.waits import Op, ResourceType

# The name of an argument that bounds a wait.
TIME_LIMIT = re.compile(r"(?i)timeout|deadline")
# The methods of a database's connection or cursor (PEP 249) that may need its lock.
USES_DATABASE = frozenset({"execute", "executemany", "executescript", "commit", "fetchone", "fetchall", "backup"})
TAKES_LOCK = frozenset({"__enter__", "acquire"})
EXITS = frozenset({"exit", "_exit", "abort"})
SETS_TIMER = frozenset({"alarm", "setitimer", "dump_traceback_later"})
STOPS_PROCESS = frozenset({"kill", "killpg", "send_signal", "suspend"})
READS_CLOCK = frozenset(
    {"time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns", "now", "utcnow"}
)
ENDLESS_ITERATORS = frozenset({"count", "cycle", "repeat", "iter"})
CREATES_FILE = frozenset({"mkdir", "makedirs", "open", "touch", "link", "symlink"})
TESTS_FILE = frozenset({"exists", "lexists", "isfile", "is_file", "isdir", "is_dir"})
CHANGES_CONTAINER = frozenset({"append", "extend", "add", "update", "pop", "popleft", "remove", "discard", "clear"})
AGGREGATES = frozenset({"any", "all", "len", "sum"})
READS_PIPE = frozenset({"read", "readline", "communicate", "recv"})
WRITES_PIPE = frozenset({"send", "close"})
SERVES_SOCKET = frozenset({"send", "sendall", "accept"})
MATCHES_REGEX = frozenset({"match", "fullmatch", "search", "findall", "finditer", "sub", "subn"})
USES_BUFFERED_FILE = frozenset({"print", "write", "flush", "writelines", "read", "readline"})

# The waits that are written in C, and so have no frame of their own.
FRAMELESS_WAITS = {
    (ResourceType.LOCK, "acquire"): Op.LOCK,
    (ResourceType.LOCK, "__enter__"): Op.LOCK,
    (ResourceType.CONDITION, "acquire"): Op.LOCK,
    (ResourceType.SEMAPHORE, "acquire"): Op.SEMAPHORE,
    (ResourceType.QUEUE, "get"): Op.GET,
}
# What a line waits for, where nothing but its text is known.
BLOCKING_FUNCTIONS = {
    "sleep": Op.SLEEP,
    **dict.fromkeys(("flock", "lockf"), Op.FILE_LOCK),
    **dict.fromkeys(("waitpid", "system"), Op.PROCESS),
    **dict.fromkeys(("recv", "recv_into", "recvfrom", "sendall", "connect"), Op.IO),
}
WAITING_METHODS = frozenset(
    {"get", "put", "join", "wait", "wait_for", "acquire", "__enter__", "result", "recv", "send", "poll"}
)
# The questions that a loop can ask again and again in place of a wait.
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
# The calls that lock, feed, signal, start or end something, or make the object that does.
COORDINATING = (
    WAITING_METHODS - {"result", "poll", "wait_for"}
    | SETS_TIMER
    | STOPS_PROCESS
    | {"release", "put_nowait", "get_nowait", "task_done", "set", "set_result", "set_exception", "notify", "notify_all"}
    | {"send_bytes", "recv_bytes", "sendall", "accept", "read", "readline", "communicate", "close", "Popen"}
    | {"terminate"}
)
# Of those, the ones that are followed to their object.
TRACED = TAKES_LOCK | {"release", "put", "put_nowait", "get", "get_nowait", "task_done", "wait", "set", "set_result"}
TRACED |= {"set_exception", "notify", "notify_all", "send", "send_bytes", "recv", "recv_bytes"}
