"""Whether this machine lets one process read another, and what would make it.

`needs_responders` runs before the job starts, so on a usual machine it starts nothing and imports nothing.
"""

from __future__ import annotations

import os
import sys

from hangdoctor.collect.stacks import PY_SPY_VARIABLE

_CAP_SYS_PTRACE = 19
_VERSION_DEADLINE_S = 0.5


def needs_responders() -> bool:
    """Return whether reading a job from outside is bound to fail, so that it must hand over its own stacks."""
    if sys.platform != "linux" or yama_refuses_children():
        return True
    # Sandboxes such as gVisor have a partial procfs.
    if not all(os.access(f"/proc/self/{name}", os.R_OK) for name in ("mem", "syscall")):
        return True
    if chosen := os.environ.get(PY_SPY_VARIABLE):
        return not _is_py_spy(chosen)
    if os.access(os.path.join(os.path.dirname(sys.executable), "py-spy"), os.X_OK):
        return False
    from hangdoctor.collect.stacks import pyspy

    return pyspy.executable() is None


def yama_scope() -> int:
    """Return kernel.yama.ptrace_scope, which is 0 without Yama."""
    text = _read("/proc/sys/kernel/yama/ptrace_scope").strip()
    return int(text) if text.isdigit() else 0


def yama_refuses_children() -> bool:
    scope = yama_scope()
    return scope >= 3 or (scope == 2 and not _may_trace_anyone())


def yama_refuses_strangers() -> bool:
    return yama_refuses_children() or (yama_scope() == 1 and not _may_trace_anyone())


def obstacle(pid: int, *, supervised: bool) -> str:
    """Return why the kernel keeps a process's memory from us and how to lift that, as the end of a sentence."""
    scope = yama_scope() if yama_refuses_strangers() else 0
    attach = f'sudo env "PATH=$PATH" hangdoctor attach {pid}'
    otherwise = "" if supervised else "start the job with `hangdoctor run`, or "
    if scope >= 3:
        return f"Yama's ptrace_scope is 3; {otherwise}set kernel.yama.ptrace_scope=1 in /etc/sysctl.d and reboot"
    if _status(pid, "Uid")[:1] not in ([], [str(os.getuid())]) and not _may_trace_anyone():
        return f"it is another user's process; repeat this as that user, or run: {attach}"
    if scope == 2 and supervised:
        return "Yama's ptrace_scope is 2; to allow it: sudo sysctl kernel.yama.ptrace_scope=1"
    if scope and not supervised:
        return f"Yama's ptrace_scope is {scope}; {otherwise}run: {attach}"
    return (
        f"a sandbox or the process itself forbids it; {otherwise}give the container --cap-add SYS_PTRACE, "
        f"or run: {attach}"
    )


def _may_trace_anyone() -> bool:
    return any(int(mask, 16) >> _CAP_SYS_PTRACE & 1 for mask in _status("self", "CapEff"))


def _status(pid: int | str, name: str) -> list[str]:
    return _read(f"/proc/{pid}/status").partition(f"\n{name}:")[2].partition("\n")[0].split()


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def _is_py_spy(program: str) -> bool:
    import subprocess

    try:
        done = subprocess.run(
            [program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=_VERSION_DEADLINE_S
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.stdout.startswith(b"py-spy ")
