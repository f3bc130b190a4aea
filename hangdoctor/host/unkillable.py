"""Why SIGKILL has not ended a process on Linux, and what would, short of a reboot."""

import contextlib
import os

_PF_EXITING = 0x4


def explain_survival(pid: int) -> str | None:
    """Return the reason and what would end it, if the kernel shows one."""
    if freezer := _frozen_by(pid):
        return f"its cgroup is frozen; it ends once thawed: echo THAWED > {freezer}"
    with contextlib.suppress(OSError, IndexError):
        tasks = [f"/proc/{pid}/task/{tid}" for tid in os.listdir(f"/proc/{pid}/task")]
        stats = {task: _read(f"{task}/stat").rpartition(") ")[2].split() for task in tasks}
        for task, fields in stats.items():
            if fields[0] == "D":
                place = _read(f"{task}/wchan").strip("0\n") or "the kernel"
                return (
                    f"it is in uninterruptible sleep (D state) in {place}; it ends when that call returns, "
                    "so look for a dead mount, disk or GPU in dmesg"
                )
        if any(int(fields[6]) & _PF_EXITING for fields in stats.values()):
            return "it is exiting, and the kernel is still releasing its memory and devices"
    return None


def _frozen_by(pid: int) -> str | None:
    """Return the state file of the version 1 freezer that holds a process. Version 2 lets SIGKILL through."""
    for line in _read(f"/proc/{pid}/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if "freezer" not in controllers.split(","):
            continue
        for mount in map(str.split, _read("/proc/self/mountinfo").splitlines()):
            if "freezer" in mount[-1].split(","):
                folder = os.path.normpath(os.path.join(mount[4], os.path.relpath(path, mount[3])))
                while _read(f"{folder}/freezer.parent_freezing").strip() == "1":
                    folder = os.path.dirname(folder)
                if _read(f"{folder}/freezer.state").startswith(("FROZEN", "FREEZING")):
                    return f"{folder}/freezer.state"
    return None


def _read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""
