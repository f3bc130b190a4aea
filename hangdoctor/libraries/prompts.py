"""Where debuggers and notebooks wait for a person."""

from __future__ import annotations

from hangdoctor.libraries import registry
from hangdoctor.model.frames import Frame


def prompts_over_socket(frame: Frame) -> bool:
    """Return whether a frame is that of a prompt which needs no terminal, as in an editor or a notebook."""
    return bool(registry.SOCKET_PROMPT.search(f"{frame.file}:{frame.function}"))


def prompts_on_stdin(frame: Frame) -> bool:
    """Return whether a frame is that of a debugger's prompt which reads stdin."""
    return bool(registry.STDIN_PROMPT.search(f"{frame.file}:{frame.function}"))
