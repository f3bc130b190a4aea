"""The watched process's end of a sidecar: starts it, installs the probe, and says what runs."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Mapping
from os import getpid
from pathlib import Path
from typing import IO

from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.integrations.sidecar.mailbox import Mailbox, Response, Task
from hangdoctor.probe import loader, protocol
from hangdoctor.settings import Settings, load_settings

# This program starts the sidecar and exits, so the job has no child that it could wait for, count or end. The sidecar
# has a session of its own, out of reach of Ctrl-C and Ctrl-Z.
_STARTER = """\
import subprocess, sys
print(subprocess.Popen(sys.argv[1:], start_new_session=True, creationflags=0x200 * (sys.platform == "win32")).pid)
"""
# The job's folder is taken off sys.path, since its files may be named like modules.
_SIDECAR = """\
import sys
sys.path = [*filter(None, sys.path), sys.argv[1]]
from hangdoctor.integrations.sidecar.server import main
main(*sys.argv[2:])
"""
# As much of a command line as is sure to fit the mailbox.
_WORDS, _WORD_LENGTH = 40, 400


class SidecarClient:
    """One sidecar. In a process forked from the watched one, its methods do nothing."""

    def __init__(self, settings: Settings, cwd: str) -> None:
        """Start the sidecar without waiting for its imports. Raises OSError."""
        self.settings = settings
        self.task: Task | None = None
        self._pid, self._serial, self._open = getpid(), 0, False
        self.channel = Channel.create(settings.user_packages)
        try:
            self.mailbox = Mailbox(self.channel)
            # The sidecar writes a byte to the pipe when it has left a notice for a cell.
            sidecar_pid, self.notice_pipe = self._start(cwd)
        except OSError:
            self.channel.close()
            raise
        # A supervisor of another release has its own probe in this process.
        self._outer_probe = running = sys.modules.get(loader.NAME)
        self._probe = running if running and getattr(running, "VERSION", 0) == protocol.VERSION else loader.load()
        self._probe.connect(protocol.injection(self.channel.address(sidecar_pid), os.environ.get("PYTHONPATH", "")))
        # What every process started from here on inherits.
        self.variable = (protocol.VARIABLE, os.environ[protocol.VARIABLE])
        self._open = True

    @property
    def active(self) -> bool:
        return self._open and getpid() == self._pid

    def begin(
        self, label: str, response: Response, settings: Settings | None = None, since: tuple[float, int] = (0, 0)
    ) -> None:
        """Start the clocks afresh for a new task."""
        settings = settings or self.settings
        self._serial += 1
        self.post(Task(self._serial, label, response, settings.stall_timeout, settings.busy_timeout, since))

    def post(self, task: Task | None) -> None:
        """Amend the running task, or with None watch nothing."""
        if self.active:
            self.task = task
            self.mailbox.post(task)

    def close(self) -> None:
        """Take the probe out. The sidecar exits when it finds the mailbox closed."""
        if self.active:
            self.post(None)
            self._open = False
            self._probe.disconnect()
            sys.modules[loader.NAME] = self._outer_probe or self._probe
            self.mailbox.close()
            self.channel.close()

    def _start(self, cwd: str) -> tuple[int, IO[bytes]]:
        command = getattr(sys, "orig_argv", None) or sys.argv
        job = {
            "pid": self._pid,
            "command": [word[:_WORD_LENGTH] for word in command[:_WORDS]],
            "cwd": cwd,
            "settings": self.settings._asdict(),
        }
        self.mailbox.post_job(job)
        sidecar = [sys.executable, "-c", _SIDECAR, str(Path(__file__).parents[2]), str(self.channel.address(0))]
        starter = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _STARTER, *sidecar],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            bufsize=0,
            env={name: value for name, value in os.environ.items() if name != protocol.VARIABLE},
        )
        assert starter.stdout
        answer = starter.stdout.readline()
        starter.wait()
        if not answer.strip().isdigit():
            starter.stdout.close()
            raise OSError(f"{sys.executable} did not start")
        return int(answer), starter.stdout


def _warn(text: str) -> None:
    """Print a warning on stderr."""
    from hangdoctor.monitor.console import line

    if sys.stderr:
        sys.stderr.write(line(f"warning: {text}"))


def read_settings(flags: Mapping[str, object], cwd: str = ".", flag_prefix: str = "--") -> Settings:
    """Return the settings in force, or raise ValueError with one line."""
    try:
        return load_settings(flags, _warn, cwd, flag_prefix=flag_prefix)
    except Exception as error:
        # Importing this costs the job msgspec, so only a failure does.
        from hangdoctor.model.base import HangdoctorError

        if isinstance(error, HangdoctorError):
            raise ValueError(f"hangdoctor: {error}") from None
        raise


def connect(settings: Settings, cwd: str) -> SidecarClient | None:
    """Return a client, or warn and return None: a watchdog that cannot start is no reason to stop the job."""
    try:
        return SidecarClient(settings, cwd)
    except OSError as error:
        _warn(f"the watchdog cannot start, so no hang will be noticed ({error.strerror or error})")
        return None
