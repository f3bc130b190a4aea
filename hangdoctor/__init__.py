"""Tells you why a PyTorch job is stuck. This API is optional: `hangdoctor run train.py` works on unchanged code.

PYTEST_DONT_REWRITE: a program may import this before it starts pytest, which would warn of that.
"""

# Every `import hangdoctor` and every pytest run pays for what is imported here.
from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import AbstractContextManager
    from typing import Any, Literal

__all__ = ["expect", "progress", "watch"]


def progress() -> None:
    """Count one unit of progress, in a loop that has no batches or optimizer steps. Does nothing when unwatched."""
    if probe := sys.modules.get("_hangdoctor_probe"):
        probe.mark()


def expect(name: str, duration: float | str) -> AbstractContextManager[None]:
    """Return a block that may show no progress for `duration`: seconds, or text such as "40m".

    >>> with expect("checkpoint", "40m"):
    ...     pass
    """
    from hangdoctor.integrations.expect import phase

    return phase(name, duration)


def watch(
    *,
    stall_timeout: float | str | None = None,
    busy_timeout: float | str | None = None,
    on_hang: Literal["report", "kill"] | None = None,
    report_dir: str | None = None,
) -> AbstractContextManager[None]:
    """Return a block in which a hang of this process or its children is reported on stderr.

    The arguments are the options of `hangdoctor run`, and default to the same settings. A bad one raises ValueError.
    In a process that hangdoctor already watches, the block does nothing.
    """
    from hangdoctor.integrations.watch import watched

    return watched(
        {"stall-timeout": stall_timeout, "busy-timeout": busy_timeout, "on-hang": on_hang, "report-dir": report_dir}
    )


def load_ipython_extension(shell: Any) -> None:
    """Called by `%load_ext hangdoctor`."""
    from hangdoctor.integrations.ipython import load

    load(shell)


def unload_ipython_extension(shell: Any) -> None:
    """Called by `%unload_ext hangdoctor`."""
    from hangdoctor.integrations.ipython import unload

    unload(shell)
