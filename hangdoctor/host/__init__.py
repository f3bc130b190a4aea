"""What differs between operating systems in running a job. A new platform is one subclass of HostedJob."""

import sys

from hangdoctor.host.base import HostedJob

__all__ = ["HostedJob", "new_job", "why_alive"]


def new_job() -> HostedJob:
    """Return this platform's way to run a job. Call it on the main thread, before any other thread starts."""
    if sys.platform == "linux":
        from hangdoctor.host.linux import LinuxJob

        return LinuxJob()
    if sys.platform == "win32":
        from hangdoctor.host.windows import WindowsJob

        return WindowsJob()
    from hangdoctor.host.portable import PortableJob

    return PortableJob()


def why_alive(pid: int) -> str:
    """Say why SIGKILL has not ended a process, and what would."""
    if sys.platform == "linux":
        from hangdoctor.host.unkillable import explain_survival

        if reason := explain_survival(pid):
            return reason
    return "the operating system has not ended it yet"
