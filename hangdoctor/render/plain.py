"""Escapes text that comes from a job, and formats the places, counts and pids that all formats show."""

import re
import shlex
from collections.abc import Sequence

from hangdoctor.model.report import Location

# Controls, line separators, direction overrides, and what XML cannot hold. GitHub Actions and Azure Pipelines obey
# `##[command]` and `##vso[command]` anywhere in a line of the log.
_ACTIVE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]|(?<=##)\[|(?<=##vso)\["
)
_WORKFLOW_COMMAND = re.compile(r"^(\s*):(?=:)")


def visible(text: str) -> str:
    """Return the text as one line, with Python's escapes for all that a terminal, a log or a parser would act on."""
    return _ACTIVE.sub(lambda match: r"\x5b" if match[0] == "[" else ascii(match[0])[1:-1], text)


def code_line(text: str) -> str:
    """Return a line of source as visible text. Tabs are indentation there."""
    return visible(text.rstrip("\r\n").expandtabs(4))


def inert(line: str) -> str:
    """Return a finished line that GitHub Actions will not read as a `::command::`, wherever wrapping began it."""
    return _WORKFLOW_COMMAND.sub(r"\1\\x3a", line)


def place(location: Location) -> str:
    """Return `file:line`, which editors and grep understand."""
    return visible(f"{location.file}:{location.line}" if location.line > 0 else location.file)


def command_line(command: Sequence[str]) -> str:
    """Return a command as it would be typed."""
    return visible(shlex.join(command))


def counted(count: int, noun: str, plural: str = "") -> str:
    """Return `1 stack` or `3 stacks`."""
    return f"{count} {noun if count == 1 else plural or noun + 's'}"


def pid_list(pids: Sequence[int], limit: int | None = None) -> str:
    """Return `pid 7` or `pids 7, 8 and 3 more`. Made-up pids, which are negative, are left out."""
    real = [str(pid) for pid in pids if pid > 0]
    if not real:
        return ""
    shown = real[:limit]
    rest = f" and {len(real) - len(shown)} more" if len(shown) < len(real) else ""
    return f"{'pid' if len(real) == 1 else 'pids'} {', '.join(shown)}{rest}"
