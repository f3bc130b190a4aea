"""hangdoctor's messages. A thread writes them, so a full or broken stderr never holds up a report or a kill."""

from __future__ import annotations

import contextlib
import os
import queue
import sys
import threading
from collections.abc import Callable
from typing import TextIO

# How long hangdoctor's exit waits for a reader that has stopped reading. The report is on disk by then.
_DRAIN_S = 10.0


class Console:
    """Writes in the order asked, to stderr unless given another file."""

    def __init__(self, file: TextIO | None = None) -> None:
        self._file = file or sys.stderr
        self._pending: queue.SimpleQueue[Callable[[TextIO], object]] = queue.SimpleQueue()
        self._warned: set[str] = set()
        self._lock = threading.Lock()
        self._writer: threading.Thread | None = None

    def write(self, writing: Callable[[TextIO], object]) -> None:
        """Have a function write to the file."""
        if self._file is None:
            return
        with self._lock:
            if self._writer is None:
                writer = threading.Thread(target=self._write_all, name="console", daemon=True)
                try:
                    writer.start()
                except RuntimeError:
                    # The limit on threads or memory is reached.
                    self._write(writing)
                    return
                self._writer = writer
        self._pending.put(writing)

    def print(self, text: str) -> None:
        """Write text that is escaped already."""
        self.write(lambda file: file.write(text))

    def say(self, text: str) -> None:
        self.print(line(text))

    def warn(self, text: str) -> None:
        self.say(f"warning: {text}")

    def warn_of(self, error: BaseException, consequence: str) -> None:
        """Warn of a failure inside hangdoctor, once for each consequence."""
        if consequence not in self._warned:
            self._warned.add(consequence)
            self.warn(f"{consequence} ({describe(error)})")

    def drain(self) -> None:
        """Wait until all is written, or at most `_DRAIN_S`."""
        if self._writer:
            written = threading.Event()
            self._pending.put(lambda _: written.set())
            written.wait(_DRAIN_S)

    def _write_all(self) -> None:
        while True:
            self._write(self._pending.get())

    def _write(self, writing: Callable[[TextIO], object]) -> None:
        with contextlib.suppress(Exception):
            writing(self._file)
            self._file.flush()


def line(text: str) -> str:
    """Return a message as one line, escaped so that a file name in it cannot control a terminal or a CI runner."""
    shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    return f"hangdoctor: {shown.replace('##[', '## [')}\n"


def describe(error: BaseException) -> str:
    """Return a failure in a few words: the system's own for an OSError, and for a bug also where it is."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    place = f" at {os.path.basename(trace.tb_frame.f_code.co_filename)}:{trace.tb_lineno}" if trace else ""
    from hangdoctor.redact import mask_message

    return f"{type(error).__name__}{place}: {mask_message(str(error), 200)}"
