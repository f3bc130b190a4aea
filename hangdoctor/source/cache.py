"""Reads source files, so that frames carry their text and syntax and a saved run needs no sources."""

from __future__ import annotations

import ast
import linecache
import os
import re
import tokenize
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, TypeVar

from msgspec.structs import replace

from hangdoctor.model.base import Record
from hangdoctor.model.frames import Call, Frame, SourceFile, is_user_file
from hangdoctor.model.history import Failure, Fork
from hangdoctor.redact import mask_message, printable
from hangdoctor.source.ast_facts import Facts, calls_in_line, coordinating_calls, facts_at, parse

MAX_BYTES = 2 << 20
CONTEXT_LINES = 3
_LINE_LIMIT = 200
_DEFINITION = re.compile(r"(\s*)(async\s+)?def ")

R = TypeVar("R", bound=Record)


class Sources:
    """A bounded cache. The user's files are kept as first read, which is nearest to what the job runs."""

    def __init__(self) -> None:
        self._user_lines = lru_cache(maxsize=200)(_read_lines)
        self._library_lines = lru_cache(maxsize=12)(_read_lines)
        self._tree = lru_cache(maxsize=4)(self._parse)
        self._calls = lru_cache(maxsize=200)(self._find_calls)
        self.frame = lru_cache(maxsize=4096)(self._frame)

    def calls_of(self, frame: Frame) -> list[Call]:
        """Return the coordinating calls anywhere in a user frame's function."""
        name = frame.function.rpartition(".")[2]
        return [call for call in self._calls(frame.file) if call.function == name]

    def annotated(self, record: R, with_facts: bool = False) -> R:
        """Return a record of the probe's with source text in every stack that it holds."""
        # What a fork left behind may have held a library's lock.
        with_facts = with_facts or isinstance(record, Fork | Failure)
        changes: dict[str, Any] = {}
        for name in record.__struct_fields__:
            part = getattr(record, name)
            if isinstance(part, Record):
                changes[name] = self.annotated(part, with_facts)
            elif isinstance(part, tuple) and part and isinstance(part[0], Frame):
                frames = enumerate(part)
                changes[name] = tuple(self.frame(f.function, f.file, f.line, with_facts and n < 15) for n, f in frames)
            elif isinstance(part, tuple) and part and isinstance(part[0], Record):
                changes[name] = tuple(self.annotated(item, with_facts) for item in part)
        return replace(record, **changes) if changes else record

    def excerpts(self, frames: Iterable[Frame]) -> dict[str, SourceFile]:
        """Return the lines around the user's frames, and the coordinating calls of their files."""
        numbers: dict[str, set[int]] = {}
        for file, line in {(frame.file, frame.line) for frame in frames if frame.user}:
            numbers.setdefault(file, set()).update(range(line - CONTEXT_LINES, line + CONTEXT_LINES + 1))
        files = {}
        for file, wanted in numbers.items():
            lines, calls = self._lines(file), self._calls(file)
            wanted |= {call.line for call in calls}
            files[file] = SourceFile({n: _shown(lines[n - 1]) for n in sorted(wanted) if 0 < n <= len(lines)}, calls)
        return files

    def _frame(self, function: str, file: str, line: int, with_facts: bool) -> Frame:
        """Return a frame. The user's always get their text and facts; a library's only when asked."""
        user = is_user_file(file)
        lines = self._lines(file) if user or with_facts else []
        if not 0 < line <= len(lines):
            return Frame(printable(function), printable(file), line, user)
        tree = (self._tree(file) if user else None) or _parse_function(lines, line)
        facts = facts_at(tree, line) if tree else Facts(calls_in_line(lines[line - 1], line))
        if function.endswith("<lambda>"):
            # It may run long after the statement that made it, and in another thread.
            facts = Facts(facts.calls)
        source = _shown(lines[line - 1]).strip()
        return Frame(printable(function), printable(file), line, user, False, source, *facts)

    def _lines(self, file: str) -> list[str]:
        return self._user_lines(file) if is_user_file(file) else self._library_lines(file)

    def _parse(self, file: str) -> ast.Module | None:
        return parse("".join(self._lines(file)))

    def _find_calls(self, file: str) -> tuple[Call, ...]:
        return coordinating_calls(tree) if (tree := self._tree(file)) else ()


def _read_lines(file: str) -> list[str]:
    # A notebook's cells are on no disk, so whoever watches one puts them here.
    if (cached := linecache.cache.get(file)) and len(cached) == 4 and cached[1] is None:
        return cached[2]
    try:
        if not os.path.isfile(file) or os.path.getsize(file) > MAX_BYTES:
            return []
        with tokenize.open(file) as text:
            return text.readlines()
    except (OSError, SyntaxError, ValueError):
        return []


@lru_cache(maxsize=4096)
def _shown(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))][:80] + mask_message(line, _LINE_LIMIT)


def _parse_function(lines: list[str], line: int) -> ast.Module | None:
    """Parse only the function around a line, at its own line numbers: a library's file can take a second."""
    depth = _indentation(lines[line - 1])
    starts = (n for n in range(line - 1, -1, -1) if (found := _DEFINITION.match(lines[n])) and len(found[1]) < depth)
    if (start := next(starts, None)) is None:
        return None
    depth = _indentation(lines[start])
    ends = (n for n in range(line, len(lines)) if lines[n].strip()[:1] not in "#)" and _indentation(lines[n]) <= depth)
    opening = "\n" * (start - 1) + "if True:\n" if depth else "\n" * start
    return parse(opening + "".join(lines[start : next(ends, len(lines))]))


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())
