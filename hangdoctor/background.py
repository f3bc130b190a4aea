"""Calls with a timeout, for work that may never return, such as a write to a dead mount."""

from __future__ import annotations

import errno
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class BackgroundCall(Generic[T]):
    """Runs a function on a thread that, unlike an executor's, cannot keep the process from exiting."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self._result = work()
        except Exception as error:
            self._error = error

    def result(self, seconds: float) -> T:
        """Return what the function returned, or raise what it raised, or TimeoutError."""
        self._thread.join(seconds)
        if self._thread.is_alive():
            raise TimeoutError(errno.ETIMEDOUT, f"no answer in {seconds:g} s")
        if self._error:
            raise self._error
        return self._result
